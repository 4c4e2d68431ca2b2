"""weigh_until_large(x: float32[:, :], totals: float32[:], stops: int32[:]),
normalised by polykern from tuned.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def weigh_until_large(
    x: ConstPointer[float32], x_shape1: int32, totals: Pointer[float32], stops: Pointer[int32]
) -> None:
    """Skips negative values, and stops at a large one."""
    i: int32 = pk.global_id(0)
    total: float32 = 0.0
    k: int32
    while True:
        k = 0
        if not x[i * x_shape1] < 0.0:
            if x[i * x_shape1] > 0.7:
                break
            total += 0.5 * x[i * x_shape1]
        k = 1
        if not x[i * x_shape1 + 1] < 0.0:
            if x[i * x_shape1 + 1] > 0.7:
                break
            total += 2.0 * x[i * x_shape1 + 1]
        k = 2
        if not x[i * x_shape1 + 2] < 0.0:
            if x[i * x_shape1 + 2] > 0.7:
                break
            total -= 1.5 * x[i * x_shape1 + 2]
        k = 3
        if not x[i * x_shape1 + 3] < 0.0:
            if x[i * x_shape1 + 3] > 0.7:
                break
            total += 4.0 * x[i * x_shape1 + 3]
        break
    totals[i] = total
    stops[i] = k
