"""scale_all(x: float32[:], factor: int), normalised by polykern from arrays.py."""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel
def scale_all(x: Pointer[float32], x_shape0: int32, factor: int32) -> None:
    """A grid-stride loop: any number of work-items covers the whole array."""
    for i in range(pk.global_id(0), x_shape0, pk.global_size(0)):
        x[i] *= float32(factor)
