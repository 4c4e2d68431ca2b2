"""sparse_matvec(row_starts: int32[:], columns: int32[:], values: float32[:], x: float32[:], y:
float32[:]),
normalised by polykern from arrays.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def sparse_matvec(
    row_starts: ConstPointer[int32],
    columns: ConstPointer[int32],
    columns_shape0: int32,
    values: ConstPointer[float32],
    values_shape0: int32,
    x: ConstPointer[float32],
    x_shape0: int32,
    y: Pointer[float32],
) -> None:
    """y = A @ x for a matrix in compressed sparse row form."""
    row: int32 = pk.global_id(0)
    lo: int32 = row_starts[row]
    hi: int32 = row_starts[row + 1]
    total: float32 = 0.0
    columns_start: int32 = max(columns_shape0 + lo, 0) if lo < 0 else min(lo, columns_shape0)
    columns_stop: int32 = max(columns_shape0 + hi, 0) if hi < 0 else min(hi, columns_shape0)
    values_start: int32 = max(values_shape0 + lo, 0) if lo < 0 else min(lo, values_shape0)
    values_stop: int32 = max(values_shape0 + hi, 0) if hi < 0 else min(hi, values_shape0)
    columns_view: ConstPointer[int32] = columns[columns_start:]
    values_view: ConstPointer[float32] = values[values_start:]
    column_stop: int32 = min(
        max(columns_stop - columns_start, 0), max(values_stop - values_start, 0)
    )
    for column_index in range(column_stop):
        column: int32 = columns_view[column_index]
        value: float32 = values_view[column_index]
        total += value * x[from_end(column, x_shape0)]
    y[row] = total
