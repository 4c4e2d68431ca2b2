"""reverse_tiles(sources: (int8[:], float32[:], uint64[:]), out: Record[:]),
normalised by polykern from structs.py.
"""

import polykern as pk
from typing import NamedTuple
from numpy import float32, int32, int8, uint64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


class Record(NamedTuple):  # 13 bytes
    f0: int8  # at byte 0
    f1: float32  # at byte 1
    f2: uint64  # at byte 5


class Triple(NamedTuple):
    f0: int8
    f1: float32
    f2: uint64


@pk.kernel(group_size=(32,))
def reverse_tiles(
    sources_0: ConstPointer[int8],
    sources_1: ConstPointer[float32],
    sources_2: ConstPointer[uint64],
    out: Pointer[Record],
) -> None:
    """Takes the elements of any number of arrays through shared memory as one tuple."""
    i: int32 = pk.global_id(0)
    lane: int32 = pk.local_id(0)
    item_0: int8 = sources_0[i]
    item_1: float32 = sources_1[i]
    item_2: uint64 = sources_2[i]
    tile = pk.shared(32, Triple)
    tile[lane] = Triple(item_0, item_1, item_2)
    pk.barrier()
    out[i] = Record(tile[31 - lane].f0, tile[31 - lane].f1, tile[31 - lane].f2)
