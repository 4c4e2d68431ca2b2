"""quantise(x: float32[:], scale: float, codes: int8[:], restored: float32[:]),
normalised by polykern from arithmetic.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32, int64, int8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def quantise(
    x: ConstPointer[float32], scale: float32, codes: Pointer[int8], restored: Pointer[float32]
) -> None:
    """Round to 8 bits, halves to even."""
    i: int32 = pk.global_id(0)
    code: int64 = int64(np.rint(x[i] / scale))
    code_2: int8 = int8(min(max(code, -128), 127))  # the same name, now an int8
    codes[i] = code_2
    restored[i] = float32(code_2) * scale
