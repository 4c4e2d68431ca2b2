"""vendor_bits(words: uint32[:, :], out: int32[:]), normalised by polykern from tuned.py."""

import polykern as pk
from numpy import int32, uint32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


def rotate_left(row: Pointer[uint32], row_shape0: int32) -> None:
    for k in range(row_shape0):
        row[k] = (row[k] << 5) | (row[k] >> 27)


def distance_(a: uint32, b: uint32) -> int32:
    return pk.popcount(a ^ b)


@pk.kernel
def vendor_bits(words: Pointer[uint32], words_shape1: int32, out: Pointer[int32]) -> None:
    i: int32 = pk.global_id(0)
    rotate_left(words[i * words_shape1 :], words_shape1)
    out[i] = distance_(words[i * words_shape1], words[i * words_shape1 + 1])
