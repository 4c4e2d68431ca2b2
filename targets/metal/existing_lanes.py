"""Tells an exchange which lanes exist, where Metal's own might read one that does not."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

from polykern.targets.gpu.ambient_ids import ids_in_parameters
from polykern.transpiler.analysis.integers import Integers, form
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH

_NARROWEST, _WIDEST = ANY_SUBGROUP_WIDTH  # lanes; every width is a power of two
_APPLES = 32
_UINT = Scalar.UINT32
_NAMES = {"subgroup_size": "simd_lanes", "lane_id": "simd_lane"}


def pass_lanes(kernel: ir.Kernel) -> ir.Kernel:
    """Adds operands to each such `Exchange`: how many lanes exist and, for a shuffle, which this
    is. Metal's helpers have no ids but those passed in."""
    items = math.prod(kernel.group_size or ())
    integers = functools.cache(lambda: Integers(replace(kernel, bindings=()), is_final=True))
    brought = functools.cache(lambda: ids_in_parameters(kernel))
    changed: dict[ir.Function, ir.Function] = {}
    needs: dict[ir.Function, list[str]] = {}  # the kinds of id that it has gained parameters for

    def need(statement: ir.Stmt) -> list[str]:
        if isinstance(statement, ir.Exchange) and statement.kind == "ballot":
            return ["subgroup_size"]
        if isinstance(statement, ir.Exchange):
            return [] if _is_plain(statement, items, integers()) else [*_NAMES]
        return needs.get(statement.function, []) if isinstance(statement, ir.Invoke) else []

    def passing(block: ir.Block, ids: Mapping[str, ir.Expr]) -> ir.Block:
        return tuple(
            _given(
                traversal.map_blocks(s, lambda inner: passing(inner, ids)),
                tuple(ids[kind] for kind in need(s)),
                changed,
            )
            for s in block
        )

    for function in traversal.functions(kernel.function):
        wanted = {kind for s in traversal.statements(function.body) for kind in need(s)}
        if not wanted and not changed.keys() & traversal.callees(function):
            continue
        ids: dict[str, ir.Expr] = {}
        if function is kernel.function:
            first, ids["subgroup_size"] = _existing(kernel)
            first = first if "subgroup_size" in wanted else ()
            ids["lane_id"] = ir.Id("lane_id", 0, _UINT)
            body = (*first, *passing(function.body, ids))
            return replace(kernel, function=replace(function, body=body))
        for var in function.parameters:
            if (known := brought().get(var)) and (known.kind == "lane_id" or items % _WIDEST == 0):
                ids[known.kind] = var
        needs[function] = [kind for kind in _NAMES if kind in wanted and kind not in ids]
        gained = {kind: ir.Var(_NAMES[kind], _UINT, generated=True) for kind in needs[function]}
        parameters = (*function.parameters, *gained.values())
        body = passing(function.body, {**ids, **gained})
        changed[function] = replace(function, parameters=parameters, body=body)
    return kernel


def _is_plain(shuffle: ir.Exchange, items: int, integers: Integers) -> bool:
    """Metal's `up` and `down` leave the lanes at a full subgroup's end as they are. What its
    shuffles give from any other lane that does not exist is undefined."""
    is_whole = items % _WIDEST == 0
    width = integers.execution.launch.ids["subgroup_size", 0]
    if shuffle.kind == "shuffle" and not is_whole:
        return integers.is_between(shuffle, 1, 0, (items % _NARROWEST or _NARROWEST) - 1)
    if not is_whole and shuffle.kind != "shuffle_up":
        return False
    is_shift = shuffle.kind in ("shuffle_up", "shuffle_down")
    return (is_shift and integers.is_between(shuffle, 1, 0, _APPLES - 1)) or integers.holds(
        shuffle, lambda visit: [n := form(visit.operands[1]), width - 1 - n]
    )


def _given(
    statement: ir.Stmt, ids: tuple[ir.Expr, ...], changed: Mapping[ir.Function, ir.Function]
) -> ir.Stmt:
    unsigned = (builder.cast(each, _UINT) for each in ids)
    match statement:
        case ir.Exchange(operands=operands):
            return replace(statement, operands=(*operands, *unsigned))
        case ir.Invoke(function, arguments) if function in changed:
            return replace(statement, function=changed[function], arguments=(*arguments, *unsigned))
    return statement


def _existing(kernel: ir.Kernel) -> tuple[ir.Block, ir.Expr]:
    """The number of lanes in this subgroup, and the statements that find it."""
    assert kernel.group_size
    items, width = math.prod(kernel.group_size), ir.Id("subgroup_size", 0, _UINT)
    if items % _WIDEST == 0:
        return (), width
    before = ir.Op("mul", (ir.Id("subgroup_id", 0, _UINT), width), _UINT)
    left = ir.Op("sub", (ir.Literal(items, _UINT), before), _UINT)
    lanes = ir.Var(_NAMES["subgroup_size"], _UINT, generated=True)
    count = ir.Op("min", (width, left), _UINT)
    return (ir.Assign(lanes, count, "const", span=kernel.function.span),), lanes
