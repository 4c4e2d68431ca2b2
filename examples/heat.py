"""Heat spreading through a plate: one kernel, run on a device and written out for every vendor."""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import polykern as pk

RATE = 0.24  # the scheme is stable up to 0.25
SUFFIXES = {"cuda": "cu", "hip": "hip", "sycl": "cpp", "metal": "metal", "opencl": "cl", "cpu": "c"}


@pk.kernel
def heat_step(u, out):
    """One explicit step of the heat equation. The plate's edge keeps its temperature."""
    i, j = pk.global_id()
    rows, cols = u.shape
    if 0 < i < rows - 1 and 0 < j < cols - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        out[i, j] = u[i, j] + RATE * (around - 4 * u[i, j])


def polykern_step(u, out):
    heat_step(u, out, ndrange=u.shape)


def numpy_step(u, out):
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    out[1:-1, 1:-1] = u[1:-1, 1:-1] + RATE * (around - 4 * u[1:-1, 1:-1])


def hot_plate(size):
    """A plate at 20 degrees with a spiral at 100, whose turns get thinner towards the rim."""
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    radius = np.hypot(x, y)
    hot = (radius < 0.92) & (np.sin(90 * radius**2 + 3 * np.arctan2(y, x)) > 0)
    return np.where(hot, 100, 20).astype(np.float32)


def simulate(step, u, out, steps):
    """The plate after `steps` steps, and the seconds that they took."""
    pk.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step(u, out)
        u, out = out, u
    pk.synchronize()  # a launch may return before it has finished
    return u, time.perf_counter() - start


def save_picture(plate, path):
    warmth = (plate[..., None] - 20) / 80
    colours = np.clip(3 * warmth - [0, 1, 2], 0, 1)  # black, red, yellow, white
    Image.fromarray(np.uint8(255 * colours)).save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=2048, help="points along each side")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the results")
    options = parser.parse_args()

    device, plate = pk.device(options.device), hot_plate(options.size)
    u, out = pk.asarray(plate, device=device), pk.asarray(plate, device=device)
    print(f"Heat diffusion on a {options.size} x {options.size} plate, {options.steps} steps")
    _, first_call = simulate(polykern_step, u, out, 1)
    final, ours = simulate(polykern_step, u, out, options.steps)
    print(f"  polykern {ours:7.3f} s  (on {device.name}, after a first call of {first_call:.2f} s)")
    expected, numpys = simulate(numpy_step, plate.copy(), plate.copy(), options.steps)
    print(f"  NumPy    {numpys:7.3f} s  ({numpys / ours:.1f} times as long)")
    result = final.numpy()
    np.testing.assert_allclose(result, expected, rtol=1e-5)
    print(f"The results agree to {abs(result - expected).max():.0e} degrees.")

    options.out.mkdir(parents=True, exist_ok=True)
    save_picture(result, options.out / "heat.png")
    print(f"Picture: {options.out / 'heat.png'}\nSources:")
    for target, suffix in SUFFIXES.items():
        path = options.out / f"heat_step.{suffix}"
        path.write_text(heat_step.source(target, plate, result), encoding="utf-8")
        print(f"  {target:7}{path}")


if __name__ == "__main__":
    main()
