"""row_checksums(rows: uint8[:, :], totals: int32[:], checksums: int32[:]),
normalised by polykern from arithmetic.py.

Assumes rows.shape[1] < 2**23.
"""

import polykern as pk
from numpy import int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def row_checksums(
    rows: ConstPointer[uint8], rows_shape1: int32, totals: Pointer[int32], checksums: Pointer[int32]
) -> None:
    i: int32 = pk.global_id(0)
    total: int32 = 0  # starts weak and accumulates, so it has 32 bits
    checksum: uint8 = 0  # pinned, so it wraps
    rows_view: ConstPointer[uint8] = rows[i * rows_shape1 :]
    for value_index in range(rows_shape1):
        value: uint8 = rows_view[value_index]
        total += int32(value)
        checksum += value
    totals[i] = total
    checksums[i] = int32(checksum)
