"""The real back ends and drivers, each given an emulator's compiler and binding."""

import contextlib

from polykern.runtime.devices.cuda.backend import CudaBackend, CudaDriver
from polykern.runtime.devices.hip.backend import HipBackend, HipDriver
from polykern.runtime.devices.metal.backend import MetalBackend, MetalCompiler, MetalDriver
from tests.emulators import cupy_stand_in, metal_stand_in
from tests.emulators.compiling import HostCompiler, check_toolchain, version
from tests.emulators.hardware import Gpu
from tests.emulators.languages import Rejected
from tests.emulators.ptx.compiler import PtxCompiler


class _Emulated:
    toolchains = ("clang",)

    def __init__(self, stand_in, lanes: int, **options) -> None:
        self.gpus = [Gpu(0, lanes), Gpu(1, lanes)]
        self._binding = stand_in(self.gpus, **options)

    def binding(self):
        check_toolchain()
        return self._binding


class _CheckingPlans:
    def load(self, binary, plan):
        program = super().load(binary, plan)
        program.function.check_plan(plan)
        return program


class _CudaDriver(_CheckingPlans, CudaDriver):
    pass


class _HipDriver(_CheckingPlans, HipDriver):
    pass


class CudaEmulator(_Emulated, CudaBackend):
    def __init__(self) -> None:
        super().__init__(cupy_stand_in.stand_in, 32, is_hip=False)

    def open(self, index):
        return _CudaDriver(HostCompiler("cuda"), self.binding(), index)


class PtxEmulator(CudaEmulator):
    """A Hopper and a Blackwell GPU, for which NVRTC has different optimisers."""

    toolchains = ("clang", "nvrtc")

    def __init__(self, capabilities=((9, 0), (10, 0))) -> None:
        super().__init__()
        runtime = self._binding.cuda.runtime
        describe = runtime.getDeviceProperties
        versions = [{"major": major, "minor": minor} for major, minor in capabilities]
        runtime.getDeviceProperties = lambda device: describe(device) | versions[device]

    def open(self, index):
        return _CudaDriver(PtxCompiler(self.architecture(index)), self.binding(), index)


class HipEmulator(_Emulated, HipBackend):
    def __init__(self, lanes: int = 64) -> None:
        super().__init__(cupy_stand_in.stand_in, lanes, is_hip=True)

    def open(self, index):
        return _HipDriver(HostCompiler("hip"), self.binding(), index)


class _BatchingMetalCompiler(MetalCompiler):
    @property
    def identity(self):
        return f"metal-emu {version()}"

    def compile(self, sources):
        with contextlib.suppress(Rejected):  # the real compiler will find which, and say so
            metal_stand_in.precompile([source.text for source in sources])
        return super().compile(sources)


class MetalEmulator(_Emulated, MetalBackend):
    def __init__(self, macos: int = 15, lanes: int = 32) -> None:
        super().__init__(metal_stand_in.stand_in, lanes, macos=macos)

    def open(self, index):
        binding, device = self.binding(), self.devices()[index]
        return MetalDriver(_BatchingMetalCompiler(binding, device), binding, device)
