"""A snowball hits a block of jelly, by the material point method in three dimensions.

Particles carry the material and its deformation, and meet on a grid. This is the MLS-MPM of Hu and
others (2018). The first steps are checked against whole-array NumPy, with LAPACK's SVD.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import polykern as pk

MU, LAMBDA = 40.0, 40.0  # Lamé's parameters, at a density of 1
GRAVITY = 9.8
WALL = 2  # nodes
SNOW, JELLY = (0.975, 1.003), (0.1, 10)  # how far each is squeezed or stretched before it yields


def stencil(position, m):
    """The first of the 3 x 3 x 3 nodes around a point, its place from there, and their weights."""
    corner = np.floor(position * m - 0.5).astype(np.int32)
    f = position * m - corner
    return corner, f, np.array([0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2])


@pk.kernel
def particles_to_grid(x, v, C, F, limits, momentum, mass, dt):
    """F is each particle's deformation, and C the gradient of the velocity around it."""
    p, m = pk.global_id(), len(mass)
    U, stretch, Vt = np.linalg.svd((np.eye(3) + dt * C[p]) @ F[p])
    stretch = np.clip(stretch, limits[p, 0], limits[p, 1])
    F[p] = U * stretch @ Vt
    volume = stretch.prod()
    stress = U * (2 * MU * (stretch - 1) * stretch + LAMBDA * (volume - 1) * volume) @ U.T
    affine = (C[p] - 4 * dt * m * m * stress) / m

    corner, f, w = stencil(x[p], m)
    for i, j, k in np.ndindex(3, 3, 3):
        offset = np.array([i, j, k])
        node, weight = tuple(corner + offset), w[i, 0] * w[j, 1] * w[k, 2]
        momentum[node] += weight * (v[p] + affine @ (offset - f))  # atomic, since particles meet
        mass[node] += weight


@pk.kernel
def update_grid(momentum, mass, velocity, dt):
    node = pk.global_id()
    u = momentum[node] / max(mass[node], 1e-12) - np.array([0, GRAVITY * dt, 0])
    place = np.array(node)
    hits_wall = ((place <= WALL) & (u < 0)) | ((place >= len(mass) - WALL - 1) & (u > 0))
    velocity[node] = np.where(hits_wall, 0, u)
    momentum[node], mass[node] = 0, 0


@pk.kernel
def grid_to_particles(velocity, x, v, C, dt):
    p, m = pk.global_id(), len(velocity)
    corner, f, w = stencil(x[p], m)
    mean, gradient = np.zeros(3), np.zeros((3, 3))
    for i, j, k in np.ndindex(3, 3, 3):
        offset = np.array([i, j, k])
        u = w[i, 0] * w[j, 1] * w[k, 2] * velocity[tuple(corner + offset)]
        mean += u
        gradient += np.outer(u, offset - f)
    v[p], C[p] = mean, 4 * m * gradient
    x[p] += dt * v[p]


def simulate(state, limits, m, dt, steps, device):
    x, v, C, F, limits = (pk.asarray(a, np.float32, device=device) for a in (*state, limits))
    momentum, velocity = (pk.zeros((m, m, m, 3), np.float32, device=device) for _ in range(2))
    mass = pk.zeros((m, m, m), np.float32, device=device)
    for _ in range(steps):
        particles_to_grid(x, v, C, F, limits, momentum, mass, dt, ndrange=len(x))
        update_grid(momentum, mass, velocity, dt, ndrange=mass.shape)
        grid_to_particles(velocity, x, v, C, dt, ndrange=len(x))
    return [a.numpy() for a in (x, v, C, F)]


def step_with_numpy(state, limits, m, dt):
    """With the stress in its textbook form, and each weight as a function of distance."""
    x, v, C, F = state
    U, stretch, Vt = np.linalg.svd(F + dt * C @ F)
    F = U * stretch.clip(limits[:, :1], limits[:, 1:])[:, None] @ Vt
    J = np.linalg.det(F)[:, None, None]
    stress = 2 * MU * (F - U @ Vt) @ F.mT + LAMBDA * (J - 1) * J * np.eye(3)
    nodes = np.rint(x * m).astype(int)[:, None] + np.array(list(np.ndindex(3, 3, 3))) - 1
    towards, at = nodes / m - x[:, None], tuple(nodes.transpose(2, 0, 1))
    cells = abs(towards) * m
    weights = np.where(cells < 0.5, 0.75 - cells**2, (1.5 - cells) ** 2 / 2).prod(2, keepdims=True)
    momentum, mass = np.zeros((m, m, m, 3)), np.zeros((m, m, m, 1))
    np.add.at(momentum, at, weights * (v[:, None] + towards @ (C - 4 * dt * m * m * stress).mT))
    np.add.at(mass, at, weights)
    u = momentum[at] / mass[at] - (0, GRAVITY * dt, 0)
    u[np.where(u < 0, nodes <= WALL, nodes >= m - WALL - 1)] = 0
    v = (weights * u).sum(axis=1)
    return x + dt * v, v, 4 * m * m * (weights * u).mT @ towards, F


def scene(m):
    """About eight particles in each cell of the two bodies."""
    x = np.random.default_rng(0).random((8 * m**3, 3))
    floor = (WALL + 0.5) / m
    is_snow = np.linalg.norm(x - (0.25, floor + 0.33, 0.5), axis=1) < 0.11
    kept = is_snow | (abs(x - (0.55, floor + 0.19, 0.5)) < (0.07, 0.19, 0.13)).all(axis=1)
    x, is_snow = x[kept], is_snow[kept, None]
    C = np.zeros((len(x), 3, 3))
    return [x, is_snow * np.array([5.0, 0, 0]), C, C + np.eye(3)], np.where(is_snow, SNOW, JELLY)


def draw(x, is_snow, size=280):
    """From above one corner. The nearest particle colours each pixel, and slopes give the shade."""
    view = np.array([[0, -1, 0.35], [1, 0, 0.3], [0.3, -0.35, -1]]) / 1.05
    row, column, depth = view @ (x - (0.58, 0.25, 0.5)).T
    nearest, colour = np.full((size, size), 1.0), np.full((size, size, 3), (0.1, 0.12, 0.17))
    order = np.argsort(-depth)
    paint = np.where(is_snow[order, None], (0.95, 0.97, 1), (0.95, 0.3, 0.25))
    spots = np.rint(size * (1.05 * np.stack([row, column], 1)[order, None] + 0.5)).astype(int)
    pixels = tuple((spots + list(np.ndindex(3, 3))).clip(0, size - 1).transpose(2, 0, 1))
    nearest[pixels], colour[pixels] = depth[order, None], paint[:, None]
    steps = np.array([nearest - np.roll(nearest, (k, k), (0, 1)) for k in range(1, 9)])
    return np.uint8(255 * colour * (1 - 2.5 * steps.clip(0, 0.03).sum(axis=0)[..., None]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=48, help="nodes along each side of the grid")
    parser.add_argument("--steps", type=int, default=130, help="between the picture's frames")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device, m = pk.device(options.device), options.size
    dt = 0.025 / m  # sound crosses less than half a cell in a step

    state, limits = scene(m)
    spreads = 0, 1, 5, 0.05  # so that every term counts from the first step
    stirred = [np.random.default_rng(1).normal(a, s) for a, s in zip(state, spreads, strict=True)]
    expected = step_with_numpy(step_with_numpy(stirred, limits, m, dt), limits, m, dt)
    for got, wanted in zip(simulate(stirred, limits, m, dt, 2, device), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max())
    print("The results agree with NumPy.")

    frames, start = [state[0]], pk.Event().record(device)
    for _ in range(3):
        state = simulate(state, limits, m, dt, options.steps, device)
        frames.append(state[0])
    time = start.elapsed_time(pk.Event().record(device)) / (3 * options.steps)
    print(f"{len(limits)} particles on {device.name}: {time:.2f} ms a step")
    options.out.mkdir(parents=True, exist_ok=True)
    picture = np.hstack([draw(x, limits[:, 0] == SNOW[0]) for x in frames])
    Image.fromarray(picture).save(options.out / "material_points.png")
    print(f"Picture: {options.out / 'material_points.png'}")


if __name__ == "__main__":
    main()
