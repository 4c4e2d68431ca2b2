"""What CUDA and HIP have in common: memory, streams and launches through CuPy.

CuPy's own pools, compiler and current stream take no part, and a thread's current device is left
as it was found. Nor do its classes for memory, streams and events: they are freed on whichever
device is current, which CUDA would start for the purpose.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes, Compiler, Dimensions, Properties
from polykern.runtime.memory.interop.layout import Layout
from polykern.targets.emitted import LaunchPlan, PlannedParameter
from polykern.targets.gpu.launches import fullest_group
from polykern.transpiler.errors import DeviceError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.shared_arrays import room

# Statuses, which CUDA's two APIs and HIP number alike.
_TOO_LARGE = (1, 2)  # an invalid value, which for an allocation is its size; out of memory
NO_DEVICE = 100
_NOT_READY = 600
# After these, every call fails. They are the ones that driver_types.h says need a new process.
_FATAL = {
    **dict.fromkeys((700, 710, 719), "An earlier kernel went out of bounds or failed an assert"),
    **dict.fromkeys((714, 715, 716, 717, 718, 721), "An earlier kernel crashed"),
    702: "An earlier kernel ran for longer than the GPU's watchdog allows",
    **dict.fromkeys((226, 810, 911), "The GPU's work was stopped from outside"),
}

_HALVES: dict[object, np.dtype[Any]] = {
    s: np.dtype(f"u{s.itemsize}") for s in Scalar if s.is_half
}  # they are packed as bits
_C_LIBRARY = ctypes.CDLL(None)


def import_cupy(*, hip: bool, advice: str) -> Any:
    """The `cupy` module, if it is the build for this vendor. `advice` says how to get that."""
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:  # a broken installation can raise anything
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise DeviceError(f"CuPy is not installed: {advice}") from None
        cause = str(error.__cause__ or error).strip()
        raise DeviceError(f"CuPy does not load ({cause}): {advice}") from error
    if bool(cupy.cuda.runtime.is_hip) != hip:
        found, wanted = ("CUDA", "ROCm") if hip else ("ROCm", "CUDA")
        raise DeviceError(
            f"the installed CuPy is built for {found}: for {wanted}, uninstall it, then {advice}"
        )
    if int(cupy.__version__.partition(".")[0]) < 14:  # which brought streams' priorities
        raise DeviceError(f"CuPy {cupy.__version__} is too old, and 14 is needed: {advice}")
    return cupy


def describe(cupy: Any, index: int) -> Mapping[str, Any]:
    """A device's `cudaDeviceProp` or `hipDeviceProp_t`."""
    try:
        described: Mapping[str, Any] = cupy.cuda.runtime.getDeviceProperties(index)
    except RuntimeError as error:
        raise DeviceError(f"GPU {index} does not answer: {error}") from error
    return described


@dataclass(slots=True, eq=False)
class _Foreign:
    """Another library's memory or stream."""

    ptr: int
    owner: object = None


@dataclass(eq=False, slots=True)
class _Owned:
    """Memory, a stream, an event or a graph, which `destroy` frees when this is collected."""

    ptr: int
    driver: CupyDriver
    destroy: Callable[[int], None]

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            with contextlib.suppress(DeviceError), self.driver._current():
                self.destroy(self.ptr)


class CupyDriver:
    """A `Driver` that is `Interoperable`. `cupy` is that module, or a stand-in for it."""

    target: ClassVar[str]
    _dlpack_type: ClassVar[int]
    _shared_property: ClassVar[str]
    _max_items: ClassVar[int] = Properties.max_items

    def __init__(self, compiler: Compiler, cupy: Any, index: int = 0) -> None:
        self.compiler = compiler
        self._cuda = cupy.cuda
        self._runtime = cupy.cuda.runtime
        self._index = index
        described = describe(cupy, index)
        self._architecture = self.architecture(described)
        self.properties = Properties(
            description=f"{described['name'].decode()} ({self._architecture})",
            max_group_size=described["maxThreadsPerBlock"],
            max_group_shape=described["maxThreadsDim"],
            max_groups=described["maxGridSize"],
            max_items=self._max_items,
            subgroup_size=described["warpSize"],
            shared_bytes=described[self._shared_property],
            argument_bytes=4096,
            dtypes=frozenset(scalar.value for scalar in Scalar),
            dlpack_device=(self._dlpack_type, index),
            multiprocessors=described["multiProcessorCount"],
        )

    @staticmethod
    def architecture(described: Mapping[str, Any]) -> str:
        """The compiler's name for a device."""
        raise NotImplementedError

    def _occupancy(self, group_items: int, registers: int) -> float | None:
        """Of a kernel with no shared memory. CuPy's own calls for this fail on ROCm."""
        raise NotImplementedError

    def _make_current(self) -> int | None:
        """Makes this the thread's device. Gives what `_restore` takes, or None if it already is."""
        raise NotImplementedError

    def _restore(self, previous: int) -> None:
        raise NotImplementedError

    def _allow_dynamic_shared(self, function: Any, size: int) -> None:
        """Whatever the vendor wants before a launch asks for this much."""

    def load(self, binary: bytes, plan: LaunchPlan) -> _Program:
        driver = self._cuda.driver
        with self._current():
            module = self._cuda.Module()
            module.load(binary)
            function = module.get_function(plan.entry)  # which keeps its module loaded
            if (
                plan.shared_arrays
            ):  # a limit, which takes no memory from a launch that asks for less
                fixed = driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
                rest = self.properties.shared_bytes - driver.funcGetAttribute(fixed, function.ptr)
                self._allow_dynamic_shared(function, rest)
            elif plan.dynamic_shared_bytes:
                self._allow_dynamic_shared(function, plan.dynamic_shared_bytes)
            limit = driver.funcGetAttribute(
                driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr
            )
            registers = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_NUM_REGS, function.ptr)
        best = fullest_group(lambda n: self._occupancy(n, registers) if n <= limit else None)
        return _Program(self, function, binary, plan, limit, best)

    def allocate(self, size: int) -> Any:
        with self._allocating():
            return _Owned(self._runtime.malloc(size), self, self._runtime.free)

    def allocate_pinned(self, size: int) -> Bytes:
        with self._allocating("of pinned host memory"):
            address = self._runtime.hostAlloc(size, self._runtime.hostAllocPortable)
        memory = _Owned(address, self, self._runtime.freeHost)
        return Layout(address, (size,), (1,), np.dtype(np.uint8), writable=True).as_numpy(memory)

    def upload(self, target: Address, source: Bytes, stream: Any) -> None:
        kind = self._runtime.memcpyHostToDevice
        self._copy(_pointer(target), source.ctypes.data, source.size, kind, stream)

    def download(self, target: Bytes, source: Address, stream: Any) -> None:
        kind = self._runtime.memcpyDeviceToHost
        self._copy(target.ctypes.data, _pointer(source), target.size, kind, stream)

    def copy(self, target: Address, source: Address, size: int, stream: Any) -> None:
        kind = self._runtime.memcpyDeviceToDevice
        self._copy(_pointer(target), _pointer(source), size, kind, stream)

    def create_stream(self, priority: int) -> Any:
        priority = min(max(priority, -(1 << 31)), (1 << 31) - 1)  # the vendor clamps any C int
        with self._current():
            handle = self._runtime.streamCreateWithPriority(
                self._runtime.streamNonBlocking, priority
            )
        return _Owned(handle, self, self._runtime.streamDestroy)

    def synchronize(self, stream: Any) -> None:
        with self._current():
            self._runtime.streamSynchronize(stream.ptr)
        _C_LIBRARY.fflush(None)  # what kernels print goes through C's stdout

    def record(self, stream: Any) -> Any:
        return self._record(stream, self._runtime.eventDefault)

    def record_untimed(self, stream: Any) -> Any:
        return self._record(stream, self._runtime.eventDisableTiming)

    def wait(self, stream: Any, event: Any) -> None:
        with self._current():
            self._runtime.streamWaitEvent(stream.ptr, event.ptr)

    def has_happened(self, event: Any) -> bool:
        # After a fault, `event.done` would be false for ever.
        with self._current():
            status = self._runtime.eventQuery(event.ptr)
            if status == _NOT_READY:
                return False
            self._runtime.check_status(status)
        return True

    def wait_for(self, event: Any) -> None:
        with self._current():
            self._runtime.eventSynchronize(event.ptr)
        _C_LIBRARY.fflush(None)

    def elapsed(self, start: Any, end: Any) -> float:
        with self._current():
            return float(self._runtime.eventElapsedTime(start.ptr, end.ptr)) / 1000

    def capture(self, work: Callable[[Any], None]) -> Callable[[Any], None]:
        """On a stream of its own, and relaxed, so that the collector may free memory meanwhile."""
        runtime, aside = self._runtime, self.create_stream(0)
        with self._current():
            runtime.streamBeginCapture(aside.ptr, runtime.streamCaptureModeRelaxed)
            try:
                work(aside)
            finally:
                graph = _Owned(runtime.streamEndCapture(aside.ptr), self, runtime.graphDestroy)
            ready = _Owned(runtime.graphInstantiate(graph.ptr), self, runtime.graphExecDestroy)

        def replay(stream: Any) -> None:
            with self._current():
                if runtime.streamIsCapturing(stream.ptr):  # a capture takes no other graph
                    work(stream)
                else:
                    runtime.graphLaunch(ready.ptr, stream.ptr)

        return replay

    def address_of(self, buffer: Any) -> int:
        return int(buffer.ptr)

    def index_of(self, address: int) -> int:
        """Any device can tell, so this one, which may never be used, is not made current."""
        try:
            return int(self._runtime.pointerGetAttributes(address).device)
        except RuntimeError as error:
            raise self._failure(error) from error

    def adopt(self, address: int, size: int, owner: object) -> Any:
        return _Foreign(address, owner)

    def handle_of(self, stream: Any) -> int:
        return int(stream.ptr)

    def adopt_stream(self, handle: int) -> Any:
        return _Foreign(handle)

    def is_capturing(self, stream: Any) -> bool:
        try:  # `_current`, without the microsecond that a `with` takes
            previous = self._make_current()
            try:
                return bool(self._runtime.streamIsCapturing(stream.ptr))
            finally:
                if previous is not None:
                    self._restore(previous)
        except RuntimeError as error:
            raise self._failure(error) from error

    def _record(self, stream: Any, flags: int) -> _Owned:
        runtime = self._runtime
        with self._current():
            event = _Owned(runtime.eventCreateWithFlags(flags), self, runtime.eventDestroy)
            runtime.eventRecord(event.ptr, stream.ptr)
        return event

    def _copy(self, target: int, source: int, size: int, kind: int, stream: Any) -> None:
        with self._current():
            self._runtime.memcpyAsync(target, source, size, kind, stream.ptr)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Makes this the thread's device for a while, and CuPy's errors ours."""
        try:
            previous = self._make_current()
            try:
                yield
            finally:
                if previous is not None:
                    self._restore(previous)
        except RuntimeError as error:
            raise self._failure(error) from error

    def _failure(self, error: RuntimeError) -> DeviceError:
        message = f"{self.target}:{self._index} failed: {error}"
        if cause := _FATAL.get(getattr(error, "status", 0)):
            message += f"\n{cause}, and this process cannot use the device again."
        return DeviceError(message)

    @contextlib.contextmanager
    def _allocating(self, detail: str = "") -> Iterator[None]:
        with self._current():
            try:
                yield
            except OverflowError:  # past a size_t
                raise MemoryError(detail) from None
            except self._runtime.CUDARuntimeError as error:
                if error.status not in _TOO_LARGE:
                    raise
                raise MemoryError(detail) from None


class _Program:
    """It packs the arguments itself: CuPy's `Function` takes nearly a microsecond over each."""

    def __init__(
        self,
        driver: CupyDriver,
        function: Any,
        binary: bytes,
        plan: LaunchPlan,
        max_group_size: int,
        preferred_group_size: int,
    ) -> None:
        self.driver, self.function = driver, function
        self.max_group_size, self.preferred_group_size = max_group_size, preferred_group_size
        self._binary = binary  # HIP may read it in place, for as long as the module is loaded
        self._shared_bytes = plan.dynamic_shared_bytes
        self._shared_lengths = plan.shared_lengths().items()
        self._launch = self.driver._cuda.driver.launchKernel

        # The vendor takes a table with the address of each argument, and copies them at once.
        parameters = list(enumerate(plan.parameters))
        self._pointers = [k for k, p in parameters if p.part == "pointer"]
        self._halves = [
            (k, _HALVES[p.type]) for k, p in parameters if p.part != "pointer" and p.type in _HALVES
        ]
        self._pack = struct.Struct("".join(map(_slot, plan.parameters))).pack_into
        self._slots = (ctypes.c_uint64 * len(parameters))()
        start = ctypes.addressof(self._slots)
        self._table = (ctypes.c_void_p * len(parameters))(*(start + 8 * k for k, _ in parameters))
        self._table_address = ctypes.addressof(self._table)
        self._lock = threading.Lock()  # of the slots

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: Dimensions,
        group_size: Dimensions,
        stream: Any,
    ) -> None:
        values: list[Any] = list(arguments)
        for k in self._pointers:
            buffer, offset = values[k]
            values[k] = buffer.ptr + offset
        for k, bits in self._halves:
            values[k] = values[k].view(bits)
        function, shared, table = self.function.ptr, self._shared_bytes, self._table_address
        for k, itemsize in self._shared_lengths:
            shared += room(int(values[k]) * itemsize)
        try:  # `_current`, without the microsecond that a `with` takes
            previous = self.driver._make_current()
            try:
                with self._lock:
                    self._pack(self._slots, 0, *values)
                    self._launch(function, *groups, *group_size, shared, stream.ptr, table, 0)
            finally:
                if previous is not None:
                    self.driver._restore(previous)
        except RuntimeError as error:
            raise self.driver._failure(error) from error


def _slot(parameter: PlannedParameter) -> str:
    """`struct`'s format for eight bytes that start with the parameter."""
    if parameter.part == "pointer":
        return "Q"
    dtype = _HALVES.get(parameter.type, parameter.type.dtype)
    return f"{dtype.char}{8 - dtype.itemsize}x"


def _pointer(address: Address) -> int:
    return int(address.buffer.ptr + address.offset)
