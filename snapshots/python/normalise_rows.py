"""normalise_rows(x: float32[:, :], out: float32[:, :]),
normalised by polykern from collectives.py.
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


def subgroup_reduce_max(v: float32, subgroup_size: int32, lane_id: int32) -> float32:
    """Combines every lane's v, in order."""
    delta: int32 = 1
    while delta < subgroup_size:
        right: float32 = pk.shuffle_down(v, delta)
        if lane_id + delta < subgroup_size:
            v = maximum(v, right)
        delta *= 2
    shuffled: float32 = pk.shuffle(v, 0)
    return shuffled


def group_reduce_max(
    v: float32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[float32],
    subgroup_id: int32,
) -> float32:
    """Combines every work-item's v."""
    v = subgroup_reduce_max(v, subgroup_size, lane_id)
    if lane_id == 0:
        subtotals[subgroup_id] = v
    pk.barrier()
    v = subtotals[0]
    for k in range(1, 128 // subgroup_size):
        v = maximum(v, subtotals[k])
    pk.barrier()
    return v


def subgroup_reduce_add(v: float32, subgroup_size: int32) -> float32:
    """Combines every lane's v."""
    mask: int32 = subgroup_size >> 1
    while mask > 0:
        shuffled: float32 = pk.shuffle_xor(v, mask)
        v += shuffled
        mask >>= 1
    return v


def group_reduce_add(
    v: float32,
    subgroup_size: int32,
    subtotals: SharedPointer[float32],
    lane_id: int32,
    subgroup_id: int32,
) -> float32:
    """Combines every work-item's v."""
    v = subgroup_reduce_add(v, subgroup_size)
    if lane_id == 0:
        subtotals[subgroup_id] = v
    pk.barrier()
    v = subtotals[0]
    for k in range(1, 128 // subgroup_size):
        v += subtotals[k]
    pk.barrier()
    return v


@pk.kernel(group_size=(128,))
def normalise_rows(
    x: ConstPointer[float32], x_shape1: int32, out: Pointer[float32], out_shape1: int32
) -> None:
    """Softmax, with a group for each row."""
    row: ConstPointer[float32] = x[pk.group_id(0) * x_shape1 :]
    lid: int32 = pk.local_id(0)
    peak: float32 = -math.inf
    for j in range(lid, x_shape1, 128):
        peak = maximum(peak, row[j])
    subtotals = pk.shared(16, float32)
    peak = group_reduce_max(peak, pk.subgroup_size(), pk.lane_id(), subtotals, pk.subgroup_id())
    total: float32 = 0.0
    for j in range(lid, x_shape1, 128):
        total += np.exp(row[j] - peak)
    total = group_reduce_add(total, pk.subgroup_size(), subtotals, pk.lane_id(), pk.subgroup_id())
    for j in range(lid, x_shape1, 128):
        out[pk.group_id(0) * out_shape1 + j] = np.exp(row[j] - peak) / total
