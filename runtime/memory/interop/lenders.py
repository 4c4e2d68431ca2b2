"""Other libraries' streams, as queues to work on, to wait for and to hold back."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

from polykern.runtime.devices.context import Context
from polykern.runtime.devices.contract import Dimensions, Program
from polykern.runtime.devices.queues import Access, Mark, Queue, Usage
from polykern.runtime.memory.interop import dlpack, owners
from polykern.transpiler.errors import DeviceError

DEFAULT, PER_THREAD = 0, 2  # the handles of a vendor's own streams
MAX_BUSY = 64  # queues, each of which keeps its stream alive, before a new one polls them

_adopted: weakref.WeakValueDictionary[tuple[Context, int], Adopted] = weakref.WeakValueDictionary()
_lent: weakref.WeakValueDictionary[tuple[Context, int], Queue] = weakref.WeakValueDictionary()
# The programs that another library's graphs launch. Nothing tells when such a graph goes.
_captured: dict[int, object] = {}


class Adopted(Queue):
    is_adopted = True

    def __init__(self, context: Context, handle: int) -> None:
        driver: Any = context.driver
        super().__init__(context, driver.adopt_stream(handle))
        self.keepers: dict[type, object] = {}  # the stream may be destroyed with any of them
        if own := _lent.get((context, handle)):
            self.keepers[Queue] = own
        # A vendor's default stream cannot be captured.
        self._is_capturing = handle != DEFAULT and getattr(driver, "is_capturing", None)

    def is_capturing(self) -> bool:
        return bool(self._is_capturing and self._is_capturing(self.stream))

    def submitting(self, accesses: Sequence[Access], keep: object = None) -> Any:
        submitting = self._capturing if self.is_capturing() else super().submitting
        return submitting(accesses, keep)

    def launch(
        self,
        program: Program,
        arguments: Sequence[Any],
        groups: Dimensions,
        group_size: Dimensions,
        accesses: Sequence[tuple[Usage, int, int, bool]],
    ) -> None:
        if self._is_capturing and self._is_capturing(self.stream):
            with self._capturing(list(map(Access._make, accesses)), program) as stream:
                program.launch(arguments, groups, group_size, stream)
        else:
            Queue.launch(self, program, arguments, groups, group_size, accesses)

    def mark(self) -> Mark:
        """An event of a capture never happens, and asking whether it has is an error for ever."""
        self.refuse_capture("work on another stream needs its arrays")
        return super().mark()

    def timed_mark(self) -> Mark:
        self.refuse_capture("an event is recorded")
        return super().timed_mark()

    def wait(self, mark: Mark) -> None:
        self.refuse_capture("it is to wait for another stream")
        super().wait(mark)

    def drain(self) -> None:
        self.refuse_capture("the host is to wait for it")
        super().drain()

    def poll(self) -> None:
        if not self.is_capturing():
            super().poll()

    def refuse_capture(self, what: str) -> None:
        if self.is_capturing():
            raise DeviceError(
                f"another library is capturing a graph on its stream, and {what}. Such a graph "
                "takes only launches and copies that run on that stream and wait for nothing: "
                "allocate with that library or `pk.empty_like`, and do the rest before the capture"
            )

    @contextlib.contextmanager
    def _capturing(self, accesses: Sequence[Access], keep: object) -> Iterator[Any]:
        """No event may be recorded, awaited or queried. The library's user orders its streams."""
        self.context.check_usable()
        with self.context.lock:
            for usage, start, end, written in accesses:
                if isinstance(usage.current_lender(), Untold):
                    self.refuse_capture("an array is of a library that does not tell its stream")
                if any(not queue.is_adopted for queue, _ in usage.conflicts(start, end, written)):
                    self.refuse_capture("no `pk.synchronize()` has followed the work on an array")
            _captured[id(keep)] = keep
            try:
                yield self.stream
            finally:
                self.advance()
                for usage, start, end, written in accesses:
                    usage.add(self, start, end, written)
                    usage.is_captured = True
                    usage.find_replayer = functools.partial(likeliest, self.context)


def adopted(context: Context, handle: int, keeper: object = None) -> Adopted:
    """One queue for each stream, so that a launch orders itself with each only once."""
    if (queue := _adopted.get((context, handle))) is None:
        queue = _adopted[context, handle] = Adopted(context, handle)
        if len(context.busy) > MAX_BUSY and not queue.is_capturing():
            context.poll()
    if keeper is not None:
        queue.keepers[type(keeper)] = keeper
    return queue


def capturing(context: Context) -> Adopted | None:
    """CuPy's or PyTorch's current stream, if that library is capturing a graph on it."""
    for handle, keeper in _current_streams(context).items():
        if handle != DEFAULT and (queue := adopted(context, handle, keeper)).is_capturing():
            return queue
    return None


def likeliest(context: Context) -> Adopted:
    """For a library that names no stream: one that the user has made current."""
    streams = _current_streams(context)
    handle = max(streams, default=DEFAULT)
    return adopted(context, handle, streams.get(handle))


def _current_streams(context: Context) -> dict[int, object]:
    place = context.properties.dlpack_device
    return owners.current_streams(place[1]) if place else {}


def lend(queue: Queue) -> int:
    """The handle of one of polykern's own streams, which may come back as a library's current."""
    driver: Any = queue.context.driver
    handle = int(driver.handle_of(queue.stream))
    _lent[queue.context, handle] = queue
    return handle


def of_stream(context: Context, stream: Any) -> Adopted:
    """For an object with `__cuda_stream__`."""
    told = stream.__cuda_stream__
    version, handle = told() if callable(told) else told  # which was an attribute at first
    if version != 0:
        raise DeviceError(f"`stream` speaks version {version} of `__cuda_stream__`, not 0")
    return adopted(context, int(handle), stream)


class Untold(Queue):
    """For a library that does not say which stream it uses."""

    def __init__(self, context: Context, array: object) -> None:
        super().__init__(context, context.queue.stream)
        self._array = array

    def mark(self) -> Mark:
        """An export makes the stream that it names wait for the library's work. With no DLPack,
        that work is taken to be on the default stream, or on one which that waits for."""
        if not hasattr(self._array, "__dlpack__"):
            return adopted(self.context, DEFAULT).mark()
        driver: Any = self.context.driver
        dlpack.request(self._array, driver.handle_of(self.stream))
        return super().mark()

    def wait(self, mark: Mark) -> None:
        """Only holding back the thread can hold back the library."""
        self.context.driver.wait_for(mark.event)
