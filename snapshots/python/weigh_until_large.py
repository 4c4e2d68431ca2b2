"""weigh_until_large(x: float32[:, :], totals: float32[:], stops: int32[:]),
normalised by polykern from tuned.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

WEIGHTS: tuple[float32, ...] = (0.5, 2.0, -1.5, 4.0)


@pk.kernel
def weigh_until_large(
    x: ConstPointer[float32], x_shape1: int32, totals: Pointer[float32], stops: Pointer[int32]
) -> None:
    """Skips negative values, and stops at a large one."""
    i: int32 = pk.global_id(0)
    total: float32 = 0.0
    k: int32 = 0
    for k_index in pk.unroll(range(4)):
        k = k_index
        if x[i * x_shape1 + k] < 0.0:
            continue
        if x[i * x_shape1 + k] > 0.7:
            break
        total += WEIGHTS[k] * x[i * x_shape1 + k]
    totals[i] = total
    stops[i] = k
