"""bucket_statistics(buckets: int32[:], values: int32[:], table: int32[:, :]),
normalised by polykern from atomics.py.
"""

import polykern as pk
from numpy import int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel
def bucket_statistics(
    buckets: ConstPointer[int32],
    values: ConstPointer[int32],
    table: Pointer[int32],
    table_shape1: int32,
) -> None:
    """The rows of `table` are each bucket's sum, negated sum, least and greatest value."""
    i: int32 = pk.global_id(0)
    bucket: int32 = buckets[i]
    value: int32 = values[i]
    pk.atomic_add(table, from_end(bucket, table_shape1), value)
    pk.atomic_sub(table, table_shape1 + from_end(bucket, table_shape1), value)
    pk.atomic_min(table, 2 * table_shape1 + from_end(bucket, table_shape1), value)
    pk.atomic_max(table, 3 * table_shape1 + from_end(bucket, table_shape1), value)
