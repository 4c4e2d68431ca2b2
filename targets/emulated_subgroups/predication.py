"""Makes every work-item of a group reach every barrier, where control would differ among them.

First `remove_jumps` turns a function's jumps into branches, leaving a loop that waits at most one
`break`, at its end. Then a branch that holds a barrier becomes straight code, and a loop that holds
one goes round until the whole group is done. A mask, which is a bool variable, says whether a
work-item is really there; the work between barriers is guarded by it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from polykern.targets.emulated_subgroups.routines import Routines
from polykern.transpiler.analysis.flow import variables_assigned
from polykern.transpiler.analysis.uniformity import Level, Uniformity, uniformity
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Scalar, Type
from polykern.transpiler.passes.jumps import remove_jumps

_Pieces = list[tuple[ir.Var | None, ir.Stmt]]  # statements, each with the mask that guards it


def predicate(kernel: ir.Kernel, routines: Routines) -> ir.Kernel:
    return replace(kernel, function=_Versions(kernel, routines).of(kernel.function, (), False))


class _Versions:
    """The versions of functions, by which arguments vary and whether all of a group means to call.
    A masked version takes the caller's mask as its last parameter."""

    def __init__(self, kernel: ir.Kernel, routines: Routines) -> None:
        self.group_size = kernel.group_size
        self.routines = routines
        self._root = kernel.function
        self.of = functools.cache(self._build)
        self.variable = functools.cache(self._new_variable)
        self._distinct: dict[tuple[ir.Function, ir.Block], ir.Function] = {}
        self._guarded = functools.cache(_under_a_mask)
        self._without_jumps = functools.cache(_without_jumps)

    def _new_variable(self, name: str, type: Type, *owner: int) -> ir.Var:
        """One for each name and owner, so that versions that come out alike compare equal."""
        return ir.Var(name, type, generated=True)

    def _build(self, function: ir.Function, levels: tuple[Level, ...], masked: bool) -> ir.Function:
        if masked:
            function, levels = self._guarded(function), (*levels, Level.LANE)
        found = uniformity(function, self.group_size, levels)
        diverges = any(_waits(s) and found.control(s) for s in traversal.statements(function.body))
        if diverges:
            function = self._without_jumps(function)
            found = uniformity(function, self.group_size, levels)
        body = _Predicator(found, self).block(function.body, None)
        if (function, body) not in self._distinct:
            version = replace(function, body=body)
            kept = function.parameters if function is self._root else ()  # targets know these
            version = _with_own_variables(version, kept, guarded=diverges)
            self._distinct[function, body] = version
        return self._distinct[function, body]


def _under_a_mask(function: ir.Function) -> ir.Function:
    called = ir.Var("called", Scalar.BOOL, generated=True)
    arrays = tuple(s for s in function.body if isinstance(s, ir.Allocate))
    body = tuple(s for s in function.body if not isinstance(s, ir.Allocate))
    end = body[-1:]
    returns = [each for each in traversal.statements(body) if isinstance(each, ir.Return)]
    if not (tuple(returns) == end and all(map(_is_harmless, returns[0].values))):
        end = ()  # otherwise all may take the only `return`, and the caller ignores what they get
    return replace(
        function,
        name=f"{function.name}_masked",
        parameters=(*function.parameters, called),
        body=(*arrays, ir.If(called, body[: len(body) - len(end)], span=function.span), *end),
        meaning=None,
    )


def _without_jumps(function: ir.Function) -> ir.Function:
    results = tuple(builder.temporary(var.name, var.type) for var in function.results)
    end = (ir.Return(results, span=function.span),) if results else ()
    return replace(function, body=(*remove_jumps(function.body, results), *end))


def _with_own_variables(
    function: ir.Function, kept: tuple[ir.Var, ...], guarded: bool
) -> ir.Function:
    """A guarded assignment ends no variable's life, so after it none may share a slot."""
    arrays = (statement.var for statement in function.body if isinstance(statement, ir.Allocate))
    old = {*function.parameters, *function.results, *arrays, *variables_assigned(function.body)}
    new = {var: replace(var, slot=None if guarded else var.slot) for var in old}
    new.update(zip(kept, kept, strict=True))
    return replace(
        function,
        parameters=tuple(new[var] for var in function.parameters),
        results=tuple(new[var] for var in function.results),
        body=rename(function.body, new),
    )


class _Predicator:
    """A `guard` is the mask of the work-items that are really at a statement; None if all are."""

    def __init__(self, levels: Uniformity, versions: _Versions) -> None:
        self._levels = levels
        self._versions = versions

    def block(self, block: ir.Block, guard: ir.Var | None) -> ir.Block:
        return tuple(_joined([piece for s in block for piece in self._statement(s, guard)]))

    def _statement(self, statement: ir.Stmt, guard: ir.Var | None) -> _Pieces:
        match statement:
            case _ if not _waits(statement):
                return [(guard, statement)]
            case ir.If():
                return self._branch(statement, guard)
            case ir.While() | ir.For():
                return self._loop(statement, guard)
            case ir.Invoke():
                return self._call(statement, guard)
        return [(None, statement)]

    def _branch(self, branch: ir.If, guard: ir.Var | None) -> _Pieces:
        if self._operands(branch) == (Level.GROUP,):
            return [(None, traversal.map_blocks(branch, lambda block: self.block(block, guard)))]
        taken, passed = (self._variable(name, branch) for name in ("taken", "not_taken"))
        pieces = (
            ir.Assign(taken, _both(guard, branch.condition), span=branch.span),
            ir.Assign(passed, _both(guard, builder.negation(taken)), span=branch.span),
            *self.block(branch.then, taken),
            *self.block(branch.otherwise, passed),
        )
        return [(None, piece) for piece in pieces]

    def _loop(self, loop: ir.While | ir.For, guard: ir.Var | None) -> _Pieces:
        if self._stays_in_step(loop):
            return [(None, replace(loop, body=self.block(loop.body, guard)))]
        span, body, looping = loop.span, loop.body, self._variable("looping", loop)
        match body:
            case [*rest, ir.If(_, [ir.Break()], ()) as last]:
                body = (*rest, replace(last, then=(ir.Assign(looping, builder.FALSE, span=span),)))
        enter: _Pieces = [(None, ir.Assign(looping, guard or builder.TRUE, span=span))]
        if isinstance(loop, ir.For):
            counter = self._variable(loop.counter.name, loop, loop.counter.type)
            upcoming = self._variable(f"next_{counter.name}", loop, counter.type)
            enter.append((guard, ir.Assign(upcoming, loop.start, span=span)))
            advance = (
                ir.Assign(counter, upcoming, span=span),
                ir.Assign(upcoming, builder.op("add", upcoming, loop.step), span=span),
            )
            body = rename(self.block((*advance, *body), looping), {loop.counter: counter})
            condition = _in_range(upcoming, loop)
        else:
            body, condition = self.block(body, looping), loop.condition
        anyone = self._variable("anyone", loop)
        test = (
            ir.Assign(looping, _both(looping, condition), span=span),
            ir.Invoke(self._versions.routines.vote, (looping,), (anyone,), span=span),
            ir.If(builder.negation(anyone), (ir.Break(span=span),), span=span),
        )
        return [
            *enter,
            (None, ir.While(builder.TRUE, (*test, *body), span=span, comment=loop.comment)),
        ]

    def _stays_in_step(self, loop: ir.While | ir.For) -> bool:
        """Whether the whole group can follow the loop as it is written, really there or not."""
        if self._levels.iterations(loop) is Level.GROUP:
            return True
        leaves = traversal.breaks_out(loop.body)
        counted = isinstance(loop, ir.For) and isinstance(loop.step, ir.Literal | ir.Constant)
        return counted and not leaves and not any(self._operands(loop))

    def _call(self, call: ir.Invoke, guard: ir.Var | None) -> _Pieces:
        version = self._versions.of(call.function, self._operands(call), guard is not None)
        if guard is None:
            return [(None, replace(call, function=version))]
        before: _Pieces = []
        arguments = list(call.arguments)
        for position, argument in enumerate(call.arguments):
            if not _is_harmless(argument):
                name = call.function.parameters[position].name
                held = self._versions.variable(name, argument.type, id(call), position)
                before.append((guard, ir.Assign(held, argument, span=call.span)))
                arguments[position] = held
        # Unless the call declares it, a variable keeps its value for those who are not there.
        results = {
            var: self._versions.variable(f"new_{var.name}", var.type, id(call), id(var))
            for var in (() if call.declares else call.results)
        }
        after = [(guard, ir.Assign(var, new, span=call.span)) for var, new in results.items()]
        received = tuple(results.values()) or call.results
        masked = replace(call, function=version, arguments=(*arguments, guard), results=received)
        return [*before, (None, masked), *after]

    def _operands(self, statement: ir.Stmt) -> tuple[Level, ...]:
        """How a statement's operands vary if the whole group evaluates them, there or not."""
        if self._levels.control(statement) is Level.GROUP:
            return self._levels.operands(statement)
        return tuple(
            self._levels.level(operand) if _is_harmless(operand) else Level.LANE
            for operand in traversal.operands(statement)
        )

    def _variable(self, name: str, owner: ir.Stmt, type: Type = Scalar.BOOL) -> ir.Var:
        return self._versions.variable(name, type, id(owner))


def _waits(statement: ir.Stmt) -> bool:
    return bool(statement.effects & Effect.WAITS)


def _joined(pieces: _Pieces) -> Iterator[ir.Stmt]:
    for guard, run in groupby(pieces, key=lambda piece: piece[0]):
        statements = tuple(statement for _, statement in run)
        yield from [ir.If(guard, statements, span=statements[0].span)] if guard else statements


def _both(mask: ir.Var | None, condition: ir.Expr) -> ir.Expr:
    if mask is None or condition == builder.TRUE:
        return mask or condition
    return builder.op("logical_and", mask, condition)


def _in_range(counter: ir.Var, loop: ir.For) -> ir.Expr:
    below, above = builder.op("lt", counter, loop.stop), builder.op("gt", counter, loop.stop)
    if loop.direction:
        return below if loop.direction > 0 else above
    falls = builder.op("logical_and", builder.op("lt", loop.step, 0), above)
    return ir.Select(builder.op("gt", loop.step, 0), below, falls, Scalar.BOOL)


def _is_harmless(expression: ir.Expr) -> bool:
    """Whether a work-item that is not really there may evaluate it, on whatever it holds."""
    match expression:
        case ir.Address(element):
            return all(map(_is_harmless, traversal.operands(element)))
        case ir.Element() | ir.Lookup() | ir.Item() | ir.Replaced() | ir.Call():
            return False
        case ir.Op(name, (*_, last)):
            effect = OPERATIONS[name].effect
            if effect == "promise" or (effect == "division" and not isinstance(last, ir.Literal)):
                return False
    return all(map(_is_harmless, traversal.operands(expression)))
