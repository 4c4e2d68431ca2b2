"""Assigning to a row or a slice of memory, and updating one in place.

Each element has a store of its own, as if the user had written them out, so bounds, ownership and
atomics are as for numbers. A few are written one after another, once all of the right side has been
computed. Any more are a loop, whose order `overlaps` decides.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Allocation, Frame, reads_memory
from polykern.transpiler.frontend.core.helpers import call_site
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Column,
    Lazy,
    List,
    Memory,
    MismatchError,
    Number,
    Position,
    Small,
    Static,
    Tuple,
    Value,
    View,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, quotients, sequences
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.rows.axes import Order, Site
from polykern.transpiler.frontend.small_arrays import (
    broadcasting,
    elementwise,
    forms,
    indexing,
    operands,
    places,
    updates,
)
from polykern.transpiler.frontend.small_arrays.operands import Extents, Operand
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.frontend.small_arrays.table import lowers
from polykern.transpiler.frontend.small_arrays.updates import Target
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space, Struct

Stored = View | Column
Get = Callable[[Position], Value]
Put = Callable[[Position, Value], None]

_USER = "an array that is assigned to"
_MOST_WRITTEN_OUT = 16  # stores, unless their values are in variables


def target(frame: Frame, array: Stored, indices: Sequence[arrays.Index]) -> Target:
    match indices:
        case [Small() | Lazy() | View() | Column() as mask] if indexing.is_varying_mask(mask):
            return _masked(frame, array, mask)
    if any(isinstance(each, Array | Tuple) for each in indices):
        return _scattered(frame, array, indices)
    part = _view(frame, array, indices)

    def update(symbol: str, old: Value, operand: Value) -> None:
        assert isinstance(old, Stored)
        if old is not part and not part.shape:  # Python would have read that number by now
            raise _changed_meanwhile(symbol)
        in_place(frame, symbol, old, operand)

    return Target(lambda: part, functools.partial(assign, frame, part), update)


def _view(frame: Frame, array: Stored, indices: Sequence[arrays.Index]) -> Stored:
    """Even of one element."""
    has_dots = any(isinstance(each, Static) and each.value is ... for each in indices)
    part = arrays.read(frame, array, indices if has_dots else [*indices, Static(...)])
    assert isinstance(part, Stored)
    return part


def _changed_meanwhile(symbol: str) -> CompileError:
    return CompileError(
        f"the right side of this `{symbol}=` may change the elements that it updates",
        hint="compute it in a statement of its own",
    )


def assign(frame: Frame, array: Stored, value: Value) -> None:
    """`array[...] = value`"""
    array = operands.steadied(frame, array)
    put = functools.partial(_put, frame, array, None)
    if isinstance(array.element, Struct):
        _assign_structs(frame, array, value, put)
    else:
        with holders.writing_back(frame, array, value):
            _store(frame, array, _source(frame, array, value), put)


def in_place(frame: Frame, symbol: str, array: Stored, operand: Value) -> None:
    array = operands.steadied(frame, array)
    if symbol == "@" or (_is_few(array.shape) and not arrays.may_be_atomic(array, symbol)):
        assign(frame, array, updates.combined(frame, symbol, array, operand))
        return
    source = _operand(frame, symbol, array, operand)
    _store(frame, array, source, functools.partial(_put, frame, array, symbol))


@lowers(method="fill")
def _fill(frame: Frame, a: Value, value: Value, /) -> Value:
    overwrite(frame, a, numbers.as_number(value, "fill()"), "fill()")
    return NONE


def overwrite(frame: Frame, array: Value, value: Value, user: str) -> None:
    """For a method that changes its array."""
    if isinstance(array, Stored):
        assign(frame, array, value)
        frame.effects += 1
    else:
        updates.assign(frame, updates.changeable(array, user), value)


def element_by_element(
    frame: Frame,
    array: Stored,
    indices: Sequence[Value],
    given: Sequence[Value],
    act: Callable[[Stored, Position, Sequence[Number]], Value],
    user: str,
) -> Value:
    """For an atomic: what `act` gives at each element of `array[indices]`, as a small array."""
    part = _view(frame, array, indices)
    sources = [operands.as_operand(frame, each, user) for each in given]
    shape = lengths.constant(frame, user, *part.shape)
    forms.check_size(shape)
    part = operands.steadied(frame, part)
    held = [_held(frame, broadcasting.into(frame, each, part.shape)[1]) for each in sources]
    made = [
        act(part, position, [operands.broadcast_at(frame, each, position) for each in held])
        for position in places.all_positions(shape)
    ]
    if any(map(is_none, made)):
        return NONE
    found = [numbers.as_number(each, user) for each in made]
    return operands.result(
        forms.of_elements(frame.widths, shape, found, operands.like(frame, part))
    )


def _source(frame: Frame, array: Stored, value: Value) -> Operand:
    """NumPy converts the numbers of a tuple one by one, with no common type on the way."""

    def converted(item: Value) -> Value:
        if isinstance(item, Tuple):
            return replace(item, items=tuple(map(converted, item.items)))
        if isinstance(item, Number) and isinstance(to := array.element, Scalar):
            return numbers.typed(numbers.stored(quotients.for_type(frame, item, to), to), to)
        return item

    holds_ints = isinstance(array, View) and array.seen_as is Scalar.INT
    is_converted = isinstance(value, Tuple) and not holds_ints
    source = operands.as_operand(frame, converted(value) if is_converted else value, _USER)
    return updates.for_type(frame, source, array.element)


def _operand(frame: Frame, symbol: str, old: Operand, operand: Value) -> Operand:
    """Once NumPy's rules for an operator in place have allowed it."""
    source = operands.as_operand(frame, operand, f"`{symbol}=`")
    with frame.nested():
        updates.combined(frame, symbol, old, source)
    return source


def _put(frame: Frame, array: Stored, symbol: str | None, position: Position, value: Value) -> None:
    def write(place: arrays.Place) -> None:
        if symbol is None:
            arrays.write(frame, place, value)
            return
        old = struct_values.load(place.expr, place.type)
        assert isinstance(old, Number) and isinstance(value, Number)
        arrays.update(frame, place, symbol, elementwise.of_two(frame, symbol, old, value))

    arrays.each_place(frame, array, position, write, check=False)


def _is_few(extents: Extents) -> bool:
    shape = operands.constant_shape(extents)
    return shape is not None and math.prod(shape) <= _MOST_WRITTEN_OUT


def _store(frame: Frame, array: Stored, source: Operand, put: Put) -> None:
    lengths.prefer_constant(frame, *array.shape)
    extents, source = broadcasting.into(frame, source, array.shape)
    shape = operands.constant_shape(extents)
    if shape is not None and (_is_few(extents) or _is_all_of(source, shape)):
        held = _held(frame, source)
        for position in places.all_positions(shape):
            put(position, operands.broadcast_at(frame, held, position))
    else:
        source = _outside_loops(frame, source)
        get = functools.partial(operands.broadcast_at, frame, source)
        _loop(frame, array, extents, operands.shape_of(source), get, put)


def _is_all_of(source: Operand, shape: forms.Shape) -> bool:
    """Whether it is a small array of this shape, which a target may store as one value."""
    if not (isinstance(source, Small) and source.shape == shape):
        return False
    return not (vectors.is_large(shape) and forms.can_pack(source))


def _held(frame: Frame, source: Operand) -> Operand:
    """Its values, which no store can change."""
    if not isinstance(source, Number):
        source = forms.copied(operands.as_small(frame, source, _USER))
    return frame.reusable(frame.snapshot(source, "value", reads_memory), "value")


def _outside_loops(frame: Frame, source: Operand) -> Operand:
    """With its numbers and addresses computed, and only the elements of its views left to read."""
    if isinstance(source, Lazy):
        items = (operands.as_operand(frame, item, _USER) for item in source.items)
        return replace(source, items=tuple(_outside_loops(frame, item) for item in items))
    if isinstance(source, Number) and source.type is Scalar.BOOL:  # `overlaps` must see its test
        return frame.snapshot(source, "value", reads_memory)
    if isinstance(source, Number) and source.typed:
        return frame.snapshot(
            source, "value", lambda e: reads_memory(e) or not isinstance(e, ir.Var)
        )
    if isinstance(source, Stored):
        return operands.steadied(frame, source)
    return _held(frame, forms.packed(source) if isinstance(source, Small) else source)


def _loop(
    frame: Frame, array: Stored, extents: Extents, given: Extents, get: Get, put: Put
) -> None:
    """`given` is the shape of the right side, which `get` broadcasts. The axes of a field that is
    an array are written out, within the loops over its records."""
    inner = array.field_shape if isinstance(array, Column) else ()
    if not inner:
        _loops(frame, extents, given, get, put)
        return
    cells = places.all_positions(lengths.constant(frame, _USER, *inner))

    def put_all(record: Position, items: Value) -> None:
        held = frame.snapshot(items, "value", reads_memory)
        assert isinstance(held, Tuple)
        for cell, item in zip(cells, held.items, strict=True):
            put(record + cell, item)

    def get_all(record: Position) -> Value:
        return Tuple(tuple(get(record + cell) for cell in cells))

    _loops(frame, extents[: -len(inner)], given[: -len(inner)], get_all, put_all)


def _loops(frame: Frame, extents: Extents, given: Extents, get: Get, put: Put) -> None:
    axes = frame.program.captures.axes
    axes.has_operands = True
    moving = [axis for axis, extent in enumerate(extents) if extent.value != 1]
    counts = tuple(frame.reusable(extents[axis], "length") for axis in moving)
    given = (index(1),) * (len(extents) - len(given)) + given
    site = Site(frame.span, frame.call.span, tuple(given[axis].value != 1 for axis in moving))
    backwards, is_mirrored, room = axes.orders.get(site, Order())

    def located(counters: Position) -> Position:
        found = dict(zip(moving, counters, strict=True))
        return tuple(found.get(axis, index(0)) for axis in range(len(extents)))

    def visit(counters: Position) -> None:
        if counters and isinstance(outermost := counters[0].expr, ir.Var):
            axes.stores[outermost] = site
        put(located(counters), get(located(counters)))

    if is_mirrored:
        _from_both_ends(
            frame, counts[0], lambda k: get(located(k)), lambda k, v: put(located(k), v)
        )
        return
    if not room:
        operands.each_position(frame, counts, visit, backwards)
        return
    with frame.nested():
        like = get(operands.anywhere(extents))
    copy = _private(frame, room, like, (call_site(frame), "copy"), "copy")
    copied = tuple(n if varies else index(1) for n, varies in zip(counts, site.varies, strict=True))
    for count, most in zip(copied, room, strict=True):
        problem = (
            f"the right side may overlap what is assigned, and only {most} elements of an axis "
            "can be copied: store it in another array first"
        )
        lengths.require(frame, arithmetic.compare(frame, "<=", count, index(most)), problem)
    operands.each_position(frame, copied, lambda k: _put(frame, copy, None, k, get(located(k))))
    operands.each_position(frame, counts, lambda k: put(located(k), _item(frame, copy, copied, k)))


def _from_both_ends(frame: Frame, count: Number, get: Get, put: Put) -> None:
    one, widths = frame.weak(1), frame.widths

    def visit(counters: Position) -> None:
        last = primitives.minus(widths, count, one)
        ends = counters, (frame.computed(primitives.minus(widths, last, *counters), "mirror"),)
        front, back = (frame.snapshot(get(end), "value", reads_memory) for end in ends)
        put(ends[0], front)
        with frame.nested() as storing:
            put(ends[1], back)
        frame.emit(
            ir.If, arithmetic.compare(frame, "<", counters[0], ends[1][0]).expr, tuple(storing)
        )

    half = arithmetic.binary(frame, "//", primitives.plus(widths, count, one), frame.weak(2))
    operands.each_position(frame, (arrays.as_index(frame, half),), visit)


def _item(frame: Frame, array: Stored, extents: Extents, position: Position) -> Value:
    """As `operands.broadcast_at`, but it may be a struct."""
    return arrays.read(frame, array, operands.within(extents, position), check=False)


def kept(frame: Frame, value: Lazy, name: str, user: str) -> Small | View:
    """Computes it now: as a small array if it can be one, and otherwise into a private one."""
    shape = lengths.constant(frame, user, *value.shape)
    if math.prod(shape) <= limits.SMALL_ELEMENTS:
        return value.as_small(value, user)
    like = operands.like(frame, value)
    if math.prod(shape) * struct_values.type_of(like, user).itemsize > limits.PRIVATE_BYTES:
        raise CompileError(
            f"{user} may take at most {limits.PRIVATE_BYTES:,} bytes, "
            f"and this one has the shape {shape}",
            hint="store or reduce the expression at once, as in `out[i] = ...`, at any length",
        )
    place = call_site(frame), len(frame.allocations) + len(frame.needs)
    array = _private(frame, shape, like, place, name, is_fresh=True)
    array = replace(array, seen_as=Scalar.INT) if value.type is Scalar.INT else array
    source = _outside_loops(frame, value)
    operands.each_position(
        frame, array.shape, lambda k: _put(frame, array, None, k, operands.at(frame, source, k))
    )
    return array


def _private(
    frame: Frame,
    shape: forms.Shape,
    like: Value,
    place: Hashable,
    name: str,
    is_fresh: bool = False,
) -> View:
    element = struct_values.type_of(like, _USER)
    extents = tuple(ir.Literal(length, Scalar.INT32) for length in shape)
    type = Buffer(element, Space.PRIVATE, shape)
    need = Allocation(place, name, type, extents, frame.span, is_fresh)
    memory = frame.receive(need, Memory(ir.Var("placeholder", Pointer(element, Space.PRIVATE))))
    assert isinstance(memory, Memory)
    return View(memory, tuple(map(index, shape)))


def _assign_structs(frame: Frame, array: Stored, value: Value, put: Put) -> None:
    if not isinstance(value, Array | List):
        value = sequences.for_fields(frame, value, array.element)
        kept = frame.reusable(frame.kept(value, "value"), "value")
        _loop(frame, array, array.shape, (), lambda _: kept, put)
        return
    if not isinstance(value, Stored) or len(value.shape) > len(array.shape):
        raise MismatchError(
            f"{describe(value)} cannot be assigned to {describe(array)}",
            hint="assign one struct, a slice of an array of structs, or each element in a loop",
        )
    source, start = operands.steadied(frame, value), len(array.shape) - len(value.shape)
    shapes = map(operands.shown, (source.shape, array.shape))
    problem = "an array of shape {} cannot be assigned to one of shape {}".format(*shapes)
    lengths.prefer_constant(frame, *source.shape)
    for own, extent in zip(source.shape, array.shape[start:], strict=True):
        if own.value != 1:
            operands.same_length(frame, [extent, own], problem)
    _loop(
        frame,
        array,
        array.shape,
        source.shape,
        functools.partial(_item, frame, source, source.shape),
        put,
    )


# Masks and arrays of indices


def _masked(frame: Frame, array: Stored, mask: Array) -> Target:
    """`a[mask]` has a length that varies, so only a number may meet it."""
    array, shape = operands.steadied(frame, array), operands.shape_of(mask)
    problem = "a mask of shape {} cannot index an array of shape {}".format(
        *map(operands.shown, (shape, array.shape))
    )
    if len(shape) != len(array.shape):
        raise MismatchError(problem, hint="give it the array's shape")
    for pair in zip(array.shape, shape, strict=True):
        operands.same_length(frame, pair, problem)

    def store(symbol: str | None, chosen: Value, value: Value) -> None:
        number = _held(frame, updates.only_number(value))

        def put(position: Position, is_chosen: Value) -> None:
            with frame.nested() as storing:
                _put(frame, array, symbol, position, number)
            frame.emit(ir.If, numbers.as_number(is_chosen, "a mask").expr, tuple(storing))

        _store(frame, array, operands.as_operand(frame, chosen, "a mask"), put)

    def update(symbol: str, chosen: Value, operand: Value) -> None:
        store(symbol, chosen, _operand(frame, symbol, array, updates.only_number(operand)))

    # What is read before the right side is the mask, and that must not follow a view's changes.
    copied = functools.partial(elementwise.mapped, frame, lambda each: each, [mask], "a mask")
    return Target(copied, functools.partial(store, None, mask), update)


def _scattered(frame: Frame, array: Stored, indices: Sequence[arrays.Index]) -> Target:
    """`a[corners]`. Where an index is repeated, the last one counts, as it does in NumPy."""
    array = operands.steadied(frame, array)
    if isinstance(array.element, Struct):
        raise CompileError(
            f"arrays of indices cannot select from {describe(array)}", hint="loop over them"
        )
    shape, positions, _, _ = indexing.selected(frame, array.shape, indices)

    def read() -> Value:
        items = [operands.at(frame, array, position) for position in positions]
        return forms.of_elements(frame.widths, shape, items, operands.like(frame, array))

    def values(source: Operand) -> list[Number]:
        held = _held(frame, broadcasting.into(frame, source, tuple(map(index, shape)))[1])
        return [operands.broadcast_at(frame, held, at) for at in places.all_positions(shape)]

    def write(value: Value) -> None:
        for position, number in zip(positions, values(_source(frame, array, value)), strict=True):
            _put(frame, array, None, position, number)

    def update(symbol: str, old: Value, operand: Value) -> None:
        assert isinstance(old, Small)
        if not arrays.may_be_atomic(array, symbol):
            write(updates.combined(frame, symbol, old, operand))
            return
        if not all(reads_memory(number.expr) for number in forms.elements(old)):
            raise _changed_meanwhile(symbol)
        terms = values(_operand(frame, symbol, old, operand))
        guards = [_is_last(frame, at, positions[k + 1 :]) for k, at in enumerate(positions)]
        for _, run in itertools.groupby(range(len(terms)), lambda k: guards[k].expr):
            with frame.nested() as storing:
                for k in run:
                    _put(frame, array, symbol, positions[k], terms[k])
            if guards[k].value is None:
                frame.emit(ir.If, guards[k].expr, tuple(storing))
            elif guards[k].value:
                frame.block += storing

    return Target(read, write, update)


def _is_last(frame: Frame, position: Position, later: Sequence[Position]) -> Number:
    def differs(other: Position) -> Number:
        pairs = ((a, b) for a, b in zip(position, other, strict=True) if a is not b)
        tests = (arithmetic.compare(frame, "!=", a, b) for a, b in pairs)
        return functools.reduce(either, tests, numbers.boolean(False))

    either, both = (functools.partial(primitives.both, f"logical_{op}") for op in ("or", "and"))
    return functools.reduce(both, map(differs, later), numbers.boolean(True))
