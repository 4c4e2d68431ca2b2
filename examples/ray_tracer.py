"""A ray tracer with shadows and mirrors, written with small arrays.

Points, directions and colours are NumPy's arrays of three, and each is one value in the emitted
source. Everything that the kernel calls is also plain Python, so the interpreter, in double
precision, is the reference for a sample of the pixels.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from PIL import Image

import polykern as pk

BOUNCES = 5
EYE = (0.0, 1.5, -6.0)
SUN = (-1.0, 1.4, -0.8)
SPHERE = np.dtype([("centre", "f4", 3), ("radius", "f4"), ("colour", "f4", 3), ("mirror", "f4")])
SCENE = [  # `mirror` is the share of light that it reflects
    ((0, -100, 0), 100, (0.7, 0.68, 0.62), 0.15),  # the ground
    ((0, 1, 1), 1, (0.8, 0.8, 0.8), 0.8),
    ((-1.9, 0.68, 0), 0.7, (0.9, 0.08, 0.05), 0.15),
    ((1.8, 0.58, -0.2), 0.6, (0.05, 0.25, 0.9), 0.15),
    ((0.5, 0.29, -1.4), 0.3, (1, 0.65, 0.05), 0.2),
]


def unit(v):
    return v * (1 / np.linalg.norm(v))


def distance_to(sphere, origin, direction):
    """How far along a ray it is hit; infinity for a miss."""
    offset = sphere["centre"] - origin
    closest = offset @ direction
    half_chord_squared = sphere["radius"] ** 2 - offset @ offset + closest**2
    if closest < 0 or half_chord_squared < 0:
        return math.inf
    return closest - math.sqrt(half_chord_squared)


def first_hit(spheres, origin, direction):
    """The distance to the nearest sphere, and its index."""
    nearest = math.inf, 0
    for index, sphere in enumerate(spheres):
        nearest = min(nearest, (distance_to(sphere, origin, direction), index))
    return nearest


def trace(spheres, origin, direction):
    """The light that comes back along a ray. A loop takes the place of recursion."""
    light, share, sun = np.zeros(3), 1, unit(np.array(SUN))
    for _ in range(BOUNCES):
        distance, index = first_hit(spheres, origin, direction)
        if distance == math.inf:
            sky = (0.8, 0.88, 1) - np.array([0.7, 0.55, 0.15]) * math.sqrt(abs(direction[1]))
            return light + sky * share
        sphere = spheres[index]
        normal = unit(origin + direction * distance - sphere["centre"])
        origin = sphere["centre"] + normal * (sphere["radius"] + 1e-3)  # just clear of the surface
        in_shadow = first_hit(spheres, origin, sun)[0] < math.inf
        brightness = 0.12 if in_shadow else 0.12 + 0.88 * max(normal @ sun, 0)
        light += sphere["colour"] * (brightness * share * (1 - sphere["mirror"]))
        share *= sphere["mirror"]
        direction = unit(direction - normal * (2 * (direction @ normal)))
    return light


def pixel(i, j, shape, spheres):
    """The mean of four rays, which smooths the edges."""
    (rows, columns), total = shape, np.zeros(3)
    for di in (0.25, 0.75):
        for dj in (0.25, 0.75):
            towards = np.array([(j + dj - columns / 2) / rows, 0.3 - (i + di) / rows, 1.6])
            total += trace(spheres, np.array(EYE), unit(towards))
    return total * 0.25


@pk.kernel
def render(spheres, image):
    i, j = pk.global_id()
    image[i, j] = pixel(i, j, image.shape[:2], spheres)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=400, help="rows of pixels")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device, shape = pk.device(options.device), (options.size, options.size * 3 // 2)

    scene = np.array(SCENE, SPHERE)
    spheres = pk.asarray(scene, device=device)
    image = pk.empty((*shape, 3), np.float32, device=device)
    render(spheres, image, ndrange=shape)  # compiles
    start = pk.Event().record(device)
    render(spheres, image, ndrange=shape)
    time = start.elapsed_time(pk.Event().record(device))
    print(f"{shape[1]} x {shape[0]} pixels on {device.name}: {time:.1f} ms")

    colours = image.numpy()
    sample = np.random.default_rng(0).integers(shape, size=(500, 2)).tolist()
    errors = [abs(colours[i, j] - pixel(i, j, shape, scene)).max() for i, j in sample]
    assert np.quantile(errors, 0.98) < 1e-3  # rounding decides whether a grazing ray hits
    print("The results agree with Python.")

    options.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * colours.clip(0, 1) ** 0.45)).save(options.out / "ray_tracer.png")
    print(f"Picture: {options.out / 'ray_tracer.png'}")


if __name__ == "__main__":
    main()
