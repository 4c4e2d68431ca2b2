"""convolve(images: float32[:, :, :, :], filters: float32[:, :, :, :], out: float32[:, :, :, :]),
normalised by polykern from arrays.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def convolve(
    images: ConstPointer[float32],
    images_shape1: int32,
    images_shape2: int32,
    images_shape3: int32,
    filters: ConstPointer[float32],
    filters_shape1: int32,
    filters_shape2: int32,
    filters_shape3: int32,
    out: Pointer[float32],
    out_shape1: int32,
    out_shape2: int32,
    out_shape3: int32,
) -> None:
    """A convolution layer with no padding, in batch, channel, row, column order."""
    n: int32 = pk.global_id(0)
    f: int32 = pk.global_id(1)
    y: int32 = pk.global_id(2)
    x: int32 = pk.global_id(3)
    total: float32 = 0.0
    for c in range(filters_shape1):
        for dy in range(filters_shape2):
            for dx in range(filters_shape3):
                total += (
                    images[
                        ((n * images_shape1 + c) * images_shape2 + (y + dy)) * images_shape3
                        + (x + dx)
                    ]
                    * filters[
                        ((f * filters_shape1 + c) * filters_shape2 + dy) * filters_shape3 + dx
                    ]
                )
    out[((n * out_shape1 + f) * out_shape2 + y) * out_shape3 + x] = total
