"""Kernels whose speed depends on the order in which they read memory."""

import math

import numpy as np

import polykern as pk
from benchmarks.wide.workload import Call, Kind, floats, octets, signed, workload, zeros


@pk.kernel
def downsample(image, out):
    i, j = pk.global_id()
    top = image[2 * i, 2 * j] + image[2 * i, 2 * j + 1]
    bottom = image[2 * i + 1, 2 * j] + image[2 * i + 1, 2 * j + 1]
    out[i, j] = 0.25 * (top + bottom)


@workload(Kind.STRIDED, downsample, (21, 150, 1500), rtol=1e-5)
def downsample_input(rng, n):
    return Call(floats(rng, 2 * n, 2 * n), zeros(n, n), ndrange=(n, n))


@pk.kernel
def greyscale(rgb, grey):
    y, x = pk.global_id()
    grey[y, x] = 0.299 * rgb[y, x, 0] + 0.587 * rgb[y, x, 1] + 0.114 * rgb[y, x, 2]


@workload(Kind.STRIDED, greyscale, (21, 180, 1800), rtol=1e-5)
def greyscale_input(rng, n):
    return Call(floats(rng, n, n, 3), zeros(n, n), ndrange=(n, n))


@pk.kernel
def gaussian_window(image, weights, out):
    y, x = pk.global_id()
    height, width = image.shape
    total = 0.0
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            row = min(max(y + dy, 0), height - 1)
            column = min(max(x + dx, 0), width - 1)
            total += weights[dy + 2, dx + 2] * image[row, column]
    out[y, x] = total


@workload(Kind.CLAMPED, gaussian_window, (21, 100, 1000), rtol=1e-5)
def gaussian_window_input(rng, n):
    taps = np.array([1, 4, 6, 4, 1], np.float32) / 16
    return Call(floats(rng, n, n), np.outer(taps, taps), zeros(n, n), ndrange=(n, n))


def pixel(image, y, x):
    return image[min(max(y, 0), image.shape[0] - 1), min(max(x, 0), image.shape[1] - 1)]


@pk.kernel
def bilinear_rotate(image, cosine, sine, out):
    i, j = pk.global_id()
    centre = 0.5 * float(len(image))
    y = centre + cosine * (float(i) - centre) + sine * (float(j) - centre)
    x = centre - sine * (float(i) - centre) + cosine * (float(j) - centre)
    y0, x0 = math.floor(y), math.floor(x)
    fy, fx = y - float(y0), x - float(x0)
    top = (1.0 - fx) * pixel(image, y0, x0) + fx * pixel(image, y0, x0 + 1)
    bottom = (1.0 - fx) * pixel(image, y0 + 1, x0) + fx * pixel(image, y0 + 1, x0 + 1)
    out[i, j] = (1.0 - fy) * top + fy * bottom


@workload(Kind.CLAMPED, bilinear_rotate, (21, 100, 1200), atol=1e-3)
def bilinear_rotate_input(rng, n):
    return Call(floats(rng, n, n), math.cos(0.3), math.sin(0.3), zeros(n, n), ndrange=(n, n))


def periodic_laplacian(a, i, j):
    n, m = a.shape
    around = a[(i - 1) % n, j] + a[(i + 1) % n, j] + a[i, (j - 1) % m] + a[i, (j + 1) % m]
    return around - 4.0 * a[i, j]


@pk.kernel
def gray_scott(u, v, feed, kill, out):
    i, j = pk.global_id()
    reaction = u[i, j] * v[i, j] ** 2
    du = 0.16 * periodic_laplacian(u, i, j) - reaction + feed * (1.0 - u[i, j])
    dv = 0.08 * periodic_laplacian(v, i, j) + reaction - (feed + kill) * v[i, j]
    out[0, i, j] = u[i, j] + du
    out[1, i, j] = v[i, j] + dv


@workload(Kind.PERIODIC, gray_scott, (21, 100, 1200), atol=1e-5)
def gray_scott_input(rng, n):
    return Call(floats(rng, n, n), floats(rng, n, n), 0.035, 0.06, zeros(2, n, n), ndrange=(n, n))


@pk.kernel
def life(board, out):
    i, j = pk.global_id()
    n, m = board.shape
    neighbours = 0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            if di != 0 or dj != 0:
                neighbours += board[(i + di) % n, (j + dj) % m]
    out[i, j] = neighbours == 3 or (neighbours == 2 and board[i, j] == 1)


@workload(Kind.PERIODIC, life, (21, 100, 1000))
def life_input(rng, n):
    return Call(octets(rng, n, n) & 1, zeros(n, n, dtype=np.uint8), ndrange=(n, n))


@pk.kernel
def lennard_jones(position, neighbours, cutoff, force):
    i = pk.global_id()
    fx = fy = fz = 0.0
    for k in range(neighbours.shape[1]):
        j = neighbours[i, k]
        dx = position[i, 0] - position[j, 0]
        dy = position[i, 1] - position[j, 1]
        dz = position[i, 2] - position[j, 2]
        r2 = dx * dx + dy * dy + dz * dz
        if r2 < cutoff * cutoff:
            inverse6 = 1.0 / (r2 * r2 * r2)
            scale = 24.0 * inverse6 * (2.0 * inverse6 - 1.0) / r2
            fx += scale * dx
            fy += scale * dy
            fz += scale * dz
    force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


@workload(Kind.GATHERS, lennard_jones, (4, 10, 45), rtol=1e-4, atol=1e-3, outliers=1e-4)
def lennard_jones_input(rng, side):
    """A shaken cubic lattice, whose sites list the 26 around them."""
    shape = (side,) * 3
    sites = np.indices(shape).reshape(3, -1)
    steps = np.delete(np.indices((3, 3, 3)).reshape(3, -1) - 1, 13, axis=1)
    neighbours = np.ravel_multi_index(sites[:, :, None] + steps[:, None], shape, mode="wrap")
    position = 1.1 * sites.T.astype(np.float32, order="C") + 0.05 * signed(rng, side**3, 3)
    return Call(position, neighbours.astype(np.int32), 1.9, zeros(side**3, 3), ndrange=side**3)


@pk.kernel
def page_rank(starts, sources, degree, rank, damping, out):
    node = pk.global_id()
    total = 0.0
    for edge in range(starts[node], starts[node + 1]):
        source = sources[edge]
        total += rank[source] / float(degree[source])
    out[node] = (1.0 - damping) / float(len(rank)) + damping * total


@workload(Kind.GATHERS, page_rank, (150, 3000, 200_000), rtol=1e-4)
def page_rank_input(rng, n):
    starts = np.cumsum(np.append(0, rng.geometric(0.1, n)), dtype=np.int32)
    sources = rng.integers(0, n, starts[-1], np.int32)
    degree = np.bincount(sources, minlength=n).astype(np.int32)
    return Call(starts, sources, degree, floats(rng, n), 0.85, zeros(n), ndrange=n)


@pk.kernel
def k_means(points, centres, labels):
    i = pk.global_id()
    best, least = 0, 1e30
    for c in range(len(centres)):
        distance = 0.0
        for d in range(points.shape[1]):
            distance += (points[i, d] - centres[c, d]) ** 2
        if distance < least:
            best, least = c, distance
    labels[i] = best


@workload(Kind.ROWS, k_means, (70, 1000, 100_000), outliers=1e-4)
def k_means_input(rng, n):
    return Call(floats(rng, n, 16), floats(rng, 12, 16), zeros(n, dtype=np.int32), ndrange=n)


@pk.kernel
def layer_norm(x, gain, bias, out):
    row = pk.global_id()
    width = x.shape[1]
    mean = 0.0
    for k in range(width):
        mean += x[row, k]
    mean /= float(width)
    variance = 0.0
    for k in range(width):
        variance += (x[row, k] - mean) ** 2
    scale = 1.0 / math.sqrt(variance / float(width) + 1e-5)
    for k in range(width):
        out[row, k] = (x[row, k] - mean) * scale * gain[k] + bias[k]


@workload(Kind.ROWS, layer_norm, (19, 150, 12_000), atol=1e-4)
def layer_norm_input(rng, n):
    return Call(signed(rng, n, 384), floats(rng, 384), signed(rng, 384), zeros(n, 384), ndrange=n)


def blend(front, back, alpha):
    return np.uint8((int(front) * int(alpha) + int(back) * (255 - int(alpha)) + 127) // 255)


@pk.kernel
def alpha_blend(front, back, out):
    i = pk.global_id()
    r, g, b, a = pk.load_vec(front, 4 * i, 4)
    r0, g0, b0, a0 = pk.load_vec(back, 4 * i, 4)
    pk.store_vec(out, 4 * i, (blend(r, r0, a), blend(g, g0, a), blend(b, b0, a), max(a, a0)))


@workload(Kind.WIDE_LOADS, alpha_blend, (150, 20_000, 2_000_000))
def alpha_blend_input(rng, n):
    return Call(octets(rng, 4 * n), octets(rng, 4 * n), zeros(4 * n, dtype=np.uint8), ndrange=n)


@pk.kernel
def complex_product(x, y, out):
    i = pk.global_id()
    a, b = pk.load_vec(x, 2 * i, 2)
    c, d = pk.load_vec(y, 2 * i, 2)
    pk.store_vec(out, 2 * i, (a * c - b * d, a * d + b * c))


@workload(Kind.WIDE_LOADS, complex_product, (150, 20_000, 2_000_000), atol=1e-6)
def complex_product_input(rng, n):
    return Call(signed(rng, 2 * n), signed(rng, 2 * n), zeros(2 * n), ndrange=n)
