"""A ray tracer with shadows and mirrors, written with structs.

A `NamedTuple` of numbers is a struct in the emitted source, and its methods are functions there.
Everything that the kernel calls is also plain Python, so the interpreter, in double precision, is
the reference for a sample of the pixels.
"""

import argparse
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import polykern as pk


class Vec(NamedTuple):
    x: float
    y: float
    z: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other):
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor):
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self):
        return self * (1 / math.sqrt(self @ self))


class Ray(NamedTuple):
    origin: Vec
    direction: Vec


class Sphere(NamedTuple):
    centre: Vec
    radius: float
    colour: Vec
    mirror: float  # the share of light that it reflects

    def distance(self, ray):
        """How far along the ray it is hit; infinity for a miss."""
        offset = self.centre - ray.origin
        closest = offset @ ray.direction
        half_chord_squared = self.radius**2 - offset @ offset + closest**2
        if closest < 0 or half_chord_squared < 0:
            return math.inf
        return closest - math.sqrt(half_chord_squared)


BOUNCES = 5
EYE = Vec(0, 1.5, -6)
SUN = Vec(-1, 1.4, -0.8).unit()
SCENE = [
    Sphere(Vec(0, -100, 0), 100, Vec(0.7, 0.68, 0.62), 0.15),  # the ground
    Sphere(Vec(0, 1, 1), 1, Vec(0.8, 0.8, 0.8), 0.8),
    Sphere(Vec(-1.9, 0.68, 0), 0.7, Vec(0.9, 0.08, 0.05), 0.15),
    Sphere(Vec(1.8, 0.58, -0.2), 0.6, Vec(0.05, 0.25, 0.9), 0.15),
    Sphere(Vec(0.5, 0.29, -1.4), 0.3, Vec(1, 0.65, 0.05), 0.2),
]


def first_hit(ray, spheres):
    """The distance to the nearest sphere, and its index."""
    nearest = math.inf, 0
    for index, sphere in enumerate(spheres):
        nearest = min(nearest, (sphere.distance(ray), index))
    return nearest


def trace(ray, spheres):
    """The light that comes back along a ray. A loop takes the place of recursion."""
    light, share = Vec(0, 0, 0), 1
    for _ in range(BOUNCES):
        distance, index = first_hit(ray, spheres)
        if distance == math.inf:
            sky = Vec(0.8, 0.88, 1) - Vec(0.7, 0.55, 0.15) * math.sqrt(abs(ray.direction.y))
            return light + sky * share
        sphere = spheres[index]
        normal = (ray.origin + ray.direction * distance - sphere.centre).unit()
        point = sphere.centre + normal * (sphere.radius + 1e-3)  # just clear of the surface
        in_shadow = first_hit(Ray(point, SUN), spheres)[0] < math.inf
        brightness = 0.12 if in_shadow else 0.12 + 0.88 * max(normal @ SUN, 0)
        light += sphere.colour * (brightness * share * (1 - sphere.mirror))
        share *= sphere.mirror
        ray = Ray(point, (ray.direction - normal * (2 * (ray.direction @ normal))).unit())
    return light


def pixel(i, j, rows, columns, spheres):
    """The mean of four rays, which smooths the edges."""
    total = Vec(0, 0, 0)
    for di in (0.25, 0.75):
        for dj in (0.25, 0.75):
            towards = Vec((j + dj - columns / 2) / rows, 0.3 - (i + di) / rows, 1.6)
            total += trace(Ray(EYE, towards.unit()), spheres)
    return total * 0.25


@pk.kernel
def render(spheres, image):
    i, j = pk.global_id()
    image[i, j] = pixel(i, j, image.shape[0], image.shape[1], spheres)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", help="such as cuda, metal or sim; `polykern devices` has more")
    parser.add_argument("--size", type=int, default=400, help="rows of pixels")
    parser.add_argument("--out", type=Path, default=Path("out"), help="folder for the picture")
    options = parser.parse_args()
    device, shape = pk.device(options.device), (options.size, options.size * 3 // 2)

    spheres = pk.asarray(np.array(SCENE, pk.dtype(Sphere)), device=device)
    image = pk.empty(shape, pk.dtype(Vec), device=device)
    render(spheres, image, ndrange=shape)  # compiles
    start = pk.Event().record(device)
    render(spheres, image, ndrange=shape)
    time = start.elapsed_time(pk.Event().record(device))
    print(f"{shape[1]} x {shape[0]} pixels on {device.name}: {time:.1f} ms")

    colours = image.numpy().view(np.float32).reshape(*shape, 3)
    sample = np.random.default_rng(0).integers(shape, size=(500, 2)).tolist()
    errors = [abs(colours[i, j] - pixel(i, j, *shape, SCENE)).max() for i, j in sample]
    assert np.quantile(errors, 0.98) < 1e-3  # rounding decides whether a grazing ray hits
    print("The results agree with Python.")

    options.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(255 * colours.clip(0, 1) ** 0.45)).save(options.out / "ray_tracer.png")
    print(f"Picture: {options.out / 'ray_tracer.png'}")


if __name__ == "__main__":
    main()
