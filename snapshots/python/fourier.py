"""fourier(signals: float32[:, :], spectra: complex64[:, :]),
normalised by polykern from complex_numbers.py.
"""

import numpy as np
import polykern as pk
from numpy import complex64, float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

POINTS: int32 = 16
pi: float32 = 3.1415927


def complex_conj(z: complex64) -> complex64:
    return complex(z.real, -z.imag)


def complex_rect(size: float32, angle: float32) -> complex64:
    """The complex number of this real size and angle."""
    if angle == 0.0:
        return complex(size, np.copysign(1.0, size) * angle)
    if (size == 0.0 or np.isinf(size)) and not np.isfinite(angle):
        return complex(size, size * 0.0)
    return complex(size * np.cos(angle), size * np.sin(angle))


def complex_add(z: complex64, w: complex64) -> complex64:
    return complex(z.real + w.real, z.imag + w.imag)


def complex_scale(z: complex64, x: float32) -> complex64:
    """z * (x + 0j). That zero decides the signs of others, and so the side of a branch cut."""
    return complex(z.real * x - z.imag * 0.0, z.real * 0.0 + z.imag * x)


@pk.kernel(group_size=(16,))
def fourier(
    signals: ConstPointer[float32],
    signals_shape1: int32,
    spectra: Pointer[complex64],
    spectra_shape1: int32,
) -> None:
    """The discrete Fourier transform of each row, from a table of roots of unity."""
    row: int32 = pk.group_id(0)
    k: int32 = pk.local_id(0)
    roots = pk.shared(POINTS, complex64)
    roots[k] = complex_conj(complex_rect(1.0, 2.0 * pi * float32(k) / float32(POINTS)))
    pk.barrier()
    total: complex64 = complex(0.0, 0.0)
    for n in range(POINTS):
        total = complex_add(
            total, complex_scale(roots[n * k % POINTS], signals[row * signals_shape1 + n])
        )
    spectra[row * spectra_shape1 + k] = total
