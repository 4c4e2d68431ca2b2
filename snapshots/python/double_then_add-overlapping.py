"""double_then_add(source: float32[:], doubled: float32[:], total: float32[:]),
normalised by polykern from arrays.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def double_then_add(
    source: ConstPointer[float32], doubled: Pointer[float32], total: Pointer[float32]
) -> None:
    i: int32 = pk.global_id(0)
    doubled[i] = 2.0 * source[i]
    # If `doubled` is `source`, this reads the value that was just stored.
    total[i] += source[i]
