"""Sums, extremes and their like, over any axes of any operand."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.prelude_calls import float_operation
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function
from polykern.transpiler.frontend.core.values import (
    NONE,
    Number,
    Position,
    Small,
    Static,
    Strength,
    Tuple,
    Value,
    is_none,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, masks
from polykern.transpiler.frontend.operators.requirements import refuse_if
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import creation, elementwise, forms, operands
from polykern.transpiler.frontend.small_arrays.operands import Extents, Operand
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.frontend.small_arrays.table import by_numpy, in_python, lowers
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import array_functions

_LONGEST_PLAIN_SUM, _BLOCK = 4096, 1024


class Terms(NamedTuple):
    """The elements that go into one element of a reduction's result."""

    extents: Extents
    at: Callable[[Position], Number]
    like: Number
    loops: bool = False  # may read them, though their extents are small constants
    mask: Callable[[Position], Number] | None = None  # whether each counts


def reduced(
    frame: Frame,
    a: Value,
    axis: Value,
    keepdims: Value,
    user: str,
    reduce: Callable[[Terms], Number],
) -> Operand:
    if parts := masks.parts(a):
        if not (is_none(axis) and is_none(keepdims)):
            raise CompileError(f"{user} of masked elements takes no axes", hint="leave them out")
        return reduce(_masked_terms(frame, *(operands.as_operand(frame, v, user) for v in parts)))
    operand = operands.as_operand(frame, a, user)
    extents, like = operands.shape_of(operand), operands.like(frame, operand)
    axes = _axes(frame, axis, len(extents), user)
    keeps = bool(in_python(frame, keepdims, user))
    others = [k for k in range(len(extents)) if k not in axes]
    loops = operands.takes_loops(extents, operand)

    def element(given: Sequence[Operand], outer: Position) -> Number:
        known = dict(enumerate(outer) if keeps else zip(others, outer, strict=True))

        def term(inner: Position) -> Number:
            position = known | dict(zip(axes, inner, strict=True))
            return operands.at(frame, given[0], tuple(position[k] for k in range(len(extents))))

        return reduce(Terms(tuple(extents[k] for k in axes), term, like, loops))

    shape = [n if k in others else index(1) for k, n in enumerate(extents) if keeps or k in others]
    if loops:
        operand = operands.for_loops(frame, operand)
    elif isinstance(operand, Small):
        operand = operands.indexable(frame, operand)
    return operands.tabulated(frame, tuple(shape), [operand], element, loops=loops)


def _masked_terms(frame: Frame, array: Operand, mask: Operand) -> Terms:
    extents = operands.shape_of(array)
    if loops := operands.takes_loops(extents, array, mask):
        array, mask = operands.for_loops(frame, array), operands.for_loops(frame, mask)
    at, counts = (functools.partial(operands.at, frame, each) for each in (array, mask))
    return Terms(extents, at, operands.like(frame, array), loops, counts)


def _axes(frame: Frame, axis: Value, rank: int, user: str) -> list[int]:
    if is_none(axis):
        return list(range(rank))
    return sorted(by_numpy(user, normalize_axis_tuple, in_python(frame, axis, user), rank))


def _folded(
    frame: Frame,
    terms: Terms,
    combine: Callable[[Number, Number], Number],
    neutral: Number | None,
    user: str,
) -> Number:
    def of_values(a: Value, b: Value) -> Value:
        return combine(numbers.as_number(a, user), numbers.as_number(b, user))

    total = operands.folded(
        frame, terms.extents, terms.at, of_values, neutral, user, loops=terms.loops, mask=terms.mask
    )
    return numbers.as_number(total, user)


def _each(terms: Terms, change: Callable[[Number], Number]) -> Terms:
    return terms._replace(at=lambda position: change(terms.at(position)), like=change(terms.like))


def _part(terms: Terms, extents: Extents, locate: Callable[[Position], Position]) -> Terms:
    mask = terms.mask
    return terms._replace(
        extents=extents,
        at=lambda position: terms.at(locate(position)),
        mask=(lambda position: mask(locate(position))) if mask else None,
    )


def as_term(number: Number) -> Number:
    """As NumPy sums it: an integer in 64 bits, and a half in `float32`."""
    if number.type.is_unsigned and number.type.bits < 64:
        return numbers.convert(number, Scalar.UINT64)
    if number.type.kind in "bi" and number.type.bits < 64:
        return numbers.held_in(number, Scalar.INT)
    return primitives.widened(number, number)


def total(frame: Frame, symbol: str, terms: Terms) -> Number:
    """A sum or a product, in the type of the terms."""
    like = terms.like
    start = float(symbol == "*") if like.weak else int(symbol == "*")
    neutral = numbers.starting_value(start, like)
    combine = functools.partial(elementwise.of_two, frame, symbol)

    def of(some: Terms) -> Number:
        return _folded(frame, some, combine, neutral, "a sum")

    if symbol != "+" or like.type.real is not Scalar.FLOAT32:
        return of(terms)
    return _in_parts(frame, terms, of)


def _in_parts(frame: Frame, terms: Terms, add_up: Callable[[Terms], Number]) -> Number:
    """One `float32` total of many terms loses their low digits, where NumPy's pairs do not. So each
    axis has a total of its own, and so has each block of a long one."""
    if operands.constant_shape(terms.extents) is not None:
        return add_up(terms)
    length, *rest = terms.extents

    def row(outer: Position) -> Number:
        return _in_parts(frame, _part(terms, tuple(rest), lambda inner: outer + inner), add_up)

    rows = Terms((length,), row, terms.like) if rest else terms._replace(loops=False)
    if not lengths.may_exceed(frame, length, _LONGEST_PLAIN_SUM):
        return add_up(rows)
    count, size, widths = frame.reusable(length, "length"), index(_BLOCK), frame.widths

    def block(outer: Position) -> Number:
        start = frame.computed(primitives.times(widths, outer[0], size), "start")
        left = arithmetic.extreme(frame, "min", primitives.minus(widths, count, start), size)
        return add_up(_part(rows, (left,), lambda k: (primitives.plus(widths, start, k[0]),)))

    blocks = arithmetic.ceiling_divide(frame, count, size)
    return add_up(Terms((arrays.as_index(frame, blocks),), block, terms.like))


def _total(
    symbol: str,
    frame: Frame,
    a: Value,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = NONE,
) -> Value:
    name = "sum" if symbol == "+" else "prod"
    user = f"{name}()"
    vector = forms.vector_in(a) if isinstance(a, Small) else None
    is_plain = vector and vectors.scalar_of(vector) in (Scalar.FLOAT32, Scalar.FLOAT64)
    is_short = vector and not vectors.is_long(vectors.shape_of(vector))
    if vector and is_plain and is_short and all(map(is_none, (axis, dtype, keepdims))):
        return numbers.runtime(vectors.total(name, vector))
    convert = as_term if is_none(dtype) else creation.conversion(frame, dtype, user)

    def reduce(terms: Terms) -> Number:
        made = total(frame, symbol, _each(terms, convert))
        return primitives.narrowed(made, terms.like) if is_none(dtype) else made

    return reduced(frame, a, axis, keepdims, user, reduce)


lowers(np.sum, method="sum")(functools.partial(_total, "+"))
lowers(np.prod, method="prod")(functools.partial(_total, "*"))


def _as_float(frame: Frame, number: Number) -> Number:
    common = numbers.floating(frame.widths, number)
    if number.type is not common.type:
        return numbers.convert(number, common.type, common.strength)
    return primitives.widened(number, number)


def _count(frame: Frame, terms: Terms) -> Number:
    if terms.mask:
        flags = Terms(terms.extents, terms.mask, numbers.boolean(False), terms.loops)
        return total(frame, "+", _each(flags, as_term))
    count = functools.reduce(
        functools.partial(primitives.times, frame.widths), terms.extents, index(1)
    )
    return count if count.value is None else frame.weak(count.value)


def _average(frame: Frame, terms: Terms, less: Number | None = None) -> Number:
    count = primitives.minus(frame.widths, _count(frame, terms), less or frame.weak(0))
    if less:
        count = arithmetic.extreme(frame, "max", count, frame.weak(0))
    summed = total(frame, "+", _each(terms, as_term))
    return arithmetic.binary(frame, "/", summed, count)


@lowers(np.mean, method="mean")
def _mean(frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE) -> Value:
    def reduce(terms: Terms) -> Number:
        is_wide = terms.like.has_64_bits and terms.like.type.is_integer  # its sum could wrap
        small = terms.like.type.is_unsigned and not is_wide
        if is_wide or small:
            change = functools.partial(_as_float, frame) if is_wide else _as_int
            terms = _each(terms, change)
        return replace(primitives.narrowed(_average(frame, terms), terms.like), quotient=None)

    return reduced(frame, a, axis, keepdims, "mean()", reduce)


def _as_int(number: Number) -> Number:
    return numbers.held_in(number, Scalar.INT)


def _spread(
    is_root: bool,
    frame: Frame,
    a: Value,
    axis: Value = NONE,
    *,
    ddof: Value | None = None,
    keepdims: Value = NONE,
) -> Value:
    user = "std()" if is_root else "var()"
    less = numbers.as_real(ddof, user) if ddof else None

    def reduce(terms: Terms) -> Number:
        floats = _each(terms, functools.partial(_as_float, frame))
        mean = frame.computed(_average(frame, floats), "mean")

        def squared(number: Number) -> Number:
            away = arithmetic.binary(frame, "-", number, mean)
            size = arithmetic.absolute(frame, away) if away.type.is_complex else away
            return arithmetic.binary(frame, "**", size, frame.weak(2))

        with frame.nested():
            like = squared(floats.like)
        variance = _average(
            frame, terms._replace(at=lambda p: squared(floats.at(p)), like=like), less
        )
        made = float_operation(frame, "sqrt", variance) if is_root else variance
        return primitives.narrowed(made, terms.like)

    kept = a if masks.parts(a) else operands.reusable(frame, operands.as_operand(frame, a, user))
    return reduced(frame, kept, axis, keepdims, user, reduce)


lowers(np.var, method="var")(functools.partial(_spread, False))
lowers(np.std, method="std")(functools.partial(_spread, True))


def _extreme(
    name: str, frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE
) -> Value:
    combine = functools.partial(arithmetic.extreme, frame, name)
    user = f"{name}()"

    def reduce(terms: Terms) -> Number:
        if not terms.mask:
            return _folded(frame, terms, combine, None, user)
        if frame.is_checked:
            is_empty = arithmetic.compare(frame, "==", _count(frame, terms), frame.weak(0))
            refuse_if(frame, is_empty, f"{user} of an empty array has no value")
        like = numbers.as_real(terms.like, user)
        last = numbers.starting_value(_ends(like.type)[name == "min"], like)
        return _folded(frame, terms, combine, last, user)

    return reduced(frame, a, axis, keepdims, user, reduce)


def _ends(type: Scalar) -> tuple[float, float]:
    if type is Scalar.FLOAT8_E4M3FN:  # it has no infinity
        return -448.0, 448.0
    return (-np.inf, np.inf) if type.is_float else type.bounds


lowers(np.min, np.amin, method="min")(functools.partial(_extreme, "min"))
lowers(np.max, np.amax, method="max")(functools.partial(_extreme, "max"))


def as_one_call(frame: Frame, name: str, a: Value) -> Value | None:
    """For a vector, a call of the library's function, unless this is already inside of one."""
    if not (isinstance(a, Small) and len(a.shape) == 1 and frame.home.reference):
        return None
    if forms.is_constant(a) or not forms.can_pack(a) or a.type.is_complex:
        return None
    return call_function(frame, Static(getattr(array_functions, name)), [forms.copied(a)], {})


def _position_of_extreme(
    name: str, frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE
) -> Value:
    """The first of equals, or the first NaN."""
    if is_none(axis) and is_none(keepdims) and (called := as_one_call(frame, f"arg{name}", a)):
        return called
    user, symbol = f"arg{name}()", ">=" if name == "min" else "<="

    fields = "index", "value"

    def better(first: Value, second: Value) -> Value:
        assert isinstance(first, Tuple) and isinstance(second, Tuple)
        best, other = (
            frame.reusable(numbers.as_real(t.items[1], user), "element") for t in (first, second)
        )
        wins = primitives.negation(arithmetic.compare(frame, symbol, other, best))
        if best.type.is_float:
            wins = primitives.both("logical_and", wins, arithmetic.compare(frame, "==", best, best))
        wins = frame.computed(wins, "is_better")
        old, new = (numbers.as_number(t.items[0], user) for t in (first, second))
        return Tuple(
            (select(frame, wins, new, old), select(frame, wins, other, best)), fields=fields
        )

    def reduce(terms: Terms) -> Number:
        def term(position: Position) -> Value:
            offset = operands.offset_of(frame, terms.extents, position)
            return Tuple((arrays.as_index(frame, offset), terms.at(position)), fields=fields)

        found = operands.folded(frame, terms.extents, term, better, None, user, loops=terms.loops)
        assert isinstance(found, Tuple)
        return numbers.as_number(found.items[0], user)

    if not is_none(axis):
        numbers.as_integer(axis, f"the `axis` of {user}")
    return reduced(frame, a, axis, keepdims, user, reduce)


lowers(np.argmin, method="argmin")(functools.partial(_position_of_extreme, "min"))
lowers(np.argmax, method="argmax")(functools.partial(_position_of_extreme, "max"))


def logical(
    name: str, frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE
) -> Value:
    combine = functools.partial(primitives.both, "logical_or" if name == "any" else "logical_and")

    def reduce(terms: Terms) -> Number:
        neutral = numbers.constant(name == "all", Scalar.BOOL, Strength.TYPED)
        return _folded(frame, _each(terms, primitives.truth), combine, neutral, f"{name}()")

    return reduced(frame, a, axis, keepdims, f"{name}()", reduce)


lowers(np.any, method="any")(functools.partial(logical, "any"))
lowers(np.all, method="all")(functools.partial(logical, "all"))


@lowers(np.count_nonzero)
def _count_nonzero(frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE) -> Value:
    def reduce(terms: Terms) -> Number:
        return total(frame, "+", _each(terms, lambda number: as_term(primitives.truth(number))))

    return reduced(frame, a, axis, keepdims, "np.count_nonzero()", reduce)


def along_axis(
    frame: Frame, a: Value, axis: Value, user: str, change: Callable[[list[Number]], list[Number]]
) -> Small:
    """Changes each line of elements along an axis, or else all of them as one."""
    small = operands.as_small(frame, a, user)
    items = operands.elements(frame, small)
    labels = np.arange(len(items)).reshape((len(items),) if is_none(axis) else small.shape)
    lines = by_numpy(user, np.moveaxis, labels, in_python(frame, axis, user) or 0, -1)
    for line in lines.reshape(-1, lines.shape[-1]).tolist() if items else ():
        for k, number in zip(line, change([items[k] for k in line]), strict=True):
            items[k] = number
    with frame.nested():
        (like,) = change([forms.like(small)])
    made = forms.of_elements(frame.widths, labels.shape, items, like)
    return replace(made, is_ordered=operands.is_ordered(small))


def by_library(frame: Frame, function: Callable[..., object], line: list[Number]) -> list[Number]:
    """What a function of one vector makes of these numbers."""
    given = forms.of_elements(frame.widths, (len(line),), line)
    if given.strength is Strength.WEAK:
        given = forms.converted(given, numbers.placeholder(given.type, Strength.TYPED))
    made = call_function(frame, Static(function), [forms.packed(given)], {})
    assert isinstance(made, Small)
    return operands.elements(frame, made)


def _running(symbol: str, frame: Frame, a: Value, axis: Value = NONE) -> Value:
    def step(so_far: Number, term: Number) -> Number:
        return frame.computed(arithmetic.binary(frame, symbol, so_far, term), "so_far")

    def change(line: list[Number]) -> list[Number]:
        first, *rest = (n if n.type.is_float else as_term(n) for n in line)
        if vectors.is_long([len(line)]) and first.typed and first.value is None:
            in_loop = array_functions.cumsum if symbol == "+" else array_functions.cumprod
            return by_library(frame, in_loop, [first, *rest])
        return list(itertools.accumulate(rest, step, initial=frame.reusable(first, "so_far")))

    return along_axis(frame, a, axis, "cumsum()" if symbol == "+" else "cumprod()", change)


lowers(np.cumsum, method="cumsum")(functools.partial(_running, "+"))
lowers(np.cumprod, method="cumprod")(functools.partial(_running, "*"))
