"""Importing this registers `cuda-emu`, `cuda-ptx`, `hip-emu` and `metal-emu`: two devices of each.

`EMULATORS["cuda-emu"].gpus[0]` has `memory_used`, and a `memory_limit` that a test may set.
A test that uses one is marked as needing its `toolchains`.
"""

from polykern.backend import register_device
from tests.emulators.backends import CudaEmulator, HipEmulator, MetalEmulator, PtxEmulator

EMULATORS = {
    "cuda-emu": CudaEmulator(),
    "cuda-ptx": PtxEmulator(),
    "hip-emu": HipEmulator(),
    "metal-emu": MetalEmulator(),
}

for kind, backend in EMULATORS.items():
    register_device(kind, backend)
