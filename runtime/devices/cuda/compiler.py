"""NVRTC, through cuda-bindings. It needs neither a GPU nor a driver."""

from __future__ import annotations

import importlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polykern.runtime.compile.rejection import rejected
from polykern.targets.cuda.flags import cuda_flags
from polykern.targets.emitted import Emitted
from polykern.transpiler.errors import DeviceError

ADVICE = "run `pip install 'polykern[cuda]'` (or 'polykern[cuda12]' for CUDA 12)"
USE_CUDA_12 = "uninstall cupy-cuda13x and run `pip install 'polykern[cuda12]'`"

_MISSING_HEADER = re.compile(r'open source file "(cuda_[fb][pf]16\.h|(?:crt/)?mma\.h)"')


class Built(NamedTuple):
    cubin: bytes
    ptx: str
    log: str


class Nvrtc:
    """Compiles to cubins: a driver may be too old for the toolkit's PTX."""

    def __init__(self, architecture: str) -> None:
        try:
            self._nvrtc: Any = importlib.import_module("cuda.bindings.nvrtc")
            self.version: tuple[int, ...] = tuple(self._call("Version"))
        except (ImportError, RuntimeError, OSError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise DeviceError(f"NVRTC does not load ({cause}): {ADVICE}") from error
        self.name = "NVRTC {}.{}".format(*self.version)
        self.architecture = architecture
        self._check_architecture()
        self.identity = f"{self.name} {architecture}"

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        return [self.build_kernel(source).cubin for source in sources]

    def build_kernel(self, source: Emitted, extra: Sequence[str] = ()) -> Built:
        """With the flags that its options need."""
        return self.build(source.text, [*cuda_flags(source.plan), *extra])

    def build(self, text: str, flags: Sequence[str] = ()) -> Built:
        options = [f"--gpu-architecture={self.architecture}", "--std=c++17", *flags]
        if self.version >= (12, 9):
            options.append("--no-cache")  # NVRTC's own cache starts the driver, and keeps no log
        if "#include" in text:
            options += [f"--include-path={folder}" for folder in _header_folders(self.version[0])]
        built = self._attempt(text, options)
        if built.cubin:
            return built
        if missing := _MISSING_HEADER.search(built.log):
            raise DeviceError(
                f"NVRTC does not find CUDA's header {missing[1]}: {ADVICE}, "
                "or set CUDA_PATH to a CUDA toolkit"
            )
        trivial = self._attempt("__global__ void nothing() {}", options)
        if trivial.cubin:
            raise rejected(self.name, "kernel.cu", text, built.log)
        raise DeviceError(f"{self.name} cannot compile for {self.architecture!r}: {trivial.log}")

    def _attempt(self, text: str, options: Sequence[str]) -> Built:
        """After a failure, there is only a log."""
        (program,) = self._call("CreateProgram", text.encode(), b"kernel.cu", 0, [], [])
        try:
            encoded = [option.encode() for option in options]
            (status,) = self._nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
            log = _text(self._output(program, "ProgramLog"))
            if status:
                return Built(b"", "", log + status.name)
            return Built(self._output(program, "CUBIN"), _text(self._output(program, "PTX")), log)
        finally:
            self._call("DestroyProgram", program)

    def _check_architecture(self) -> None:
        (known,) = self._call("GetSupportedArchs")
        found = re.fullmatch(r"sm_([1-9][0-9]{1,2})[af]?", self.architecture)
        if found and int(found[1]) in known:
            return
        message = (
            f"{self.name} cannot compile for {self.architecture!r}: "
            f"its architectures are {', '.join(f'sm_{number}' for number in known)}"
        )
        if found and 50 <= int(found[1]) < min(known):
            message += f"; for older GPUs, {USE_CUDA_12}"
        elif found and int(found[1]) >= 90:
            message += "; newer GPUs need a newer NVRTC"
        raise DeviceError(message)

    def _output(self, program: Any, name: str) -> bytes:
        (size,) = self._call(f"Get{name}Size", program)
        output = bytearray(size)
        self._call(f"Get{name}", program, output)
        return bytes(output)

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._nvrtc, f"nvrtc{name}")(*arguments)
        if status:
            raise DeviceError(f"nvrtc{name} failed: {status.name}")
        return list(results)


def toolkit() -> str:
    return os.environ.get("CUDA_PATH") or os.environ.get("CUDA_HOME") or "/usr/local/cuda"


def _header_folders(major: int) -> list[Path]:
    """Those of NVIDIA's wheels for this version of CUDA, else of a toolkit or a conda prefix."""
    wheels = ["cuda_runtime", "cuda_nvcc"] if major == 12 else [f"cu{major}"]
    folders = [Path(root, "nvidia", name, "include") for root in sys.path for name in wheels]
    for prefix in map(Path, (toolkit(), sys.prefix)):
        folders += [prefix / "include", *sorted(prefix.glob("targets/*/include"))]
    marks = ("cuda_fp16.h", "crt/mma.h")  # which come in different packages
    return [folder for folder in folders if any((folder / mark).exists() for mark in marks)]


def _text(output: bytes) -> str:
    return output.rstrip(b"\0").decode(errors="replace")
