"""horner(coefficients: float32[:], x: float32[:], y: float32[:]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def horner(
    coefficients: ConstPointer[float32],
    coefficients_shape0: int32,
    x: ConstPointer[float32],
    y: Pointer[float32],
) -> None:
    """Evaluate a polynomial whose constant term comes first."""
    i: int32 = pk.global_id(0)
    value: float32 = 0.0
    for c_index in range(coefficients_shape0):
        c: float32 = coefficients[coefficients_shape0 - 1 - c_index]
        value = value * x[i] + c
    y[i] = value
