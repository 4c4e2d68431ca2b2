"""compose_maps(scale: uint32[:, :], shift: uint32[:, :], out: uint32[:, :, :]),
normalised by polykern from collectives.py.
"""

import polykern as pk
from typing import NamedTuple
from numpy import int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


class Pair(NamedTuple):
    f0: uint32
    f1: uint32


def compose(f_0: uint32, f_1: uint32, g_0: uint32, g_1: uint32) -> tuple[uint32, uint32]:
    """The map `x -> scale * x + shift` that does f, then g. The order matters."""
    return f_0 * g_0, f_1 * g_0 + g_1


def subgroup_reduce_compose(
    v_0: uint32, v_1: uint32, subgroup_size: int32, subgroup_id: int32, lane_id: int32
) -> tuple[uint32, uint32]:
    """Combines every lane's v, in order."""
    lanes: int32 = min(subgroup_size, 70 - subgroup_id * subgroup_size)
    delta: int32 = 1
    while delta < subgroup_size:
        right_0: uint32 = pk.shuffle_down(v_0, delta)
        right_1: uint32 = pk.shuffle_down(v_1, delta)
        if lane_id + delta < lanes:
            v_0, v_1 = compose(v_0, v_1, right_0, right_1)
        delta *= 2
    shuffled: uint32 = pk.shuffle(v_0, 0)
    shuffled_2: uint32 = pk.shuffle(v_1, 0)
    return shuffled, shuffled_2


def group_reduce_compose(
    v_0: uint32,
    v_1: uint32,
    subgroup_size: int32,
    subgroup_id: int32,
    lane_id: int32,
    subtotals: SharedPointer[Pair],
) -> uint32:
    """Combines every work-item's v."""
    v_0, v_1 = subgroup_reduce_compose(v_0, v_1, subgroup_size, subgroup_id, lane_id)
    if lane_id == 0:
        subtotals[subgroup_id] = Pair(v_0, v_1)
    pk.barrier()
    v_0 = subtotals[0].f0
    v_1 = subtotals[0].f1
    for k in range(1, 69 // subgroup_size + 1):
        v_0, v_1 = compose(v_0, v_1, subtotals[k].f0, subtotals[k].f1)
    pk.barrier()
    return v_1


def subgroup_scan_compose(
    v_0: uint32, v_1: uint32, subgroup_size: int32, lane_id: int32
) -> tuple[uint32, uint32]:
    """Combines the v of each lane up to this one."""
    delta: int32 = 1
    while delta < subgroup_size:
        left_0: uint32 = pk.shuffle_up(v_0, delta)
        left_1: uint32 = pk.shuffle_up(v_1, delta)
        if lane_id >= delta:
            v_0, v_1 = compose(left_0, left_1, v_0, v_1)
        delta *= 2
    return v_0, v_1


def group_scan_compose(
    v_0: uint32,
    v_1: uint32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[Pair],
    subgroup_id: int32,
) -> uint32:
    """Combines the v of each work-item up to this one."""
    v_0, v_1 = subgroup_scan_compose(v_0, v_1, subgroup_size, lane_id)
    if lane_id == subgroup_size - 1:
        subtotals[subgroup_id] = Pair(v_0, v_1)
    pk.barrier()
    for k in range(69 // subgroup_size - 1, -1, -1):
        if k < subgroup_id:
            v_0, v_1 = compose(subtotals[k].f0, subtotals[k].f1, v_0, v_1)
    pk.barrier()
    return v_1


def group_exclusive_scan_compose(
    v_0: uint32,
    v_1: uint32,
    init_0: uint32,
    init_1: uint32,
    subgroup_size: int32,
    lane_id: int32,
    subtotals: SharedPointer[Pair],
    subgroup_id: int32,
) -> uint32:
    """Combines init and the v of each work-item before this one."""
    v_0, v_1 = subgroup_scan_compose(v_0, v_1, subgroup_size, lane_id)
    if lane_id == subgroup_size - 1:
        subtotals[subgroup_id] = Pair(v_0, v_1)
    pk.barrier()
    for k in range(69 // subgroup_size):
        if k < subgroup_id:
            init_0, init_1 = compose(init_0, init_1, subtotals[k].f0, subtotals[k].f1)
    pk.barrier()
    left_0: uint32 = pk.shuffle_up(v_0, 1)
    left_1: uint32 = pk.shuffle_up(v_1, 1)
    chosen_1: uint32
    if lane_id > 0:
        compose_result_0: uint32
        compose_result_0, chosen_1 = compose(init_0, init_1, left_0, left_1)
    else:
        chosen_1 = init_1
    return chosen_1


@pk.kernel(group_size=(5, 14))
def compose_maps(
    scale: ConstPointer[uint32],
    scale_shape1: int32,
    shift: ConstPointer[uint32],
    shift_shape1: int32,
    out: Pointer[uint32],
    out_shape1: int32,
    out_shape2: int32,
) -> None:
    g: int32 = pk.group_id(1)
    i: int32 = pk.local_id(0) * 14 + pk.local_id(1)
    f_0: uint32 = scale[g * scale_shape1 + i]
    f_1: uint32 = shift[g * shift_shape1 + i]
    subtotals = pk.shared(9, Pair)
    reduced_1: uint32 = group_reduce_compose(
        f_0, f_1, pk.subgroup_size(), pk.subgroup_id(), pk.lane_id(), subtotals
    )
    out[g * out_shape2 + i] = reduced_1
    scanned_1: uint32 = group_scan_compose(
        f_0, f_1, pk.subgroup_size(), pk.lane_id(), subtotals, pk.subgroup_id()
    )
    out[(out_shape1 + g) * out_shape2 + i] = scanned_1
    scanned_1_2: uint32 = group_exclusive_scan_compose(
        f_0, f_1, 3, 5, pk.subgroup_size(), pk.lane_id(), subtotals, pk.subgroup_id()
    )
    out[(2 * out_shape1 + g) * out_shape2 + i] = scanned_1_2
