"""Functions of a complex `z`, with C's branch cuts and special values, as NumPy has them.

The inverse functions and the hyperbolic tangent use Kahan's formulas.
"""

import math
from typing import Any

import numpy as np


def complex_isnan(z: Any) -> Any:
    return math.isnan(z.real) or math.isnan(z.imag)


def complex_isinf(z: Any) -> Any:
    return math.isinf(z.real) or math.isinf(z.imag)


def complex_isfinite(z: Any) -> Any:
    return math.isfinite(z.real) and math.isfinite(z.imag)


def complex_angle(z: Any) -> Any:
    return np.atan2(z.imag, z.real)


def complex_rect(size: Any, angle: Any) -> Any:
    """The complex number of this real size and angle."""
    if angle == 0:
        return complex(size, np.copysign(1, size) * angle)
    if (size == 0 or math.isinf(size)) and not math.isfinite(angle):
        return complex(size, size * 0)
    return complex(size * np.cos(angle), size * np.sin(angle))


def complex_sign(z: Any) -> Any:
    """z / abs(z), or 0."""
    x, y = z.real, z.imag
    if math.isinf(x) != math.isinf(y):
        return complex(np.sign(x), 0) if math.isinf(x) else complex(0, np.sign(y))
    if z == 0:
        return 0
    larger = larger_part(z)  # abs(z) itself may be out of range
    size = np.hypot(x / larger, y / larger)
    return complex(x / larger / size, y / larger / size)


def larger_part(z: Any) -> Any:
    return np.fmax(abs(z.real), abs(z.imag))


def complex_sqrt(z: Any) -> Any:
    x, y = z.real, z.imag
    if math.isinf(y):
        return complex(math.inf, y)
    if z == 0:
        return complex(0, y)
    # A power of four keeps the sum below from overflow and underflow.
    scale = x.dtype.type(0.25 if larger_part(z) > 1 else 2.0**56)
    root = np.sqrt((abs(x * scale) + np.hypot(x * scale, y * scale)) / 2) / np.sqrt(scale)
    other = y / (2 * root)
    return complex(root, other) if x >= 0 else complex(abs(other), np.copysign(root, y))


def log_of_size(z: Any) -> Any:
    """log(abs(z)), also where abs(z) is near 1 or out of range."""
    x, y = abs(z.real), abs(z.imag)
    large, small = (x, y) if x > y else (y, x)
    if 0.5 < large < 2:
        return np.log1p((large - 1) * (large + 1) + small * small) / 2
    if large > 1e30:
        return np.log(np.hypot(x / 2, y / 2)) + math.log(2)
    if large < 1e-30:
        return np.log(np.hypot(x * 2.0**56, y * 2.0**56)) - 56 * math.log(2)
    return np.log(np.hypot(x, y))


def complex_log(z: Any) -> Any:
    return complex(log_of_size(z), complex_angle(z))


def complex_log2(z: Any) -> Any:
    return complex(log_of_size(z) / math.log(2), complex_angle(z) / math.log(2))


def complex_log10(z: Any) -> Any:
    return complex(log_of_size(z) / math.log(10), complex_angle(z) / math.log(10))


def complex_log1p(z: Any) -> Any:
    x, y = z.real, z.imag
    if abs(x) < 0.5 and abs(y) < 0.5:
        return complex(np.log1p(x * (2 + x) + y * y) / 2, np.atan2(y, 1 + x))
    return complex_log(complex(1 + x, y))


def scaled_exp(x: Any, y: Any, factor: Any) -> Any:
    """factor * exp(x + yj) for a large x, where exp(x) alone may overflow."""
    root = np.exp(x / 2)
    part = complex_rect(root * factor, y)
    return complex(part.real * root, y if y == 0 else part.imag * root)


def complex_exp(z: Any) -> Any:
    if math.isfinite(z.real) and not math.isfinite(z.imag):
        return complex(math.nan, math.nan)
    if z.real > 80:
        return scaled_exp(z.real, z.imag, z.real.dtype.type(1))
    return complex_rect(np.exp(z.real), z.imag)


def complex_exp2(z: Any) -> Any:
    return complex_rect(np.exp2(z.real), z.imag * math.log(2))


def complex_expm1(z: Any) -> Any:
    x, y = z.real, z.imag
    if not abs(x) < 1:
        return complex_exp(z) - 1
    sine = np.sin(y / 2)
    return complex(np.expm1(x) * np.cos(y) - 2 * sine * sine, np.exp(x) * np.sin(y))


def complex_sinh(z: Any) -> Any:
    x, y = z.real, z.imag
    if abs(x) > 80 and (math.isfinite(y) or math.isinf(x)):
        half = scaled_exp(abs(x), y, x.dtype.type(0.5))
        return complex(half.real if x > 0 else -half.real, half.imag)
    if x == 0 and not math.isfinite(y):
        return complex(x, math.nan)
    return complex(np.sinh(x) * np.cos(y), y if y == 0 else np.cosh(x) * np.sin(y))


def complex_cosh(z: Any) -> Any:
    x, y = z.real, z.imag
    if abs(x) > 80 and (math.isfinite(y) or math.isinf(x)):
        return scaled_exp(abs(x), y if x > 0 else -y, x.dtype.type(0.5))
    if (x == 0 and not math.isfinite(y)) or (y == 0 and math.isnan(x)):
        return complex(math.nan, 0)
    return complex(np.cosh(x) * np.cos(y), np.sinh(x) * np.sin(y))


def complex_tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    if y == 0:
        return complex(np.tanh(x), y)
    if not math.isfinite(y):
        return complex(np.sign(x), 0) if math.isinf(x) else complex(x if x == 0 else y - y, y - y)
    if abs(x) > 20:
        return complex(np.sign(x), 4 * np.sin(y) * np.cos(y) * np.exp(-2 * abs(x)))
    tangent, sinh = np.tan(y), np.sinh(x)
    secant_squared = 1 + tangent * tangent
    divisor = 1 + secant_squared * sinh * sinh
    return complex(secant_squared * np.cosh(x) * sinh / divisor, tangent / divisor)


def swap_parts(z: Any) -> Any:
    """Turns an odd function into its hyperbolic twin, if done before and after it."""
    return complex(z.imag, z.real)


def complex_sin(z: Any) -> Any:
    return swap_parts(complex_sinh(swap_parts(z)))


def complex_cos(z: Any) -> Any:
    return complex_cosh(complex(-z.imag, z.real))


def complex_tan(z: Any) -> Any:
    return swap_parts(complex_tanh(swap_parts(z)))


def complex_asin(z: Any) -> Any:
    x, y = z.real, z.imag
    if larger_part(z) > 1e9:
        return complex(np.atan2(x, abs(y)), np.copysign(log_of_size(z) + math.log(2), y))
    a, b = complex_sqrt(complex(1 - x, -y)), complex_sqrt(complex(1 + x, y))
    real = x if x == 0 else np.atan2(x, a.real * b.real - a.imag * b.imag)
    return complex(real, np.asinh(a.real * b.imag - a.imag * b.real))


def complex_acos(z: Any) -> Any:
    x, y = z.real, z.imag
    if larger_part(z) > 1e9:
        return complex(np.atan2(abs(y), x), np.copysign(log_of_size(z) + math.log(2), -y))
    a, b = complex_sqrt(complex(1 - x, -y)), complex_sqrt(complex(1 + x, y))
    real = math.pi / 2 if x == 0 else 2 * np.atan2(a.real, b.real)
    return complex(real, np.asinh(b.real * a.imag - b.imag * a.real))


def complex_asinh(z: Any) -> Any:
    return swap_parts(complex_asin(swap_parts(z)))


def complex_acosh(z: Any) -> Any:
    angle = complex_acos(z)
    return complex(abs(angle.imag), np.copysign(angle.real, z.imag))


def complex_atanh(z: Any) -> Any:
    x, y = abs(z.real), z.imag
    if larger_part(z) > 1e9:
        inverse = 0 if complex_isinf(z) else 0.25 / complex(x / 4, abs(y) / 4)
        imag = y if math.isnan(y) else np.copysign(math.pi / 2 + inverse.imag, y)
        return complex(np.copysign(inverse.real, z.real), imag)
    if x == 1 and abs(y) < 1e-9:  # y * y may underflow
        real = (math.log(2) - np.log(abs(y))) / 2
    else:
        real = x if x == 0 else np.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    imag = np.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(np.copysign(real, z.real), imag)


def complex_atan(z: Any) -> Any:
    return swap_parts(complex_atanh(swap_parts(z)))


def complex_isclose(z: Any, w: Any, rel_tol: Any, abs_tol: Any) -> Any:
    if complex_isinf(z) or complex_isinf(w):
        return z == w
    return abs(z - w) <= max(rel_tol * max(abs(z), abs(w)), abs_tol)
