"""transpose(a: float32[::, :], out: float32[::, :]), normalised by polykern from cooperative.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D

TILE: int32 = 16


@pk.kernel(group_size=(16, 16))
def transpose(
    a: ConstPointer[float32],
    a_shape0: int32,
    a_shape1: int32,
    a_stride0: int32,
    out: Pointer[float32],
    out_stride0: int32,
) -> None:
    """Transpose through a shared tile, so that reads and writes both coalesce."""
    tile = pk.shared((TILE, TILE + 1), float32)  # the extra column avoids bank conflicts
    rows: int32 = a_shape0
    cols: int32 = a_shape1
    ty: int32 = pk.local_id(0)
    tx: int32 = pk.local_id(1)
    by: int32 = pk.group_id(0)
    bx: int32 = pk.group_id(1)
    i: int32 = by * TILE + ty
    j: int32 = bx * TILE + tx
    if i < rows and j < cols:
        tile[ty, tx] = a[i * a_stride0 + j]
    pk.barrier()
    i = bx * TILE + ty
    j = by * TILE + tx
    if i < cols and j < rows:
        out[i * out_stride0 + j] = tile[tx, ty]
