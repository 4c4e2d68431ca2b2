"""Builds handler.c against jaxlib's own header, gives it to XLA, and tells it of kernels."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from polykern.runtime import devices, installation
from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.devices.cpu import loading
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.locks import COMPILING
from polykern.transpiler.checks import Word
from polykern.transpiler.errors import KernelError

jax: Any = sys.modules["jax"]

TARGET = "polykern"

_HOST = -1
_CUDA_CALLS = "cuLaunchKernel cuMemcpyAsync cuMemsetD8Async cuStreamSynchronize cuGetErrorString"

# XLA does not say when it has done with a program, so a kernel that one names stays loaded.
_programs: dict[tuple[int, int], object] = {}  # by its name and its device
_explainers: dict[int, Callable[[Any], None]] = {}


class _Calls(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("run", "explain", *_CUDA_CALLS.split()))


def name_of(launch: Launch) -> int:
    """What a program calls a loaded launch's kernel. It is the same in every process."""
    compilation, program = launch.compilation, launch.program()
    identity = compilation.key or id(program), compilation.manifest, launch.call.function.__name__
    name = int(digest(*identity)[:15], 16)
    if launch.device is devices.CPU:
        device, address = _HOST, program.address
    else:
        place: Any = launch.device._context.properties.dlpack_device
        device, address = place[1], program.function.ptr
    with COMPILING:
        if (name, device) not in _programs:
            _explainers[name] = launch.explainer()
            if not _add_kernel()(name, device, address):
                raise MemoryError
            _programs[name, device] = program
    return name


def register(platform: str) -> None:
    """For "cpu" or "cuda"."""
    with COMPILING:
        _register(platform)


@functools.cache
def _register(platform: str) -> None:
    library = _library()
    if platform == "cuda":
        connect(_cuda_library())
    handler = jax.ffi.pycapsule(library[f"polykern_on_{platform}"])
    jax.ffi.register_ffi_target(TARGET, handler, platform="CUDA" if platform == "cuda" else "cpu")


def _cuda_library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def connect(cuda: Any) -> None:
    """Has the handler call this library's functions for those of CUDA's driver."""
    calls = _Calls.in_dll(_library(), "polykern_calls")
    for name in _CUDA_CALLS.split():
        setattr(calls, name, ctypes.cast(getattr(cuda, name), ctypes.c_void_p))


@functools.cache
def _library() -> ctypes.CDLL:
    driver: Any = devices.CPU._context.driver
    text, headers = installation.read_text(__name__, "handler.c"), jax.ffi.include_dir()
    options = "-O1", f"-DFAULT_WORDS={Word.END}"
    header = Path(headers, "xla/ffi/api/c_api.h").read_bytes()
    key = digest(driver.compiler.identity, text, options, header)
    if binary := dict(cache.read(key)).get(TARGET):
        cache.mark_used(key, TARGET)
    else:
        binary = driver.compiler.build(text, [*options, f"-I{headers}"])
        cache.write(key, TARGET, binary)
    library = loading.load(binary)
    calls = _Calls.in_dll(library, "polykern_calls")
    calls.run, calls.explain = driver.launcher.unattended, ctypes.cast(_EXPLAIN, ctypes.c_void_p)
    return library


def _add_kernel() -> Callable[[int, int, int], int]:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int64, ctypes.c_int, ctypes.c_void_p)
    return prototype(("polykern_add_kernel", _library()))


def _explain(kernel: int, words: int, message: int, room: int) -> None:
    """The only Python that XLA's threads run, and only after a fault."""
    try:
        _explainers[kernel](np.frombuffer(ctypes.string_at(words, 4 * Word.END), np.uint32))
    except KernelError as fault:
        text = str(fault).encode()[: room - 1].decode(errors="ignore").encode() + b"\0"
        ctypes.memmove(message, text, len(text))


_EXPLAIN = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_size_t] * 3)(_explain)
