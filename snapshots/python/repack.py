"""repack(source: Record[:], out: Record[:]), normalised by polykern from structs.py.

Assumes ndrange <= len(source).
"""

import polykern as pk
from typing import NamedTuple
from numpy import float32, int16, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


class Record(NamedTuple):
    key: int16
    weight: float32


class Record_(NamedTuple):  # 13 bytes
    key: int64  # at byte 0
    weight: float32  # at byte 9


@pk.kernel
def repack(source: ConstPointer[Record], source_shape0: int32, out: Pointer[Record_]) -> None:
    """Converts between layouts, into a view whose gaps hold another field."""
    i: int32 = pk.global_id(0)
    record: Record = source[source_shape0 - 1 - i]
    out[i].key = int64(record.key)
    out[i].weight = record.weight
