"""two_nearest(points: Vec3[:], out: Vec3[:]), normalised by polykern from structs.py."""

import math
import polykern as pk
from typing import NamedTuple
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


class Vec3(NamedTuple):
    x: float32
    y: float32
    z: float32


class Pair(NamedTuple):
    f0: float32
    f1: Vec3


def Vec3_sub(self: Vec3, other: Vec3) -> Vec3:
    return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)


def dot_(self: Vec3, other: Vec3) -> float32:
    return self.x * other.x + self.y * other.y + self.z * other.z


@pk.kernel
def two_nearest(points: ConstPointer[Vec3], points_shape0: int32, out: Pointer[Vec3]) -> None:
    """A private array of tuples that hold structs, kept in order."""
    i: int32 = pk.global_id(0)
    best = pk.private(2, Pair)
    for k in range(2):
        best[k] = Pair(math.inf, Vec3(0.0, 0.0, 0.0))
    for point_index in range(points_shape0):
        point: Vec3 = points[point_index]
        offset: Vec3 = Vec3_sub(point, points[i])
        candidate_0: float32 = dot_(offset, offset)
        condition: bool = (
            candidate_0 > best[0].f0
            or candidate_0 == best[0].f0
            and (
                point.x > best[0].f1.x
                or point.x == best[0].f1.x
                and (point.y > best[0].f1.y or point.y == best[0].f1.y and point.z > best[0].f1.z)
            )
        )
        other: float32 = candidate_0 if condition else best[0].f0
        other_2: Vec3 = point if condition else best[0].f1
        condition_2: bool = (
            other < best[1].f0
            or other == best[1].f0
            and (
                other_2.x < best[1].f1.x
                or other_2.x == best[1].f1.x
                and (
                    other_2.y < best[1].f1.y
                    or other_2.y == best[1].f1.y
                    and other_2.z < best[1].f1.z
                )
            )
        )
        best[1] = Pair(other if condition_2 else best[1].f0, other_2 if condition_2 else best[1].f1)
        condition_3: bool = (
            candidate_0 < best[0].f0
            or candidate_0 == best[0].f0
            and (
                point.x < best[0].f1.x
                or point.x == best[0].f1.x
                and (point.y < best[0].f1.y or point.y == best[0].f1.y and point.z < best[0].f1.z)
            )
        )
        best[0] = Pair(
            candidate_0 if condition_3 else best[0].f0, point if condition_3 else best[0].f1
        )
    out[i] = best[1].f1
