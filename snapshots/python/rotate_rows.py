"""rotate_rows(x: float32[:, :], turns: int32[:]), normalised by polykern from cooperative.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel(group_size=(12,))
def rotate_rows(x: Pointer[float32], x_shape1: int32, turns: ConstPointer[int32]) -> None:
    """Rotate each group's rows by one place, again and again, holding a row in private memory."""
    i: int32 = pk.global_id(0)
    lid: int32 = pk.local_id(0)
    row = pk.private(3, float32)
    # The compiler cannot see that all of a group's work-items read the same count.
    stop: int32 = pk.uniform(turns[i // 12])
    for _ in range(stop):
        for k in range(3):
            row[k] = x[(i - lid + (lid + 1) % 12) * x_shape1 + k]
        pk.barrier()  # orders global memory too
        for k in range(3):
            x[i * x_shape1 + k] = row[k]
        pk.barrier()
