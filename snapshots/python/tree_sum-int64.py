"""tree_sum(x: int64[:], partial_sums: int64[:]), normalised by polykern from cooperative.py."""

import polykern as pk
from numpy import int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(256,))
def tree_sum(x: ConstPointer[int64], x_shape0: int32, partial_sums: Pointer[int64]) -> None:
    """Each group adds up its share of `x`, halving the active work-items each round."""
    sums = pk.shared(256, int64)
    lid: int32 = pk.local_id(0)
    total: int64 = 0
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
