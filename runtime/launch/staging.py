"""Where a launch's NumPy arrays go in a device's memory.

Arrays that overlap, where one is written, share a buffer and overlap there in the same way. Any
other array is packed into a buffer of its own. Each keeps a layout that its kernel accepts.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polykern.runtime.devices import Device
from polykern.runtime.devices.queues import Queue
from polykern.runtime.memory import overlaps, pinned
from polykern.runtime.memory.storage import HostArray, View, address_of, on_host, spanned
from polykern.runtime.memory.transfers import download, upload
from polykern.runtime.memory.windows import Window, slowest_first
from polykern.transpiler.specialisation import Reference, layout_of

_BYTE = np.dtype(np.uint8)


class Member(NamedTuple):
    name: Reference
    array: HostArray  # a broadcast axis has one element
    window: Window  # in the buffer
    written: bool


class Transfer(NamedTuple):
    """Arrays that travel in one buffer."""

    members: tuple[Member, ...]

    @property
    def size(self) -> int:
        return max(m.window.bounds(m.array.itemsize)[1] for m in self.members)

    def send(self, device: Device, queue: Queue) -> Sent:
        members, size = self.members, self.size
        for member in members:
            pinned.settle(member.array, member.written)
        array, window = members[0].array, members[0].window
        direct = len(members) == 1 and _is_dense(array, window, size)
        host = spanned(array)[0] if direct else np.empty(size, np.uint8)
        buffer = View._allocate(device, (size,), _BYTE)
        packed = () if direct else members
        for _, array, window, _ in packed:
            np.copyto(on_host(host, array.dtype, window), array)
        if size:
            upload(queue, buffer, host)
        return Sent(host, buffer, packed, size > 0 and any(m.written for m in members))


class Sent(NamedTuple):
    """A transfer's buffer, for one run of a launch."""

    host: HostArray
    on_device: View
    packed: tuple[Member, ...]  # those that `host` has a copy of; none if it is the array itself
    written: bool

    def fetch(self, queue: Queue) -> None:
        if self.written:
            download(queue, self.host, self.on_device)

    def unpack(self) -> None:
        """Once what `fetch` queued has finished."""
        for _, array, window, written in self.packed:
            if written:
                np.copyto(array, on_host(self.host, array.dtype, window))


def transfers(
    arrays: Mapping[Reference, HostArray], written: Collection[Reference], disjoint: bool
) -> tuple[Transfer, ...]:
    groups = [[name] for name in arrays] if disjoint else overlaps.overlapping(arrays, written)
    result = []
    for names in groups:
        views = [_unbroadcast(arrays[name]) for name in names]
        if len(views) == 1 and not overlaps.overlaps_itself(views[0]):
            windows = [_packed(views[0], layout_of(arrays[names[0]]) == "strided")]
        else:
            windows = _mirrored(views)
        members = zip(names, views, windows, strict=True)
        result.append(Transfer(tuple(Member(n, view, w, n in written) for n, view, w in members)))
    return tuple(result)


def _unbroadcast(array: HostArray) -> HostArray:
    if 0 not in array.strides or not array.size:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _packed(array: HostArray, any_order: bool) -> Window:
    order = slowest_first(array.strides) if any_order else list(range(array.ndim))
    window = Window.packed(tuple(array.shape[axis] for axis in order), array.itemsize)
    return _still(window.transposed([order.index(axis) for axis in range(array.ndim)]))


def _still(window: Window) -> Window:
    """With no stride on an axis of one element, so that it serves a broadcast too."""
    strides = (stride * (n > 1) for n, stride in zip(window.shape, window.strides, strict=True))
    return window._replace(strides=tuple(strides))


def _is_dense(array: HostArray, window: Window, size: int) -> bool:
    """Whether the buffer is the array's own memory, with nothing of anyone else's between."""
    same = window.strides == _still(Window(0, array.shape, array.strides)).strides
    return same and 0 < size == array.nbytes and not overlaps.overlaps_itself(array)


def _mirrored(arrays: Sequence[HostArray]) -> list[Window]:
    """Windows that overlap as the arrays do, with the wide gaps between their rows closed."""
    sizes = [array.itemsize for array in arrays]
    windows = [_still(Window(address_of(a), a.shape, a.strides)) for a in arrays]
    for level in range(len(_steps(windows))):
        steps = _steps(windows)
        windows = _narrowed(windows, sizes, math.gcd(*steps[: level + 1])) or windows
    start = min(window.bounds(size)[0] for window, size in zip(windows, sizes, strict=True))
    start -= start % max(sizes)
    return [window._replace(offset=window.offset - start) for window in windows]


def _steps(windows: Sequence[Window]) -> list[int]:
    return sorted({abs(s) for window in windows for s in window.strides if s}, reverse=True)


def _narrowed(windows: Sequence[Window], sizes: Sequence[int], pitch: int) -> list[Window] | None:
    """Sees memory as rows of `pitch` bytes, and keeps only the band of columns that is used."""
    alignment = max(sizes)
    if pitch < alignment or pitch % alignment:
        return None
    inner = [w._replace(strides=tuple(s if s % pitch else 0 for s in w.strides)) for w in windows]
    bands = [window.bounds(size) for window, size in zip(inner, sizes, strict=True)]
    width, left = min(
        (max((start - left) % pitch + end - start for start, end in bands), left)
        for left in (start - start % alignment for start, _ in bands)
    )
    # Rows stay a whole number of the next stride apart, so that its gaps can close too.
    width += -width % math.lcm(alignment, *_steps(inner)[:1])
    if width >= pitch:
        return None
    return [
        Window(
            (window.offset - left) // pitch * width + (window.offset - left) % pitch,
            window.shape,
            tuple(s if s % pitch else s // pitch * width for s in window.strides),
        )
        for window in windows
    ]
