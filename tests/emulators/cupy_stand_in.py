"""The part of CuPy that the CUDA and HIP drivers call, over emulated GPUs.

Unlike on a GPU, a fault is reported once and then forgotten.

As from CUDA 12, `setDevice` starts a device, and so does any call that needs one in a thread that
has no context: GPU 0, unless that thread has set another.

Captures follow cuda_runtime_api.h and driver_types.h. A call that a capture forbids also spoils it.
"""

import ctypes
import functools
import itertools
import math
import threading
import weakref
from dataclasses import dataclass, field
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from tests.emulators.hardware import Fault, Gpu, Pages, Queue, Task
from tests.emulators.languages import DYNAMIC_SHARED_BYTES
from tests.emulators.loading import FAULTS, Kernel

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_HANDLE = 1, 2, 101, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, ILLEGAL_STATE = 500, 600, 700, 401
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_MERGE, CAPTURE_UNMATCHED = 900, 901, 902, 903
CAPTURE_UNJOINED, CAPTURE_ISOLATION, CAPTURED_EVENT, CAPTURE_WRONG_THREAD = 904, 905, 907, 908
PARAMETER_BYTES = 4096
FIRST_CONTEXT = 0xC0  # the handle of GPU 0's; the others follow it
_DTYPES = {"V": ml_dtypes.bfloat16}  # of the kinds that are not NumPy's own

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


@dataclass(eq=False)
class Capture:
    """Once it has ended, a graph. Its work is kept in one order, even from several streams."""

    origin: "Stream"
    mode: int
    thread: int = field(default_factory=threading.get_ident)
    nodes: list = field(default_factory=list)
    streams: list = field(default_factory=list)  # the origin, and those that waited for an event
    is_spoilt: bool = False

    def refuse(self, reason: str, status: int = CAPTURE_UNSUPPORTED) -> None:
        self.is_spoilt = True
        raise CUDARuntimeError(status, reason)


@dataclass(eq=False)
class Executable:
    gpu: Gpu
    nodes: list
    last: Task | None = None  # its latest launch, which the next one follows on any stream


@dataclass(eq=False)
class Stream:
    gpu: Gpu
    queue: Queue = field(default_factory=Queue)
    capture: Capture | None = None
    follows: frozenset = frozenset()  # in a capture, the nodes that come before its next one

    def add(self, work) -> None:
        if capture := self.live_capture():
            self.follows |= {len(capture.nodes)}
            capture.nodes.append(work)
        else:
            self.queue.add(work)

    def live_capture(self) -> Capture | None:
        spoilt = self.capture and self.capture.is_spoilt
        _require(not spoilt, "an earlier error has spoilt the capture", CAPTURE_INVALIDATED)
        return self.capture


@dataclass(eq=False)
class Event:
    gpu: Gpu
    is_timed: bool
    task: Task | None = None
    capture: Capture | None = None  # in which it was last recorded
    follows: frozenset = frozenset()


class Allocation:
    """Its memory is freed with it."""


class Runtime:
    """`cupy.cuda.runtime`, and the state behind all the other names."""

    CUDARuntimeError = CUDARuntimeError
    memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
    hostAllocPortable = streamNonBlocking = 1
    eventDefault, eventDisableTiming = 0, 2
    streamCaptureModeGlobal, streamCaptureModeThreadLocal, streamCaptureModeRelaxed = 0, 1, 2

    def __init__(self, gpus: list[Gpu], is_hip: bool) -> None:
        self.is_hip = is_hip
        self._gpus, self._described = gpus, AMD if is_hip else NVIDIA
        self._thread = threading.local()
        self._handles = weakref.WeakValueDictionary()
        self._numbers = itertools.count(0x1000, 0x10)
        self._default_streams = [Stream(gpu) for gpu in gpus]
        self._owned = {}  # what lives until a call destroys it, by handle or address
        self._started = set()  # the devices that have a context
        self._captures = []  # those that have not ended

    @property
    def _gpu(self) -> Gpu:
        """The current one, which this starts."""
        if not self._context:
            self.setDevice(self.getDevice())
        return self._gpus[self.getDevice()]

    @property
    def _context(self) -> int:
        return getattr(self._thread, "context", 0)

    def _own(self, thing: object, handle: int | None = None) -> int:
        handle = handle or self._register(thing)
        self._owned[handle] = thing
        return handle

    def _destroy(self, handle: int, kind: type) -> None:
        _ = self._gpu
        _require(isinstance(self._owned.pop(handle, None), kind), f"not a live {kind.__name__}")

    def _register(self, thing: object) -> int:
        handle = next(self._numbers)
        self._handles[handle] = thing
        return handle

    def _look_up(self, handle: int, kind: type):
        gpu = self._gpu
        if kind is Stream and handle in ((0,) if self.is_hip else (0, 1, 2)):
            return self._default_streams[gpu.index]
        thing = self._handles.get(handle)
        _require(isinstance(thing, kind), f"not a live {kind.__name__}", INVALID_HANDLE)
        return thing

    def _finish(self, task) -> None:
        try:
            if task:
                task.finish()
        except Fault as fault:
            raise CUDARuntimeError(ILLEGAL_ADDRESS, str(fault)) from None

    def _unsafe(self, call: str) -> None:
        """Such a call is forbidden by a global capture, and by this thread's own unless relaxed."""
        for capture in list(self._captures):
            is_own = capture.thread == threading.get_ident()
            if capture.mode <= (self.streamCaptureModeThreadLocal if is_own else 0):
                capture.refuse(f"{call} is not permitted while a stream is capturing")

    def _queried(self, event: int, call: str) -> Task | None:
        event = self._look_up(event, Event)
        if event.capture in self._captures:
            event.capture.is_spoilt = True
        _require(not event.capture, "the event was last recorded in a capture", CAPTURED_EVENT)
        self._unsafe(call)
        return event.task

    def driverGetVersion(self):
        return 13000

    def runtimeGetVersion(self):
        return 13000

    def check_status(self, status):
        _require(not status, "the status is not success", status)

    def getDeviceCount(self):
        return len(self._gpus)

    def getDevice(self):
        if self._context:
            return self._context - FIRST_CONTEXT
        return getattr(self._thread, "device", 0)

    def setDevice(self, device):
        _require(0 <= device < len(self._gpus), "invalid device ordinal", INVALID_DEVICE)
        self._thread.device, self._thread.context = device, FIRST_CONTEXT + device
        self._started.add(device)

    def getDeviceProperties(self, device):
        _require(0 <= device < len(self._gpus), "invalid device ordinal", INVALID_DEVICE)
        return self._described | {"warpSize": self._gpus[device].lanes}

    def malloc(self, size):
        self._unsafe("malloc")
        allocation = Allocation()
        try:
            return self._own(allocation, self._gpu.allocate(size, allocation).address)
        except MemoryError:
            raise CUDARuntimeError(OUT_OF_MEMORY, "out of memory") from None

    def free(self, ptr):
        self._unsafe("free")
        self._destroy(ptr, Allocation)

    def hostAlloc(self, size, flags):
        self._unsafe("hostAlloc")
        _require(size <= self._gpu.memory_limit, "out of memory", OUT_OF_MEMORY)
        pages = Pages(size)
        return self._own(pages, pages.address)

    def freeHost(self, ptr):
        self._unsafe("freeHost")
        self._destroy(ptr, Pages)

    def streamCreateWithPriority(self, flags, priority):
        if flags != self.streamNonBlocking:
            raise NotImplementedError("only streams that wait for no other are emulated")
        return self._own(Stream(self._gpu))

    def streamDestroy(self, stream):
        self._destroy(stream, Stream)

    def eventCreateWithFlags(self, flags):
        return self._own(Event(self._gpu, is_timed=not flags & self.eventDisableTiming))

    def eventDestroy(self, event):
        self._destroy(event, Event)

    def pointerGetAttributes(self, ptr):
        _ = self._gpu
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

        self._look_up(stream, Stream).add(work)

    def streamBeginCapture(self, stream, mode=streamCaptureModeRelaxed):
        _require(stream not in (0, 1), "the legacy stream cannot capture", CAPTURE_UNSUPPORTED)
        stream = self._look_up(stream, Stream)
        _require(not stream.capture, "the stream is capturing already", ILLEGAL_STATE)
        stream.capture = Capture(stream, mode, streams=[stream])
        self._captures.append(stream.capture)

    def streamEndCapture(self, stream):
        stream = self._look_up(stream, Stream)
        _require(capture := stream.capture, "the stream is not capturing", ILLEGAL_STATE)
        _require(capture.origin is stream, "another stream began the capture", CAPTURE_UNMATCHED)
        is_own = capture.thread == threading.get_ident()
        relaxed = capture.mode == self.streamCaptureModeRelaxed
        _require(is_own or relaxed, "another thread began the capture", CAPTURE_WRONG_THREAD)
        joined = len(stream.follows) == len(capture.nodes)
        self._captures.remove(capture)
        for each in capture.streams:
            each.capture, each.follows = None, frozenset()
        _require(not capture.is_spoilt, "an error has spoilt the capture", CAPTURE_INVALIDATED)
        _require(joined, "the capture has work that was never joined", CAPTURE_UNJOINED)
        return self._own(capture)

    def streamIsCapturing(self, stream):
        capture = self._look_up(stream, Stream).capture
        if capture and capture.is_spoilt:  # CuPy's own, which has no status
            raise RuntimeError("the stream was capturing, but an error has spoilt the capture")
        return capture is not None

    def graphInstantiate(self, graph):
        capture = self._look_up(graph, Capture)
        return self._own(Executable(capture.origin.gpu, capture.nodes))

    def graphLaunch(self, graphExec, stream):
        graph, stream = self._look_up(graphExec, Executable), self._look_up(stream, Stream)
        _require(graph.gpu is stream.gpu, "the graph is another device's", INVALID_HANDLE)
        if stream.capture:
            stream.capture.refuse("a graph cannot be launched into a capture")
        if graph.last and not graph.last.ended:
            stream.queue.add(graph.last.finish)
        for work in graph.nodes:
            graph.last = stream.queue.add(work)

    def graphDestroy(self, graph):
        self._destroy(graph, Capture)

    def graphExecDestroy(self, graphExec):
        self._destroy(graphExec, Executable)

    def streamSynchronize(self, stream):
        stream = self._look_up(stream, Stream)
        if stream.capture:
            stream.capture.refuse("a stream cannot be waited for while it is capturing")
        self._unsafe("streamSynchronize")
        self._finish(stream.queue.last)

    def streamWaitEvent(self, stream, event, flags=0):
        event, stream = self._look_up(event, Event), self._look_up(stream, Stream)
        capture = stream.live_capture()
        if not event.capture:
            if event.task and capture:
                capture.refuse("a capture cannot wait for work outside it", CAPTURE_ISOLATION)
            if event.task:
                stream.queue.add(event.task.finish)
            return
        _require(event.capture in self._captures, "the event is of a capture that has ended")
        if not capture:  # the stream joins that capture
            stream.capture = event.capture
            event.capture.streams.append(stream)
        elif capture is not event.capture:
            capture.refuse("two captures cannot merge", CAPTURE_MERGE)
        stream.follows |= event.follows

    def eventRecord(self, event, stream):
        event, stream = self._look_up(event, Event), self._look_up(stream, Stream)
        _require(event.gpu is stream.gpu, "the event is another device's", INVALID_HANDLE)
        event.capture, event.follows = stream.live_capture(), stream.follows
        event.task = None if event.capture else stream.queue.add()

    def eventQuery(self, event):
        self._look_up(event, Event)
        try:
            task = self._queried(event, "eventQuery")
            return 0 if not task or task.poll() else NOT_READY
        except CUDARuntimeError as error:
            return error.status
        except Fault:
            return ILLEGAL_ADDRESS

    def eventSynchronize(self, event):
        self._finish(self._queried(event, "eventSynchronize"))

    def eventElapsedTime(self, start, end):
        start, end = self._look_up(start, Event), self._look_up(end, Event)
        _require(start.is_timed and end.is_timed, "an event has no timing", INVALID_HANDLE)
        comparable = start.task and end.task and start.gpu is end.gpu
        _require(comparable, "the events are unrecorded, or of two devices", INVALID_HANDLE)
        _require(start.task.ended and end.task.ended, "device not ready", NOT_READY)
        return 1000 * (end.task.ended - start.task.ended)


@dataclass
class Driver:
    """`cupy.cuda.driver`."""

    _runtime: Runtime

    CUDADriverError = CUDADriverError
    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
    CU_FUNC_ATTRIBUTE_NUM_REGS = 4
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

    def ctxGetCurrent(self):
        _require(not self._runtime.is_hip, "CuPy has no contexts on ROCm", error=CUDADriverError)
        return self._runtime._context

    def ctxSetCurrent(self, ctx):
        known = not ctx or ctx - FIRST_CONTEXT in self._runtime._started
        _require(known and not self._runtime.is_hip, "invalid context", error=CUDADriverError)
        self._runtime._thread.context = ctx

    def funcGetAttribute(self, attribute, f):
        function = self._runtime._look_up(f, Function)
        return {
            self.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: function._max_threads,
            self.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: function._kernel.static_shared_bytes,
            self.CU_FUNC_ATTRIBUTE_NUM_REGS: function._registers,
        }[attribute]

    def launchKernel(
        self, f, grid_dim_x, grid_dim_y, grid_dim_z, block_dim_x, block_dim_y, block_dim_z,
        shared_mem_bytes, stream, kernel_params, extra,
    ):  # fmt: skip
        grid, block = (grid_dim_x, grid_dim_y, grid_dim_z), (block_dim_x, block_dim_y, block_dim_z)
        _require(min(grid + block) > 0 and not extra, "an empty launch", error=CUDADriverError)
        function, stream = self._runtime._look_up(f, Function), self._runtime._look_up(
            stream, Stream
        )
        function._launch(grid, block, kernel_params, shared_mem_bytes, stream)

    def funcSetAttribute(self, f, attribute, value):
        require = functools.partial(_require, error=CUDADriverError)
        require(not self._runtime.is_hip, "CuPy cannot set a kernel's attributes on ROCm")
        require(attribute == self.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "read only")
        function = self._runtime._look_up(f, Function)
        total = function._kernel.static_shared_bytes + value
        require(total <= NVIDIA["sharedMemPerBlockOptin"], "more shared memory than the GPU has")
        function._max_dynamic_shared = value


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

    def check_plan(self, plan) -> None:
        """No vendor does this: a GPU would misread the arguments."""
        planned = ["*" if p.part == "pointer" else p.type.dtype for p in plan.parameters]
        if len(planned) - 1 in plan.shared_lengths():  # only the driver needs it
            planned.pop()
        declared = [
            kind if kind == "*" else np.dtype(_DTYPES.get(kind, f"{kind}{size}"))
            for kind, size in self._kernel.parameters
        ]
        for k, (given, taken) in enumerate(zip(planned, declared, strict=False)):
            if str(given).startswith("float8") and str(taken) in ("int8", "uint8"):
                planned[k] = taken  # a struct of one byte, which has no sign
        if list(map(str, planned)) != list(map(str, declared)):
            raise TypeError(f"the plan's arguments are {planned}, and the text's {declared}")

    def _launch(self, grid, block, table: int, shared_mem: int, stream: Stream) -> None:
        self._check(grid, block, shared_mem, stream)
        values, mapped, strays = self._read(table)

        def work(mapped=mapped):
            if strays:
                raise Fault(f"{self._kernel.entry}: {FAULTS[1]} ({strays[0]})")
            self._kernel.run(values, grid, block, shared_mem, self._gpu.lanes)

        stream.add(work)

    def _check(self, grid, block, shared_mem, stream) -> None:
        require = functools.partial(_require, error=CUDADriverError)
        runtime, described = self._runtime, self._runtime._described
        on_one_device = self._gpu is runtime._gpu is stream.gpu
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

    def _read(self, table: int):
        """The bytes of each argument, the memory they point into, and pointers that are bad."""
        parameters, values, mapped, strays = self._kernel.parameters, [], [], []
        addresses = (ctypes.c_void_p * len(parameters)).from_address(table)
        for number, (address, (kind, size)) in enumerate(zip(addresses, parameters, strict=True)):
            values.append(ctypes.string_at(address, 8 if kind == "*" else size))
            if kind == "*" and (pointer := int.from_bytes(values[-1], "little")):
                mapped.append(self._gpu.find(pointer, 0))
                if mapped[-1] is None or pointer % size:
                    strays.append(f"argument {number} is misaligned, or not this device's memory")
        return values, mapped, strays


def stand_in(gpus: list[Gpu], is_hip: bool) -> SimpleNamespace:
    """What a driver takes in place of the `cupy` module."""
    runtime = Runtime(gpus, is_hip)
    module = functools.partial(Module, runtime)
    return SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime, driver=Driver(runtime), Module=module)
    )
