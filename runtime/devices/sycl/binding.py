"""DPC++'s run-time library, through the C functions of devices.cpp and queues.cpp."""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from polykern.runtime.compile import cache
from polykern.runtime.compile.fingerprints import digest
from polykern.runtime.devices.opencl import installed
from polykern.runtime.devices.sycl.icpx import ADVICE, HERE, Icpx, stored_or_built
from polykern.transpiler.errors import DeviceError

_Word = ctypes.c_uint64


class Description(ctypes.Structure):
    _fields_ = (
        ("device", _Word),
        *((name, ctypes.c_char * 256) for name in ("name", "platform")),
        *((name, _Word) for name in ("is_gpu", "is_opencl", "has_usm")),
        *((name, _Word) for name in ("has_float16", "has_float64", "has_atomic64")),
        *((name, _Word) for name in ("has_subnormals", "has_fences", "max_group_size")),
        *((name, _Word * 3) for name in ("max_group_shape", "max_groups")),
        *((name, _Word) for name in ("subgroup_size", "shared_bytes", "argument_bytes")),
        *((name, _Word) for name in ("max_allocation", "compute_units")),
    )

    def __str__(self) -> str:
        name, platform = (t.decode(errors="replace").strip() for t in (self.name, self.platform))
        return f"{name} ({platform})"


class Binding:
    """One library of C functions, built into the cache when one of them is first called."""

    def __init__(self, icpx: Icpx, text: str, subject: str) -> None:
        self._icpx, self._text, self._subject = icpx, text, subject
        self._library: ctypes.CDLL | None = None
        self._lock = threading.Lock()

    @staticmethod
    def for_devices(icpx: Icpx) -> Binding:
        return Binding(icpx, _read("boundary.hpp", "devices.cpp"), "a list of SYCL's devices")

    @staticmethod
    def for_queues(icpx: Icpx) -> Binding:
        text = "#include <sycl/queue.hpp>\n" + _read("boundary.hpp", "entry.hpp", "queues.cpp")
        return Binding(icpx, text, "SYCL's queues")

    def prepare(self) -> ctypes.CDLL:
        with self._lock:
            if self._library is None:
                # With no device code, it needs no `-fsycl`, which would compile it twice.
                options = ["-O1", "-isystem", str(self._icpx.prefix / "include"), "-lsycl"]
                binary = stored_or_built(
                    digest(self._icpx.identity, self._text, options),
                    lambda: self._icpx.build(self._text, options, self._subject),
                )
                self._library = load(binary)
            return self._library

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._library or self.prepare(), name)
        function.restype = ctypes.c_char_p
        message = function(*(_Word(a) if isinstance(a, int) else a for a in arguments))
        if message is not None:
            raise DeviceError(f"SYCL: {message.decode(errors='replace')}")

    def ask(self, name: str, *arguments: Any) -> int:
        """What the function writes through its last parameter."""
        answer = _Word()
        self.call(name, *arguments, ctypes.byref(answer))
        return answer.value


def load(binary: bytes) -> ctypes.CDLL:
    """For good: SYCL keeps pointers into a library that holds kernels."""
    try:
        with cache.scratch_file(binary) as path:
            return installed.load_library(path)
    except OSError as error:
        raise DeviceError(
            f"cannot load what icpx compiled: {error}. If a library is missing, {ADVICE}"
        ) from None


def _read(*names: str) -> str:
    return "\n".join((HERE / name).read_text(encoding="utf-8") for name in names)
