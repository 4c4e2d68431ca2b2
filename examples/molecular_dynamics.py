"""A cold vapour of Lennard-Jones atoms condenses into drops, in a periodic box.

The box is cut into cells at least as wide as the force reaches, so an atom need look only in 27 of
them. The forces are checked against a sum over all pairs, and the motion by its energy.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import polykern as pk

CUTOFF = 2.5
DENSITY, TEMPERATURE = 0.08, 0.55
DT = 0.01


def cell_of(position, box, cells):
    return np.floor(position * (cells / box)).astype(int) % cells


@pk.kernel
def link_cells(x, box, first, following):
    """Each cell's atoms form a linked list, which ends in -1."""
    i = pk.global_id()
    following[i] = pk.atomic_exchange(first, tuple(cell_of(x[i], box, len(first))), i)


@pk.kernel
def forces(x, box, first, following, force):
    i, cells = pk.global_id(), len(first)
    home, total = cell_of(x[i], box, cells), np.zeros(3)
    for offset in np.ndindex(3, 3, 3):
        j = first[tuple((home + offset - 1) % cells)]
        while j >= 0:
            r = x[i] - x[j]
            r -= box * np.rint(r / box)  # to the nearest image
            if 0 < (squared := r @ r) < CUTOFF**2:
                sixth = 1 / squared**3
                total += 24 * sixth * (2 * sixth - 1) / squared * r
            j = following[j]
    force[i] = total


@pk.kernel
def move(x, v, force, box, friction, seed):
    """A leapfrog step, with Langevin's friction and noise halfway through it."""
    i = pk.global_id()
    rng = pk.random.Generator(seed, i)
    kept = math.exp(-friction * DT)
    before = v[i] + DT * force[i]
    v[i] = rng.normal(kept * before, math.sqrt((1 - kept**2) * TEMPERATURE))
    x[i] = (x[i] + DT / 2 * (before + v[i])) % box


def simulate(x, v, box, friction, steps, device):
    """Gives the positions, the velocities at that same time, and the forces."""
    x, v = (pk.asarray(a, np.float32, device=device) for a in (x, v))
    first = pk.empty((int(box / CUTOFF),) * 3, np.int32, device=device)
    following, force = pk.empty(len(x), np.int32, device=device), pk.empty_like(x)
    for step in range(steps + 1):
        if step:
            move(x, v, force, box, friction, step, ndrange=len(x))
        first[...] = -1
        link_cells(x, box, first, following, ndrange=len(x))
        forces(x, box, first, following, force, ndrange=len(x))
    return x.numpy(), v.numpy() + DT / 2 * force.numpy(), force.numpy()


def with_all_pairs(x, box):
    """Each atom's force, potential energy and number of close neighbours."""

    def on(atom):
        r = (np.float64(atom) - x + box / 2) % box - box / 2
        distance = np.linalg.norm(r, axis=1)
        near = (distance > 0) & (distance < CUTOFF)
        r, d = r[near], distance[near]
        potential = 2 * (d**-12 - d**-6 - CUTOFF**-12 + CUTOFF**-6).sum()
        return (48 * d**-14 - 24 * d**-8) @ r, potential, (d < 1.5).sum()

    return [np.array(each) for each in zip(*map(on, x), strict=True)]


def save_picture(x, neighbours, box, path, size=800):
    """Atoms with many neighbours are blue, and far ones are dim."""
    picture, radius = Image.new("RGB", (size, size), (16, 20, 30)), 0.56 * size / box
    pen = ImageDraw.Draw(picture)
    for i in np.argsort(x[:, 2]):
        colour = np.array([255, 190, 90]) + min(neighbours[i] / 7, 1) * np.array([-185, -20, 165])
        fill = tuple(map(int, colour * (0.3 + 0.7 * x[i, 2] / box)))
        centre = x[i, :2] * size / box
        pen.ellipse([*(centre - radius), *(centre + radius)], fill, outline=(16, 20, 30))
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.reduce(2).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=4000, help="atoms, at least 34")
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device, n, random = pk.device(options.device), options.size, np.random.default_rng(0)
    box, side = (n / DENSITY) ** (1 / 3), math.ceil(n ** (1 / 3))
    if box < 3 * CUTOFF:
        parser.error("the box must be three cells wide, so --size must be at least 34")

    lattice = random.permutation(np.array(list(np.ndindex(side, side, side))))[:n]
    x = (lattice + random.uniform(0.3, 0.7, (n, 3))) * box / side
    v = random.normal(0, math.sqrt(TEMPERATURE), (n, 3))
    simulate(x, v, box, 0.5, 1, device)  # compiles
    start = pk.Event().record(device)
    x, v, force = simulate(x, v, box, 0.5, options.steps, device)
    time = start.elapsed_time(pk.Event().record(device)) / options.steps
    print(f"{n} atoms on {device.name}: {time:.2f} ms a step")

    expected, potential, neighbours = with_all_pairs(x, box)
    errors = abs(force - expected).max(axis=1)
    assert errors.max() < 0.05 and np.median(errors) < 1e-3  # a pair may lie just at the cutoff
    print("The results agree with NumPy.")
    later, speed, _ = simulate(x, v - DT / 2 * force, box, 0.0, min(options.steps, 200), device)
    before = potential.mean() + (v**2).sum() / (2 * n)
    after = with_all_pairs(later, box)[1].mean() + (speed**2).sum() / (2 * n)
    print(f"With no friction, an atom's energy went from {before:.4f} to {after:.4f}.")
    np.testing.assert_allclose(after, before, atol=5e-3)
    save_picture(x, neighbours, box, options.out / "molecular_dynamics.png")
    print(f"Picture: {options.out / 'molecular_dynamics.png'}")


if __name__ == "__main__":
    main()
