"""pixel_shuffle(x: int16[:, :, :, :], out: int16[:, :, :, :]),
normalised by polykern from arrays.py.

Assumes ndrange[1] * ndrange[3] < 2**30, ndrange[1] * ndrange[3] * ndrange[5] < 2**30,
    ndrange[2] * ndrange[3] < 2**30 and ndrange[4] * ndrange[5] < 2**30.
"""

import polykern as pk
from numpy import int16, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def pixel_shuffle(
    x: ConstPointer[int16],
    x_shape1: int32,
    x_shape2: int32,
    x_shape3: int32,
    out: Pointer[int16],
    out_shape1: int32,
    out_shape2: int32,
    out_shape3: int32,
) -> None:
    """Upscale an image by spreading its channels over blocks of pixels."""
    n: int32 = pk.global_id(0)
    c: int32 = pk.global_id(1)
    row: int32 = pk.global_id(2)
    dy: int32 = pk.global_id(3)
    col: int32 = pk.global_id(4)
    dx: int32 = pk.global_id(5)
    tall: int32 = pk.global_size(3)
    wide: int32 = pk.global_size(5)
    out[
        ((n * out_shape1 + c) * out_shape2 + (row * tall + dy)) * out_shape3 + (col * wide + dx)
    ] = x[((n * x_shape1 + ((c * tall + dy) * wide + dx)) * x_shape2 + row) * x_shape3 + col]
