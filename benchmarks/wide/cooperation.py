"""Kernels whose work-items work together, each with the loop that a CPU programmer would write."""

import numpy as np

import polykern as pk
from benchmarks.wide.workload import (
    THREADS,
    Call,
    Kind,
    floats,
    octets,
    prange,
    share,
    signed,
    workload,
    zeros,
)

BLOCK = 256


@pk.kernel
def kinetic_energy(mass, velocity, total):
    i = pk.global_id()
    total[0] += 0.5 * mass[i] * (velocity[0, i] ** 2 + velocity[1, i] ** 2 + velocity[2, i] ** 2)


def kinetic_energy_loop(mass, velocity, total):
    energy = 0.0
    for i in prange(len(mass)):
        energy += 0.5 * mass[i] * (velocity[0, i] ** 2 + velocity[1, i] ** 2 + velocity[2, i] ** 2)
    total[0] += energy


@workload(
    Kind.TOTALS, kinetic_energy, (150, 20_000, 1_000_000), loop=kinetic_energy_loop, rtol=2e-3
)
def kinetic_energy_input(rng, n):
    return Call(floats(rng, n), signed(rng, 3, n), zeros(1), ndrange=n)


@pk.kernel
def bounding_box(points, box):
    i = pk.global_id()
    for axis in range(3):
        pk.atomic_min(box, (0, axis), points[i, axis])
        pk.atomic_max(box, (1, axis), points[i, axis])


def bounding_box_loop(points, box):
    boxes = np.empty((THREADS, 2, 3), np.float32)
    for thread in prange(THREADS):
        own = share(points, thread)
        x0, y0, z0 = box[0]
        x1, y1, z1 = box[1]
        for i in range(len(own)):
            x, y, z = own[i, 0], own[i, 1], own[i, 2]
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        for axis in range(3):
            boxes[thread, 0, axis] = (x0, y0, z0)[axis]
            boxes[thread, 1, axis] = (x1, y1, z1)[axis]
    for axis in range(3):
        box[0, axis], box[1, axis] = boxes[:, 0, axis].min(), boxes[:, 1, axis].max()


@workload(Kind.TOTALS, bounding_box, (150, 10_000, 1_000_000), loop=bounding_box_loop)
def bounding_box_input(rng, n):
    empty = np.array([[1e30] * 3, [-1e30] * 3], np.float32)
    return Call(signed(rng, n, 3), empty, ndrange=n)


@pk.kernel(group_size=BLOCK)
def byte_histogram(data, each, counts):
    own = pk.shared(256, np.int32)
    lid = pk.local_id()
    own[lid] = 0
    pk.barrier()
    start = pk.group_id() * BLOCK * each
    for k in range(each):
        i = start + k * BLOCK + lid
        if i < len(data):
            pk.atomic_add(own, data[i], 1)
    pk.barrier()
    pk.atomic_add(counts, lid, own[lid])


def byte_histogram_loop(data, each, counts):
    own = np.zeros((THREADS, 256), np.int32)
    for thread in prange(THREADS):
        for value in share(data, thread):
            own[thread, value] += 1
    for thread in range(THREADS):
        counts += own[thread]


@workload(Kind.SCATTERS, byte_histogram, (9000, 100_000, 10_000_000), loop=byte_histogram_loop)
def byte_histogram_input(rng, n):
    return Call(octets(rng, n), 32, zeros(256, dtype=np.int32), groups=pk.cdiv(n, 32 * BLOCK))


def deposit(grid, x, y, charge):
    i, j = int(y), int(x)
    fy, fx = y - float(i), x - float(j)
    grid[i, j] += charge * (1.0 - fy) * (1.0 - fx)
    grid[i, j + 1] += charge * (1.0 - fy) * fx
    grid[i + 1, j] += charge * fy * (1.0 - fx)
    grid[i + 1, j + 1] += charge * fy * fx


@pk.kernel
def cloud_in_cell(particles, grid):
    p = pk.global_id()
    deposit(grid, particles[p, 0], particles[p, 1], particles[p, 2])


def cloud_in_cell_loop(particles, grid):
    grids = np.zeros((THREADS, grid.shape[0], grid.shape[1]), np.float32)
    for thread in prange(THREADS):
        own = share(particles, thread)
        for p in range(len(own)):
            deposit(grids[thread], own[p, 0], own[p, 1], own[p, 2])
    for thread in range(THREADS):
        grid += grids[thread]


@workload(
    Kind.SCATTERS,
    cloud_in_cell,
    (150, 10_000, 600_000),
    loop=cloud_in_cell_loop,
    rtol=1e-4,
    atol=1e-5,
)
def cloud_in_cell_input(rng, n):
    return Call(floats(rng, n, 3, high=62.9), zeros(64, 64), ndrange=n)


@pk.kernel(group_size=BLOCK)
def bitonic_sort(rows, out):
    keys = pk.shared(BLOCK, rows.dtype)
    row, lid = pk.group_id(), pk.local_id()
    keys[lid] = rows[row, lid]
    pk.barrier()
    size = 2
    while size <= BLOCK:
        stride = size // 2
        while stride > 0:
            partner = lid ^ stride
            if partner > lid:
                a, b = keys[lid], keys[partner]
                if (a > b) == (lid & size == 0):
                    keys[lid], keys[partner] = b, a
            pk.barrier()
            stride //= 2
        size *= 2
    out[row, lid] = keys[lid]


def bitonic_sort_loop(rows, out):
    for row in prange(len(rows)):
        out[row] = rows[row]
        out[row].sort()


@workload(Kind.SHARED, bitonic_sort, (3, 16, 1200), loop=bitonic_sort_loop)
def bitonic_sort_input(rng, n):
    return Call(signed(rng, n, BLOCK), zeros(n, BLOCK), groups=n)


TILE, DEPTH, EACH = 64, 16, 4


@pk.kernel(group_size=(DEPTH, DEPTH))
def register_tile(a, b, out):
    a_tile = pk.shared((TILE, DEPTH), a.dtype)
    b_tile = pk.shared((DEPTH, TILE), b.dtype)
    ty, tx = pk.local_id()
    top, left = pk.group_id(0) * TILE, pk.group_id(1) * TILE
    acc = pk.private((EACH, EACH), a.dtype, fill=0)
    for k0 in range(0, a.shape[1], DEPTH):
        for r in range(EACH):
            a_tile[ty + r * DEPTH, tx] = a[top + ty + r * DEPTH, k0 + tx]
            b_tile[ty, tx + r * DEPTH] = b[k0 + ty, left + tx + r * DEPTH]
        pk.barrier()
        for k in range(DEPTH):
            for r in range(EACH):
                for c in range(EACH):
                    acc[r, c] += a_tile[ty * EACH + r, k] * b_tile[k, tx * EACH + c]
        pk.barrier()
    for r in range(EACH):
        for c in range(EACH):
            out[top + ty * EACH + r, left + tx * EACH + c] = acc[r, c]


def register_tile_loop(a, b, out):
    for i in prange(len(a)):
        out[i] = 0.0
        for k in range(len(b)):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[k, j]


@workload(Kind.SHARED, register_tile, (64, 128, 512), loop=register_tile_loop, rtol=1e-4)
def register_tile_input(rng, n):
    return Call(floats(rng, n, n), floats(rng, n, n), zeros(n, n), groups=(n // TILE, n // TILE))


@pk.kernel(group_size=BLOCK)
def shuffle_sum(x, y, total):
    i = pk.global_id()
    value = x[i] * y[i] if i < len(x) else 0.0
    offset = pk.subgroup_size() // 2
    while offset > 0:
        value += pk.shuffle_down(value, offset)
        offset //= 2
    if pk.lane_id() == 0:
        pk.atomic_add(total, 0, value)


def shuffle_sum_loop(x, y, total):
    value = 0.0
    for i in prange(len(x)):
        value += x[i] * y[i]
    total[0] += value


@workload(Kind.SHUFFLES, shuffle_sum, (700, 30_000, 2_000_000), loop=shuffle_sum_loop, rtol=2e-3)
def shuffle_sum_input(rng, n):
    return Call(floats(rng, n), floats(rng, n), zeros(1), groups=pk.cdiv(n, BLOCK))


@pk.kernel(group_size=128)
def running_total(x, out):
    lane, width = pk.lane_id(), pk.subgroup_size()
    first = pk.group_id() * pk.num_subgroups() + pk.subgroup_id()
    for row in range(first, len(x), pk.num_groups() * pk.num_subgroups()):
        carry = np.int32(0)
        for start in range(0, x.shape[1], width):
            value = x[row, start + lane]
            offset = 1
            while offset < width:
                below = pk.shuffle_up(value, offset)
                if lane >= offset:
                    value += below
                offset *= 2
            out[row, start + lane] = carry + value
            carry += pk.shuffle(value, width - 1)


def running_total_loop(x, out):
    for row in prange(len(x)):
        total = 0
        for k in range(x.shape[1]):
            total += x[row, k]
            out[row, k] = total


@workload(Kind.SHUFFLES, running_total, (7, 100, 8000), loop=running_total_loop)
def running_total_input(rng, n):
    x = rng.integers(0, 100, (n, 256), np.int32)
    return Call(x, np.zeros_like(x), groups=pk.cdiv(n, 4))
