"""An emulated GPU's memory and queues, beneath any vendor's names for them."""

import ctypes
import mmap
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np

POISON = 0x7FF7  # repeated, it is a NaN of every width and a huge integer
ALIGNMENT = 256
PATIENCE = 100  # polls of one event before its work runs, so that a polling loop ends

LOCK = threading.RLock()  # the engine runs one kernel at a time

_libc = ctypes.CDLL(None)


class Fault(Exception):
    """Queued work went wrong."""


class Pages:
    """The storage of an allocation. It ends at a page that faults, and queued work keeps it
    mapped, so that work which outlives the allocation reads poison."""

    def __init__(self, size: int) -> None:
        padded = size + -size % ALIGNMENT
        mapped = padded + -padded % mmap.PAGESIZE
        memory = mmap.mmap(-1, mapped + mmap.PAGESIZE, mmap.MAP_PRIVATE)
        self._words = np.frombuffer(memory, np.uint16, mapped // 2)
        guard = ctypes.c_void_p(self._words.ctypes.data + mapped)
        _libc.mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0)
        self.bytes = self._words.view(np.uint8)[mapped - padded :][:size]
        self.address = self.bytes.ctypes.data
        self.poison()

    def poison(self) -> None:
        self._words.fill(POISON)


class Gpu:
    def __init__(self, index: int, lanes: int) -> None:
        self.index = index
        self.lanes = lanes
        self.memory_limit = 1 << 32  # tests may set it
        self._allocations: dict[int, Pages] = {}

    @property
    def memory_used(self) -> int:
        return sum(pages.bytes.size for pages in self._allocations.copy().values())

    def allocate(self, size: int, owner: object) -> Pages:
        """Memory that is freed with `owner`."""
        with LOCK:
            if self.memory_used + size > self.memory_limit:
                raise MemoryError
            pages = Pages(size)
            self._allocations[pages.address] = pages
        # The collector does not track arrays. So, like a vendor's deallocator and unlike a
        # finaliser of `owner`, this spares memory that a `__del__` rescues from a cycle.
        owner._lifetime = np.empty(0)
        weakref.finalize(owner._lifetime, self._free, pages.address).atexit = False
        return pages

    def _free(self, address: int) -> None:
        self._allocations.pop(address).poison()

    def find(self, address: int, size: int) -> np.ndarray | None:
        """These bytes, if one live allocation of this GPU holds them all."""
        for pages in self._allocations.copy().values():
            offset = address - pages.address
            if 0 <= offset <= pages.bytes.size - size:
                return pages.bytes[offset : offset + size]
        return None


class Queue:
    """Runs nothing until someone waits, and then only what that wait needs."""

    def __init__(self) -> None:
        self._pending: deque[Task] = deque()
        self.last: Task | None = None

    def __len__(self) -> int:
        return len(self._pending)

    def add(self, work: Callable[[], None] = lambda: None) -> "Task":
        with LOCK:
            self.last = Task(self, work)
            self._pending.append(self.last)
            return self.last

    def run_next(self) -> None:
        """A fault abandons the rest."""
        with LOCK:
            try:
                self._pending.popleft().run()
            except Fault:
                while self._pending:
                    self._pending.popleft().end()
                raise


class Task:
    def __init__(self, queue: Queue, work: Callable[[], None]) -> None:
        self._queue, self._work, self._polls = queue, work, 0
        self.ended: float | None = None

    def run(self) -> None:
        try:
            self._work()
        finally:
            self.end()

    def end(self) -> None:
        self._work, self.ended = None, time.perf_counter()

    def finish(self) -> None:
        with LOCK:
            while self.ended is None:
                self._queue.run_next()

    def poll(self) -> bool:
        self._polls += 1
        if self._polls >= PATIENCE:
            self.finish()
        return self.ended is not None
