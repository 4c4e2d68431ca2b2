"""Memory on a device, and views of it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from polykern.runtime import recording
from polykern.runtime.devices.queues import Access, Queue, Usage
from polykern.runtime.memory.pool import Block, out_of_memory
from polykern.runtime.memory.windows import Axes, Window
from polykern.transpiler.specialisation import Strided

if TYPE_CHECKING:
    from polykern.runtime.devices import Device
    from polykern.runtime.devices.contract import Bytes

HostArray = np.ndarray[Any, Any]

MAX_BYTES = 1 << 62


class Memory:
    """A driver's buffer, or on `cpu` an array of bytes. This base class borrows it.

    Queued work keeps `owner` alive, and is ordered both ways with the `lender`'s.
    """

    noting_write: object = None  # a route, which makes no calls, reads this for `note_write`

    def __init__(
        self, device: Device, buffer: Any, owner: object = None, lender: Queue | None = None
    ) -> None:
        self.device = device
        self.buffer = buffer
        self.usage = Usage(owner, lender)

    @staticmethod
    def allocate(device: Device, size: int) -> Memory:
        if size > MAX_BYTES:
            raise out_of_memory(device.name, size, MemoryError())
        if recorded := recording.current():
            own: Memory | None = recorded.allocate(device, size)
            if own:
                return own
        context = device._context
        if context.traits.pooled:
            return _Pooled(device, context.pool.take(size))
        try:
            return Memory(device, context.driver.allocate(size))
        except MemoryError:
            raise out_of_memory(device.name, size, MemoryError()) from None

    def note_write(self) -> None:
        """Tells the library that owns the memory, if there is one."""

    @property
    def address(self) -> int:
        """Only for a driver that is `Interoperable`."""
        driver: Any = self.device._context.driver
        return int(driver.address_of(self.buffer))


class _Pooled(Memory):
    def __init__(self, device: Device, block: Block) -> None:
        self.device = device
        self.buffer, _, self.usage = self._block = block

    def __del__(self) -> None:
        self.device._context.pool.give(self._block)


class View(Strided):
    """Elements in a device's memory, aligned and in native byte order."""

    def __init__(
        self, memory: Memory, dtype: np.dtype[Any], window: Window, writable: bool = True
    ) -> None:
        super().__init__(dtype, window.shape, window.strides)
        self._memory = memory
        self._window = window
        self._writable = writable
        self._host: HostArray | None = None  # on `cpu`, the same elements
        if memory.device._context.traits.host_memory:
            self._host = on_host(memory.buffer, dtype, window)
            self._host.flags.writeable = writable

    @classmethod
    def _allocate(cls, device: Device, shape: Axes, dtype: np.dtype[Any]) -> Self:
        memory = Memory.allocate(device, math.prod(shape) * dtype.itemsize)
        return cls(memory, dtype, Window.packed(shape, dtype.itemsize))

    @property
    def device(self) -> Device:
        return self._memory.device

    def _through(self, window: Window, dtype: np.dtype[Any] | None = None) -> Self:
        return type(self)(self._memory, dtype or self.dtype, window, self._writable)

    def _access(self, written: bool) -> Access:
        return Access(self._memory.usage, *self._window.bounds(self.itemsize), written)

    def _may_overlap(self, other: View) -> bool:
        ours, theirs = self._memory, other._memory
        shift = 0
        if ours is not theirs:
            borrowed = ours.usage.owner is not None or theirs.usage.owner is not None
            if ours.device is not theirs.device or not borrowed:
                return False
            shift = theirs.address - ours.address  # borrowed memory may be anyone's
        start, end = self._window.bounds(self.itemsize)
        first, last = other._window.bounds(other.itemsize)
        return max(start, first + shift) < min(end, last + shift)


def on_host(memory: Bytes, dtype: np.dtype[Any], window: Window) -> HostArray:
    if 0 in window.shape:
        return np.empty(window.shape, dtype)
    return np.ndarray(window.shape, dtype, memory, window.offset, window.strides)


def address_of(array: HostArray) -> int:
    return int(array.__array_interface__["data"][0])


class HostBytes:
    """Shows NumPy some bytes that `base` keeps alive."""

    def __init__(self, base: HostArray, start: int, size: int) -> None:
        self.base = base
        data = (address_of(base) + start, not base.flags.writeable)
        self.__array_interface__ = {"data": data, "shape": (size,), "typestr": "|u1", "version": 3}


def spanned(array: HostArray) -> tuple[Bytes, Window]:
    """All bytes from an array's lowest to its highest, and where its elements are in them."""
    start, end = Window(0, array.shape, array.strides).bounds(array.itemsize)
    memory = np.asarray(HostBytes(array, start, end - start))
    return memory, Window(-start, array.shape, array.strides)
