"""bounce(particles: Record[:], dt: float), normalised by polykern from structs.py."""

import polykern as pk
from typing import NamedTuple
from numpy import float32, int16, int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


class Vec3(NamedTuple):
    x: float32
    y: float32
    z: float32


class PackedParticle(NamedTuple):  # 27 bytes
    bounces: uint8  # at byte 0
    position: Vec3  # at byte 1
    velocity: Vec3  # at byte 13
    age: int16  # at byte 25


def Vec3_add(self: Vec3, other: Vec3) -> Vec3:
    return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)


def Vec3_mul(self: Vec3, factor: float32) -> Vec3:
    return Vec3(self.x * factor, self.y * factor, self.z * factor)


@pk.kernel
def bounce(particles: Pointer[PackedParticle], dt: float32) -> None:
    """Reads and writes the fields of an array's elements."""
    i: int32 = pk.global_id(0)
    before: PackedParticle = particles[i]
    particles[i].position = Vec3_add(particles[i].position, Vec3_mul(before.velocity, dt))
    particles[i].age += 1
    if particles[i].position.y < 0.0:
        particles[i].position.y = 0.0
        particles[i].velocity = Vec3(before.velocity.x, -before.velocity.y, before.velocity.z)
        particles[i].bounces += 1
