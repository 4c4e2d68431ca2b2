"""group_extremes(x: float32[:], out: float32[:, :]), normalised by polykern from atomics.py."""

import math
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(64,))
def group_extremes(
    x: ConstPointer[float32], x_shape0: int32, out: Pointer[float32], out_shape1: int32
) -> None:
    """Each group's sum, least and greatest value, by float atomics on shared memory."""
    found = pk.shared(3, float32)
    lid: int32 = pk.local_id(0)
    i: int32 = pk.global_id(0)
    if lid == 0:
        found[0] = 0.0
        found[1] = math.inf
        found[2] = -math.inf
    pk.barrier()
    if i < x_shape0:
        pk.atomic_add(found, 0, x[i])
        pk.atomic_min(found, 1, x[i])
        pk.atomic_max(found, 2, x[i])
    pk.barrier()
    if lid < 3:
        out[pk.group_id(0) * out_shape1 + lid] = found[lid]
