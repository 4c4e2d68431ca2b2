"""floor_division(a: int64[:], b: int64[:], out: int64[:, :]),
normalised by polykern from arithmetic.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def floor_mod(a: int64, b: int64) -> int64:
    """Python's a % b, which has the sign of b."""
    rest: int64 = np.fmod(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


def floor_div(a: int64, b: int64) -> int64:
    """Python's a // b, which rounds down."""
    quotient: int64 = math.trunc(a / b)
    return quotient - 1 if np.fmod(a, b) != 0 and (a < 0) != (b < 0) else quotient


@pk.kernel
def floor_division(
    a: ConstPointer[int64], b: ConstPointer[int64], out: Pointer[int64], out_shape1: int32
) -> None:
    """The quotient rounds down, and the remainder has the divisor's sign."""
    i: int32 = pk.global_id(0)
    next: int64 = floor_mod(a[i], b[i])
    out[i] = floor_div(a[i], b[i])
    out[out_shape1 + i] = next
    out[2 * out_shape1 + i] = a[i] >> 2
    out[3 * out_shape1 + i] = floor_mod(a[i], -3)
    out[4 * out_shape1 + i] = int64(-4 + i % 5)  # a constant, and an operand that is never negative
