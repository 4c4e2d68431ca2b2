"""gather_rows(table: float32[:, :], rows: int64[:], out: float32[:, :], addresses: int64[:, :]),
normalised by polykern from arrays.py.
"""

import polykern as pk
from numpy import float32, int64, uint64

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int64, length: int64) -> int64:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


def wrapping_add(a: int64, b: int64) -> int64:
    """a + b, which wraps past 64 bits."""
    return int64(uint64(a) + uint64(b))


def wrapping_mul(a: int64, b: int64) -> int64:
    """a * b, which wraps past 64 bits."""
    return int64(uint64(a) * uint64(b))


@pk.kernel(index_type=int64)
def gather_rows(
    table: ConstPointer[float32],
    table_shape0: int64,
    table_shape1: int64,
    rows: ConstPointer[int64],
    out: Pointer[float32],
    out_shape1: int64,
    addresses: Pointer[int64],
    addresses_shape1: int64,
) -> None:
    """Look up embeddings, and note where each would lie in a table of 2**32 columns."""
    i: int64 = pk.global_id(0)
    j: int64 = pk.global_id(1)
    out[i * out_shape1 + j] = table[from_end(rows[i], table_shape0) * table_shape1 + j]
    addresses[i * addresses_shape1 + j] = wrapping_add(wrapping_mul(i, 4294967296), j)
