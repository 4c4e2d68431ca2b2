"""gravity(positions: float32[:, :], masses: float32[:], accelerations: float32[:, :]),
normalised by polykern from mathematics.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

SOFTENING: float32 = 0.01


@pk.kernel(fast_math=True)
def gravity(
    positions: ConstPointer[float32],
    positions_shape1: int32,
    masses: ConstPointer[float32],
    masses_shape0: int32,
    accelerations: Pointer[float32],
    accelerations_shape1: int32,
) -> None:
    """The pull of every body on every other, in the plane."""
    i: int32 = pk.global_id(0)
    ax: float32 = 0.0
    ay: float32 = 0.0
    for j in range(masses_shape0):
        dx: float32 = positions[j * positions_shape1] - positions[i * positions_shape1]
        dy: float32 = positions[j * positions_shape1 + 1] - positions[i * positions_shape1 + 1]
        base: float32 = pk.rsqrt(dx * dx + dy * dy + SOFTENING)
        pull: float32 = masses[j] * (base * base * base)
        ax = pk.fma(pull, dx, ax)
        ay = pk.fma(pull, dy, ay)
    accelerations[i * accelerations_shape1] = ax
    accelerations[i * accelerations_shape1 + 1] = ay
