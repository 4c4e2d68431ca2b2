"""Host memory that a device copies to and from while the host goes on."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern.runtime import devices
from polykern.runtime.devices import Device
from polykern.runtime.devices.context import Context
from polykern.runtime.devices.queues import Access, Usage
from polykern.runtime.launch.scalars import element_dtype
from polykern.runtime.memory.storage import (
    MAX_BYTES,
    HostArray,
    HostBytes,
    Memory,
    address_of,
    on_host,
)
from polykern.runtime.memory.windows import Window, parse_shape

if TYPE_CHECKING:
    from polykern.runtime.devices.contract import Bytes


class _Pinned(HostBytes):
    """The last but one `base` of every view of pinned memory."""

    def __init__(self, context: Context, memory: Bytes) -> None:
        super().__init__(memory, 0, memory.size)
        self.context = context
        self.usage = Usage(owner=memory)


def pinned_empty(
    shape: int | tuple[int, ...], dtype: Any = None, *, device: str | Device | None = None
) -> HostArray:
    """An uninitialised NumPy array that `pk.copy` moves to and from `device` asynchronously."""
    axes, dtype, chosen = parse_shape(shape), element_dtype(dtype), devices.device(device)
    context, size = chosen._context, math.prod(axes) * dtype.itemsize
    if context.traits.host_memory or not 0 < size <= MAX_BYTES:
        memory = Memory.allocate(devices.CPU, size).buffer
    else:
        allocate = context.driver.allocate_pinned
        try:
            memory = allocate(size)
        except MemoryError:
            memory = context.pool.last_try(allocate, size)
        memory = np.asarray(_Pinned(context, memory))
    return on_host(memory, dtype, Window.packed(axes, dtype.itemsize))


def access(array: HostArray, written: bool) -> tuple[Context, Access] | None:
    """If the array is pinned: for which device, and which part of the memory it is."""
    base: Any = array
    while not isinstance(base, _Pinned):
        if (base := getattr(base, "base", None)) is None:
            return None
    window = Window(address_of(array) - address_of(base.base), array.shape, array.strides)
    return base.context, Access(base.usage, *window.bounds(array.itemsize), written)


def settle(array: HostArray, written: bool) -> None:
    """Waits for the queued copies that the host would otherwise race with."""
    if found := access(array, written):
        context, wanted = found
        wanted.settle(context)
