"""Finds the optional toolchains: those of `.toolchains/env`, or the machine's own."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

if frameworks := os.environ.get("POLYKERN_FRAMEWORKS"):
    sys.path.append(frameworks)  # last, since it has a NumPy of its own


def _library(variable: str, pattern: str) -> str | None:
    prefix = os.environ.get(variable)
    return next(map(str, sorted(Path(prefix).glob(f"lib*/{pattern}"))), None) if prefix else None


def _module(name: str) -> str | None:
    spec = importlib.util.find_spec(name)
    return spec and spec.origin


def _file(name: str) -> str | None:
    """One that a package has installed."""
    return next((str(path) for root in sys.path if (path := Path(root, name)).exists()), None)


def _opencl() -> str | None:
    drivers = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")).glob("*.icd")
    return _module("pyopencl") if any(drivers) else None


# Each toolchain's program, library or module; None where it is missing.
TOOLCHAINS = {
    "gcc": shutil.which("gcc"),
    "clang": shutil.which("clang-19"),
    "ziglang": _module("ziglang"),
    "nvrtc": _file("cuda/bindings") and _library("CUDA_PATH", "libnvrtc.so*"),
    "cupy": _module("cupy"),
    "cuobjdump": _file("nvidia/cu13/bin/cuobjdump"),
    "nvdisasm": _file("nvidia/cu13/bin/nvdisasm"),
    "cuda-occupancy": _file("nvidia/cu13/include/cuda_occupancy.h"),
    "msgpack": _module("msgpack"),
    "torch": _module("torch"),
    "jax": _module("jax"),
    "hiprtc": _library("ROCM_PATH", "libhiprtc.so*"),
    "icpx": shutil.which("icpx"),
    "opencl": _opencl(),
    "pyobjc": _file("Metal/_metadata.py") or os.environ.get("PYOBJC_METAL_METADATA"),
}
