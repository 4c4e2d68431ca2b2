"""running_sums(x: int32[:, :], inclusive: int32[:, :], exclusive: int32[:, :]),
normalised by polykern from collectives.py.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


def subgroup_scan_add(v: int32, subgroup_size: int32, lane_id: int32) -> int32:
    """Combines the v of each lane up to this one."""
    delta: int32 = 1
    while delta < subgroup_size:
        left: int32 = pk.shuffle_up(v, delta)
        if lane_id >= delta:
            v = left + v
        delta *= 2
    return v


def group_scan_add(
    v: int32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[int32],
    subgroup_id: int32,
) -> int32:
    """Combines the v of each work-item up to this one."""
    v = subgroup_scan_add(v, subgroup_size, lane_id)
    if lane_id == subgroup_size - 1:
        subtotals[subgroup_id] = v
    pk.barrier()
    for k in range(69 // subgroup_size - 1, -1, -1):
        if k < subgroup_id:
            v = subtotals[k] + v
    pk.barrier()
    return v


def group_exclusive_scan_add(
    v: int32,
    init: int32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[int32],
    subgroup_id: int32,
) -> int32:
    """Combines init and the v of each work-item before this one."""
    v = subgroup_scan_add(v, subgroup_size, lane_id)
    if lane_id == subgroup_size - 1:
        subtotals[subgroup_id] = v
    pk.barrier()
    for k in range(69 // subgroup_size):
        if k < subgroup_id:
            init += subtotals[k]
    pk.barrier()
    left: int32 = pk.shuffle_up(v, 1)
    return init + left if lane_id > 0 else init


def group_broadcast(
    v: int32, linear_id: int32, chosen: SharedPointer[int32], local_id: int32
) -> int32:
    """The v of one work-item."""
    if local_id == linear_id:
        chosen[0] = v
    pk.barrier()
    v = chosen[0]
    pk.barrier()
    return v


@pk.kernel(group_size=(70,))
def running_sums(
    x: ConstPointer[int32],
    x_shape1: int32,
    inclusive: Pointer[int32],
    inclusive_shape1: int32,
    exclusive: Pointer[int32],
    exclusive_shape1: int32,
) -> None:
    """Scans a row a chunk at a time, so each collective is reached again and again."""
    row: int32 = pk.group_id(0)
    lid: int32 = pk.local_id(0)
    carry: int32 = 1000
    subtotals = pk.shared(9, int32)
    chosen = pk.shared(1, int32)
    for start in range(0, x_shape1, 70):
        j: int32 = start + lid
        v: int32 = x[row * x_shape1 + j] if j < x_shape1 else 0
        scanned: int32 = group_scan_add(
            v, pk.subgroup_size(), pk.lane_id(), subtotals, pk.subgroup_id()
        )
        upto: int32 = carry + scanned
        before: int32 = group_exclusive_scan_add(
            v, carry, pk.subgroup_size(), pk.lane_id(), subtotals, pk.subgroup_id()
        )
        if j < x_shape1:
            inclusive[row * inclusive_shape1 + j] = upto
            exclusive[row * exclusive_shape1 + j] = before
        carry = group_broadcast(upto, 69, chosen, pk.local_id(0))
