"""hiprtc, through ctypes. It needs neither a GPU nor a driver."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from polykern.runtime.compile.rejection import RejectedError, rejected
from polykern.runtime.devices.hip.comgr import Comgr
from polykern.runtime.devices.opencl.installed import linking_mode
from polykern.targets.emitted import Emitted
from polykern.targets.hip.flags import hip_flags
from polykern.transpiler.errors import DeviceError, UnsupportedError

_ADVICE = "install ROCm's HIP runtime, and set ROCM_PATH if it is not in /opt/rocm"
_USUAL_FOLDERS = ("/opt/rocm/lib", f"{sys.prefix}/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu")
_TOO_MUCH_SHARED = re.compile(r"local memory \((\d+)\) exceeds limit \((\d+)\)")


class Built(NamedTuple):
    code: bytes
    log: str


class Hiprtc:
    def __init__(self, architecture: str) -> None:
        paths = _find_libraries()
        try:
            self._library, comgr = (ctypes.CDLL(str(path), linking_mode()) for path in paths)
        except OSError as error:
            raise DeviceError(f"hiprtc does not load ({error}): {_ADVICE}") from error
        self._library.hiprtcGetErrorString.restype = ctypes.c_char_p
        self.comgr = Comgr(comgr, architecture)  # first, as hiprtc crashes on an unknown one
        self.architecture = architecture
        # hiprtcVersion does not follow ROCm's releases.
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        self.identity = f"hiprtc {stamps} {architecture}"

    def compile(self, sources: Sequence[Emitted]) -> list[bytes]:
        return [self.build_kernel(source).code for source in sources]

    def build_kernel(self, source: Emitted) -> Built:
        """With the flags that its options need."""
        try:
            return self.build(source.text, hip_flags(source.plan))
        except RejectedError as error:
            if not (excess := _TOO_MUCH_SHARED.search(error.log)):
                raise
            shutil.rmtree(error.folder)
            raise UnsupportedError(
                f"{self.architecture} has {int(excess[2]):,} bytes of shared memory for a group, "
                f"and this kernel takes {int(excess[1]):,}",
                hint="use smaller shared arrays, or compile for a GPU with more, such as gfx950",
            ) from None

    def build(self, text: str, flags: Sequence[str] = ()) -> Built:
        options = [f"--offload-arch={self.architecture}", "-std=c++17", "-O3", *flags]
        built = self._attempt(text, options)
        if built.code:
            return built
        trivial = self._attempt("__global__ void nothing() {}", options)
        if trivial.code:
            raise rejected("hiprtc", "kernel.hip", text, built.log)
        raise DeviceError(f"hiprtc cannot compile for {self.architecture!r}: {trivial.log}")

    def _attempt(self, text: str, options: Sequence[str]) -> Built:
        """After a failure, there is only a log."""
        program = ctypes.c_void_p()
        handle = ctypes.byref(program)
        self._call("CreateProgram", handle, text.encode(), b"kernel.hip", 0, None, None)
        try:
            encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
            status = self._library.hiprtcCompileProgram(program, len(options), encoded)
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                return Built(b"", log + self._reason(status))
            return Built(self._output(program, "Code"), log)
        finally:
            self._call("DestroyProgram", handle)

    def _output(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"Get{name}Size", program, ctypes.byref(size))
        output = ctypes.create_string_buffer(size.value + 1)
        self._call(f"Get{name}", program, output)
        return output.raw[: size.value]

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, f"hiprtc{name}")(*arguments):
            raise DeviceError(f"hiprtc{name} failed: {self._reason(status)}")

    def _reason(self, status: int) -> str:
        return str(self._library.hiprtcGetErrorString(status).decode())


def _find_libraries() -> list[Path]:
    """hiprtc, and the code object manager that it compiles with, from one installation."""
    chosen = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME")
    folders = [f"{chosen}/lib", f"{chosen}/lib64"] if chosen else _USUAL_FOLDERS
    for folder in folders:
        found = [sorted(Path(folder).glob(f"lib{name}.so*")) for name in ("hiprtc", "amd_comgr")]
        if all(found):
            return [paths[0].resolve() for paths in found]
    raise DeviceError(f"there is no hiprtc in {', '.join(folders)}: {_ADVICE}")
