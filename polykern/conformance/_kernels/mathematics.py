"""The functions of `math` and NumPy, however they are imported, and their special values."""

import math
from math import exp as exponential
from math import pi

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def normal_cdf(d):
    """Abramowitz and Stegun's approximation 26.2.17."""
    k = 1 / (1 + 0.2316419 * abs(d))
    series = 1.781477937 + k * (-1.821255978 + k * 1.330274429)
    series = k * (0.31938153 + k * (-0.356563782 + k * series))
    tail = exponential(-d * d / 2) / math.sqrt(2 * pi) * series
    return 1 - tail if d > 0 else tail


@pk.kernel
def black_scholes(spot, strike, years, rate, volatility, call):
    """The price of a European call option."""
    i = pk.global_id()
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + volatility**2 / 2) * years[i]) / spread
    discount = pk.exp(-rate * years[i])
    call[i] = spot[i] * normal_cdf(d1) - strike[i] * discount * normal_cdf(d1 - spread)


@cases.of(black_scholes)
def _(data):
    spot, strike, years = (data.floats(1001, low=0.5, high=2) for _ in range(3))
    cdf = np.vectorize(lambda d: math.erfc(-d / 2**0.5) / 2)
    forward, spread = spot * np.exp(0.03 * years), 0.25 * np.sqrt(years)
    d = np.log(forward / strike) / spread
    expected = (forward * cdf(d + spread / 2) - strike * cdf(d - spread / 2)) * spot / forward
    launch = Launch(spot, strike, years, 0.03, 0.25, data.blank(1001), ndrange=1001)
    return launch.gives(call=expected)


SOFTENING = 0.01


@pk.kernel(fast_math=True)
def gravity(positions, masses, accelerations):
    """The pull of every body on every other, in the plane."""
    i = pk.global_id()
    ax = ay = 0.0
    for j in range(len(masses)):
        dx = positions[j, 0] - positions[i, 0]
        dy = positions[j, 1] - positions[i, 1]
        pull = masses[j] * pk.rsqrt(dx * dx + dy * dy + SOFTENING) ** 3
        ax = pk.fma(pull, dx, ax)
        ay = pk.fma(pull, dy, ay)
    accelerations[i, 0] = ax
    accelerations[i, 1] = ay


@cases.of(gravity)
def _(data):
    positions, masses = data.floats(131, 2), data.floats(131, low=0, high=0.01)
    offsets = positions.astype(float) - positions[:, None]
    pulls = masses / ((offsets**2).sum(axis=2) + SOFTENING) ** 1.5
    launch = Launch(positions, masses, data.blank(131, 2), ndrange=131)
    return launch.gives(accelerations=np.einsum("ij,ijk->ik", pulls, offsets))


@pk.kernel
def elementary(x, out):
    """A table of the elementary functions, for 0 < x < 1."""
    i = pk.global_id()
    v = x[i]
    out[0, i] = math.sin(v) + 2 * np.cos(v) + 3 * pk.tan(v)
    out[1, i] = math.asin(v) + 2 * np.arccos(v) + 3 * math.atan(v)
    out[2, i] = math.sinh(v) + 2 * math.cosh(v) + 3 * np.tanh(v)
    out[3, i] = np.arcsinh(v) + 2 * math.acosh(1 + v) + 3 * math.atanh(v)
    out[4, i] = np.exp2(v) + math.log2(v) + 2 * np.log10(v) + math.log(v, 3)
    out[5, i] = math.atan2(v, -0.5) + math.radians(v) + np.degrees(v) / math.tau
    out[6, i] = v**1.5 + pow(math.e, v) + np.square(v) + v**-2


def _elementary(data, dtype):
    x = data.floats(203, low=0.1, high=0.9, dtype=dtype)
    v = x.astype(np.float64)
    expected = [
        np.sin(v) + 2 * np.cos(v) + 3 * np.tan(v),
        np.arcsin(v) + 2 * np.arccos(v) + 3 * np.arctan(v),
        np.sinh(v) + 2 * np.cosh(v) + 3 * np.tanh(v),
        np.arcsinh(v) + 2 * np.arccosh(1 + v) + 3 * np.arctanh(v),
        2**v + np.log(v) * (1 / np.log(2) + 2 / np.log(10) + 1 / np.log(3)),
        np.arctan2(v, -0.5) + v * np.pi / 180 + v * 90 / np.pi**2,
        v**1.5 + np.exp(v) + v * v + 1 / (v * v),
    ]
    return Launch(x, data.blank(7, 203, dtype=dtype), ndrange=203).gives(out=expected)


@cases.of(elementary, "float32")
def _(data):
    return _elementary(data, np.float32)


@cases.of(elementary, "float64", refused_by=("metal",))
def _(data):
    return _elementary(data, np.float64)


@pk.kernel
def rounding(x, whole, real):
    """Those of `math` give integers and NumPy's give floats."""
    i = pk.global_id()
    v = x[i]
    whole[0, i] = math.floor(v) // 2
    whole[1, i] = math.ceil(v)
    whole[2, i] = round(v)  # halves go to the even side
    whole[3, i] = int(v)
    whole[4, i] = pk.cdiv(math.trunc(v), 3)
    real[0, i] = np.floor(v) / 2 + np.ceil(v)
    real[1, i] = np.rint(v) + np.trunc(v)
    real[2, i] = math.fmod(v, 1.5)
    real[3, i] = math.copysign(2, v) + np.sign(v)
    real[4, i] = math.ldexp(math.fabs(v), i % 5)


@cases.of(rounding)
def _(data):
    v = np.arange(-45, 46, dtype=np.float32) / 4
    whole = [np.floor(v / 2), np.ceil(v), np.rint(v), np.trunc(v), np.ceil(np.trunc(v) / 3)]
    real = [
        np.floor(v) / 2 + np.ceil(v),
        np.rint(v) + np.trunc(v),
        np.fmod(v, 1.5),
        np.copysign(2, v) + np.sign(v),
        abs(v) * 2 ** (np.arange(91) % 5),
    ]
    launch = Launch(v, data.blank(5, 91, dtype=np.int32), data.blank(5, 91), ndrange=91)
    return launch.gives(whole=whole, real=real, epsilons=0)


@pk.kernel
def special_values(x, y, real, flags):
    """NaN and the infinities behave as they do in NumPy."""
    i, j = pk.global_id()
    a, b = x[i], y[j]
    real[0, i, j] = min(a, b)  # keeps a NaN
    real[1, i, j] = np.maximum(a, b)
    real[2, i, j] = np.fmin(a, b)  # ignores one
    real[3, i, j] = math.sqrt(a) + math.log(b)
    real[4, i, j] = np.where(math.isfinite(a), a / b, math.nan)
    flags[0, i, j] = math.isnan(a) or np.isinf(b)
    flags[1, i, j] = not a < b
    flags[2, i, j] = a != b


@cases.of(special_values)
def _(data):
    x = np.float32([np.nan, -np.inf, -2.5, -0.0, 0.0, 1.5, np.inf])
    y = np.float32([np.inf, 1.5, 0.0, np.nan, -4])
    a, b = np.meshgrid(x, y, indexing="ij")
    real = [
        np.minimum(a, b),
        np.maximum(a, b),
        np.fmin(a, b),
        np.sqrt(a) + np.log(b),
        np.where(np.isfinite(a), a / b, np.nan),
    ]
    launch = Launch(x, y, data.blank(5, 7, 5), data.blank(3, 7, 5, dtype=bool), ndrange=(7, 5))
    return launch.gives(real=real, flags=[np.isnan(a) | np.isinf(b), ~(a < b), a != b])


@pk.kernel
def polar(a, rotation, inverse):
    """The rotation or reflection nearest to each matrix, and its inverse."""
    i = pk.global_id()
    u, _, vh = np.linalg.svd(a[i])
    rotation[i] = u @ vh
    inverse[i] = np.linalg.inv(a[i])


@cases.of(polar)
def _(data):
    a = data.floats(37, 3, 3) / 4 + np.array([[0, 2, 0], [-3, 0, 0], [0, 0, -2]], np.float32)
    a[::2] *= np.float32(1e20)  # too large for the closed formula
    u, _, vh = np.linalg.svd(a)
    return Launch(a, data.blank(37, 3, 3), data.blank(37, 3, 3), ndrange=37).gives(
        rotation=lambda actual: np.allclose(actual, u @ vh, atol=1e-5),
        inverse=lambda actual: np.allclose(actual @ a, np.eye(3), atol=1e-5),
    )
