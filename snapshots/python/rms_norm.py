"""rms_norm(x: bfloat16[:, :], weights: float16[:], out: float16[:, :]),
normalised by polykern from halves.py.
"""

import numpy as np
import polykern as pk
from ml_dtypes import bfloat16
from numpy import float16, float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def rms_norm(
    x: ConstPointer[bfloat16],
    x_shape1: int32,
    weights: ConstPointer[float16],
    out: Pointer[float16],
    out_shape1: int32,
) -> None:
    """Scales each row to a root mean square of 1, with the sum kept in float32."""
    i: int32 = pk.global_id(0)
    total: float32 = 0.0
    x_view: ConstPointer[bfloat16] = x[i * x_shape1 :]
    for v_index in range(x_shape1):
        v: bfloat16 = x_view[v_index]
        total += float32(v) * float32(v)
    scale: float32 = 1.0 / np.sqrt(total / float32(x_shape1) + 1e-05)
    for j in range(x_shape1):
        out[i * out_shape1 + j] = float16(
            float32(x[i * x_shape1 + j]) * float32(weights[j]) * scale
        )
