"""saxpy(a: float, x: float64[:], y: float64[:]), normalised by polykern from arrays.py."""

import polykern as pk
from numpy import float64, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def saxpy(a: float64, x: ConstPointer[float64], y: Pointer[float64]) -> None:
    i: int32 = pk.global_id(0)
    y[i] = a * x[i] + y[i]
