"""pick_channel(red: float32[:], green: float32[:], blue: float32[:], choices: int32[:], out:
float32[:]),
normalised by polykern from functions.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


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
    index: int32 = choices[i]
    out[i] = (red if index == 0 else green if index == 1 else blue)[i]
