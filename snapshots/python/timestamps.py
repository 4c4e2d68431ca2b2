"""timestamps(epoch: int, period: int, out: int64[:]), normalised by polykern from arithmetic.py."""

import polykern as pk
from numpy import int64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


@pk.kernel(index_type=int64)
def timestamps(epoch: int64, period: int64, out: Pointer[int64]) -> None:
    """An argument that needs 64 bits widens the ids with it."""
    i: int64 = pk.global_id(0)
    out[i] = epoch + i * period
