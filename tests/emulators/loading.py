"""Loads what `compiling` compiled, and runs it on the engine."""

import ctypes
import json
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.emulators.compiling import link
from tests.emulators.hardware import LOCK, POISON, Fault
from tests.emulators.languages import NATIVE

MAX_PARAMETERS = 1 << 15
FAULTS = {  # engine.c's outcomes
    1: "an illegal memory access was encountered",
    2: "the kernel trapped",
    3: "the work-items of a group did not all reach the same barrier",
    4: "the lanes of a mask did not all reach the same subgroup operation with that mask",
    5: "a lane is not in its own mask",
    6: "an operand that must be uniform differs among the lanes",
    7: "a misaligned address was accessed",
}


class Parameter(NamedTuple):
    kind: str  # NumPy's letter, "*" for a pointer or "&" for a reference
    size: int  # of the value, or the alignment of what it points at


@cache
def _engine() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(shutil.copy(NATIVE / "engine.c", folder))
        return ctypes.CDLL(str(link(source, "-O1")), ctypes.RTLD_GLOBAL)


@cache
def _library(image: bytes) -> ctypes.CDLL:
    _engine()
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        library = ctypes.CDLL(file.name)
    library.emulator_find_anchor.restype = ctypes.c_size_t
    return library


class Kernel:
    def __init__(self, binary: bytes) -> None:
        line, _, image = binary.partition(b"\n")
        header = json.loads(line)
        with LOCK:
            self._library = _library(image)
        self._call = self._library[header["tag"] + "call"]
        self._shared, self._dynamic_shared = header["shared"], header["dynamic_shared"]
        self.threadgroups = header.get("threadgroups", 0)
        self.entry, self.bound = header["entry"], header["bound"]
        self.static_shared_bytes = sum(size for _, size in self._shared)
        self.has_dynamic_shared = self._dynamic_shared is not None
        out = (ctypes.c_int * (2 * MAX_PARAMETERS))()
        count = self._library[header["tag"] + "describe"](out)
        self.parameters = [Parameter(chr(out[2 * k]), out[2 * k + 1]) for k in range(count)]

    def run(
        self,
        arguments: Sequence[bytes],
        groups,
        group_size,
        dynamic_shared_bytes=0,
        lanes=32,
        threadgroups=(),
    ) -> None:
        """The caller holds `LOCK`, and has checked the launch. `threadgroups` has the address and
        the size of each of Metal's arrays that a launch sizes."""
        addresses = (address.to_bytes(8, "little") for address, _ in threadgroups)
        values = [ctypes.create_string_buffer(each, 32) for each in (*arguments, *addresses)]
        shared = list(self._shared)
        if self.has_dynamic_shared:
            if not dynamic_shared_bytes:
                raise Fault(f"{self.entry}: {FAULTS[1]} (it was given no dynamic shared memory)")
            shared.append((self._dynamic_shared, dynamic_shared_bytes))
        anchor = self._library.emulator_find_anchor()
        regions = [word for offset, size in shared for word in (anchor + offset, size)]
        regions += [word for region in threadgroups for word in region]
        outcome = _engine().emulator_run(
            self._call,
            (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)),
            (ctypes.c_uint * 3)(*groups),
            (ctypes.c_uint * 3)(*group_size),
            (ctypes.c_size_t * len(regions))(*regions),
            len(regions) // 2,
            POISON,
            lanes,
        )
        if outcome:
            raise Fault(f"{self.entry}: {FAULTS[outcome]}")
