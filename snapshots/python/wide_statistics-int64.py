"""wide_statistics(values: int64[:], table: int64[:]),
normalised by polykern from wide_atomics.py.
"""

import polykern as pk
from numpy import int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(64,))
def wide_statistics(values: ConstPointer[int64], table: Pointer[int64]) -> None:
    """The sum, negated sum, least and greatest value: in shared memory, then in global."""
    found = pk.shared(4, int64)
    lid: int32 = pk.local_id(0)
    value: int64 = values[pk.global_id(0)]
    if lid == 0:
        found[0] = 0
        found[1] = 0
        found[2] = value
        found[3] = value
    pk.barrier()
    pk.atomic_add(found, 0, value)
    pk.atomic_sub(found, 1, value)
    pk.atomic_min(found, 2, value)
    pk.atomic_max(found, 3, value)
    pk.barrier()
    if lid == 0:
        loaded: int64 = pk.atomic_load(found, 0)
        pk.atomic_add(table, 0, loaded)
        pk.atomic_sub(table, 1, -found[1])
        pk.atomic_min(table, 2, found[2])
        pk.atomic_max(table, 3, found[3])
    if pk.global_id(0) == 0:
        old: int64 = pk.atomic_exchange(table, 5, value)
        pk.atomic_store(table, 4, old)
        pk.atomic_cas(table, 6, 0, value)
