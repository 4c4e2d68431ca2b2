"""binary_search(haystack: int32[:], needles: int32[:], positions: int32[:]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def binary_search(
    haystack: ConstPointer[int32],
    haystack_shape0: int32,
    needles: ConstPointer[int32],
    positions: Pointer[int32],
) -> None:
    """Find each needle in a sorted array, or give -1."""
    i: int32 = pk.global_id(0)
    lo: int32 = 0
    hi: int32 = haystack_shape0
    while lo < hi:
        middle: int32 = (lo + hi) // 2
        if haystack[middle] < needles[i]:
            lo = middle + 1
        elif haystack[middle] > needles[i]:
            hi = middle
        else:
            positions[i] = middle
            return
    positions[i] = -1
