"""Apple's Metal, through pyobjc."""

from __future__ import annotations

import importlib
import importlib.metadata
import re
import sys
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime.compile.rejection import rejected
from polykern.runtime.devices.contract import (
    CONTRACT_VERSION,
    Address,
    Bytes,
    Compiler,
    Dimensions,
    Properties,
)
from polykern.runtime.devices.metal.queue import BLIT, COMPUTE, Binding, Queue, Submission
from polykern.targets.emitted import Emitted, LaunchPlan
from polykern.transpiler.errors import DeviceError
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.shared_arrays import room

_ADVICE = "run `pip install 'polykern[metal]'`"
_INLINE_BYTES = 4096  # setBytes takes less than this
_BLIT_ALIGNMENT = 4  # on macOS, of a copy's offsets and size
_MAX_ITEMS = (1 << 32) - 1  # ids have 32 bits
_MACOS = {"3.1": 14, "3.2": 15}  # the first with each version of the language
_NEEDED = re.compile(r"(?://.*\n)*?// Needs Metal (3\.[12])\.\n")  # in a text's header
_PYOBJC = (13, 1)  # an older one retains each new object once too often
_PROBE = "kernel void probe() {}"


class MetalCompiler:
    """Apple's run-time compiler. It gives no file to keep, so a binary is text that it accepts."""

    identity = "Metal source"

    def __init__(self, binding: Binding, device: Any) -> None:
        self._binding, self._device = binding, device

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        for source in sources:
            _library(self._binding, self._device, source.text, source.plan.fast_math)
        return [source.text.encode() for source in sources]


def _library(binding: Binding, device: Any, text: str, fast_math: bool) -> Any:
    metal, objc = binding
    if (needed := _NEEDED.match(text)) and not objc.macos_available(_MACOS[needed[1]]):
        raise DeviceError(
            f"this kernel needs Metal {needed[1]} (bfloat16 came in 3.1, and pk.fence in 3.2): "
            f"update to macOS {_MACOS[needed[1]]} or later"
        )
    apple_silicon = device.supportsFamily_(metal.MTLGPUFamilyApple7)
    if needed and needed[1] == "3.2" and not apple_silicon:
        raise DeviceError(f"pk.fence needs Apple silicon, and this GPU is {device.name()}")
    with objc.autorelease_pool():
        options = metal.MTLCompileOptions.new()
        # The default language follows the SDK that built Python. The default mode, fast, assumes
        # that nothing is infinite or NaN; the relaxed one does not, but only Apple silicon has it.
        if objc.macos_available(15):
            options.setLanguageVersion_(metal.MTLLanguageVersion3_2)
            relaxed = fast_math and apple_silicon
            options.setMathMode_(metal.MTLMathModeRelaxed if relaxed else metal.MTLMathModeSafe)
            options.setMathFloatingPointFunctions_(
                metal.MTLMathFloatingPointFunctionsFast
                if relaxed
                else metal.MTLMathFloatingPointFunctionsPrecise
            )
        else:
            options.setLanguageVersion_(
                metal.MTLLanguageVersion3_1
                if objc.macos_available(14)
                else metal.MTLLanguageVersion3_0
            )
            options.setFastMathEnabled_(False)
        library, error = device.newLibraryWithSource_options_error_(text, options, None)
        if library is None:  # warnings, too, come as an error
            log = str(error.localizedDescription())
            raise rejected("Metal's compiler", "kernel.metal", text, log)
        return library


class MetalDriver:
    """Buffers are shared with the host, whose copies wait for their stream and then are made."""

    target = "metal"

    def __init__(self, compiler: Compiler, binding: Binding, device: Any) -> None:
        self.compiler = compiler
        self._binding, self._device = binding, device
        self._pool = binding.objc.autorelease_pool
        with self._pool():
            self._name = str(device.name())
            shape = device.maxThreadsPerThreadgroup()
            lacking = {Scalar.FLOAT64, Scalar.COMPLEX128}
            if not binding.objc.macos_available(_MACOS["3.1"]):
                lacking.add(Scalar.BFLOAT16)
            self.properties = Properties(
                description=self._name,
                max_group_size=shape.width,
                max_group_shape=(shape.width, shape.height, shape.depth),
                max_groups=(_MAX_ITEMS, _MAX_ITEMS, _MAX_ITEMS),
                max_items=_MAX_ITEMS,
                # Only a pipeline tells it.
                subgroup_size=self._pipeline(_PROBE, "probe", False).threadExecutionWidth(),
                shared_bytes=device.maxThreadgroupMemoryLength(),
                argument_bytes=1 << 15,  # padded, within the smallest constant buffer: 64 KB
                dtypes=frozenset(s.value for s in Scalar if s not in lacking),
                subnormals=False,
            )

    def load(self, binary: bytes, plan: LaunchPlan) -> _Program:
        with self._pool():
            pipeline = self._pipeline(binary.decode(), plan.entry, plan.fast_math)
            limit = pipeline.maxTotalThreadsPerThreadgroup()
            width = pipeline.threadExecutionWidth()
        lengths = plan.shared_lengths()
        passed = (p for k, p in enumerate(plan.parameters) if k not in lengths)
        fields = [("", p.type.dtype) for p in passed if p.part != "pointer"]
        return _Program(self, pipeline, np.dtype(fields, align=True), lengths, limit, width)

    def allocate(self, size: int) -> Any:
        buffer = None
        with self._pool():
            if size <= self._device.maxBufferLength():
                shared = self._binding.metal.MTLResourceStorageModeShared
                buffer = self._device.newBufferWithLength_options_(size, shared)
        if buffer is None:
            raise MemoryError
        return buffer

    def allocate_pinned(self, size: int) -> Bytes:
        return np.empty(size, np.uint8)  # any host memory copies as quickly

    def upload(self, target: Address, source: Bytes, stream: Queue) -> None:
        stream.finish()
        _view(target, source.size)[:] = source

    def download(self, target: Bytes, source: Address, stream: Queue) -> None:
        stream.finish()
        target[:] = _view(source, target.size)

    def copy(self, target: Address, source: Address, size: int, stream: Queue) -> None:
        if any(number % _BLIT_ALIGNMENT for number in (target.offset, source.offset, size)):
            self.upload(target, _view(source, size), stream)
            return
        with stream.encoding(BLIT) as blit:
            blit.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(
                source.buffer, source.offset, target.buffer, target.offset, size
            )

    def create_stream(self, priority: int) -> Queue:
        return Queue(self._binding, self._device, self.allocate(4))  # Metal has no priorities

    def synchronize(self, stream: Queue) -> None:
        stream.finish()

    def record(self, stream: Queue) -> Submission:
        return stream.record()

    def wait(self, stream: Queue, event: Submission) -> None:
        stream.wait(event)

    def has_happened(self, event: Submission) -> bool:
        return event.queue.has_finished(event)

    def wait_for(self, event: Submission) -> None:
        event.queue.finish(event)

    def elapsed(self, start: Submission, end: Submission) -> float:
        self.wait_for(start)
        self.wait_for(end)
        return end.time - start.time

    def capture(self, work: Callable[[Queue], None]) -> Callable[[Queue], None]:
        return lambda stream: stream.in_one_buffer(work)

    def _pipeline(self, text: str, entry: str, fast_math: bool) -> Any:
        function = _library(self._binding, self._device, text, fast_math).newFunctionWithName_(
            entry
        )
        pipeline, error = self._device.newComputePipelineStateWithFunction_error_(function, None)
        if pipeline is None:
            raise DeviceError(f"{self._name} cannot run {entry}: {error.localizedDescription()}")
        return pipeline


def _view(address: Address, size: int) -> Bytes:
    contents = address.buffer.contents().as_buffer(address.offset + size)
    return np.frombuffer(contents, np.uint8)[address.offset :]


class _Program(NamedTuple):
    driver: MetalDriver
    pipeline: Any
    struct: np.dtype[np.void]  # of the scalars, with C's padding
    shared_lengths: dict[int, int]
    max_group_size: int
    preferred_multiple: int

    def launch(
        self,
        arguments: Sequence[Address | np.generic],
        groups: Dimensions,
        group_size: Dimensions,
        stream: Queue,
    ) -> None:
        shared = [room(int(arguments[k]) * size) for k, size in self.shared_lengths.items()]  # type: ignore[arg-type]
        if shared:
            arguments = [each for k, each in enumerate(arguments) if k not in self.shared_lengths]
        addresses = [argument for argument in arguments if isinstance(argument, Address)]
        scalars = tuple(argument for argument in arguments if not isinstance(argument, Address))
        packed = np.array([scalars], self.struct).tobytes() if scalars else b""
        if len(packed) >= _INLINE_BYTES:
            addresses.append(Address(self.driver.allocate(len(packed))))
            _view(addresses[-1], len(packed))[:] = np.frombuffer(packed, np.uint8)
            packed = b""
        size = self.driver._binding.metal.MTLSize
        with stream.encoding(COMPUTE) as encoder:
            encoder.setComputePipelineState_(self.pipeline)
            for index, (buffer, offset) in enumerate(addresses):
                encoder.setBuffer_offset_atIndex_(buffer, offset, index)  # which retains it
            if packed:
                encoder.setBytes_length_atIndex_(packed, len(packed), len(addresses))
            for index, length in enumerate(shared):
                encoder.setThreadgroupMemoryLength_atIndex_(length, index)
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(size(*groups), size(*group_size))


class MetalBackend:
    contract_version = CONTRACT_VERSION

    def binding(self) -> Binding:
        if sys.platform != "darwin":
            raise DeviceError(f"Metal needs macOS: there, {_ADVICE}")
        return _import_binding()

    def count(self) -> int:
        return len(self.devices())

    def open(self, index: int) -> MetalDriver:
        binding, device = self.binding(), self.devices()[index]
        return MetalDriver(MetalCompiler(binding, device), binding, device)

    def devices(self) -> list[Any]:
        """The system's default comes first."""
        metal, objc = self.binding()
        _check_pyobjc(objc)
        if not objc.macos_available(13):
            raise DeviceError("Metal 3 needs macOS 13 or later: update macOS")
        with objc.autorelease_pool():
            devices = list(metal.MTLCopyAllDevices() or ())
            if not devices:
                raise DeviceError("Metal finds no GPU: a virtual machine or a sandbox may hide it")
            default = metal.MTLCreateSystemDefaultDevice()
            first = None if default is None else default.registryID()
            return sorted(devices, key=lambda d: (d.registryID() != first, d.registryID()))


def _check_pyobjc(objc: Any) -> None:
    """Its Metal package may be older than its core, and only its metadata has that version."""
    packages = importlib.metadata.distributions(name="pyobjc-framework-Metal")
    for version in (objc.__version__, *(package.version for package in islice(packages, 1))):
        if tuple(map(int, re.findall(r"\d+", version))) < _PYOBJC:
            wanted = ".".join(map(str, _PYOBJC))
            raise DeviceError(
                f"pyobjc {version} never frees a Metal buffer: "
                f"run `pip install 'pyobjc-framework-Metal>={wanted}'`"
            )


def _import_binding() -> Binding:
    try:
        return Binding(*map(importlib.import_module, ("Metal", "objc")))
    except ImportError as error:
        raise DeviceError(f"pyobjc's Metal does not load ({error}): {_ADVICE}") from error


BACKEND = MetalBackend()
