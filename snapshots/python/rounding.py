"""rounding(x: float32[:], whole: int32[:, :], real: float32[:, :]),
normalised by polykern from mathematics.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import float32, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def ceil_div(a: int64, b: int32) -> int64:
    """a / b, rounded up."""
    quotient: int64 = math.trunc(a / int64(b))
    return quotient + 1 if np.fmod(a, int64(b)) != 0 and (a < 0) == (b < 0) else quotient


def sign_(x: float32) -> float32:
    """1, -1 or 0; NaN stays NaN."""
    return 1.0 if x > 0.0 else -1.0 if x < 0.0 else np.fabs(x)


@pk.kernel
def rounding(
    x: ConstPointer[float32],
    whole: Pointer[int32],
    whole_shape1: int32,
    real: Pointer[float32],
    real_shape1: int32,
) -> None:
    """Those of `math` give integers and NumPy's give floats."""
    i: int32 = pk.global_id(0)
    v: float32 = x[i]
    whole[i] = int32(int64(np.floor(v)) >> 1)
    whole[whole_shape1 + i] = int32(np.ceil(v))
    whole[2 * whole_shape1 + i] = int32(np.rint(v))  # halves go to the even side
    whole[3 * whole_shape1 + i] = int32(v)
    whole[4 * whole_shape1 + i] = int32(ceil_div(int64(v), 3))
    real[i] = np.floor(v) / 2.0 + np.ceil(v)
    real[real_shape1 + i] = np.rint(v) + np.trunc(v)
    real[2 * real_shape1 + i] = np.fmod(v, 1.5)
    real[3 * real_shape1 + i] = np.copysign(2.0, v) + sign_(v)
    real[4 * real_shape1 + i] = np.ldexp(np.fabs(v), i % 5)
