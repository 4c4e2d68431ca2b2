"""Exponentials and hyperbolic functions. Each starts from exp(x) = 2**n * exp(r), with r small."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl, plain_shr
from polykern.transpiler.language import bitcast, fma
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial


def reduced(t: Format, x: Any) -> Any:
    """n in the low bits of a float, n itself, and x - n * log(2) for the nearest float to log(2),
    which is exact."""
    shifted = fma(x, t.log2_e[0], t.rounder)
    n = shifted - t.rounder
    return shifted, n, fma(n, -t.log_2[0], x)


def scaled(t: Format, fraction: Any, shifted: Any, x: Any, unit: Any) -> Any:
    """fraction * 2**n, where n is in the low bits of `shifted`, and is x / unit rounded."""
    exponent = plain_shl(bitcast(shifted, t.unsigned), t.fraction_bits)
    result = bitcast(bitcast(fraction, t.unsigned) + exponent, t.float)
    if not abs(x) < (t.bias - 2) * unit:
        # With 2**n in two factors, the product overflows and underflows as it should.
        half = plain_shl(plain_shr(bitcast(shifted, t.unsigned), 1), t.fraction_bits)
        first = bitcast(bitcast(fraction, t.unsigned) + half, t.float)
        result = first * bitcast(exponent - half + t.one_bits, t.float)
        beyond = 0 if x < 0 else x * math.inf
        result = result if abs(x) < 1.5 * t.bias * unit else beyond
    return result


def exp(t: Format, x: Any) -> Any:
    shifted, n, head = reduced(t, x)
    r = fma(n, -t.log_2[1], head)
    return scaled(t, polynomial(r, (*t.polynomials.exp, 1, 1)), shifted, x, t.log_2[0])


def exp_of_sum(t: Format, x: Any, lost: Any) -> Any:
    """exp(x + lost), where `lost` is what rounding x has left out."""
    shifted, n, head = reduced(t, x)
    tail = fma(n, -t.log_2[1], lost)
    r = head + tail
    excess = head + fma(polynomial(r, t.polynomials.expm1), r * r, tail)
    return scaled(t, 1 + excess, shifted, x, t.log_2[0])


def exp2(t: Format, x: Any) -> Any:
    n = np.rint(x)
    return scaled(t, polynomial(x - n, (*t.polynomials.exp2, 1)), n + t.rounder, x, 1.0)


def moderate_expm1(t: Format, x: Any) -> Any:
    """exp(x) - 1, where 2**n is a normal number."""
    shifted, n, head = reduced(t, x)
    tail = n * -t.log_2[1]
    r = fma(n, -t.log_2[1], head)
    rest = fma(polynomial(r, t.polynomials.expm1), r * r, tail)
    exponent = plain_shl(bitcast(shifted, t.unsigned), t.fraction_bits)
    scale = bitcast(exponent + t.one_bits, t.float)
    return fma(scale, rest, fma(scale, head, scale - 1))


def expm1(t: Format, x: Any) -> Any:
    result = np.copysign(moderate_expm1(t, -40 if x < -40 else x), x)
    if x > t.bias * t.log_2[0]:
        result = np.expm1(x)
    return result


def tanh(t: Format, x: Any) -> Any:
    grown = moderate_expm1(t, 40 if abs(x) > 20 else 2 * abs(x))
    return np.copysign(grown / (grown + 2), x)


def hyperbolic_parts(t: Format, x: Any) -> Any:
    """For x = n * log(2) + r: 2**n / 2, 2**-n / 2, cosh(r) - 1, and sinh(r) as a head and a
    tail."""
    shifted, n, head = reduced(t, x)
    r = fma(n, -t.log_2[1], head)
    square = r * r
    even = polynomial(square, t.polynomials.cosh) * square
    tail = fma(polynomial(square, t.polynomials.sinh), square * r, n * -t.log_2[1])
    exponent = plain_shl(bitcast(shifted, t.unsigned), t.fraction_bits)
    half_bits = t.one_bits - (1 << t.fraction_bits)
    up, down = bitcast(half_bits + exponent, t.float), bitcast(half_bits - exponent, t.float)
    return up, down, even, head, tail


def sinh(t: Format, x: Any) -> Any:
    up, down, even, head, tail = hyperbolic_parts(t, abs(x))
    sinh_n, cosh_n = up - down, up + down
    result = np.copysign(fma(cosh_n, head, sinh_n) + fma(cosh_n, tail, sinh_n * even), x)
    if abs(x) > (t.bias - 2) * t.log_2[0]:
        result = np.sinh(x)
    return result


def cosh(t: Format, x: Any) -> Any:
    up, down, even, head, tail = hyperbolic_parts(t, abs(x))
    sinh_n = up - down
    result = up + fma(sinh_n, head, fma(sinh_n, tail, fma(up + down, even, down)))
    if abs(x) > (t.bias - 2) * t.log_2[0]:
        result = np.cosh(x)
    return result
