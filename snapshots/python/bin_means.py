"""bin_means(labels: int32[:, :], values: float32[:, :], means: float32[:, :]),
normalised by polykern from cooperative.py.

Compute these on the host, in 64 bits:
    counts_length = means.shape[1]
    sums_length = means.shape[1]
"""

import polykern as pk
from numpy import float32, int32

# A pointer is flat: an array's shape and strides are separate values.
ConstPointer = Pointer = pk.Array1D


def from_end(index: int32, length: int32) -> int32:
    """A negative index counts from the end."""
    return index + length if index < 0 else index


@pk.kernel(group_size=(32,))
def bin_means(
    labels: ConstPointer[int32],
    labels_shape1: int32,
    values: ConstPointer[float32],
    values_shape1: int32,
    means: Pointer[float32],
    means_shape1: int32,
    counts_length: int32,
    sums_length: int32,
) -> None:
    """Each group averages a row by label. The launch sizes the shared arrays."""
    counts = pk.shared(counts_length, int32)
    sums = pk.shared(sums_length, float32)
    row: int32 = pk.group_id(0)
    lid: int32 = pk.local_id(0)
    bins: int32 = means_shape1
    for k in range(lid, bins, 32):
        counts[k] = 0
        sums[k] = 0.0
    pk.barrier()
    for k in range(lid, values_shape1, 32):
        counts[from_end(labels[row * labels_shape1 + k], bins)] += 1  # atomic
        sums[from_end(labels[row * labels_shape1 + k], bins)] += values[
            row * values_shape1 + k
        ]  # atomic
    pk.barrier()
    for k in range(lid, bins, 32):
        means[row * means_shape1 + k] = sums[k] / float32(max(counts[k], 1))
