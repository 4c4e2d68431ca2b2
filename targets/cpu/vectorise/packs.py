"""Runs a loop's lanes in whole packs, and then those that are left under a mask."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.vectorise.emitter import apply, splat
from polykern.targets.cpu.vectorise.isolation import MAX_PRIVATE_BYTES, private_bytes
from polykern.targets.cpu.vectorise.lane_by_lane import Serial
from polykern.targets.cpu.vectorise.registers import (
    LANES,
    MAX_LANES,
    Wide,
    first_lane_of,
    integer,
    primitive,
    register_for,
    register_of,
)
from polykern.targets.cpu.vectorise.rows import carried
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.vectorise.statements import Vectoriser
from polykern.targets.cpu.vectorise.totals import Total, zero
from polykern.targets.cpu.weights import arithmetic, weight
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer, Space

# Each round of a work-item's loop waits for the one before, so several units are kept in flight.
# These are the most registers that such a loop may carry for one unit, and the most weight.
_UNITS = {4: (5, 80), 2: (12, 200)}
MAX_TWICE = 120  # the weight of a body that is written both with and without a mask
MAX_LEVEL = 8
MAX_UNROLLED = 64  # lanes


def in_packs(
    loop: ir.For, shapes: Shapes, totals: Mapping[ir.Var, Total], start: Callable[[int], Vectoriser]
) -> ir.Block:
    """`start` gives a vectoriser for so many units."""
    lane, span, count = loop.counter, loop.span, rounds(loop)
    type, units = builder.scalar(lane), _units(loop, shapes)
    is_whole = count is not None and count % (units * MAX_LANES) == 0
    has_whole = is_whole or (
        (count or MAX_LANES) >= MAX_LANES and (units > 1 or weight(loop.body) <= MAX_TWICE)
    )
    whole = start(units)
    code, split = whole.code, loop.start
    code.span = span
    for var, total in totals.items():
        partial = code.splat(var if total.is_idempotent else zero(builder.scalar(var)))
        whole.values[var] = code.copy(partial, f"{var.name}_lanes", "variable")
    if has_whole:
        step = builder.cast(code.lanes, type)
        split = loop.stop if is_whole else code.scalar(_last_whole(loop, step), "split")
        body = code.nested(lambda: whole.under(None, loop.body))
        is_short = (
            count is not None and count <= MAX_UNROLLED and weight(loop.body) <= MAX_TWICE // 4
        )
        hint = ir.Unroll(MAX_UNROLLED // 4) if is_short else None
        code.emit(replace(loop, stop=split, step=step, body=body, hint=hint))
    if not is_whole and has_whole and not totals and _is_tree_level(loop):
        code.emit(replace(loop, start=split, hint=None))
    elif not is_whole:
        rest = start(1)
        rest.values = {var: code.unit(whole.values[var], 0) for var in totals}
        code.emit(_masked(loop, split, rest))
    for var, total in totals.items():
        _combine(var, total, whole, start(1))
    return tuple(code.code)


def _is_tree_level(loop: ir.For) -> bool:
    """Whether it is a small update of a group's own arrays. Its last lanes had better be scalars:
    a load of part of a masked store waits until that has reached the cache."""
    arrays = [
        var.type for var in traversal.mentions(loop.body) if isinstance(var.type, Buffer | Pointer)
    ]
    is_own = all(isinstance(type, Buffer) and type.space is Space.SHARED for type in arrays)
    return is_own and weight(loop.body) <= MAX_LEVEL and arithmetic(loop.body) <= MAX_LEVEL


def _last_whole(loop: ir.For, step: ir.Expr) -> ir.Expr:
    """Where the whole packs end. The length may wrap, but its low bits are right."""
    extra = builder.op(
        "bit_and", builder.op("sub", loop.stop, loop.start), builder.op("sub", step, 1)
    )
    end, is_empty = builder.op("sub", loop.stop, extra), builder.op("le", loop.stop, loop.start)
    is_region = isinstance(loop.hint, ir.Vectorise) and loop.hint.most
    return end if is_region else ir.Select(is_empty, loop.stop, end, builder.scalar(step))


def _masked(loop: ir.For, first: ir.Expr, vectoriser: Vectoriser) -> ir.Stmt:
    """It counts the lanes that are left, since the lane itself might overflow."""
    code, span, type = vectoriser.code, loop.span, builder.scalar(loop.counter)
    left, code.span = builder.temporary("left", type), span
    code.emit(builder.define(loop.counter, builder.op("sub", loop.stop, left), span))
    count = builder.op("min", left, MAX_LANES) if type.bits == 64 else left
    vectoriser.under(code.copy(code.first_lanes(count), "active"), loop.body)
    length, step = builder.op("sub", loop.stop, first), builder.op("neg", builder.cast(LANES, type))
    rest: ir.Stmt = ir.For(left, length, builder.zero(type), step, -1, tuple(code.code), span=span)
    if first is loop.start and integer_value(length) is None:
        rest = ir.If(builder.op("lt", first, loop.stop), (rest,), span=span)
    return rest


def _units(loop: ir.For, shapes: Shapes) -> int:
    apart = {
        id(s)
        for part in traversal.statements(loop.body)
        if isinstance(part, Serial)
        for s in traversal.statements(part.then)
    }
    inner = [
        s
        for s in traversal.statements(loop.body)
        if isinstance(s, ir.For | ir.While) and id(s) not in apart
    ]
    sizes = private_bytes(loop.body)
    held = [[v for v in carried(each) if shapes.needs_registers(v)] for each in inner]
    registers = max(
        (sum(register_for(var.type).bits // 32 for var in own) for own in held), default=0
    )
    most = rounds(loop) or (loop.hint.most if isinstance(loop.hint, ir.Vectorise) else None)
    for units, (most_registers, most_weight) in _UNITS.items():
        if (
            (registers or (inner and sizes))
            and registers <= most_registers
            and weight(loop.body) <= most_weight
            and units * sum(sizes.values()) <= MAX_PRIVATE_BYTES // 4
            and units * MAX_LANES <= (most or units * MAX_LANES)
        ):
            return units
    return 1


def _combine(var: ir.Var, total: Total, whole: Vectoriser, one: Vectoriser) -> None:
    """Halves the number of partial totals until one is left."""
    type, span, code = builder.scalar(var), whole.code.span, one.code
    code.span = span

    def combined(a: Wide, b: Wide) -> Wide:
        return code.named(one.wide(total.combine(one.holding(a, type), one.holding(b, type))))

    value = whole.code.unit(whole.values[var], 0)
    for unit in range(1, whole.code.units):
        value = combined(value, whole.code.unit(whole.values[var], unit))
    register = register_of(value[0])
    value = code.copy(combined(value, value[::-1]) if value[1:] else value, "folded", "variable")
    distance = builder.temporary("distance", LANES.type)
    halve = ir.Assign(distance, builder.op("shr", distance, 1), span=span)

    def fold() -> None:
        by = splat(builder.cast(distance, register.mask.lane), register.mask)
        index = apply("bit_xor", primitive("iota", register.mask), by)
        others = tuple(primitive("permute", register, part, part, index) for part in value)
        code.emit(halve)
        code.assign(value, combined(value, others))

    code.emit(ir.Assign(distance, first_lane_of(1, register), "variable", span=span))
    code.emit(
        ir.While(builder.op("gt", distance, integer(1)), code.nested(fold), ir.Unroll(4), span=span)
    )
    result = builder.cast(primitive("first_lane", register.lane, value[0]), type)
    result = result if total.is_idempotent else total.combine(var, result)
    whole.code.emit(*code.code, ir.Assign(var, result, span=span))
