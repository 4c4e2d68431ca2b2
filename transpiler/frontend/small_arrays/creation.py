"""The functions that make arrays, and those that convert them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler import limits
from polykern.transpiler.frontend.aliasing import zero_d
from polykern.transpiler.frontend.core import conversions, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    List,
    Number,
    Position,
    Record,
    Small,
    Static,
    Tuple,
    Value,
    View,
    is_none,
    map_arrays,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, quotients
from polykern.transpiler.frontend.rows import lengths, windows
from polykern.transpiler.frontend.small_arrays import elementwise, forms, indexing, operands, places
from polykern.transpiler.frontend.small_arrays.operands import Operand
from polykern.transpiler.frontend.small_arrays.table import by_numpy, in_python, lowers
from polykern.transpiler.ir.types import Scalar

Conversion = Callable[[Number], Number]

_WIDEST = {"i": Scalar.INT64, "f": Scalar.FLOAT64, "c": Scalar.COMPLEX128}


def conversion(frame: Frame, dtype: Value, user: str) -> Conversion:
    """Python's types convert as calling them does, so they bring no `float64` into a kernel."""
    held = dtype.value if isinstance(dtype, Static) else dtype
    if held is None:
        return lambda number: number
    if held is int:
        return functools.partial(_to_int, frame)
    if held is float or held is complex:
        convert = conversions.to_float if held is float else conversions.to_complex
        return lambda n: convert(frame, numbers.as_real(n, user) if held is float else n)
    to = conversions.as_scalar_type(frame, dtype, user)
    return lambda number: numbers.typed(quotients.for_type(frame, number, to), to)


def _to_int(frame: Frame, number: Number) -> Number:
    if number.type is Scalar.UINT64:
        return numbers.convert(number, Scalar.INT64)
    number = numbers.as_real(number, "a cast to int")
    return conversions.to_int(frame, quotients.rounded(frame, "trunc", number) or number)


def converted(frame: Frame, value: Value, convert: Conversion, user: str) -> Value:
    """Each number of a list converts by itself, so that none is rounded twice."""
    if isinstance(value, Tuple | Record):
        return Tuple(tuple(converted(frame, item, convert, user) for item in frame.items_of(value)))
    return elementwise.mapped(frame, convert, [value], user)


def _new(frame: Frame, value: Value, user: str) -> Value:
    operand = operands.as_operand(frame, value, user)
    if operands.constant_shape(operands.shape_of(operand)) is None:
        return elementwise.mapped(frame, lambda number: number, [operand], user)
    small = forms.copied(operands.as_small(frame, operand, user))
    return _made(frame, replace(small, is_ordered=operands.is_ordered(operand)))


def _made(frame: Frame, small: Small) -> Value:
    """A new array, which is held as a number if it has no axes."""
    if small.shape:
        return small
    return replace(forms.as_element(forms.elements(small)[0]), shares=frozenset([frame.hold()]))


def _is_listed(value: Value) -> bool:
    return isinstance(value, Tuple | Record)


@lowers(np.array)
def array(frame: Frame, object: Value, dtype: Value = NONE) -> Value:
    user = "np.array()"
    if not is_none(dtype):
        object = converted(frame, object, conversion(frame, dtype, user), user)
    return _new(frame, operands.as_operand(frame, object, user), user)


@lowers(np.asarray, np.asanyarray)
def as_array(frame: Frame, a: Value, dtype: Value = NONE) -> Value:
    """With no new dtype, it is the very array."""
    if _is_listed(a) or (isinstance(a, Number) and not a.shares):
        return array(frame, a, dtype)
    operand = operands.as_operand(frame, a, "np.asarray()")
    same = a if isinstance(a, View) else operand  # which keeps a 0-D view
    if is_none(dtype):
        return same
    own = operands.like(frame, operand)
    made = conversion(frame, dtype, "np.asarray()")(own)
    held = dtype.value if isinstance(dtype, Static) else None
    is_pythons = any(held is kind for kind in (int, float, complex))
    wanted = _WIDEST.get(made.type.kind) if is_pythons else made.type
    possible = _dtypes_in_numpy(frame, own, is_held=isinstance(a, Small | Number))
    if possible == {wanted} and (made.type, made.weak) == (own.type, own.weak):
        return same
    copy = array(frame, operand, dtype)
    if wanted not in possible:
        return copy
    shared = map_arrays(copy, lambda small: replace(small, shares=operands.shared_by(operand)))
    return zero_d.sharing(shared, zero_d.shares_of(a, with_views=True))


def _dtypes_in_numpy(frame: Frame, element: Number, *, is_held: bool) -> set[Scalar | None]:
    """An array that a kernel has made may have the default float where NumPy's has 64 bits."""
    widest = _WIDEST.get(element.type.kind)
    if element.weak or element.type is Scalar.INT:
        return {widest}
    is_default = is_held and element.type.real is frame.widths.default_float
    return {element.type, widest} if is_default else {element.type}


@lowers(np.copy)
def _copy(frame: Frame, a: Value) -> Value:
    return array(frame, a)


@lowers(method="copy")
def _copy_in_order(frame: Frame, a: Value, /) -> Value:
    made = _new(frame, a, "copy()")
    return replace(made, is_ordered=True) if isinstance(made, Small) else made


@lowers(np.astype, method="astype")
def _astype(frame: Frame, x: Value, dtype: Value) -> Value:
    own = operands.like(frame, operands.as_operand(frame, x, "astype()"))
    if isinstance(dtype, Static) and dtype.value is float and own.type.is_float and own.typed:
        dtype = Static(frame.widths.widest_float.dtype)  # only more precision can be meant
    return elementwise.mapped(frame, conversion(frame, dtype, "astype()"), [x], "astype()")


@lowers(method="tolist")
def _tolist(frame: Frame, a: Value, /) -> Value:
    """Its numbers are Python's, as those of `int()` and `float()` are."""
    if isinstance(a, Number):
        if a.type.is_integer:
            return conversions.to_int(frame, a)
        return conversions.to_float(frame, a) if a.type.is_float else a
    small = operands.indexable(frame, forms.copied(operands.as_small(frame, a, "tolist()")))
    rows = (indexing.row(frame, small, places.index(k)) for k in range(small.shape[0]))
    return List(tuple(_tolist(frame, row) for row in rows))


@lowers(method="item")
def _item(frame: Frame, a: Value, /) -> Value:
    small = operands.as_small(frame, a, "item()")
    by_numpy("item()", np.empty(small.shape).item)
    return _tolist(frame, forms.elements(small)[0])


def shape_from(frame: Frame, shape: Value, user: str) -> forms.Shape:
    given = shape.items if isinstance(shape, Tuple) else (shape,)
    made = lengths.constant(frame, user, *(numbers.as_integer(each, user) for each in given))
    by_numpy(user, np.broadcast_shapes, made)
    forms.check_size(made)
    return made


def _filled(frame: Frame, shape: forms.Shape, fill: Value, convert: Conversion, user: str) -> Value:
    source = operands.as_small(frame, converted(frame, fill, convert, user), user)
    by_numpy(user, np.broadcast_to, np.empty(source.shape), shape)
    kept = operands.reusable(frame, source, "fill")
    items = [operands.broadcast_at(frame, kept, p) for p in places.all_positions(shape)]
    return _made(frame, forms.of_elements(frame.widths, shape, items, forms.like(source)))


@lowers(np.full)
def _full(frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    user = "np.full()"
    convert = conversion(frame, dtype, user)
    return _filled(frame, shape_from(frame, shape, user), fill_value, convert, user)


@lowers(np.full_like)
def _full_like(
    frame: Frame,
    a: Value,
    fill_value: Value,
    dtype: Value = NONE,
    *,
    shape: Value = NONE,
    user: str = "np.full_like()",
) -> Value:
    operand = operands.as_operand(frame, a, user)
    own = operands.like(frame, operand)

    def as_its_elements(number: Number) -> Number:
        if own.weak and own.type.is_float:
            return conversions.to_float(frame, number)
        return numbers.convert(number, own.type, own.strength)

    convert = as_its_elements if is_none(dtype) else conversion(frame, dtype, user)
    extents = operands.shape_of(operand)
    if is_none(shape) and isinstance(fill_value, Number) and not operands.constant_shape(extents):
        fill = frame.reusable(convert(fill_value), "fill")
        return operands.tabulated(
            frame, extents, [fill], lambda v, _: numbers.as_number(v[0], user)
        )
    lengths = shape_from(
        frame, Tuple(operands.shape_of(operand)) if is_none(shape) else shape, user
    )
    made = _filled(frame, lengths, fill_value, convert, user)
    if not isinstance(made, Small):
        return made
    narrower = operand.narrower if isinstance(operand, Small) and is_none(dtype) else None
    return replace(made, is_ordered=operands.is_ordered(operand), narrower=narrower)


def _define_filled(name: str, fill: float) -> None:
    """An `empty` array is of zeros, whose stores a compiler drops where they are overwritten."""

    @lowers(getattr(np, name))
    def of_shape(frame: Frame, shape: Value, dtype: Value = NONE) -> Value:
        user = f"np.{name}()"
        convert = conversion(frame, dtype, user)
        return _filled(frame, shape_from(frame, shape, user), frame.weak(fill), convert, user)

    @lowers(getattr(np, f"{name}_like"))
    def like_another(frame: Frame, a: Value, dtype: Value = NONE, *, shape: Value = NONE) -> Value:
        return _full_like(frame, a, frame.weak(fill), dtype, shape=shape, user=f"np.{name}_like()")


for _name, _fill in {"zeros": 0.0, "ones": 1.0, "empty": 0.0}.items():
    _define_filled(_name, _fill)


def of_constants(frame: Frame, values: np.ndarray[Any, Any], dtype: Value, user: str) -> Small:
    forms.check_size(values.shape)
    convert = conversion(frame, dtype, user)
    items = [convert(frame.weak(value)) for value in values.ravel().tolist()]
    empty = convert(frame.weak(values.dtype.type().item()))
    return forms.of_elements(frame.widths, values.shape, items, empty)


@lowers(np.eye)
def _eye(
    frame: Frame,
    N: Value,
    M: Value = NONE,
    k: Value | None = None,
    dtype: Value = NONE,
) -> Value:
    user = "np.eye()"
    shape = shape_from(frame, Tuple((N, N if is_none(M) else M)), user)
    offset = numbers.constant_integer(k, "the `k` of np.eye()") if k else 0
    return of_constants(frame, np.eye(shape[0], shape[1], offset), dtype, user)


lowers(np.identity)(lambda frame, n, dtype=NONE: _eye(frame, n, dtype=dtype))


def _indices(function: Any, frame: Frame, /, *given: Value, **keywords: Value) -> Value:
    user = f"np.{function.__name__}()"
    constants = [in_python(frame, value, user) for value in given]
    named = {name: in_python(frame, value, user) for name, value in keywords.items()}
    for number in (*constants, *named.values()):  # before NumPy makes an array of that size
        forms.check_size([number if isinstance(number, int) else 1])
    made = by_numpy(user, function, *constants, **named)
    forms.check_size(made[0].shape if made else ())
    rows = ([*map(places.index, row.tolist())] for row in made)
    return Tuple(
        tuple(forms.of_elements(frame.widths, (len(row),), row, places.index(0)) for row in rows)
    )


for _function in (np.diag_indices, np.tril_indices, np.triu_indices):
    lowers(_function)(functools.partial(_indices, _function))


@lowers(np.arange)
def _arange(
    frame: Frame, start: Value, stop: Value = NONE, step: Value = NONE, dtype: Value = NONE
) -> Value:
    user = "np.arange()"
    if is_none(stop):
        start, stop = frame.weak(0), start
    given = start, stop, frame.weak(1) if is_none(step) else step
    bounds = [numbers.as_real(each, user) for each in given]
    if any(bound.type.is_float for bound in bounds):
        first, last, by = (in_python(frame, bound, user) for bound in bounds)
        count = by_numpy(user, lambda: int(np.ceil((last - first) / by)))
        forms.check_size([min(max(count, 0), limits.TUPLE_ITEMS)])
        return of_constants(frame, np.arange(first, last, by, dtype=float), dtype, user)
    width = windows.distance(*(arrays.as_index(frame, n).expr for n in bounds[:2]))
    first, last, by = (frame.reusable(arrays.as_index(frame, n), "bound") for n in bounds)
    by, convert = arrays.valid_step(frame, by), conversion(frame, dtype, user)

    def element(given: Sequence[Operand], position: Position) -> Number:
        first, by = (numbers.as_number(each, user) for each in given)
        moved = primitives.times(frame.widths, position[0], by)
        return convert(primitives.plus(frame.widths, first, moved))

    ends = (first, last) if width is None else (frame.weak(0), frame.weak(width))
    count = arrays.as_index(frame, arrays.range_length(frame, *ends, by))
    return operands.tabulated(frame, (count,), [first, by], element)


@lowers(np.linspace)
def _linspace(
    frame: Frame,
    start: Value,
    stop: Value,
    num: Value | None = None,
    endpoint: Value | None = None,
    *,
    dtype: Value = NONE,
) -> Value:
    user = "np.linspace()"
    (count,) = shape_from(frame, numbers.as_integer(num or frame.weak(50), user), user)
    closed = in_python(frame, endpoint, user) if endpoint else True
    ends = [numbers.as_number(each, user) for each in (start, stop)]
    common = numbers.floating(frame.widths, *ends)
    first, last = (
        frame.reusable(end if end.type is common.type else _as_float(frame, end, common), "end")
        for end in ends
    )
    span = arithmetic.binary(frame, "-", last, first)
    step = frame.reusable(
        arithmetic.binary(frame, "/", span, frame.weak(count - closed or 1)), "step"
    )
    moves = (arithmetic.binary(frame, "*", frame.weak(k), step) for k in range(1, count))
    items = [first, *(arithmetic.binary(frame, "+", moved, first) for moved in moves)][:count]
    if closed and count > 1:
        items[-1] = last
    convert = conversion(frame, dtype, user)
    if convert(common).type.is_integer:
        items = [primitives.operate("floor", (item,), item) for item in items]
    return forms.of_elements(frame.widths, (count,), list(map(convert, items)), convert(common))


def _as_float(frame: Frame, number: Number, common: Number) -> Number:
    if common.weak and common.type.is_float:
        return conversions.to_float(frame, number)
    return numbers.convert(number, common.type, common.strength)
