"""With an argument in the place of each constant that may be one, the sizes of tiles included."""

import math

import polykern as pk
from benchmarks.with_polykern import BLOCK, GRID, TILE, normal_cdf
from benchmarks.workloads import LEFT, RATE, SOFTENING, SPAN, STEPS, TOP, VOLATILITY


def tiles(array):
    return tuple(pk.cdiv(n, TILE) for n in array.shape)


@pk.kernel
def axpy(a, x, y, x_step, y_step):
    i = pk.global_id()
    y[i * y_step] = a * x[i * x_step] + y[i * y_step]


def saxpy(x, y):
    axpy(2.0, x, y, 1, 1, ndrange=len(x))


@pk.kernel
def average(a, out, reach, weight):
    i, j = pk.global_id()
    rows, cols = a.shape
    if reach <= i < rows - reach and reach <= j < cols - reach:
        around = a[i - reach, j] + a[i + reach, j] + a[i, j - reach] + a[i, j + reach]
        out[i, j] = weight * (a[i, j] + around)


def stencil(a, out):
    average(a, out, 1, 0.2, ndrange=a.shape)


@pk.kernel(group_size=BLOCK)
def add_up(x, out, width):
    partial = pk.shared(width, x.dtype)
    lid = pk.local_id()
    acc = 0.0
    for i in range(pk.global_id(), len(x), pk.num_groups() * width):
        acc += x[i]
    partial[lid] = acc
    pk.barrier()
    stride = width // 2
    while stride > 0:
        if lid < stride:
            partial[lid] += partial[lid + stride]
        pk.barrier()
        stride //= 2
    if lid == 0:
        pk.atomic_add(out, 0, partial[0])


def total(x, out):
    out[0] = 0
    add_up(x, out, BLOCK, groups=GRID)


@pk.kernel(group_size=(TILE, TILE))
def flip(a, out, side):
    tile = pk.shared((side, side + 1), a.dtype)
    rows, cols = a.shape
    ty, tx = pk.local_id()
    by, bx = pk.group_id()
    i, j = by * side + ty, bx * side + tx
    if i < rows and j < cols:
        tile[ty, tx] = a[i, j]
    pk.barrier()
    i, j = bx * side + ty, by * side + tx
    if i < cols and j < rows:
        out[i, j] = tile[tx, ty]


def transpose(a, out):
    flip(a, out, TILE, groups=tiles(a))


@pk.kernel(group_size=(TILE, TILE))
def multiply(a, b, out, side):
    a_tile, b_tile = pk.shared((side, side), a.dtype), pk.shared((side, side), b.dtype)
    rows, inner = a.shape
    cols = b.shape[1]
    ty, tx = pk.local_id()
    i, j = pk.global_id()
    acc = 0.0
    for k0 in range(0, inner, side):
        a_tile[ty, tx] = a[i, k0 + tx] if i < rows and k0 + tx < inner else 0
        b_tile[ty, tx] = b[k0 + ty, j] if k0 + ty < inner and j < cols else 0
        pk.barrier()
        for k in range(side):
            acc += a_tile[ty, k] * b_tile[k, tx]
        pk.barrier()
    if i < rows and j < cols:
        out[i, j] = acc


def matmul(a, b, out):
    multiply(a, b, out, TILE, groups=tiles(out))


@pk.kernel(group_size=BLOCK)
def count(x, counts, bins, width):
    own = pk.shared(bins, counts.dtype)
    lid = pk.local_id()
    for b in range(lid, bins, width):
        own[b] = 0
    pk.barrier()
    for i in range(pk.global_id(), len(x), pk.global_size()):
        pk.atomic_add(own, x[i], 1)
    pk.barrier()
    for b in range(lid, bins, width):
        pk.atomic_add(counts, b, own[b])


def histogram(x, counts):
    counts[...] = 0
    count(x, counts, len(counts), BLOCK, groups=GRID)


@pk.kernel
def iterate(left, top, step, steps, limit, counts):
    i, j = pk.global_id()
    cx, cy = left + j * step, top + i * step
    x = y = 0.0
    n = 0
    while n < steps and x * x + y * y <= limit:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        n += 1
    counts[i, j] = n


def mandelbrot(counts):
    iterate(LEFT, TOP, SPAN / len(counts), STEPS, 4.0, counts, ndrange=counts.shape)


@pk.kernel(fast_math=True)
def value(spot, strike, years, rate, volatility, call, put):
    i = pk.global_id()
    s, k, t = spot[i], strike[i], years[i]
    spread = volatility * math.sqrt(t)
    d1 = (math.log(s / k) + (rate + 0.5 * volatility**2) * t) / spread
    n1, n2 = normal_cdf(d1), normal_cdf(d1 - spread)
    discounted = k * math.exp(-rate * t)
    call[i] = s * n1 - discounted * n2
    put[i] = discounted * (1 - n2) - s * (1 - n1)


def black_scholes(spot, strike, years, prices):
    value(spot, strike, years, RATE, VOLATILITY, *prices, ndrange=len(spot))


@pk.kernel(group_size=BLOCK, fast_math=True)
def attract(position, mass, acceleration, width, softening):
    tile = pk.shared((4, width), mass.dtype)
    n = len(mass)
    lid, i = pk.local_id(), pk.global_id()
    x = y = z = ax = ay = az = 0.0
    if i < n:
        x, y, z = position[0, i], position[1, i], position[2, i]
    for start in range(0, n, width):
        j = start + lid
        for axis in range(3):
            tile[axis, lid] = position[axis, j] if j < n else 0
        tile[3, lid] = mass[j] if j < n else 0
        pk.barrier()
        for k in range(width):
            dx, dy, dz = tile[0, k] - x, tile[1, k] - y, tile[2, k] - z
            inverse = pk.rsqrt(dx * dx + dy * dy + dz * dz + softening)
            pull = tile[3, k] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        pk.barrier()
    if i < n:
        acceleration[0, i], acceleration[1, i], acceleration[2, i] = ax, ay, az


def n_body(position, mass, acceleration):
    attract(position, mass, acceleration, BLOCK, SOFTENING, groups=pk.cdiv(len(mass), BLOCK))
