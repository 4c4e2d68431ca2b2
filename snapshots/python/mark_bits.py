"""mark_bits(members: int32[:], seen: uint32[:], unseen: uint32[:], odd: uint32[:]),
normalised by polykern from atomics.py.
"""

import polykern as pk
from numpy import int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def mark_bits(
    members: ConstPointer[int32],
    seen: Pointer[uint32],
    seen_shape0: int32,
    unseen: Pointer[uint32],
    unseen_shape0: int32,
    odd: Pointer[uint32],
    odd_shape0: int32,
) -> None:
    """Three bit sets: the values that occur, that do not, and that occur an odd number of times."""
    member: int32 = members[pk.global_id(0)]
    word: int32 = member >> 5
    bit: uint32 = 1 << (member & 31)
    pk.atomic_or(seen, from_end(word, seen_shape0), bit)
    pk.atomic_and(unseen, from_end(word, unseen_shape0), ~bit)
    pk.atomic_xor(odd, from_end(word, odd_shape0), bit)
