"""The array library's kernels that need tests, which those in `_arrays` are compiled without."""

import polykern as pk


@pk.kernel
def check_indices(valid, indices, indexed):  # type: ignore[no-untyped-def]
    """`indexed` has a zero for each place. A wild index is a fault, and is not copied."""
    j = pk.global_id()
    valid[j] = indices[j] + indexed[indices[j]]
