"""The part of pyobjc's `Metal` and `objc` that the Metal driver calls, over emulated GPUs.

What Metal's validation layer would abort the process for raises `Misuse`.
"""

import contextlib
import math
import threading
from types import SimpleNamespace
from typing import NamedTuple

from polykern.runtime.devices.metal.queue import Binding
from tests.emulators.compiling import build
from tests.emulators.hardware import LOCK, Fault, Gpu, Pages, Queue, Task
from tests.emulators.languages import Rejected
from tests.emulators.loading import Kernel

CONSTANTS = {
    "MTLCommandBufferStatusCommitted": 2,
    "MTLCommandBufferStatusCompleted": 4,
    "MTLCommandBufferStatusError": 5,
    "MTLGPUFamilyApple7": 1007,
    "MTLLanguageVersion3_0": 0x30000,
    "MTLLanguageVersion3_1": 0x30001,
    "MTLLanguageVersion3_2": 0x30002,
    "MTLMathFloatingPointFunctionsFast": 0,
    "MTLMathFloatingPointFunctionsPrecise": 1,
    "MTLMathModeFast": 2,
    "MTLMathModeRelaxed": 1,
    "MTLMathModeSafe": 0,
    "MTLResourceStorageModeShared": 0,
}
BUFFER_SLOTS, INLINE_BYTES, THREADGROUP_BYTES = 31, 4096, 32 * 1024

_thread = threading.local()
_binaries: dict[tuple[str, str], bytes] = {}


class Misuse(Exception):
    pass


def _require(condition, reason: str) -> None:
    if not condition:
        raise Misuse(reason)


def precompile(texts, language: str = "metal") -> None:
    """Apple's compiler takes one text at a time. This builds many, for it to find."""
    new = [text for text in texts if (language, text) not in _binaries]
    for text, binary in zip(new, build(language, new), strict=True):
        _binaries[language, text] = binary


@contextlib.contextmanager
def autorelease_pool():
    _thread.pools = getattr(_thread, "pools", 0) + 1
    try:
        yield
    finally:
        _thread.pools -= 1


def _autoreleased(thing):
    _require(getattr(_thread, "pools", 0), f"a {type(thing).__name__} leaks: there is no pool")
    return thing


class MTLSize(NamedTuple):
    width: int
    height: int
    depth: int


class NSError(NamedTuple):
    reason: str

    def localizedDescription(self):
        return self.reason


class OldCompileOptions:
    """Before macOS 15."""

    def __init__(self) -> None:
        self.version, self.mode, self.fast_functions = None, "Fast", True

    @classmethod
    def new(cls):
        return cls()

    def setLanguageVersion_(self, version):
        self.version = version

    def setFastMathEnabled_(self, enabled):
        self.mode, self.fast_functions = "Fast" if enabled else "Safe", enabled


class CompileOptions(OldCompileOptions):
    def setMathMode_(self, mode):
        modes = ("Safe", "Relaxed", "Fast")
        (self.mode,) = (name for name in modes if CONSTANTS[f"MTLMathMode{name}"] == mode)

    def setMathFloatingPointFunctions_(self, kind):
        self.fast_functions = kind != CONSTANTS["MTLMathFloatingPointFunctionsPrecise"]


class Device:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.thread_limit = 1024  # of a pipeline; on a GPU it falls as registers rise
        self.apple_silicon = True
        self.language = "metal"  # or "optimised metal"
        self.last_options = None

    def supportsFamily_(self, family):
        _require(family == CONSTANTS["MTLGPUFamilyApple7"], "no other family is emulated")
        return self.apple_silicon

    def name(self):
        return "Emulated Apple GPU"

    def registryID(self):
        return 0x100 + self.gpu.index

    def maxThreadsPerThreadgroup(self):
        return MTLSize(1024, 1024, 1024)

    def maxThreadgroupMemoryLength(self):
        return THREADGROUP_BYTES

    def maxBufferLength(self):
        return 1 << 36

    def newBufferWithLength_options_(self, length, options):
        _require(0 < length <= self.maxBufferLength(), f"a buffer cannot have {length} bytes")
        _require(options == CONSTANTS["MTLResourceStorageModeShared"], "only shared is emulated")
        try:
            return Buffer(self, length)
        except MemoryError:
            return None

    def newLibraryWithSource_options_error_(self, source, options, error):
        self.last_options = options
        try:
            precompile([source], self.language)
        except Rejected as rejection:
            return None, _autoreleased(NSError(str(rejection)))
        return Library(Kernel(_binaries[self.language, source])), None

    def newComputePipelineStateWithFunction_error_(self, function, error):
        _require(function is not None, "computeFunction must not be nil")
        if (used := function.static_shared_bytes) > THREADGROUP_BYTES:
            reason = f"Threadgroup memory size ({used}) exceeds the maximum ({THREADGROUP_BYTES})"
            return None, _autoreleased(NSError(reason))
        return Pipeline(self, function, min(function.bound or 1024, self.thread_limit)), None

    def newCommandQueueWithMaxCommandBufferCount_(self, count):
        return CommandQueue(self, count)

    def newEvent(self):
        return Event(self)


class Buffer:
    def __init__(self, device: Device, length: int) -> None:
        self._device, self._pages = device, device.gpu.allocate(length, self)

    def contents(self):
        return _Contents(self._pages)

    def _part(self, device: Device, offset: int, size: int):
        _require(device is self._device, "the buffer is another device's")
        _require(0 <= offset <= self._pages.bytes.size - size, "past the end of the buffer")
        return self._pages.bytes[offset : offset + size]


class _Contents(NamedTuple):
    """An `objc.varlist`."""

    pages: Pages

    def as_buffer(self, count):
        _require(count <= self.pages.bytes.size, "past the end of the buffer")
        return memoryview(self.pages.bytes[:count])


class Library(NamedTuple):
    kernel: Kernel

    def newFunctionWithName_(self, name):
        return self.kernel if name == self.kernel.entry else None


class Pipeline(NamedTuple):
    device: Device
    kernel: Kernel
    thread_limit: int

    def maxTotalThreadsPerThreadgroup(self):
        return self.thread_limit

    def threadExecutionWidth(self):
        return self.device.gpu.lanes


class Event:
    def __init__(self, device: Device) -> None:
        self._device, self._value = device, 0
        self._signallers: dict[int, CommandBuffer] = {}

    def _signal(self, value: int) -> None:
        self._value = value
        del self._signallers[value]

    def _await(self, value: int) -> None:
        if self._value < value:
            enough = [signalled for signalled in self._signallers if signalled >= value]
            if not enough:
                raise Fault("timed out: nothing signals the event")
            self._signallers[min(enough)].waitUntilCompleted()


class CommandQueue:
    def __init__(self, device: Device, limit: int) -> None:
        self._device, self._limit, self._queue = device, limit, Queue()

    def commandBuffer(self):
        with LOCK:
            while len(self._queue) >= self._limit:
                self._queue.run_next()
        return _autoreleased(CommandBuffer(self._device, self._queue))


class CommandBuffer:
    def __init__(self, device: Device, queue: Queue) -> None:
        self._device, self._queue = device, queue
        self._steps, self._signals = [], []
        self._encoder = self._error = None
        self._task: Task | None = None

    def _check_idle(self) -> None:
        _require(self._encoder is None, "an encoder has not been ended")
        _require(self._task is None, "the command buffer has been committed")

    def computeCommandEncoder(self):
        return _autoreleased(ComputeEncoder(self))

    def blitCommandEncoder(self):
        return _autoreleased(BlitEncoder(self))

    def encodeWaitForEvent_value_(self, event, value):
        self._check_idle()
        _require(event._device is self._device, "the event is another device's")
        self._steps.append(lambda: event._await(value))

    def encodeSignalEvent_value_(self, event, value):
        self._check_idle()
        self._signals.append((event, value))

    def commit(self):
        self._check_idle()
        with LOCK:
            for event, value in self._signals:
                event._signallers[value] = self
            self._task = self._queue.add(self._run)

    def _run(self) -> None:
        steps, self._steps = self._steps, []
        try:
            for step in steps:
                step()
        except Fault as fault:
            self._error = NSError(str(fault))
        for event, value in self._signals:
            event._signal(value)

    def waitUntilCompleted(self):
        _require(self._task, "the command buffer has not been committed")
        self._task.finish()

    def status(self):
        state = "Committed" if not self._task.poll() else "Error" if self._error else "Completed"
        return CONSTANTS[f"MTLCommandBufferStatus{state}"]

    def error(self):
        return self._error

    def GPUEndTime(self):
        return self._task.ended or 0.0


class _Encoder:
    def __init__(self, commands: CommandBuffer) -> None:
        commands._check_idle()
        commands._encoder = self
        self._commands, self._device = commands, commands._device

    def _add(self, step, *retained: Buffer) -> None:
        _require(self._commands._encoder is self, "the encoder has been ended")
        self._commands._steps.append(lambda retained=retained: step())

    def endEncoding(self):
        self._commands._encoder = None


class BlitEncoder(_Encoder):
    def copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
        self, source, source_offset, target, target_offset, size
    ):
        _require(not (source_offset | target_offset | size) % 4, "a copy must be in fours of bytes")
        read = source._part(self._device, source_offset, size)
        written = target._part(self._device, target_offset, size)
        self._add(lambda: written.__setitem__(..., read), source, target)

    def fillBuffer_range_value_(self, buffer, range, value):
        _require(not (range[0] | range[1]) % 4, "a fill must be in fours of bytes")
        written = buffer._part(self._device, *range)
        self._add(lambda: written.fill(value), buffer)


class _Bound(NamedTuple):
    address: int
    size: int
    owner: object


class ComputeEncoder(_Encoder):
    def __init__(self, commands: CommandBuffer) -> None:
        super().__init__(commands)
        self._pipeline: Pipeline | None = None
        self._slots: dict[int, _Bound] = {}
        self._threadgroups: dict[int, Pages] = {}

    def _bind(self, index: int, bound: _Bound) -> None:
        _require(0 <= index < BUFFER_SLOTS, f"there is no buffer {index}")
        self._slots[index] = bound

    def setComputePipelineState_(self, pipeline):
        _require(pipeline.device is self._device, "the pipeline is another device's")
        self._pipeline = pipeline

    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        address = buffer._part(self._device, offset, 1).ctypes.data
        self._bind(index, _Bound(address, buffer._pages.bytes.size - offset, buffer))

    def setBytes_length_atIndex_(self, data, length, index):
        _require(0 < length < INLINE_BYTES, f"setBytes cannot take {length} bytes")
        copy = Pages(length)
        memoryview(copy.bytes)[:] = memoryview(data).cast("B")[:length]
        self._bind(index, _Bound(copy.address, length, copy))

    def setThreadgroupMemoryLength_atIndex_(self, length, index):
        _require(length > 0 and not length % 16, "a threadgroup length must be a multiple of 16")
        self._threadgroups[index] = Pages(length)

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, size):
        _require(self._pipeline, "there is no pipeline")
        kernel, limit = self._pipeline.kernel, self._pipeline.thread_limit
        _require(min(*groups, *size) > 0, "a dispatch cannot be empty")
        _require(math.prod(size) <= limit, f"past {limit} threads a threadgroup")
        _require(max(map(int.__mul__, groups, size)) < 2**32, "2^32 threads in a dimension")
        pointers, owners = [bytes(8)] * len(kernel.parameters), []
        for index, (kind, needed) in enumerate(kernel.parameters):
            if needed:
                _require(index in self._slots, f"buffer {index} is missing")
                address, length, owner = self._slots[index]
                # A binding runs to the end of its buffer, so any two of one buffer overlap.
                _require(owner not in owners, f"buffer {index} aliases another")
                owners.append(owner)
                _require(length >= needed, f"buffer {index} has {length} bytes, not {needed}")
                _require(kind == "&" or not address % needed, f"buffer {index} is misaligned")
                pointers[index] = address.to_bytes(8, "little")
        lanes = self._device.gpu.lanes
        arrays = [self._threadgroups.get(index) for index in range(kernel.threadgroups)]
        _require(all(arrays), "a threadgroup array has no length")
        regions = [(array.address, array.bytes.size) for array in arrays]
        used = kernel.static_shared_bytes + sum(length for _, length in regions)
        _require(used <= THREADGROUP_BYTES, f"{used} bytes of threadgroup memory")
        self._add(
            lambda: kernel.run(pointers, groups, size, lanes=lanes, threadgroups=regions),
            *self._slots.values(),
            *arrays,
        )


def stand_in(gpus: list[Gpu], macos: int = 15) -> Binding:
    devices = [Device(gpu) for gpu in gpus]
    metal = SimpleNamespace(
        **CONSTANTS,
        MTLSize=MTLSize,
        MTLCompileOptions=CompileOptions if macos >= 15 else OldCompileOptions,
        MTLCopyAllDevices=lambda: devices[::-1],  # in no promised order
        MTLCreateSystemDefaultDevice=lambda: devices[0] if devices else None,
    )
    objc = SimpleNamespace(
        __version__="13.1",
        autorelease_pool=autorelease_pool,
        macos_available=lambda major, minor=0, patch=0: (macos, 0, 0) >= (major, minor, patch),
    )
    return Binding(metal, objc)
