"""pool(x: int8[:], out: int32[:], accumulator=int32, WIDTH=5, MODE='sum'),
normalised by polykern from functions.py.

Assumes ndrange < 2**28.
"""

import polykern as pk
from numpy import int32, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

WIDTH: int32 = 5


@pk.kernel
def pool(x: ConstPointer[int8], out: Pointer[int32]) -> None:
    """Shrink a signal. Only the branch that `MODE` selects is compiled."""
    i: int32 = pk.global_id(0)
    result: int32 = int32(x[i * WIDTH])
    for k in range(1, WIDTH):
        result += int32(x[i * WIDTH + k])
    out[i] = result
