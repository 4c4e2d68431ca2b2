"""elementary(x: float64[:], out: float64[:, :]), normalised by polykern from mathematics.py."""

import numpy as np
import polykern as pk
from numpy import float64, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

tau: float64 = 6.283185307179586
e: float64 = 2.718281828459045


@pk.kernel
def elementary(x: ConstPointer[float64], out: Pointer[float64], out_shape1: int32) -> None:
    """A table of the elementary functions, for 0 < x < 1."""
    i: int32 = pk.global_id(0)
    v: float64 = x[i]
    out[i] = np.sin(v) + 2.0 * np.cos(v) + 3.0 * np.tan(v)
    out[out_shape1 + i] = np.asin(v) + 2.0 * np.acos(v) + 3.0 * np.atan(v)
    out[2 * out_shape1 + i] = np.sinh(v) + 2.0 * np.cosh(v) + 3.0 * np.tanh(v)
    out[3 * out_shape1 + i] = np.asinh(v) + 2.0 * np.acosh(1.0 + v) + 3.0 * np.atanh(v)
    out[4 * out_shape1 + i] = (
        np.exp2(v) + np.log2(v) + 2.0 * np.log10(v) + np.log(v) / 1.0986122886681098
    )
    out[5 * out_shape1 + i] = (
        np.atan2(v, -0.5) + v * 0.017453292519943295 + v * 57.29577951308232 / tau
    )
    out[6 * out_shape1 + i] = np.pow(v, 1.5) + np.pow(e, v) + v * v + np.pow(v, -2.0)
