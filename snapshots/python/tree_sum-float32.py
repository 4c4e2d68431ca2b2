"""tree_sum(x: float32[:], partial_sums: float32[:]), normalised by polykern from cooperative.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(256,))
def tree_sum(x: ConstPointer[float32], x_shape0: int32, partial_sums: Pointer[float32]) -> None:
    """Each group adds up its share of `x`, halving the active work-items each round."""
    sums = pk.shared(256, float32)
    lid: int32 = pk.local_id(0)
    total: float32 = 0.0
    for i in range(pk.global_id(0), x_shape0, pk.global_size(0)):
        total += x[i]
    sums[lid] = total
    stride: int32 = 128
    while stride > 0:
        pk.barrier()
        if lid < stride:
            sums[lid] += sums[lid + stride]
        stride //= 2
    if lid == 0:
        partial_sums[pk.group_id(0)] = sums[0]
