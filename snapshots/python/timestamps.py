"""timestamps(epoch: int, period: int, out: int64[:]), normalised by polykern from arithmetic.py."""

import polykern as pk
from numpy import int64, uint64

# A pointer is flat: an array's shape and strides are separate values.
Pointer = pk.Array1D


def wrapping_add(a: int64, b: int64) -> int64:
    """a + b, which wraps past 64 bits."""
    return int64(uint64(a) + uint64(b))


def wrapping_mul(a: int64, b: int64) -> int64:
    """a * b, which wraps past 64 bits."""
    return int64(uint64(a) * uint64(b))


@pk.kernel(index_type=int64)
def timestamps(epoch: int64, period: int64, out: Pointer[int64]) -> None:
    """An argument that needs 64 bits widens the ids with it."""
    i: int64 = pk.global_id(0)
    out[i] = wrapping_add(epoch, wrapping_mul(i, period))
