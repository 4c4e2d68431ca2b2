"""reserved_words(kernel: float32[:], texture: float32[:], half: float, out: float32[:]),
normalised by polykern from names.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

M_PI_: int32 = 3


def select_(this_: float32, new_: float32) -> float32:
    """Keeps its name, or one like it."""
    return this_ - new_


@pk.kernel
def reserved_words(
    kernel_2: ConstPointer[float32],
    texture: ConstPointer[float32],
    half_: float32,
    out: Pointer[float32],
    out_shape0_2: int32,
) -> None:
    threadIdx_: int32 = pk.global_id(0)
    double_: float32 = 2.0 * kernel_2[threadIdx_]
    local_: float32 = double_ + half_
    constant_: float32 = texture[threadIdx_]
    groesse: float32 = select_(local_, constant_)
    float4_: float32 = groesse * float32(M_PI_)
    sqrtf_2: float32 = np.sqrt(np.fabs(float4_))
    kernel_: int32 = 1
    out_shape0: int32 = out_shape0_2
    out[threadIdx_] = sqrtf_2 + float32(kernel_) + float32(out_shape0)
