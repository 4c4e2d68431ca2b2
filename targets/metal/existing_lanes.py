"""Tells each exchange which lanes exist. Metal's helpers have no ids but those passed in."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar

_WIDEST = 64  # lanes; every width divides this
_UINT = Scalar.UINT32
_NAMES = ("simd_lanes", "simd_lane")


def pass_lanes(kernel: ir.Kernel) -> ir.Kernel:
    """Adds operands to each `Exchange`: how many lanes exist and, for a shuffle, which this is."""
    changed: dict[ir.Function, ir.Function] = {}
    needs: dict[ir.Function, int] = {}  # how many of those two

    def need(statement: ir.Stmt) -> int:
        if isinstance(statement, ir.Exchange):
            return 1 if statement.kind == "ballot" else 2
        return needs.get(statement.function, 0) if isinstance(statement, ir.Invoke) else 0

    def passing(block: ir.Block, ids: tuple[ir.Expr, ...]) -> ir.Block:
        return tuple(
            _given(
                traversal.map_blocks(s, lambda inner: passing(inner, ids)), ids[: need(s)], changed
            )
            for s in block
        )

    for function in traversal.functions(kernel.function):
        count = needs[function] = max(map(need, traversal.statements(function.body)), default=0)
        if count and function is kernel.function:
            first, lanes = _existing(kernel)
            body = passing(function.body, (lanes, ir.Id("lane_id", 0, _UINT)))
            return replace(kernel, function=replace(function, body=(*first, *body)))
        if count:
            ids = tuple(ir.Var(name, _UINT, generated=True) for name in _NAMES[:count])
            parameters = (*function.parameters, *ids)
            body = passing(function.body, ids)
            changed[function] = replace(function, parameters=parameters, body=body)
    return kernel


def _given(
    statement: ir.Stmt, ids: tuple[ir.Expr, ...], changed: Mapping[ir.Function, ir.Function]
) -> ir.Stmt:
    match statement:
        case ir.Exchange(operands=operands):
            return replace(statement, operands=(*operands, *ids))
        case ir.Invoke(function, arguments) if ids:
            return replace(statement, function=changed[function], arguments=(*arguments, *ids))
    return statement


def _existing(kernel: ir.Kernel) -> tuple[ir.Block, ir.Expr]:
    """The number of lanes in this subgroup, and the statements that find it."""
    assert kernel.group_size
    items, width = math.prod(kernel.group_size), ir.Id("subgroup_size", 0, _UINT)
    if items % _WIDEST == 0:
        return (), width
    before = ir.Op("mul", (ir.Id("subgroup_id", 0, _UINT), width), _UINT)
    left = ir.Op("sub", (ir.Literal(items, _UINT), before), _UINT)
    lanes = ir.Var(_NAMES[0], _UINT, generated=True)
    count = ir.Op("min", (width, left), _UINT)
    return (ir.Assign(lanes, count, "const", span=kernel.function.span),), lanes
