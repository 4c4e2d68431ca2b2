"""A Metal command queue as a stream.

A command buffer costs far more than a dispatch, so pieces of work share one. It is committed when
it is full, when something waits or records an event, or when no more work has come for a moment.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from polykern.transpiler.errors import DeviceError

_MAX_IN_FLIGHT = 1024  # command buffers; asking for one more blocks
_MAX_PIECES = 32  # of work in one command buffer, unless it is a graph's
_QUIET_SECONDS = 0.001

COMPUTE, BLIT = "computeCommandEncoder", "blitCommandEncoder"


class Binding(NamedTuple):
    """pyobjc's `Metal` and `objc` modules, or stand-ins for them."""

    metal: Any
    objc: Any


@dataclass(eq=False)
class Submission:
    queue: Queue
    serial: int
    commands: Any  # None once this and all before it have ended
    time: float = 0.0  # when that was, in seconds


class Queue:
    """Metal orders a queue's work where it shares a buffer, and may overlap the rest.

    Command buffers and encoders are autoreleased, and pile up unless each use has a pool.
    """

    def __init__(self, binding: Binding, device: Any, scratch: Any) -> None:
        self._metal, self._pool = binding.metal, binding.objc.autorelease_pool
        with self._pool():
            self._name = str(device.name())
            self._queue = device.newCommandQueueWithMaxCommandBufferCount_(_MAX_IN_FLIGHT)
            self._signal = device.newEvent()  # reaches the serial of each record
        if self._queue is None or self._signal is None:
            raise DeviceError(f"{self._name} cannot make another stream")
        self._scratch = scratch
        self._lock = threading.RLock()
        self._pending: deque[Submission] = deque()
        self._open: Submission | None = None  # not yet committed
        self._encoder: Any = None  # Metal aborts the process if one is released before its end
        self._kind: str | None = None
        self._pieces = 0
        self._most_pieces: float = _MAX_PIECES
        self._is_watched = False  # by a thread, which also keeps the encoder from being released
        self._awaited: list[Submission] = []
        self._serial = 0
        self._time = 0.0
        self._failure: str | None = None

    @contextlib.contextmanager
    def encoding(self, kind: str) -> Iterator[Any]:
        """An encoder for one piece of work. Its dispatches run one after another."""
        with self._lock, self._pool():
            if not self._is_watched:
                with contextlib.suppress(RuntimeError):  # Python is exiting, which waits for all
                    threading.Thread(target=self._commit_when_quiet).start()
                    self._is_watched = True
            yield self._encoder_of(kind)
            self._pieces += 1
            if self._pieces >= self._most_pieces:
                self._commit()

    def in_one_buffer(self, work: Callable[[Queue], None]) -> None:
        with self._lock, self._pool():
            self._most_pieces = math.inf
            try:
                work(self)
            finally:
                self._most_pieces = _MAX_PIECES
                self._commit()

    def record(self) -> Submission:
        with self._lock, self._pool():
            # The least work that the GPU must run, so that the command buffer has a time.
            self._encoder_of(BLIT).fillBuffer_range_value_(self._scratch, (0, 4), 0)
            self._end_encoder()
            event = self._open
            assert event
            event.commands.encodeSignalEvent_value_(self._signal, event.serial)
            self._commit()
        return event

    def wait(self, event: Submission) -> None:
        if event.queue is not self and event.commands is not None:
            with self._lock, self._pool():
                self._commit()
                self._awaited.append(event)
                self.record()  # so that `finish` waits too

    def has_finished(self, event: Submission) -> bool:
        with self._lock, self._pool():
            self._retire()
        return event.commands is None

    def finish(self, last: Submission | None = None) -> None:
        """Waits for all work, or for that up to `last`. A failure is raised once."""
        with self._lock, self._pool():
            if not last:
                self._commit()
            waiting = [s.commands for s in self._pending if not last or s.serial <= last.serial]
        with self._pool():
            for commands in waiting:
                commands.waitUntilCompleted()
            with self._lock:
                self._retire()
                failure, self._failure = self._failure, None
        if failure:
            raise DeviceError(f"work on {self._name} failed: {failure}")

    def _encoder_of(self, kind: str) -> Any:
        self._open = self._open or self._begin()
        if kind != self._kind:
            self._end_encoder()
            self._encoder, self._kind = getattr(self._open.commands, kind)(), kind
        return self._encoder

    def _end_encoder(self) -> None:
        if self._kind:
            self._encoder.endEncoding()
        self._encoder = self._kind = None

    def _begin(self) -> Submission:
        self._retire()
        commands = self._queue.commandBuffer()
        # A wait holds back only its own command buffer, so each repeats it.
        self._awaited = [event for event in self._awaited if not self._has_ended(event)]
        for event in self._awaited:
            commands.encodeWaitForEvent_value_(event.queue._signal, event.serial)
        self._serial += 1
        return Submission(self, self._serial, commands)

    def _commit(self) -> None:
        if self._open:
            self._end_encoder()
            self._open.commands.commit()
            self._pending.append(self._open)
        self._open, self._pieces = None, 0

    def _commit_when_quiet(self) -> None:
        """So that the GPU works while the host, which may not wait for a long time, does too."""
        while True:
            seen = self._serial, self._pieces
            time.sleep(_QUIET_SECONDS)
            with self._lock, self._pool():
                if seen == (self._serial, self._pieces):
                    self._is_watched = False
                    return self._commit()

    def _has_ended(self, submission: Submission) -> bool:
        commands, metal = submission.commands, self._metal
        ends = (metal.MTLCommandBufferStatusCompleted, metal.MTLCommandBufferStatusError)
        return commands is None or commands.status() in ends

    def _retire(self) -> None:
        while self._pending and self._has_ended(self._pending[0]):
            submission = self._pending.popleft()
            commands = submission.commands
            if commands.status() == self._metal.MTLCommandBufferStatusError and not self._failure:
                self._failure = str(commands.error().localizedDescription())
            self._time = max(self._time, commands.GPUEndTime())
            submission.time, submission.commands = self._time, None
