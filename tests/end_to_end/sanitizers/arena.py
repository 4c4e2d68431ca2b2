"""The address sanitizer in a Python process, so that it sees the runtime's own launches, and
unreadable pages for the vector builtins that it does not see into."""

import contextlib
import ctypes
import functools
import itertools
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.lib.array_utils import byte_bounds

CALLS = "--param=asan-instrumentation-with-call-threshold=0"  # they compile sooner than tests
# It goes on after a finding, so that a failure can be shrunk in the same process.
FLAGS = ("-fsanitize=address", "-fsanitize-recover=address", CALLS)
_OPTIONS = "halt_on_error=0 suppress_equal_pcs=0 symbolize=0 detect_leaks=0 print_legend=0"
_OPTIONS += " malloc_context_size=0 quarantine_size_mb=0 poison_heap=0"  # which only slow Python
_GAP = 1 << 14  # bytes between arrays
_FENCE = 1 << 16  # a whole number of pages on any machine


def environment(folder: Path) -> dict[str, str]:
    """What a process must start with. greenlet throws, so the sanitizer must find C++'s library."""
    query = ["gcc", "-print-file-name=libasan.so"]
    library = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    options = f"{_OPTIONS} log_path={folder / 'asan'}"
    return {"LD_PRELOAD": f"{library} libstdc++.so.6", "ASAN_OPTIONS": options}


def spare_compilers() -> None:
    """The sanitizer would only slow the processes that this one starts."""
    if "libasan" in os.getenv("LD_PRELOAD", ""):
        del os.environ["LD_PRELOAD"]


def fencing(at_end: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Makes copies that end where unreadable pages start, or that start where they end. Each call
    reuses the same memory. That stays unreadable, so this is for a process that will soon end."""
    numbers = itertools.count()

    def copy(array: np.ndarray) -> np.ndarray:
        room = _fenced(next(numbers))
        start = (len(room) - array.nbytes) * at_end
        placed = np.ndarray(array.shape, array.dtype, room, start).view(type(array))
        placed[...] = array
        return placed

    return copy


@functools.cache
def _fenced(number: int) -> np.ndarray:
    memory, libc = np.empty(5 * _FENCE, np.uint8), ctypes.CDLL(None, use_errno=True)
    memory = memory[-memory.ctypes.data % _FENCE :]
    for start in (0, 3 * _FENCE):
        if libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(_FENCE), 0):
            raise OSError(ctypes.get_errno(), "mprotect")
    return memory[_FENCE : 3 * _FENCE]


def _log(process: int) -> Path:
    return Path(f"{os.getenv('ASAN_OPTIONS', '').partition('log_path=')[2]}.{process}")


def last_words(process: int) -> str:
    """What the sanitizer said of a process that has crashed."""
    return _log(process).read_text("utf-8")[-3000:] if _log(process).exists() else ""


class Arena:
    """Memory in which each array has a wide margin, so that a small overrun harms nothing."""

    def __init__(self) -> None:
        self._memory, self._used = np.zeros(1 << 20, np.uint8), 0
        self._process, self._read = ctypes.CDLL(None), 0
        self._log = _log(os.getpid())
        self.is_sanitized = hasattr(self._process, "__asan_init")
        if self.is_sanitized:
            spare_compilers()

    def clear(self) -> None:
        self._used = 0

    def copy(self, array: np.ndarray) -> np.ndarray:
        start = self._used = (self._used // _GAP + 2) * _GAP
        self._used += array.nbytes
        placed = np.ndarray(array.shape, array.dtype, self._memory, start)
        placed[...] = array
        return placed

    @contextlib.contextmanager
    def allowing(self, arguments: Sequence) -> Iterator[None]:
        """Inside this, any byte but those that the arrays span is a finding."""
        if not self.is_sanitized:
            yield
            return
        self._mark("poison", *byte_bounds(self._memory))
        for array in arguments:
            if isinstance(array, np.ndarray) and array.size:
                self._mark("unpoison", *byte_bounds(array))
        try:
            yield
        finally:
            self._mark("unpoison", *byte_bounds(self._memory))

    def findings(self) -> str:
        """Those that are new."""
        if not (self.is_sanitized and self._log.exists()):
            return ""
        with self._log.open("rb") as log:
            log.seek(self._read)
            new = log.read()
        self._read += len(new)
        return new[:1500].decode()

    def _mark(self, how: str, low: int, high: int) -> None:
        mark = getattr(self._process, f"__asan_{how}_memory_region")
        mark(ctypes.c_void_p(low), ctypes.c_size_t(high - low))
