"""pool(x: int8[:], out: int8[:], accumulator=int8, WIDTH=3, MODE='max'),
normalised by polykern from functions.py.

Assumes ndrange < 2**29.
"""

import polykern as pk
from numpy import int32, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

WIDTH: int32 = 3


@pk.kernel
def pool(x: ConstPointer[int8], out: Pointer[int8]) -> None:
    """Shrink a signal. Only the branch that `MODE` selects is compiled."""
    i: int32 = pk.global_id(0)
    result: int8 = x[i * WIDTH]
    for k in range(1, WIDTH):
        result = max(result, x[i * WIDTH + k])
    out[i] = result
