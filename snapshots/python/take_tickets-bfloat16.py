"""take_tickets(counters: bfloat16[:], tickets: bfloat16[:, :]),
normalised by polykern from halves.py.
"""

import polykern as pk
from ml_dtypes import bfloat16
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel(group_size=(8,))
def take_tickets(
    counters: Pointer[bfloat16], tickets: Pointer[bfloat16], tickets_shape1: int32
) -> None:
    """Each work-item draws a number from a counter of the launch, and one from its group's."""
    i: int32 = pk.global_id(0)
    left = pk.shared(3, bfloat16)
    if pk.local_id(0) < 3:
        left[pk.local_id(0)] = 8
    pk.barrier()
    old: bfloat16 = pk.atomic_add(counters, i % 3, 0.5)
    tickets[i] = old
    old_2: bfloat16 = pk.atomic_sub(left, 2, 1)
    tickets[tickets_shape1 + i] = old_2
