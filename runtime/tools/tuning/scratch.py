"""Copies of a launch's arrays, for trials to write."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from polykern.runtime.devices import Device
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory import copies, overlaps
from polykern.runtime.memory.storage import Memory, View, address_of, spanned
from polykern.runtime.memory.windows import Window
from polykern.transpiler.specialisation import Reference

_ALIGNMENT = 16  # the most that an element needs

Arrays = Mapping[Reference, overlaps.Array]


class Scratch:
    """Stands in for what is written, and for what would be copied at each launch.

    The copies keep their strides, which decide the speed, and overlap as the originals do.
    """

    def __init__(self, launches: Collection[Launch], device: Device) -> None:
        self.views: dict[Reference, View] = {}
        self._written: dict[Reference, overlaps.Array] = {}
        arrays = {name: array for launch in launches for name, array in launch.arrays.items()}
        written = {name for launch in launches for name in launch.written}
        in_place = device._context.traits.host_memory
        for cluster in _clusters(arrays):
            if written & cluster.keys():
                self._written |= cluster
            elif in_place or any(isinstance(array, View) for array in cluster.values()):
                continue
            self.views |= _like(cluster, device)
            self._fill(cluster)

    def reset(self) -> None:
        """A kernel may count on what it is given, as one that appends after a counter does."""
        self._fill(self._written)

    def _fill(self, arrays: Arrays) -> None:
        for name, array in arrays.items():
            if _keeps_strides(array) and overlaps.overlaps_itself(array):
                copies.copy(_bytes_of(self.views[name]), _bytes_of(array))
            else:
                copies.copy(self.views[name], array)


def _clusters(arrays: Arrays) -> list[dict[Reference, overlaps.Array]]:
    """Arrays that overlap, directly or through others."""
    clusters: list[dict[Reference, overlaps.Array]] = []
    for name, array in arrays.items():
        joined, apart = {name: array}, []
        for cluster in clusters:
            if any(_go_together(array, other) for other in cluster.values()):
                joined |= cluster
            else:
                apart.append(cluster)
        clusters = [*apart, joined]
    return clusters


def _go_together(a: overlaps.Array, b: overlaps.Array) -> bool:
    return _keeps_strides(a) and _keeps_strides(b) and overlaps.overlap(a, b)


def _keeps_strides(array: overlaps.Array) -> bool:
    return isinstance(array, View) or overlaps.is_native(array)


def _like(cluster: Arrays, device: Device) -> dict[Reference, View]:
    (name, first), *others = cluster.items()
    if not _keeps_strides(first):
        return {name: View._allocate(device, first.shape, first.dtype.newbyteorder("="))}
    windows = {name: Window(_place(a, first), a.shape, a.strides) for name, a in cluster.items()}
    bounds = [windows[name].bounds(array.itemsize) for name, array in cluster.items()]
    start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
    start -= start % _ALIGNMENT if others else 0
    storage = Memory.allocate(device, end - start)
    return {
        name: View(storage, cluster[name].dtype, window._replace(offset=window.offset - start))
        for name, window in windows.items()
    }


def _place(array: overlaps.Array, first: overlaps.Array) -> int:
    """Of its first element: an address, or on a device an offset in the memory of `first`."""
    if not (isinstance(array, View) and isinstance(first, View)):
        return address_of(np.asarray(array))
    ours, theirs = array._memory, first._memory
    return array._window.offset + (0 if ours is theirs else ours.address - theirs.address)


def _bytes_of(array: overlaps.Array) -> overlaps.Array:
    if not isinstance(array, View):
        return spanned(array)[0]
    start, end = array._window.bounds(array.itemsize)
    return array._through(Window.packed((end - start,), 1, start), np.dtype(np.uint8))
