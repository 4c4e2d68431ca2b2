"""reverse_fours(x: float32[::], out: float32[::]), normalised by polykern from tuned.py.

Assumes ndrange < 2**29.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def reverse_fours(
    x: ConstPointer[float32], x_stride0: int32, out: Pointer[float32], out_stride0: int32
) -> None:
    i: int32 = 4 * pk.global_id(0)
    value: float32 = x[(i + 3) * x_stride0]
    value_2: float32 = x[(i + 2) * x_stride0]
    value_3: float32 = x[(i + 1) * x_stride0]
    value_4: float32 = x[i * x_stride0]
    out[i * out_stride0] = value
    out[(i + 1) * out_stride0] = value_2
    out[(i + 2) * out_stride0] = value_3
    out[(i + 3) * out_stride0] = value_4
