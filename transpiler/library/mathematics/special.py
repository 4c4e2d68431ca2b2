"""The error function and its complement."""

from typing import Any

import numpy as np

from polykern.transpiler.ir.operations import plain_shl
from polykern.transpiler.language import bitcast, fma
from polykern.transpiler.library.mathematics.exponentials import exp_of_sum, reduced
from polykern.transpiler.library.mathematics.formats import Format
from polykern.transpiler.library.mathematics.horner import polynomial


def erf(t: Format, x: Any) -> Any:
    size = t.erf_is_one if abs(x) > t.erf_is_one else abs(x)
    if size < 1:
        result = fma(polynomial(x * x, t.polynomials.erf), size, size)
    else:
        shifted, n, head = reduced(t, polynomial(size - 1, t.polynomials.log_erfc))
        fraction = polynomial(fma(n, -t.log_2[1], head), (*t.polynomials.exp, 1, 1))
        exponent = plain_shl(bitcast(shifted, t.unsigned), t.fraction_bits)
        result = fma(-fraction, bitcast(exponent + t.one_bits, t.float), 1)
    return np.copysign(result, x)


def erfc(t: Format, x: Any) -> Any:
    size = t.erfc_is_zero if abs(x) > t.erfc_is_zero else abs(x)
    # erfc(x) * exp(x * x) * (2 * x + 1) stays near 1.
    excess = polynomial(fma(size / (size + t.erfc_centre), 2, -1), t.polynomials.erfc)
    square = size * size
    bell = exp_of_sum(t, -square, fma(-size, size, square))
    tail = fma(excess, bell, bell) / fma(2, size, 1)
    return 1 if x == 0 else 2 - tail if x < 0 else tail
