"""swap_neighbours(x: float32[:], out: float32[:]), normalised by polykern from subgroups.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(70,))
def swap_neighbours(x: ConstPointer[float32], out: Pointer[float32]) -> None:
    """Neighbours share a subgroup at every width, so they need not wait for the group."""
    staged = pk.shared(70, float32)
    lid: int32 = pk.local_id(0)
    staged[lid] = x[pk.global_id(0)]
    pk.subgroup_barrier()
    out[pk.global_id(0)] = staged[lid ^ 1]
