"""deposit(x: float32[:, 3], v: float32[:, 3], cells: int32[:, 2], grid: float32[:, :, 3], dt:
float),
normalised by polykern from arrays.py.

Assumes v.shape[1] == 3, x.shape[1] == 3, cells.shape[1] == 2 and grid.shape[2] == 3.
"""

import numpy as np
import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

float32x3 = np.ndarray


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def deposit(
    x: Pointer[float32],
    v: ConstPointer[float32],
    cells: ConstPointer[int32],
    grid: Pointer[float32],
    grid_shape0: int32,
    grid_shape1: int32,
    dt: float32,
) -> None:
    """Short rows: one that is owned, and one that many work-items update."""
    p: int32 = pk.global_id(0)
    value: float32x3 = dt * np.array([v[p * 3], v[p * 3 + 1], v[p * 3 + 2]], float32)
    x[p * 3] += value[0]
    x[p * 3 + 1] += value[1]
    x[p * 3 + 2] += value[2]
    index: int32 = from_end(cells[p * 2], grid_shape0)
    index_2: int32 = from_end(cells[p * 2 + 1], grid_shape1)
    value_2: float32x3 = np.array([v[p * 3], v[p * 3 + 1], v[p * 3 + 2]], float32)
    grid[(index * grid_shape1 + index_2) * 3] += value_2[0]  # atomic
    grid[(index * grid_shape1 + index_2) * 3 + 1] += value_2[1]  # atomic
    grid[(index * grid_shape1 + index_2) * 3 + 2] += value_2[2]  # atomic
