"""The workloads as a GPU programmer writes them. The same text runs on every device."""

import math

import polykern as pk
from benchmarks.workloads import (
    A1,
    A2,
    A3,
    A4,
    A5,
    BINS,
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

TILE = 32
BLOCK = 256
GRID = 256  # groups in a grid-stride launch


@pk.kernel
def saxpy_kernel(a, x, y):
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


def saxpy(x, y):
    saxpy_kernel(2.0, x, y, ndrange=len(x))


@pk.kernel
def stencil_kernel(a, out):
    i, j = pk.global_id()
    rows, cols = a.shape
    if 0 < i < rows - 1 and 0 < j < cols - 1:
        out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def stencil(a, out):
    stencil_kernel(a, out, ndrange=a.shape)


@pk.kernel(group_size=BLOCK)
def total_kernel(x, out):
    partial = pk.shared(BLOCK, x.dtype)
    lid = pk.local_id()
    acc = 0.0
    for i in range(pk.global_id(), len(x), pk.global_size()):
        acc += x[i]
    partial[lid] = acc
    pk.barrier()
    stride = BLOCK // 2
    while stride > 0:
        if lid < stride:
            partial[lid] += partial[lid + stride]
        pk.barrier()
        stride //= 2
    if lid == 0:
        pk.atomic_add(out, 0, partial[0])


def total(x, out):
    out[0] = 0
    total_kernel(x, out, groups=GRID)


@pk.kernel(group_size=(TILE, TILE))
def transpose_kernel(a, out):
    tile = pk.shared((TILE, TILE + 1), a.dtype)
    rows, cols = a.shape
    ty, tx = pk.local_id()
    by, bx = pk.group_id()
    i, j = by * TILE + ty, bx * TILE + tx
    if i < rows and j < cols:
        tile[ty, tx] = a[i, j]
    pk.barrier()
    i, j = bx * TILE + ty, by * TILE + tx
    if i < cols and j < rows:
        out[i, j] = tile[tx, ty]


def transpose(a, out):
    transpose_kernel(a, out, groups=_tiles(a))


@pk.kernel(group_size=(TILE, TILE))
def matmul_kernel(a, b, out):
    a_tile = pk.shared((TILE, TILE), a.dtype)
    b_tile = pk.shared((TILE, TILE), b.dtype)
    rows, inner = a.shape
    cols = b.shape[1]
    ty, tx = pk.local_id()
    i, j = pk.global_id()
    acc = 0.0
    for k0 in range(0, inner, TILE):
        a_tile[ty, tx] = a[i, k0 + tx] if i < rows and k0 + tx < inner else 0
        b_tile[ty, tx] = b[k0 + ty, j] if k0 + ty < inner and j < cols else 0
        pk.barrier()
        for k in range(TILE):
            acc += a_tile[ty, k] * b_tile[k, tx]
        pk.barrier()
    if i < rows and j < cols:
        out[i, j] = acc


def matmul(a, b, out):
    matmul_kernel(a, b, out, groups=_tiles(out))


@pk.kernel(group_size=BLOCK)
def histogram_kernel(x, counts):
    own = pk.shared(BINS, counts.dtype)
    lid = pk.local_id()
    for b in range(lid, BINS, BLOCK):
        own[b] = 0
    pk.barrier()
    for i in range(pk.global_id(), len(x), pk.global_size()):
        pk.atomic_add(own, x[i], 1)
    pk.barrier()
    for b in range(lid, BINS, BLOCK):
        pk.atomic_add(counts, b, own[b])


def histogram(x, counts):
    counts[...] = 0
    histogram_kernel(x, counts, groups=GRID)


@pk.kernel
def mandelbrot_kernel(step, counts):
    i, j = pk.global_id()
    cx, cy = LEFT + j * step, TOP + i * step
    x = y = 0.0
    n = 0
    while n < STEPS and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        n += 1
    counts[i, j] = n


def mandelbrot(counts):
    mandelbrot_kernel(SPAN / len(counts), counts, ndrange=counts.shape)


def normal_cdf(d):
    k = 1 / (1 + P * abs(d))
    tail = DENSITY * math.exp(-0.5 * d * d) * k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5))))
    return 1 - tail if d > 0 else tail


@pk.kernel(fast_math=True)
def black_scholes_kernel(spot, strike, years, call, put):
    i = pk.global_id()
    s, k, t = spot[i], strike[i], years[i]
    spread = VOLATILITY * math.sqrt(t)
    d1 = (math.log(s / k) + (RATE + 0.5 * VOLATILITY**2) * t) / spread
    n1, n2 = normal_cdf(d1), normal_cdf(d1 - spread)
    discounted = k * math.exp(-RATE * t)
    call[i] = s * n1 - discounted * n2
    put[i] = discounted * (1 - n2) - s * (1 - n1)


def black_scholes(spot, strike, years, prices):
    black_scholes_kernel(spot, strike, years, *prices, ndrange=len(spot))


@pk.kernel(group_size=BLOCK, fast_math=True)
def n_body_kernel(position, mass, acceleration):
    tile = pk.shared((4, BLOCK), mass.dtype)
    n = len(mass)
    lid, i = pk.local_id(), pk.global_id()
    x = y = z = ax = ay = az = 0.0
    if i < n:
        x, y, z = position[0, i], position[1, i], position[2, i]
    for start in range(0, n, BLOCK):
        j = start + lid
        for axis in range(3):
            tile[axis, lid] = position[axis, j] if j < n else 0
        tile[3, lid] = mass[j] if j < n else 0
        pk.barrier()
        for k in range(BLOCK):
            dx, dy, dz = tile[0, k] - x, tile[1, k] - y, tile[2, k] - z
            inverse = pk.rsqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
            pull = tile[3, k] * inverse * inverse * inverse
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        pk.barrier()
    if i < n:
        acceleration[0, i], acceleration[1, i], acceleration[2, i] = ax, ay, az


def n_body(position, mass, acceleration):
    n_body_kernel(position, mass, acceleration, groups=pk.cdiv(len(mass), BLOCK))


@pk.kernel
def sparse_kernel(starts, columns, values, x, y):
    i = pk.global_id()
    acc = 0.0
    for k in range(starts[i], starts[i + 1]):
        acc += values[k] * x[columns[k]]
    y[i] = acc


def sparse(starts, columns, values, x, y):
    sparse_kernel(starts, columns, values, x, y, ndrange=len(y))


@pk.kernel
def gather_kernel(table, places, out):
    i = pk.global_id()
    out[i] = table[places[i]]


def gather(table, places, out):
    gather_kernel(table, places, out, ndrange=len(out))


@pk.kernel
def scatter_kernel(x, places, out):
    i = pk.global_id()
    out[places[i]] = x[i]


def scatter(x, places, out):
    scatter_kernel(x, places, out, ndrange=len(x))


@pk.kernel
def search_kernel(keys, queries, out):
    i = pk.global_id()
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < queries[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


def search(keys, queries, out):
    search_kernel(keys, queries, out, ndrange=len(out))


@pk.kernel
def normal_kernel(seed, out):
    i = pk.global_id()
    rng = pk.random.Generator(seed, i)
    total = 0.0
    for _ in range(DRAWS):
        total += rng.normal(0, 1) ** 2
    out[i] = total / DRAWS


def normal(out):
    normal_kernel(0, out, ndrange=len(out))


def prefix_sum(x, out):
    pk.cumsum(x, out=out)


def sort(x):
    return pk.sort(x)


def _tiles(array):
    return tuple(pk.cdiv(n, TILE) for n in array.shape)
