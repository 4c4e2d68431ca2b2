"""Kernels whose speed depends on their loops and branches, and on arrays of their own."""

import math

import numpy as np

import polykern as pk
from benchmarks.wide.workload import Call, Kind, floats, octets, prange, signed, workload, zeros


@pk.kernel
def fir_filter(signal, taps, out):
    i = pk.global_id()
    total = 0.0
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


@workload(Kind.UNIFORM, fir_filter, (150, 5000, 500_000), atol=1e-4)
def fir_filter_input(rng, n):
    return Call(signed(rng, n + 62), signed(rng, 63), zeros(n), ndrange=n)


@pk.kernel
def lorenz(start, dt, steps, end):
    i = pk.global_id()
    x, y, z = start[0, i], start[1, i], start[2, i]
    for _ in range(steps):
        dx, dy, dz = 10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z
        x += dt * dx
        y += dt * dy
        z += dt * dz
    end[0, i], end[1, i], end[2, i] = x, y, z


@workload(Kind.UNIFORM, lorenz, (70, 500, 40_000), atol=1e-2)
def lorenz_input(rng, n):
    return Call(floats(rng, 3, n, low=1.0, high=10.0), 0.005, 100, zeros(3, n), ndrange=n)


@pk.kernel
def collatz(starts, lengths):
    i = pk.global_id()
    n, steps = starts[i], 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    lengths[i] = steps


@workload(Kind.DIVERGENT, collatz, (70, 500, 40_000))
def collatz_input(rng, n):
    return Call(rng.integers(1, 10**6, n), zeros(n, dtype=np.int32), ndrange=n)


def scene_distance(spheres, x, y, z):
    nearest = y + 1.0  # the floor
    for s in range(len(spheres)):
        dx, dy, dz = x - spheres[s, 0], y - spheres[s, 1], z - spheres[s, 2]
        nearest = min(nearest, math.sqrt(dx * dx + dy * dy + dz * dz) - spheres[s, 3])
    return nearest


@pk.kernel
def ray_march(spheres, depth):
    i, j = pk.global_id()
    u = float(j) / float(depth.shape[1]) - 0.5
    v = 0.5 - float(i) / float(depth.shape[0])
    scale = 1.0 / math.sqrt(u * u + v * v + 1.0)
    t = 0.0
    for _ in range(64):
        step = scene_distance(spheres, t * u * scale, t * v * scale, t * scale - 4.0)
        if step < 1e-3 or t > 20.0:
            break
        t += step
    depth[i, j] = t


@workload(Kind.DIVERGENT, ray_march, (18, 30, 200), atol=1e-2, outliers=0.005)
def ray_march_input(rng, n):
    spheres = np.hstack([signed(rng, 8, 3), floats(rng, 8, 1, low=0.2, high=0.5)])
    return Call(spheres, zeros(n, n), ndrange=(n, n))


@pk.kernel
def curve_lookup(knots, values, queries, out):
    i = pk.global_id()
    x = queries[i]
    low, high = 0, len(knots) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if knots[middle] <= x:
            low = middle
        else:
            high = middle
    weight = (x - knots[low]) / (knots[high] - knots[low])
    out[i] = values[low] + weight * (values[high] - values[low])


@workload(Kind.SEARCHES, curve_lookup, (150, 3000, 300_000), atol=1e-5)
def curve_lookup_input(rng, n):
    knots = np.cumsum(floats(rng, 3000, low=0.1))
    queries = floats(rng, n, low=knots[0], high=knots[-1])
    return Call(knots, floats(rng, 3000), queries, zeros(n), ndrange=n)


@pk.kernel
def hash_probe(keys, values, queries, out):
    i = pk.global_id()
    mask = len(keys) - 1
    slot = (int(queries[i]) * 2654435761 >> 8) & mask
    while keys[slot] != queries[i] and keys[slot] != -1:
        slot = (slot + 1) & mask
    out[i] = values[slot] if keys[slot] == queries[i] else -1


@workload(Kind.SEARCHES, hash_probe, (150, 5000, 500_000))
def hash_probe_input(rng, n):
    """A table that is half full, and queries of which half are in it."""
    slots = 2**14
    candidates = rng.choice(2**30, slots, replace=False).astype(np.int32)
    keys = np.full(slots, -1, np.int32)
    for key in candidates[: slots // 2].tolist():
        slot = (key * 2654435761 >> 8) % slots
        while keys[slot] != -1:
            slot = (slot + 1) % slots
        keys[slot] = key
    values = np.arange(slots, dtype=np.int32)
    return Call(keys, values, rng.choice(candidates, n), zeros(n, dtype=np.int32), ndrange=n)


LEAVES = 33


@pk.kernel
def binomial_option(spot, strike, years, rate, volatility, price):
    i = pk.global_id()
    dt = years[i] / float(LEAVES - 1)
    up = math.exp(volatility * math.sqrt(dt))
    discount = math.exp(-rate * dt)
    p = (1.0 / discount - 1.0 / up) / (up - 1.0 / up)
    value = pk.private(LEAVES, np.float32)
    level = spot[i] / up ** (LEAVES - 1)
    for k in range(LEAVES):
        value[k] = max(level - strike[i], 0.0)
        level *= up * up
    for step in range(LEAVES - 1, 0, -1):
        for k in range(step):
            value[k] = discount * (p * value[k + 1] + (1.0 - p) * value[k])
    price[i] = value[0]


@workload(Kind.PRIVATE, binomial_option, (35, 300, 25_000), rtol=1e-3, atol=1e-3)
def binomial_option_input(rng, n):
    spot, strike = floats(rng, 2, n, low=20.0, high=40.0)
    return Call(spot, strike, floats(rng, n, low=0.25, high=3.0), 0.02, 0.3, zeros(n), ndrange=n)


COLUMNS = 25


@pk.kernel
def edit_distance(reads, pattern, distance):
    r = pk.global_id()
    row = pk.private(COLUMNS, np.int32)
    for j in range(COLUMNS):
        row[j] = j
    for i in range(reads.shape[1]):
        diagonal = row[0]
        row[0] = i + 1
        for j in range(1, COLUMNS):
            cost = 0 if reads[r, i] == pattern[j - 1] else 1
            best = min(diagonal + cost, row[j] + 1, row[j - 1] + 1)
            diagonal = row[j]
            row[j] = best
    distance[r] = row[COLUMNS - 1]


@workload(Kind.PRIVATE, edit_distance, (35, 200, 12_000))
def edit_distance_input(rng, n):
    reads, pattern = octets(rng, n, 32) & 3, octets(rng, COLUMNS - 1) & 3
    return Call(reads, pattern, zeros(n, dtype=np.int32), ndrange=n)


@pk.kernel
def elastic_stress(gradients, mu, lame, stress):
    e = pk.global_id()
    f = gradients[e]
    strain = 0.5 * (f.T @ f - np.eye(3))
    stress[e] = f @ (2.0 * mu * strain + lame * np.trace(strain) * np.eye(3))


def elastic_stress_loop(gradients, mu, lame, stress):
    for e in prange(len(gradients)):
        f = gradients[e]
        c00 = f[0, 0] * f[0, 0] + f[1, 0] * f[1, 0] + f[2, 0] * f[2, 0] - 1.0
        c11 = f[0, 1] * f[0, 1] + f[1, 1] * f[1, 1] + f[2, 1] * f[2, 1] - 1.0
        c22 = f[0, 2] * f[0, 2] + f[1, 2] * f[1, 2] + f[2, 2] * f[2, 2] - 1.0
        s01 = mu * (f[0, 0] * f[0, 1] + f[1, 0] * f[1, 1] + f[2, 0] * f[2, 1])
        s02 = mu * (f[0, 0] * f[0, 2] + f[1, 0] * f[1, 2] + f[2, 0] * f[2, 2])
        s12 = mu * (f[0, 1] * f[0, 2] + f[1, 1] * f[1, 2] + f[2, 1] * f[2, 2])
        pressure = 0.5 * lame * (c00 + c11 + c22)
        for i in range(3):
            x, y, z = f[i, 0], f[i, 1], f[i, 2]
            stress[e, i, 0] = x * (mu * c00 + pressure) + y * s01 + z * s02
            stress[e, i, 1] = x * s01 + y * (mu * c11 + pressure) + z * s12
            stress[e, i, 2] = x * s02 + y * s12 + z * (mu * c22 + pressure)


@workload(
    Kind.SMALL_ARRAYS, elastic_stress, (70, 5000, 500_000), loop=elastic_stress_loop, atol=1e-4
)
def elastic_stress_input(rng, n):
    gradients = np.eye(3, dtype=np.float32) + 0.2 * signed(rng, n, 3, 3)
    return Call(gradients, 1.5, 2.5, zeros(n, 3, 3), ndrange=n)


@pk.kernel
def ray_triangles(directions, triangles, depth):
    i = pk.global_id()
    direction = directions[i]
    nearest = 100.0
    for a, b, c in triangles:
        ab, ac = b - a, c - a
        p, q = np.cross(direction, ac), np.cross(ab, a)
        inverse = 1.0 / (ab @ p)
        u, v, t = -(a @ p) * inverse, (direction @ q) * inverse, (ac @ q) * inverse
        if u >= 0.0 and v >= 0.0 and u + v <= 1.0 and 0.0 < t < nearest:
            nearest = t
    depth[i] = nearest


def cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def minus(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def ray_triangles_loop(directions, triangles, depth):
    for i in prange(len(directions)):
        direction = directions[i]
        nearest = 100.0
        for k in range(len(triangles)):
            a = triangles[k, 0]
            ab, ac = minus(triangles[k, 1], a), minus(triangles[k, 2], a)
            p, q = cross(direction, ac), cross(ab, a)
            inverse = 1.0 / dot(ab, p)
            u, v, t = -dot(a, p) * inverse, dot(direction, q) * inverse, dot(ac, q) * inverse
            if u >= 0.0 and v >= 0.0 and u + v <= 1.0 and 0.0 < t < nearest:
                nearest = t
        depth[i] = nearest


@workload(
    Kind.SMALL_ARRAYS,
    ray_triangles,
    (70, 600, 50_000),
    loop=ray_triangles_loop,
    rtol=1e-3,
    outliers=1e-3,
)
def ray_triangles_input(rng, n):
    return Call(signed(rng, n, 3), 3 * signed(rng, 24, 3, 3), zeros(n), ndrange=n)
