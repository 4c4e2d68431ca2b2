"""Two galaxies pass each other, with every star pulling on every other.

All of a group's work-items need all the bodies, so the group brings them into shared memory a tile
at a time. The forces are checked against NumPy, and the orbits by the energy that they must keep.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import polykern as pk

TILE = 128
SOFTENING = 0.1  # a body's size, which keeps close encounters gentle
DT = 0.02


@pk.kernel(group_size=TILE)
def gravity(position, mass, acceleration):
    """`position` and `acceleration` have a row of x, y and z for each body."""
    tile = pk.shared((TILE, 4), position.dtype)
    i, own, n = pk.global_id(), pk.local_id(), len(mass)
    # Work-items past the last body stay, to load their part of each tile and reach the barriers.
    here, total = position[min(i, n - 1)].copy(), np.zeros(3)
    for first in range(0, n, TILE):
        j = first + own
        tile[own] = np.append(position[j], mass[j]) if j < n else np.zeros(4)
        pk.barrier()
        for k in range(TILE):
            towards = tile[k, :3] - here
            total += tile[k, 3] * pk.rsqrt(towards @ towards + SOFTENING**2) ** 3 * towards
        pk.barrier()
    if i < n:
        acceleration[i] = total


def simulate(position, velocity, mass, steps, device):
    """Leapfrog steps. The arrays stay on the device, and their operators are kernels too."""
    position, velocity, mass = (pk.asarray(a, device=device) for a in (position, velocity, mass))
    acceleration = pk.empty_like(position)
    for _ in range(steps):
        position += DT / 2 * velocity
        gravity(position, mass, acceleration, groups=pk.cdiv(len(mass), TILE))
        velocity += DT * acceleration
        position += DT / 2 * velocity
    return position.numpy(), velocity.numpy()


def field_with_numpy(position, mass, i):
    """The acceleration and the potential at body `i`."""
    offset = position.astype(np.float64) - position[i]
    distance = np.sqrt((offset**2).sum(axis=1) + SOFTENING**2)
    return (mass / distance**3) @ offset, mass[i] / SOFTENING - (mass / distance).sum()


def energy(position, velocity, mass):
    potential = [field_with_numpy(position, mass, i)[1] for i in range(len(mass))]
    return mass @ (potential + (velocity**2).sum(axis=1)) / 2


def galaxy(n, side, random):
    """A heavy core in a disc of light stars, as columns of x, y, z, their speeds, and mass."""
    radius, angle = random.uniform(0.15, 1, n), random.uniform(0, 2 * np.pi, n)
    radius[0] = 0
    speed = radius / (radius**2 + SOFTENING**2) ** 0.75
    cos, sin, z = np.cos(angle), np.sin(angle), random.normal(0, 0.01, n)
    position = [radius * cos + 1.8 * side, radius * sin + 1.3 * side, z]
    velocity = [-speed * sin - 0.62 * side, speed * cos, 0 * z]
    return np.stack([*position, *velocity, np.where(radius > 0, 0.02 / n, 1)], 1, dtype=np.float32)


def save_picture(position, path):
    """Seen from above, with one galaxy in amber and the other in blue."""
    light = 0
    halves = np.array_split(position.T, 2, axis=1)
    for (x, y, _), colour in zip(halves, [(1, 0.6, 0.25), (0.35, 0.6, 1)], strict=True):
        light += np.histogram2d(-y, x, 400, [(-4, 4), (-4, 4)])[0][..., None] * colour
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * np.tanh(1.5 * light))).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=3000, help="bodies in each galaxy")
    parser.add_argument("--steps", type=int, default=350)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device, n, random = pk.device(options.device), 2 * options.size, np.random.default_rng(0)

    bodies = np.vstack([galaxy(options.size, side, random) for side in (1, -1)])
    position, velocity, mass = bodies[:, :3].copy(), bodies[:, 3:6].copy(), bodies[:, 6].copy()
    acceleration = np.empty_like(position)
    gravity(position, mass, acceleration, groups=pk.cdiv(n, TILE), device=device)
    expected = [field_with_numpy(position, mass, i)[0] for i in range(n)]
    np.testing.assert_allclose(acceleration, expected, rtol=1e-3, atol=1e-4)
    print("The results agree with NumPy.")

    simulate(position, velocity, mass, 1, device)  # compiles the rest
    start = pk.Event().record(device)
    end_position, end_velocity = simulate(position, velocity, mass, options.steps, device)
    rate = n * n * options.steps / start.elapsed_time(pk.Event().record(device)) / 1e6
    print(
        f"{options.steps} steps of {n} bodies on {device.name}: {rate:.2f} billion pairs a second"
    )
    before, after = energy(position, velocity, mass), energy(end_position, end_velocity, mass)
    print(f"The energy went from {before:.5f} to {after:.5f}.")
    np.testing.assert_allclose(after, before, atol=1e-3)
    save_picture(end_position, options.out / "nbody.png")
    print(f"Picture: {options.out / 'nbody.png'}")


if __name__ == "__main__":
    main()
