"""julia(start: complex128[:], c: complex, end: complex128[:]),
normalised by polykern from complex_numbers.py.
"""

import numpy as np
import polykern as pk
from numpy import complex128, float64, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def complex_abs(z: complex128) -> float64:
    return np.hypot(z.real, z.imag)


def complex_add(z: complex128, w: complex128) -> complex128:
    return complex(z.real + w.real, z.imag + w.imag)


def complex_mul(z: complex128, w: complex128) -> complex128:
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@pk.kernel
def julia(
    start: ConstPointer[complex128], c_real: float64, c_imag: float64, end: Pointer[complex128]
) -> None:
    """A few steps of z -> z * z + c, which stop once z has escaped."""
    c: complex128 = complex(c_real, c_imag)
    i: int32 = pk.global_id(0)
    z: complex128 = start[i]
    for _ in range(3):
        if complex_abs(z) > 2.0:
            break
        z = complex_add(complex_mul(z, z), c)
    end[i] = z
