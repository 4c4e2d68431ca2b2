"""cast_rays(directions: float32[:, :], spheres: float32[:, :], depths: float32[:]),
normalised by polykern from functions.py.
"""

import math
import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def minimum(a: float32, b: float32) -> float32:
    """The smaller, or NaN if either is."""
    return a if a < b or np.isnan(a) else b


def dot_(
    a_0: float32, a_1: float32, a_2: float32, b_0: float32, b_1: float32, b_2: float32
) -> float32:
    return a_0 * b_0 + a_1 * b_1 + a_2 * b_2


def hit_distance(
    direction_0: float32,
    direction_1: float32,
    direction_2: float32,
    centre_0: float32,
    centre_1: float32,
    centre_2: float32,
    radius: float32,
) -> float32:
    """How far a ray from the origin travels to a sphere; infinity if it misses."""
    along: float32 = dot_(direction_0, direction_1, direction_2, centre_0, centre_1, centre_2)
    gap: float32 = radius * radius - (
        dot_(centre_0, centre_1, centre_2, centre_0, centre_1, centre_2) - along * along
    )
    if gap < 0.0:
        return math.inf
    return along - np.sqrt(gap)


@pk.kernel
def cast_rays(
    directions: ConstPointer[float32],
    directions_shape1: int32,
    spheres: ConstPointer[float32],
    spheres_shape0: int32,
    spheres_shape1: int32,
    depths: Pointer[float32],
) -> None:
    i: int32 = pk.global_id(0)
    direction_0: float32 = directions[i * directions_shape1]
    direction_1: float32 = directions[i * directions_shape1 + 1]
    direction_2: float32 = directions[i * directions_shape1 + 2]
    nearest: float32 = math.inf
    for s in range(spheres_shape0):
        sphere: ConstPointer[float32] = spheres[s * spheres_shape1 :]  # x, y, z, radius
        centre_0: float32 = sphere[0]
        centre_1: float32 = sphere[1]
        centre_2: float32 = sphere[2]
        nearest = minimum(
            nearest,
            hit_distance(
                direction_0, direction_1, direction_2, centre_0, centre_1, centre_2, sphere[3]
            ),
        )
    depths[i] = nearest
