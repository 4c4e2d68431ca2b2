"""The third of the wide set that tests whether a gain carries over to unseen kernels.

Do not read, profile or time these while you tune the compiler.
"""

import math

import numpy as np

import polykern as pk
from benchmarks.wide.workload import (
    THREADS,
    Call,
    Kind,
    floats,
    from_bfloat16,
    from_float16,
    octets,
    prange,
    share,
    signed,
    to_bfloat16,
    workload,
    zeros,
)


@pk.kernel
def wavelet_step(signal, out):
    i = pk.global_id()
    a, b, c, d = signal[2 * i], signal[2 * i + 1], signal[2 * i + 2], signal[2 * i + 3]
    out[0, i] = 0.48296291 * a + 0.83651630 * b + 0.22414387 * c - 0.12940952 * d
    out[1, i] = -0.12940952 * a - 0.22414387 * b + 0.83651630 * c - 0.48296291 * d


@workload(Kind.STRIDED, wavelet_step, (150, 25_000, 2_500_000), atol=1e-5)
def wavelet_step_input(rng, n):
    return Call(signed(rng, 2 * n + 2), zeros(2, n), ndrange=n)


def median(a, b, c):
    return max(min(a, b), min(max(a, b), c))


def ordered(image, y, left, x, right):
    a, b, c = image[y, left], image[y, x], image[y, right]
    return min(a, b, c), median(a, b, c), max(a, b, c)


@pk.kernel
def median_filter(image, out):
    y, x = pk.global_id()
    left, right = max(x - 1, 0), min(x + 1, image.shape[1] - 1)
    a = ordered(image, max(y - 1, 0), left, x, right)
    b = ordered(image, y, left, x, right)
    c = ordered(image, min(y + 1, image.shape[0] - 1), left, x, right)
    out[y, x] = median(max(a[0], b[0], c[0]), median(a[1], b[1], c[1]), min(a[2], b[2], c[2]))


@workload(Kind.CLAMPED, median_filter, (21, 120, 1200))
def median_filter_input(rng, n):
    return Call(floats(rng, n, n), zeros(n, n), ndrange=(n, n))


@pk.kernel
def wave(now, before, speed, after):
    i, j, k = pk.global_id()
    n = len(now)
    around = now[i - 1, j, k] + now[i, j - 1, k] + now[i, j, k - 1]
    around += now[(i + 1) % n, j, k] + now[i, (j + 1) % n, k] + now[i, j, (k + 1) % n]
    change = speed[i, j, k] ** 2 * (around - 6.0 * now[i, j, k])
    after[i, j, k] = 2.0 * now[i, j, k] - before[i, j, k] + change


@workload(Kind.PERIODIC, wave, (9, 26, 130), atol=1e-5)
def wave_input(rng, n):
    now, before = signed(rng, 2, n, n, n)
    return Call(now, before, floats(rng, n, n, n, high=0.5), zeros(n, n, n), ndrange=(n, n, n))


@pk.kernel
def triangle_areas(x, y, corners, areas):
    t = pk.global_id()
    a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
    areas[t] = 0.5 * abs((x[b] - x[a]) * (y[c] - y[a]) - (x[c] - x[a]) * (y[b] - y[a]))


@workload(Kind.GATHERS, triangle_areas, (150, 15_000, 1_500_000), atol=1e-6)
def triangle_areas_input(rng, n):
    """As in a mesh, a triangle's corners have numbers that are near each other."""
    corners = np.arange(n, dtype=np.int32)[:, None] // 2 + rng.integers(0, 200, (n, 3), np.int32)
    return Call(*floats(rng, 2, n // 2 + 200), corners, zeros(n), ndrange=n)


@pk.kernel
def softmax(logits, out):
    row = pk.global_id()
    classes = logits.shape[1]
    largest = logits[row, 0]
    for k in range(1, classes):
        largest = max(largest, logits[row, k])
    total = 0.0
    for k in range(classes):
        out[row, k] = math.exp(logits[row, k] - largest)
        total += out[row, k]
    for k in range(classes):
        out[row, k] /= total


@workload(Kind.ROWS, softmax, (35, 150, 15_000), rtol=1e-4)
def softmax_input(rng, n):
    return Call(5 * signed(rng, n, 100), zeros(n, 100), ndrange=n)


@pk.kernel
def quaternion_product(p, q, out):
    i = pk.global_id()
    a, b, c, d = pk.load_vec(p, 4 * i, 4)
    e, f, g, h = pk.load_vec(q, 4 * i, 4)
    w = a * e - b * f - c * g - d * h
    x = a * f + b * e + c * h - d * g
    y = a * g - b * h + c * e + d * f
    z = a * h + b * g - c * f + d * e
    pk.store_vec(out, 4 * i, (w, x, y, z))


@workload(Kind.WIDE_LOADS, quaternion_product, (150, 10_000, 1_000_000), atol=1e-5)
def quaternion_product_input(rng, n):
    return Call(signed(rng, 4 * n), signed(rng, 4 * n), zeros(4 * n), ndrange=n)


@pk.kernel
def point_in_polygon(points, polygon, inside):
    i = pk.global_id()
    x, y = points[i, 0], points[i, 1]
    odd = False
    for k in range(len(polygon)):
        x0, y0, x1, y1 = polygon[k - 1, 0], polygon[k - 1, 1], polygon[k, 0], polygon[k, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            odd = not odd
    inside[i] = odd


@workload(Kind.UNIFORM, point_in_polygon, (70, 1200, 120_000), outliers=1e-4)
def point_in_polygon_input(rng, n):
    angles = np.linspace(0, math.tau, 40, endpoint=False, dtype=np.float32)
    star = floats(rng, 40, 1, low=0.5) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return Call(signed(rng, n, 2), star, zeros(n, dtype=np.uint8), ndrange=n)


@pk.kernel
def yield_to_maturity(price, coupon, periods, out):
    i = pk.global_id()
    rate = 0.05
    for _ in range(30):
        value, slope, discount = 0.0, 0.0, 1.0
        for t in range(1, periods[i] + 1):
            discount /= 1.0 + rate
            payment = coupon[i] + 100.0 if t == periods[i] else coupon[i]
            value += payment * discount
            slope -= float(t) * payment * discount / (1.0 + rate)
        step = (value - price[i]) / slope
        rate -= step
        if abs(step) < 1e-5:
            break
    out[i] = rate


@workload(Kind.DIVERGENT, yield_to_maturity, (70, 600, 50_000), atol=3e-5)
def yield_to_maturity_input(rng, n):
    price, coupon = floats(rng, n, low=80.0, high=110.0), floats(rng, n, low=2.0, high=8.0)
    return Call(price, coupon, rng.integers(2, 31, n, np.int32), zeros(n), ndrange=n)


@pk.kernel
def tree_ensemble(samples, feature, threshold, scores):
    i = pk.global_id()
    total = 0.0
    for tree in range(len(feature)):
        node = 0
        while feature[tree, node] >= 0:
            if samples[i, feature[tree, node]] < threshold[tree, node]:
                node = 2 * node + 1
            else:
                node = 2 * node + 2
        total += threshold[tree, node]
    scores[i] = total


@workload(Kind.SEARCHES, tree_ensemble, (70, 400, 25_000), rtol=1e-5)
def tree_ensemble_input(rng, n):
    """A leaf has the feature -1, and its value in the place of a threshold."""
    feature = rng.integers(0, 12, (20, 255), np.int32)
    feature[:, 7:][rng.random((20, 248)) < 0.15] = -1
    feature[:, 127:] = -1
    return Call(floats(rng, n, 12), feature, floats(rng, 20, 255), zeros(n), ndrange=n)


NEAREST = 8


@pk.kernel
def nearest_neighbours(queries, points, out):
    i = pk.global_id()
    best = pk.private(NEAREST, np.float32)
    for k in range(NEAREST):
        best[k] = 1e30
    for j in range(len(points)):
        distance = (queries[i, 0] - points[j, 0]) ** 2 + (queries[i, 1] - points[j, 1]) ** 2
        if distance < best[NEAREST - 1]:
            k = NEAREST - 1
            while k > 0 and best[k - 1] > distance:
                best[k] = best[k - 1]
                k -= 1
            best[k] = distance
    for k in range(NEAREST):
        out[i, k] = math.sqrt(best[k])


@workload(Kind.PRIVATE, nearest_neighbours, (35, 150, 10_000), rtol=1e-5)
def nearest_neighbours_input(rng, n):
    return Call(floats(rng, n, 2), floats(rng, 200, 2), zeros(n, NEAREST), ndrange=n)


@pk.kernel
def skinning(rest, joints, weights, bones, posed):
    v = pk.global_id()
    transform = np.zeros((3, 4))
    for k in range(4):
        transform += weights[v, k] * bones[joints[v, k]]
    posed[v] = transform[:, :3] @ rest[v] + transform[:, 3]


def skinning_loop(rest, joints, weights, bones, posed):
    for v in prange(len(rest)):
        x, y, z = rest[v, 0], rest[v, 1], rest[v, 2]
        for axis in range(3):
            total = 0.0
            for k in range(4):
                row = bones[joints[v, k], axis]
                total += weights[v, k] * (row[0] * x + row[1] * y + row[2] * z + row[3])
            posed[v, axis] = total


@workload(Kind.SMALL_ARRAYS, skinning, (70, 4000, 400_000), loop=skinning_loop, atol=1e-5)
def skinning_input(rng, n):
    joints, bones = rng.integers(0, 60, (n, 4), np.int32), signed(rng, 60, 3, 4)
    return Call(signed(rng, n, 3), joints, floats(rng, n, 4), bones, zeros(n, 3), ndrange=n)


@pk.kernel
def quantised_dense(x, weights, bias, shift, out):
    row, unit = pk.global_id()
    total = bias[unit]
    for k in range(x.shape[1]):
        total += np.int32(x[row, k]) * np.int32(weights[unit, k])
    out[row, unit] = min(max(total >> shift, -128), 127)


@workload(Kind.NARROW, quantised_dense, (3, 40, 4000))
def quantised_dense_input(rng, n):
    x, weights = octets(rng, n, 128), octets(rng, 64, 128).view(np.int8)
    bias = rng.integers(-1000, 1000, 64, np.int32)
    return Call(x, weights, bias, 11, zeros(n, 64, dtype=np.int8), ndrange=(n, 64))


@pk.kernel
def swish_gate(gate, up, out):
    i, j = pk.global_id()
    g = np.float32(gate[i, j])
    out[i, j] = g / (1.0 + math.exp(-g)) * np.float32(up[i, j])


def swish_gate_loop(gate, up, out):
    for i in prange(len(gate)):
        for j in range(gate.shape[1]):
            g = from_float16(gate[i, j])
            out[i, j] = to_bfloat16(g / (1.0 + math.exp(-g)) * from_bfloat16(up[i, j]))


@workload(Kind.HALVES, swish_gate, (2, 40, 4000), loop=swish_gate_loop, rtol=2**-7)
def swish_gate_input(rng, n):
    gate, up = (4 * signed(rng, n, 500)).astype(np.float16), signed(rng, n, 500).astype(pk.bfloat16)
    return Call(gate, up, np.zeros_like(up), ndrange=(n, 500))


@pk.kernel
def xorshift_walk(seeds, steps, farthest):
    i = pk.global_id()
    state = seeds[i]
    position = record = 0
    for _ in range(steps):
        state = np.uint32(state ^ state << 13)
        state = np.uint32(state ^ state >> 17)
        state = np.uint32(state ^ state << 5)
        position += 1 if state & 0x100 else -1
        record = max(record, abs(position))
    farthest[i] = record


@workload(Kind.HASHING, xorshift_walk, (70, 600, 60_000))
def xorshift_walk_input(rng, n):
    return Call(rng.integers(1, 2**32, n, np.uint32), 100, zeros(n, dtype=np.int32), ndrange=n)


@pk.kernel
def synthesiser(times, frequency, decay, drive, out):
    i = pk.global_id()
    t = times[i]
    phase = 6.2831853 * frequency * t
    tone = math.sin(phase + 2.0 * math.cos(1.5 * phase)) * math.exp(-decay * t)
    out[i] = math.tanh(drive * tone)


@workload(Kind.SINGLES, synthesiser, (150, 5000, 500_000), atol=1e-3)
def synthesiser_input(rng, n):
    return Call(np.linspace(0, 1, n, dtype=np.float32), 55.0, 2.0, 1.5, zeros(n), ndrange=n)


@pk.kernel
def student_t(x, freedom, out):
    i = pk.global_id()
    nu = freedom[i]
    scale = math.exp(math.lgamma(0.5 * (nu + 1.0)) - math.lgamma(0.5 * nu))
    out[0, i] = scale / math.sqrt(nu * math.pi) * (1.0 + x[i] ** 2 / nu) ** (-0.5 * (nu + 1.0))
    z = math.sqrt((nu - 0.5) * math.log(1.0 + x[i] ** 2 / nu))
    out[1, i] = math.erfc(z / math.sqrt(2.0))


@workload(Kind.DOUBLES, student_t, (150, 1500, 150_000), rtol=1e-9)
def student_t_input(rng, n):
    return Call(rng.uniform(0.1, 5, n), rng.uniform(2, 30, n), np.zeros((2, n)), ndrange=n)


@pk.kernel
def outlier_count(x, mean, limit, counts):
    i = pk.global_id()
    if x[i] < mean - limit:
        counts[0] += 1
    elif x[i] > mean + limit:
        counts[1] += 1


def outlier_count_loop(x, mean, limit, counts):
    below = above = 0
    for i in prange(len(x)):
        below += x[i] < mean - limit
        above += x[i] > mean + limit
    counts[0] += below
    counts[1] += above


@workload(Kind.TOTALS, outlier_count, (150, 40_000, 4_000_000), loop=outlier_count_loop)
def outlier_count_input(rng, n):
    x = rng.standard_normal(n, np.float32)
    return Call(x, 0.25, 1.5, zeros(2, dtype=np.int32), ndrange=n)


def vote(x, y, cosines, sines, votes):
    for angle in range(len(cosines)):
        distance = (x * cosines[angle] + y * sines[angle]) >> 12
        votes[angle, distance + votes.shape[1] // 2] += 1


@pk.kernel
def hough_lines(edges, cosines, sines, votes):
    e = pk.global_id()
    vote(edges[e, 0], edges[e, 1], cosines, sines, votes)


def hough_lines_loop(edges, cosines, sines, votes):
    ballots = np.zeros((THREADS, votes.shape[0], votes.shape[1]), np.int32)
    for thread in prange(THREADS):
        own = share(edges, thread)
        for e in range(len(own)):
            vote(own[e, 0], own[e, 1], cosines, sines, ballots[thread])
    for thread in range(THREADS):
        votes += ballots[thread]


@workload(Kind.SCATTERS, hough_lines, (70, 1000, 50_000), loop=hough_lines_loop)
def hough_lines_input(rng, n):
    angles = np.linspace(0, math.pi, 60, endpoint=False)
    cosines, sines = (1024 * np.array([np.cos(angles), np.sin(angles)])).astype(np.int32)
    edges = rng.integers(-320, 320, (n, 2), np.int32)
    return Call(edges, cosines, sines, zeros(60, 256, dtype=np.int32), ndrange=n)


TILE, TAPS = 16, 5


@pk.kernel(group_size=(TILE, TILE))
def tiled_convolution(image, weights, out):
    tile = pk.shared((TILE + TAPS - 1, TILE + TAPS - 1), image.dtype)
    ty, tx = pk.local_id()
    y, x = pk.global_id()
    for row in range(ty, TILE + TAPS - 1, TILE):
        for column in range(tx, TILE + TAPS - 1, TILE):
            tile[row, column] = image[y - ty + row, x - tx + column]
    pk.barrier()
    total = 0.0
    for dy in range(TAPS):
        for dx in range(TAPS):
            total += weights[dy, dx] * tile[ty + dy, tx + dx]
    out[y, x] = total


def tiled_convolution_loop(image, weights, out):
    for y in prange(len(out)):
        out[y] = 0.0
        for dy in range(TAPS):
            for dx in range(TAPS):
                weight = weights[dy, dx]
                for x in range(out.shape[1]):
                    out[y, x] += weight * image[y + dy, x + dx]


@workload(Kind.SHARED, tiled_convolution, (32, 128, 1280), loop=tiled_convolution_loop, rtol=1e-5)
def tiled_convolution_input(rng, n):
    image = floats(rng, n + TAPS - 1, n + TAPS - 1)
    return Call(image, floats(rng, TAPS, TAPS), zeros(n, n), groups=(n // TILE, n // TILE))


@pk.kernel(group_size=128)
def top_class(scores, out):
    first = pk.group_id() * pk.num_subgroups() + pk.subgroup_id()
    for row in range(first, len(scores), pk.num_groups() * pk.num_subgroups()):
        best, place = -1e30, 0
        for k in range(pk.lane_id(), scores.shape[1], pk.subgroup_size()):
            if scores[row, k] > best:
                best, place = scores[row, k], k
        mask = pk.subgroup_size() // 2
        while mask > 0:
            other, elsewhere = pk.shuffle_xor((best, place), mask)
            if other > best or (other == best and elsewhere < place):
                best, place = other, elsewhere
            mask //= 2
        if pk.lane_id() == 0:
            out[row] = place


def top_class_loop(scores, out):
    for row in prange(len(scores)):
        best, place = -1e30, 0
        for k in range(scores.shape[1]):
            if scores[row, k] > best:
                best, place = scores[row, k], k
        out[row] = place


@workload(Kind.SHUFFLES, top_class, (7, 100, 8000), loop=top_class_loop)
def top_class_input(rng, n):
    return Call(signed(rng, n, 500), zeros(n, dtype=np.int32), groups=pk.cdiv(n, 4))
