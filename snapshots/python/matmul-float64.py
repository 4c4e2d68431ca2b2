"""matmul(a: float64[:, :], b: float64[:, :], c: float64[:, :]),
normalised by polykern from cooperative.py.
"""

import polykern as pk
from numpy import float64, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

TILE: int32 = 16


@pk.kernel(group_size=(16, 16))
def matmul(
    a: ConstPointer[float64],
    a_shape0: int32,
    a_shape1: int32,
    b: ConstPointer[float64],
    b_shape1: int32,
    c: Pointer[float64],
    c_shape1: int32,
) -> None:
    """c = a @ b, a tile of each at a time."""
    a_tile = pk.shared((TILE, TILE), float64)
    b_tile = pk.shared((TILE, TILE), float64)
    rows: int32 = a_shape0
    inner: int32 = a_shape1
    cols: int32 = b_shape1
    i: int32 = pk.global_id(0)
    j: int32 = pk.global_id(1)
    ty: int32 = pk.local_id(0)
    tx: int32 = pk.local_id(1)
    total: float64 = 0.0
    for start in range(0, inner, TILE):
        # Zeros pad the tiles that hang over an edge.
        a_tile[ty, tx] = a[i * a_shape1 + (start + tx)] if i < rows and start + tx < inner else 0.0
        b_tile[ty, tx] = b[(start + ty) * b_shape1 + j] if start + ty < inner and j < cols else 0.0
        pk.barrier()
        for k in range(TILE):
            total += a_tile[ty, k] * b_tile[k, tx]
        pk.barrier()
    if i < rows and j < cols:
        c[i * c_shape1 + j] = total
