"""pascal_row(rows: int32[:], out: int32[:, :]), normalised by polykern from control_flow.py."""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = PrivatePointer = pk.Array1D


@pk.kernel
def pascal_row(rows: ConstPointer[int32], out: Pointer[int32], out_shape1: int32) -> None:
    """A row of Pascal's triangle, built in two buffers that trade places."""
    i: int32 = pk.global_id(0)
    current_storage = pk.private(12, int32)
    for k in range(12):
        current_storage[k] = 0
    current: PrivatePointer[int32] = current_storage
    following_storage = pk.private(12, int32)
    for k in range(12):
        following_storage[k] = 1
    following: PrivatePointer[int32] = following_storage
    current[0] = 1
    stop: int32 = rows[i]
    for _ in range(stop):
        for k in range(1, 12):
            following[k] = current[k - 1] + current[k]
        current_view: PrivatePointer[int32] = current
        current = following
        following = current_view
    for k in range(12):
        out[i * out_shape1 + k] = current[k]
