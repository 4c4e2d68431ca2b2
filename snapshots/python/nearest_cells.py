"""nearest_cells(points: float32[:, 3], cells: int32[:, 3], gaps: float32[:, 3]),
normalised by polykern from small_arrays.py.

Assumes points.shape[1] == 3, cells.shape[1] == 3 and gaps.shape[1] == 3.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32, int64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

float32x3 = np.ndarray


def floor_(a: float32x3) -> float32x3:
    return np.array([np.floor(a[0]), np.floor(a[1]), np.floor(a[2])], float32)


def fabs_(a: float32x3) -> float32x3:
    return np.array([np.fabs(a[0]), np.fabs(a[1]), np.fabs(a[2])], float32)


@pk.kernel
def nearest_cells(
    points: ConstPointer[float32], cells: Pointer[int32], gaps: Pointer[float32]
) -> None:
    """Arrays of ints and bools, an index that varies, and a sort."""
    p: int32 = pk.global_id(0)
    value: float32x3 = floor_(
        np.array([points[p * 3], points[p * 3 + 1], points[p * 3 + 2]], float32) * 8.0
    )
    cell_0: int64 = int64(value[0])
    cell_1: int64 = int64(value[1])
    cell_2: int64 = int64(value[2])
    offset: float32x3 = (
        np.array([points[p * 3], points[p * 3 + 1], points[p * 3 + 2]], float32) * 8.0
        - np.array([float32(cell_0), float32(cell_1), float32(cell_2)], float32)
        - 0.5
    )
    value_2: float32x3 = fabs_(offset)
    element: float32 = value_2[0]
    element_2: float32 = value_2[1]
    is_better: bool = not element_2 <= element and element == element
    element_3: float32 = element_2 if is_better else element
    axis: int32 = (
        2 if not value_2[2] <= element_3 and element_3 == element_3 else 1 if is_better else 0
    )
    value_3: int64 = (cell_0 if axis == 0 else cell_1 if axis == 1 else cell_2) + int64(
        1 if offset[axis] > 0.0 else -1
    )
    cell_0 = value_3 if axis == 0 else cell_0
    cell_1 = value_3 if axis == 1 else cell_1
    cell_2 = value_3 if axis == 2 else cell_2
    mask_f0: bool = cell_0 < 0
    mask_f1: bool = cell_1 < 0
    mask_f2: bool = cell_2 < 0
    value_4: int64 = 0 if mask_f0 else cell_0
    value_5: int64 = 0 if mask_f1 else cell_1
    value_6: int64 = 0 if mask_f2 else cell_2
    cells[p * 3] = int32(value_4)
    cells[p * 3 + 1] = int32(value_5)
    cells[p * 3 + 2] = int32(value_6)
    value_7: float32x3 = fabs_(offset)
    key: float32 = value_7[0]
    key_2: float32 = value_7[1]
    key_3: float32 = value_7[2]
    swaps: bool = not key_3 >= key and key_3 == key_3
    lower: float32 = key_3 if swaps else key
    upper: float32 = key if swaps else key_3
    swaps_2: bool = not key_2 >= lower and key_2 == key_2
    lower_2: float32 = key_2 if swaps_2 else lower
    upper_2: float32 = lower if swaps_2 else key_2
    swaps_3: bool = not upper >= upper_2 and upper == upper
    lower_3: float32 = upper if swaps_3 else upper_2
    upper_3: float32 = upper_2 if swaps_3 else upper
    gaps[p * 3] = lower_2
    gaps[p * 3 + 1] = lower_3
    gaps[p * 3 + 2] = upper_3
