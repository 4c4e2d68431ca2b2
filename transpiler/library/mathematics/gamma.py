"""The gamma function and its logarithm: a polynomial up to 3, and Stirling's series from there."""

import math
from typing import Any

import numpy as np

from polykern.transpiler.language import fma
from polykern.transpiler.library.mathematics.exponentials import exp_of_sum
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial
from polykern.transpiler.library.mathematics.logarithms import log_rest, split
from polykern.transpiler.library.mathematics.powers import long_log


def stirling_rest(t: Format, x: Any) -> Any:
    """lgamma(x) - (x - 0.5) * (log(x) - 1)."""
    inverse = 1 / x
    return fma(polynomial(inverse * inverse, t.polynomials.stirling), inverse, t.stirling_constant)


def lgamma(t: Format, x: Any) -> Any:
    n, f = split(t, x)
    small = f + fma(n, t.log_2[1], log_rest(t, f, t.polynomials.log))
    if x < 3:
        # Below 1, it is lgamma(x + 1) - log(x).
        is_low = x < 1
        past_one, past_two = (x, x - 1) if is_low else (x - 1, x - 2)
        minus_log = fma(n, -t.log_2[0], -small)
        ratio = polynomial(past_two, t.polynomials.lgamma)
        result = fma(past_one * past_two, ratio, minus_log if is_low else 0)
    else:
        result = fma(x - 0.5, fma(n, t.log_2[0], -1) + small, stirling_rest(t, x))
    if not t.tiny <= x < math.inf:
        result = math.lgamma(x)
    return result


def tgamma(t: Format, x: Any) -> Any:
    if x < 3:
        # Below 1, it is gamma(x + 1) / x.
        past_two, factor = (x - 1, x) if x < 1 else (x - 2, 1)
        excess = polynomial(past_two, t.polynomials.inverse_gamma) * past_two
        result = 1 / fma(excess, factor, factor)
    else:
        head, tail = long_log(t, x)
        rest = fma(x - 0.5, tail, stirling_rest(t, x))
        exponent = fma(x - 0.5, head - 1, rest)
        result = exp_of_sum(t, exponent, fma(x - 0.5, head - 1, -exponent) + rest)
    if x == np.rint(x) and 0 < x <= t.last_exact_gamma:
        # Python gives these factorials exactly.
        result, count = t.float(1), x - 1
        while count > 1:
            result *= count
            count -= 1
    if not t.tiny <= x < 200:
        result = math.gamma(x)
    return result
