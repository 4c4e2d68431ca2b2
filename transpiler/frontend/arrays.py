"""Indexing and slicing arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polykern.transpiler import ir
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend import arithmetic, kinds, numbers
from polykern.transpiler.frontend.choices import select
from polykern.transpiler.frontend.frame import Frame
from polykern.transpiler.frontend.primitives import minus, plus, times
from polykern.transpiler.frontend.values import (
    Memory,
    MismatchError,
    Number,
    Strength,
    Value,
    View,
    describe,
)
from polykern.transpiler.types import Buffer, Pointer, Scalar


class Slice(NamedTuple):
    start: Number | None
    stop: Number | None
    step: Number | None


Index = Value | Slice


def zero_step() -> CompileError:
    return CompileError("a step cannot be zero", hint="use a step such as 1 or -1")


def as_index(frame: Frame, number: Number) -> Number:
    return numbers.convert(number, frame.widths.index_type, Strength.INDEX)


def _position(frame: Frame, index: Value, extent: Number) -> Number:
    if not isinstance(index, Number) or index.type is Scalar.BOOL:
        raise MismatchError(
            f"an array index cannot be {describe(index)}",
            hint="index with one integer or slice for each axis; int(...) converts a bool",
        )
    numbers.as_integer(index, "an array index")
    if index.value is None:
        return as_index(frame, index)
    if extent.value is not None and not -extent.value <= index.value < extent.value:
        raise CompileError(
            f"index {index.value} is outside an axis of length {extent.value}",
            hint=f"use an index from 0 to {extent.value - 1}",
        )
    position = as_index(frame, index)
    return as_index(frame, plus(frame.widths, extent, position)) if index.value < 0 else position


def _check_count(view: View, indices: Sequence[Index], *, exact: bool) -> None:
    rank = len(view.shape)
    if len(indices) > rank or (exact and len(indices) < rank):
        raise MismatchError(
            f"{describe(view)} takes {rank} {'index' if rank == 1 else 'indices'}, "
            f"not {len(indices)}",
            hint="give one integer for each axis"
            + ("; to fill a row, loop over its elements" if len(indices) < rank else ""),
        )


def _element_at(frame: Frame, view: View, positions: Sequence[Number]) -> ir.Element:
    widths = frame.widths
    if isinstance(view.memory.type, Buffer):
        return ir.Element(view.memory.expr, tuple(position.expr for position in positions))
    offset = frame.weak(0)
    if view.strides is None:
        for position, extent in zip(positions, view.shape, strict=True):
            offset = plus(widths, times(widths, offset, extent), position)
    else:
        for position, stride in zip(positions, view.strides, strict=True):
            offset = plus(widths, offset, times(widths, position, stride))
    start = view.memory.expr
    if isinstance(start, ir.Address) and isinstance(start.element.array.type, Pointer):
        # a[i][j] is a[i * n + j], with no pointer to the row.
        earlier = numbers.runtime(start.element.indices[0], Strength.INDEX)
        start, offset = start.element.array, plus(widths, earlier, offset)
    elif isinstance(start, ir.Address) and (whole := _in_buffer(start, view, positions)):
        return whole
    return ir.Element(start, (offset.spell(widths.index_type),))


def _in_buffer(start: ir.Address, view: View, positions: Sequence[Number]) -> ir.Element | None:
    """tile[i][j] as an element of the buffer itself, if the view is whole rows of it."""
    buffer, indices = start.element.array, start.element.indices
    assert isinstance(buffer.type, Buffer)
    kept = len(indices) - len(positions)
    whole = kept >= 0 and tuple(n.value for n in view.shape) == buffer.type.shape[kept:]
    at_start = all(isinstance(i, ir.Literal) and i.value == 0 for i in indices[kept:])
    if not (whole and at_start and view.strides is None):
        return None
    return ir.Element(buffer, (*indices[:kept], *(position.expr for position in positions)))


def element(frame: Frame, view: View, indices: Sequence[Index]) -> ir.Element:
    """The one element that a store or an atomic writes."""
    values = [index for index in indices if not isinstance(index, Slice)]
    if len(values) != len(indices):
        raise CompileError(
            "a kernel writes one element at a time, not a slice",
            hint="loop over the elements: `for k in range(lo, hi): a[k] = ...`",
        )
    _check_count(view, indices, exact=True)
    positions = [_position(frame, i, extent) for i, extent in zip(values, view.shape, strict=True)]
    return _element_at(frame, view, positions)


def read(frame: Frame, view: View, indices: Sequence[Index]) -> Value:
    """An element, or a view."""
    _check_count(view, indices, exact=False)
    if len(indices) == len(view.shape) and not any(isinstance(i, Slice) for i in indices):
        return numbers.runtime(element(frame, view, indices))

    whole = Slice(None, None, None)
    indices = [*indices, *[whole] * (len(view.shape) - len(indices))]
    contiguous = view.strides is None
    positions: list[Number] = []
    shape: list[Number] = []
    strides: list[Number] = []
    axes = zip(indices, view.shape, kinds.strides_of(view, frame.widths), strict=True)
    for index, extent, stride in axes:
        if isinstance(index, Slice):
            start, count, step = _sliced(frame, index, extent, view.memory.name)
            contiguous &= step.value == 1 and (not shape or index == whole)
            positions.append(as_index(frame, start))
            shape.append(as_index(frame, count))
            strides.append(as_index(frame, times(frame.widths, stride, step)))
        else:
            contiguous &= not shape
            positions.append(_position(frame, index, extent))
    contiguous |= len(strides) == 1 and strides[0].value == 1
    memory = view.memory
    if any(position.value != 0 for position in positions):
        pointer = Pointer(view.element, memory.type.space)
        memory = Memory(ir.Address(_element_at(frame, view, positions), pointer))
    return View(memory.decayed(), tuple(shape), None if contiguous else tuple(strides))


def _sliced(
    frame: Frame, bounds: Slice, extent: Number, array: str
) -> tuple[Number, Number, Number]:
    """The start, length and step of a slice, clamped as NumPy does."""
    widths, zero = frame.widths, frame.weak(0)
    step = frame.reusable(as_index(frame, bounds.step or frame.weak(1)), "step")
    if step.value == 0:
        raise zero_step()
    backwards = arithmetic.compare(frame, "<", step, zero)
    lowest = select(frame, backwards, frame.weak(-1), zero)
    highest = plus(widths, extent, lowest)

    def clamped(bound: Number | None, default: Number, name: str) -> Number:
        if bound is None:
            return default
        reach = (1 << widths.index_type.bits - 2) + 1  # no axis is this long
        if bound.value is not None and abs(bound.value) > reach:
            bound = frame.weak(reach if bound.value > 0 else -reach)
        if bound.value == 0 and step.value is not None and step.value > 0:
            return zero
        wide = bound.value is None and (bound.type.bits == 64 or bound.type is Scalar.UINT32)
        scalar = Scalar.INT64 if wide else widths.index_type
        bound = frame.reusable(numbers.convert(bound, scalar, Strength.INDEX), name)
        from_end = arithmetic.extreme(frame, "max", plus(widths, extent, bound), lowest)
        from_start = arithmetic.extreme(frame, "min", bound, highest)
        negative = arithmetic.compare(frame, "<", bound, zero)
        return frame.reusable(as_index(frame, select(frame, negative, from_end, from_start)), name)

    start = clamped(bounds.start, select(frame, backwards, highest, lowest), f"{array}_start")
    stop = clamped(bounds.stop, select(frame, backwards, lowest, highest), f"{array}_stop")
    if bounds.start is None and bounds.stop is None and step.value in (1, -1):
        return start, extent, step
    return start, range_length(frame, start, stop, step), step


def range_length(frame: Frame, start: Number, stop: Number, step: Number) -> Number:
    if step.value in (1, -1):
        count = minus(frame.widths, *((stop, start) if step.value == 1 else (start, stop)))
    else:
        count = arithmetic.ceiling_divide(frame, minus(frame.widths, stop, start), step)
    return arithmetic.extreme(frame, "max", count, frame.weak(0))


def size(frame: Frame, view: View) -> Number:
    total = frame.weak(1)
    for extent in view.shape:
        total = times(frame.widths, total, extent)
    return as_index(frame, total)


def transposed(frame: Frame, view: View) -> View:
    strides = kinds.strides_of(view, frame.widths)
    return View(view.memory.decayed(), view.shape[::-1], strides[::-1])
