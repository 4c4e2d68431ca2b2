"""The operators of complex numbers, with NumPy's results. `z` and `w` are complex."""

import math
from typing import Any

import numpy as np


def complex_add(z: Any, w: Any) -> Any:
    return complex(z.real + w.real, z.imag + w.imag)


def complex_sub(z: Any, w: Any) -> Any:
    return complex(z.real - w.real, z.imag - w.imag)


def complex_neg(z: Any) -> Any:
    return complex(-z.real, -z.imag)


def complex_conj(z: Any) -> Any:
    return complex(z.real, -z.imag)


def complex_mul(z: Any, w: Any) -> Any:
    return complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def complex_scale(z: Any, x: Any) -> Any:
    """z * (x + 0j). That zero decides the signs of others, and so the side of a branch cut."""
    return complex(z.real * x - z.imag * 0, z.real * 0 + z.imag * x)


def complex_div(z: Any, w: Any) -> Any:
    """z / w by Smith's method, which squares nothing and so does not overflow."""
    if abs(w.real) >= abs(w.imag):
        if w.real == 0:
            return complex(z.real / abs(w.real), z.imag / abs(w.real))
        ratio = w.imag / w.real
        size = w.real + w.imag * ratio
        return complex((z.real + z.imag * ratio) / size, (z.imag - z.real * ratio) / size)
    ratio = w.real / w.imag
    size = w.imag + w.real * ratio
    return complex((z.real * ratio + z.imag) / size, (z.imag * ratio - z.real) / size)


def complex_equal(z: Any, w: Any) -> Any:
    return z.real == w.real and z.imag == w.imag


def complex_abs(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


def complex_pow(z: Any, w: Any) -> Any:
    """z ** w, by squaring if w is a small whole number."""
    if w == 0:
        return 1
    if z == 0:
        return 0 if w.real > 0 else complex(math.nan, math.nan)
    if w.imag != 0 or abs(w.real) >= 100 or w.real != np.rint(w.real):
        return np.exp(w * np.log(z))
    count = np.int32(abs(w.real))
    while count & 1 == 0:
        z *= z
        count >>= 1
    power = z
    while count > 1:
        z *= z
        count >>= 1
        if count & 1:
            power *= z
    return power if w.real > 0 else 1 / power
