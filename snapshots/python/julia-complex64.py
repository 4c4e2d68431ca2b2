"""julia(start: complex64[:], c: complex, end: complex64[:]),
normalised by polykern from complex_numbers.py.
"""

import numpy as np
import polykern as pk
from numpy import complex64, float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def complex_abs(z: complex64) -> float32:
    return np.hypot(z.real, z.imag)


def complex_add(z: complex64, w: complex64) -> complex64:
    return complex(z.real + w.real, z.imag + w.imag)


def complex_mul(z: complex64, w: complex64) -> complex64:
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


@pk.kernel
def julia(
    start: ConstPointer[complex64], c_real: float32, c_imag: float32, end: Pointer[complex64]
) -> None:
    """A few steps of z -> z * z + c, which stop once z has escaped."""
    c: complex64 = complex(c_real, c_imag)
    i: int32 = pk.global_id(0)
    z: complex64 = start[i]
    for _ in range(3):
        if complex_abs(z) > 2.0:
            break
        z = complex_add(complex_mul(z, z), c)
    end[i] = z
