"""Powers and roots."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl
from polykern.transpiler.language import bitcast, fma
from polykern.transpiler.library.mathematics.exponentials import exp_of_sum
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial
from polykern.transpiler.library.mathematics.logarithms import split

_UP, _DOWN = 2 ** (1 / 3), 2 ** (-1 / 3)
_INVERSE_CBRT_OF_POWER = ((_UP + _DOWN) / 2 - 1, (_DOWN - _UP) / 2, 1)  # 2**(-n / 3) at -1, 0 and 1


def long_log(t: Format, x: Any) -> Any:
    """log(x) as a head and a tail, which together have about 11 bits more than a float."""
    n, f = split(t, x)
    # log(1 + f) is 2 * s + 2 / 3 * s**3 + ..., where s is f / (2 + f).
    inverse = 1 / (f + 2)
    s = f * inverse
    s_lost = fma(-s, f, fma(-2, s, f)) * inverse
    square = s * s
    cube = square * s
    cube_lost = fma(fma(s, s, -square), s, fma(square, s, -cube))
    first = fma(n, t.log_2[0], 2 * s)
    head = fma(cube, t.two_thirds[0], first)
    # What the roundings have lost is summed in an order that does not wait for `head`.
    lost = fma(n, t.log_2[1], fma(2, s, fma(n, t.log_2[0], -first)))
    lost = fma(cube_lost, t.two_thirds[0], fma(s_lost, fma(fma(square, 2, 2), square, 2), lost))
    rest = polynomial(square, (*t.polynomials.pow, t.two_thirds[1]))
    return head, fma(cube, rest, lost + fma(cube, t.two_thirds[0], first - head))


def pow(t: Format, x: Any, y: Any) -> Any:
    head, tail = long_log(t, abs(x))
    exponent = fma(y, head, y * tail)
    result = exp_of_sum(t, exponent, fma(y, tail, fma(y, head, -exponent)))
    is_ordinary = t.tiny <= abs(x) < math.inf and not math.isnan(exponent)
    if x < 0 or not is_ordinary:
        is_whole, is_even = np.rint(y) == y, 2 * np.rint(0.5 * y) == y
        result = result if is_even else -result if is_whole else math.nan
        if x == 0 and y > 0:
            result = x if is_whole and not is_even else 0
        elif not is_ordinary or math.isinf(y):
            result = np.power(x, y)
    return result


def pow_2(t: Format, x: Any) -> Any:
    return x * x


def root_base(x: Any) -> Any:
    """Unlike a square root, a fractional power takes -0.0 and -inf for positive."""
    return abs(x) if x == 0 or x == -math.inf else x


def pow_1_over_2(t: Format, x: Any) -> Any:
    return np.sqrt(root_base(x))


def pow_minus_1_over_2(t: Format, x: Any) -> Any:
    return 1 / np.sqrt(root_base(x))


def pow_3_over_2(t: Format, x: Any) -> Any:
    base = root_base(x)
    return base * np.sqrt(base)


def pow_minus_3_over_2(t: Format, x: Any) -> Any:
    base = root_base(x)
    scale = 2.0**-60 if base > 1 else 2.0**60  # keeps the divisor in range
    return scale / (base * scale * np.sqrt(base))


def cbrt(t: Format, x: Any) -> Any:
    is_tiny = abs(x) < t.tiny
    size = abs(x) * (2.0**63 if is_tiny else 1)
    n, f = split(t, size)
    shifted = fma(n, 1 / 3, t.rounder)
    third = plain_shl(bitcast(shifted, t.unsigned), t.fraction_bits)
    cube = bitcast(bitcast(size, t.unsigned) - third - third - third, t.float)
    # That is 2**left * (1 + f). Its root's reciprocal can be refined with no division.
    left = fma(shifted - t.rounder, -3, n)
    inverse = polynomial(f, t.polynomials.cbrt) * polynomial(left, _INVERSE_CBRT_OF_POWER)
    if t.bits == 64:
        error = fma(-cube * inverse, inverse * inverse, 1)
        inverse = fma(inverse * error, fma(error, 2 / 9, 1 / 3), inverse)
    slope = inverse * inverse
    root = cube * slope
    square = root * root
    residual = fma(fma(-root, root, square), root, fma(-square, root, cube))
    root = fma(residual, slope * (1 / 3), root)
    root = bitcast(bitcast(root, t.unsigned) + third, t.float) * (2.0**-21 if is_tiny else 1)
    return np.copysign(root, x) if 0 < size < math.inf else x


def hypot(t: Format, x: Any, y: Any) -> Any:
    square = fma(x, x, y * y)
    result = np.sqrt(square)
    if not t.tiny / t.epsilon < square < math.inf and (x != 0 or y != 0):
        result = np.hypot(x, y)
    return result
