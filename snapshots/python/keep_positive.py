"""keep_positive(x: float32[:], count: int32[:], kept: float32[:]),
normalised by polykern from atomics.py.
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def keep_positive(
    x: ConstPointer[float32], count: Pointer[int32], kept: Pointer[float32], kept_shape0: int32
) -> None:
    """Append to a list: the counter's old value is this work-item's slot."""
    i: int32 = pk.global_id(0)
    if x[i] > 0.0:
        value: float32 = x[i]
        old: int32 = pk.atomic_add(count, 0, 1)
        kept[from_end(old, kept_shape0)] = value
