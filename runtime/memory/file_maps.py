"""Arrays in different maps of one file, which share bytes although their addresses differ.

Compilers and NumPy judge overlap by address, so for a launch such arrays become views of one map.
"""

from __future__ import annotations

import mmap
import os
import weakref
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from polykern.transpiler.errors import LaunchError

Name = TypeVar("Name")
HostArray = np.ndarray[Any, Any]

_KERNELS_LIST = "/proc/self/maps"


class _File(NamedTuple):
    inode: int
    device: object
    path: str


class _Map(NamedTuple):
    file: _File
    start: int  # in the file
    stop: int
    address: int


# None for a map that shares nothing, such as a copy-on-write one.
_known: weakref.WeakKeyDictionary[mmap.mmap, _Map | None] = weakref.WeakKeyDictionary()


def may_overlap(a: HostArray, b: HostArray) -> bool:
    return np.may_share_memory(a, b) or are_aliases(a, b)


def are_aliases(a: HostArray, b: HostArray) -> bool:
    """Whether two arrays may reach the same bytes of a file through different maps."""
    ours = _owner(a)
    theirs = None if ours is None else _owner(b)
    if theirs is None or theirs is ours or not (a.size and b.size):
        return False
    first, second = _map_of(a), _map_of(b)
    if not (first and second and first.file[:2] == second.file[:2]):
        return False
    (low, high), (start, stop) = _span(a), _span(b)
    return low < stop and start < high


def merged(arrays: Mapping[Name, Any], written: Collection[Name]) -> dict[Name, HostArray]:
    """New views for the arrays that are aliases of a written one: those of a file share one map."""
    hosts = {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    views: dict[Name, HostArray] = {}
    for name in (name for name in written if name in hosts):
        alias = next((other for other in hosts if are_aliases(hosts[name], hosts[other])), None)
        if alias is None or name in views:
            continue
        file = _file_of(hosts[name])
        assert file
        family = {k: a for k, a in hosts.items() if a.size and (_file_of(a) or ())[:2] == file[:2]}
        try:
            views |= _in_one_map(family, file)
        except OSError as error:
            raise LaunchError(
                f"`{name}` and `{alias}` overlap in different maps of {file.path}, which cannot "
                f"be mapped again as one ({error.strerror}): pass two views of one map"
            ) from None
    return views


def _in_one_map(arrays: Mapping[Name, HostArray], file: _File) -> dict[Name, HostArray]:
    lows, highs = zip(*map(_span, arrays.values()), strict=True)
    for array in arrays.values():
        owner, place = _owner(array), _map_of(array)
        assert owner is not None and place
        start = place.start
        if array.flags.writeable and start <= min(lows) and max(highs) <= place.stop:
            break
    else:
        start = min(lows) - min(lows) % mmap.ALLOCATIONGRANULARITY
        with open(file.path, "r+b") as stream:
            if os.fstat(stream.fileno()).st_ino != file.inode:
                raise FileNotFoundError(0, "another file has taken its name")
            owner = mmap.mmap(stream.fileno(), max(highs) - start, offset=start)
    return {
        name: np.ndarray(a.shape, a.dtype, owner, _offset(a, a.ctypes.data) - start, a.strides)
        for name, a in arrays.items()
    }


def _owner(array: HostArray) -> mmap.mmap | None:
    base: Any = array.base
    while base is not None and not isinstance(base, mmap.mmap):
        base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
    return base if isinstance(base, mmap.mmap) else None


def _file_of(array: HostArray) -> _File | None:
    place = _map_of(array)
    return place.file if place else None


def _offset(array: HostArray, address: int) -> int:
    place = _map_of(array)
    assert place
    return place.start + address - place.address


def _span(array: HostArray) -> tuple[int, int]:
    low, high = byte_bounds(array)
    return _offset(array, low), _offset(array, high)


def _map_of(array: HostArray) -> _Map | None:
    owner = _owner(array)
    if owner is not None and owner not in _known:
        address = np.frombuffer(owner, np.uint8).ctypes.data
        found = _listed(address) if os.path.exists(_KERNELS_LIST) else _by_numpy(array)
        _known[owner] = found and _Map(*found, found[1] + len(owner), address)
    return None if owner is None else _known[owner]


def _listed(address: int) -> tuple[_File, int] | None:
    """Linux tells of every map, whoever made it."""
    with open(_KERNELS_LIST, "rb") as lines:
        for line in lines:
            bounds, access, offset, device, inode, *path = line.rstrip(b"\n").split(maxsplit=5)
            low, high = (int(bound, 16) for bound in bounds.split(b"-"))
            if low <= address < high and access.endswith(b"s"):
                file = _File(int(inode), device, os.fsdecode(b"".join(path)))
                return file, int(offset, 16) + address - low
    return None


def _by_numpy(array: Any) -> tuple[_File, int] | None:
    """Elsewhere only an `np.memmap` does."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    if not (isinstance(array, np.memmap) and array.mode != "c" and array.filename):
        return None
    if not os.path.exists(array.filename):
        return None
    status = os.stat(array.filename)
    start = array.offset - array.offset % mmap.ALLOCATIONGRANULARITY
    return _File(status.st_ino, status.st_dev, str(array.filename)), start
