"""range_sums(starts: int32[:], stops: int32[:], steps: int32[:], sums: int32[:, :]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import int32, int64, uint64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def wrapping_add(a: int64, b: int64) -> int64:
    """a + b, which wraps past 64 bits."""
    return int64(uint64(a) + uint64(b))


def wrapping_mul(a: int64, b: int64) -> int64:
    """a * b, which wraps past 64 bits."""
    return int64(uint64(a) * uint64(b))


@pk.kernel
def range_sums(
    starts: ConstPointer[int32],
    stops: ConstPointer[int32],
    steps: ConstPointer[int32],
    sums: Pointer[int32],
    sums_shape1: int32,
) -> None:
    """Sum ranges whose direction is known only at run time."""
    i: int32 = pk.global_id(0)
    stop: int32 = stops[i]
    total: int64 = 0
    k_stop: int32 = stop
    k_step: int32 = steps[i]
    for k in range(int64(starts[i]), int64(k_stop), int64(k_step)):
        total += k
        k_2: int64 = k * 2  # neither assignment changes which values the range gives
        stop -= int32(k_2)
    for k in range(10, 0, -3):
        total = wrapping_add(wrapping_mul(2, total), int64(k))
    sums[i * sums_shape1] = int32(total)
    sums[i * sums_shape1 + 1] = stop
