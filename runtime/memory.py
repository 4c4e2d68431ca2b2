"""Whether the arrays of a launch may be written, and whether they overlap."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from polykern.transpiler.errors import LaunchError
from polykern.transpiler.specialisation import Reference

Array = np.ndarray[Any, Any]


def _steps(array: Array) -> list[tuple[int, int]]:
    """The distance in bytes and the length of each axis that has a second element."""
    axes = zip(array.strides, array.shape, strict=True)
    return sorted((abs(stride), n) for stride, n in axes if n > 1 and array.size)


def check_writable(name: Reference, array: Array) -> None:
    if not array.flags.c_contiguous and any(stride == 0 for stride, _ in _steps(array)):
        raise LaunchError(f"`{name}` is a read-only broadcast view, but the kernel writes to it")
    if not array.flags.writeable:
        raise LaunchError(f"`{name}` is read-only, but the kernel writes to it")


def overlaps_itself(array: Array) -> bool:
    """False only if it certainly does not."""
    reach = array.itemsize
    for stride, n in _steps(array):
        if stride < reach:
            return True
        reach += stride * (n - 1)
    return False


def disjoint(arrays: Mapping[Reference, Array], written: Collection[Reference]) -> bool:
    """Whether no written array can overlap itself or another."""
    return not any(
        overlaps_itself(array) if name == other else np.may_share_memory(arrays[name], array)
        for name in written
        for other, array in arrays.items()
    )


def is_native(array: Array) -> bool:
    """Whether compiled code can address the array where it is."""
    return array.dtype.isnative and array.flags.aligned


def native_copies(
    arrays: Mapping[Reference, Array], written: Collection[Reference]
) -> dict[Reference, Array]:
    """Contiguous copies of the arrays that are unaligned or byte-swapped."""
    copies = {}
    for name, array in arrays.items():
        if is_native(array):
            continue
        # A copy would hide from one view what is written through another.
        for other in arrays if name in written else written:
            if overlaps_itself(array) if other == name else np.shares_memory(array, arrays[other]):
                raise LaunchError(
                    f"`{name}` is unaligned or byte-swapped, so it is passed as a copy, but it "
                    f"overlaps `{other}` and one of them is written: pass an ordinary array"
                )
        copies[name] = array.astype(array.dtype.newbyteorder("="), order="C")
    return copies
