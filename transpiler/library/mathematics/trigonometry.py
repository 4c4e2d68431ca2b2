"""Trigonometric functions and their inverses."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl
from polykern.transpiler.language import bitcast, constexpr, fma
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial


def turned(t: Format, x: Any) -> Any:
    """For x = n * pi / 2 + r: the low bits of n, sin(r) and cos(r)."""
    shifted = fma(x, 2 / math.pi, t.rounder)
    n = shifted - t.rounder
    r = fma(n, -t.quarter_turn[2], fma(n, -t.quarter_turn[1], fma(n, -t.quarter_turn[0], x)))
    square = r * r
    # Adding 0 to the cube lets -0.0 through the sum that follows.
    sine = fma(polynomial(square, t.polynomials.sin), fma(square, r, 0), r)
    return bitcast(shifted, t.unsigned), sine, polynomial(square, (*t.polynomials.cos, 1))


def in_quadrant(t: Format, quarters: Any, sine: Any, cosine: Any) -> Any:
    """The sine of an angle that is so many quarters of a turn further on."""
    size = cosine if quarters & 1 else sine
    return bitcast(bitcast(size, t.unsigned) ^ plain_shl(quarters & 2, t.bits - 2), t.float)


def sin(t: Format, x: Any) -> Any:
    quarters, sine, cosine = turned(t, x)
    result = in_quadrant(t, quarters, sine, cosine)
    if abs(x) > t.largest_angle:
        result = np.sin(x)
    return result


def cos(t: Format, x: Any) -> Any:
    quarters, sine, cosine = turned(t, x)
    result = in_quadrant(t, quarters + 1, sine, cosine)
    if abs(x) > t.largest_angle:
        result = np.cos(x)
    return result


def tan(t: Format, x: Any) -> Any:
    quarters, sine, cosine = turned(t, x)
    is_odd = quarters & 1 != 0
    result = (-cosine if is_odd else sine) / (sine if is_odd else cosine)
    if abs(x) > t.largest_angle:
        result = np.tan(x)
    return result


def angle(t: Format, quarters: Any, u: Any, square: Any, series: constexpr) -> Any:
    """quarters * pi / 2 + u + u * square * series(square)."""
    high, low = t.half_pi
    return fma(quarters, high, u) + fma(polynomial(square, series), square * u, quarters * low)


def asin(t: Format, x: Any) -> Any:
    # Past a half, asin(x) is pi / 2 - 2 * asin(sqrt((1 - x) / 2)).
    is_small = abs(x) <= 0.5
    square = x * x if is_small else fma(abs(x), -0.5, 0.5)
    twice = 2 * np.sqrt(square)
    u = abs(x) if is_small else -twice
    return np.copysign(angle(t, 0.0 if is_small else 1.0, u, square, t.polynomials.asin), x)


def acos(t: Format, x: Any) -> Any:
    is_small = abs(x) <= 0.5
    square = x * x if is_small else fma(abs(x), -0.5, 0.5)
    twice = np.copysign(2 * np.sqrt(square), x)
    quarters = 1.0 if is_small else 2.0 if x < 0 else 0.0
    return angle(t, quarters, -x if is_small else twice, square, t.polynomials.asin)


def atan(t: Format, x: Any) -> Any:
    is_steep = abs(x) >= 1
    inverse = -1 / abs(x)
    u = inverse if is_steep else abs(x)
    return np.copysign(angle(t, 1.0 if is_steep else 0.0, u, u * u, t.polynomials.atan), x)


def atan2(t: Format, y: Any, x: Any) -> Any:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = (-x if is_steep else rise) / (rise if is_steep else x)
    # Two zeros or two infinities have no ratio, and a diagonal's angle should be the nearest float.
    is_diagonal = rise == run
    u = 0 if is_diagonal else ratio
    quarters = 1 - np.copysign(0.0 if is_steep else 0.5 if is_diagonal and run != 0 else 1.0, x)
    return np.copysign(angle(t, quarters, u, u * u, t.polynomials.atan), y)
