"""Running a function so that its work is written down as a list of steps, and none of it is done.

    with Recording() as recorded:
        f(x, y)
    recorded.steps

A step is a `Launch` (`launch/preparing.py`), or a `Copy` or a `Clear` (`memory/copies.py`). The
array library is made of those three. Each holds its arrays, so no memory that a step uses goes back
to the pool, and each has a `run`. Arrays are allocated as usual, but nothing fills them, so
whatever would read one on the host calls `refuse` first.

A recording belongs to its thread. An inner one takes the steps until it ends.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, Self

from polykern.transpiler.errors import LaunchError

# Those of every thread. A warm launch only tests that there are none.
OPEN: list[Recording] = []


class Step(Protocol):
    def run(self) -> None:
        """Does the work, or under a recording adds this step to it."""


class _Thread(threading.local):
    recording: Recording | None = None


_thread = _Thread()


class Recording:
    # If so, a launch is not even prepared, and a framework's arrays may have no memory.
    wants_only_shapes = False
    # If so, the steps will run on other memory, so no other library may be given these arrays.
    has_stand_ins = False
    # For an error: why nothing has run, and the usual way out.
    reason = "this work is being recorded and has not run"
    advice = "do that before the recording or after a replay, or record a `pk.copy` to the host"

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._outer: Recording | None = None

    def add(self, step: Step) -> None:
        """A subclass may refuse the step, and the error then comes from the line that made it."""
        self.steps.append(step)

    def skip(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        """Is given each call of a kernel in place of its launch, if only shapes are wanted."""

    def allocate(self, device: Any, size: int) -> Any:
        """A subclass may give a `Memory` of its own for a new array, in place of the device's."""
        return self._outer and self._outer.allocate(device, size)

    def converted(self, number: Any, dtype: Any) -> Any:
        """A subclass may record the conversion of a 0-D array for an annotated parameter."""

    def __enter__(self) -> Self:
        self._outer, _thread.recording = _thread.recording, self
        OPEN.append(self)
        return self

    def __exit__(self, *raised: object) -> None:
        OPEN.remove(self)
        _thread.recording, self._outer = self._outer, None


def current() -> Recording | None:
    return _thread.recording if OPEN else None


def wants_only_shapes() -> bool:
    return bool(OPEN and _thread.recording and _thread.recording.wants_only_shapes)


def has_stand_ins() -> bool:
    return bool(OPEN and _thread.recording and _thread.recording.has_stand_ins)


def skips(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    """Whether this call of a kernel is to do nothing."""
    if (recording := current()) and recording.wants_only_shapes:
        recording.skip(args, kwargs)
        return True
    return False


def refuse(what: str, advice: str | None = None) -> None:
    """Called before anything that needs the recorded work to have been done."""
    if OPEN and (recorded := _thread.recording):
        raise LaunchError(
            f"{what} needs a value on the host, but {recorded.reason}: {advice or recorded.advice}"
        )


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Work that is no part of what is recorded runs at once."""
    recording, _thread.recording = _thread.recording, None
    try:
        yield
    finally:
        _thread.recording = recording
