"""bit_counts(words: uint32[:], out: int32[:, :]), normalised by polykern from arithmetic.py."""

import polykern as pk
from numpy import int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def bit_counts(words: ConstPointer[uint32], out: Pointer[int32], out_shape1: int32) -> None:
    i: int32 = pk.global_id(0)
    word: uint32 = words[i]
    lane: int32 = i % 31
    out[i] = pk.popcount(word & uint32((1 << lane) - 1))  # the set bits below `lane`
    out[out_shape1 + i] = pk.clz(word)
    out[2 * out_shape1 + i] = int32(
        ((word + uint32(i)) >> 28) & 15
    )  # an id takes the unsigned type, and wraps with it
