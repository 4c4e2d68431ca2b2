"""All that polykern holds of one device: its driver, its queues and its pool of memory."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from polykern.runtime.devices.queues import Queue
from polykern.runtime.devices.reports import Reports
from polykern.runtime.devices.traits import Traits
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory.pool import Pool
from polykern.transpiler.errors import DeviceError

if TYPE_CHECKING:
    from polykern.runtime.devices.contract import Driver, Properties


class Context:
    FORKED = (
        "its driver was started before this process was forked, and does not survive a fork: "
        "use 'cpu', or start processes with multiprocessing's 'spawn' method"
    )

    def __init__(self, name: str, open_driver: Callable[[], Driver]) -> None:
        self.name = name
        self.lock = threading.RLock()  # around queuing; not held while waiting
        self.busy: set[Queue] = set()  # those that may have unfinished work
        self.pool = Pool(self)
        self.reports = Reports(self)
        self._open_driver = open_driver
        self._driver: Driver | None = None
        self._queue: Queue | None = None
        self._usable = True
        atexit.register(self._exit)
        os.register_at_fork(before=self._drain_if_usable)

    @property
    def driver(self) -> Driver:
        self.check_usable()
        return self.open()

    @property
    def properties(self) -> Properties:
        return self.open().properties

    @functools.cached_property
    def traits(self) -> Traits:
        return getattr(self.open(), "_traits", Traits())

    @property
    def target(self) -> str:
        return getattr(self.open(), "target", "cpu")  # one that is only listed needs none

    @property
    def queue(self) -> Queue:
        """The queue of work that names no stream."""
        if self._queue is None:
            self.open()  # whose lock comes first
            with self.lock:
                self._queue = self._queue or self.create_queue(0)
        return self._queue

    def check_usable(self) -> None:
        if not self._usable:
            raise DeviceError(f"cannot use {self.name!r}: {self.FORKED}")

    def create_queue(self, priority: int) -> Queue:
        driver = self.driver
        with self.lock:
            self.poll()
            return Queue(self, driver.create_stream(priority))

    def poll(self) -> None:
        """Or streams that nobody synchronises would pile up."""
        with self.lock:
            for queue in list(self.busy):
                queue.poll()

    def synchronize(self) -> None:
        self.drain()
        self.reports.raise_faults()

    def drain(self) -> None:
        """Waits, but leaves any fault for a later call to raise."""
        self.check_usable()
        for queue in list(self.busy):
            queue.drain()

    def forked(self) -> None:
        self.lock = threading.RLock()
        self._usable = self._driver is None or self.traits.survives_fork
        self.reports = Reports(self)  # the faults so far are the parent's

    def open(self) -> Driver:
        """`cpu` and `sim` exist from the start, but their drivers wait until they are needed."""
        if self._driver is None:
            with COMPILING:
                self._driver = self._driver or self._open_driver()
        return self._driver

    def _drain_if_usable(self) -> None:
        """Exiting frees the memory that queued work uses, and a forked child that inherits
        queued work hangs in the vendor's exit handler."""
        with contextlib.suppress(DeviceError):
            self.drain()

    def _exit(self) -> None:
        self._drain_if_usable()
        with contextlib.suppress(DeviceError):
            for fault in self.reports.faults(None, None):
                told = f"polykern: a kernel failed on {self.name}, and nothing waited for it"
                print(f"{told}: {fault}", file=sys.stderr)
