"""Gives a tuple one variable or parameter, in place of one for each item.

That is done for a tuple of like floats, structs or unsigned numbers, and for any that is indexed or
moved whole. So ids, shapes and indices that are only put together to be taken apart stay scalars.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.gpu.values.bundles import Bundle, bundles_of, leaves_of, stored_types
from polykern.targets.gpu.values.indexing import Counters, choices, index_by_counters
from polykern.targets.gpu.values.temporaries import without_temporaries
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, redirect, retarget
from polykern.transpiler.ir.types import Scalar, Struct, Type, Vector
from polykern.transpiler.passes.struct_splitting import without_repacking


class _Run(NamedTuple):
    """Consecutive statements that assign each leaf of a part, and could do so at once."""

    part: ir.Var | Bundle
    statements: Sequence[ir.Assign]

    @property
    def values(self) -> list[ir.Expr]:
        return [statement.value for statement in self.statements]


def join_tuples(kernel: ir.Kernel) -> ir.Kernel:
    root, stored = kernel.function, stored_types(kernel.function)
    functions = traversal.functions(root)
    tuples = {f: _Tuples(f, stored, keeps_parameters=f is root) for f in functions}
    chosen = _chosen(tuples)
    new: dict[ir.Function, ir.Function] = {}
    writers: dict[ir.Function, _Writer] = {}
    for function in functions:
        writer = _Writer(tuples[function], chosen)
        new[function] = writer.function(new, writers)
        writers[new[function]] = writer
    return replace(kernel, function=new[root])


class _Tuples:
    """Those of one function."""

    def __init__(self, function: ir.Function, stored: Container[Type], keeps_parameters: bool):
        self.function = function
        given = [] if keeps_parameters or function.is_native else function.parameters
        fixed = {*function.parameters, *_counters(function.body)}
        own = (var for var in traversal.mentions(function.body) if var not in fixed)
        self.parameters = bundles_of(given, stored)
        self.all = self.parameters + bundles_of(own, stored)
        self.holders = {part: bundle for bundle in self.all for part in bundle.parts}
        self._by_parts = {bundle.parts: bundle for bundle in self.all}

    def spelled_by(self, value: ir.Expr) -> ir.Var | Bundle | None:
        """The variable that a value is, or the tuple whose variables it is built of."""
        if isinstance(value, ir.Construct):
            parts = [part for item in value.items if (part := self.spelled_by(item))]
            return self._by_parts.get(tuple(parts)) if len(parts) == len(value.items) else None
        return value if isinstance(value, ir.Var) else None

    def runs(self, block: ir.Block, among: Container[Bundle]) -> Iterator[ir.Stmt | _Run]:
        """The block, with each assignment to these tuples in the longest run that it can be."""
        at = 0
        while at < len(block):
            statement, run = block[at], None
            if isinstance(statement, ir.Assign):
                part: ir.Var | Bundle = statement.var
                while (holder := self.holders.get(part)) and holder in among:
                    run = _run(holder, block[at : at + len(holder.leaves)]) or run
                    run, part = run or _Run(statement.var, [statement]), holder
            yield run or statement
            at += len(run.statements) if run else 1

    def all_runs(self, among: Container[Bundle]) -> Iterator[_Run]:
        body = self.function.body
        inner = (block for s in traversal.statements(body) for block in traversal.blocks(s))
        runs = (run for block in (body, *inner) for run in self.runs(block, among))
        return (run for run in runs if isinstance(run, _Run))


def _counters(block: ir.Block) -> Iterator[ir.Var]:
    return (s.counter for s in traversal.statements(block) if isinstance(s, ir.For))


def _run(bundle: Bundle, statements: ir.Block) -> _Run | None:
    assignments = [s for s in statements if isinstance(s, ir.Assign)]
    if tuple(s.var for s in assignments) != bundle.leaves:
        return None
    for k, statement in enumerate(assignments):
        if not set(bundle.leaves[:k]).isdisjoint(variables_read(statement)):
            return None
    return _Run(bundle, assignments)


# Which tuples


def _chosen(tuples: Mapping[ir.Function, _Tuples]) -> set[Bundle]:
    pending: list[Bundle] = []
    tied: dict[Bundle, list[Bundle]] = defaultdict(list)  # if one is chosen, so are those

    for own in tuples.values():
        pending += _indexed(own)
        pending += filter(_is_data, own.all)
        for bundle in own.all:
            tied[bundle] += (part for part in bundle.parts if isinstance(part, Bundle))
        for a, b in itertools.permutations(own.parameters, 2):
            tied[a] += [b] * (a.type == b.type)
        for expression in traversal.all_expressions(own.function.body) if own.all else ():
            if isinstance(source := own.spelled_by(expression), Bundle):
                pending.append(source)
        for target, values in _moves(own, tuples):
            value = target.assembled(values)
            if isinstance(source := own.spelled_by(value), Bundle):
                tied[source].append(target)
                tied[target].append(source)
            elif not isinstance(value, ir.Construct):
                pending.append(target)

    chosen: set[Bundle] = set()
    while pending:
        if (bundle := pending.pop()) not in chosen:
            chosen.add(bundle)
            pending += tied[bundle]
    return chosen


def _is_data(bundle: Bundle) -> bool:
    type, *others = {part.type for part in bundle.parts}
    is_index = type in (Scalar.INT32, Scalar.INT64, Scalar.BOOL)
    return not (others or is_index or isinstance(type, Vector)) and bundle.parts == bundle.leaves


def _indexed(own: _Tuples) -> list[Bundle]:
    """Marks and gives those that must be vectors."""
    if not own.all:
        return []
    found = [*own.parameters] if isinstance(own.function.meaning, ir.WideAccess) else []
    counters = Counters(own.function.body)
    for expression in traversal.all_expressions(own.function.body):
        if isinstance(expression, ir.Item):
            if isinstance(bundle := own.spelled_by(expression.owner), Bundle):
                found.append(bundle)
        elif choice := choices(expression, counters):
            found += _holding_all(own, choice.options)
    for bundle in found:
        bundle.is_indexed = True
    return found


def _holding_all(own: _Tuples, values: Iterable[ir.Expr]) -> list[Bundle]:
    """The innermost tuple that has all of these variables, if there is one."""
    wanted = {value.operand if isinstance(value, ir.Cast) else value for value in values}
    return [bundle for bundle in own.all if wanted <= set(bundle.leaves)][:1]


def _moves(
    own: _Tuples, tuples: Mapping[ir.Function, _Tuples]
) -> Iterator[tuple[Bundle, Sequence[ir.Expr]]]:
    """Each tuple that a function assigns or passes, with the values for its leaves."""
    moves = [(run.part, run.values) for run in own.all_runs(set(own.all))]
    for statement in traversal.statements(own.function.body):
        for call in (statement, *traversal.expressions(statement)):
            if isinstance(call, ir.Call | ir.Invoke) and (
                taken := tuples[call.function].parameters
            ):
                given = dict(zip(call.function.parameters, call.arguments, strict=True))
                yield from ((bundle, [given[leaf] for leaf in bundle.leaves]) for bundle in taken)
    for whole, values in moves:
        given = dict(zip(leaves_of(whole), values, strict=True))
        for part, _ in whole.places() if isinstance(whole, Bundle) else ():
            if isinstance(part, Bundle):
                yield part, [given[leaf] for leaf in part.leaves]


# Rewriting


class _Writer:
    def __init__(self, tuples: _Tuples, chosen: Container[Bundle]) -> None:
        self._tuples = tuples
        self._chosen = chosen
        self._roots = [b for b in tuples.all if b in chosen and tuples.holders.get(b) not in chosen]
        # Two variables of one slot are never live at once, but their tuples could be by turns.
        self._in_parts = {run.part for run in tuples.all_runs(chosen)} - set(self._roots)
        for statement in traversal.statements(tuples.function.body):
            if not isinstance(statement, ir.Assign):
                self._in_parts.update(traversal.assigned(statement))
        self._places: dict[ir.Var | Bundle, tuple[ir.Var, tuple[int, ...]]] = {}
        self._unstarted: set[ir.Var] = set()
        for root in self._roots:
            places = dict(root.places())
            is_whole = self._in_parts.isdisjoint(places)
            name, slot = root.whole.name, root.whole.slot
            var = ir.Var(name, root.type, slot if is_whole else None, root.whole.generated)
            self._places |= {part: (var, path) for part, path in places.items()}
            if not is_whole and root not in tuples.parameters:
                self._unstarted.add(var)

    def passed(self, arguments: Sequence[ir.Expr]) -> tuple[ir.Expr, ...]:
        """The arguments for the new parameters, from those for the old."""
        given = dict(zip(self._tuples.function.parameters, arguments, strict=True))
        for root in self._roots:
            if root in self._tuples.parameters:
                first, *others = root.leaves
                given[first] = root.assembled([given[first], *map(given.pop, others)])
        return tuple(given.values())

    def function(
        self, new: Mapping[ir.Function, ir.Function], callees: Mapping[ir.Function, _Writer]
    ) -> ir.Function:
        old = self._tuples.function

        def expression(value: ir.Expr) -> ir.Expr:
            if isinstance(value, ir.Call):
                return replace(value, arguments=callees[value.function].passed(value.arguments))
            if isinstance(value, ir.Var) and value in self._places:
                return vectors.at(*self._places[value])
            return without_repacking(value)

        def invoke(call: ir.Stmt) -> ir.Block:
            if isinstance(call, ir.Invoke):
                return (replace(call, arguments=callees[call.function].passed(call.arguments)),)
            return (call,)

        body = redirect(old.body, new)
        if self._roots:
            body = self._block(body)
        if self._roots or any(callees[new[each]]._roots for each in traversal.callees(old)):
            body = map_statements(traversal.rewrite_block(body, expression), invoke)
        passed = self.passed([expression(var) for var in old.parameters])
        parameters = tuple(var for var in passed if isinstance(var, ir.Var))
        function = replace(old, parameters=parameters, body=index_by_counters(body))
        return without_temporaries(function)

    def _block(self, block: ir.Block) -> ir.Block:
        out: list[ir.Stmt] = []
        for each in self._tuples.runs(block, self._chosen):
            if isinstance(each, _Run):
                first = each.statements[0]
                value = each.values[0]
                if isinstance(each.part, Bundle):
                    value = each.part.assembled(each.values)
                comment = next(filter(None, (s.comment for s in each.statements)), None)
                *start, last = self._assign(each.part, value, replace(first, comment=comment))
                # Not between a call and where its result goes.
                at = len(out) - bool(out and value in traversal.assigned(out[-1]))
                out[at:] = *start, *out[at:], last
                continue
            results = {v: builder.temporary("item", v.type) for v in self._own(each)}
            if isinstance(each, ir.Declare) and each.var in self._places:
                out += self._start(each.var, each)
                continue
            out += (s for var in results for s in self._start(var, each))
            out.append(retarget(traversal.map_blocks(each, self._block), results))
            for var, result in results.items():
                out += self._assign(var, result, replace(each, comment=None))
        return tuple(out)

    def _own(self, statement: ir.Stmt) -> list[ir.Var]:
        return [var for var in traversal.assigned(statement) if var in self._places]

    def _start(self, part: ir.Var | Bundle, at: ir.Stmt) -> Iterator[ir.Stmt]:
        """A tuple that is assigned in parts is zero from where its first leaf was declared."""
        var, _ = self._places[part]
        if var in self._unstarted:
            self._unstarted.remove(var)
            assert isinstance(var.type, Struct)
            if self._is_declared_together(var):
                yield ir.Assign(var, builder.zero(var.type), span=at.span)

    def _is_declared_together(self, var: ir.Var) -> bool:
        body = self._tuples.function.body
        blocks = [body, *(b for s in traversal.statements(body) for b in traversal.blocks(s))]
        own = {leaf for leaf, (whole, _) in self._places.items() if whole is var}
        return sum(any(own.intersection(traversal.declared(s)) for s in b) for b in blocks) == 1

    def _assign(self, part: ir.Var | Bundle, value: ir.Expr, at: ir.Stmt) -> Iterator[ir.Stmt]:
        var, path = self._places[part]
        if path:
            yield from self._start(part, at)
            value = ir.Replaced(var, tuple(ir.Literal(k, Scalar.INT32) for k in path), value)
        self._unstarted.discard(var)
        yield ir.Assign(var, value, span=at.span, comment=at.comment)
