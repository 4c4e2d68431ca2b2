"""floor_division(a: float32[:], b: float32[:], out: float32[:, :]),
normalised by polykern from arithmetic.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def float_floor_mod(a: float32, b: float32) -> float32:
    """Python's a % b, which has the sign of b."""
    rest: float32 = np.fmod(a, b)
    if rest == 0.0:
        return np.copysign(0.0, b)
    return rest + b if (rest < 0.0) != (b < 0.0) else rest


def float_floor_div(a: float32, b: float32) -> float32:
    """Python's a // b, which agrees with its a % b."""
    if b == 0.0:
        return a / b
    rest: float32 = np.fmod(a, b)
    quotient: float32 = (a - rest) / b
    if rest != 0.0 and (rest < 0.0) != (b < 0.0):
        quotient -= 1.0
    if quotient == 0.0:
        return np.copysign(0.0, a / b)
    whole: float32 = np.floor(quotient)
    return whole + 1.0 if quotient - whole > 0.5 else whole


@pk.kernel
def floor_division(
    a: ConstPointer[float32], b: ConstPointer[float32], out: Pointer[float32], out_shape1: int32
) -> None:
    """The quotient rounds down, and the remainder has the divisor's sign."""
    i: int32 = pk.global_id(0)
    next: float32 = float_floor_mod(a[i], b[i])
    out[i] = float_floor_div(a[i], b[i])
    out[out_shape1 + i] = next
    out[2 * out_shape1 + i] = float_floor_div(a[i], 4.0)
    out[3 * out_shape1 + i] = float_floor_mod(a[i], -3.0)
    out[4 * out_shape1 + i] = float32(
        -4 + i % 5
    )  # a constant, and an operand that is never negative
