"""A naive matrix product, and a register-tiled one whose sizes `@pk.autotune` picks.

The naive kernel loads two numbers from global memory for each multiplication. In the tiled one, a
group loads strips of both matrices into shared memory once, and each work-item keeps a square of
sums in registers, so that it uses each number that it takes from there `ITEMS` times.
"""

import argparse

import numpy as np

import polykern as pk

SIDE = 16  # a group is SIDE x SIDE work-items, and takes SIDE terms of each sum at a time


@pk.kernel
def matmul_naive(a, b, c):
    i, j = pk.global_id()
    total = 0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


def element(matrix, i, j):
    """Zero beyond the edges, so that the matrices need not be whole tiles."""
    return matrix[i, j] if i < matrix.shape[0] and j < matrix.shape[1] else 0


@pk.autotune(ITEMS=[2, 4, 8])
@pk.kernel(group_size=(SIDE, SIDE))
def matmul_tiled(a, b, c, ITEMS: pk.constexpr):
    """A work-item's elements lie `SIDE` apart, so that neighbours use neighbouring addresses."""
    TILE = SIDE * ITEMS
    a_strip = pk.shared((TILE, SIDE), a.dtype)
    b_strip = pk.shared((SIDE, TILE), b.dtype)
    sums = pk.private((ITEMS, ITEMS), c.dtype, fill=0)
    top, left = TILE * pk.group_id(0), TILE * pk.group_id(1)
    y, x = pk.local_id()

    for first in range(0, a.shape[1], SIDE):
        for m in range(0, TILE, SIDE):
            a_strip[y + m, x] = element(a, top + y + m, first + x)
            b_strip[y, x + m] = element(b, first + y, left + x + m)
        pk.barrier()
        for k in range(SIDE):
            for m in range(ITEMS):
                for n in range(ITEMS):
                    sums[m, n] += a_strip[y + m * SIDE, k] * b_strip[k, x + n * SIDE]
        pk.barrier()

    for m in range(ITEMS):
        for n in range(ITEMS):
            i, j = top + y + m * SIDE, left + x + n * SIDE
            if i < c.shape[0] and j < c.shape[1]:
                c[i, j] = sums[m, n]


def milliseconds(device, launch, repeats):
    """The mean time of a launch on the device's own clock, after a first one has compiled it."""
    launch()
    start = pk.Event().record(device)
    for _ in range(repeats):
        launch()
    return start.elapsed_time(pk.Event().record(device)) / repeats


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=1024, help="rows and columns")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    device, n = pk.device(options.device), options.size

    left, right = np.random.default_rng(0).random((2, n, n), np.float32)
    a, b = pk.asarray(left, device=device), pk.asarray(right, device=device)
    c = pk.empty((n, n), device=device)
    launches = {
        "naive": lambda: matmul_naive(a, b, c, ndrange=c.shape),
        "tiled": lambda: matmul_tiled(a, b, c, groups=lambda t: pk.cdiv(c.shape, SIDE * t.ITEMS)),
        "pk.matmul": lambda: pk.matmul(a, b, out=c),
    }
    print(f"Multiplying {n} x {n} matrices on {device.name}")
    for name, launch in launches.items():
        c[:] = 0
        time = milliseconds(device, launch, options.repeats)
        np.testing.assert_allclose(c.numpy(), left @ right, rtol=1e-4)
        print(f"  {name:10}{time:9.3f} ms {2 * n**3 / time / 1e6:8.1f} GFLOP/s")
    print(matmul_tiled.report())
    print("The results agree with NumPy.")


if __name__ == "__main__":
    main()
