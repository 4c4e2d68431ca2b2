"""compact_by_ballot(x: float32[:], kept: float32[:], count: int32[:]),
normalised by polykern from subgroups.py.
"""

import polykern as pk
from numpy import float32, int32, uint64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel(group_size=(70,))
def compact_by_ballot(
    x: ConstPointer[float32],
    x_shape0: int32,
    kept: Pointer[float32],
    kept_shape0: int32,
    count: Pointer[int32],
) -> None:
    """One atomic for each subgroup reserves room for all the values that it keeps."""
    i: int32 = pk.global_id(0)
    lane: int32 = pk.lane_id()
    keep: bool = i < x_shape0 and x[i] > 0.0
    votes: uint64 = pk.ballot(keep)
    start: int32 = 0
    if lane == 0:
        start = pk.atomic_add(count, 0, pk.popcount(votes))
    start = pk.shuffle(start, 0)
    if keep:
        kept[from_end(start + pk.popcount(votes & ((1 << lane) - 1)), kept_shape0)] = x[i]
