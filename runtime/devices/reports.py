"""How the faults of queued kernels reach the host, though no launch waits or copies.

A kernel with tests in it is passed a few zeroed words of the device's memory, its *report*, where
it tells of its first fault. The launches of one kernel on one queue share a report. The next call
that waits for them reads it, and either raises the fault or frees the words for another kernel.
A graph has its words' address built in, so it keeps them, and they are zeroed again after a fault.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern.transpiler.checks import STAMP, Word
from polykern.transpiler.errors import KernelError

if TYPE_CHECKING:
    from polykern.runtime.compile.compilations import Compilation
    from polykern.runtime.devices.context import Context
    from polykern.runtime.devices.contract import Address
    from polykern.runtime.devices.queues import Queue

Words = np.ndarray[Any, np.dtype[np.uint32]]

_WORD = 4  # bytes
_BYTES = _WORD * Word.END
_launches = itertools.count()


def next_stamp() -> np.uint32:
    return np.uint32(next(_launches) % (2**32 - 1) + 1)


class Report:
    def __init__(
        self, words: Address, queue: Queue, explain: Callable[[Words], None], thread: int | None
    ) -> None:
        self.words = words
        self.queue = queue
        self.explain = explain  # raises the fault that the words tell of
        self.thread = thread  # if its launch waits, the only one that may read it
        self.first = self.last = queue.queued + 1  # the tickets of its launches
        self.begun = self.queued = 0  # how many of those
        self.is_graphs = False  # its words are a graph's own
        self.stays = False  # that graph is another library's, and may run at any time


class Reports:
    """Those of one device. Its lock guards them."""

    def __init__(self, context: Context) -> None:
        self.unread: dict[Hashable, Report] = {}  # the oldest first
        self._context = context
        self._spare: list[Address] = []  # all zeros
        self._aside: Queue | None = None  # for copying words, behind none of the user's work
        self._set_aside: weakref.WeakKeyDictionary[Compilation, tuple[Address, Address]]
        self._set_aside = weakref.WeakKeyDictionary()

    def begin_launch(
        self,
        queue: Queue,
        kernel: tuple[Compilation, str],
        explain: Callable[[Words], None],
        waits: bool = False,
    ) -> Report:
        """`begin`, for a kernel and its name. Nothing can be allocated while PyTorch captures a
        graph, so the first launch on another library's stream sets aside the words for one."""
        if not queue.is_adopted:
            return self.begin(queue, kernel, explain, waits)
        compilation = kernel[0]
        if compilation not in self._set_aside:
            self._set_aside[compilation] = self.zeros(), self.zeros()
        if not queue.is_capturing():
            return self.begin(queue, kernel, explain, waits)
        words, zeros = self._set_aside[compilation]
        if any(parameter.reference == STAMP for parameter in compilation.plan.parameters):
            with queue.submitting([], zeros) as stream:
                self.unstamp(words, zeros, stream)
        return self.begin(queue, id(words), explain, words=words)

    def unstamp(self, words: Address, zeros: Address, stream: Any) -> None:
        """A graph's stamp is the same at each replay, so one that failed must not leave it."""
        failed = words._replace(offset=Word.FAILED * _WORD)
        self._context.driver.copy(failed, zeros, _WORD, stream)

    def begin(
        self,
        queue: Queue,
        kernel: Hashable,
        explain: Callable[[Words], None],
        waits: bool = False,
        words: Address | None = None,
    ) -> Report:
        """The report for a launch that is about to be queued. `end` must follow.

        A graph gives its own `words`, from `zeros`, and a `kernel` that is unlike any other's.
        """
        thread = threading.get_ident() if waits else None
        stays = words is not None and queue.is_capturing()
        key = kernel if stays else (queue, kernel, thread)
        while True:
            with self._context.lock:
                if key not in self.unread and (words or self._spare):
                    self.unread[key] = Report(words or self._spare.pop(), queue, explain, thread)
                    self.unread[key].is_graphs, self.unread[key].stays = words is not None, stays
                if report := self.unread.get(key):
                    report.begun += 1
                    return report
            self._spare.append(self.zeros())

    def end(self, report: Report) -> None:
        with self._context.lock:
            report.queued += 1
            report.last = report.queue.queued
            report.queue.keep(report.words)

    def raise_faults(self, finished: Mapping[Queue, int] | None = None) -> None:
        """Of the work up to these tickets, which has been waited for; by default, of all."""
        faults = self.faults(finished, threading.get_ident())
        for later in faults[1:]:
            faults[0].add_note(f"\nAnother kernel has failed too: {later}")
        if faults:
            raise faults[0]

    def faults(self, finished: Mapping[Queue, int] | None, thread: int | None) -> list[KernelError]:
        """Each is given once. With no `thread`, those of every thread."""
        with self._context.lock:
            due = {
                key: (report, report.queued if report.last <= report.queue.finished else None)
                for key, report in self.unread.items()
                if thread is None or report.thread in (None, thread)
                if finished is None or report.first <= finished.get(report.queue, 0)
            }
        faults = []
        for (key, (report, done)), words in zip(
            due.items(), self._read([report for report, _ in due.values()]), strict=True
        ):
            failed = bool(words[Word.CHECK])
            with self._context.lock:
                if self.unread.get(key) is not report or not (failed or report.begun == done):
                    continue  # another thread has had it, or later launches may yet write to it
                if not report.stays:
                    del self.unread[key]
            if not failed:
                if not report.is_graphs:
                    self._spare.append(report.words)
                continue
            # A running kernel may have written only some of the words. A graph runs on any queue.
            (self._context if report.is_graphs else report.queue).drain()
            (words,) = self._read([report])
            if report.is_graphs:
                if not words[Word.CHECK]:  # another report has the same words, and has told of it
                    continue
                self._clear(report.words)
            try:
                report.explain(words)
            except KernelError as fault:
                faults.append(fault.with_traceback(None))
        return faults

    def zeros(self) -> Address:
        from polykern.runtime.devices.contract import Address

        driver = self._context.driver
        try:
            words = Address(driver.allocate(_BYTES))
        except MemoryError:
            words = Address(self._context.pool.last_try(driver.allocate, _BYTES))
        self._clear(words)
        return words

    def _clear(self, words: Address) -> None:
        queue, zeros = self._queue(), np.zeros(_BYTES, np.uint8)
        with queue.submitting([], (words, zeros)) as stream:
            self._context.driver.upload(words, zeros, stream)
        queue.drain()

    def _read(self, reports: list[Report]) -> Words:
        read = np.zeros((len(reports), Word.END), np.uint32)
        if reports:
            queue = self._queue()
            with queue.submitting([], (reports, read)) as stream:
                for report, words in zip(reports, read, strict=True):
                    self._context.driver.download(words.view(np.uint8), report.words, stream)
            queue.drain()
        return read

    def _queue(self) -> Queue:
        self._aside = self._aside or self._context.create_queue(0)
        return self._aside
