"""One SYCL device: unified shared memory, in-order queues and launches."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes, Dimensions, Properties
from polykern.runtime.devices.opencl import intel_cpu
from polykern.runtime.devices.sycl.binding import Binding, Description, load
from polykern.runtime.devices.sycl.compiler import ENTRIES, SyclCompiler
from polykern.targets.emitted import USUAL_WIDTH, Features, LaunchPlan
from polykern.transpiler.errors import UnsupportedError
from polykern.transpiler.ir.types import Scalar

MAX_GROUPS = (1 << 31) - 1  # through OpenCL, DPC++ does not know the limit
MAX_ITEMS = (1 << 31) - 1  # as for OpenCL, which may lie beneath
_ENTRY_BYTES = 16

# Loading a library adds to tables in DPC++ that a launch reads with no lock.
_REGISTRY = threading.Lock()
_load_once = functools.cache(load)


class Owned:
    """Something of SYCL's, freed when this is collected."""

    def __init__(self, address: int, free: Callable[[int], None]) -> None:
        self.address = address
        # The collector finalises all of a dead cycle, even what a `__del__` then revives. It does
        # not track arrays, so this one dies only when its owner really does.
        self._token = np.empty(0)
        # Not at exit, when queued work may still use it.
        weakref.finalize(self._token, _free, free, address, os.getpid()).atexit = False


def _free(free: Callable[[int], None], address: int, process: int) -> None:
    if os.getpid() == process:  # a forked child has none of the runtime's threads
        free(address)


class Lazy:
    """An address that is made when first read, so that its library can be built with a kernel."""

    def __init__(self, make: Callable[[], Owned]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._made: Owned | None = None

    @property
    def address(self) -> int:
        if self._made is None:
            with self._lock:
                self._made = self._made or self._make()
        return self._made.address


class SyclProgram:
    def __init__(self, binding: Binding, entry: int, max_group_size: int, multiple: int) -> None:
        self._binding, self._entry = binding, entry
        self.max_group_size, self.preferred_multiple = max_group_size, multiple

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: Dimensions,
        group_size: Dimensions,
        stream: Lazy,
    ) -> None:
        slots = b"".join([struct.pack("6Q", *groups, *group_size), *map(_slot, arguments)])
        queue = stream.address
        with _REGISTRY:
            self._binding.call("launch", queue, self._entry, slots)


class SyclDriver:
    target = "sycl"

    def __init__(self, compiler: SyclCompiler, binding: Binding, device: Description) -> None:
        self.compiler = compiler
        self._binding, self._device = binding, device
        self._context = Lazy(lambda: self._owned("context", device.device))
        self.properties = _properties(device)
        self._features = Features(
            subgroups=bool(device.subgroup_size)
            and bool(device.is_gpu or not intel_cpu.fixes_width()),
            subgroup_size=self.properties.subgroup_size,
            half_arithmetic=bool(device.has_float16),
            wide_atomics=bool(device.has_atomic64),
            fences=bool(device.has_fences),
            diverging_subgroups=bool(device.is_gpu),
        )

    def load(self, binary: bytes, plan: LaunchPlan) -> SyclProgram:
        library, position = self.compiler.locate(binary, plan)
        context = self._context.address
        with _REGISTRY:
            entries = ctypes.c_char.in_dll(_load_once(library), ENTRIES)
            entry = ctypes.addressof(entries) + position * _ENTRY_BYTES
            multiple = ctypes.c_uint64()
            max_group_size = self._binding.ask("build", context, entry, ctypes.byref(multiple))
        if not max_group_size:
            lacking = "a feature" if self._device.has_float64 else "float64, or another feature"
            raise UnsupportedError(f"{plan.entry} needs {lacking} that {self._device} lacks")
        return SyclProgram(self._binding, entry, max_group_size, multiple.value)

    def allocate(self, size: int) -> Owned:
        return self._allocate(size, on_host=False)

    def allocate_pinned(self, size: int) -> Bytes:
        memory = self._allocate(size, on_host=True)
        view: Any = (ctypes.c_uint8 * size).from_address(memory.address)
        view.owner = memory
        return np.frombuffer(view, np.uint8)

    def upload(self, target: Address, source: Bytes, stream: Lazy) -> None:
        self._binding.call("copy", stream.address, _at(target), source.ctypes.data, source.size)

    def download(self, target: Bytes, source: Address, stream: Lazy) -> None:
        self._binding.call("copy", stream.address, target.ctypes.data, _at(source), target.size)

    def copy(self, target: Address, source: Address, size: int, stream: Lazy) -> None:
        self._binding.call("copy", stream.address, _at(target), _at(source), size)

    def create_stream(self, priority: int) -> Lazy:
        sign = (priority > 0) - (priority < 0)
        return Lazy(lambda: self._owned("queue", self._context.address, sign))

    def synchronize(self, stream: Lazy) -> None:
        self._binding.call("synchronize", stream.address)

    def record(self, stream: Lazy) -> Owned:
        return self._owned("event", stream.address)

    def wait(self, stream: Lazy, event: Owned) -> None:
        self._binding.call("hold_queue", stream.address, event.address)

    def has_happened(self, event: Owned) -> bool:
        return bool(self._binding.ask("has_happened", event.address))

    def wait_for(self, event: Owned) -> None:
        self._binding.call("wait_for", event.address)

    def elapsed(self, start: Owned, end: Owned) -> float:
        first, last = (self._binding.ask("time_of", event.address) for event in (start, end))
        return (last - first) / 1e9

    def _owned(self, kind: str, *arguments: int) -> Owned:
        address = self._binding.ask(f"create_{kind}", *arguments)
        return Owned(address, functools.partial(self._binding.call, f"free_{kind}"))

    def _allocate(self, size: int, on_host: bool) -> Owned:
        if size > (limit := self._device.max_allocation):
            raise MemoryError(f"the device allows at most {limit} bytes in one buffer")
        binding, context = self._binding, self._context
        if not (start := binding.ask("allocate", context.address, size, on_host)):
            raise MemoryError(f"SYCL found no room for {size} bytes")
        return Owned(start, lambda start: binding.call("free_memory", context.address, start))


def _at(address: Address) -> int:
    return int(address.buffer.address + address.offset)


def _slot(argument: Address | np.generic) -> bytes:
    if isinstance(argument, Address):
        return struct.pack("Q", _at(argument))
    return argument.tobytes().ljust(8, b"\0")


def _properties(device: Description) -> Properties:
    x, y, z = (min(count, MAX_GROUPS) for count in device.max_groups)
    lacking = () if device.has_float64 else (Scalar.FLOAT64, Scalar.COMPLEX128)
    return Properties(
        description=str(device),
        max_group_size=device.max_group_size,
        max_group_shape=tuple(device.max_group_shape),
        max_groups=(x, y, z),
        max_items=MAX_ITEMS,
        subgroup_size=device.subgroup_size or USUAL_WIDTH,
        shared_bytes=device.shared_bytes,
        argument_bytes=device.argument_bytes,
        dtypes=frozenset(scalar.value for scalar in Scalar if scalar not in lacking),
        multiprocessors=device.compute_units,
        is_gpu=bool(device.is_gpu),
        subnormals=bool(device.has_subnormals),
    )
