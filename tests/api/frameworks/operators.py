"""Kernels and operators that the tests of each framework share."""

import math

import numpy as np

import polykern as pk


@pk.kernel
def scale(x, y, factor):
    i = pk.global_id()
    y[i] = factor * x[i]


@pk.op
def scaled(x, factor=2.0):
    y = pk.empty_like(x)
    scale(x, y, factor, ndrange=len(x))
    return y


@scaled.backward
def _(dy, x, factor):
    return scaled(dy, factor)


@pk.kernel
def rms_norm_rows(x, weight, y, eps):
    row = pk.global_id()
    factor = 1 / math.sqrt((x[row] ** 2).mean() + eps)
    y[row] = x[row] * factor * weight[:]


@pk.kernel
def rms_norm_gradient(dy, x, weight, dx, dweight, eps):
    row, n = pk.global_id(), x.shape[1]
    factor = 1 / math.sqrt((x[row] ** 2).mean() + eps)
    along = (dy[row] * weight[:] * x[row]).mean()
    for j in range(n):
        dx[row, j] = factor * (dy[row, j] * weight[j] - x[row, j] * along * factor**2)
        dweight[j] += dy[row, j] * x[row, j] * factor


@pk.op
def rms_norm(x, weight, eps=1e-6):
    y = pk.empty_like(x)
    rms_norm_rows(x, weight, y, eps, ndrange=len(x))
    return y


@rms_norm.backward
def _(dy, x, weight, eps):
    dx, dweight = pk.empty_like(x), pk.zeros_like(weight)
    rms_norm_gradient(dy, x, weight, dx, dweight, eps, ndrange=len(x))
    return dx, dweight


def rms_norm_reference(x, weight, eps=1e-6):
    return x / ((x**2).mean(-1)[..., None] + eps) ** 0.5 * weight


@pk.kernel
def find_peaks(x, peaks, places):
    row = pk.global_id()
    peaks[row], places[row] = x[row].max(), x[row].argmax()


@pk.op
def peaks(x):
    """Two results, of another shape than the argument's; and no gradient."""
    values = pk.empty_like(x, shape=len(x))
    places = pk.zeros_like(x, pk.int64, shape=(len(x),))
    find_peaks(x, values, places, ndrange=len(x))
    return values, places


@pk.op
def in_place(x):
    scale(x, x[:], 2.0, ndrange=len(x))
    return pk.zeros_like(x)


@pk.op
def by_its_own_operator(x):
    x += 1
    return pk.zeros_like(x)


TABLE = np.arange(20.0, dtype=np.float32)


@pk.kernel
def look_up(places, out):
    i = pk.global_id()
    out[i] = TABLE[places[i]]


@pk.op
def looked_up(places):
    out = pk.empty_like(places, pk.float32)
    look_up(places, out, ndrange=len(out))
    return out
