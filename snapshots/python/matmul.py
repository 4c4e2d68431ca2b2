"""matmul(a: float32[:, :], b: float32[:, :], c: float32[:, :]),
normalised by polykern from cooperative.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

TILE: int32 = 16


@pk.kernel(group_size=(16, 16))
def matmul(
    a: ConstPointer[float32],
    a_shape0: int32,
    a_shape1: int32,
    b: ConstPointer[float32],
    b_shape1: int32,
    c: Pointer[float32],
    c_shape1: int32,
) -> None:
    """c = a @ b, a tile of each at a time."""
    a_tile = pk.shared((TILE, TILE), float32)
    b_tile = pk.shared((TILE, TILE), float32)
    rows: int32 = a_shape0
    inner: int32 = a_shape1
    cols: int32 = b_shape1
    i: int32 = pk.global_id(0)
    j: int32 = pk.global_id(1)
    ty: int32 = pk.local_id(0)
    tx: int32 = pk.local_id(1)
    total: float32 = 0.0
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
