"""special_values(x: float32[:], y: float32[:], real: float32[:, :, :], flags: bool[:, :, :]),
normalised by polykern from mathematics.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def minimum(a: float32, b: float32) -> float32:
    """The smaller, or NaN if either is."""
    return a if a < b or np.isnan(a) else b


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


@pk.kernel
def special_values(
    x: ConstPointer[float32],
    y: ConstPointer[float32],
    real: Pointer[float32],
    real_shape1: int32,
    real_shape2: int32,
    flags: Pointer[bool],
    flags_shape1: int32,
    flags_shape2: int32,
) -> None:
    """NaN and the infinities behave as they do in NumPy."""
    i: int32 = pk.global_id(0)
    j: int32 = pk.global_id(1)
    a: float32 = x[i]
    b: float32 = y[j]
    real[i * real_shape2 + j] = minimum(a, b)  # keeps a NaN
    real[(real_shape1 + i) * real_shape2 + j] = maximum(a, b)
    real[(2 * real_shape1 + i) * real_shape2 + j] = np.fmin(a, b)  # ignores one
    real[(3 * real_shape1 + i) * real_shape2 + j] = np.sqrt(a) + np.log(b)
    real[(4 * real_shape1 + i) * real_shape2 + j] = a / b if np.isfinite(a) else math.nan
    flags[i * flags_shape2 + j] = np.isnan(a) or np.isinf(b)
    flags[(flags_shape1 + i) * flags_shape2 + j] = not a < b
    flags[(2 * flags_shape1 + i) * flags_shape2 + j] = a != b
