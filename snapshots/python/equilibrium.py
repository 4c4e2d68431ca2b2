"""equilibrium(density: float32[:, :], velocity: float32[:, :, :], populations: float32[:, :, :]),
normalised by polykern from functions.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

SOUND_SPEED_SQUARED: float32 = 0.33333334
DIRECTIONS: int32 = 9
VELOCITIES_0: tuple[int32, ...] = (0, 1, 0, -1, 0, 1, -1, -1, 1)
VELOCITIES_1: tuple[int32, ...] = (0, 0, 1, 0, -1, 1, 1, -1, -1)
WEIGHTS: tuple[float32, ...] = (
    0.44444445,
    0.11111111,
    0.11111111,
    0.11111111,
    0.11111111,
    0.027777778,
    0.027777778,
    0.027777778,
    0.027777778,
)


@pk.kernel
def equilibrium(
    density: ConstPointer[float32],
    density_shape1: int32,
    velocity: ConstPointer[float32],
    velocity_shape1: int32,
    velocity_shape2: int32,
    populations: Pointer[float32],
    populations_shape1: int32,
    populations_shape2: int32,
) -> None:
    """The lattice Boltzmann populations of a fluid in equilibrium."""
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    ux: float32 = velocity[y * velocity_shape2 + x]
    uy: float32 = velocity[(velocity_shape1 + y) * velocity_shape2 + x]
    kinetic: float32 = (ux * ux + uy * uy) / (2.0 * SOUND_SPEED_SQUARED)
    for q in range(DIRECTIONS):
        cx: int32 = VELOCITIES_0[q]
        cy: int32 = VELOCITIES_1[q]
        along: float32 = (float32(cx) * ux + float32(cy) * uy) / SOUND_SPEED_SQUARED
        populations[(q * populations_shape1 + y) * populations_shape2 + x] = (
            WEIGHTS[q]
            * density[y * density_shape1 + x]
            * (1.0 + along + along * along / 2.0 - kinetic)
        )
