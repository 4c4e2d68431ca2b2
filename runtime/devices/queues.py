"""Keeps work in order across a device's streams, and alive until it has finished.

Each piece of work on a queue has a ticket, which counts up from 1. Memory remembers the tickets
that read and wrote each range of it, and work on another queue waits for those that it conflicts
with. So one stream costs no events at all, and streams that share no bytes never wait.
"""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from polykern.runtime.devices.context import Context
    from polykern.runtime.devices.contract import Dimensions, Program

MAX_RANGES = 64  # of one memory on one queue; past that they merge
MAX_UNMARKED = 256  # objects that are kept with no event to tell when they may go
# Work off an array's home stream holds the array, which its library then cannot reuse. So the host
# runs only so far ahead.
MAX_LOANS = 32  # pieces of work that hold such arrays
MAX_LOAN_BYTES = 256 << 20  # that they use, besides the latest


class Usage:
    """The work that may still be using one memory. Its device's lock guards it."""

    is_captured = False  # another library's graph has its address, so it is never used again
    find_replayer: Callable[[], Queue] | None = None  # the stream where that graph would now run

    def __init__(self, owner: object = None, lender: Queue | None = None) -> None:
        self.owner = owner  # frees the memory when it is collected, so queued work must hold it
        self.lender = lender  # another library's stream, which may use the memory at any time
        self._tickets: dict[Queue, dict[tuple[int, int, bool], int]] = {}

    def home(self) -> Queue | None:
        """The queue for work that names none, if the memory's owner has one. Work there need not
        hold the owner."""
        return None

    def current_lender(self) -> Queue | None:
        return self.lender or (self.find_replayer() if self.find_replayer else None)

    def add(self, queue: Queue, start: int, end: int, written: bool) -> None:
        """Notes the latest work on the queue."""
        ranges = self._tickets.setdefault(queue, {})
        if len(ranges) == MAX_RANGES:
            merged = [key for key, ticket in ranges.items() if ticket > queue.finished]
            starts, ends, writes = zip((start, end, written), *merged, strict=True)
            start, end, written = min(starts), max(ends), any(writes)
            ranges.clear()
        ranges[start, end, written] = queue.queued

    def conflicts(
        self, start: int, end: int, written: bool, but: Queue | None = None
    ) -> Iterator[tuple[Queue, int]]:
        """On each queue, the last ticket that must finish before this range is used."""
        for queue, ranges in list(self._tickets.items()):
            if queue is but:
                continue
            if max(ranges.values()) <= queue.finished:
                del self._tickets[queue]
                continue
            clashing = [
                ticket
                for (first, last, wrote), ticket in ranges.items()
                if (written or wrote) and first < end and start < last
            ]
            if clashing and max(clashing) > queue.finished:
                yield queue, max(clashing)


class Access(NamedTuple):
    usage: Usage
    start: int  # in bytes
    end: int
    written: bool

    def settle(self, context: Context) -> None:
        """Holds back the calling thread until it may make this access itself."""
        with context.lock:
            conflicts = list(self.usage.conflicts(self.start, self.end, self.written))
        for queue, _ in conflicts:
            queue.synchronize()


class Mark(NamedTuple):
    """A driver's event, which happens when this ticket and all before it have finished."""

    queue: Queue
    ticket: int
    event: Any


class Queue:
    is_adopted = False  # its stream is another library's

    def __init__(self, context: Context, stream: Any) -> None:
        self.context = context
        self.stream = stream  # the driver's
        self.queued = 0
        self.finished = 0  # as far as the host knows
        self._followed: weakref.WeakKeyDictionary[Queue, int] = weakref.WeakKeyDictionary()
        self._unmarked: dict[int, object] = {}
        self._held: collections.deque[tuple[int, Any, object]] = collections.deque()
        self._loans: collections.deque[tuple[Mark, int]] = collections.deque()  # with their bytes

    @contextlib.contextmanager
    def submitting(self, accesses: Sequence[Access], keep: object = None) -> Iterator[Any]:
        """Gives the driver's stream, for work that makes these accesses and needs `keep` alive."""
        self.context.check_usable()
        with self.context.lock:
            lenders = {access.usage.current_lender(): None for access in accesses}
            others = [lender for lender in lenders if lender and lender is not self]
            for lender in others:
                self.wait(lender.mark())
            for usage, start, end, written in accesses:
                for queue, ticket in usage.conflicts(start, end, written, but=self):
                    if self._followed.get(queue, 0) < ticket:
                        self.wait(queue.mark())
            loans = [
                a for a in accesses if a.usage.owner is not None and a.usage.home() is not self
            ]
            owners = [loan.usage.owner for loan in loans]
            try:
                yield self.stream
            finally:  # some of the work may be queued even so
                self.advance()
                for usage, start, end, written in accesses:
                    usage.add(self, start, end, written)
                self._unmarked.update((id(held), held) for held in (keep, *owners))
            if owners or others or len(self._unmarked) > MAX_UNMARKED:
                mark = self._hold()
                for lender in others:
                    lender.wait(mark)
                if owners:
                    self._loans.append((mark, sum(loan.end - loan.start for loan in loans)))
            self._release()
        while owners and (overdue := self._overdue_loan()):
            self.context.driver.wait_for(overdue.event)
            self.reached(overdue.ticket)

    def launch(
        self,
        program: Program,
        arguments: Sequence[Any],
        groups: Dimensions,
        group_size: Dimensions,
        accesses: Sequence[tuple[Usage, int, int, bool]],
    ) -> None:
        """As `submitting`, and much quicker where no other queue or library has the memory."""
        context = self.context
        context.check_usable()
        with context.lock:
            if len(self._unmarked) < MAX_UNMARKED and self._has_alone(accesses):
                try:
                    program.launch(arguments, groups, group_size, self.stream)
                finally:
                    self.advance()
                    for usage, start, end, written in accesses:
                        usage.add(self, start, end, written)
                    self._unmarked[id(program)] = program
                if self._held:
                    self._release()
                return
        with self.submitting(list(map(Access._make, accesses)), program) as stream:
            program.launch(arguments, groups, group_size, stream)

    def _has_alone(self, accesses: Sequence[tuple[Usage, int, int, bool]]) -> bool:
        for usage, _, _, _ in accesses:
            others = len(usage._tickets) - (self in usage._tickets)
            if others or usage.owner is not None or usage.current_lender():
                return False
        return True

    def is_capturing(self) -> bool:
        """Whether another library is making a graph of the work on this stream."""
        return False

    def refuse_capture(self, what: str) -> None:
        """Raises if it is capturing, since such a graph cannot hold what is about to be done."""

    def advance(self) -> None:
        """Counts work that has just been put on the stream."""
        self.queued += 1
        self.context.busy.add(self)

    def mark(self) -> Mark:
        """One that only orders work, for which a driver may have a cheaper event."""
        driver = self.context.driver
        record = getattr(driver, "record_untimed", driver.record)
        with self.context.lock:
            return Mark(self, self.queued, record(self.stream))

    def timed_mark(self) -> Mark:
        with self.context.lock:
            return Mark(self, self.queued, self.context.driver.record(self.stream))

    def wait(self, mark: Mark) -> None:
        """Holds back later work until the mark, which is on this device, has happened."""
        with self.context.lock:
            self.context.driver.wait(self.stream, mark.event)
            self._followed[mark.queue] = max(self._followed.get(mark.queue, 0), mark.ticket)

    def keep(self, held: object) -> None:
        """Keeps it alive until what is now queued has finished."""
        if self.finished < self.queued:
            self._unmarked[id(held)] = held

    def synchronize(self) -> None:
        self.drain()
        self.raise_faults()

    def drain(self) -> None:
        """Waits, but leaves any fault for a later call to raise."""
        ticket = self.queued
        self.context.driver.synchronize(self.stream)
        self.reached(ticket)

    def raise_faults(self) -> None:
        """Those of its finished work, and of the work on other queues that it has followed."""
        if not self.context.reports.unread:
            return
        finished, queues = {self: self.finished}, [self]
        with self.context.lock:
            for queue in queues:
                for other, ticket in list(queue._followed.items()):
                    if other not in finished:
                        queues.append(other)
                    finished[other] = max(finished.get(other, 0), ticket)
        self.context.reports.raise_faults(finished)

    def reached(self, ticket: int) -> None:
        with self.context.lock:
            self.finished = max(self.finished, ticket)
            while self._held and self._held[0][0] <= self.finished:
                self._held.popleft()
            while self._loans and self._loans[0][0].ticket <= self.finished:
                self._loans.popleft()
            if self.finished == self.queued:
                self._unmarked.clear()
                self.context.busy.discard(self)

    def poll(self) -> None:
        """Finds out, without waiting, whether all has finished; or lets a later poll find out."""
        if not self._held or self._held[-1][0] < self.queued:
            self._hold()
        self._release()

    def _overdue_loan(self) -> Mark | None:
        with self.context.lock:
            earlier = [size for _, size in self._loans][:-1]
            too_many = len(earlier) >= MAX_LOANS or sum(earlier) > MAX_LOAN_BYTES
            return self._loans[0][0] if too_many else None

    def _hold(self) -> Mark:
        mark = self.mark()
        self._held.append((mark.ticket, mark.event, self._unmarked))
        self._unmarked = {}
        return mark

    def _release(self) -> None:
        while self._held and self.context.driver.has_happened(self._held[0][1]):
            self.reached(self._held[0][0])
