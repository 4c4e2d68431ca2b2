"""bounce(particles: Particle[:], dt: float), normalised by polykern from structs.py."""

import polykern as pk
from typing import NamedTuple
from numpy import float32, int16, int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


class Vec3(NamedTuple):
    x: float32
    y: float32
    z: float32


class Particle(NamedTuple):
    bounces: uint8
    position: Vec3
    velocity: Vec3
    age: int16


def Vec3_add(self: Vec3, other: Vec3) -> Vec3:
    return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)


def Vec3_mul(self: Vec3, factor: float32) -> Vec3:
    return Vec3(self.x * factor, self.y * factor, self.z * factor)


@pk.kernel
def bounce(particles: Pointer[Particle], dt: float32) -> None:
    """Reads and writes the fields of an array's elements."""
    i: int32 = pk.global_id(0)
    before: Particle = particles[i]
    particles[i].position = Vec3_add(particles[i].position, Vec3_mul(before.velocity, dt))
    particles[i].age += 1
    if particles[i].position.y < 0.0:
        particles[i].position.y = 0.0
        particles[i].velocity = Vec3(before.velocity.x, -before.velocity.y, before.velocity.z)
        particles[i].bounces += 1
