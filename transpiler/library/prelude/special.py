"""Functions of C's library that a target may lack, for `float32`.

The polynomials interpolate at Chebyshev nodes; `python -m benchmarks.accuracy --fit` derives them.
Where a rounding error matters, `fma` finds it, so that a compiler's own fusing does no harm.
"""

import math
from typing import Any

import numpy as np

from polykern.transpiler.language import fma


def log1p(x: Any) -> Any:
    """log(1 + x), corrected for the rounding of that sum."""
    rounded = 1 + x
    if rounded == 1:
        return x
    if rounded == 0 or math.isinf(rounded):
        return np.log(rounded)
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def expm1(x: Any) -> Any:
    """exp(x) - 1, without cancellation near 0."""
    if not abs(x) < 1:
        return np.exp(x) - 1
    p = ((2.8062802e-06 * x + 2.5358513e-05) * x + 0.00019838102) * x + 0.0013885397
    p = (((p * x + 0.008333339) * x + 0.041666735) * x + 0.16666667) * x + 0.5
    return x * fma(p, x, 1)


def cbrt(x: Any) -> Any:
    """The cube root: an estimate, and one step of Newton's method."""
    if x == 0 or not math.isfinite(x):
        return x
    tiny = abs(x) < 2.0**-90  # the residual would underflow
    size = abs(x) * 2.0**90 if tiny else abs(x)
    root = np.exp2(np.log2(size) / 3)
    square = root * root
    residual = fma(-square, root, size) - fma(root, root, -square) * root
    root += residual / (3 * square)
    return np.copysign(root * 2.0**-30 if tiny else root, x)


def hypot(x: Any, y: Any) -> Any:
    """sqrt(x * x + y * y), without overflow or underflow."""
    larger = np.fmax(abs(x), abs(y))
    if math.isinf(larger):
        return larger
    scale = np.float32(2.0**-70 if larger > 2.0**60 else 2.0**100 if larger < 2.0**-40 else 1)
    x *= scale
    y *= scale
    return np.sqrt(fma(x, x, y * y)) / scale


def remainder(x: Any, y: Any) -> Any:
    """x less the nearest multiple of y, and of two the even one."""
    size = abs(y)
    rest = np.fmod(abs(x), 2 * size)
    if 2 * rest > size:
        rest -= size
        if 2 * rest >= size:
            rest -= size
    return -rest if np.signbit(x) else rest


def erf_near_zero(x: Any) -> Any:
    """erf(x), from -1 to 1."""
    s = x * x
    p = ((7.875875e-05 * s - 0.00080168643) * s + 0.0051890872) * s - 0.026854211
    p = ((p * s + 0.11283594) * s - 0.37612626) * s + 0.12837917
    return x + x * p if s != 0 else x * 1.1283792


def erfc_tail(x: Any) -> Any:
    """erfc(x), from 0.5 up."""
    if x > 10.2:
        return 0
    t = (x - 2) / (x + 2)
    p = ((-0.00012279217 * t - 0.00062924606) * t + 0.0005820419) * t + 0.0043270374
    p = ((p * t - 0.0040054377) * t - 0.027105061) * t + 0.082024656
    p = ((p * t - 0.08301545) * t - 0.04638189) * t + 0.6384892
    square = x * x
    p -= p * fma(x, x, -square)  # exp would magnify the rounding of the square
    return np.exp(-square) * (p / (x + 0.5))


def erf(x: Any) -> Any:
    return erf_near_zero(x) if abs(x) < 1 else np.copysign(1 - erfc_tail(abs(x)), x)


def erfc(x: Any) -> Any:
    if abs(x) < 0.5:
        return 1 - erf_near_zero(x)
    tail = erfc_tail(abs(x))
    return 2 - tail if x < 0 else tail


def inverse_gamma_excess(r: Any) -> Any:
    """1 / gamma(1 + r) - 1, from -0.5 to 0.5."""
    p = ((-0.0011013678 * r + 0.0071079195) * r - 0.009631929) * r - 0.042180225
    return ((((p * r + 0.1665391) * r - 0.042003512) * r - 0.65587807) * r + 0.5772157) * r


def tgamma(x: Any) -> Any:
    """The gamma function, by its recurrence from near 1."""
    whole = np.rint(x)
    if x < 0 and x == whole:
        return math.nan
    if not x < 36:
        return x * math.inf
    if x < -42:
        return 0.0 if np.fmod(np.floor(x), 2) == 0 else -0.0
    if whole == 0:
        return 1 / fma(inverse_gamma_excess(x), x, x) if x != 0 else 1 / x
    rest = x - whole
    scale = np.float32(2.0**-64 if abs(x) > 20 else 1)
    product, lost = scale, np.float32(0)
    for k in range(1 if x > 0 else int(whole), int(whole) if x > 0 else 1):
        factor = rest + k
        rounded = product * factor
        lost = lost * factor + fma(product, factor, -rounded)
        product = rounded
    product += lost
    inverse = 1 + inverse_gamma_excess(rest)
    return product / inverse / scale if x > 0 else scale / (product * inverse)


def stirling(x: Any) -> Any:
    """lgamma(x), from 12 up."""
    r = 1 / x
    return fma(x - 0.5, np.log(x) - 1, 0.41893853 + r * (1 / 12 - r * r * (1 / 360)))


def lgamma(x: Any) -> Any:
    """log(abs(gamma(x)))."""
    if math.isinf(x) or (x <= 0 and x == np.rint(x)):
        return math.inf
    if x >= 12:
        return stirling(x)
    if x <= -12:
        sine = np.sin(math.pi * (x - np.rint(x)))
        return np.log(math.pi / abs(x * sine)) - stirling(-x)
    if x <= -0.5 or x >= 3:
        return np.log(abs(tgamma(x)))
    if x < 0.5:
        return -np.log(abs(x)) - log1p(inverse_gamma_excess(x))
    if x < 1.5:
        return 0 if x == 1 else -log1p(inverse_gamma_excess(x - 1))
    r = x - 2
    p = ((4.3576623e-05 * r - 0.00020758525) * r + 0.00053586316) * r - 0.0012100958
    p = ((p * r + 0.00288788) * r - 0.0073820753) * r + 0.020580756
    return (((p * r - 0.06735251) * r + 0.32246703) * r + 0.42278433) * r
