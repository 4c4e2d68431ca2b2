"""integrate(f=cos, lows: float32[:], highs: float32[:], areas: float32[:], PANELS=16),
normalised by polykern from functions.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

PANELS: int32 = 16


@pk.kernel
def integrate(
    lows: ConstPointer[float32], highs: ConstPointer[float32], areas: Pointer[float32]
) -> None:
    """The midpoint rule, for any function."""
    i: int32 = pk.global_id(0)
    width: float32 = (highs[i] - lows[i]) / float32(PANELS)
    total: float32 = 0.0
    for k in range(PANELS):
        total += np.cos(lows[i] + (float32(k) + 0.5) * width)
    areas[i] = total * width
