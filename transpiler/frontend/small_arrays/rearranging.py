"""The functions that only move elements about.

NumPy's own function runs while compiling, on an array of labels. Its result says where each element
goes, and whether it is a view.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import kinds, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Column,
    Lazy,
    List,
    Number,
    Small,
    Tuple,
    Value,
    View,
    is_none,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, sequences
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import forms, indexing, operands, places
from polykern.transpiler.frontend.small_arrays.table import by_numpy, in_python, lowers
from polykern.transpiler.ir import vectors

_OF_ONE: tuple[Any, ...] = (
    *(np.atleast_1d, np.atleast_2d, np.broadcast_to, np.expand_dims, np.squeeze),
    *(np.fliplr, np.flipud, np.moveaxis, np.rot90, np.swapaxes),
    *(np.delete, np.repeat, np.roll, np.tile, np.tril, np.triu),
)
_OF_SEVERAL: tuple[Any, ...] = (np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack)
_BY_LAYOUT = (np.reshape, np.ravel)  # they give a view or a copy, as the array's layout allows
_PADDINGS = ("constant", "edge", "reflect", "symmetric", "wrap")  # those that compute nothing

Labels = np.ndarray[Any, Any]


def _labelled(arrays: Sequence[Small]) -> list[Labels]:
    """Elements count from 1, since some functions fill in zeros."""
    starts = np.cumsum([1, *(math.prod(small.shape) for small in arrays)])
    pairs = zip(starts, arrays, strict=False)
    return [(start + np.arange(math.prod(s.shape))).reshape(s.shape) for start, s in pairs]


def _moved(
    frame: Frame, function: Any, given: Sequence[Value], call: Callable[[list[Labels]], Labels]
) -> Value:
    user = f"np.{function.__name__}()"
    sources = [operands.as_operand(frame, each, user) for each in given]
    held = [operands.as_small(frame, source, user) for source in sources]
    labels = _labelled(held)
    moved = np.asarray(by_numpy(user, call, labels))
    forms.check_size(moved.shape)
    if len(held) == 1 and (held[0].shape or held[0].shares) and np.shares_memory(moved, labels[0]):
        small, positions = held[0], places.all_positions(held[0].shape)
        if isinstance(sources[0], View | Column):
            small = replace(small, shares=operands.shared_by(sources[0]), is_ordered=False)
        chosen = tuple(positions[label - 1] for label in moved.ravel().tolist())
        selection = indexing.Selection(moved.shape, chosen, is_ordered=moved.flags.c_contiguous)
        made = indexing.view(frame, small, selection)
        is_sure = small.is_ordered or function not in _BY_LAYOUT
        return operands.as_view(made if is_sure else replace(made, place=None))
    common = numbers.promote(frame.widths, *(forms.as_element(forms.like(s)) for s in held))
    items = [numbers.constant(0.0 if common.weak else 0, common.type, common.strength)]
    for small in held:
        kept = frame.reusable(forms.copied(small), "value")
        is_own = common.weak or (small.type, small.strength) == (common.type, common.strength)
        items += forms.elements(kept if is_own else forms.converted(kept, common))
    made = forms.of_elements(frame.widths, moved.shape, [items[k] for k in moved.flat], common)
    is_ordered = moved.flags.c_contiguous and all(map(operands.is_ordered, sources))
    narrower = held[0].narrower if all(small.narrower for small in held) else None
    made = replace(made, is_ordered=is_ordered or moved.ndim < 2, narrower=narrower)
    return operands.result(made)


def _with_constants(
    function: Any, frame: Frame, given: Sequence[Value], /, *rest: Value, **keywords: Value
) -> Value:
    user = f"np.{function.__name__}()"
    if unknown := keywords.keys() & {"dtype", "out", "order", "casting", "copy", "subok"}:
        raise CompileError(f"{user} takes no `{unknown.pop()}` in a kernel", hint="leave it out")
    constants = [in_python(frame, value, user) for value in rest]
    named = {name: in_python(frame, value, user) for name, value in keywords.items()}
    if any(isinstance(each, str) for each in constants):
        raise CompileError(f"{user} takes no `order` in a kernel", hint="use `.T` instead")

    def call(labels: list[Labels]) -> Labels:
        first = labels if function in (*_OF_SEVERAL, np.stack) else labels[0]
        return np.asarray(function(first, *constants, **named))

    return _moved(frame, function, given, call)


def _of_one(function: Any, frame: Frame, a: Value, /, *rest: Value, **keywords: Value) -> Value:
    return _with_constants(function, frame, [a], *rest, **keywords)


def _of_several(function: Any, frame: Frame, arrays: Value, /, axis: Value | None = None) -> Value:
    given = sequences.all_items(frame, arrays, f"np.{function.__name__}()")
    return _with_constants(function, frame, given, **({"axis": axis} if axis else {}))


for _function in _OF_ONE:
    _is_method = inspect.ismethoddescriptor(getattr(np.ndarray, _function.__name__, None))
    _rule = functools.partial(_of_one, _function)
    lowers(_function, method=_function.__name__ if _is_method else None)(_rule)
for _function in _OF_SEVERAL:
    lowers(_function)(functools.partial(_of_several, _function))


@lowers(np.flip)
def _flip(frame: Frame, m: Value, axis: Value = NONE) -> Value:
    if not isinstance(m, View | Column | Lazy):
        return _of_one(np.flip, frame, m, axis)
    user, rank = "np.flip()", len(m.shape)
    along = range(rank) if is_none(axis) else in_python(frame, axis, user)
    flipped = by_numpy(user, normalize_axis_tuple, along, rank)
    steps = [
        arrays.Slice(None, None, frame.weak(-1) if k in flipped else None) for k in range(rank)
    ]
    if isinstance(m, Lazy):
        return indexing.subscript(frame, m, steps)
    return arrays.read(frame, m, steps)


@lowers(np.diag)
def _diag(frame: Frame, v: Value, k: Value | None = None) -> Value:
    if isinstance(v, View | Lazy) and len(v.shape) == 2:
        return _diagonal(frame, v, k)
    return _of_one(np.diag, frame, v, k or frame.weak(0))


@lowers(np.diagonal, method="diagonal")
def _diagonal(
    frame: Frame, a: Value, offset: Value | None = None, *axes: Value, **named: Value
) -> Value:
    offset = offset or frame.weak(0)
    if (
        axes
        or named
        or not isinstance(a, View | Lazy)
        or len(a.shape) != 2
        or operands.constant_shape(a.shape)
    ):
        return _of_one(np.diagonal, frame, a, offset, *axes, **named)
    lengths.prefer_constant(frame, *a.shape)
    k = in_python(frame, offset, "np.diagonal()")
    by_numpy("np.diagonal()", np.eye(1).diagonal, k)
    corner = [arrays.Slice(frame.weak(n) if n > 0 else None, None, None) for n in (-k, k)]
    part: Value = a
    if k:
        part = (
            indexing.subscript(frame, a, corner)
            if isinstance(a, Lazy)
            else arrays.read(frame, a, corner)
        )
    if not isinstance(part, View):
        return diagonal_of(frame, part)
    length = arrays.as_index(frame, arithmetic.extreme(frame, "min", *part.shape))
    step = primitives.plus(frame.widths, *kinds.strides_of(part, frame.widths))
    return replace(_reshaped(frame, part, [length]), strides=(arrays.as_index(frame, step),))


def diagonal_of(frame: Frame, a: Value) -> Value:
    """Of a matrix of any size, as an expression and not a view."""
    matrix = operands.reusable(frame, operands.as_operand(frame, a, "a diagonal"))
    length = arithmetic.extreme(frame, "min", *operands.shape_of(matrix))
    return operands.tabulated(
        frame, (length,), [matrix], lambda given, at: operands.at(frame, given[0], at * 2)
    )


@lowers(np.stack)
def _stack(frame: Frame, arrays: Value, axis: Value | None = None) -> Value:
    given = sequences.all_items(frame, arrays, "np.stack()")
    if axis or not given:
        return _of_several(np.stack, frame, Tuple(tuple(given)), axis)
    made = operands.stacked(frame, given, "np.stack()")
    return replace(made, is_ordered=len(made.shape) < 3)


@lowers(np.append)
def _append(frame: Frame, arr: Value, values: Value, axis: Value = NONE) -> Value:
    along = in_python(frame, axis, "np.append()")
    return _moved(frame, np.append, [arr, values], lambda each: np.append(each[0], each[1], along))


@lowers(np.block)
def _block(frame: Frame, arrays: Value) -> Value:
    def blocks(value: Value) -> list[Value]:
        return [b for v in value.items for b in blocks(v)] if isinstance(value, Tuple) else [value]

    def nested(value: Value, labels: Iterator[Labels]) -> Any:
        if not isinstance(value, Tuple):
            return next(labels)
        items = [nested(item, labels) for item in value.items]
        return items if isinstance(value, List) else tuple(items)

    return _moved(
        frame, np.block, blocks(arrays), lambda each: np.block(nested(arrays, iter(each)))
    )


@lowers(np.pad)
def _pad(
    frame: Frame,
    array: Value,
    pad_width: Value,
    mode: Value | None = None,
    *,
    constant_values: Value | None = None,
) -> Value:
    user = "np.pad()"
    widths = in_python(frame, pad_width, user)
    how: Any = in_python(frame, mode, user) if mode else "constant"
    if how not in _PADDINGS:
        hint = f"its modes there are {', '.join(_PADDINGS)}"
        raise CompileError(f"{user} has no mode {how!r} in a kernel", hint=hint)
    given = [operands.as_operand(frame, array, user)]
    if constant_values:
        like, fill = operands.like(frame, given[0]), numbers.as_number(constant_values, user)
        is_exact = like.weak and fill.weak and not fill.type.is_complex
        given.append(fill if is_exact else numbers.convert(fill, like.type, like.strength))

    def call(labels: list[Labels]) -> Labels:
        padded: Labels = np.pad(
            labels[0], widths, how, **({"constant_values": labels[1]} if labels[1:] else {})
        )
        return padded

    return _moved(frame, np.pad, given, call)


def spread(frame: Frame, a: Small, other: forms.Shape, *, is_first: bool) -> Value:
    """One of the two factors of each element of a Kronecker product."""
    ones = np.ones(other, int)
    order = 1 if is_first else -1
    return _moved(frame, np.kron, [a], lambda each: np.kron(*(each[0], ones)[::order]))


@lowers(np.transpose)
def transpose(frame: Frame, a: Value, axes: Value = NONE) -> Value:
    if isinstance(a, View) and is_none(axes):
        return arrays.transposed(frame, a)
    if isinstance(a, Lazy) and is_none(axes):
        return operands.tabulated(
            frame, a.shape[::-1], [a], lambda given, at: operands.at(frame, given[0], at[::-1])
        )
    if not (isinstance(a, Small) and len(a.shape) == 2 and is_none(axes)):
        return _of_one(np.transpose, frame, a, axes)
    if (vector := forms.vector_in(a)) and not a.place:
        made = forms.of_vector(vectors.transposed(vector), a.strength)
        return replace(made, is_ordered=False, shares=a.shares)
    view = _of_one(np.transpose, frame, a)
    assert isinstance(view, Small)
    if vector is None:
        return view
    return replace(view, spell=lambda to: vectors.transposed(forms.spelled(a, to)))


def _one_or_several(given: Sequence[Value]) -> Value:
    return given[0] if len(given) == 1 else Tuple(tuple(given))


lowers(method="transpose")(
    lambda frame, a, /, *axes: transpose(frame, a, _one_or_several(axes) if axes else NONE)
)


@lowers(np.reshape)
def _reshape(frame: Frame, a: Value, /, shape: Value) -> Value:
    if not (isinstance(a, View) and a.strides is None):
        return _of_one(np.reshape, frame, a, shape)
    user = "reshape()"
    given = [
        numbers.as_integer(n, user) for n in (shape.items if isinstance(shape, Tuple) else [shape])
    ]
    if len(given) == 1 and given[0].value == -1:
        return _ravel(frame, a)
    if all(n.value is not None for n in (*a.shape, *given)):
        old, new = (lengths.constant(frame, user, *each) for each in (a.shape, given))
        made = by_numpy(user, np.broadcast_to(False, old).reshape, new)
        return _reshaped(frame, a, [*map(places.index, made.shape)])
    stand_ins = [1 if n.value is None else -1 if n.value.real < 0 else 1 for n in given]
    by_numpy(user, np.empty(1).reshape, stand_ins)
    known = [
        frame.reusable(arrays.as_index(frame, n), "length")
        for n, stand_in in zip(given, stand_ins, strict=True)
        if stand_in > 0
    ]
    size, times = arrays.size(frame, a), functools.partial(primitives.times, frame.widths)
    problem = f"{user} must keep the number of elements, with no length that is negative"
    for length in known:
        least = frame.weak(int(-1 in stand_ins))
        lengths.require(frame, arithmetic.compare(frame, ">=", length, least), problem)
    if -1 in stand_ins:
        rest = arithmetic.binary(frame, "//", size, functools.reduce(times, known))
        known.insert(stand_ins.index(-1), frame.reusable(arrays.as_index(frame, rest), "length"))
    total = functools.reduce(times, known, places.index(1))
    lengths.require(frame, arithmetic.compare(frame, "==", total, size), problem)
    return _reshaped(frame, a, known)


def _reshaped(frame: Frame, view: View, shape: Sequence[Number]) -> View:
    frame.program.captures.axes.are_merged |= sum(n.value != 1 for n in view.shape) > 1
    return replace(view, memory=view.memory.decayed(), shape=tuple(shape))


lowers(method="reshape")(lambda frame, a, /, *shape: _reshape(frame, a, _one_or_several(shape)))


@lowers(np.ravel, method="ravel")
def _ravel(frame: Frame, a: Value) -> Value:
    if isinstance(a, View) and a.strides is None:
        return _reshaped(frame, a, [arrays.size(frame, a)])
    return _of_one(np.ravel, frame, a)


@lowers(method="flatten")
def _flatten(frame: Frame, a: Value, /) -> Value:
    small = operands.as_small(frame, a, "flatten()")
    items = operands.elements(frame, small)
    return forms.of_elements(frame.widths, (len(items),), items, forms.like(small))


@lowers(np.take, method="take")
def _take(frame: Frame, a: Value, indices: Value, axis: Value = NONE) -> Value:
    user = "np.take()"
    small = operands.as_small(frame, _flatten(frame, a) if is_none(axis) else a, user)
    along = by_numpy(user, range(len(small.shape)).__getitem__, in_python(frame, axis, user) or 0)
    chosen = [*[arrays.Slice(None, None, None)] * along, indices]
    return indexing.subscript(frame, forms.copied(small), chosen)


@lowers(np.diff)
def _diff(frame: Frame, a: Value, *, axis: Value | None = None) -> Value:
    user = "np.diff()"
    small = frame.reusable(forms.copied(operands.as_small(frame, a, user)), "value")
    (labels,), items = _labelled([small]), forms.elements(small)
    along = in_python(frame, axis, user) if axis else -1
    later, earlier = (by_numpy(user, np.delete, labels - 1, end, along) for end in (0, -1))

    def difference(x: Number, y: Number) -> Number:
        if small.type.kind == "b":
            return arithmetic.compare(frame, "!=", x, y)
        return arithmetic.binary(frame, "-", x, y)

    made = [difference(items[j], items[k]) for j, k in zip(later.flat, earlier.flat, strict=True)]
    result = forms.of_elements(frame.widths, later.shape, made, forms.like(small))
    return replace(result, is_ordered=operands.is_ordered(small))
