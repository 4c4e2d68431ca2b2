"""Which rule serves a call or an attribute, where arrays are values."""

from __future__ import annotations

import difflib
import functools
import inspect
import operator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import datatypes, mathematics, prelude_calls
from polykern.transpiler.frontend.builtins.rule_table import Rule
from polykern.transpiler.frontend.builtins.rule_table import rule_for as rule_for_numbers
from polykern.transpiler.frontend.builtins.ufuncs import takes_numbers
from polykern.transpiler.frontend.core import conversions, numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Method,
    MismatchError,
    Number,
    Small,
    Static,
    Strength,
    Tuple,
    Value,
    children,
    describe,
    is_known,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.operators import arithmetic
from polykern.transpiler.frontend.small_arrays import (
    creation,
    elementwise,
    forms,
    operands,
    rearranging,
    reductions,
    updates,
)
from polykern.transpiler.frontend.small_arrays import linalg as linalg
from polykern.transpiler.frontend.small_arrays import ordering as ordering
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.frontend.small_arrays.table import FUNCTIONS, METHODS, lowers
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import array_functions
from polykern.transpiler.library.prelude import floats

_ONLY_NUMBERS = (int, float, bool, complex, round, operator.truth, operator.not_)
_MOST_WRITTEN_OUT = 16  # coefficients, or points to interpolate between


def rule_for(function: Any) -> Rule | None:
    if conversions.is_dtype(function):
        return lambda frame, value, /: creation.as_array(frame, value, Static(function))
    if (rule := FUNCTIONS.get(function)) or not takes_numbers(function):
        return rule
    if function in _ONLY_NUMBERS or getattr(function, "__module__", None) in ("math", "cmath"):
        return None
    return functools.partial(_broadcast, function)


def _broadcast(function: Any, frame: Frame, /, *given: Value) -> Value:
    user = f"{function.__name__}()"
    try:
        inspect.signature(cast(Rule, rule_for_numbers(function))).bind(frame, *given)
    except TypeError as error:
        raise CompileError(f"{user}: {error}", hint="for `out`, write `v[:] = ...`") from None
    return elementwise.apply(frame, function, given, user)


def attribute(frame: Frame, owner: Array, name: str) -> Value:
    extents = operands.shape_of(owner)
    match name:
        case "shape":
            return Tuple(extents)
        case "ndim":
            return frame.weak(len(extents))
        case "size":
            return functools.reduce(
                functools.partial(primitives.times, frame.widths), extents, index(1)
            )
        case "dtype" | "itemsize":
            type = numbers.in_numpy(operands.like(frame, owner).type)
            return datatypes.static(type) if name == "dtype" else frame.weak(type.itemsize)
        case "T":
            return rearranging.transpose(frame, owner)
        case "real" | "imag":
            return _part(name, frame, owner)
    if name in METHODS:
        return Method(name, (owner,))
    close = difflib.get_close_matches(name, METHODS, n=1)
    raise MismatchError(
        f"{describe(owner)} has no attribute `{name}` in a kernel",
        hint=(
            f"did you mean `{close[0]}`?" if close else "index it, or use one of NumPy's functions"
        ),
    )


def count_of(frame: Frame, mask: Value) -> Number:
    """How many elements it selects, as one of Python's ints."""
    count = numbers.as_number(FUNCTIONS[np.count_nonzero](frame, mask), "a count")
    return numbers.convert(count, Scalar.INT, Strength.INDEX)


def _part(name: str, frame: Frame, val: Value) -> Value:
    """In NumPy it is a view, so it shares the array, though it cannot change it."""
    operand = operands.as_operand(frame, val, f"`.{name}`")
    if name == "real" and not operands.like(frame, operand).type.is_complex:
        return operand
    made = elementwise.mapped(frame, lambda z: numbers.parts(z)[name == "imag"], [operand], name)
    if isinstance(made, Small):
        return replace(made, shares=operands.shared_by(operand), is_ordered=False)
    return made


lowers(np.real)(functools.partial(_part, "real"))
lowers(np.imag)(functools.partial(_part, "imag"))


def _measure(name: str, frame: Frame, a: Value, /) -> Value:
    user = f"np.{name}()"
    return attribute(frame, a if isinstance(a, Array) else operands.as_small(frame, a, user), name)


for _name in ("shape", "ndim", "size"):
    lowers(getattr(np, _name))(functools.partial(_measure, _name))


def _written(function: Any, frame: Frame, /, *given: Value, **keywords: Value) -> Value:
    return call_function(frame, Static(function), given, keywords)


for _name in ("average", "ptp"):
    lowers(getattr(np, _name))(functools.partial(_written, getattr(array_functions, _name)))


def _is_few(table: Value) -> bool:
    """Whether to go through it with no loop, which would round Python's floats."""
    if isinstance(table, Small):
        return len(table.shape) == 1 and table.shape[0] <= _MOST_WRITTEN_OUT
    is_flat = isinstance(table, Tuple) and all(isinstance(item, Number) for item in table.items)
    return is_flat and len(children(table)) <= _MOST_WRITTEN_OUT


@lowers(np.polyval)
def _polyval(frame: Frame, p: Value, x: Value) -> Value:
    if not _is_few(p):
        return _written(array_functions.polyval, frame, p, x)
    user = "np.polyval()"
    at = operands.reusable(frame, operands.as_operand(frame, creation.as_array(frame, x), user))
    y = elementwise.mapped(frame, lambda _: frame.weak(0), [at], user)
    for coefficient in operands.elements(frame, operands.as_small(frame, p, user)):
        y = updates.binary(frame, "+", updates.binary(frame, "*", y, at), coefficient)
    return y


@lowers(np.interp)
def _interp(frame: Frame, x: Value, xp: Value, fp: Value) -> Value:
    """A search by halves would round points that are fixed for the launch."""
    is_computed = isinstance(xp, Small | Tuple) and not all(map(is_known, leaves(xp)))
    counts = numbers.boolean(is_computed or _is_few(xp))
    return _written(array_functions.interp, frame, x, xp, fp, counts)


@lowers(method="conj")
def _conjugate(frame: Frame, a: Value, /) -> Value:
    """The method gives a real array itself."""
    is_complex = operands.like(frame, operands.as_operand(frame, a, "conj()")).type.is_complex
    return elementwise.apply(frame, np.conjugate, [a], "conj()") if is_complex else a


METHODS["conjugate"] = _conjugate


@lowers(np.clip, method="clip")
@mathematics.as_clip
def _clip(frame: Frame, a: Value, *bounds: Value) -> Value:
    on_numbers = rule_for_numbers(np.clip)
    assert on_numbers

    def rule(number: Number, *given: Number) -> Value:
        common = numbers.promote(frame.widths, number, *given)
        if len(given) == 2 and common.type.is_float:  # one call, whose branches gcc can vectorise
            return prelude_calls.call(frame, floats.clip, (number, *given), common)
        remaining = iter(given)
        return on_numbers(frame, number, *(b if is_none(b) else next(remaining) for b in bounds))

    return elementwise.mapped(frame, rule, [a, *(b for b in bounds if not is_none(b))], "clip()")


@lowers(np.round, np.around, method="round")
def _round(frame: Frame, a: Value, decimals: Value | None = None) -> Value:
    digits = frame.weak(
        numbers.constant_integer(decimals, "the number of digits") if decimals else 0
    )
    return elementwise.apply(frame, np.round, [a, digits], "round()")


@lowers(np.nan_to_num)
def _nan_to_num(
    frame: Frame, x: Value, *, nan: Value = NONE, posinf: Value = NONE, neginf: Value = NONE
) -> Value:
    user = "np.nan_to_num()"

    def rule(number: Number) -> Value:
        if not numbers.as_real(number, user).type.is_float:
            return number
        number = made = frame.reusable(number, "value")
        limits: Any = conversions.about_dtypes(np.finfo, [number.type.dtype])
        for given, usual, symbol, other in (
            (nan, 0.0, "!=", number),
            (posinf, float(limits.max), "==", frame.weak(np.inf)),
            (neginf, float(limits.min), "==", frame.weak(-np.inf)),
        ):
            new = frame.weak(usual) if is_none(given) else numbers.as_real(given, user)
            new = numbers.convert(new, number.type, number.strength)
            made = select(frame, arithmetic.compare(frame, symbol, number, other), new, made)
        return made

    return elementwise.mapped(frame, rule, [x], user)


@lowers(np.isclose)
def _isclose(
    frame: Frame, a: Value, b: Value, rtol: Value | None = None, atol: Value | None = None
) -> Value:
    def rule(x: Number, y: Number, relative: Number, absolute: Number) -> Value:
        common = numbers.floating(frame.widths, x, y)
        x, y = (
            frame.reusable(numbers.convert(n, common.type, common.strength), "value")
            for n in (x, y)
        )
        size, binary = arithmetic.absolute(frame, y), functools.partial(arithmetic.binary, frame)
        allowed = binary("+", absolute, binary("*", relative, size))
        is_near = arithmetic.compare(
            frame, "<=", arithmetic.absolute(frame, binary("-", x, y)), allowed
        )
        is_finite = arithmetic.compare(frame, "<", size, frame.weak(np.inf))
        is_near = primitives.both("logical_and", is_near, is_finite)
        return primitives.both("logical_or", is_near, arithmetic.compare(frame, "==", x, y))

    tolerances = rtol or frame.weak(1e-5), atol or frame.weak(1e-8)
    return elementwise.mapped(frame, rule, [a, b, *tolerances], "np.isclose()")


@lowers(np.allclose)
def _allclose(
    frame: Frame, a: Value, b: Value, rtol: Value | None = None, atol: Value | None = None
) -> Value:
    return reductions.logical("all", frame, _isclose(frame, a, b, rtol, atol))


@lowers(np.array_equal)
def _array_equal(frame: Frame, a1: Value, a2: Value) -> Value:
    a, b = (operands.as_small(frame, each, "np.array_equal()") for each in (a1, a2))
    if a.shape != b.shape:
        return numbers.boolean(False)
    pair = operands.result(a), operands.result(b)
    return reductions.logical("all", frame, elementwise.apply(frame, operator.eq, pair, "this"))


def truth(frame: Frame, array: Array) -> Number:
    extents = operands.shape_of(array)
    if any(extent.value != 1 for extent in extents):
        raise MismatchError(
            f"{describe(array)} is neither true nor false",
            hint="write `.any()` or `.all()`; combine arrays of bools with `&`, `|` and `~`",
        )
    return primitives.truth(forms.elements(operands.as_small(frame, array, "a condition"))[0])


def operate(frame: Frame, symbol: str, *given: Value) -> Value:
    """Any operator, of which some operand is an array."""
    if len(given) == 1:
        return elementwise.apply(frame, elementwise.UNARY[symbol], given, f"`{symbol}`")
    if symbol == "in":
        return reductions.logical(
            "any", frame, elementwise.apply(frame, operator.eq, given, "`in`")
        )
    return updates.binary(frame, symbol, *given)
