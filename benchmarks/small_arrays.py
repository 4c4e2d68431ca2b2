"""Sets kernels with small arrays beside the same ones in scalars.

`python -m benchmarks.small_arrays [cpu | ARCH]...` times them on `cpu`, and counts their
instructions for a GPU.
"""

import argparse
import math
import time
from typing import NamedTuple

import numpy as np

import polykern as pk
from benchmarks.handwritten.instructions import ARCHITECTURES, Counts

GOAL = 1.05
Rows = pk.Array2D[pk.float32][:, 3]  # so that the scalars' strides are constants too
Matrices = pk.Array3D[pk.float32][:, 3, 3]
TILE = 128


@pk.kernel
def advance(x, v, F, C):
    p = pk.global_id()
    F[p] = (np.eye(3) + 0.01 * C[p]) @ F[p]
    x[p] += 0.01 * v[p]


@pk.kernel
def advance_in_scalars(x: Rows, v: Rows, F: Matrices, C: Matrices):
    p = pk.global_id()
    f00, f01, f02, f10, f11, f12 = *F[p, 0], *F[p, 1]
    f20, f21, f22 = F[p, 2]
    for i in pk.unroll(range(3)):
        a = (1.0 if i == 0 else 0.0) + 0.01 * C[p, i, 0]
        b = (1.0 if i == 1 else 0.0) + 0.01 * C[p, i, 1]
        c = (1.0 if i == 2 else 0.0) + 0.01 * C[p, i, 2]
        F[p, i, 0] = a * f00 + b * f10 + c * f20
        F[p, i, 1] = a * f01 + b * f11 + c * f21
        F[p, i, 2] = a * f02 + b * f12 + c * f22
    x[p, 0] += 0.01 * v[p, 0]
    x[p, 1] += 0.01 * v[p, 1]
    x[p, 2] += 0.01 * v[p, 2]


@pk.kernel
def normals(x, corners, out):
    t = pk.global_id()
    a, b, c = x[corners[t, 0]], x[corners[t, 1]], x[corners[t, 2]]
    normal = np.cross(b - a, c - a)
    out[t] = normal / (np.linalg.norm(normal) + 1e-9)


@pk.kernel
def normals_in_scalars(x: Rows, corners, out: Rows):
    t = pk.global_id()
    a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
    ux, uy, uz = x[b, 0] - x[a, 0], x[b, 1] - x[a, 1], x[b, 2] - x[a, 2]
    vx, vy, vz = x[c, 0] - x[a, 0], x[c, 1] - x[a, 1], x[c, 2] - x[a, 2]
    nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    length = math.sqrt(nx * nx + ny * ny + nz * nz) + 1e-9
    out[t, 0], out[t, 1], out[t, 2] = nx / length, ny / length, nz / length


@pk.kernel
def springs(x, ends, force):
    s = pk.global_id()
    i, j = ends[s, 0], ends[s, 1]
    d = x[j] - x[i]
    pull = (d @ d - 0.25) * d
    force[i] += pull
    force[j] -= pull


@pk.kernel
def springs_in_scalars(x: Rows, ends, force: Rows):
    s = pk.global_id()
    i, j = ends[s, 0], ends[s, 1]
    dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
    strain = dx * dx + dy * dy + dz * dz - 0.25
    force[i, 0] += strain * dx
    force[i, 1] += strain * dy
    force[i, 2] += strain * dz
    force[j, 0] -= strain * dx
    force[j, 1] -= strain * dy
    force[j, 2] -= strain * dz


@pk.kernel
def gravity(x, out):
    i = pk.global_id()
    total = np.zeros(3)
    for j in range(TILE):
        d = x[j] - x[i]
        total += pk.rsqrt(d @ d + 0.01) ** 3 * d
    out[i] = total


@pk.kernel
def gravity_in_scalars(x: Rows, out: Rows):
    i = pk.global_id()
    ax = ay = az = 0.0
    for j in range(TILE):
        dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
        pull = pk.rsqrt(dx * dx + dy * dy + dz * dz + 0.01) ** 3
        ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
    out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


class Pair(NamedTuple):
    with_arrays: pk.Kernel
    in_scalars: pk.Kernel
    rows: tuple  # the shape of each argument's rows; an int stands for so many indices

    def arguments(self, n: int) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        return [
            (
                random.integers(n, size=(n, row), dtype=np.int32)
                if isinstance(row, int)
                else random.random((n, *row), np.float32)
            )
            for row in self.rows
        ]


PAIRS = {
    "Deformation and position": Pair(advance, advance_in_scalars, ((3,), (3,), (3, 3), (3, 3))),
    "Normals of triangles": Pair(normals, normals_in_scalars, ((3,), 3, (3,))),
    "Springs, with atomics": Pair(springs, springs_in_scalars, ((3,), 2, (3,))),
    "Gravity of 128 bodies": Pair(gravity, gravity_in_scalars, ((3,), (3,))),
}


def check(pair: Pair, n: int = 1000) -> None:
    results = pair.arguments(n), pair.arguments(n)
    for kernel, arguments in zip(pair[:2], results, strict=True):
        kernel(*arguments, ndrange=n, device="cpu")
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-3)


def times(pair: Pair, n: int = 2**14, rounds: int = 200) -> list[float]:
    """The least processor time, with the arrays in the cache so that instructions count."""
    check(pair)
    least, start, arguments = [math.inf] * 2, pair.arguments(n), pair.arguments(n)
    for _ in range(rounds):
        for k, kernel in enumerate(pair[:2]):
            for array, values in zip(arguments, start, strict=True):
                array[...] = values
            before = time.process_time()
            kernel(*arguments, ndrange=n, device="cpu")
            least[k] = min(least[k], time.process_time() - before)
    return least


def compiled(pair: Pair, arch: str) -> list:
    target, arguments = "hip" if arch.startswith("gfx") else "cuda", pair.arguments(TILE)
    return [kernel.compile(target, *arguments, ndrange=TILE, arch=arch) for kernel in pair[:2]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.small_arrays", description=__doc__)
    parser.add_argument("machines", nargs="*", default=["cpu", *ARCHITECTURES])
    machines = parser.parse_args().machines
    print(f"| Kernel | {' | '.join(f'`{m}`' for m in machines)} |\n|---|{'--:|' * len(machines)}")

    def cell(pair: Pair, machine: str) -> str:
        if machine == "cpu":
            return "{:.0f} / {:.0f} µs".format(*(1e6 * each for each in times(pair)))
        return "{} / {}".format(*(Counts.of(each).instructions for each in compiled(pair, machine)))

    for name, pair in PAIRS.items():
        print(f"| {name} | {' | '.join(cell(pair, machine) for machine in machines)} |")


if __name__ == "__main__":
    main()
