"""standardise_rows(a: float32[:, :], weight: float32[:], out: float32[:, :]),
normalised by polykern from arrays.py.

Assumes a.shape[1] <= 4096, out.shape[1] <= 4096, a.shape[1] == out.shape[1] and
    a.shape[1] == len(weight).
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def standardise_rows(
    a: Pointer[float32],
    a_shape1: int32,
    weight: ConstPointer[float32],
    out: Pointer[float32],
    out_shape1: int32,
) -> None:
    """Rows of any length as operands, and as a target that its right side overlaps."""
    i: int32 = pk.global_id(0)
    total: float32 = 0.0
    for k in range(a_shape1):
        total += a[i * a_shape1 + k]
    value: float32 = total / float32(a_shape1)
    for k in range(out_shape1):
        out[i * out_shape1 + k] = (a[i * a_shape1 + k] - value) * weight[k]
    total_2: float32 = 0.0
    for k in range(out_shape1):
        total_2 += out[i * out_shape1 + k] * out[i * out_shape1 + k]
    value_2: float32 = np.sqrt(total_2)
    for k in range(out_shape1):
        out[i * out_shape1 + k] /= value_2
    for k in range(max(a_shape1 - 1, 0) - 1, -1, -1):
        a[i * a_shape1 + 1 + k] = a[i * a_shape1 + k]
