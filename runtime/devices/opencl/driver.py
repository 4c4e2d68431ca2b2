"""One OpenCL device: its memory, its queues and its launches."""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from polykern.runtime.devices.contract import Address, Bytes, Dimensions, Properties
from polykern.runtime.devices.opencl.binding import reporting, version
from polykern.runtime.devices.opencl.compiler import OpenclCompiler
from polykern.runtime.devices.opencl.features import dtypes
from polykern.targets.emitted import Features, LaunchPlan
from polykern.transpiler.errors import DeviceError
from polykern.transpiler.shared_arrays import room

MAX_GROUPS = (1 << 31) - 1  # OpenCL names no limit, but drivers count groups in 32 bits
MAX_ITEMS = (1 << 31) - 1  # past this, Intel's runtime for CPUs gives wrong ids
# From cl_khr_priority_hints, which pyopencl does not name.
_QUEUE_PRIORITY, _HIGH, _LOW = 0x1096, 1 << 0, 1 << 2


class Stream:
    def __init__(self, queue: Any) -> None:
        self.queue = queue
        # pyopencl waits for a copy to or from the host when its event is collected.
        self.transfers: deque[Any] = deque()
        self.lock = threading.Lock()


class OpenclProgram:
    def __init__(self, cl: Any, kernel: Any, device: Any, plan: LaunchPlan) -> None:
        self._cl, self._kernel = cl, kernel
        self._shared_lengths = plan.shared_lengths()
        self._lock = threading.Lock()  # a kernel object holds one set of arguments
        self.max_group_size: int = kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, device
        )
        # NVIDIA answers 256 for every kernel, though it compiles one to fit its required group.
        if plan.group_size and "NVIDIA" in device.platform.vendor:
            self.max_group_size = device.max_work_group_size
        self.preferred_multiple: int = kernel.get_work_group_info(
            cl.kernel_work_group_info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device
        )

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: Dimensions,
        group_size: Dimensions,
        stream: Stream,
    ) -> None:
        items = tuple(count * size for count, size in zip(groups, group_size, strict=True))
        with reporting(self._cl), self._lock:
            for position, argument in enumerate(arguments):
                if isinstance(argument, Address):
                    assert argument.offset == 0
                    self._kernel.set_arg(position, argument.buffer)
                elif position in self._shared_lengths:
                    size = room(int(argument) * self._shared_lengths[position])
                    self._kernel.set_arg(position, self._cl.LocalMemory(size))
                else:
                    # `set_arg` would throw and catch four C++ exceptions on its way to this.
                    # NumPy's bool is one byte, like the `uchar` that stands for it.
                    self._kernel._set_arg_buf(position, argument.tobytes())
            self._cl.enqueue_nd_range_kernel(stream.queue, self._kernel, items, group_size)
            stream.queue.flush()


class OpenclDriver:
    target = "opencl"

    def __init__(self, compiler: OpenclCompiler, binding: Any, features: Features) -> None:
        self.compiler = compiler
        self._features = features
        self._cl = binding
        self._device, self._context = compiler.device, compiler.context
        self.properties = _properties(binding, self._device, features)
        self._tick = _nanoseconds_per_tick(self._device)
        self._allocating = binding.CommandQueue(self._context, self._device)

    def load(self, binary: bytes, plan: LaunchPlan) -> OpenclProgram:
        with reporting(self._cl):
            program = self.compiler.link(binary, plan)
            try:
                kernel = self._cl.Kernel(program, plan.entry)
            except OSError as error:
                raise DeviceError(
                    f"pyopencl cannot write its own cache ({error}): set XDG_CACHE_HOME to a "
                    "folder that you can write to, or set PYOPENCL_NO_CACHE=1"
                ) from None
            return OpenclProgram(self._cl, kernel, self._device, plan)

    def allocate(self, size: int) -> Any:
        cl = self._cl
        with self._allocation(size):
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            # Drivers put off allocating until first use, and would fail in some later launch.
            undefined = cl.mem_migration_flags.CONTENT_UNDEFINED
            cl.enqueue_migrate_mem_objects(self._allocating, [buffer], undefined).wait()
            return buffer

    def allocate_pinned(self, size: int) -> Bytes:
        cl = self._cl
        with self._allocation(size):
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
            buffer = cl.Buffer(self._context, flags, size)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            mapped, _ = cl.enqueue_map_buffer(self._allocating, buffer, access, 0, (size,), "u1")
            return cast(Bytes, mapped)  # which keeps the buffer

    def upload(self, target: Address, source: Bytes, stream: Stream) -> None:
        self._transfer(stream, target.buffer, source, dst_offset=target.offset)

    def download(self, target: Bytes, source: Address, stream: Stream) -> None:
        self._transfer(stream, target, source.buffer, src_offset=source.offset)

    def copy(self, target: Address, source: Address, size: int, stream: Stream) -> None:
        offsets = {"dst_offset": target.offset, "src_offset": source.offset}
        with reporting(self._cl):
            self._cl.enqueue_copy(
                stream.queue, target.buffer, source.buffer, byte_count=size, **offsets
            )
            stream.queue.flush()

    def create_stream(self, priority: int) -> Stream:
        cl = self._cl
        properties = cl.command_queue_properties.PROFILING_ENABLE
        hinted = "cl_khr_priority_hints" in self.compiler.extensions
        with reporting(cl):
            if priority and hinted and version(self._device.platform.version) >= (2, 0):
                hint = _HIGH if priority < 0 else _LOW
                properties = [cl.queue_properties.PROPERTIES, properties, _QUEUE_PRIORITY, hint]
            return Stream(cl.CommandQueue(self._context, self._device, properties))

    def synchronize(self, stream: Stream) -> None:
        self.wait_for(self.record(stream))  # unlike `finish`, this reports a failure
        self._forget_finished(stream)

    def record(self, stream: Stream) -> Any:
        with reporting(self._cl):
            event = self._cl.enqueue_marker(stream.queue)
            stream.queue.flush()  # or whoever waits for it may wait for ever
            return event

    def wait(self, stream: Stream, event: Any) -> None:
        with reporting(self._cl):
            self._cl.enqueue_barrier(stream.queue, [event])

    def has_happened(self, event: Any) -> bool:
        with reporting(self._cl):
            status: int = event.command_execution_status
        if status < 0:
            name = self._cl.status_code.to_string(status, "error %d")
            raise DeviceError(f"OpenCL: queued work failed: {name}")
        return bool(status == self._cl.command_execution_status.COMPLETE)

    def wait_for(self, event: Any) -> None:
        with reporting(self._cl):
            event.wait()

    def elapsed(self, start: Any, end: Any) -> float:
        with reporting(self._cl):
            return float(end.profile.end - start.profile.end) * self._tick / 1e9

    def _transfer(self, stream: Stream, target: Any, source: Any, **offset: int) -> None:
        self._forget_finished(stream)
        with reporting(self._cl):
            event = self._cl.enqueue_copy(stream.queue, target, source, is_blocking=False, **offset)
            stream.transfers.append(event)
            stream.queue.flush()

    def _forget_finished(self, stream: Stream) -> None:
        complete = self._cl.command_execution_status.COMPLETE  # a failure is less
        with reporting(self._cl), stream.lock:
            while stream.transfers and stream.transfers[0].command_execution_status <= complete:
                stream.transfers.popleft()

    @contextlib.contextmanager
    def _allocation(self, size: int) -> Iterator[None]:
        cl, codes = self._cl, self._cl.status_code
        with reporting(cl):
            if size > (limit := self._device.max_mem_alloc_size):
                raise MemoryError(f"the device allows at most {limit} bytes in one buffer")
            try:
                yield
            except cl.Error as error:
                if error.code not in (
                    codes.MEM_OBJECT_ALLOCATION_FAILURE,
                    codes.OUT_OF_RESOURCES,
                    codes.OUT_OF_HOST_MEMORY,
                    codes.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                ):
                    raise
                raise MemoryError(str(error)) from None


def _nanoseconds_per_tick(device: Any) -> float:
    """Apple's events count the system's ticks, which are nanoseconds only on an Intel Mac."""
    if device.platform.name != "Apple":
        return 1
    ratio = (ctypes.c_uint32 * 2)()
    ctypes.CDLL(None).mach_timebase_info(ratio)
    return float(ratio[0] / ratio[1])


def _properties(cl: Any, device: Any, features: Features) -> Properties:
    assert features.subgroup_size
    x, y, z, *_ = device.max_work_item_sizes
    return Properties(
        description=f"{device.name.strip()} ({device.platform.name.strip()})",
        max_group_size=device.max_work_group_size,
        max_group_shape=(x, y, z),
        max_groups=(MAX_GROUPS,) * 3,
        max_items=MAX_ITEMS,
        subgroup_size=features.subgroup_size,
        shared_bytes=device.local_mem_size,
        argument_bytes=device.max_parameter_size,
        dtypes=dtypes(device),
        multiprocessors=device.max_compute_units,
        is_gpu=bool(device.type & cl.device_type.GPU),
        subnormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        pointer_offsets=False,
    )
