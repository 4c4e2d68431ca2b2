"""best_in_group(x: float32[:], positions: int32[:], counts: int32[:]),
normalised by polykern from collectives.py.
"""

import polykern as pk
from typing import NamedTuple
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


class Best(NamedTuple):
    value: float32
    position: int32


def better(a: Best, b: Best) -> Best:
    return b if b.value > a.value else a


def subgroup_reduce_better(
    v: Best, subgroup_size: int32, subgroup_id: int32, lane_id: int32
) -> Best:
    """Combines every lane's v, in order."""
    lanes: int32 = min(subgroup_size, 96 - subgroup_id * subgroup_size)
    delta: int32 = 1
    while delta < subgroup_size:
        shuffled: float32 = pk.shuffle_down(v.value, delta)
        shuffled_2: int32 = pk.shuffle_down(v.position, delta)
        right: Best = Best(shuffled, shuffled_2)
        if lane_id + delta < lanes:
            v = better(v, right)
        delta *= 2
    shuffled: float32 = pk.shuffle(v.value, 0)
    shuffled_2: int32 = pk.shuffle(v.position, 0)
    return Best(shuffled, shuffled_2)


def group_reduce_better(
    v: Best,
    subgroup_size: int32,
    subgroup_id: int32,
    lane_id: int32,
    subtotals: SharedPointer[Best],
) -> Best:
    """Combines every work-item's v."""
    v = subgroup_reduce_better(v, subgroup_size, subgroup_id, lane_id)
    if lane_id == 0:
        subtotals[subgroup_id] = v
    pk.barrier()
    v = subtotals[0]
    for k in range(1, 95 // subgroup_size + 1):
        v = better(v, subtotals[k])
    pk.barrier()
    return v


def subgroup_reduce_add(
    v: int32, subgroup_size: int32, subgroup_id: int32, lane_id: int32
) -> int32:
    """Combines every lane's v, in order."""
    lanes: int32 = min(subgroup_size, 96 - subgroup_id * subgroup_size)
    delta: int32 = 1
    while delta < subgroup_size:
        right: int32 = pk.shuffle_down(v, delta)
        if lane_id + delta < lanes:
            v += right
        delta *= 2
    shuffled: int32 = pk.shuffle(v, 0)
    return shuffled


def group_reduce_add(
    v: int32,
    subgroup_size: int32,
    subgroup_id: int32,
    lane_id: int32,
    subtotals: SharedPointer[int32],
) -> int32:
    """Combines every work-item's v."""
    v = subgroup_reduce_add(v, subgroup_size, subgroup_id, lane_id)
    if lane_id == 0:
        subtotals[subgroup_id] = v
    pk.barrier()
    v = subtotals[0]
    for k in range(1, 95 // subgroup_size + 1):
        v += subtotals[k]
    pk.barrier()
    return v


@pk.kernel(group_size=(96,))
def best_in_group(
    x: ConstPointer[float32], positions: Pointer[int32], counts: Pointer[int32]
) -> None:
    """The first of the greatest values, and how many equal it."""
    i: int32 = pk.global_id(0)
    subtotals = pk.shared(12, Best)
    best: Best = group_reduce_better(
        Best(x[i], i), pk.subgroup_size(), pk.subgroup_id(), pk.lane_id(), subtotals
    )
    subtotals_2 = pk.shared(12, int32)
    count: int32 = group_reduce_add(
        int32(x[i] == best.value), pk.subgroup_size(), pk.subgroup_id(), pk.lane_id(), subtotals_2
    )
    if pk.local_id(0) == 0:
        positions[pk.group_id(0)] = best.position
        counts[pk.group_id(0)] = count
