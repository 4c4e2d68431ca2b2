"""Loading a shared library from its bytes."""

from __future__ import annotations

import ctypes
import weakref

from polykern.runtime.compile import cache
from polykern.transpiler.errors import DeviceError

_dlclose = ctypes.CDLL(None).dlclose
_dlclose.argtypes = [ctypes.c_void_p]


def load(binary: bytes) -> ctypes.CDLL:
    """From a copy that is removed at once: damage to a mapped file would crash the process."""
    try:
        with cache.scratch_file(binary) as path:
            return ctypes.CDLL(path)
    except OSError as error:
        raise DeviceError(
            f"cannot load compiled code: {error}. Set POLYKERN_CACHE_DIR to a folder that "
            "you can write to and run programs from"
        ) from None


def unload_with(owner: object, library: ctypes.CDLL) -> None:
    # Not at exit, when a daemon thread may still be running it.
    weakref.finalize(owner, _dlclose, library._handle).atexit = False
