"""quadratic_roots(b: complex64[::], c: complex64[:], roots: complex64[:, :], phases: float32[:]),
normalised by polykern from complex_numbers.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import complex64, float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def complex_equal(z: complex64, w: complex64) -> bool:
    return z.real == w.real and z.imag == w.imag


def larger_part(z: complex64) -> float32:
    return np.fmax(np.fabs(z.real), np.fabs(z.imag))


def complex_sqrt(z: complex64) -> complex64:
    x: float32 = z.real
    y: float32 = z.imag
    if np.isinf(y):
        return complex(math.inf, y)
    if complex_equal(z, complex(0.0, 0.0)):
        return complex(0.0, y)
    # A power of four keeps the sum below from overflow and underflow.
    scale: float32 = 0.25 if larger_part(z) > 1.0 else 7.2057594e16
    root: float32 = np.sqrt((np.fabs(x * scale) + np.hypot(x * scale, y * scale)) / 2.0) / np.sqrt(
        scale
    )
    other: float32 = y / (2.0 * root)
    return complex(root, other) if x >= 0.0 else complex(np.fabs(other), np.copysign(root, y))


def complex_sub(z: complex64, w: complex64) -> complex64:
    return complex(z.real - w.real, z.imag - w.imag)


def complex_mul(z: complex64, w: complex64) -> complex64:
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def complex_scale(z: complex64, x: float32) -> complex64:
    """z * (x + 0j). That zero decides the signs of others, and so the side of a branch cut."""
    return complex(z.real * x - z.imag * 0.0, z.real * 0.0 + z.imag * x)


def complex_div(z: complex64, w: complex64) -> complex64:
    """z / w by Smith's method, which squares nothing and so does not overflow."""
    if np.fabs(w.real) >= np.fabs(w.imag):
        if w.real == 0.0:
            return complex(z.real / np.fabs(w.real), z.imag / np.fabs(w.real))
        ratio: float32 = w.imag / w.real
        size: float32 = w.real + w.imag * ratio
        return complex((z.real + z.imag * ratio) / size, (z.imag - z.real * ratio) / size)
    ratio: float32 = w.real / w.imag
    size: float32 = w.imag + w.real * ratio
    return complex((z.real * ratio + z.imag) / size, (z.imag * ratio - z.real) / size)


def complex_neg(z: complex64) -> complex64:
    return complex(-z.real, -z.imag)


def log_of_size(z: complex64) -> float32:
    """log(abs(z)), also where abs(z) is near 1 or out of range."""
    x: float32 = np.fabs(z.real)
    y: float32 = np.fabs(z.imag)
    large: float32 = x if x > y else y
    small: float32 = y if x > y else x
    if 0.5 < large and large < 2.0:
        return np.log1p((large - 1.0) * (large + 1.0) + small * small) / 2.0
    if large > 1e30:
        return np.log(np.hypot(x / 2.0, y / 2.0)) + 0.6931472
    if large < 1e-30:
        return np.log(np.hypot(x * 7.2057594e16, y * 7.2057594e16)) - 38.816242
    return np.log(np.hypot(x, y))


def complex_angle(z: complex64) -> float32:
    return np.atan2(z.imag, z.real)


def complex_log(z: complex64) -> complex64:
    return complex(log_of_size(z), complex_angle(z))


def complex_rect(size: float32, angle: float32) -> complex64:
    """The complex number of this real size and angle."""
    if angle == 0.0:
        return complex(size, np.copysign(1.0, size) * angle)
    if (size == 0.0 or np.isinf(size)) and not np.isfinite(angle):
        return complex(size, size * 0.0)
    return complex(size * np.cos(angle), size * np.sin(angle))


def scaled_exp(x: float32, y: float32, factor: float32) -> complex64:
    """factor * exp(x + yj) for a large x, where exp(x) alone may overflow."""
    root: float32 = np.exp(x / 2.0)
    part: complex64 = complex_rect(root * factor, y)
    return complex(part.real * root, y if y == 0.0 else part.imag * root)


def complex_exp(z: complex64) -> complex64:
    if np.isfinite(z.real) and not np.isfinite(z.imag):
        return complex(math.nan, math.nan)
    if z.real > 80.0:
        return scaled_exp(z.real, z.imag, 1.0)
    return complex_rect(np.exp(z.real), z.imag)


@pk.kernel
def quadratic_roots(
    b: ConstPointer[complex64],
    b_stride0: int32,
    c: ConstPointer[complex64],
    roots: Pointer[complex64],
    roots_shape1: int32,
    phases: Pointer[float32],
) -> None:
    """Both roots of z * z + b * z + c."""
    i: int32 = pk.global_id(0)
    base: complex64 = b[i * b_stride0]
    spread: complex64 = complex_sqrt(complex_sub(complex_mul(base, base), complex_scale(c[i], 4.0)))
    roots[i * roots_shape1] = complex_div(complex_sub(spread, b[i * b_stride0]), complex(2.0, 0.0))
    roots[i * roots_shape1 + 1] = (
        complex_div(c[i], roots[i * roots_shape1])
        if not complex_equal(roots[i * roots_shape1], complex(0.0, 0.0))
        else complex_neg(b[i * b_stride0])
    )
    phases[i] = complex_log(
        complex_exp(complex_scale(complex(0.0, 1.0), roots[i * roots_shape1].real))
    ).imag
