"""Finds the optional toolchains: those of `.toolchains/env`, or the machine's own."""

import importlib.util
import os
import shutil
import subprocess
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


def _sanitizers() -> str | None:
    """gcc prints a path only for a library that it has."""
    if not shutil.which("gcc"):
        return None
    commands = (["gcc", f"-print-file-name=lib{name}san.so"] for name in ("a", "ub", "t"))
    paths = [Path(subprocess.check_output(command, text=True).strip()) for command in commands]
    return str(paths[0]) if all(path.is_absolute() for path in paths) else None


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
    "pyright": _module("pyright"),
    "hiprtc": _library("ROCM_PATH", "libhiprtc.so*"),
    "icpx": shutil.which("icpx"),
    "nvcc": os.environ.get("CUDACXX") or shutil.which("nvcc"),
    "cmake": shutil.which("cmake", path=Path(sys.executable).parent) or shutil.which("cmake"),
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "opencl": _opencl(),
    "sanitizers": _sanitizers(),
    "oclgrind": _module("pyopencl") and shutil.which("oclgrind"),
    "ocloc": shutil.which("ocloc"),
    "pyobjc": _file("Metal/_metadata.py") or os.environ.get("PYOBJC_METAL_METADATA"),
}
