"""Makes a helper with several results return them as one value."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.gpu.values.bundles import Bundle, bundles_of, stored_types
from polykern.transpiler import structs
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, redirect
from polykern.transpiler.ir.types import Data, Struct, Type
from polykern.transpiler.passes.declare import declare, undeclared
from polykern.transpiler.passes.struct_splitting import without_repacking


class _Joined(NamedTuple):
    """The one result of a function: as its tuple is nested, or else a flat struct."""

    type: Struct
    bundle: Bundle | None = None

    def assembled(self, values: Sequence[ir.Expr]) -> ir.Expr:
        if self.bundle:
            return self.bundle.assembled(values)
        return without_repacking(ir.Construct(tuple(values), self.type))

    def taken_apart(self, value: ir.Var) -> list[ir.Expr]:
        if not self.bundle:
            return [ir.Field(value, name) for name in self.type.positions]
        places = self.bundle.places()
        return [vectors.at(value, path) for part, path in places if isinstance(part, ir.Var)]


def join_results(kernel: ir.Kernel) -> ir.Kernel:
    """A struct holds no pointer, so a helper that returns a view keeps its out parameters."""
    functions = traversal.functions(kernel.function)
    several = [
        function
        for function in functions
        if len(function.results) > 1 and not function.is_native
        if all(isinstance(result.type, Data) for result in function.results)
    ]
    if not several:
        return kernel
    stored, received = stored_types(kernel.function), defaultdict(list)
    for function in functions:
        for call in traversal.statements(function.body):
            if isinstance(call, ir.Invoke):
                received[call.function].append(call.results)
    joined = {function: _joined(function, received[function], stored) for function in several}
    new: dict[ir.Function, ir.Function] = {}
    for function in functions:
        new[function] = _rewritten(function, joined, new)
    return replace(kernel, function=new[kernel.function])


def _joined(
    function: ir.Function, received: Sequence[tuple[ir.Var, ...]], stored: Container[Type]
) -> _Joined:
    """Where every call unpacks it into the user's names, the members have names too."""
    results, is_wide = function.results, isinstance(function.meaning, ir.WideAccess)
    bundle = _bundle(results, stored)
    is_kept = any(all(var.generated for var in variables) for variables in received)
    if bundle and (is_kept or is_wide):
        bundle.is_indexed = is_wide
        return _Joined(bundle.type, bundle)
    names = [
        _member_name(result, [variables[k] for variables in received if variables]) or f"f{k}"
        for k, result in enumerate(results)
    ]
    if len(set(names)) < len(names):
        names = [f"f{k}" for k in range(len(names))]
    types = [result.type for result in results if isinstance(result.type, Data)]
    return _Joined(structs.laid_out(f"{function.name}_result", zip(names, types, strict=True)))


def _bundle(variables: tuple[ir.Var, ...], stored: Container[Type]) -> Bundle | None:
    return next((b for b in bundles_of(variables, stored) if b.leaves == variables), None)


def _member_name(result: ir.Var, receivers: Sequence[ir.Var]) -> str | None:
    """What the helper calls it, or else a caller."""
    if result.name.endswith("_out"):
        return result.name.removesuffix("_out")
    return next((var.name for var in receivers if not var.generated and var.name != "_"), None)


def _rewritten(
    function: ir.Function,
    joined: Mapping[ir.Function, _Joined],
    new: Mapping[ir.Function, ir.Function],
) -> ir.Function:
    own = joined.get(function)
    if not own and joined.keys().isdisjoint(traversal.callees(function)):
        return replace(function, body=redirect(function.body, new))
    writes = Counter((*function.parameters, *traversal.writes(function.body)))
    by_callee = {new[old]: each for old, each in joined.items() if old in new}
    members: dict[ir.Expr, ir.Expr] = {}  # to be read in place of temporaries

    def change(statement: ir.Stmt) -> Iterator[ir.Stmt]:
        match statement:
            case ir.Return(values) if own:
                yield replace(statement, values=(own.assembled(values),))
            case ir.Invoke(callee, _, results) if callee in by_callee and results:
                whole = builder.temporary(_name(statement), by_callee[callee].type)
                yield _received(statement, whole)
                for var, member in zip(results, by_callee[callee].taken_apart(whole), strict=True):
                    if var.generated and var.slot is None and writes[var] == 1:
                        members[var] = member
                    elif var in read:
                        yield ir.Assign(var, member, span=statement.span)
            case _:
                yield statement

    def resolved(expression: ir.Expr) -> ir.Expr:
        is_var = isinstance(expression, ir.Var)
        return members.get(expression, expression) if is_var else without_repacking(expression)

    read = {e for e in traversal.all_expressions(function.body) if isinstance(e, ir.Var)}
    body = map_statements(undeclared(redirect(function.body, new)), change)
    results = (ir.Var("result", own.type),) if own else function.results
    return declare(replace(function, results=results, body=traversal.rewrite_block(body, resolved)))


def _name(call: ir.Invoke) -> str:
    within = call.results[0].within
    while within and within.whole.within:
        within = within.whole.within
    return within.whole.name if within and within.whole.slot is None else "result"


def _received(call: ir.Invoke, var: ir.Var) -> ir.Stmt:
    if not call.function.pure:
        return replace(call, results=(var,))
    value = ir.Call(call.function, call.arguments)
    return ir.Assign(var, value, span=call.span, comment=call.comment)
