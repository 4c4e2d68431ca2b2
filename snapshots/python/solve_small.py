"""solve_small(systems: float32[:, :, :], solutions: float32[:, :]),
normalised by polykern from control_flow.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = PrivatePointer = pk.Array1D


@pk.kernel
def solve_small(
    systems: ConstPointer[float32],
    systems_shape1: int32,
    systems_shape2: int32,
    solutions: Pointer[float32],
    solutions_shape1: int32,
) -> None:
    """Gauss-Jordan elimination with pivoting, a 3 x 3 system and its right side to a work-item."""
    i: int32 = pk.global_id(0)
    m = pk.private((3, 4), float32)
    size: int32 = 3
    width: int32 = 4
    for r in range(size):
        for c in range(width):
            m[r, c] = systems[(i * systems_shape1 + r) * systems_shape2 + c]
    for k in range(size):
        best: int32 = k
        for r in range(k + 1, size):
            if np.fabs(m[r, k]) > np.fabs(m[best, k]):
                best = r
        pivot: PrivatePointer[float32] = m.ravel()[k * 4 :]  # views, so the swap below changes `m`
        other: PrivatePointer[float32] = m.ravel()[best * 4 :]
        for c in range(width):
            next: float32 = pivot[c]
            pivot[c] = other[c]
            other[c] = next
        for r in range(size):
            if r != k:
                factor: float32 = m[r, k] / pivot[k]
                for c in range(k, width):
                    m[r, c] -= factor * pivot[c]
    for r in range(size):
        solutions[i * solutions_shape1 + r] = m[r, 3] / m[r, r]
