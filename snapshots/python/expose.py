"""expose(pixels: uint8[:], out: float32[:]), normalised by polykern from functions.py."""

import polykern as pk
from numpy import float32, int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def expose(
    pixels: ConstPointer[uint8],
    out: Pointer[float32],
    gain: float32,
    GAMMA_TABLE: ConstPointer[float32],
) -> None:
    """Both the table and the gain are passed at each launch, not compiled in."""
    i: int32 = pk.global_id(0)
    out[i] = gain * GAMMA_TABLE[int32(pixels[i])]
