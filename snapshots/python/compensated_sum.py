"""compensated_sum(x: float32[:, :], sums: float32[:]),
normalised by polykern from arithmetic.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def compensated_sum(x: ConstPointer[float32], x_shape1: int32, sums: Pointer[float32]) -> None:
    """Kahan's sum, which a compiler that reassociates would turn into a plain one."""
    i: int32 = pk.global_id(0)
    total: float32 = 0.0
    lost: float32 = 0.0
    x_view: ConstPointer[float32] = x[i * x_shape1 :]
    for value_index in range(x_shape1):
        value: float32 = x_view[value_index]
        corrected: float32 = value - lost
        following: float32 = total + corrected
        lost = following - total - corrected
        total = following
    sums[i] = total
