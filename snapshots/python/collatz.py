"""collatz(lengths: uint16[:]), normalised by polykern from control_flow.py."""

import polykern as pk
from numpy import int32, int64, uint16

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel
def collatz(lengths: Pointer[uint16]) -> None:
    i: int32 = pk.global_id(0)
    n: int64 = int64(i + 1)
    length: int64 = 0
    while True:
        if n == 1:
            break
        n = n >> 1 if n & 1 == 0 else 3 * n + 1
        length += 1
    lengths[i] = uint16(length)
