"""Makes room for a vendor's own reductions and scans."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.dead_code import remove_dead_code
from polykern.transpiler.passes.declare import declare_variables


@dataclass(frozen=True, eq=False)
class Primitive(ir.Function):
    """A collective of one value. It has no definition: the target spells each call."""


def use_primitives(kernel: ir.Kernel, has: Callable[[ir.Collective, Scalar], bool]) -> ir.Kernel:
    """Calls a `Primitive` wherever the vendor has one, and drops what only the rest needed."""
    changed: dict[ir.Function, ir.Function] = {}

    def statement(old: ir.Stmt) -> ir.Stmt:
        if isinstance(old, ir.Invoke) and old.function in changed:
            function = changed[old.function]
            return replace(
                old, function=function, arguments=old.arguments[: len(function.parameters)]
            )
        return traversal.map_blocks(old, lambda block: tuple(map(statement, block)))

    for function in traversal.functions(kernel.function):
        match function:
            case ir.Function(
                parameters=[ir.Var(type=Scalar() as type) as value, *_],
                meaning=ir.Collective(operator=str()) as collective,
            ) if has(collective, type):
                changed[function] = _stand_in(function, value, collective)
            case _ if not changed.keys().isdisjoint(traversal.callees(function)):
                changed[function] = replace(function, body=tuple(map(statement, function.body)))
    if kernel.function not in changed:
        return kernel
    return declare_variables(remove_dead_code(replace(kernel, function=changed[kernel.function])))


def _stand_in(function: ir.Function, value: ir.Var, collective: ir.Collective) -> Primitive:
    """To an analysis, it waits for its scope and reads its value."""
    span = function.span
    body = ir.Barrier(collective.scope, span=span), ir.Return((value,), span=span)
    name, results = function.name, function.results
    return Primitive(
        name, (value,), results, body, span, pure=False, prelude=True, meaning=collective
    )
