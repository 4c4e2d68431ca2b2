"""Subscripts of small arrays. NumPy itself works out which elements one selects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Array,
    Column,
    Lazy,
    Number,
    Position,
    Small,
    Static,
    Tuple,
    Value,
    View,
)
from polykern.transpiler.frontend.operators import arrays, masks
from polykern.transpiler.frontend.operators.arrays import Index, Slice
from polykern.transpiler.frontend.operators.requirements import keep_tests
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import forms, operands, places
from polykern.transpiler.frontend.small_arrays.operands import Extents, Operand
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.frontend.small_arrays.table import by_numpy
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar

_USER = "this index"


class Selection(NamedTuple):
    shape: forms.Shape
    positions: tuple[Position, ...]  # of its elements, in the array that is indexed
    is_view: bool = True
    is_ordered: bool = True


class Window(NamedTuple):
    """What slices with run-time bounds select."""

    extents: Extents
    locate: Callable[[Position], Position]
    axes: list[int | None]  # the array's own that each of its axes runs along, unless it is new


def subscript(frame: Frame, owner: Array, indices: Sequence[Index]) -> Value:
    match indices:
        case [*row, Small() | Lazy() | View() | Column() as mask] if frame.call in frame.reduced:
            is_whole = len(row) + len(mask.shape) == len(owner.shape)
            if is_whole and is_varying_mask(mask) and all(isinstance(k, Number) for k in row):
                return _masked(frame, owner, row, mask)
    if isinstance(owner, View | Column):
        memory = operands.as_operand(frame, owner, "an array of indices")
        match indices:
            case [View() | Column() | Lazy() as chosen] if _is_long_index(frame, chosen):
                return _gathered_later(frame, memory, chosen)
        return _gathered(frame, memory, indices)
    if isinstance(owner, Lazy) and not any(isinstance(each, Array | Tuple) for each in indices):
        return _through_window(frame, owner, indices)
    small = operands.as_small(frame, owner, "an array that is indexed")
    if not small.place:  # Python computes the elements that are left out too
        keep_tests(frame, small)
    if is_element(small, indices):
        return operands.at(frame, small, element_position(frame, small, indices))
    if has_varying_slice(indices):
        return _through_window(frame, small, indices)
    selection = selected(frame, operands.shape_of(small), indices)
    made = view(frame, small, selection)
    return operands.as_view(made if selection.is_view else forms.copied(made))


def is_varying_mask(given: Array) -> bool:
    if isinstance(given, Small):
        return given.type is Scalar.BOOL and not forms.is_constant(given)
    return (given.type if isinstance(given, Lazy) else given.element) is Scalar.BOOL


def _masked(frame: Frame, owner: Array, row: Sequence[Index], mask: Array) -> Value:
    part: Value = owner
    if row:
        part = (
            arrays.read(frame, owner, row)
            if isinstance(owner, View | Column)
            else subscript(frame, owner, row)
        )
    both = [operands.as_operand(frame, each, _USER) for each in (part, mask)]
    for pair in zip(*map(operands.shape_of, both), strict=True):
        operands.same_length(frame, pair, "a mask needs the shape of its array")
    return masks.masked(*(operands.reusable(frame, each) for each in both))


def _through_window(frame: Frame, array: Small | Lazy, indices: Sequence[Index]) -> Value:
    extents, locate, _ = window(frame, array, indices)

    def element(given: Sequence[Operand], position: Position) -> Number:
        return operands.at(frame, given[0], locate(position))

    return operands.tabulated(frame, extents, [operands.reusable(frame, array)], element)


def row(frame: Frame, small: Small, number: Number) -> Value:
    """For iteration, whose index is in bounds."""
    if len(small.shape) == 1:
        return operands.at(frame, small, (number,))
    number = frame.computed(number, "index")
    positions = tuple((number, *rest) for rest in places.all_positions(small.shape[1:]))
    return view(frame, small, Selection(small.shape[1:], positions))


def _gathered(frame: Frame, memory: Operand, indices: Sequence[Index]) -> Value:
    """A copy of the elements of memory that arrays of indices select, as in `x[corners]`."""
    shape, positions, _, _ = selected(frame, operands.shape_of(memory), indices)
    items = [operands.at(frame, memory, position) for position in positions]
    made = forms.of_elements(frame.widths, shape, items, operands.like(frame, memory))
    return replace(made, is_ordered=len(shape) < 2)


def _is_long_index(frame: Frame, chosen: View | Column | Lazy) -> bool:
    if operands.constant_shape(chosen.shape) is not None:
        return False
    return operands.like(frame, operands.as_operand(frame, chosen, _USER)).type.is_integer


def _gathered_later(frame: Frame, memory: Operand, chosen: Operand) -> Value:
    """`x[columns[start:stop]]`, of any length."""
    (length, *rest), outer = operands.shape_of(memory), operands.shape_of(chosen)
    subscript = frame.call

    def element(given: Sequence[Operand], position: Position) -> Number:
        number = operands.at(frame, given[1], position[: len(outer)])
        current, frame.call = frame.call, subscript  # which a bad index is blamed on
        row = arrays.position_on(frame, number, length, 0)
        frame.call = current
        return operands.at(frame, given[0], (row, *position[len(outer) :]))

    held = [operands.reusable(frame, each) for each in (memory, chosen)]
    return operands.tabulated(frame, (*outer, *rest), held, element)


def view(frame: Frame, small: Small, selection: Selection) -> Small:
    shape, positions, _, is_ordered = selection
    source, place = small, small.place
    if place:
        positions = tuple(operands.located(frame, small, position) for position in positions)
        source, place = place.stored, place._replace(positions=positions)
    vector, leading = forms.vector_in(source), places.row_of(source.shape, positions, shape)
    if vector and leading is not None:
        made = forms.of_vector(vectors.at(vector, places.spelled(leading)), source.strength)
    elif vector and place and (rows := places.rows_of(source.shape, positions, shape)):
        whole = vectors.of_items([vectors.at(vector, places.spelled(row)) for row in rows])
        made = forms.of_vector(whole, source.strength)
    else:
        if len(positions) > 1:
            source = frame.reusable(forms.copied(source), "value")
        items = [operands.at(frame, source, position) for position in positions]
        made = forms.of_elements(frame.widths, shape, items, forms.like(small))
    is_ordered &= small.is_ordered
    made = replace(made, is_ordered=is_ordered, narrower=small.narrower)
    return replace(made, place=place, shares=small.shares)


def is_element(small: Small, indices: Sequence[Index]) -> bool:
    return len(indices) == len(small.shape) and all(isinstance(each, Number) for each in indices)


def element_position(frame: Frame, small: Small, indices: Sequence[Index]) -> Position:
    axes = enumerate(zip(indices, operands.shape_of(small), strict=True))
    return tuple(arrays.position_on(frame, given, extent, axis) for axis, (given, extent) in axes)


def has_varying_slice(indices: Sequence[Index]) -> bool:
    bounds = (bound for each in indices if isinstance(each, Slice) for bound in each)
    return any(bound and bound.value is None for bound in bounds)


def _by_axis(frame: Frame, rank: int, indices: Sequence[Index]) -> list[Index | None]:
    """One for each axis, with None between them for each new one."""
    given: list[Index | None] = []
    for each in indices:
        if isinstance(each, Tuple | Small | View | Lazy):
            given += _array_indices(frame, operands.as_small(frame, each, "an array of indices"))
        else:
            given.append(None if isinstance(each, Static) and each.value is None else each)
    dots = [k for k, each in enumerate(given) if isinstance(each, Static) and each.value is ...]
    left = rank - sum(each is not None for each in given) + len(dots)
    if left < 0 or len(dots) > 1:
        raise CompileError(
            f"an array with {rank} {'axis' if rank == 1 else 'axes'} cannot take these indices",
            hint="give at most one index for each axis, and one `...`",
        )
    at = dots[0] if dots else len(given)
    return [*given[:at], *[Slice(None, None, None)] * left, *given[at + 1 :]]


def _array_indices(frame: Frame, small: Small) -> list[Small]:
    if small.type is not Scalar.BOOL:
        return [small]
    if not forms.is_constant(small):
        raise CompileError(
            "a mask that varies would select an array whose length is not known when compiling",
            hint="reduce it at once, as in v[mask].sum(), with a mask of the array's shape; or "
            "keep the shape with np.where(mask, v, 0); `v[mask] = number` works too",
        )
    chosen = np.reshape([number.value for number in forms.elements(small)], small.shape).nonzero()
    rows = ([index(int(k)) for k in axis] for axis in chosen)
    return [forms.of_elements(frame.widths, (len(row),), row, index(0)) for row in rows]


def selected(frame: Frame, extents: Extents, indices: Sequence[Index]) -> Selection:
    """Each axis gets a list of the positions that are chosen on it. NumPy then applies indices
    into those lists to an array of labels."""
    choices: list[Sequence[Number]] = []
    stand_ins: list[Any] = []
    for each in _by_axis(frame, len(extents), indices):
        if each is None:
            stand_ins.append(None)
            continue
        chosen, stand_in = _on_axis(frame, each, extents[len(choices)], len(choices))
        choices.append(chosen)
        stand_ins.append(stand_in)
    if any(isinstance(each, Static) and each.value is ... for each in indices):
        _refuse_split(stand_ins)
    # An axis with one index keeps a length of 2, so that the layout is as the array's would be.
    grid = [
        2 if type(s) is int else len(c) for c, s in zip(choices, _consumed(stand_ins), strict=True)
    ]
    labels = np.arange(np.prod(grid, dtype=int)).reshape(grid)
    picked = by_numpy(_USER, labels.__getitem__, (*stand_ins, ...))
    forms.check_size(picked.shape)
    found = zip(*np.unravel_index(picked.ravel(), grid), strict=True) if picked.size else ()
    positions = tuple(tuple(c[k] for c, k in zip(choices, ks, strict=True)) for ks in found)
    is_view = not any(isinstance(each, np.ndarray) for each in stand_ins)
    # The labels do not show the gaps that a step leaves, or the bounds on a later axis.
    slices = ((k, each) for k, each in enumerate(indices) if isinstance(each, Slice))
    has_gaps = any(any(bounds) if k else bounds.step for k, bounds in slices)
    is_ordered = picked.flags.c_contiguous and not has_gaps and (is_view or picked.ndim < 2)
    return Selection(picked.shape, positions, is_view, is_ordered)


def _consumed(stand_ins: Sequence[Any]) -> list[Any]:
    return [each for each in stand_ins if each is not None]


def _refuse_split(stand_ins: Sequence[Any]) -> None:
    """NumPy moves the axes of index arrays to the front if even an empty `...` is between them."""
    has_array = any(isinstance(each, np.ndarray) for each in stand_ins)
    if has_array and sum(isinstance(each, np.ndarray | int) for each in stand_ins) > 1:
        raise CompileError("`...` cannot go with several arrays of indices", hint="write `:`")


def _on_axis(frame: Frame, given: Index, extent: Number, axis: int) -> tuple[Sequence[Number], Any]:
    def position(number: Index) -> Number:
        return frame.computed(arrays.position_on(frame, number, extent, axis), "index")

    if isinstance(given, Slice):
        start, count, step = arrays.sliced(frame, given, extent, axis, "slice")
        (length,) = lengths.constant(frame, "a slice beside an array of indices", count)
        forms.check_size([length])
        return [_stepped(frame, start, step, index(k)) for k in range(length)], slice(None)
    if isinstance(given, Small):
        chosen = [position(number) for number in operands.elements(frame, given)]
        return chosen, np.arange(len(chosen)).reshape(given.shape)
    return [position(given)], 0


def _stepped(frame: Frame, start: Number, step: Number, count: Number) -> Number:
    moved = primitives.plus(frame.widths, start, primitives.times(frame.widths, count, step))
    return moved if moved.value is None else index(int(moved.value.real))


def window(frame: Frame, array: Small | Lazy, indices: Sequence[Index]) -> Window:
    extents: list[Number] = []
    axes: list[Callable[[Position], Number]] = []
    sliced: list[int | None] = []

    def along(start: Number, step: Number, own: int, position: Position) -> Number:
        return _stepped(frame, start, step, position[own])

    for each in _by_axis(frame, len(array.shape), indices):
        if each is None:
            extents.append(index(1))
            sliced.append(None)
            continue
        extent = operands.shape_of(array)[len(axes)]
        if isinstance(each, Slice):
            bounds = arrays.sliced(frame, each, extent, len(axes), "slice")
            start, count, step = map(frame.computed, bounds, ("start", "length", "step"))
            sliced.append(len(axes))
            axes.append(functools.partial(along, start, step, len(extents)))
            extents.append(arrays.as_index(frame, count))
        else:
            number = numbers.as_number(each, "an index beside a slice with run-time bounds")
            at = frame.computed(arrays.position_on(frame, number, extent, len(axes)), "index")
            axes.append(functools.partial(lambda at, _: at, at))
    return Window(tuple(extents), lambda position: tuple(axis(position) for axis in axes), sliced)
