"""blend(weight: float32, a: float32[::, :], b: float32[::, ::]),
normalised by polykern from arrays.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def blend(
    weight: float32,
    a: Pointer[float32],
    a_stride0: int32,
    b: ConstPointer[float32],
    b_stride0: int32,
    b_stride1: int32,
) -> None:
    """Move `a` towards `b` by `weight`."""
    i: int32 = pk.global_id(0)
    j: int32 = pk.global_id(1)
    a[i * a_stride0 + j] += weight * (b[i * b_stride0 + j * b_stride1] - a[i * a_stride0 + j])
