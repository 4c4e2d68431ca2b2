"""`pk.capture` and `pk.Graph`."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from polykern.runtime import devices, recording
from polykern.runtime.devices import Device
from polykern.runtime.devices.streams import (
    WHAT_STREAMS_ARE,
    AnyStream,
    Stream,
    as_stream,
    is_foreign,
)
from polykern.runtime.graphs import in_launcher, on_queue
from polykern.runtime.launch.arguments import describe
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory.copies import Clear, Copy
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.memory.storage import Memory, View
from polykern.runtime.recording import OPEN, Recording
from polykern.transpiler.errors import LaunchError

Step = Launch | Copy | Clear
Part = Callable[[Stream | None], object]  # runs some of a graph's steps


class Graph:
    """Recorded work, which `replay` runs. `pk.capture` makes one."""

    def __init__(self) -> None:
        self._device: Device | None = None
        self._steps: tuple[Step, ...] = ()
        self._parts: tuple[Part, ...] = (_unfinished,)

    @property
    def device(self) -> Device:
        return self._device or _unfinished(None)

    def replay(self, stream: AnyStream | None = None) -> None:
        """Runs the recorded work in order, on the same memory and with the same scalars.

        Like a launch, it may return before a GPU has finished.
        """
        own = None if stream is None else self._checked(stream)
        if OPEN and self._device and (recorded := recording.current()):
            for step in self._steps:
                recorded.add(step)
            return
        for part in self._parts:
            part(own)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a pk.Graph is bound to this process's memory: capture it where it runs")

    def __repr__(self) -> str:
        if self._device is None:
            return "<polykern graph, unfinished>"
        count = len(self._steps)
        return f"<polykern graph of {count} step{'s' * (count != 1)} on {self._device}>"

    def _checked(self, given: object) -> Stream:
        if not (isinstance(given, Stream) or is_foreign(given)):
            raise LaunchError(f"{WHAT_STREAMS_ARE}, not {describe(given)}")
        stream = as_stream(given, self.device)
        if stream.device is not self.device:
            raise LaunchError(f"`stream` is on {stream.device}, but the graph is on {self.device}")
        return stream


@contextlib.contextmanager
def capture(device: object = None) -> Iterator[Graph]:
    """`with pk.capture() as graph:` records this thread's launches, copies and array operations,
    and runs none of them. They must be on one device: by default, whichever they are on."""
    graph = Graph()
    with _Capture(None if device is None else devices.device(device)) as recorded:
        yield graph
    home = recorded.homes[0] if recorded.homes else devices.device()
    steps: tuple[Any, ...] = tuple(recorded.steps)
    with recording.paused():  # there may be another around this one
        graph._parts = tuple(_parts(steps, home))
    graph._steps, graph._device = steps, home


class _Capture(Recording):
    def __init__(self, device: Device | None) -> None:
        super().__init__()
        self.homes = [device] if device else []  # a copy between two devices leaves the choice open

    def add(self, step: Any) -> None:
        if used := _devices_of(step):
            homes = [home for home in self.homes or used if home in used]
            if not homes:
                raise LaunchError(
                    f"this work is on {used[0]}, but the capture is on {self.homes[0]}: "
                    "a graph runs on one device"
                )
            self.homes = homes
        super().add(step.loaded() if isinstance(step, Launch) else step)


def _devices_of(step: Step) -> list[Device]:
    """A graph on any device may copy the host's memory."""
    if isinstance(step, Launch):
        return [step.device]
    ends = (step.target, step.source) if isinstance(step, Copy) else (step.target,)
    return [end.device for end in ends if isinstance(end, View) and end._host is None]


def _parts(steps: tuple[Step, ...], device: Device) -> Iterator[Part]:
    outputs = {id(each): each for step in steps for each in _outputs(step) if _is_lent(each)}
    if outputs:
        yield functools.partial(_note_writes, tuple(outputs.values()))
    batches = in_launcher if device._context.traits.has_launcher else on_queue
    for fits, run in itertools.groupby(steps, lambda step: batches.fits(step, device)):
        if fits:
            yield batches.batch(list(run), device)
        else:
            yield from (functools.partial(_run_alone, step) for step in run)


def _outputs(step: Step) -> tuple[object, ...]:
    if isinstance(step, Launch):
        return step.outputs
    return (step.output,) if isinstance(step, Copy) else ()


def _is_lent(array: object) -> bool:
    if isinstance(array, View):
        return type(array._memory).note_write is not Memory.note_write
    return borrowing.is_foreign(array)


def _note_writes(outputs: tuple[object, ...], stream: Stream | None) -> None:
    for output in outputs:
        borrowing.note_write(output)


def _run_alone(step: Step, stream: Stream | None) -> None:
    """On the replay's stream, whichever it was recorded with."""
    if isinstance(step, Launch):
        step = step.on(stream)
    elif isinstance(step, Copy):
        step = step._replace(stream=stream if _devices_of(step) else None)
    step.run()


def _unfinished(stream: Stream | None) -> NoReturn:
    raise LaunchError("this graph's `with pk.capture()` block has not ended, or ended in an error")
