"""bitonic_sort(rows: uint16[:, :], lengths: int32[:]),
normalised by polykern from cooperative.py.
"""

import polykern as pk
from numpy import int32, uint16

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


def order_pair(keys: SharedPointer[uint16], low: int32, high: int32, ascending: bool) -> None:
    if (keys[low] > keys[high]) == ascending:
        next: uint16 = keys[low]
        keys[low] = keys[high]
        keys[high] = next


@pk.kernel(group_size=(64,))
def bitonic_sort(rows: Pointer[uint16], rows_shape1: int32, lengths: ConstPointer[int32]) -> None:
    """Sort the first `lengths[r]` values of each row."""
    keys = pk.shared(64, uint16)
    r: int32 = pk.group_id(0)
    lid: int32 = pk.local_id(0)
    if lengths[r] < 2:
        return  # the whole group leaves together, so the barriers below are safe
    keys[lid] = rows[r * rows_shape1 + lid] if lid < lengths[r] else 0xFFFF
    pk.barrier()
    for stage in range(1, 7):
        for step in range(stage - 1, -1, -1):
            partner: int32 = lid ^ (1 << step)
            if partner > lid:
                order_pair(keys, lid, partner, lid & (1 << stage) == 0)
            pk.barrier()
    if lid < lengths[r]:
        rows[r * rows_shape1 + lid] = keys[lid]
