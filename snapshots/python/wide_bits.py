"""wide_bits(values: uint64[:], table: uint64[:]), normalised by polykern from wide_atomics.py."""

import polykern as pk
from numpy import uint64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def wide_bits(values: ConstPointer[uint64], table: Pointer[uint64]) -> None:
    value: uint64 = values[pk.global_id(0)]
    pk.atomic_and(table, 0, value | 0xFF00FF00FF00FF00)
    pk.atomic_or(table, 1, value & 0xFF00FF00FF00FF00)
    pk.atomic_xor(table, 2, value)
