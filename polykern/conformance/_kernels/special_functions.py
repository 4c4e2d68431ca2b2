"""The functions of `math` that Metal gets from polykern, and other targets from their vendor."""

import math

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


def special(x, y):
    near_zero = math.log1p(abs(x)), math.expm1(x), math.erf(x), math.erfc(x)
    exact = math.cbrt(x), math.hypot(x, y), math.remainder(x, y)
    return *near_zero, *exact, math.gamma(x), math.lgamma(abs(x))


@pk.kernel
def special_functions(x, y, out):
    i = pk.global_id()
    for k, value in enumerate(special(x[i], y[i])):
        out[k, i] = value


@cases.of(special_functions)
def _(data):
    x, y = data.floats(301, low=-14, high=14), data.floats(301, low=0.5, high=3)
    x[::2] /= 16
    expected = np.transpose([special(float(a), float(b)) for a, b in zip(x, y)])
    return Launch(x, y, data.blank(9, 301), ndrange=301).gives(out=expected)
