"""What each operation of the IR means, and which operands it has no meaning for."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from polykern.runtime.devices.sim.lanes import Values, forbid
from polykern.transpiler.ir.types import Scalar


def _remedy(values: Values) -> str:
    if values.dtype == np.int64:
        return "no integer has more than 64 bits; if it is meant to wrap, compute in np.uint64"
    return "cast an operand to np.int64, or to an unsigned type if it is meant to wrap"


def _overflows(values: Values) -> bool:
    """The other integer types wrap."""
    return values.dtype in (np.int32, np.int64)


def _checked(symbol: str, ufunc: np.ufunc) -> Callable[[Values, Values], Values]:
    def operation(a: Values, b: Values) -> Values:
        result = ufunc(a, b)
        if _overflows(a):
            # A result that has wrapped is far from even a rough one.
            wrapped = np.abs(ufunc(a, b, dtype=np.float64) - result) > 2.0 ** (8 * a.itemsize - 2)
            forbid(wrapped, lambda k: f"{a.dtype} overflow in {a[k]} {symbol} {b[k]}", _remedy(a))
        return result

    return operation


def _negating(name: str, ufunc: np.ufunc) -> Callable[[Values], Values]:
    def operation(a: Values) -> Values:
        if _overflows(a):
            lowest = a == np.iinfo(a.dtype).min
            forbid(lowest, lambda k: f"{a.dtype} overflow in {name}({a[k]})", _remedy(a))
        return ufunc(a)

    return operation


def _dividing(symbol: str, divide: Callable[..., Any]) -> Callable[[Values, Values], Values]:
    def operation(a: Values, b: Values) -> Values:
        if a.dtype.kind not in "iu":
            return a / b
        forbid(b == 0, lambda k: f"integer division by zero in {a[k]} {symbol} 0")
        if symbol == "//" and _overflows(a):
            wrong = (a == np.iinfo(a.dtype).min) & (b == -1)
            forbid(wrong, lambda k: f"{a.dtype} overflow in {a[k]} // -1", _remedy(a))
        return divide(a, b)

    return operation


def _shifting(symbol: str, ufunc: np.ufunc, any_count: bool) -> Callable[[Values, Values], Values]:
    def operation(a: Values, count: Values) -> Values:
        width = 8 * a.itemsize
        is_outside = (count < 0) | (count >= width)
        forbid(
            is_outside & (not any_count),
            lambda k: f"the shift in {a[k]} {symbol} {count[k]} is out of range for {a.dtype}",
            f"shift by 0 to {width - 1}, or cast the left operand to a wider type",
        )
        places = np.where(is_outside, width, count).astype(a.dtype)
        result = ufunc(a, places)
        if symbol == "<<" and _overflows(a):
            lost = (result >> places != a) & ~is_outside
            forbid(lost, lambda k: f"{a.dtype} overflow in {a[k]} << {count[k]}", _remedy(a))
        return result

    return operation


def _clz(a: Values) -> Values:
    smeared = a.copy()
    for step in (1, 2, 4, 8, 16, 32):
        smeared |= smeared >> step
    return np.bitwise_count(~smeared).astype(np.int32)


def _rounded(function: Callable[..., Any]) -> Callable[..., Values]:
    """Computed in `float64`, so that a `float32` result is as good as any vendor's."""
    return lambda *operands: function(*(x.astype(np.float64) for x in operands)).astype(
        operands[0].dtype
    )


def _each(function: Callable[..., float]) -> Callable[..., Values]:
    return _rounded(np.vectorize(function, otypes=[np.float64]))


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _tgamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _remainder(x: float, y: float) -> float:
    return math.nan if y == 0 or math.isinf(x) else math.remainder(x, y)


def _fused(x: float, y: float, z: float) -> float:
    if not (math.isfinite(x) and math.isfinite(y)):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return float(exact) if exact else x * y + z  # which has the sign of a zero
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def _fma(x: Values, y: Values, z: Values) -> Values:
    if x.itemsize == 8:
        return _each(_fused)(x, y, z)
    product = x.astype(np.float64) * y  # exact
    total = product + z
    part = total - product
    error = (product - (total - part)) + (z - part)
    # Rounded to odd, the sum can be rounded again with no harm.
    inexact = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
    odd = np.where(inexact, np.nextafter(total, np.copysign(np.inf, error)), total)
    return odd.astype(x.dtype)


_RENAMED = {"pow": "power", "fabs": "abs", "min": "minimum", "max": "maximum"}
_ROUNDED = (
    "cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh "
    "asinh acosh atanh pow atan2 hypot"
)
_EXACT = (
    "min max fabs sqrt floor ceil trunc rint fmod fmin fmax copysign nextafter ldexp "
    "isnan isinf isfinite signbit logical_not"
)

# All but `uniform`, `bitcast` and those that may skip an operand, which the interpreter knows.
MEANINGS: dict[str, Callable[..., Values]] = {
    "add": _checked("+", np.add),
    "sub": _checked("-", np.subtract),
    "mul": _checked("*", np.multiply),
    "div": _dividing("//", lambda a, b: (a - np.fmod(a, b)) // b),
    "rem": _dividing("%", np.fmod),
    "floor_div": _dividing("//", np.floor_divide),
    "floor_mod": _dividing("%", np.remainder),
    "neg": _negating("-", np.negative),
    "abs": _negating("abs", np.abs),
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "bit_not": np.invert,
    "shl": _shifting("<<", np.left_shift, any_count=False),
    "shr": _shifting(">>", np.right_shift, any_count=False),
    "shift_left": _shifting("<<", np.left_shift, any_count=True),
    "shift_right": _shifting(">>", np.right_shift, any_count=True),
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "popcount": lambda a: np.bitwise_count(a).astype(np.int32),
    "clz": _clz,
    "rsqrt": _rounded(lambda x: 1 / np.sqrt(x)),
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "lgamma": _each(_lgamma),
    "tgamma": _each(_tgamma),
    "remainder": _each(_remainder),
    "fma": _fma,
    **{name: _rounded(getattr(np, _RENAMED.get(name, name))) for name in _ROUNDED.split()},
    **{name: getattr(np, _RENAMED.get(name, name)) for name in _EXACT.split()},
}


def cast(values: Values, source: Scalar, to: Scalar) -> Values:
    if source.is_float and to.is_integer:
        lowest, highest = to.bounds
        whole = np.trunc(values.astype(np.float64))
        fits = (whole >= float(lowest)) & (whole < float(highest + 1))
        forbid(~fits, lambda k: f"{values[k]} does not fit {to}", "clip it before converting it")
        return whole.astype(to.dtype)
    return values.astype(to.dtype)
