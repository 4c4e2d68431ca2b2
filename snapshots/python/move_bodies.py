"""move_bodies(bodies: Record[:], dt: float), normalised by polykern from structs.py."""

import numpy as np
import polykern as pk
from typing import NamedTuple
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D

float32x3 = np.ndarray

int32x2 = np.ndarray


class Record(NamedTuple):
    position: float32x3
    velocity: float32x3
    hits: int32x2


@pk.kernel
def move_bodies(bodies: Pointer[Record], dt: float32) -> None:
    """Fields that are arrays, whole and at a run-time index."""
    i: int32 = pk.global_id(0)
    value: float32x3 = dt * bodies[i].velocity
    bodies[i].position[0] += value[0]
    bodies[i].position[1] += value[1]
    bodies[i].position[2] += value[2]
    if i % 2 == 0:
        bodies[0].hits[0] += 1  # atomic
    else:
        bodies[0].hits[1] += 1  # atomic
