"""Sorting, by a network of exchanges whose indices are all constants, or by loops if it is long."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from polykern.transpiler.frontend.builtins.prelude_calls import float_operation
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function
from polykern.transpiler.frontend.core.primitives import both, negation
from polykern.transpiler.frontend.core.values import NONE, Number, Small, Static, Value
from polykern.transpiler.frontend.operators import arithmetic
from polykern.transpiler.frontend.operators.arithmetic import compare
from polykern.transpiler.frontend.rows import stores
from polykern.transpiler.frontend.small_arrays import (
    elementwise,
    forms,
    operands,
    places,
    reductions,
)
from polykern.transpiler.frontend.small_arrays.table import by_numpy, in_python, lowers
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import array_functions

_MOST_IN_NETWORKS = 32  # elements, which take about 200 exchanges


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, which sorts any number of items."""
    top = (1 << (count - 1).bit_length()) // 2
    bit = top if count > 1 else 0
    while bit:
        reach, wanted, distance = top, 0, bit
        while distance:
            yield from ((k, k + distance) for k in range(count - distance) if k & bit == wanted)
            reach, wanted, distance = reach // 2, bit, reach - bit
        bit //= 2


def _is_before(frame: Frame, a: Number, b: Number) -> Number:
    """NaN comes last."""
    if not a.type.is_float:
        return compare(frame, "<", a, b)
    return both("logical_and", negation(compare(frame, ">=", a, b)), compare(frame, "==", a, a))


def _sorted(frame: Frame, size: int, line: list[Number], *, numbered: bool = False) -> list[Number]:
    """One line of an array of this size. If it is `numbered`, the positions that the numbers had,
    of which equals keep their order."""
    keys = [numbers.as_real(number, "sorting") for number in line]
    if size > _MOST_IN_NETWORKS and len(keys) > 2 and any(key.value is None for key in keys):
        in_loops = array_functions.shell_argsort if numbered else array_functions.shell_sort
        return reductions.by_library(frame, in_loops, keys)
    keys = [frame.reusable(key, "key") for key in keys]
    order = [places.index(k) for k in range(len(keys))]
    for j, k in _exchanges(len(keys)):
        swaps = _is_before(frame, keys[k], keys[j])
        if numbered:
            is_tied = negation(_is_before(frame, keys[j], keys[k]))
            was_first = both("logical_and", is_tied, compare(frame, "<", order[k], order[j]))
            swaps = both("logical_or", swaps, was_first)
        swaps = frame.computed(swaps, "swaps")
        for items in (keys, order) if numbered else (keys,):
            items[j], items[k] = (
                frame.computed(select(frame, swaps, items[other], items[own]), name)
                for own, other, name in ((j, k, "lower"), (k, j, "upper"))
            )
    return order if numbered else keys


def _sort(
    numbered: bool,
    frame: Frame,
    a: Value,
    axis: Value | None = None,
    kind: Value = NONE,
    *,
    stable: Value = NONE,
) -> Value:
    small, name = operands.as_small(frame, a, "sorting"), "argsort" if numbered else "sort"
    size = math.prod(small.shape)
    name, given = (f"shell_{name}", small) if size > _MOST_IN_NETWORKS else (name, a)
    if not axis and (called := reductions.as_one_call(frame, name, given)):
        return called
    change = functools.partial(_sorted, frame, size, numbered=numbered)
    return reductions.along_axis(frame, small, axis or frame.weak(-1), "sorting", change)


lowers(np.sort)(functools.partial(_sort, False))
lowers(np.argsort, method="argsort")(functools.partial(_sort, True))


@lowers(method="sort")
def _sort_in_place(frame: Frame, a: Value, /, axis: Value | None = None) -> Value:
    stores.overwrite(frame, a, _sort(False, frame, a, axis), "sort()")
    return NONE


@lowers(np.searchsorted, method="searchsorted")
def _searchsorted(frame: Frame, a: Value, v: Value, side: Value | None = None) -> Value:
    user = "np.searchsorted()"
    table = operands.reusable(frame, operands.as_operand(frame, a, user))
    how = in_python(frame, side, user) if side else "left"
    by_numpy(user, np.searchsorted, np.ones((1,) * len(operands.shape_of(table))), 0, how)
    passes_equals = numbers.boolean(how == "right")
    # Counting needs no index that varies, and keeps numbers fixed for the launch.
    is_short = isinstance(table, Small) and (
        not forms.is_constant(table) or table.shape[0] <= _MOST_IN_NETWORKS
    )
    search = array_functions.count_before if is_short else array_functions.searchsorted

    def position(key: Number) -> Number:
        found = call_function(frame, Static(search), [table, key, passes_equals], {})
        return numbers.held_in(numbers.as_number(found, user), Scalar.INT)

    return elementwise.mapped(frame, position, [v], user)


@lowers(np.median)
def _median(frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = NONE) -> Value:
    user = "np.median()"

    def reduce(terms: reductions.Terms) -> Number:
        shape = operands.constant_shape(terms.extents) or ()
        line = [terms.at(position) for position in places.all_positions(shape)]
        line = _sorted(frame, len(line), line)
        if not line:
            return frame.weak(np.nan)
        low, high = (
            primitives.widened(line[k], line[k]) for k in (~(len(line) // 2), len(line) // 2)
        )
        if len(line) % 2:
            middle = low if low.type.is_float else float_operation(frame, "mul", low, frame.weak(1))
        else:
            middle = arithmetic.binary(
                frame, "/", float_operation(frame, "add", low, high), frame.weak(2)
            )
        middle = primitives.narrowed(middle, terms.like)
        if not terms.like.type.is_float:
            return middle
        return select(frame, compare(frame, "==", line[-1], line[-1]), middle, line[-1])

    return reductions.reduced(
        frame, operands.as_small(frame, a, user), axis, keepdims, user, reduce
    )
