"""A Metal command queue as a stream, with a command buffer for each piece of work."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from polykern.transpiler.errors import DeviceError

_MAX_IN_FLIGHT = 1024  # command buffers; asking for one more blocks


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


@contextlib.contextmanager
def ending(encoder: Any) -> Iterator[Any]:
    """Metal aborts the process if an encoder is released before it has been ended."""
    try:
        yield encoder
    finally:
        encoder.endEncoding()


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
        self._awaited: list[Submission] = []
        self._serial = 0
        self._time = 0.0
        self._failure: str | None = None

    @contextlib.contextmanager
    def submit(self) -> Iterator[Submission]:
        with self._lock, self._pool():
            self._retire()
            commands = self._queue.commandBuffer()
            # A wait holds back only its own command buffer, so each repeats it.
            self._awaited = [event for event in self._awaited if not self._has_ended(event)]
            for event in self._awaited:
                commands.encodeWaitForEvent_value_(event.queue._signal, event.serial)
            self._serial += 1
            submission = Submission(self, self._serial, commands)
            yield submission
            commands.commit()
            self._pending.append(submission)

    def record(self) -> Submission:
        with self.submit() as event:
            # The least work that the GPU must run, so that the command buffer has a time.
            with ending(event.commands.blitCommandEncoder()) as blit:
                blit.fillBuffer_range_value_(self._scratch, (0, 4), 0)
            event.commands.encodeSignalEvent_value_(self._signal, event.serial)
        return event

    def wait(self, event: Submission) -> None:
        if event.queue is not self and event.commands is not None:
            with self._lock:
                self._awaited.append(event)
                self.record()  # so that `finish` waits too

    def has_finished(self, event: Submission) -> bool:
        with self._lock, self._pool():
            self._retire()
        return event.commands is None

    def finish(self, last: Submission | None = None) -> None:
        """Waits for all work, or for that up to `last`. A failure is raised once."""
        with self._lock:
            waiting = [s.commands for s in self._pending if not last or s.serial <= last.serial]
        with self._pool():
            for commands in waiting:
                commands.waitUntilCompleted()
            with self._lock:
                self._retire()
                failure, self._failure = self._failure, None
        if failure:
            raise DeviceError(f"work on {self._name} failed: {failure}")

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
