"""pick_channel(red: float32[:], green: float32[:], blue: float32[:], choices: int32[:], out:
float32[:]),
normalised by polykern from functions.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def pick_channel(
    red: ConstPointer[float32],
    green: ConstPointer[float32],
    blue: ConstPointer[float32],
    choices: ConstPointer[int32],
    out: Pointer[float32],
) -> None:
    """Index a tuple of arrays at run time."""
    i: int32 = pk.global_id(0)
    index: int32 = from_end(choices[i], 3)
    out[i] = (red if index == 0 else green if index == 1 else blue)[i]
