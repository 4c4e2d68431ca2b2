"""trace_spheres(light: Vec3, image: float32[:, :]), normalised by polykern from structs.py."""

import math
import numpy as np
import polykern as pk
from typing import NamedTuple
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D

SCENE_centre_x: tuple[float32, ...] = (0.0, 1.0, -2.0)
SCENE_centre_y: tuple[float32, ...] = (0.0, 0.5, -1.0)
SCENE_centre_z: tuple[float32, ...] = (4.0, 3.0, 6.0)
SCENE_radius: tuple[float32, ...] = (1.3, 0.7, 2.1)


class Vec3(NamedTuple):
    x: float32
    y: float32
    z: float32


class Sphere(NamedTuple):
    centre: Vec3
    radius: float32


def Vec3_mul(self: Vec3, factor: float32) -> Vec3:
    return Vec3(self.x * factor, self.y * factor, self.z * factor)


def dot_(self: Vec3, other: Vec3) -> float32:
    return self.x * other.x + self.y * other.y + self.z * other.z


def unit(self: Vec3) -> Vec3:
    return Vec3_mul(self, 1.0 / np.sqrt(dot_(self, self)))


def distance_(self: Sphere, direction: Vec3) -> float32:
    """How far a ray from the origin travels to this sphere; infinity if it misses."""
    along: float32 = dot_(direction, self.centre)
    gap: float32 = self.radius * self.radius - (dot_(self.centre, self.centre) - along * along)
    return along - np.sqrt(gap) if gap >= 0.0 else math.inf


def Vec3_sub(self: Vec3, other: Vec3) -> Vec3:
    return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)


@pk.kernel
def trace_spheres(
    light_x: float32,
    light_y: float32,
    light_z: float32,
    image: Pointer[float32],
    image_shape1: int32,
) -> None:
    """Methods, operators, a struct argument and a table of structs."""
    light: Vec3 = Vec3(light_x, light_y, light_z)
    row: int32 = pk.global_id(0)
    column: int32 = pk.global_id(1)
    direction: Vec3 = unit(Vec3(float32(column) / 16.0 - 0.6, float32(row) / 16.0 - 0.4, 1.0))
    nearest: float32 = math.inf
    hit: Sphere = Sphere(Vec3(0.0, 0.0, 4.0), 1.3)
    for sphere_index in range(3):
        sphere: Sphere = Sphere(
            Vec3(
                SCENE_centre_x[sphere_index],
                SCENE_centre_y[sphere_index],
                SCENE_centre_z[sphere_index],
            ),
            SCENE_radius[sphere_index],
        )
        distance: float32 = distance_(sphere, direction)
        if distance < nearest:
            nearest = distance
            hit = sphere
    normal: Vec3 = unit(Vec3_sub(Vec3_mul(direction, nearest), hit.centre))
    image[row * image_shape1 + column] = dot_(normal, light) if nearest < math.inf else 0.0
