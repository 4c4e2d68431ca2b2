"""Logarithms and inverse hyperbolic functions. They start from x = 2**n * (1 + f)."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shr
from polykern.transpiler.language import bitcast, constexpr, fma
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial


def exponent_of(t: Format, x: Any, least_bits: constexpr) -> Any:
    """n, and the bits of a float of that exponent, for a normal and positive x. 1 + f is to lie
    between the number that has `least_bits` and twice that."""
    bits = bitcast(x, t.unsigned) + (t.one_bits - least_bits)
    # The exponent becomes the low bits of a float: not all vectors convert 64-bit integers.
    halved = plain_shr(bits, t.fraction_bits) | (t.bias + t.fraction_bits - 1) << t.fraction_bits
    return fma(bitcast(halved, t.float), 2, -(1 / t.epsilon + t.bias)), bits


def split(t: Format, x: Any) -> Any:
    """n and f, where 1 + f is from sqrt(1 / 2) to sqrt(2)."""
    n, bits = exponent_of(t, x, t.root_half_bits)
    doubled = (bits & t.fraction_mask) + (t.root_half_bits + (1 << t.fraction_bits))
    return n, fma(bitcast(doubled, t.float), 0.5, -1)


def log_rest(t: Format, f: Any, series: constexpr) -> Any:
    """log(1 + f) - f."""
    if t.bits == 32:
        return polynomial(f, series) * (f * f)
    s = f / (f + 2)  # log(1 + f) is 2 * atanh(s), whose series is far shorter
    square = s * s
    return s * fma(polynomial(square, series), square, -f)


def natural(t: Format, n: Any, f: Any, series: constexpr) -> Any:
    return fma(n, t.log_2[0], f + fma(n, t.log_2[1], log_rest(t, f, series)))


def unless_rare(t: Format, x: Any, result: Any, in_library: constexpr) -> Any:
    if not t.tiny <= x < math.inf:
        result = -math.inf
        if x != 0:
            result = in_library(x)
    return result


def log(t: Format, x: Any) -> Any:
    n, f = split(t, x)
    result = natural(t, n, f, t.polynomials.log)
    return unless_rare(t, x, result, np.log)


def log2(t: Format, x: Any) -> Any:
    n, f = split(t, x)
    high, low = t.log2_e
    result = n + fma(f, high, fma(log_rest(t, f, t.polynomials.log), high, f * low))
    return unless_rare(t, x, result, np.log2)


def log10(t: Format, x: Any) -> Any:
    n, f = split(t, x)
    high, low = t.log10_e
    small = fma(log_rest(t, f, t.polynomials.log), high, fma(f, low, n * t.log10_2[1]))
    result = fma(n, t.log10_2[0], fma(f, high, small))
    return unless_rare(t, x, result, np.log10)


def moderate_log1p(t: Format, x: Any) -> Any:
    """log(1 + x), where that sum and its reciprocal are normal and positive."""
    n, bits = exponent_of(t, 1 + x, t.three_quarters_bits)
    # f comes from x itself, and not from the rounded sum. From -0.25 to 0.5 it is exact.
    scale = bitcast(2 * t.one_bits - (bits & t.exponent_mask), t.float)
    return natural(t, n, fma(x, scale, scale - 1), t.polynomials.log1p)


def log1p(t: Format, x: Any) -> Any:
    result = np.copysign(moderate_log1p(t, x), x)
    if x <= -1 or x > 1e37:
        result = np.log1p(x)
    return result


def asinh(t: Format, x: Any) -> Any:
    size = abs(x)
    ratio = size / (1 + np.sqrt(fma(x, x, 1)))
    result = np.copysign(moderate_log1p(t, fma(size, ratio, size)), x)
    if size > 1e18:
        result = np.asinh(x)
    return result


def acosh(t: Format, x: Any) -> Any:
    result = moderate_log1p(t, fma(fma(x, 2, -2), 0.5, np.sqrt(fma(x, x, -1))))
    if x < 1 or x > 1e18:
        result = np.acosh(x)
    return result


def atanh(t: Format, x: Any) -> Any:
    size = abs(x)
    twice = 2 * size
    result = np.copysign(0.5 * moderate_log1p(t, fma(twice, size / (1 - size), twice)), x)
    if size >= 1:
        result = np.atanh(x)
    return result
