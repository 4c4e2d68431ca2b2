"""histogram(values: uint8[:], counts: int32[:]), normalised by polykern from atomics.py."""

import polykern as pk
from numpy import int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

BINS: int32 = 256


@pk.kernel(group_size=(128,))
def histogram(values: ConstPointer[uint8], values_shape0: int32, counts: Pointer[int32]) -> None:
    """Count in shared memory first, so that few atomics reach the global bins."""
    bins = pk.shared(BINS, int32)
    lid: int32 = pk.local_id(0)
    for b in range(lid, BINS, 128):
        bins[b] = 0
    pk.barrier()
    for i in range(pk.global_id(0), values_shape0, pk.global_size(0)):
        pk.atomic_add(bins, int32(values[i]), 1)
    pk.barrier()
    for b in range(lid, BINS, 128):
        pk.atomic_add(counts, b, bins[b])
