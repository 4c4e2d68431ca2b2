"""periodic_gradient(field: float32[:, :, :], out: float32[:, :, :]),
normalised by polykern from arrays.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def floor_mod(a: int32, b: int32) -> int32:
    """Python's a % b, which has the sign of b."""
    rest: int32 = np.fmod(a, b)
    return rest + b if rest != 0 and (rest < 0) != (b < 0) else rest


@pk.kernel
def periodic_gradient(
    field: ConstPointer[float32],
    field_shape1: int32,
    field_shape2: int32,
    out: Pointer[float32],
    out_shape1: int32,
    out_shape2: int32,
) -> None:
    """The sum of the central differences along each axis of a periodic box."""
    z: int32 = pk.global_id(0)
    y: int32 = pk.global_id(1)
    x: int32 = pk.global_id(2)
    depth: int32 = pk.global_size(0)
    height: int32 = pk.global_size(1)
    width: int32 = pk.global_size(2)
    # At the low edge the index is -1, and Python's % wraps it around.
    dz: float32 = (
        field[((z + 1) % depth * field_shape1 + y) * field_shape2 + x]
        - field[(floor_mod(z - 1, depth) * field_shape1 + y) * field_shape2 + x]
    )
    dy: float32 = (
        field[(z * field_shape1 + (y + 1) % height) * field_shape2 + x]
        - field[(z * field_shape1 + floor_mod(y - 1, height)) * field_shape2 + x]
    )
    dx: float32 = (
        field[z * field_shape1 * field_shape2 + y * field_shape2 + (x + 1) % width]
        - field[z * field_shape1 * field_shape2 + y * field_shape2 + floor_mod(x - 1, width)]
    )
    out[(z * out_shape1 + y) * out_shape2 + x] = (dz + dy + dx) / 2.0
