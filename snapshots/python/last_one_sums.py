"""last_one_sums(x: int32[:], squares: int32[:], state: int32[:]),
normalised by polykern from wide_atomics.py.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


@pk.kernel
def last_one_sums(
    x: ConstPointer[int32],
    x_shape0: int32,
    squares: Pointer[int32],
    squares_shape0: int32,
    state: Pointer[int32],
) -> None:
    """The work-item that finishes last sees what all the others wrote, and none waits."""
    i: int32 = pk.global_id(0)
    squares[i] = x[i] * x[i]
    pk.fence()
    old: int32 = pk.atomic_add(state, 0, 1)
    if old == x_shape0 - 1:
        pk.fence()
        total: int32 = pk.atomic_load(state, 1)
        for square_index in range(squares_shape0):
            square: int32 = squares[square_index]
            total += square
        pk.atomic_store(state, 1, total)
