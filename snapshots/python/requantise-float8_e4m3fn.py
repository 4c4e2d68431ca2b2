"""requantise(x: float32[:], codes: float8_e4m3fn[:], scale: float, rounded: float8_e4m3fn[:],
widened: float32[:]),
normalised by polykern from halves.py.
"""

import polykern as pk
from ml_dtypes import float8_e4m3fn
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def requantise(
    x: ConstPointer[float32],
    codes: ConstPointer[float8_e4m3fn],
    scale: float32,
    rounded: Pointer[float8_e4m3fn],
    widened: Pointer[float32],
) -> None:
    """To a float of 8 bits, and from one."""
    i: int32 = pk.global_id(0)
    rounded[i] = float8_e4m3fn(x[i])
    widened[i] = float32(codes[i]) * scale
