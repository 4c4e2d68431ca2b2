"""subgroup_geometry(out: int32[:, :, :]), normalised by polykern from subgroups.py."""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel(group_size=(5, 14))
def subgroup_geometry(out: Pointer[int32], out_shape1: int32, out_shape2: int32) -> None:
    """70 work-items leave a partial last subgroup at every width."""
    row: Pointer[int32] = out[
        (pk.group_id(1) * out_shape1 + (pk.local_id(0) * 14 + pk.local_id(1))) * out_shape2 :
    ]
    row[0] = pk.subgroup_size()
    row[1] = 69 // pk.subgroup_size() + 1
    row[2] = pk.subgroup_id()
    row[3] = pk.lane_id()
