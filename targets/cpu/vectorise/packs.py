"""Runs a loop's lanes in whole packs, and then those that are left under a mask."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.vectorise.costs import scatters
from polykern.targets.cpu.vectorise.emitter import apply, splat
from polykern.targets.cpu.vectorise.isolation import MAX_PRIVATE_BYTES, private_bytes
from polykern.targets.cpu.vectorise.lane_by_lane import Serial
from polykern.targets.cpu.vectorise.memory.alignment import (
    is_streamed,
    lanes_until_aligned,
    only_written,
)
from polykern.targets.cpu.vectorise.memory.rows import carried
from polykern.targets.cpu.vectorise.registers import (
    LANES,
    MAX_LANES,
    Wide,
    action,
    first_lane_of,
    integer,
    primitive,
    register_for,
    register_of,
)
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.vectorise.statements import Vectoriser
from polykern.targets.cpu.vectorise.totals import Total, zero
from polykern.targets.cpu.weights import arithmetic, weight
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Buffer, Pointer, Space

# Each round of a work-item's loop waits for the one before, and a scatter for its spilled indices,
# so several units are kept in flight.
# These are the most registers that such a loop may carry for one unit, and the most weight.
_UNITS = {4: (5, 100), 2: (12, 200)}
MAX_TWICE = 120  # the weight of a body that is written both with and without a mask
MAX_LEVEL = 8
MAX_UNROLLED = 64  # lanes


def in_packs(
    loop: ir.For,
    shapes: Shapes,
    totals: Mapping[ir.Var, Total],
    start: Callable[[int], Vectoriser],
    items: ir.Expr | None = None,
) -> ir.Block:
    """`start` gives a vectoriser for so many units. `items` counts a plain launch's work-items."""
    count, units = rounds(loop), _units(loop, shapes)
    is_whole = count is not None and count % (units * MAX_LANES) == 0
    is_twice = (count or MAX_LANES) >= MAX_LANES and (units > 1 or weight(loop.body) <= MAX_TWICE)
    whole, rest = start(units), start(1)
    code = whole.code
    code.span = loop.span
    for var, total in totals.items():
        partial = code.splat(var if total.is_idempotent else zero(builder.scalar(var)))
        whole.values[var] = code.copy(partial, f"{var.name}_lanes", "variable")
        rest.values[var] = code.unit(whole.values[var], 0)
    # The order of sums and of atomics must not depend on an address.
    may_align = units == 1 and count is None and not totals and loop.effects in Effect.STORES
    if is_whole:
        _whole(loop, loop.stop, whole)
    elif not is_twice:
        code.emit(_masked(loop, loop.start, rest))
    elif may_align and (head := lanes_until_aligned(loop, shapes)):
        _aligned(loop, head, whole, rest, items)
    else:
        _whole(loop, split := _last_whole(loop, whole), whole)
        is_scalar = not totals and _is_tree_level(loop)
        code.emit(
            replace(loop, start=split, hint=None) if is_scalar else _masked(loop, split, rest)
        )
    for var, total in totals.items():
        _combine(var, total, whole, start(1))
    return tuple(code.code)


def _whole(loop: ir.For, stop: ir.Expr, vectoriser: Vectoriser) -> None:
    code, count = vectoriser.code, rounds(loop)
    body = code.nested(lambda: vectoriser.under(None, loop.body))
    is_short = count is not None and count <= MAX_UNROLLED and weight(loop.body) <= MAX_TWICE // 4
    hint = ir.Unroll(MAX_UNROLLED // 4) if is_short else None
    step = builder.cast(code.lanes, builder.scalar(loop.counter))
    code.emit(replace(loop, stop=stop, step=step, body=body, hint=hint))


def _aligned(
    loop: ir.For, head: ir.Expr, whole: Vectoriser, rest: Vectoriser, items: ir.Expr | None
) -> None:
    """Where it has a head, the packs run once for that, and again for the rest."""
    code, span, op = whole.code, loop.span, builder.op
    done, until = (builder.temporary(name, loop.counter.type) for name in ("done", "until"))
    head = code.scalar(head, "head")
    first = ir.Select(op("gt", head, 0), op("add", done, head), loop.stop, builder.scalar(head))
    code.emit(
        ir.Assign(done, loop.start, "variable", span=span),
        ir.Assign(until, first, "variable", span=span),
    )
    places = only_written(loop, whole.shapes, whole.apart) if items else []
    streams = items and places and code.scalar(is_streamed(loop, places, items), "streams")
    whole.memory.streams = {place.array: streams for place in places if streams}

    def twice() -> None:
        part = replace(loop, start=done, stop=until)
        _whole(part, split := _last_whole(part, whole), whole)
        code.emit(_masked(part, split, rest))
        code.emit(ir.Assign(done, until, span=span), ir.Assign(until, loop.stop, span=span))

    code.emit(ir.While(builder.op("lt", done, loop.stop), code.nested(twice), span=span))
    if streams:
        code.emit(ir.If(streams, (action("finish_streams", span),), span=span))


def _is_tree_level(loop: ir.For) -> bool:
    """Whether it is a small update of a group's own arrays. Its last lanes had better be scalars:
    a load of part of a masked store waits until that has reached the cache."""
    arrays = [
        var.type for var in traversal.mentions(loop.body) if isinstance(var.type, Buffer | Pointer)
    ]
    is_own = all(isinstance(type, Buffer) and type.space is Space.SHARED for type in arrays)
    return is_own and weight(loop.body) <= MAX_LEVEL and arithmetic(loop.body) <= MAX_LEVEL


def _last_whole(loop: ir.For, vectoriser: Vectoriser) -> ir.Expr:
    """Where the whole packs end. The length may wrap, but its low bits are right."""
    op, type = builder.op, builder.scalar(loop.counter)
    low_bits = builder.cast(op("sub", vectoriser.code.lanes, 1), type)
    end = op("sub", loop.stop, op("bit_and", op("sub", loop.stop, loop.start), low_bits))
    if not (isinstance(loop.hint, ir.Vectorise) or rounds(loop)):
        end = ir.Select(op("le", loop.stop, loop.start), loop.stop, end, type)
    return vectoriser.code.scalar(end, "split")


def _masked(loop: ir.For, first: ir.Expr, vectoriser: Vectoriser) -> ir.Stmt:
    """It counts the lanes that are left, since the lane itself might overflow."""
    code, span, type = vectoriser.code, loop.span, builder.scalar(loop.counter)
    left, code.span = builder.temporary("left", type), span
    code.emit(builder.define(loop.counter, builder.op("sub", loop.stop, left), span))
    count = builder.op("min", left, MAX_LANES) if type.bits == 64 else left
    vectoriser.under(code.copy(code.first_lanes(count), "active"), loop.body)
    length, step = builder.op("sub", loop.stop, first), builder.op("neg", builder.cast(LANES, type))
    rest: ir.Stmt = ir.For(left, length, builder.zero(type), step, -1, tuple(code.code), span=span)
    if first is loop.start and not isinstance(loop.hint, ir.Vectorise):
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
    waits = registers or (inner and sizes) or scatters(loop.body, shapes)
    for units, (most_registers, most_weight) in _UNITS.items():
        if (
            waits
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
