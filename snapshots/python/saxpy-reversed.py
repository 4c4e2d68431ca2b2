"""saxpy(a: float32, x: float32[::], y: float32[::]), normalised by polykern from arrays.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def saxpy(
    a: float32, x: ConstPointer[float32], x_stride0: int32, y: Pointer[float32], y_stride0: int32
) -> None:
    i: int32 = pk.global_id(0)
    y[i * y_stride0] = a * x[i * x_stride0] + y[i * y_stride0]
