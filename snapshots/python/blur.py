"""blur(image: uint8[:, :], out: float32[:, :], RADIUS=2),
normalised by polykern from cooperative.py.

Assumes image.shape[0] >= 1 and image.shape[1] >= 1.
"""

import polykern as pk
from numpy import float32, int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

RADIUS: int32 = 2


@pk.kernel(group_size=(4, 8))
def blur(
    image: ConstPointer[uint8],
    image_shape0: int32,
    image_shape1: int32,
    out: Pointer[float32],
    out_shape0: int32,
    out_shape1: int32,
) -> None:
    """A box blur. The group first loads its patch and a halo, repeating the image's edge."""
    height: int32 = 4
    width: int32 = 8
    patch = pk.shared((8, 12), float32)
    top: int32 = pk.group_id(0) * height - RADIUS
    left: int32 = pk.group_id(1) * width - RADIUS
    for k in range(pk.local_id(0) * 8 + pk.local_id(1), 96, height * width):
        py: int32 = k // 12
        px: int32 = k % 12
        y: int32 = min(max(top + py, 0), image_shape0 - 1)
        x: int32 = min(max(left + px, 0), image_shape1 - 1)
        patch[py, px] = float32(image[y * image_shape1 + x])
    pk.barrier()
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    if y >= out_shape0 or x >= out_shape1:
        return
    total: float32 = 0.0
    for dy in range(2 * RADIUS + 1):
        for dx in range(2 * RADIUS + 1):
            total += patch[pk.local_id(0) + dy, pk.local_id(1) + dx]
    out[y * out_shape1 + x] = total / 25.0
