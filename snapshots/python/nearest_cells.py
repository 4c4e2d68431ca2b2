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


def argmax(a: float32x3) -> int32:
    """The position of the first largest element, or of the first NaN."""
    is_better: bool = not a[1] <= a[0] and a[0] == a[0]
    element: float32 = a[1] if is_better else a[0]
    return 2 if not a[2] <= element and element == element else 1 if is_better else 0


def fabs_(a: float32x3) -> float32x3:
    return np.array([np.fabs(a[0]), np.fabs(a[1]), np.fabs(a[2])], float32)


def sort(a: float32x3) -> float32x3:
    """In ascending order, with NaN last."""
    swaps: bool = not a[2] >= a[0] and a[2] == a[2]
    lower: float32 = a[2] if swaps else a[0]
    upper: float32 = a[0] if swaps else a[2]
    swaps_2: bool = not a[1] >= lower and a[1] == a[1]
    lower_2: float32 = a[1] if swaps_2 else lower
    upper_2: float32 = lower if swaps_2 else a[1]
    swaps_3: bool = not upper >= upper_2 and upper == upper
    return np.array(
        [lower_2, upper if swaps_3 else upper_2, upper_2 if swaps_3 else upper], float32
    )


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
    axis: int32 = argmax(fabs_(offset))
    value_2: int64 = (cell_0 if axis == 0 else cell_1 if axis == 1 else cell_2) + int64(
        1 if offset[axis] > 0.0 else -1
    )
    cell_0 = value_2 if axis == 0 else cell_0
    cell_1 = value_2 if axis == 1 else cell_1
    cell_2 = value_2 if axis == 2 else cell_2
    mask_f0: bool = cell_0 < 0
    mask_f1: bool = cell_1 < 0
    mask_f2: bool = cell_2 < 0
    value_3: int64 = 0 if mask_f0 else cell_0
    value_4: int64 = 0 if mask_f1 else cell_1
    value_5: int64 = 0 if mask_f2 else cell_2
    cells[p * 3] = int32(value_3)
    cells[p * 3 + 1] = int32(value_4)
    cells[p * 3 + 2] = int32(value_5)
    value_6: float32x3 = sort(fabs_(offset))
    gaps[p * 3] = value_6[0]
    gaps[p * 3 + 1] = value_6[1]
    gaps[p * 3 + 2] = value_6[2]
