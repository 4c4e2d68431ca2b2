"""softmax(logits: float32[:, :], out: float32[:, :]),
normalised by polykern from cooperative.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def reduce_group(value: float32, scratch: SharedPointer[float32], lid: int32) -> float32:
    """Combine one value from each work-item. All of them get the result."""
    scratch[lid] = value
    pk.barrier()
    stride: int32 = 16
    while stride != 0:
        if lid < stride:
            scratch[lid] = maximum(scratch[lid], scratch[lid + stride])
        pk.barrier()
        stride >>= 1
    return scratch[0]


def reduce_group_add(value: float32, scratch: SharedPointer[float32], lid: int32) -> float32:
    """Combine one value from each work-item. All of them get the result."""
    scratch[lid] = value
    pk.barrier()
    stride: int32 = 16
    while stride != 0:
        if lid < stride:
            scratch[lid] += scratch[lid + stride]
        pk.barrier()
        stride >>= 1
    return scratch[0]


@pk.kernel(group_size=(32,))
def softmax(
    logits: ConstPointer[float32], logits_shape1: int32, out: Pointer[float32], out_shape1: int32
) -> None:
    """One group to a row."""
    row: ConstPointer[float32] = logits[pk.group_id(0) * logits_shape1 :]
    highest: float32 = -math.inf
    for j in range(pk.local_id(0), logits_shape1, 32):
        highest = maximum(highest, row[j])
    scratch = pk.shared(32, float32)
    highest = reduce_group(
        highest, scratch, pk.local_id(0)
    )  # subtracted below, so that exp cannot overflow
    total: float32 = 0.0
    for j in range(pk.local_id(0), logits_shape1, 32):
        total += np.exp(row[j] - highest)
    scratch_2 = pk.shared(32, float32)
    total = reduce_group_add(total, scratch_2, pk.local_id(0))
    for j in range(pk.local_id(0), logits_shape1, 32):
        out[pk.group_id(0) * out_shape1 + j] = np.exp(row[j] - highest) / total
