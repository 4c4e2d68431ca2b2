"""Indexing and slicing arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame, as_written, reads_memory
from polykern.transpiler.frontend.core.primitives import both, minus, plus, times
from polykern.transpiler.frontend.core.values import (
    Array,
    Column,
    Memory,
    MismatchError,
    Number,
    Record,
    Static,
    Strength,
    Tuple,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.operators import arithmetic, columns, quotients
from polykern.transpiler.frontend.operators.requirements import keep_tests, valid
from polykern.transpiler.frontend.rows import windows
from polykern.transpiler.frontend.rows.axes import Window
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Space, Struct
from polykern.transpiler.source import syntax


class Slice(NamedTuple):
    start: Number | None
    stop: Number | None
    step: Number | None


Index = Value | Slice
_WHOLE = Slice(None, None, None)
_WIDEST_MARGIN = 16


class Place(NamedTuple):
    """Where a store goes: an element, or a member at any depth in one."""

    element: ir.Element
    members: tuple[str, ...]
    type: Data  # what reading it gives: a struct with its class, or perhaps Python's int

    @property
    def expr(self) -> ir.Expr:
        return functools.reduce(ir.Field, self.members, cast(ir.Expr, self.element))


def zero_step() -> CompileError:
    return CompileError("a step cannot be zero", hint="use a step such as 1 or -1")


def valid_step(frame: Frame, step: Number) -> Number:
    if step.value == 0:
        raise zero_step()
    return valid(frame, step, "step")


def as_index(frame: Frame, number: Number) -> Number:
    return numbers.convert(number, Scalar.INT, Strength.INDEX)


def bounded(
    frame: Frame, index: Number, extent: Number, axis: int = 0, name: str = "", further: int = 0
) -> Number:
    """The position that an index of the subscript or call being lowered stands for."""
    match frame.call:
        case syntax.Subscript(value=array) | syntax.Call(arguments=(array, *_)):
            name = array.span.text[array.span.column : array.span.end_column]
    known = index.value is not None and extent.value is not None
    if known or frame.home.reference is None:
        return _own_position(frame, index, extent)
    tested = frame.is_checked
    if index.value is not None:
        sign, index = -1 if index.value.real < 0 else 1, as_index(frame, index)
    else:
        sign = int(bool(further) or index.type.is_unsigned)
    parts = index.expr, extent.spell(Scalar.INT), name, axis, frame.call.span
    return numbers.runtime(ir.Bounded(*parts, sign, tested, further=further), Strength.INDEX)


def _own_position(frame: Frame, index: Number, extent: Number) -> Number:
    """For a constant that is in bounds, or one of polykern's own indices, which are too."""
    index = as_index(frame, index)
    from_end = index.value is not None and index.value.real < 0
    return as_index(frame, plus(frame.widths, extent, index)) if from_end else index


def _position(frame: Frame, view: View, axis: int, index: Value, *, check: bool) -> Number:
    return position_on(frame, index, view.shape[axis], axis, view.memory.name, check=check)


def position_on(
    frame: Frame, index: Index, extent: Number, axis: int, name: str = "", *, check: bool = True
) -> Number:
    """The compiler's own indices need no `check`."""
    assert not isinstance(index, Slice)
    if not isinstance(index, Number) or index.type is Scalar.BOOL:
        raise MismatchError(
            f"an array index cannot be {describe(index)}",
            hint="index with one integer or slice for each axis; int(...) converts a bool",
        )
    numbers.as_integer(index, "an array index")
    if index.value is not None:
        at = numbers.constant_integer(index, "an array index")
        length = extent.value is not None and numbers.constant_integer(extent, "a length")
        if extent.value is not None and not -length <= at < length:
            raise CompileError(
                f"index {at} is outside an axis of length {length}",
                hint=f"use an index from 0 to {length - 1}",
            )
    if not check:
        return _own_position(frame, index, extent)
    position = bounded(frame, index, extent, axis, name)
    if extent.value == 0:  # no element is there to use it
        keep_tests(frame, position)
    return position


def _check_count(view: View | Column, indices: Sequence[Index], *, exact: bool) -> None:
    rank = len(view.shape)
    if len(indices) > rank or (exact and len(indices) < rank):
        raise MismatchError(
            f"{describe(view)} takes {rank} {'index' if rank == 1 else 'indices'}, "
            f"not {len(indices)}",
            hint="give one integer for each axis",
        )


def _element_at(frame: Frame, view: View, positions: Sequence[Number]) -> ir.Element:
    widths = frame.widths
    if isinstance(view.memory.type, Buffer):
        return ir.Element(view.memory.expr, tuple(position.expr for position in positions))
    offset = _offset(frame, view, positions)
    start = view.memory.expr
    if isinstance(start, ir.Address) and isinstance(start.element.array.type, Pointer):
        # a[i][j] is a[i * n + j], with no pointer to the row.
        earlier = numbers.runtime(start.element.indices[0], Strength.INDEX)
        start, offset = start.element.array, plus(widths, earlier, offset)
    elif isinstance(start, ir.Address) and (whole := _in_buffer(frame, start, view, positions)):
        return whole
    return ir.Element(start, (offset.spell(Scalar.INT),))


def _offset(frame: Frame, view: View, positions: Sequence[Number]) -> Number:
    if all(position.value == 0 for position in positions):
        return frame.weak(0)
    if len(positions) == 1 and view.strides is None:
        return positions[0]
    type = Scalar.INT
    parts = positions, view.shape[1:] if view.strides is None else (), view.strides or ()
    indices, lengths, strides = (tuple(n.spell(type) for n in part) for part in parts)
    return numbers.runtime(ir.Offset(indices, lengths, strides, type), Strength.INDEX)


def _in_buffer(
    frame: Frame, start: ir.Address, view: View, positions: Sequence[Number]
) -> ir.Element | None:
    """tile[i][j] as an element of the buffer itself, if the view's axes are its last ones."""
    buffer, indices = start.element.array, start.element.indices
    assert isinstance(buffer.type, Buffer)
    kept = len(indices) - len(positions)
    if not positions:
        return start.element
    if kept < 0 or view.strides is not None:
        return None
    (first, *rest), (most, *whole) = (n.value for n in view.shape), buffer.type.shape[kept:]
    at_start = all(isinstance(i, ir.Literal) and i.value == 0 for i in indices[kept + 1 :])
    if first is None or first.real > most or rest != whole or not at_start:
        return None
    origin = indices[kept]
    earlier = frame.weak(origin.value) if isinstance(origin, ir.Literal) else None
    moved = plus(frame.widths, earlier or numbers.runtime(origin, Strength.INDEX), positions[0])
    placed = (as_index(frame, moved), *positions[1:])
    return ir.Element(buffer, (*indices[:kept], *(position.expr for position in placed)))


def element(
    frame: Frame, view: View, indices: Sequence[Index], *, check: bool = True
) -> ir.Element:
    """The one element that a store or an atomic writes."""
    indices = _spelled_out(view, indices)
    values = [index for index in indices if not isinstance(index, Slice)]
    if len(values) != len(indices):
        raise CompileError(
            "this takes one element, not a slice", hint="give one integer for each axis"
        )
    _check_count(view, indices, exact=True)
    positions = [_position(frame, view, axis, i, check=check) for axis, i in enumerate(values)]
    return _element_at(frame, view, positions)


def place(
    frame: Frame, array: View | Column, indices: Sequence[Index], *, check: bool = True
) -> Place:
    if isinstance(array, View):
        type = Scalar.INT if array.seen_as is Scalar.INT else array.element
        return Place(element(frame, array, indices, check=check), (), type)
    if array.field_shape:
        array, indices = _in_fields(frame, array, indices, check), ()
    path = tuple(entry for entry in array.path if isinstance(entry, str))
    if path != array.path:
        raise CompileError(
            "this needs a constant index on each axis of a field that is an array",
            hint="assign to the field itself, as in `p[i].position[k] = v`",
        )
    return Place(element(frame, array.view, indices, check=check), path, array.element)


def may_be_atomic(to: Place | View | Column, operator: str) -> bool:
    """Whether an augmented assignment must lose no other work-item's update."""
    view = to.view if isinstance(to, Column) else to
    array = view.element.array.type if isinstance(view, Place) else view.memory.type
    assert isinstance(array, Pointer | Buffer)
    return array.space is not Space.PRIVATE and operator in ("+", "-", "|", "&", "^")


def update(frame: Frame, to: Place, operator: str, value: Value) -> None:
    """Stores the result of an augmented assignment."""
    write(frame, to, value)
    if may_be_atomic(to, operator):
        store = frame.block[-1]
        assert isinstance(store, ir.Store)
        frame.block[-1] = replace(store, is_update=True)


def store(frame: Frame, view: View, indices: Sequence[Index], value: Value) -> None:
    write(frame, place(frame, view, indices), value)


def write(frame: Frame, to: Place, value: Value) -> None:
    type = to.expr.type
    assert isinstance(type, Scalar | Struct) and isinstance(to.element.array.type, Pointer | Buffer)
    user = f"the field `{to.members[-1]}`" if to.members else "an array element"
    if isinstance(value, Number):
        value = quotients.for_type(frame, value, to.type)
    if to.type is Scalar.INT and isinstance(type, Scalar):
        value = numbers.stored_int(numbers.as_real(value, user), type)
    elif isinstance(value, Number) and isinstance(type, Scalar):
        value = numbers.stored(value, type)
    if isinstance(type, Struct) and not (isinstance(value, Record) and value.type == type):
        value = frame.shareable(value)
    frame.emit(ir.Store, to.element, struct_values.spell(value, type, user), to.members)


def settled(frame: Frame, element: ir.Element, fragile: Callable[[ir.Expr], bool]) -> ir.Element:
    """An element that may be written more than once: its `fragile` parts are computed now."""

    def kept(expr: ir.Expr, name: str) -> ir.Expr:
        if not (fragile(expr) or any(isinstance(part, ir.Call) for part in as_written(expr))):
            return expr
        var = ir.Var(name, expr.type, generated=True)
        frame.emit(ir.Assign, var, expr)
        return var

    array = kept(element.array, "array")
    return ir.Element(array, tuple(kept(index, "index") for index in element.indices))


def fill(frame: Frame, view: View, value: Value) -> None:
    if view.seen_as is Scalar.INT and isinstance(view.element, Scalar):
        value = numbers.stored_int(numbers.as_real(value, "`fill`"), view.element)
    converted = struct_values.convert(value, view.element, "`fill`")
    kept = frame.snapshot(converted, "fill", lambda expr: not isinstance(expr, ir.Var))
    index = Scalar.INT

    def along(outer: Sequence[Number]) -> None:
        if len(outer) == len(view.shape):
            write(frame, Place(element(frame, view, outer, check=False), (), view.element), kept)
            return
        extent = view.shape[len(outer)]
        if extent.value == 1:
            along([*outer, frame.weak(0)])
            return
        counter = ir.Var("k" if len(view.shape) == 1 else f"k{len(outer)}", index, generated=True)
        with frame.nested() as body:
            along([*outer, numbers.runtime(counter, Strength.INDEX)])
        start, step = ir.Literal(0, index), ir.Literal(1, index)
        frame.emit(ir.For, counter, start, extent.expr, step, 1, tuple(body))

    along([])


def read(
    frame: Frame, view: View | Column, indices: Sequence[Index], *, check: bool = True
) -> Value:
    """An element, or a view."""
    is_number = is_element(view, indices) and not any(map(_is_ellipsis, indices))
    if isinstance(view, Column):
        column = _in_fields(frame, view, indices, check)
        return columns.load(column, element(frame, column.view, ())) if is_number else column
    if is_number:
        return struct_values.load(element(frame, view, indices, check=check), view.seen_as)
    indices = _spelled_out(view, indices)
    part = _part(frame, view, [index for index in indices if not _is_new_axis(index)], check)
    kept = [index for index in indices if isinstance(index, Slice) or _is_new_axis(index)]
    shape, strides = list(part.shape), list(part.strides or ())
    for axis in (axis for axis, index in enumerate(kept) if _is_new_axis(index)):
        shape.insert(axis, as_index(frame, frame.weak(1)))
        strides.insert(axis, shape[axis])
    return replace(part, shape=tuple(shape), strides=part.strides and tuple(strides))


def _in_fields(frame: Frame, array: Column, indices: Sequence[Index], check: bool) -> Column:
    """The first indices are the view's, and the rest are those of its field."""
    indices = [*_spelled_out(array, indices)]
    given = [k for k, index in enumerate(indices) if not _is_new_axis(index)]
    _check_count(array, [indices[k] for k in given], exact=False)
    indices += [_WHOLE] * (len(array.shape) - len(given))
    given = [k for k, index in enumerate(indices) if not _is_new_axis(index)]
    rank = len(array.view.shape)
    split = given[rank - 1] + 1 if rank else 0
    view = read(frame, array.view, [*indices[:split], Static(...)], check=check)
    assert isinstance(view, View)
    axes = enumerate(array.field_shape, rank)

    def on_field(index: Index) -> columns.FieldIndex:
        if _is_new_axis(index):
            return None
        axis, extent = next(axes)
        if not isinstance(index, Slice):
            return position_on(frame, index, extent, axis, check=check)
        valid_step(frame, index.step or frame.weak(1))
        user = "a slice of a field that is an array"
        return slice(*(numbers.constant_integer(end, user) if end else None for end in index))

    return columns.indexed(frame, replace(array, view=view), [*map(on_field, indices[split:])])


def each_place(
    frame: Frame,
    array: View | Column,
    indices: Sequence[Index],
    emit: Callable[[Place], None],
    *,
    check: bool,
) -> None:
    """Like `place`, but an array in a field may be indexed at run time."""
    if not (isinstance(array, Column) and (array.field_shape or array.picks)):
        emit(place(frame, array, indices, check=check))
        return
    item = _in_fields(frame, array, indices, check)
    record = element(frame, item.view, ())
    columns.each_case(frame, item, lambda path: emit(Place(record, path, item.element)))


def has_one_place(array: View | Column, indices: Sequence[Index]) -> bool:
    """Whether the indices give an element, and any that go into a field are constants."""
    if not (isinstance(array, Column) and (array.field_shape or array.picks)):
        return is_element(array, indices)
    inner = _spelled_out(array, indices)[len(array.view.shape) :]
    is_constant = all(isinstance(index, Number) and index.value is not None for index in inner)
    return is_element(array, indices) and is_constant and not array.picks


def is_element(array: View | Column, indices: Sequence[Index]) -> bool:
    """Whether the indices leave no axis."""
    given = [index for index in indices if not _is_ellipsis(index)]
    keeps_one = any(_is_new_axis(index) or _has_axes(index) for index in given)
    return len(given) >= len(array.shape) and not keeps_one


def _has_axes(index: Index) -> bool:
    return isinstance(index, Slice | Tuple) or (isinstance(index, Array) and bool(index.shape))


def _is_ellipsis(index: Index) -> bool:
    return isinstance(index, Static) and index.value is Ellipsis


def _is_new_axis(index: Index) -> bool:
    return isinstance(index, Static) and index.value is None


def _spelled_out(view: View | Column, indices: Sequence[Index]) -> Sequence[Index]:
    """With a `:` for each axis that `...` stands for."""
    places = [k for k, index in enumerate(indices) if _is_ellipsis(index)]
    if len(places) > 1:
        raise CompileError("an index can have only one `...`", hint="write `:` for the other axes")
    for at in places:
        left = len(view.shape) - sum(not _is_new_axis(index) for index in indices) + 1
        return [*indices[:at], *[_WHOLE] * left, *indices[at + 1 :]]
    return indices


def _part(frame: Frame, view: View, indices: Sequence[Index], check: bool) -> View:
    _check_count(view, indices, exact=False)
    indices = [*indices, *[_WHOLE] * (len(view.shape) - len(indices))]
    contiguous = view.strides is None
    positions: list[Number] = []
    shape: list[Number] = []
    strides: list[Number] = []
    axes = zip(indices, view.shape, kinds.strides_of(view, frame.widths), strict=True)
    for axis, (index, extent, stride) in enumerate(axes):
        if isinstance(index, Slice):
            start, count, step = sliced(frame, index, extent, axis, view.memory.name)
            contiguous &= step.value == 1 and (not shape or index == _WHOLE)
            positions.append(as_index(frame, start))
            shape.append(as_index(frame, count))
            strides.append(as_index(frame, times(frame.widths, stride, step)))
        else:
            contiguous &= not shape
            positions.append(_position(frame, view, axis, index, check=check))
    contiguous |= len(strides) == 1 and strides[0].value == 1
    memory = view.memory
    if any(position.value != 0 for position in positions):
        pointer = Pointer(memory.type.element, memory.type.space)
        memory = Memory(ir.Address(_element_at(frame, view, positions), pointer))
    return View(
        memory.decayed(), tuple(shape), None if contiguous else tuple(strides), view.seen_as
    )


def sliced(
    frame: Frame, bounds: Slice, extent: Number, axis: int, array: str
) -> tuple[Number, Number, Number]:
    """A slice such as `i : i + 3` is cut short by the end of its axis, unless something needs its
    length to be a constant. Then that is an error."""
    start, stop, step = bounds.start, bounds.stop, bounds.step or frame.weak(1)
    if not (start and stop and start.value is None and step.value and step.value.real > 0):
        return _clamped(frame, bounds, extent, array)
    start, stop = as_index(frame, start), as_index(frame, stop)
    width = max(windows.distance(start.expr, stop.expr) or 0, 0)
    axes, site = frame.program.captures.axes, (frame.call.span, axis)
    if not width or site not in axes.uncut:
        start, count, step = _clamped(frame, bounds, extent, array)
        count = as_index(frame, count)
        if width:
            length = count.expr
            axes.windows[id(length)] = Window(site, length, width)
            count = numbers.runtime(length, Strength.INDEX)
        return start, count, step
    start = _bound(frame, start, f"{array}_start")
    taken = range(0, width, numbers.constant_integer(step, "a step"))
    count = frame.weak(len(taken))
    if frame.is_checked:
        reach = plus(frame.widths, start, frame.weak(taken[-1] + 1))
        ends = (frame.weak(0), start), (reach, extent)
        inside = both("logical_and", *(arithmetic.compare(frame, "<=", *pair) for pair in ends))
        problem = f"this slice must have {count.value} elements, and runs off an end of its axis"
        frame.block.append(ir.Assert(inside.expr, problem, False, span=frame.call.span))
    return start, count, step


def _bound(frame: Frame, bound: Number, name: str) -> Number:
    """Computed once for the slices of a statement, so that those of `a[i, k:] -= a[j, k:]` are
    seen to be level, and of one length."""
    if bound.value is None and not reads_memory(bound.expr):
        for earlier in (s for block in frame.open_blocks[::-1] for s in block[::-1]):
            if not (isinstance(earlier, ir.Assign) and earlier.span == frame.span):
                break
            if not earlier.var.generated or earlier.var.slot:
                break
            if earlier.value == bound.expr and earlier.var.name.endswith(("_start", "_stop")):
                return numbers.runtime(earlier.var, bound.strength)
    return frame.reusable(bound, name)


def _clamped(
    frame: Frame, bounds: Slice, extent: Number, array: str
) -> tuple[Number, Number, Number]:
    """The start, length and step of a slice, clamped as NumPy does."""
    widths, zero = frame.widths, frame.weak(0)
    reach = (1 << widths.index_type.bits - 2) + 1  # no axis is this long
    step = valid_step(frame, bounds.step or frame.weak(1))
    if step.value is not None and abs(step.value) > reach:
        step = frame.weak(reach if step.value.real > 0 else -reach)
    elif step.value is None and step.type is Scalar.UINT64:
        step = arithmetic.extreme(frame, "min", step, frame.weak(reach))
    step = frame.reusable(as_index(frame, step), "step")
    if step.value == 1 and extent.value is None and (cut := _margins(bounds)):
        rest = minus(widths, extent, frame.weak(cut))
        return bounds.start or zero, arithmetic.extreme(frame, "max", rest, zero), step
    backwards = arithmetic.compare(frame, "<", step, zero)
    lowest = select(frame, backwards, frame.weak(-1), zero)
    highest = plus(widths, extent, lowest)

    def clamped(bound: Number | None, default: Number, name: str) -> Number:
        if bound is None:
            return default
        if bound.value is not None and abs(bound.value) > reach:
            bound = frame.weak(reach if bound.value.real > 0 else -reach)
        if bound.value == 0 and step.value is not None and step.value.real > 0:
            return zero
        bound = _bound(frame, as_index(frame, bound), name)
        from_end = arithmetic.extreme(frame, "max", plus(widths, extent, bound), lowest)
        from_start = arithmetic.extreme(frame, "min", bound, highest)
        negative = arithmetic.compare(frame, "<", bound, zero)
        return _bound(frame, as_index(frame, select(frame, negative, from_end, from_start)), name)

    start = clamped(bounds.start, select(frame, backwards, highest, lowest), f"{array}_start")
    stop = clamped(bounds.stop, select(frame, backwards, lowest, highest), f"{array}_stop")
    if bounds.start is None and bounds.stop is None and step.value in (1, -1):
        return start, extent, step
    return start, range_length(frame, start, stop, step), step


def _margins(bounds: Slice) -> int:
    """How many elements a slice such as `1:-1` leaves out, or 0 for any other. Its start needs no
    clamp, since past the end of the axis it has no element."""
    start = bounds.start.value if bounds.start else 0
    stop = bounds.stop.value if bounds.stop else 0
    if start is None or stop is None or (bounds.stop and not stop):
        return 0
    is_narrow = 0 <= start.real <= _WIDEST_MARGIN and 0 <= -stop.real <= _WIDEST_MARGIN
    return int(start.real - stop.real) if is_narrow else 0


def range_length(frame: Frame, start: Number, stop: Number, step: Number) -> Number:
    if step.value in (1, -1):
        count = minus(frame.widths, *((stop, start) if step.value == 1 else (start, stop)))
    else:
        count = arithmetic.ceiling_divide(frame, minus(frame.widths, stop, start), step)
    return arithmetic.extreme(frame, "max", count, frame.weak(0))


def size(frame: Frame, view: View | Column) -> Number:
    total = frame.weak(1)
    for extent in view.shape:
        total = times(frame.widths, total, extent)
    return as_index(frame, total)


def transposed_column(frame: Frame, array: Column) -> Column:
    if array.view.shape and array.field_shape:
        raise CompileError(
            "`.T` cannot mix the axes of an array with those of its field",
            hint="index the array first, as in `p[i].matrix.T`",
        )
    return columns.transposed(replace(array, view=transposed(frame, array.view)))


def transposed(frame: Frame, view: View) -> View:
    strides = kinds.strides_of(view, frame.widths)
    return replace(
        view, memory=view.memory.decayed(), shape=view.shape[::-1], strides=strides[::-1]
    )
