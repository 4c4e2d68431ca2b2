"""brightness_change(grey: float32[:, :], colour: float32[:, :, :], out: float32[:, :]),
normalised by polykern from functions.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

weight_values: tuple[float32, ...] = (0.299, 0.587, 0.114)


def shade(
    image: ConstPointer[float32], image_shape1: int32, image_shape2: int32, y: int32, x: int32
) -> float32:
    """The brightness of a pixel of a grey or a colour image."""
    total: float32 = 0.0
    image_view: ConstPointer[float32] = image[(y * image_shape1 + x) * image_shape2 :]
    weight_stop: int32 = min(3, image_shape2)
    for weight_index in range(weight_stop):
        weight: float32 = weight_values[weight_index]
        channel: float32 = image_view[weight_index]
        total += weight * channel
    return total


def shade_2d(image: ConstPointer[float32], image_shape1: int32, y: int32, x: int32) -> float32:
    """The brightness of a pixel of a grey or a colour image."""
    return image[y * image_shape1 + x]


@pk.kernel
def brightness_change(
    grey: ConstPointer[float32],
    grey_shape1: int32,
    colour: ConstPointer[float32],
    colour_shape1: int32,
    colour_shape2: int32,
    out: Pointer[float32],
    out_shape1: int32,
) -> None:
    """One helper, compiled once for each rank."""
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    out[y * out_shape1 + x] = shade(colour, colour_shape1, colour_shape2, y, x) - shade_2d(
        grey, grey_shape1, y, x
    )
