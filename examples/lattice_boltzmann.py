"""Flow past a cylinder by the lattice Boltzmann method, which sheds a street of vortices.

Each cell holds nine populations of particles, one for each velocity of the D2Q9 lattice. One kernel
streams them in from the neighbours and relaxes them towards equilibrium. It shows tuples as tables
and as registers, and a helper that serves both the kernel and NumPy.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import polykern as pk

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHTS = (4 / 9,) + 4 * (1 / 9,) + 4 * (1 / 36,)
SPEED = 0.1  # of the wind, in cells a step
VISCOSITY = 0.015
OMEGA = 1 / (3 * VISCOSITY + 0.5)


def equilibrium(q, density, ux, uy):
    along = 3 * (CX[q] * ux + CY[q] * uy)
    return WEIGHTS[q] * density * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2))


def moments(f):
    """The density and the velocity."""
    density = sum(f)
    ux = sum(CX[q] * f[q] for q in range(9)) / density
    uy = sum(CY[q] * f[q] for q in range(9)) / density
    return density, ux, uy


@pk.kernel
def stream_and_collide(f, solid, out):
    """The range leaves out the border, which keeps its wind."""
    i, j = pk.global_id(0) + 1, pk.global_id(1) + 1
    arrived = tuple(f[q, i - CY[q], j - CX[q]] for q in range(9))
    density, ux, uy = moments(arrived)
    for q in pk.unroll(range(9)):
        relaxed = arrived[q] + OMEGA * (equilibrium(q, density, ux, uy) - arrived[q])
        out[q, i, j] = arrived[OPPOSITE[q]] if solid[i, j] else relaxed  # a wall sends it back


def simulate(start, solid, steps, device):
    f, out, solid = (pk.asarray(a, device=device) for a in (start, start, solid))
    for _ in range(steps):
        stream_and_collide(f, solid, out, ndrange=(solid.shape[0] - 2, solid.shape[1] - 2))
        f, out = out, f
    return f.numpy()


def simulate_with_numpy(start, solid, steps):
    f = start.astype(np.float64)
    for _ in range(steps):
        arrived = np.stack([np.roll(f[q], (CY[q], CX[q]), (0, 1)) for q in range(9)])
        target = np.stack([equilibrium(q, *moments(arrived)) for q in range(9)])
        new = np.where(solid, arrived[list(OPPOSITE)], arrived + OMEGA * (target - arrived))
        f[:, 1:-1, 1:-1] = new[:, 1:-1, 1:-1]
    return f


def wind_tunnel(rows):
    """The populations and the cylinder. A gust behind it starts the shedding early."""
    y, x = np.mgrid[:rows, : 3 * rows] / rows
    solid = np.hypot(x - 0.45, y - 0.5) < 0.07
    gust = SPEED * np.exp(-100 * ((x - 0.65) ** 2 + (y - 0.5) ** 2))
    return np.array([equilibrium(q, 1, SPEED * ~solid, gust) for q in range(9)], np.float32), solid


def save_picture(f, solid, path):
    """Red and blue are the two senses of rotation."""
    _, ux, uy = moments(f)
    curl = (np.gradient(uy, axis=1) - np.gradient(ux, axis=0))[..., None] * len(solid) / SPEED
    ink = np.where(curl > 0, (0.2, 0.85, 0.9), (0.9, 0.6, 0.2)) * np.tanh(abs(curl) / 15)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * np.where(solid[..., None], 0.2, 1 - ink))).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=200, help="cells across the tunnel")
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device = pk.device(options.device)

    start, solid = wind_tunnel(options.size)
    early = simulate(start, solid, 10, device)
    np.testing.assert_allclose(early, simulate_with_numpy(start, solid, 10), atol=1e-5)
    print("After 10 steps, the results agree with NumPy.")

    began = pk.Event().record(device)
    f = simulate(start, solid, options.steps, device)
    rate = solid.size * options.steps / began.elapsed_time(pk.Event().record(device)) / 1000
    print(f"{options.steps} steps on {device.name}: {rate:.1f} million cells a second")
    assert np.isfinite(f).all()
    save_picture(f, solid, options.out / "lattice_boltzmann.png")
    print(f"Picture: {options.out / 'lattice_boltzmann.png'}")


if __name__ == "__main__":
    main()
