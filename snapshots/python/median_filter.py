"""median_filter(image: uint8[:, :], out: uint8[:, :]),
normalised by polykern from control_flow.py.
"""

import polykern as pk
from numpy import int32, uint8

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def median_filter(
    image: ConstPointer[uint8], image_shape1: int32, out: Pointer[uint8], out_shape1: int32
) -> None:
    """The median of each 3 x 3 neighbourhood, by an insertion sort in private memory."""
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    window = pk.private(9, uint8)
    count: int32 = 0
    for dy in range(3):
        for dx in range(3):
            window[count] = image[(y + dy) * image_shape1 + (x + dx)]
            k: int32 = count
            while k > 0 and window[k - 1] > window[k]:
                next: uint8 = window[k - 1]
                window[k - 1] = window[k]
                window[k] = next
                k -= 1
            count += 1
    out[y * out_shape1 + x] = window[4]
