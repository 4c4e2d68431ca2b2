"""stage_rows(x: uint16[:, :], out: uint16[:, :]), normalised by polykern from tuned.py."""

import numpy as np
import polykern as pk
from numpy import int32, uint16

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = ConstSharedPointer = Pointer = SharedPointer = pk.Array1D


def load4_global(source: ConstPointer[uint16]) -> tuple[uint16, uint16, uint16, uint16]:
    return source[0], source[1], source[2], source[3]


def load2_global(source: ConstPointer[uint16]) -> tuple[uint16, uint16]:
    return source[0], source[1]


def store4_shared(
    target: SharedPointer[uint16], v_0: uint16, v_1: uint16, v_2: uint16, v_3: uint16
) -> None:
    for k in pk.unroll(range(4)):
        target[k] = np.array([v_0, v_1, v_2, v_3], uint16)[k]


def store2_shared(target: SharedPointer[uint16], v_0: uint16, v_1: uint16) -> None:
    for k in pk.unroll(range(2)):
        target[k] = np.array([v_0, v_1], uint16)[k]


def load4_shared(source: ConstSharedPointer[uint16]) -> tuple[uint16, uint16, uint16, uint16]:
    return source[0], source[1], source[2], source[3]


def load2_shared(source: ConstSharedPointer[uint16]) -> tuple[uint16, uint16]:
    return source[0], source[1]


def store4_global(
    target: Pointer[uint16], v_0: uint16, v_1: uint16, v_2: uint16, v_3: uint16
) -> None:
    for k in pk.unroll(range(4)):
        target[k] = np.array([v_0, v_1, v_2, v_3], uint16)[k]


def store2_global(target: Pointer[uint16], v_0: uint16, v_1: uint16) -> None:
    for k in pk.unroll(range(2)):
        target[k] = np.array([v_0, v_1], uint16)[k]


@pk.kernel(group_size=(32,))
def stage_rows(
    x: ConstPointer[uint16], x_shape1: int32, out: Pointer[uint16], out_shape1: int32
) -> None:
    """Seven values of each row pass through shared memory to the next work-item."""
    tile = pk.shared((32, 8), uint16)
    lid: int32 = pk.local_id(0)
    x_view: ConstPointer[uint16] = x[pk.global_id(0) * x_shape1 :]
    loaded_0: uint16
    loaded_1: uint16
    loaded_2: uint16
    loaded_3: uint16
    loaded_0, loaded_1, loaded_2, loaded_3 = load4_global(x_view[2:])
    loaded_0_2: uint16
    loaded_1_2: uint16
    loaded_0_2, loaded_1_2 = load2_global(x_view[6:])
    tile_view: SharedPointer[uint16] = tile.ravel()[lid * 8 :]
    value: uint16 = x_view[8]
    store4_shared(tile_view, loaded_0, loaded_1, loaded_2, loaded_3)
    store2_shared(tile_view[4:], loaded_0_2, loaded_1_2)
    tile_view[6] = value
    pk.barrier()
    tile_view_2: ConstSharedPointer[uint16] = tile.ravel()[(lid + 1) % 32 * 8 :]
    loaded_0_3: uint16
    loaded_1_3: uint16
    loaded_2_2: uint16
    loaded_3_2: uint16
    loaded_0_3, loaded_1_3, loaded_2_2, loaded_3_2 = load4_shared(tile_view_2)
    loaded_0_4: uint16
    loaded_1_4: uint16
    loaded_0_4, loaded_1_4 = load2_shared(tile_view_2[4:])
    out_view: Pointer[uint16] = out[pk.global_id(0) * out_shape1 :]
    value_2: uint16 = tile_view_2[6]
    store4_global(out_view[out_shape1 - 7 :], loaded_0_3, loaded_1_3, loaded_2_2, loaded_3_2)
    store2_global(out_view[out_shape1 - 3 :], loaded_0_4, loaded_1_4)
    out_view[out_shape1 - 1] = value_2
