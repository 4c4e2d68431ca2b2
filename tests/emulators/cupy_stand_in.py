"""The part of CuPy that the CUDA and HIP drivers call, over emulated GPUs.

Where CuPy checks nothing and the GPU would misread it (the count and types of a kernel's
arguments), this raises `TypeError`. Unlike on a GPU, a fault is reported once and then forgotten.
"""

import ctypes
import functools
import itertools
import math
import threading
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tests.emulators.hardware import Fault, Gpu, Pages, Queue
from tests.emulators.kernels import FAULTS, Kernel
from tests.emulators.languages import DYNAMIC_SHARED_BYTES

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_HANDLE = 1, 2, 101, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS = 500, 600, 700
PARAMETER_BYTES = 4096
_DTYPES = {"*": np.uint64, "V": ml_dtypes.bfloat16}  # of the kinds that are not NumPy's own

COMMON = {"maxThreadsPerBlock": 1024, "multiProcessorCount": 2}
NVIDIA = COMMON | {
    "name": b"Emulated NVIDIA GPU",
    "major": 9,
    "minor": 0,
    "maxThreadsDim": (1024, 1024, 64),
    "maxGridSize": (2**31 - 1, 65535, 65535),
    "sharedMemPerBlock": 48 * 1024,
    "sharedMemPerBlockOptin": DYNAMIC_SHARED_BYTES,
}
AMD = COMMON | {
    "name": b"Emulated AMD GPU",
    "gcnArchName": b"gfx90a:sramecc+:xnack-",
    "maxThreadsDim": (1024, 1024, 1024),
    "maxGridSize": (2**31 - 1, 65536, 65536),
    "sharedMemPerBlock": 64 * 1024,
}


class _VendorError(RuntimeError):
    def __init__(self, status: int, reason: str = "") -> None:
        super().__init__(f"error {status}: {reason}")
        self.status = status


class CUDARuntimeError(_VendorError):
    pass


class CUDADriverError(_VendorError):
    pass


def _require(condition, reason: str, status=INVALID_VALUE, error=CUDARuntimeError) -> None:
    if not condition:
        raise error(status, reason)


class Runtime:
    """`cupy.cuda.runtime`, and the state behind all the other names."""

    CUDARuntimeError = CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
    hostAllocPortable = 1

    def __init__(self, gpus: list[Gpu], is_hip: bool) -> None:
        self.is_hip = is_hip
        self._gpus, self._described = gpus, AMD if is_hip else NVIDIA
        self._thread = threading.local()
        self._handles = weakref.WeakValueDictionary()
        self._numbers = itertools.count(0x1000, 0x10)
        self._default_streams = [SimpleNamespace(_queue=Queue(), _gpu=gpu) for gpu in gpus]

    @property
    def _gpu(self) -> Gpu:
        return self._gpus[self.getDevice()]

    def _register(self, thing: object) -> int:
        handle = next(self._numbers)
        self._handles[handle] = thing
        return handle

    def _look_up(self, handle: int, kind: type):
        if kind is Stream and handle in ((0,) if self.is_hip else (0, 1, 2)):
            return self._default_streams[self.getDevice()]
        thing = self._handles.get(handle)
        _require(isinstance(thing, kind), f"not a live {kind.__name__}", INVALID_HANDLE)
        return thing

    def _finish(self, task) -> None:
        try:
            if task:
                task.finish()
        except Fault as fault:
            raise CUDARuntimeError(ILLEGAL_ADDRESS, str(fault)) from None

    def driverGetVersion(self):
        return 13000

    def runtimeGetVersion(self):
        return 13000

    def check_status(self, status):
        _require(not status, "the status is not success", status)

    def getDeviceCount(self):
        return len(self._gpus)

    def getDevice(self):
        return getattr(self._thread, "device", 0)

    def setDevice(self, device):
        _require(0 <= device < len(self._gpus), "invalid device ordinal", INVALID_DEVICE)
        self._thread.device = device

    def getDeviceProperties(self, device):
        _require(0 <= device < len(self._gpus), "invalid device ordinal", INVALID_DEVICE)
        return self._described | {"warpSize": self._gpus[device].lanes}

    def pointerGetAttributes(self, ptr):
        holders = (gpu.index for gpu in self._gpus if gpu.find(ptr, 1) is not None)
        return SimpleNamespace(device=next(holders, -2))

    def memcpyAsync(self, dst, src, size, kind, stream):
        """Host memory, pinned or not, is touched only when the copy runs."""
        on_device = {1: (True, False), 2: (False, True), 3: (True, True)}[kind]
        ends = []
        for address, wanted in zip((dst, src), on_device, strict=True):
            found = [part for gpu in self._gpus if (part := gpu.find(address, size)) is not None]
            _require(bool(found) == wanted, f"{address:#x} is not in the memory that `kind` says")
            ends.append(found)
        _require(kind != 3 or abs(dst - src) >= size, "the ranges of a copy overlap")

        def work(mapped=ends):
            ctypes.memmove(dst, src, size)

        self._look_up(stream, Stream)._queue.add(work)

    def streamSynchronize(self, stream):
        self._finish(self._look_up(stream, Stream)._queue.last)

    def streamWaitEvent(self, stream, event, flags=0):
        if task := self._look_up(event, Event)._task:
            self._look_up(stream, Stream)._queue.add(task.finish)

    def eventRecord(self, event, stream):
        event, stream = self._look_up(event, Event), self._look_up(stream, Stream)
        _require(event._gpu is stream._gpu, "the event is another device's", INVALID_HANDLE)
        event._task = stream._queue.add()

    def eventQuery(self, event):
        task = self._look_up(event, Event)._task
        try:
            return 0 if not task or task.poll() else NOT_READY
        except Fault:
            return ILLEGAL_ADDRESS

    def eventSynchronize(self, event):
        self._finish(self._look_up(event, Event)._task)

    def eventElapsedTime(self, start, end):
        start, end = self._look_up(start, Event), self._look_up(end, Event)
        comparable = start._task and end._task and start._gpu is end._gpu
        _require(comparable, "the events are unrecorded, or of two devices", INVALID_HANDLE)
        _require(start._task.ended and end._task.ended, "device not ready", NOT_READY)
        return 1000 * (end._task.ended - start._task.ended)


@dataclass
class Driver:
    """`cupy.cuda.driver`."""

    _runtime: Runtime

    CUDADriverError = CUDADriverError
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

    def funcGetAttribute(self, attribute, f):
        function = self._runtime._look_up(f, Function)
        return {
            self.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: function._max_threads,
            self.CU_FUNC_ATTRIBUTE_NUM_REGS: function._registers,
        }[attribute]

    def funcSetAttribute(self, f, attribute, value):
        require = functools.partial(_require, error=CUDADriverError)
        require(not self._runtime.is_hip, "CuPy cannot set a kernel's attributes on ROCm")
        require(attribute == self.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "read only")
        function = self._runtime._look_up(f, Function)
        total = function._kernel.static_shared_bytes + value
        require(total <= NVIDIA["sharedMemPerBlockOptin"], "more shared memory than the GPU has")
        function._max_dynamic_shared = value


class Memory:
    def __init__(self, runtime: Runtime, size):
        try:
            self.ptr = runtime._gpu.allocate(size, self).address if size else 0
        except MemoryError:
            raise CUDARuntimeError(OUT_OF_MEMORY, "out of memory") from None
        self.size = size


class PinnedMemory:
    def __init__(self, runtime: Runtime, size, flags=0):
        _require(size <= runtime._gpu.memory_limit, "out of memory", OUT_OF_MEMORY)
        self._pages = Pages(size)
        self.ptr, self.size = self._pages.address, size


class PinnedMemoryPointer(np.ndarray):
    """An array only because a Python class cannot otherwise be a buffer before 3.12."""

    def __new__(cls, mem, offset):
        return mem._pages.bytes[offset:].view(cls)


class Stream:
    def __init__(self, runtime: Runtime, null=False, non_blocking=False, ptds=False, priority=None):
        if null or ptds or not non_blocking:
            raise NotImplementedError("only streams that wait for no other are emulated")
        self._gpu, self._queue = runtime._gpu, Queue()
        self.ptr = runtime._register(self)


class Event:
    def __init__(self, runtime: Runtime, block=False, disable_timing=False, interprocess=False):
        if disable_timing:
            raise NotImplementedError("only events with times are emulated")
        self._gpu, self._task = runtime._gpu, None
        self.ptr = runtime._register(self)


class Module:
    def __init__(self, runtime: Runtime):
        self._runtime = runtime

    def load(self, cubin):
        if type(cubin) is not bytes:
            raise TypeError(f"expected bytes, not {type(cubin).__name__}")
        self._kernel, self._gpu = Kernel(cubin), self._runtime._gpu

    def get_function(self, name):
        _require(name == self._kernel.entry, "named symbol not found", NOT_FOUND, CUDADriverError)
        return Function(self._runtime, self._kernel, self._gpu)


class Function:
    _registers = 32  # tests may set it

    def __init__(self, runtime: Runtime, kernel: Kernel, gpu: Gpu):
        self._runtime, self._kernel, self._gpu = runtime, kernel, gpu
        self._max_threads = kernel.bound or runtime._described["maxThreadsPerBlock"]
        self._max_dynamic_shared = (
            runtime._described["sharedMemPerBlock"] - kernel.static_shared_bytes
        )
        self.ptr = runtime._register(self)

    def __call__(
        self, grid, block, args, shared_mem=0, stream=None, enable_cooperative_groups=False
    ):
        if not (type(grid) is type(block) is tuple):
            raise TypeError("the grid and the block must be tuples")
        grid, block = ([max(1, n) for n in (*sizes, 1, 1)[:3]] for sizes in (grid, block))
        stream = self._runtime._look_up(stream.ptr if stream else 0, Stream)
        self._check(grid, block, shared_mem, stream)
        values, mapped, strays = self._pack(args)

        def work(mapped=mapped):
            if strays:
                raise Fault(f"{self._kernel.entry}: {FAULTS[1]} ({strays[0]})")
            self._kernel.run(values, grid, block, shared_mem, self._gpu.lanes)

        stream._queue.add(work)

    def _check(self, grid, block, shared_mem, stream) -> None:
        require = functools.partial(_require, error=CUDADriverError)
        runtime, described = self._runtime, self._runtime._described
        on_one_device = self._gpu is runtime._gpu is stream._gpu
        require(on_one_device, "the kernel or the stream is another device's", INVALID_HANDLE)
        for name, sizes, limits in (
            ("grid", grid, described["maxGridSize"]),
            ("block", block, described["maxThreadsDim"]),
        ):
            require(all(map(int.__le__, sizes, limits)), f"the {name} {sizes} is past {limits}")
        require(math.prod(block) <= self._max_threads, f"past {self._max_threads} threads a block")
        if runtime.is_hip:
            require(max(map(int.__mul__, grid, block)) < 2**32, "2^32 threads in a dimension")
        require(shared_mem <= self._max_dynamic_shared, "too much dynamic shared memory")
        end = 0
        for kind, size in self._kernel.parameters:
            width = 8 if kind == "*" else size
            end += -end % width + width
        require(end <= PARAMETER_BYTES, f"{end} bytes of parameters")

    def _pack(self, args):
        """The bytes of each argument, the memory they point into, and pointers that are bad."""
        parameters, mapped, strays = self._kernel.parameters, [], []
        if len(args) != len(parameters):
            raise TypeError(f"{len(args)} arguments for {len(parameters)} parameters")
        for number, (value, (kind, size)) in enumerate(zip(args, parameters, strict=True)):
            wanted = np.dtype(_DTYPES.get(kind, f"{kind}{size}"))
            if not isinstance(value, np.generic) or value.dtype != wanted:
                raise TypeError(f"argument {number} is {value!r}, not a {wanted}")
            if kind == "*" and value:
                mapped.append(self._gpu.find(int(value), 0))
                if mapped[-1] is None or int(value) % size:
                    strays.append(f"argument {number} is misaligned, or not this device's memory")
        return [value.tobytes() for value in args], mapped, strays


def stand_in(gpus: list[Gpu], is_hip: bool) -> SimpleNamespace:
    """What a driver takes in place of the `cupy` module."""
    runtime = Runtime(gpus, is_hip)
    classes = (Memory, PinnedMemory, Stream, Event, Module)
    cuda = SimpleNamespace(
        runtime=runtime,
        driver=Driver(runtime),
        PinnedMemoryPointer=PinnedMemoryPointer,
        **{cls.__name__: functools.partial(cls, runtime) for cls in classes},
    )
    return SimpleNamespace(cuda=cuda)
