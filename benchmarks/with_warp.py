"""The workloads for Warp's CPU device, which runs a launch on one thread. So the kernels that would
need atomics are one serial loop."""

import warp as wp

from benchmarks.workloads import (
    A1,
    A2,
    A3,
    A4,
    A5,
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

wp.set_module_options({"fast_math": True, "enable_backward": False})
wp.set_device("cpu")

Floats, Grid = wp.array(dtype=float), wp.array2d(dtype=float)
Counts, Table = wp.array(dtype=int), wp.array2d(dtype=int)
Sums = wp.types.vector(16, float)
DRIFT = RATE + 0.5 * VOLATILITY**2


def resident(array):
    return wp.array(array, copy=False)


@wp.kernel
def _saxpy(a: float, x: Floats, y: Floats):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


def saxpy(x, y):
    wp.launch(_saxpy, len(x), [2.0, x, y])


@wp.kernel
def _total(x: Floats, out: Floats):
    sums = Sums()
    for i in range(0, x.shape[0], 16):
        for lane in range(16):
            sums[lane] += x[i + lane]
    out[0] = wp.dot(sums, Sums(1.0))


def total(x, out):
    wp.launch(_total, 1, [x, out])


@wp.kernel
def _stencil(a: Grid, out: Grid):
    i = wp.tid() + 1
    for j in range(1, a.shape[1] - 1):
        out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def stencil(a, out):
    wp.launch(_stencil, a.shape[0] - 2, [a, out])


@wp.kernel
def _transpose(a: Grid, out: Grid):
    across, down = wp.tid()
    for j in range(across * 32, across * 32 + 32):
        for i in range(down * 32, down * 32 + 32):
            out[j, i] = a[i, j]


def transpose(a, out):
    wp.launch(_transpose, (a.shape[1] // 32, a.shape[0] // 32), [a, out])


@wp.kernel
def _matmul(a: Grid, b: Grid, out: Grid):
    i = wp.tid()
    for j in range(out.shape[1]):
        out[i, j] = 0.0
    for k in range(a.shape[1]):
        factor = a[i, k]
        for j in range(out.shape[1]):
            out[i, j] = out[i, j] + factor * b[k, j]  # `+=` would be atomic


def matmul(a, b, out):
    wp.launch(_matmul, out.shape[0], [a, b, out])


@wp.kernel
def _histogram(x: Counts, counts: Counts):
    for i in range(x.shape[0]):
        counts[x[i]] = counts[x[i]] + 1


def histogram(x, counts):
    counts.zero_()
    wp.launch(_histogram, 1, [x, counts])


@wp.kernel
def _mandelbrot(step: float, counts: Table):
    i, j = wp.tid()
    cx, cy = LEFT + float(j) * step, TOP + float(i) * step
    # Warp takes a bare literal for a constant.
    x, y, n = float(0), float(0), int(0)  # noqa: RUF046, UP018
    while n < STEPS and x * x + y * y <= 4.0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        n += 1
    counts[i, j] = n


def mandelbrot(counts):
    wp.launch(_mandelbrot, counts.shape, [SPAN / len(counts), counts])


@wp.func
def _normal_cdf(d: float):
    k = 1.0 / (1.0 + P * wp.abs(d))
    tail = DENSITY * wp.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
    return wp.where(d > 0.0, 1.0 - tail, tail)


@wp.kernel
def _black_scholes(spot: Floats, strike: Floats, years: Floats, prices: Grid):
    i = wp.tid()
    s, k, t = spot[i], strike[i], years[i]
    spread = VOLATILITY * wp.sqrt(t)
    d1 = (wp.log(s / k) + DRIFT * t) / spread
    n1, n2 = _normal_cdf(d1), _normal_cdf(d1 - spread)
    discounted = k * wp.exp(-RATE * t)
    prices[0, i] = s * n1 - discounted * n2
    prices[1, i] = discounted * (1.0 - n2) - s * (1.0 - n1)


def black_scholes(spot, strike, years, prices):
    wp.launch(_black_scholes, len(spot), [spot, strike, years, prices])


@wp.kernel
def _n_body(position: Grid, mass: Floats, acceleration: Grid):
    i = wp.tid()
    here, pull = wp.vec3(position[0, i], position[1, i], position[2, i]), wp.vec3()
    for j in range(mass.shape[0]):
        gap = wp.vec3(position[0, j], position[1, j], position[2, j]) - here
        inverse = 1.0 / wp.sqrt(wp.length_sq(gap) + SOFTENING)
        pull += gap * (mass[j] * inverse * inverse * inverse)
    for axis in range(3):
        acceleration[axis, i] = pull[axis]


def n_body(position, mass, acceleration):
    wp.launch(_n_body, len(mass), [position, mass, acceleration])


def prefix_sum(x, out):
    wp.utils.array_scan(x, out, inclusive=True)


def sort(x):
    """Its sort takes pairs, with as much again of room."""
    keys, values = wp.empty(2 * len(x), dtype=float), wp.empty(2 * len(x), dtype=int)
    wp.copy(keys, x, count=len(x))
    wp.utils.radix_sort_pairs(keys, values, len(x))
    return keys[: len(x)]
