"""tally_votes(choices: uint16[:], weights: float32[:], total: float32[:], counts: int64[:], odd:
uint8[:], seen: bool[:], rounded: int32[:], last: int32[:]),
normalised by polykern from atomics.py.
"""

import polykern as pk
from numpy import float32, int32, int64, uint16, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def tally_votes(
    choices: ConstPointer[uint16],
    weights: ConstPointer[float32],
    total: Pointer[float32],
    counts: Pointer[int64],
    odd: Pointer[uint8],
    seen: Pointer[bool],
    rounded: Pointer[int32],
    last: Pointer[int32],
) -> None:
    """Many work-items update each element, so each `+=` and its like is atomic."""
    i: int32 = pk.global_id(0)
    choice: uint16 = choices[i]
    total[0] += weights[i]  # atomic
    counts[int32(choice)] += 1  # atomic
    odd[int32(choice)] ^= 1  # atomic
    seen[int32(choice)] |= weights[i] > 6.0  # atomic
    rounded[int32(choice)] += weights[i]  # atomic  # each sum is a float, and is truncated
    pk.atomic_max(last, 0, i)
