"""With other forms of loop: `while` for `for` and the reverse, grid strides, and unrolling."""

import polykern as pk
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

T = 32
ROWS = 8  # of work-items, in a group that transposes a tile
WIDTH = 256
LEVELS = 8  # of a tree over a group
GRID = 256
NEIGHBOURS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
COEFFICIENTS = (A1, A2, A3, A4, A5)


def tiles(array):
    return tuple(pk.cdiv(n, T) for n in array.shape)


@pk.kernel
def strided_saxpy(a, xs, ys):
    for p in range(pk.global_id(), len(xs), pk.global_size()):
        ys[p] = ys[p] + xs[p] * a


def saxpy(x, y):
    strided_saxpy(2.0, x, y, ndrange=GRID * WIDTH)


@pk.kernel(group_size=WIDTH)
def summation(xs, answer):
    cells = pk.shared(WIDTH, xs.dtype)
    t, p, s = pk.local_id(), pk.global_id(), 0.0
    while p < len(xs):
        s += xs[p]
        p += pk.global_size()
    cells[t] = s
    for level in range(LEVELS - 1, -1, -1):
        pk.barrier()
        if t < 1 << level:
            cells[t] += cells[t + (1 << level)]
    if t == 0:
        pk.atomic_add(answer, 0, cells[0])


def total(x, out):
    out[0] = 0
    summation(x, out, groups=GRID)


@pk.kernel
def relax(old, new):
    p, q = pk.global_id()
    s = 0.0
    for dp, dq in NEIGHBOURS:
        s += old[p + 1 + dp, q + 1 + dq]
    new[p + 1, q + 1] = 0.2 * s


def stencil(a, out):
    relax(a, out, ndrange=(a.shape[0] - 2, a.shape[1] - 2))


@pk.kernel(group_size=(ROWS, T))
def turn(old, new):
    cells = pk.shared((T, T + 1), old.dtype)
    v, u = pk.local_id()
    gv, gu = pk.group_id()
    for d in range(0, T, ROWS):
        if gv * T + v + d < old.shape[0] and gu * T + u < old.shape[1]:
            cells[v + d, u] = old[gv * T + v + d, gu * T + u]
    pk.barrier()
    for w in range(v, T, ROWS):
        if gu * T + w < new.shape[0] and gv * T + u < new.shape[1]:
            new[gu * T + w, gv * T + u] = cells[u, w]


def transpose(a, out):
    turn(a, out, groups=tiles(a))


@pk.kernel(group_size=(T, T))
def product(f, g, h):
    fs, gs = pk.shared((T, T), f.dtype), pk.shared((T, T), g.dtype)
    v, u = pk.local_id()
    p, q = pk.global_id()
    s, base = 0.0, 0
    while base < len(g):
        fs[v, u] = f[p, base + u] if p < len(f) and base + u < len(g) else 0.0
        gs[v, u] = g[base + v, q] if base + v < len(g) and q < g.shape[1] else 0.0
        pk.barrier()
        w = 0
        while w < T:
            s += fs[v, w] * gs[w, u]
            w += 1
        pk.barrier()
        base += T
    if p < h.shape[0] and q < h.shape[1]:
        h[p, q] = s


def matmul(a, b, out):
    product(a, b, out, groups=tiles(out))


@pk.kernel(group_size=WIDTH)
def frequencies(xs, answer):
    cells = pk.shared(BINS, answer.dtype)
    t = pk.local_id()
    for turn in pk.unroll(range(BINS // WIDTH)):
        cells[turn * WIDTH + t] = 0
    pk.barrier()
    p = pk.global_id()
    while p < len(xs):
        pk.atomic_add(cells, xs[p], 1)
        p += pk.global_size()
    pk.barrier()
    while t < BINS:
        pk.atomic_add(answer, t, cells[t])
        t += WIDTH


def histogram(x, counts):
    counts[...] = 0
    frequencies(x, counts, groups=GRID)


@pk.kernel
def orbits(h, picture):
    p, q = pk.global_id()
    u = v = uu = vv = 0.0
    depth = STEPS
    for k in range(STEPS):
        if uu + vv > 4:
            depth = k
            break
        v = 2 * u * v + (TOP + p * h)
        u = uu - vv + (LEFT + q * h)
        uu, vv = u * u, v * v
    picture[p, q] = depth


def mandelbrot(counts):
    orbits(SPAN / len(counts), counts, ndrange=counts.shape)


def cumulative(d):
    k, series = 1 / (1 + P * abs(d)), 0.0
    for power in range(len(COEFFICIENTS) - 1, -1, -1):
        series = k * (COEFFICIENTS[power] + series)
    beyond = DENSITY * series * pk.exp(-0.5 * d * d)
    return beyond if d <= 0 else 1 - beyond


@pk.kernel(fast_math=True)
def options(s, x, t, c, p):
    o = pk.global_id()
    while o < len(s):
        width = VOLATILITY * pk.sqrt(t[o])
        d = (pk.log(s[o] / x[o]) + t[o] * (RATE + VOLATILITY * VOLATILITY / 2)) / width
        now = x[o] * pk.exp(-RATE * t[o])
        high, low = cumulative(d), cumulative(d - width)
        c[o] = s[o] * high - now * low
        p[o] = now * (1 - low) - s[o] * (1 - high)
        o += pk.global_size()


def black_scholes(spot, strike, years, prices):
    options(spot, strike, years, *prices, ndrange=GRID * WIDTH)


@pk.kernel(fast_math=True)
def all_pairs(r, m, g):
    p = pk.global_id()
    gx = gy = gz = 0.0
    for q, weight in enumerate(m):
        u, v, w = r[0, q] - r[0, p], r[1, q] - r[1, p], r[2, q] - r[2, p]
        closeness = pk.rsqrt(SOFTENING + u * u + v * v + w * w)
        f = weight * closeness**3
        gx += u * f
        gy += v * f
        gz += w * f
    g[0, p], g[1, p], g[2, p] = gx, gy, gz


def n_body(position, mass, acceleration):
    all_pairs(position, mass, acceleration, ndrange=len(mass))
