"""stencil(u: float32[:, :], out: float32[:, :]), normalised by polykern from arrays.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def stencil(
    u: ConstPointer[float32],
    u_shape0: int32,
    u_shape1: int32,
    out: Pointer[float32],
    out_shape1: int32,
) -> None:
    """One Jacobi step. The border of `out` is left alone."""
    i: int32 = pk.global_id(0)
    j: int32 = pk.global_id(1)
    rows: int32 = u_shape0
    cols: int32 = u_shape1
    if 0 < i and i < rows - 1 and 0 < j and j < cols - 1:
        out[i * out_shape1 + j] = 0.25 * (
            u[(i - 1) * u_shape1 + j]
            + u[(i + 1) * u_shape1 + j]
            + u[i * u_shape1 + (j - 1)]
            + u[i * u_shape1 + (j + 1)]
        )
