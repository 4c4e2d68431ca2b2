"""round_to_halves(x: float32[:], halves: float16[:], brains: bfloat16[:], bits: uint16[:]),
normalised by polykern from halves.py.
"""

import polykern as pk
from ml_dtypes import bfloat16
from numpy import float16, float32, int32, uint16

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def round_to_halves(
    x: ConstPointer[float32],
    halves: Pointer[float16],
    brains: Pointer[bfloat16],
    bits: Pointer[uint16],
) -> None:
    """Conversions round to the nearest, and to the even one of two."""
    i: int32 = pk.global_id(0)
    halves[i] = float16(x[i])
    brains[i] = bfloat16(x[i])
    bits[i] = pk.bitcast(halves[i], uint16) ^ pk.bitcast(brains[i], uint16)
