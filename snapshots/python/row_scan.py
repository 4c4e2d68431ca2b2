"""row_scan(x: int32[:, :], out: int32[:, :]), normalised by polykern from cooperative.py."""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = SharedPointer = pk.Array1D


@pk.kernel(group_size=(24,))
def row_scan(
    x: ConstPointer[int32], x_shape1: int32, out: Pointer[int32], out_shape1: int32
) -> None:
    """The running sum of each row, one group to a row, by Hillis and Steele's method."""
    width: int32 = 24
    source_storage = pk.shared(24, int32)
    source: SharedPointer[int32] = source_storage
    target_storage = pk.shared(24, int32)
    target: SharedPointer[int32] = target_storage
    row: int32 = pk.group_id(0)
    lid: int32 = pk.local_id(0)
    carry: int32 = 0
    for start in range(0, x_shape1, width):
        col: int32 = start + lid
        source[lid] = x[row * x_shape1 + col] if col < x_shape1 else 0
        pk.barrier()
        offset: int32 = 1
        while offset < width:
            target[lid] = source[lid] + (source[lid - offset] if lid >= offset else 0)
            pk.barrier()
            source_view: SharedPointer[int32] = source
            source = target
            target = source_view
            offset *= 2
        if col < x_shape1:
            out[row * out_shape1 + col] = carry + source[lid]
        carry += source[23]
        pk.barrier()
