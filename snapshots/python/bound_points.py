"""bound_points(points: float32[:, 2], boxes: float32[:, 2, 2], paths: float32[:, 2]),
normalised by polykern from small_arrays.py.

Assumes points.shape[1] == 2, boxes.shape[1] == 2, boxes.shape[2] == 2 and paths.shape[1] == 2.
"""

import numpy as np
import polykern as pk
from typing import NamedTuple
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D

float32x2 = np.ndarray


class Pair(NamedTuple):
    f0: float32
    f1: float32


class Pair_(NamedTuple):
    f0: Pair
    f1: Pair


def minimum_float32(a: float32, b: float32) -> float32:
    """The smaller, or NaN if either is."""
    return a if a < b or np.isnan(a) else b


def minimum_float32x2(a: float32x2, b: float32x2) -> float32x2:
    return np.array([minimum_float32(a[0], b[0]), minimum_float32(a[1], b[1])], float32)


def maximum_float32(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def maximum_float32x2(a: float32x2, b: float32x2) -> float32x2:
    return np.array([maximum_float32(a[0], b[0]), maximum_float32(a[1], b[1])], float32)


def enclosing(
    a_0: float32x2, a_1: float32x2, b_0: float32x2, b_1: float32x2
) -> tuple[float32x2, float32x2]:
    return minimum_float32x2(a_0, b_0), maximum_float32x2(a_1, b_1)


def subgroup_reduce(
    v_0_0: float32,
    v_0_1: float32,
    v_1_0: float32,
    v_1_1: float32,
    subgroup_size: int32,
    lane_id: int32,
) -> tuple[float32, float32, float32, float32]:
    """Combines every lane's v, in order."""
    delta: int32 = 1
    while delta < subgroup_size:
        right_0_0: float32 = pk.shuffle_down(v_0_0, delta)
        right_0_1: float32 = pk.shuffle_down(v_0_1, delta)
        right_1_0: float32 = pk.shuffle_down(v_1_0, delta)
        right_1_1: float32 = pk.shuffle_down(v_1_1, delta)
        if lane_id + delta < subgroup_size:
            enclosing_result_0: float32x2
            enclosing_result_1: float32x2
            enclosing_result_0, enclosing_result_1 = enclosing(
                np.array([v_0_0, v_0_1], float32),
                np.array([v_1_0, v_1_1], float32),
                np.array([right_0_0, right_0_1], float32),
                np.array([right_1_0, right_1_1], float32),
            )
            v_0_0 = enclosing_result_0[0]
            v_0_1 = enclosing_result_0[1]
            v_1_0 = enclosing_result_1[0]
            v_1_1 = enclosing_result_1[1]
        delta *= 2
    shuffled: float32 = pk.shuffle(v_0_0, 0)
    shuffled_2: float32 = pk.shuffle(v_0_1, 0)
    shuffled_3: float32 = pk.shuffle(v_1_0, 0)
    shuffled_4: float32 = pk.shuffle(v_1_1, 0)
    return shuffled, shuffled_2, shuffled_3, shuffled_4


def group_reduce(
    v_0_0: float32,
    v_0_1: float32,
    v_1_0: float32,
    v_1_1: float32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[Pair_],
    subgroup_id: int32,
) -> tuple[float32, float32, float32, float32]:
    """Combines every work-item's v."""
    v_0_0, v_0_1, v_1_0, v_1_1 = subgroup_reduce(v_0_0, v_0_1, v_1_0, v_1_1, subgroup_size, lane_id)
    if lane_id == 0:
        subtotals[subgroup_id] = Pair_(Pair(v_0_0, v_0_1), Pair(v_1_0, v_1_1))
    pk.barrier()
    v_0_0 = subtotals[0].f0.f0
    v_0_1 = subtotals[0].f0.f1
    v_1_0 = subtotals[0].f1.f0
    v_1_1 = subtotals[0].f1.f1
    for k in range(1, 64 // subgroup_size):
        enclosing_result_0: float32x2
        enclosing_result_1: float32x2
        enclosing_result_0, enclosing_result_1 = enclosing(
            np.array([v_0_0, v_0_1], float32),
            np.array([v_1_0, v_1_1], float32),
            np.array([subtotals[k].f0.f0, subtotals[k].f0.f1], float32),
            np.array([subtotals[k].f1.f0, subtotals[k].f1.f1], float32),
        )
        v_0_0 = enclosing_result_0[0]
        v_0_1 = enclosing_result_0[1]
        v_1_0 = enclosing_result_1[0]
        v_1_1 = enclosing_result_1[1]
    pk.barrier()
    return v_0_0, v_0_1, v_1_0, v_1_1


def group_broadcast(
    v_0: float32, v_1: float32, linear_id: int32, chosen: SharedPointer[Pair], local_id: int32
) -> tuple[float32, float32]:
    """The v of one work-item."""
    if local_id == linear_id:
        chosen[0] = Pair(v_0, v_1)
    pk.barrier()
    v_0 = chosen[0].f0
    v_1 = chosen[0].f1
    pk.barrier()
    return v_0, v_1


def subgroup_scan(
    v_0: float32, v_1: float32, subgroup_size: int32, lane_id: int32
) -> tuple[float32, float32]:
    """Combines the v of each lane up to this one."""
    delta: int32 = 1
    while delta < subgroup_size:
        left_0: float32 = pk.shuffle_up(v_0, delta)
        left_1: float32 = pk.shuffle_up(v_1, delta)
        if lane_id >= delta:
            value: float32x2 = np.array([left_0, left_1], float32) + np.array([v_0, v_1], float32)
            v_0 = value[0]
            v_1 = value[1]
        delta *= 2
    return v_0, v_1


def group_exclusive_scan(
    v_0: float32,
    v_1: float32,
    init_0: float32,
    init_1: float32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[Pair],
    subgroup_id: int32,
) -> tuple[float32, float32]:
    """Combines init and the v of each work-item before this one."""
    v_0, v_1 = subgroup_scan(v_0, v_1, subgroup_size, lane_id)
    if lane_id == subgroup_size - 1:
        subtotals[subgroup_id] = Pair(v_0, v_1)
    pk.barrier()
    for k in range(64 // subgroup_size - 1):
        if k < subgroup_id:
            value: float32x2 = np.array([init_0, init_1], float32) + np.array(
                [subtotals[k].f0, subtotals[k].f1], float32
            )
            init_0 = value[0]
            init_1 = value[1]
    pk.barrier()
    left_0: float32 = pk.shuffle_up(v_0, 1)
    left_1: float32 = pk.shuffle_up(v_1, 1)
    chosen_0: float32
    chosen_1: float32
    if lane_id > 0:
        value: float32x2 = np.array([init_0, init_1], float32) + np.array([left_0, left_1], float32)
        chosen_0 = value[0]
        chosen_1 = value[1]
    else:
        chosen_0 = init_0
        chosen_1 = init_1
    return chosen_0, chosen_1


@pk.kernel(group_size=(64,))
def bound_points(
    points: ConstPointer[float32], boxes: Pointer[float32], paths: Pointer[float32]
) -> None:
    """Arrays pass between work-items whole."""
    p: int32 = pk.global_id(0)
    subtotals = pk.shared(8, Pair_)
    reduced_0_0: float32
    reduced_0_1: float32
    reduced_1_0: float32
    reduced_1_1: float32
    reduced_0_0, reduced_0_1, reduced_1_0, reduced_1_1 = group_reduce(
        points[p * 2],
        points[p * 2 + 1],
        points[p * 2],
        points[p * 2 + 1],
        pk.subgroup_size(),
        pk.lane_id(),
        subtotals,
        pk.subgroup_id(),
    )
    box_0: float32x2 = np.array([reduced_0_0, reduced_0_1], float32)
    box_1: float32x2 = np.array([reduced_1_0, reduced_1_1], float32)
    chosen = pk.shared(1, Pair)
    broadcast_0: float32
    broadcast_1: float32
    broadcast_0, broadcast_1 = group_broadcast(
        points[p * 2], points[p * 2 + 1], 0, chosen, pk.local_id(0)
    )
    start: float32x2 = np.array([broadcast_0, broadcast_1], float32)
    subtotals_2 = pk.shared(8, Pair)
    value: float32x2 = np.array([points[p * 2], points[p * 2 + 1]], float32) - start
    scanned_0: float32
    scanned_1: float32
    scanned_0, scanned_1 = group_exclusive_scan(
        value[0],
        value[1],
        0.0,
        0.0,
        pk.subgroup_size(),
        pk.lane_id(),
        subtotals_2,
        pk.subgroup_id(),
    )
    paths[p * 2] = scanned_0
    paths[p * 2 + 1] = scanned_1
    if pk.local_id(0) == 0:
        boxes[pk.group_id(0) * 4] = box_0[0]
        boxes[pk.group_id(0) * 4 + 1] = box_0[1]
        boxes[pk.group_id(0) * 4 + 2] = box_1[0]
        boxes[pk.group_id(0) * 4 + 3] = box_1[1]
