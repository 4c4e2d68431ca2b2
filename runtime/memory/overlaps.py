"""Whether the arrays of a launch may be written, and whether they overlap."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern.runtime.launch.scalars import data_of, same_dtype
from polykern.runtime.memory import file_maps
from polykern.runtime.memory.storage import HostArray, View, address_of
from polykern.transpiler import structs
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.specialisation import Joined, Reference, layout_of

if TYPE_CHECKING:
    from polykern.runtime.devices import Device

MAX_OVERLAP_WORK: Any = 10_000  # NumPy's exact test can take exponential time

Array = HostArray | View


def _steps(array: Array) -> list[tuple[int, int]]:
    """The distance in bytes and the length of each axis that has a second element."""
    axes = zip(array.strides, array.shape, strict=True)
    return sorted((abs(stride), n) for stride, n in axes if n > 1 and array.size)


def located(array: Array) -> Array:
    """An array on `cpu` as NumPy's, so that any `View` that remains is on another device."""
    return array._host if isinstance(array, View) and array._host is not None else array


def write_problem(array: Array) -> str | None:
    if layout_of(array) != "contiguous" and any(stride == 0 for stride, _ in _steps(array)):
        return "a read-only broadcast view"
    writable = array._writable if isinstance(array, View) else array.flags.writeable
    if writable:
        return None
    return "read-only" if array.ndim else "read-only, as an element a[i] is (a[i, ...] is a view)"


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
        overlaps_itself(array) if name == other else _may_overlap(arrays[name], array)
        for name in written
        for other, array in arrays.items()
    )


def check_dtypes_apart(
    arrays: Mapping[Reference, Array], written: Collection[Reference], device: Device
) -> None:
    """GPU compilers assume that a store of one type leaves the elements of another alone."""
    if device._context.traits.host_memory:  # the host's compiler is told not to
        return
    for name in written:
        for other, array in arrays.items():
            if not same_dtype(array.dtype, arrays[name].dtype) and overlap(arrays[name], array):
                raise LaunchError(
                    f"`{name}` ({arrays[name].dtype}) is written and overlaps `{other}` "
                    f"({array.dtype}), but on {device} arrays of different dtypes may not overlap: "
                    "pass a copy, or pass one array and convert its elements with `pk.bitcast`"
                )


def overlap(a: Array, b: Array) -> bool:
    """Exact on the host, so that the fields of a record are apart."""
    if isinstance(a, View) or isinstance(b, View):
        return _may_overlap(a, b)
    return np.shares_memory(a, b)


def _may_overlap(a: Array, b: Array) -> bool:
    if isinstance(a, View):
        return isinstance(b, View) and a._may_overlap(b)
    return not isinstance(b, View) and file_maps.may_overlap(a, b)


def overlapping(
    arrays: Mapping[Reference, HostArray], written: Collection[Reference]
) -> list[list[Reference]]:
    """In sets that a write links: each array shares elements with another, and one is written."""
    groups: list[list[Reference]] = []
    for name, array in arrays.items():
        joined = [name]
        for group in list(groups):
            rivals = (other for other in group if name in written or other in written)
            if any(_share_elements(array, arrays[other]) for other in rivals):
                groups.remove(group)
                joined += group
        groups.append(joined)
    return groups


def _share_elements(a: HostArray, b: HostArray) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=MAX_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


def sharing_buffers(arrays: Mapping[Reference, Array], written: Collection[Reference]) -> Joined:
    """The sets of two or more arrays that lie in one buffer on a device, or are copied into one."""
    hosts = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    staged = {name: k for k, names in enumerate(overlapping(hosts, written)) for name in names}
    sets: dict[object, list[Reference]] = {}
    for name, array in arrays.items():
        sets.setdefault(array._memory if isinstance(array, View) else staged[name], []).append(name)
    return tuple(tuple(names) for names in sets.values() if len(names) > 1)


def is_native(array: HostArray) -> bool:
    """Whether compiled code can address the array where it is."""
    dtype = array.dtype
    if dtype.kind in "biuf":
        return dtype.isnative and array.flags.aligned
    whole_steps = all(stride % dtype.itemsize == 0 for stride, _ in _steps(array))
    alignment = data_of("an array", dtype).alignment
    return structs.is_native(dtype) and whole_steps and address_of(array) % alignment == 0


def native_stand_ins(
    arrays: Mapping[Reference, Array], written: Collection[Reference]
) -> dict[Reference, HostArray]:
    """Room for a contiguous copy of each array that is unaligned or byte-swapped."""
    copies = {}
    hosts = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    for name, array in hosts.items():
        if is_native(array):
            continue
        # A copy would hide from one view what is written through another.
        for other in [other for other in hosts if name in written or other in written]:
            if overlaps_itself(array) if other == name else np.shares_memory(array, hosts[other]):
                raise LaunchError(
                    f"`{name}` is unaligned or byte-swapped, so it is passed as a copy, but it "
                    f"overlaps `{other}` and one of them is written: pass an ordinary array"
                )
        copies[name] = np.empty(array.shape, array.dtype.newbyteorder("="))
    return copies
