"""subgroup_totals(x: uint32[:], out: uint32[:, :]), normalised by polykern from collectives.py."""

import polykern as pk
from numpy import int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def subgroup_reduce_add(
    v: uint32, subgroup_size: int32, subgroup_id: int32, lane_id: int32
) -> uint32:
    """Combines every lane's v, in order."""
    lanes: int32 = min(subgroup_size, 75 - subgroup_id * subgroup_size)
    delta: int32 = 1
    while delta < subgroup_size:
        right: uint32 = pk.shuffle_down(v, delta)
        if lane_id + delta < lanes:
            v += right
        delta *= 2
    shuffled: uint32 = pk.shuffle(v, 0)
    return shuffled


def compose(f_0: uint32, f_1: uint32, g_0: uint32, g_1: uint32) -> tuple[uint32, uint32]:
    """The map `x -> scale * x + shift` that does f, then g. The order matters."""
    return f_0 * g_0, f_1 * g_0 + g_1


def subgroup_reduce_compose(
    v_0: uint32, v_1: uint32, subgroup_size: int32, subgroup_id: int32, lane_id: int32
) -> uint32:
    """Combines every lane's v, in order."""
    lanes: int32 = min(subgroup_size, 75 - subgroup_id * subgroup_size)
    delta: int32 = 1
    while delta < subgroup_size:
        right_0: uint32 = pk.shuffle_down(v_0, delta)
        right_1: uint32 = pk.shuffle_down(v_1, delta)
        if lane_id + delta < lanes:
            v_0, v_1 = compose(v_0, v_1, right_0, right_1)
        delta *= 2
    shuffled: uint32 = pk.shuffle(v_1, 0)
    return shuffled


def subgroup_scan_max(v: uint32, subgroup_size: int32, lane_id: int32) -> uint32:
    """Combines the v of each lane up to this one."""
    delta: int32 = 1
    while delta < subgroup_size:
        left: uint32 = pk.shuffle_up(v, delta)
        if lane_id >= delta:
            v = max(left, v)
        delta *= 2
    return v


def subgroup_scan_xor(v: uint32, subgroup_size: int32, lane_id: int32) -> uint32:
    """Combines the v of each lane up to this one."""
    delta: int32 = 1
    while delta < subgroup_size:
        left: uint32 = pk.shuffle_up(v, delta)
        if lane_id >= delta:
            v = left ^ v
        delta *= 2
    return v


def subgroup_exclusive_scan_xor(
    v: uint32, init: uint32, subgroup_size: int32, lane_id: int32
) -> uint32:
    """Combines init and the v of each lane before this one."""
    scanned: uint32 = subgroup_scan_xor(v, subgroup_size, lane_id)
    left: uint32 = pk.shuffle_up(scanned, 1)
    return init ^ left if lane_id > 0 else init


@pk.kernel(group_size=(75,))
def subgroup_totals(x: ConstPointer[uint32], out: Pointer[uint32], out_shape1: int32) -> None:
    i: int32 = pk.global_id(0)
    v: uint32 = x[i]
    reduced: uint32 = subgroup_reduce_add(v, pk.subgroup_size(), pk.subgroup_id(), pk.lane_id())
    out[i] = reduced
    reduced_1: uint32 = subgroup_reduce_compose(
        v | 1, v, pk.subgroup_size(), pk.subgroup_id(), pk.lane_id()
    )
    out[out_shape1 + i] = reduced_1
    scanned: uint32 = subgroup_scan_max(v, pk.subgroup_size(), pk.lane_id())
    out[2 * out_shape1 + i] = scanned
    scanned_2: uint32 = subgroup_exclusive_scan_xor(v, 7, pk.subgroup_size(), pk.lane_id())
    out[3 * out_shape1 + i] = scanned_2
