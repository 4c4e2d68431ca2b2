"""take_tickets(counters: float16[:], tickets: float16[:, :]),
normalised by polykern from halves.py.
"""

import polykern as pk
from numpy import float16, int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel(group_size=(8,))
def take_tickets(
    counters: Pointer[float16], tickets: Pointer[float16], tickets_shape1: int32
) -> None:
    """Each work-item draws a number from a counter of the launch, and one from its group's."""
    i: int32 = pk.global_id(0)
    left = pk.shared(3, float16)
    if pk.local_id(0) < 3:
        left[pk.local_id(0)] = 8.0
    pk.barrier()
    old: float16 = pk.atomic_add(counters, i % 3, 0.5)
    tickets[i] = old
    old_2: float16 = pk.atomic_sub(left, 2, 1.0)
    tickets[tickets_shape1 + i] = old_2
