"""Reads another library's array by its protocol, and has a driver adopt the memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.devices.context import Context
from polykern.runtime.devices.queues import Queue, Usage
from polykern.runtime.launch.scalars import data_of
from polykern.runtime.memory.interop import dlpack, lenders, mirrors, tensors
from polykern.runtime.memory.interop.layout import (
    CPU,
    CUDA,
    CUDA_MANAGED,
    CUDA_PINNED,
    METAL,
    ROCM,
    ROCM_PINNED,
    Layout,
)
from polykern.runtime.memory.interop.owners import Owner, Shortcuts, owner_of
from polykern.runtime.memory.storage import HostArray, Memory, View
from polykern.runtime.memory.windows import Window
from polykern.transpiler import adapters, structs
from polykern.transpiler.errors import LaunchError

_VENDORS = {CUDA: "cuda", ROCM: "hip"}
_OTHER_MEMORY = {4: "OpenCL", 7: "Vulkan", 14: "oneAPI", 15: "WebGPU"}


class Borrowed(Usage):
    """Its lender is whichever stream is the library's current one when the memory is used."""

    def __init__(self, context: Context, library: Owner, capsule: object) -> None:
        super().__init__(owner=(library.array, capsule))
        self._context, self._library = context, library
        self.find_stream, self._has_moved = library.stream_finder(), library.mover()

    def home(self) -> Queue | None:
        return lenders.adopted(self._context, *self.find_stream()) if self.find_stream else None

    def current_lender(self) -> Queue | None:
        if self._has_moved and self._has_moved():
            raise LaunchError(
                "a tensor has been resized, which has freed the memory that this graph or "
                "pk.Array uses: capture or wrap it again"
            )
        if self.find_stream or self._library.immutable:
            return self.home()
        if (handle := self._library.current_stream()) is None:
            return lenders.Untold(self._context, self._library.array)
        return lenders.adopted(self._context, handle)


class _ForeignMemory(Memory):
    def __init__(self, device: Device, buffer: Any, library: Owner) -> None:
        super().__init__(device, buffer)
        self._library = library

    def note_write(self) -> None:
        self._library.note_write()

    noting_write = property(note_write)


def host_memory(array: object, buffer: HostArray) -> tuple[Memory, bool]:
    library = owner_of(array)
    return _ForeignMemory(devices.CPU, buffer, library), library.keep_in_place()


def unshare(array: object) -> bool:
    return owner_of(array).unshare()


def shortcuts(array: object) -> Shortcuts | None:
    return owner_of(array).shortcuts()


def note_write(array: object) -> None:
    owner_of(array).note_write()


def write_back(array: object) -> None:
    if tensors.is_mirrored(array):
        mirrors.upload(array)


def adopt(value: Any) -> HostArray | View:
    if tensors.is_placeholder(value):  # whose symbolic lengths this fixes
        return np.empty(tuple(map(int, value.shape)), adapters.adapted(value.dtype))
    library = owner_of(value)
    library.check()
    if tensors.is_mirrored(value):
        return mirrors.download(value)
    array, capsule = library.array, None
    if hasattr(array, "__dlpack__"):
        kind, index = map(int, array.__dlpack_device__())
        on_host = kind in (CPU, CUDA_PINNED, ROCM_PINNED, METAL)
        device = None if on_host else _device(CUDA if kind == CUDA_MANAGED else kind, index)
        # Apple's GPUs share the host's memory, but by default MLX gives a Metal buffer's handle.
        capsule = dlpack.request_on_host(array) if kind == METAL else library.capsule(on_host)
        layout = dlpack.read(capsule)
    else:
        layout = Layout.from_interface(array.__cuda_array_interface__)
        device = _cuda_device_of(layout)
    if layout.size and not layout.address:
        raise BufferError("it has no memory of its own")
    layout = layout._replace(writable=layout.writable and not library.immutable)
    if device is None:
        if recording.current():
            library.keep_in_place()
        return layout.as_numpy(owner=(array, capsule))
    return _view(layout, device, library, capsule)


def _view(layout: Layout, device: Device, library: Owner, capsule: object) -> View:
    steps = (stride for n, stride in zip(layout.shape, layout.strides, strict=True) if n > 1)
    dtype, alignment = layout.dtype, data_of("it", layout.dtype).alignment
    if (
        not structs.is_native(dtype)
        or layout.address % alignment
        or any(n % dtype.itemsize for n in steps)
    ):
        raise BufferError("it is unaligned or byte-swapped")
    window = Window(layout.address, layout.shape, layout.strides)
    start, end = window.bounds(dtype.itemsize)
    driver: Any = device._context.driver
    usage = Borrowed(device._context, library, capsule)
    memory = _ForeignMemory(device, driver.adopt(start, end - start, usage.owner), library)
    memory.usage = usage
    return View(memory, dtype, window._replace(offset=layout.address - start), layout.writable)


def _device(kind: int, index: int) -> Device:
    for device in devices.opened():
        if device._context.properties.dlpack_device == (kind, index):
            return device
    if kind not in _VENDORS:
        memory = _OTHER_MEMORY.get(kind, f"DLPack's type {kind} of")
        raise BufferError(f"it is in {memory} memory, not CPU, CUDA or ROCm: copy it to the CPU")
    return devices.device(f"{_VENDORS[kind]}:{index}")


def _cuda_device_of(layout: Layout) -> Device:
    """The interface does not say."""
    driver: Any = _device(CUDA, 0)._context.driver
    if (index := driver.index_of(layout.address) if layout.size else 0) < 0:
        raise BufferError("its address is in no GPU's memory")
    return _device(CUDA, index)
