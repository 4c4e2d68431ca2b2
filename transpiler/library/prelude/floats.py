"""Python's and NumPy's functions of floats."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.language import bitcast, fma


def float_floor_div(a: Any, b: Any) -> Any:
    """Python's a // b, which agrees with its a % b."""
    if b == 0:
        return a / b
    rest = np.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (rest < 0) != (b < 0):
        quotient -= 1
    if quotient == 0:
        return np.copysign(0, a / b)
    whole = np.floor(quotient)
    return whole + 1 if quotient - whole > 0.5 else whole


def float_floor_mod(a: Any, b: Any) -> Any:
    """Python's a % b, which has the sign of b."""
    rest = np.fmod(a, b)
    if rest == 0:
        return np.copysign(0, b)
    return rest + b if (rest < 0) != (b < 0) else rest


def minimum(a: Any, b: Any) -> Any:
    """The smaller, or NaN if either is."""
    return a if a < b or math.isnan(a) else b


def maximum(a: Any, b: Any) -> Any:
    """The larger, or NaN if either is."""
    return a if a > b or math.isnan(a) else b


def clip(a: Any, low: Any, high: Any) -> Any:
    """The nearest number from low to high, or NaN if any is."""
    return minimum(maximum(a, low), high)


def sign(x: Any) -> Any:
    """1, -1 or 0; NaN stays NaN."""
    return 1 if x > 0 else -1 if x < 0 else abs(x)


def heaviside(x: Any, at_zero: Any) -> Any:
    return 1 if x > 0 else 0 if x < 0 else at_zero if x == 0 else x


def logaddexp(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)), without overflow."""
    if a == b:
        return a + math.log(2)
    return maximum(a, b) + np.log1p(np.exp(-abs(a - b)))


def logaddexp2(a: Any, b: Any) -> Any:
    """log2(2 ** a + 2 ** b), without overflow."""
    if a == b:
        return a + 1
    return maximum(a, b) + np.log1p(np.exp2(-abs(a - b))) * (1 / math.log(2))


def round_decimals(x: Any, scale: Any) -> Any:
    """Python's round(x, n), for a scale of 10 ** n."""
    nearest = np.rint(x * scale)
    if not abs(nearest) < 1 / np.finfo(x.dtype).eps:
        return x
    # The product was rounded, which may have carried it over a half.
    rest = fma(x, scale, -nearest)
    return (nearest + 1 if rest > 0.5 else nearest - 1 if rest < -0.5 else nearest) / scale


def modf(x: Any) -> Any:
    """The fraction and the whole part, both with the sign of x."""
    whole = np.trunc(x)
    return np.copysign(0 if math.isinf(x) else x - whole, x), whole


def frexp(x: Any) -> Any:
    """The fraction, from 0.5 up to 1 in size, and the power of two that scales it to x."""
    if x == 0 or not math.isfinite(x):
        return x, np.int32(0)
    exponent = np.int32(np.floor(np.log2(abs(x))))
    # The logarithm is rounded, so it may be one off either way.
    size = abs(np.ldexp(x, -exponent))
    exponent += 2 if size >= 2 else 1 if size >= 1 else 0
    return np.ldexp(x, -exponent), exponent


def ulp(x: Any) -> Any:
    """The value of the last bit of x."""
    size = abs(x)
    if not math.isfinite(size):
        return size
    above = np.nextafter(size, math.inf)
    return size - np.nextafter(size, 0) if math.isinf(above) else above - size


def spacing(x: Any) -> Any:
    """The step from x to the next float away from zero."""
    return np.nextafter(x, -math.inf if x < 0 else math.inf) - x


def isclose(a: Any, b: Any, rel_tol: Any, abs_tol: Any) -> Any:
    if math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= maximum(rel_tol * maximum(abs(a), abs(b)), abs_tol)


def next_after(x: Any, y: Any) -> Any:
    """The float next to x on the way to y, for up to 32 bits."""
    if math.isnan(x) or math.isnan(y):
        return x + y
    if x == y:
        return y
    unsigned = np.uint8 if x.itemsize == 1 else np.uint16 if x.itemsize == 2 else np.uint32
    if x == 0:
        return np.copysign(bitcast(unsigned(1), x.dtype), y)
    bits = bitcast(x, unsigned)
    return bitcast(bits + 1 if (x < y) == (x > 0) else bits - 1, x.dtype)


def rounding_error(a: Any, b: Any) -> Any:
    """What a + b loses, exactly; 0 if that sum is not finite."""
    total = a + b
    if not math.isfinite(total):
        return 0
    return (a - total) + b if abs(a) >= abs(b) else (b - total) + a
