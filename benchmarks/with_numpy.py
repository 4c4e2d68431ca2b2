"""The workloads in NumPy. These also give the results that the others must match."""

import concurrent.futures
import os

import numpy as np

from benchmarks.workloads import (
    A1,
    A2,
    A3,
    A4,
    A5,
    DENSITY,
    DRAWS,
    LEFT,
    RATE,
    SOFTENING,
    SPAN,
    STEPS,
    TOP,
    VOLATILITY,
    P,
)

THREADS = int(os.environ.get("BENCHMARK_THREADS", 1))
_copiers = concurrent.futures.ThreadPoolExecutor(THREADS)


def saxpy(x, y):
    y += np.float32(2) * x


def stencil(a, out):
    out[1:-1, 1:-1] = 0.2 * (
        a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    )


def total(x, out):
    out[0] = x.sum()


def transpose(a, out):
    out[...] = a.T


def matmul(a, b, out):
    np.matmul(a, b, out=out)


def histogram(x, counts):
    counts[...] = np.bincount(x, minlength=len(counts))


def mandelbrot(counts):
    """Only the points that have not escaped go on."""
    steps = np.arange(len(counts), dtype=np.float32) * np.float32(SPAN / len(counts))
    cx, cy = (axis.ravel() for axis in np.meshgrid(LEFT + steps, TOP + steps))
    x, y, pixels = np.zeros_like(cx), np.zeros_like(cy), np.arange(counts.size)
    counts[...] = STEPS
    for n in range(STEPS):
        xx, yy = x * x, y * y
        if not (live := xx + yy <= 4).all():
            counts.ravel()[pixels[~live]] = n
            x, y, xx, yy, cx, cy, pixels = (a[live] for a in (x, y, xx, yy, cx, cy, pixels))
        x, y = xx - yy + cx, 2 * x * y + cy


def _normal_cdf(d):
    k = 1 / (1 + P * np.abs(d))
    tail = DENSITY * np.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(spot, strike, years, prices, block=2**14):
    """In blocks, whose temporaries stay in the cache."""
    for start in range(0, len(spot), block):
        part = slice(start, start + block)
        s, k, t = spot[part], strike[part], years[part]
        spread = VOLATILITY * np.sqrt(t)
        d1 = (np.log(s / k) + (RATE + 0.5 * VOLATILITY**2) * t) / spread
        n1, n2 = _normal_cdf(d1), _normal_cdf(d1 - spread)
        discounted = k * np.exp(-RATE * t)
        prices[0, part] = s * n1 - discounted * n2
        prices[1, part] = discounted * (1 - n2) - s * (1 - n1)


def n_body(position, mass, acceleration, block=16):
    for start in range(0, len(mass), block):
        part = slice(start, start + block)
        gaps = position[:, None, :] - position[:, part, None]
        squares = np.einsum("aij,aij->ij", gaps, gaps) + SOFTENING
        acceleration[:, part] = np.einsum("aij,ij->ai", gaps, mass / (squares * np.sqrt(squares)))


def sparse(starts, columns, values, x, y):
    y[...] = np.add.reduceat(values * x[columns], starts[:-1])


def gather(table, places, out):
    np.take(table, places, out=out)


def scatter(x, places, out):
    out[places] = x


def search(keys, queries, out):
    out[...] = np.searchsorted(keys, queries)


def normal(out):
    draws = np.random.default_rng(0).normal(0, 1, (len(out), DRAWS))
    out[...] = np.einsum("ij,ij->i", draws, draws) / DRAWS


def prefix_sum(x, out):
    np.cumsum(x, out=out)


def sort(x):
    return np.sort(x)


def copy(x, out):
    """The C library's `memmove`, on as many threads as polykern has."""
    list(_copiers.map(np.copyto, np.array_split(out, THREADS), np.array_split(x, THREADS)))
