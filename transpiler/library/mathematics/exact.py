"""The functions whose results need no approximation."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl
from polykern.transpiler.language import bitcast, fma
from polykern.transpiler.library.mathematics.formats import Format


def fmin(t: Format, x: Any, y: Any) -> Any:
    return x if x < y or math.isnan(y) else y


def fmax(t: Format, x: Any, y: Any) -> Any:
    return x if x > y or math.isnan(y) else y


def nearest_rest(t: Format, x: Any, y: Any) -> Any:
    """abs(x) less about the nearest multiple of abs(y), and whether that is exact."""
    quotient = np.rint(abs(x) / abs(y))
    return fma(-quotient, abs(y), abs(x)), quotient < 0.25 / t.epsilon and abs(y) < math.inf


def fmod(t: Format, x: Any, y: Any) -> Any:
    rest, is_exact = nearest_rest(t, x, y)
    result = np.copysign(rest + abs(y) if rest < 0 else rest, x)
    if not is_exact:
        result = np.fmod(x, y)
    return result


def remainder(t: Format, x: Any, y: Any) -> Any:
    rest, is_exact = nearest_rest(t, x, y)
    result = -rest if np.signbit(x) else rest
    if not (is_exact and 2 * abs(rest) < abs(y)):
        result = math.remainder(x, y)
    return result


def ldexp(t: Format, x: Any, n: Any) -> Any:
    result = x * bitcast(plain_shl(t.unsigned(n), t.fraction_bits) + t.one_bits, t.float)
    if not -t.bias < n <= t.bias:
        result = np.ldexp(x, n)
    return result


def nextafter(t: Format, x: Any, y: Any) -> Any:
    bits = bitcast(x, t.unsigned)
    result = bitcast(bits + 1 if (x < y) == (x > 0) else bits - 1, t.float)
    result = np.copysign(t.tiny * t.epsilon, y) if x == 0 else result
    return result if x < y or x > y else y if x == y else x + y
