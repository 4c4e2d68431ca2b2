"""Importing this registers `cuda-emu`, `hip-emu` and `metal-emu`, with two devices each.

`EMULATORS["cuda-emu"].gpus[0]` has `memory_used`, and a `memory_limit` that a test may set.
A test that uses them is marked `needs("clang")`.
"""

from polykern.backend import register_device
from tests.emulators.backends import CudaEmulator, HipEmulator, MetalEmulator

EMULATORS = {"cuda-emu": CudaEmulator(), "hip-emu": HipEmulator(), "metal-emu": MetalEmulator()}

for kind, backend in EMULATORS.items():
    register_device(kind, backend)
