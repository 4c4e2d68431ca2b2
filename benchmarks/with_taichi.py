"""The workloads for Taichi's CPU back end, which has fast math by default and works in place on
NumPy's arrays. A kernel's outermost loops are parallel. It has no sort that suits a CPU."""

import numpy as np
import taichi as ti

from benchmarks.workloads import (
    A1,
    A2,
    A3,
    A4,
    A5,
    BINS,
    DENSITY,
    LEFT,
    RATE,
    SOFTENING,
    SPAN,
    STEPS,
    TOP,
    VOLATILITY,
    P,
)

ti.init(ti.cpu, offline_cache=False, unrolling_limit=0)

PARTS = 64
Floats, Grid = ti.types.ndarray(ti.f32, 1), ti.types.ndarray(ti.f32, 2)
Counts, Table = ti.types.ndarray(ti.i32, 1), ti.types.ndarray(ti.i32, 2)


@ti.func
def _bounds(n, part):
    length = (n + PARTS - 1) // PARTS
    return part * length, ti.min(n, (part + 1) * length)


@ti.kernel
def _saxpy(a: ti.f32, x: Floats, y: Floats):
    for i in range(x.shape[0]):
        y[i] = a * x[i] + y[i]


def saxpy(x, y):
    _saxpy(2.0, x, y)


@ti.kernel
def _totals(x: Floats, totals: Floats):
    ti.loop_config(block_dim=1)
    for part in range(PARTS):
        start, stop = _bounds(x.shape[0], part)
        acc = 0.0
        for i in range(start, stop):
            acc += x[i]
        totals[part] = acc


def total(x, out):
    totals = np.empty(PARTS, np.float32)
    _totals(x, totals)
    out[0] = totals.sum()


@ti.kernel
def stencil(a: Grid, out: Grid):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@ti.kernel
def transpose(a: Grid, out: Grid):
    for across, down in ti.ndrange(a.shape[1] // 32, a.shape[0] // 32):
        for j in range(across * 32, across * 32 + 32):
            for i in range(down * 32, down * 32 + 32):
                out[j, i] = a[i, j]


@ti.kernel
def matmul(a: Grid, b: Grid, out: Grid):
    """A tile of 4 by 16 sums stays in registers."""
    for across, down in ti.ndrange(out.shape[1] // 16, out.shape[0] // 4):
        sums = ti.Matrix.zero(ti.f32, 4, 16)
        for k in range(a.shape[1]):
            for i, j in ti.static(ti.ndrange(4, 16)):
                sums[i, j] += a[down * 4 + i, k] * b[k, across * 16 + j]
        for i, j in ti.static(ti.ndrange(4, 16)):
            out[down * 4 + i, across * 16 + j] = sums[i, j]


@ti.kernel
def _histograms(x: Counts, private: Table):
    ti.loop_config(block_dim=1)
    for part in range(PARTS):
        start, stop = _bounds(x.shape[0], part)
        for i in range(start, stop):
            private[part, x[i]] = private[part, x[i]] + 1  # `+=` would be atomic


def histogram(x, counts):
    private = np.zeros((PARTS, BINS), np.int32)
    _histograms(x, private)
    private.sum(0, out=counts)


@ti.kernel
def mandelbrot(counts: Table):
    step = SPAN / counts.shape[0]
    for i, j in counts:
        cx, cy = LEFT + j * step, TOP + i * step
        x, y, n = 0.0, 0.0, 0
        while n < STEPS and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            n += 1
        counts[i, j] = n


@ti.func
def _normal_cdf(d):
    k = 1 / (1 + P * abs(d))
    tail = DENSITY * ti.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
    return ti.select(d > 0, 1 - tail, tail)


@ti.kernel
def black_scholes(spot: Floats, strike: Floats, years: Floats, prices: Grid):
    for i in range(spot.shape[0]):
        s, k, t = spot[i], strike[i], years[i]
        spread = VOLATILITY * ti.sqrt(t)
        d1 = (ti.log(s / k) + (RATE + 0.5 * VOLATILITY**2) * t) / spread
        n1, n2 = _normal_cdf(d1), _normal_cdf(d1 - spread)
        discounted = k * ti.exp(-RATE * t)
        prices[0, i] = s * n1 - discounted * n2
        prices[1, i] = discounted * (1 - n2) - s * (1 - n1)


@ti.kernel
def n_body(position: Grid, mass: Floats, acceleration: Grid):
    for i in range(mass.shape[0]):
        x, y, z = position[0, i], position[1, i], position[2, i]
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(mass.shape[0]):
            dx, dy, dz = position[0, j] - x, position[1, j] - y, position[2, j] - z
            inverse = ti.rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
            pull = mass[j] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acceleration[0, i], acceleration[1, i], acceleration[2, i] = ax, ay, az


@ti.kernel
def _running_sums(x: Floats, starts: Floats, out: Floats):
    ti.loop_config(block_dim=1)
    for part in range(PARTS):
        start, stop = _bounds(x.shape[0], part)
        acc = starts[part]
        for i in range(start, stop):
            acc += x[i]
            out[i] = acc


def prefix_sum(x, out):
    totals = np.zeros(PARTS + 1, np.float32)
    _totals(x, totals[1:])
    _running_sums(x, totals.cumsum(), out)
