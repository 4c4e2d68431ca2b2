"""A Metal emulator that optimises, and so acts on the promise that buffers do not overlap."""

from polykern.runtime.devices.metal.backend import MetalCompiler, MetalDriver
from tests.emulators import metal_stand_in
from tests.emulators.backends import MetalEmulator
from tests.emulators.compiling import version

_LANGUAGE = "optimised metal"


class _Compiler(MetalCompiler):
    @property
    def identity(self):
        return f"{_LANGUAGE} {version()}"

    def compile(self, sources):
        metal_stand_in.precompile([source.text for source in sources], _LANGUAGE)
        return super().compile(sources)


class OptimisingMetalEmulator(MetalEmulator):
    def open(self, index):
        binding, device = self.binding(), self.devices()[index]
        device.language = _LANGUAGE
        return MetalDriver(_Compiler(binding, device), binding, device)
