"""half_arithmetic(x: bfloat16[:], y: bfloat16[:], gain: float, out: bfloat16[:, :]),
normalised by polykern from halves.py.
"""

import numpy as np
import polykern as pk
from ml_dtypes import bfloat16
from numpy import float32, int32, uint16

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def float_floor_mod(a: float32, b: float32) -> float32:
    """Python's a % b, which has the sign of b."""
    rest: float32 = np.fmod(a, b)
    if rest == 0.0:
        return np.copysign(0.0, b)
    return rest + b if (rest < 0.0) != (b < 0.0) else rest


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def next_after(x: bfloat16, y: bfloat16) -> bfloat16:
    """The float next to x on the way to y, for up to 32 bits."""
    if np.isnan(float32(x)) or np.isnan(float32(y)):
        return x + y
    if x == y:
        return y
    if x == 0:
        return bfloat16(np.copysign(float32(pk.bitcast(1, bfloat16)), float32(y)))
    bits: uint16 = pk.bitcast(x, uint16)
    return pk.bitcast(bits + 1 if (x < y) == (x > 0) else bits - 1, bfloat16)


@pk.kernel
def half_arithmetic(
    x: ConstPointer[bfloat16],
    y: ConstPointer[bfloat16],
    gain_bf16: bfloat16,
    out: Pointer[bfloat16],
    out_shape1: int32,
) -> None:
    """Each row is rounded after every operation."""
    i: int32 = pk.global_id(0)
    a: bfloat16 = x[i]
    b: bfloat16 = y[i]
    out[i] = a + b - a
    out[out_shape1 + i] = -a * gain_bf16 / b
    out[2 * out_shape1 + i] = a if a < b else 0.100098
    out[3 * out_shape1 + i] = bfloat16(
        float_floor_mod(
            float32(bfloat16(maximum(float32(bfloat16(np.fabs(float32(a)))), float32(b)))), 0.75
        )
    )
    out[4 * out_shape1 + i] = next_after(a, b)
    out[5 * out_shape1 + i] = bfloat16(i)
