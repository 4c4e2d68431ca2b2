"""launch_geometry(out: int32[:, :, :, :]), normalised by polykern from cooperative.py.

Assumes groups[2] < 2**27, groups[1] < 2**21 and groups[0] <= 32767.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel(group_size=(2, 3, 5))
def launch_geometry(
    out: Pointer[int32], out_shape1: int32, out_shape2: int32, out_shape3: int32
) -> None:
    """Write down every id of a three-dimensional launch, as decimal digits."""
    z: int32 = pk.global_id(0)
    y: int32 = pk.global_id(1)
    x: int32 = pk.global_id(2)
    lz: int32 = pk.local_id(0)
    ly: int32 = pk.local_id(1)
    lx: int32 = pk.local_id(2)
    gz: int32 = pk.group_id(0)
    gy: int32 = pk.group_id(1)
    gx: int32 = pk.group_id(2)
    nz: int32 = pk.num_groups(0)
    ny: int32 = pk.num_groups(1)
    nx: int32 = pk.num_groups(2)
    out[(z * out_shape2 + y) * out_shape3 + x] = 100 * lz + 10 * ly + lx
    out[((out_shape1 + z) * out_shape2 + y) * out_shape3 + x] = 100 * gz + 10 * gy + gx
    out[((2 * out_shape1 + z) * out_shape2 + y) * out_shape3 + x] = 100 * nz + 10 * ny + nx
    out[((3 * out_shape1 + z) * out_shape2 + y) * out_shape3 + x] = 235
    out[((4 * out_shape1 + z) * out_shape2 + y) * out_shape3 + x] = (
        10000 * pk.global_size(0) + 100 * pk.global_size(1) + pk.global_size(2)
    )
    out[((5 * out_shape1 + z) * out_shape2 + y) * out_shape3 + x] = (
        pk.local_id(0) * 3 + pk.local_id(1)
    ) * 5 + pk.local_id(2)
