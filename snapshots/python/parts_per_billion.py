"""parts_per_billion(counts: int32[:], total: int, out: int32[:]),
normalised by polykern from arithmetic.py.
"""

import numpy as np
import polykern as pk
from numpy import float64, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def parts_per_billion(counts: ConstPointer[int32], total: int32, out: Pointer[int32]) -> None:
    """`int / int` gives the default float, and a float32 has too few digits for this."""
    i: int32 = pk.global_id(0)
    out[i] = int32(int64(np.rint(float64(counts[i]) / float64(total) * 1000000000.0)))
