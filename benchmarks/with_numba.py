"""The workloads as a careful CPU programmer writes them: parallel, blocked and privatised."""

import math
import os

import numba
import numpy as np
from numba import float32, prange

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

OPTIONS = {"fastmath": bool(os.environ.get("BENCHMARK_FAST_MATH")), "error_model": "numpy"}
jit = numba.njit(parallel=True, **OPTIONS)

PARTS = 64


@jit
def _saxpy(a, x, y):
    for i in prange(len(x)):
        y[i] = a * x[i] + y[i]


def saxpy(x, y, a=np.float32(2)):  # noqa: B008
    _saxpy(a, x, y)


@jit
def stencil(a, out):
    rows, cols = a.shape
    for i in prange(1, rows - 1):
        for j in range(1, cols - 1):
            around = a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]
            out[i, j] = float32(0.2) * around


@jit
def total(x, out):
    partial = np.empty(PARTS, float32)
    for part in prange(PARTS):
        piece = x[len(x) * part // PARTS : len(x) * (part + 1) // PARTS]
        acc = float32(0)
        for i in range(len(piece)):
            acc += piece[i]
        partial[part] = acc
    acc = float32(0)
    for part in range(PARTS):
        acc += partial[part]
    out[0] = acc


@jit
def transpose(a, out):
    rows, cols = a.shape
    for block in prange((cols + 31) // 32):
        for i0 in range(0, rows, 32):
            for j in range(block * 32, min(block * 32 + 32, cols)):
                source, target = a[i0 : i0 + 32, j], out[j, i0 : i0 + 32]
                for i in range(len(target)):
                    target[i] = source[i]


@jit
def matmul(a, b, out):
    rows, inner = a.shape
    for block in prange((rows + 31) // 32):
        out[block * 32 : block * 32 + 32] = 0
        for k0 in range(0, inner, 64):
            for i in range(block * 32, min(block * 32 + 32, rows)):
                target = out[i]
                for k in range(k0, min(k0 + 64, inner)):
                    factor, source = a[i, k], b[k]
                    for j in range(len(target)):
                        target[j] += factor * source[j]


@jit
def histogram(x, counts):
    private = np.zeros((PARTS, len(counts)), np.int32)
    for part in prange(PARTS):
        piece, own = x[len(x) * part // PARTS : len(x) * (part + 1) // PARTS], private[part]
        for i in range(len(piece)):
            own[np.uint32(piece[i])] += 1
    for b in range(len(counts)):
        count = 0
        for part in range(PARTS):
            count += private[part, b]
        counts[b] = count


@jit
def mandelbrot(counts):
    rows, cols = counts.shape
    step = float32(SPAN / rows)
    for part in prange(PARTS):
        for i in range(np.int64(part), rows, PARTS):  # dealt out, as rows differ in cost
            cy = float32(TOP) + float32(i) * step
            for j in range(cols):
                cx = float32(LEFT) + float32(j) * step
                x = y = float32(0)
                n = 0
                while n < STEPS and x * x + y * y <= float32(4):
                    x, y = x * x - y * y + cx, float32(2) * x * y + cy
                    n += 1
                counts[i, j] = n


@numba.njit(inline="always", **OPTIONS)
def _normal_cdf(d):
    k = float32(1) / (float32(1) + float32(P) * abs(d))
    series = float32(A3) + k * (float32(A4) + k * float32(A5))
    series = k * (float32(A1) + k * (float32(A2) + k * series))
    tail = float32(DENSITY) * math.exp(float32(-0.5) * d * d) * series
    return float32(1) - tail if d > 0 else tail


@jit
def black_scholes(spot, strike, years, prices):
    call, put = prices[0], prices[1]
    for i in prange(len(spot)):
        s, k, t = spot[i], strike[i], years[i]
        spread = float32(VOLATILITY) * math.sqrt(t)
        d1 = (math.log(s / k) + float32(RATE + 0.5 * VOLATILITY**2) * t) / spread
        n1, n2 = _normal_cdf(d1), _normal_cdf(d1 - spread)
        discounted = k * math.exp(float32(-RATE) * t)
        call[i] = s * n1 - discounted * n2
        put[i] = discounted * (float32(1) - n2) - s * (float32(1) - n1)


@jit
def n_body(position, mass, acceleration):
    x, y, z = position[0], position[1], position[2]
    for i in prange(len(mass)):
        ax = ay = az = float32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(SOFTENING))
            pull = mass[j] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acceleration[0, i], acceleration[1, i], acceleration[2, i] = ax, ay, az


@jit
def prefix_sum(x, out):
    totals = np.empty(PARTS, float32)
    for part in prange(PARTS):
        piece = x[len(x) * part // PARTS : len(x) * (part + 1) // PARTS]
        acc = float32(0)
        for i in range(len(piece)):
            acc += piece[i]
        totals[part] = acc
    for part in prange(PARTS):
        start, stop = len(x) * part // PARTS, len(x) * (part + 1) // PARTS
        piece, target = x[start:stop], out[start:stop]
        acc = float32(0)
        for earlier in range(part):
            acc += totals[earlier]
        for i in range(len(piece)):
            acc += piece[i]
            target[i] = acc


@jit
def _radix_pass(source, target, shift):
    places = np.zeros((PARTS, 256), np.uint32)
    for part in prange(PARTS):
        own = places[part]
        for key in source[len(source) * part // PARTS : len(source) * (part + 1) // PARTS]:
            own[(key >> shift) & 255] += 1
    start = 0
    for digit in range(256):
        for part in range(PARTS):
            places[part, digit], start = start, start + places[part, digit]
    for part in prange(PARTS):
        own = places[part]
        for key in source[len(source) * part // PARTS : len(source) * (part + 1) // PARTS]:
            digit = (key >> shift) & 255
            target[own[digit]] = key
            own[digit] += 1


def sort(x):
    """A radix sort, as numba's `np.sort` is far slower. It is right only for positive floats."""
    source, first, second = x.view(np.uint32), *np.empty((2, len(x)), np.uint32)
    for shift in range(0, 32, 8):
        _radix_pass(source, first, shift)
        source, first, second = first, second, first
    return source.view(np.float32)


@jit
def copy(x, out):
    for i in prange(len(x)):
        out[i] = x[i]


@jit
def _normal(generators, out):
    for part in prange(len(generators)):
        rng = generators[np.int64(part)]
        for i in range(part, len(out), len(generators)):
            total = 0.0
            for _ in range(DRAWS):
                total += rng.normal(0, 1) ** 2
            out[i] = total / DRAWS


_generators = numba.typed.List(np.random.default_rng(0).spawn(numba.get_num_threads()))


def normal(out):
    _normal(_generators, out)
