"""Streams and events."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.devices.context import Context
from polykern.runtime.devices.queues import Mark, Queue, Usage
from polykern.transpiler.errors import DeviceError, LaunchError

WHAT_STREAMS_ARE = "`stream` must be a pk.Stream or have `__cuda_stream__`"


class Stream:
    """Launches and copies that run in order, beside those of other streams.

    A lower `priority` is more urgent. Pass a stream to a launch or to `pk.copy` as `stream=`.
    """

    def __init__(self, device: str | Device | None = None, priority: int = 0) -> None:
        if not isinstance(priority, int | np.integer):
            raise DeviceError(f"`priority` must be an int, not {priority!r}")
        self._device = devices.device(device)
        self._priority = int(priority)
        self._queue = self._device._context.create_queue(self._priority)

    @property
    def device(self) -> Device:
        return self._device

    @property
    def priority(self) -> int:
        return self._priority

    def synchronize(self) -> None:
        """Waits until all that is queued here has finished."""
        recording.refuse("waiting for a stream")
        self._queue.synchronize()

    def record(self) -> Event:
        """A new event, which happens when all that is now queued here has finished."""
        return Event().record(self)

    def wait(self, other: Event | AnyStream) -> None:
        """Holds back later work until an event happens, or a stream's work so far has finished."""
        if is_foreign(other):
            other = as_stream(other, self.device)
        if not isinstance(other, Event | Stream):
            raise DeviceError(f"a stream waits for a pk.Event or a pk.Stream, not {other!r}")
        if isinstance(other, Stream) and other.device is self.device:
            self._queue.wait(other._queue.mark())
        elif isinstance(other, Event) and other._recorded().queue.context is self._queue.context:
            self._queue.wait(other._recorded())
        else:
            other.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        """The version of this protocol and the vendor's handle, on `cuda` and `hip`."""
        if not self._device._context.properties.dlpack_device:
            raise DeviceError(f"a stream on {self._device} is no stream of CUDA's or HIP's")
        return 0, _lenders().lend(self._queue)

    def __repr__(self) -> str:
        return f"<polykern stream on {self._device}, priority {self._priority}>"


class AnyStream(Protocol):
    """A `Stream`, or one of PyTorch's, CuPy's or another library's."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


def is_foreign(stream: object) -> bool:
    return not isinstance(stream, Stream | type) and hasattr(stream, "__cuda_stream__")


def as_stream(stream: Any, device: Device) -> Stream:
    """Another library's does not say where it is, so it is taken to be on this device."""
    if isinstance(stream, Stream):
        return stream
    if not device._context.properties.dlpack_device:
        raise LaunchError(
            f"`stream` is one of CUDA's or HIP's, but this work is on {device}: "
            "pass arrays that are on the stream's GPU, or name that with `device=`"
        )
    adopted = object.__new__(Stream)
    adopted._device, adopted._priority = device, 0
    adopted._queue = _lenders().of_stream(device._context, stream)
    return adopted


def home_of(usages: Iterable[Usage], context: Context) -> Queue:
    """The queue for work on this memory that names no stream."""
    return next(filter(None, (usage.home() for usage in usages)), None) or default_queue(context)


def default_queue(context: Context) -> Queue:
    """The device's own, unless a library is capturing a graph, which would then miss the work."""
    return (context.properties.dlpack_device and _lenders().capturing(context)) or context.queue


@functools.cache
def _lenders() -> Any:
    from polykern.runtime.memory.interop import lenders  # `import polykern` does without

    return lenders


class Event:
    """A point in a stream's work, to wait for or to time."""

    def __init__(self) -> None:
        self._mark: Mark | None = None

    def record(self, stream: Stream | str | Device | None = None) -> Event:
        """Moves the event to the end of a stream, or of a device's default one. Returns it."""
        recording.refuse("an event", "record it before or after a replay, whose steps run in order")
        return self._record(stream._queue if isinstance(stream, Stream) else _own_queue(stream))

    def _record(self, queue: Queue) -> Event:
        queue.context.check_usable()
        with queue.context.lock:
            queue.advance()  # so that `pk.synchronize` waits for the event too
            self._mark = queue.timed_mark()
        return self

    def query(self) -> bool:
        """Whether it has happened."""
        queue, ticket, event = self._recorded()
        happened = queue.context.driver.has_happened(event)
        if happened:
            queue.reached(ticket)
            queue.raise_faults()
        return happened

    def synchronize(self) -> None:
        """Waits until it has happened."""
        queue, ticket, event = self._recorded()
        queue.context.driver.wait_for(event)
        queue.reached(ticket)
        queue.raise_faults()

    def elapsed_time(self, end: Event) -> float:
        """The milliseconds from this event to `end`, on the device's clock. Waits for both."""
        if not isinstance(end, Event):
            raise DeviceError(f"`end` must be a pk.Event, not {end!r}")
        first, last = self._recorded(), end._recorded()
        context, other = first.queue.context, last.queue.context
        if context is not other:
            raise DeviceError(
                f"events on {context.name} and {other.name} have no clock in common to time them"
            )
        self.synchronize()
        end.synchronize()
        return 1000 * context.driver.elapsed(first.event, last.event)

    def __repr__(self) -> str:
        where = f"on {self._mark.queue.context.name}" if self._mark else "not recorded"
        return f"<polykern event, {where}>"

    def _recorded(self) -> Mark:
        if self._mark is None:
            raise DeviceError("this event has not been recorded: call its `record(stream)` first")
        return self._mark


def _own_queue(device: str | Device | None) -> Queue:
    return devices.device(device)._context.queue
