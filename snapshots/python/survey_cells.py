"""survey_cells(heights: float32[:, :], kinds: int32[:, :], out: float32[:, :, :]),
normalised by polykern from control_flow.py.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

TOLLS: tuple[float32, ...] = (0.5, 2.0, 8.0)

float32x2 = np.ndarray


def maximum(a: float32, b: float32) -> float32:
    """The larger, or NaN if either is."""
    return a if a > b or np.isnan(a) else b


@pk.kernel
def survey_cells(
    heights: ConstPointer[float32],
    heights_shape1: int32,
    kinds: ConstPointer[int32],
    kinds_shape1: int32,
    out: Pointer[float32],
    out_shape1: int32,
    out_shape2: int32,
) -> None:
    """For each inner cell: a median, a toll, whether it is a peak, and the rise to its left."""
    y: int32 = pk.global_id(0)
    x: int32 = pk.global_id(1)
    own: float32 = heights[(y + 1) * heights_shape1 + (x + 1)]
    item: float32 = heights[(y + 1) * heights_shape1 + x]
    item_2: float32 = heights[(y + 1) * heights_shape1 + (x + 1)]
    item_3: float32 = heights[(y + 1) * heights_shape1 + (x + 2)]
    sorted_0: float32 = item
    sorted_1: float32 = item_2
    if item_2 < item:
        sorted_0 = item_2
        sorted_1 = item
    if item_3 < sorted_1:
        sorted_1 = item_3
    if sorted_1 < sorted_0:
        sorted_1 = sorted_0
    out[(y * out_shape1 + x) * out_shape2] = sorted_1

    subject: int32 = kinds[y * kinds_shape1 + x]
    if subject == 0 or subject == 3:
        out[(y * out_shape1 + x) * out_shape2 + 1] = 0.0
    else:
        kind: int32 = subject
        position: int32 = 0 if kind == 1 else 1 if kind == 2 else 2 if kind == 4 else -1
        toll: float32 = TOLLS[position] if position >= 0 else 1.0
        if toll > own:
            out[(y * out_shape1 + x) * out_shape2 + 1] = toll
        else:
            out[(y * out_shape1 + x) * out_shape2 + 1] = own

    broke: bool = False
    for dy in range(3):
        for dx in range(3):
            if heights[(y + dy) * heights_shape1 + (x + dx)] > own:
                out[(y * out_shape1 + x) * out_shape2 + 2] = 0.0
                broke = True
                break
        if broke:
            break
    if not broke:
        out[(y * out_shape1 + x) * out_shape2 + 2] = 1.0

    rises: float32x2 = np.array([0.0, 0.0], float32)
    for k in range(x):
        index: int32 = k % 2
        rises[index] += heights[y * heights_shape1 + k]
    total: float32 = 0.0
    heights_view: ConstPointer[float32] = heights[y * heights_shape1 :]
    for h_index in range(heights_shape1):
        h: float32 = heights_view[h_index]
        if h > own:
            total += h - own
    out[(y * out_shape1 + x) * out_shape2 + 3] = maximum(rises[0], rises[1]) + total
