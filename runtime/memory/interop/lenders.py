"""Other libraries' streams, as queues that polykern's own can wait for and hold back."""

from __future__ import annotations

import weakref
from typing import Any

from polykern.runtime.devices.context import Context
from polykern.runtime.devices.queues import Mark, Queue
from polykern.runtime.memory.interop import dlpack

DEFAULT, PER_THREAD = 0, 2  # the handles of a vendor's own streams

_adopted: weakref.WeakValueDictionary[tuple[Context, int], Adopted] = weakref.WeakValueDictionary()


class Adopted(Queue):
    keeper: object = None  # the stream is destroyed with it


def adopted(context: Context, handle: int) -> Adopted:
    """One queue for each stream, so that a launch orders itself with each only once."""
    if (queue := _adopted.get((context, handle))) is None:
        driver: Any = context.driver
        queue = _adopted[context, handle] = Adopted(context, driver.adopt_stream(handle))
    return queue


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
