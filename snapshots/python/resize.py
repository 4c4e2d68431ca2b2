"""resize(image: float32[:, :], scale: float, out: float32[:, :]),
normalised by polykern from functions.py.

Assumes image.shape[0] >= 2 and image.shape[1] >= 2.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def clamp_int64(value: int64, low: int32, high: int32) -> int32:
    """Keep `value` between two bounds."""
    return int32(min(max(value, int64(low)), int64(high)))


def minimum(a: float32, b: float32) -> float32:
    """The smaller, or NaN if either is."""
    return a if a < b or np.isnan(a) else b


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


def clamp_float32(value: float32, low: int32, high: int32) -> float32:
    """Keep `value` between two bounds."""
    return minimum(maximum(value, float32(low)), float32(high))


def split(position: float32, size: int32) -> tuple[int32, int32, float32]:
    """The two samples around a position, and how far it lies between them."""
    before: int32 = clamp_int64(int64(position), 0, size - 2)
    return before, before + 1, clamp_float32(position - float32(before), 0, 1)


def lerp(a: float32, b: float32, t: float32) -> float32:
    return a + t * (b - a)


@pk.kernel
def resize(
    image: ConstPointer[float32],
    image_shape0: int32,
    image_shape1: int32,
    scale: float32,
    out: Pointer[float32],
    out_shape1: int32,
) -> None:
    """Bilinear resampling."""
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    top: int32
    bottom: int32
    ty: float32
    top, bottom, ty = split(float32(y) * scale, image_shape0)
    left: int32
    right: int32
    tx: float32
    left, right, tx = split(float32(x) * scale, image_shape1)
    upper: float32 = lerp(image[top * image_shape1 + left], image[top * image_shape1 + right], tx)
    lower: float32 = lerp(
        image[bottom * image_shape1 + left], image[bottom * image_shape1 + right], tx
    )
    out[y * out_shape1 + x] = lerp(upper, lower, ty)
