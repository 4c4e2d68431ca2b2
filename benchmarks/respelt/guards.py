"""As if from CUDA: ids worked out by hand, early returns, and other guards."""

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
    LEFT,
    RATE,
    SOFTENING,
    SPAN,
    STEPS,
    TOP,
    VOLATILITY,
    P,
)

SIDE = 32
THREADS = 256
BLOCKS = 256


def tiles(array):
    return tuple(pk.cdiv(n, SIDE) for n in array.shape)


@pk.kernel(group_size=THREADS)
def axpy(n, alpha, src, dst):
    idx = pk.group_id() * pk.group_size() + pk.local_id()
    if idx >= n:
        return
    dst[idx] += alpha * src[idx]


def saxpy(x, y):
    axpy(len(x), 2.0, x, y, groups=pk.cdiv(len(x), THREADS))


@pk.kernel(group_size=THREADS)
def block_sum(n, data, result):
    sdata = pk.shared(THREADS, pk.float32)
    tid = pk.local_id()
    mine = pk.float32(0)
    for idx in range(pk.group_id() * THREADS + tid, n, THREADS * pk.num_groups()):
        mine = mine + data[idx]
    sdata[tid] = mine
    s = pk.group_size() >> 1
    while s >= 1:
        pk.barrier()
        if s > tid:
            sdata[tid] = sdata[tid] + sdata[tid + s]
        s >>= 1
    if tid != 0:
        return
    pk.atomic_add(result, 0, sdata[0])


def total(x, out):
    out[0] = 0
    block_sum(len(x), x, out, groups=BLOCKS)


@pk.kernel
def smooth(height, width, u, v):
    y, x = pk.global_id(0), pk.global_id(1)
    if y == 0 or x == 0 or y >= height - 1 or x >= width - 1:
        return
    v[y, x] = (u[y - 1, x] + u[y, x - 1] + u[y, x] + u[y, x + 1] + u[y + 1, x]) * 0.2


def stencil(a, out):
    smooth(*a.shape, a, out, ndrange=a.shape)


@pk.kernel(group_size=(SIDE, SIDE))
def flip(height, width, src, dst):
    block = pk.shared((SIDE, SIDE + 1), pk.float32)
    r, c = pk.local_id(0), pk.local_id(1)
    y0, x0 = pk.group_id(0) * SIDE, pk.group_id(1) * SIDE
    if not (y0 + r >= height or x0 + c >= width):
        block[r][c] = src[y0 + r][x0 + c]
    pk.barrier()
    if x0 + r >= width or y0 + c >= height:
        return
    dst[x0 + r][y0 + c] = block[c][r]


def transpose(a, out):
    flip(*a.shape, a, out, groups=tiles(a))


@pk.kernel(group_size=(SIDE, SIDE))
def gemm(m, n, depth, lhs, rhs, product):
    sa, sb = pk.shared((SIDE, SIDE), pk.float32), pk.shared((SIDE, SIDE), pk.float32)
    r, c = pk.local_id(0), pk.local_id(1)
    row, col = pk.group_id(0) * SIDE + r, pk.group_id(1) * SIDE + c
    value = pk.float32(0)
    for t in range((depth + SIDE - 1) // SIDE):
        if row < m and t * SIDE + c < depth:
            sa[r, c] = lhs[row, t * SIDE + c]
        else:
            sa[r, c] = 0
        sb[r, c] = 0
        if col < n and t * SIDE + r < depth:
            sb[r, c] = rhs[t * SIDE + r, col]
        pk.barrier()
        for e in range(SIDE):
            value = value + sb[e, c] * sa[r, e]
        pk.barrier()
    if row >= m or col >= n:
        return
    product[row, col] = value


def matmul(a, b, out):
    gemm(*out.shape, len(b), a, b, out, groups=tiles(out))


@pk.kernel(group_size=THREADS)
def tally(n, data, bins):
    local = pk.shared(BINS, pk.int32)
    tid = pk.local_id()
    if tid < BINS:
        local[tid] = 0
    pk.barrier()
    for idx in range(pk.group_id() * THREADS + tid, n, THREADS * pk.num_groups()):
        value = data[idx]
        pk.atomic_add(local, value, 1)
    pk.barrier()
    if tid < BINS:
        pk.atomic_add(bins, tid, local[tid])


def histogram(x, counts):
    counts[...] = 0
    tally(len(x), x, counts, groups=BLOCKS)


@pk.kernel(group_size=(8, SIDE))
def escape(size, pitch, limit, image):
    py = pk.group_id(0) * pk.group_size(0) + pk.local_id(0)
    px = pk.group_id(1) * pk.group_size(1) + pk.local_id(1)
    if px >= size or py >= size:
        return
    c_re, c_im = px * pitch + LEFT, py * pitch + TOP
    re, im, count = 0.0, 0.0, 0
    while count < limit:
        if re * re + im * im > 4.0:
            break
        new_re = re * re - im * im + c_re
        im = 2.0 * re * im + c_im
        re = new_re
        count += 1
    image[py, px] = count


def mandelbrot(counts):
    n = len(counts)
    escape(n, SPAN / n, STEPS, counts, groups=(pk.cdiv(n, 8), pk.cdiv(n, SIDE)))


def cnd(d):
    k = 1.0 / (1.0 + P * math.fabs(d))
    w = DENSITY * math.exp(-0.5 * d * d) * (k * (A1 + k * (A2 + k * (A3 + k * (A4 + k * A5)))))
    if d > 0:
        w = 1.0 - w
    return w


@pk.kernel(group_size=THREADS, fast_math=True)
def price(n, r, v, stock, strike, term, calls, puts):
    opt = pk.group_id() * THREADS + pk.local_id()
    if opt >= n:
        return
    root = math.sqrt(term[opt])
    d1 = (math.log(stock[opt] / strike[opt]) + (r + 0.5 * v * v) * term[opt]) / (v * root)
    d2 = d1 - v * root
    cnd1, cnd2, decay = cnd(d1), cnd(d2), math.exp(-r * term[opt])
    calls[opt] = stock[opt] * cnd1 - strike[opt] * decay * cnd2
    puts[opt] = strike[opt] * decay * (1.0 - cnd2) - stock[opt] * (1.0 - cnd1)


def black_scholes(spot, strike, years, prices):
    n = len(spot)
    price(n, RATE, VOLATILITY, spot, strike, years, *prices, groups=pk.cdiv(n, THREADS))


@pk.kernel(group_size=THREADS, fast_math=True)
def forces(n, px, py, pz, m, fx, fy, fz):
    sx, sy = pk.shared(THREADS, pk.float32), pk.shared(THREADS, pk.float32)
    sz, sm = pk.shared(THREADS, pk.float32), pk.shared(THREADS, pk.float32)
    tid = pk.local_id()
    me = pk.group_id() * THREADS + tid
    safe = min(me, n - 1)
    x, y, z = px[safe], py[safe], pz[safe]
    gx, gy, gz = 0.0, 0.0, 0.0
    for t in range(pk.num_groups()):
        other = t * THREADS + tid
        if other < n:
            sx[tid], sy[tid], sz[tid], sm[tid] = px[other], py[other], pz[other], m[other]
        pk.barrier()
        for e in range(min(THREADS, n - t * THREADS)):
            rx, ry, rz = sx[e] - x, sy[e] - y, sz[e] - z
            inv = 1.0 / math.sqrt(rx * rx + ry * ry + rz * rz + SOFTENING)
            s = sm[e] * (inv * inv * inv)
            gx, gy, gz = gx + rx * s, gy + ry * s, gz + rz * s
        pk.barrier()
    if me >= n:
        return
    fx[me], fy[me], fz[me] = gx, gy, gz


def n_body(position, mass, acceleration):
    forces(len(mass), *position, mass, *acceleration, groups=pk.cdiv(len(mass), THREADS))
