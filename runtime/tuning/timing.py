"""Times launches of one kernel against each other, without touching the user's arrays."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from polykern.runtime import copies, memory
from polykern.runtime.devices import CPU, Device
from polykern.runtime.launch import Launch, compile_together
from polykern.runtime.progress import Progress
from polykern.runtime.storage import Memory, View
from polykern.runtime.streams import Event
from polykern.runtime.strides import Window
from polykern.runtime.tuning.records import Trial
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.specialisation import Reference

FEWEST_ROUNDS, MOST_ROUNDS = 3, 30
BUDGET = 0.3  # seconds, for the rounds past the fewest
HOPELESS = 3  # times the best, past which a choice gets no further round

Prepare = Callable[[Mapping[Reference, View]], Launch]  # with these in place of those arrays


class Scratch:
    """Stands in for what a kernel writes, and for what would be copied at each launch."""

    def __init__(self, device: Device) -> None:
        self.views: dict[Reference, View] = {}
        self._device = device
        self._originals: dict[Reference, memory.Array] = {}

    def cover(self, launch: Launch) -> None:
        for name, array in launch.arrays.items():
            written = name in launch.written
            travels = isinstance(array, np.ndarray) and self._device is not CPU
            if name not in self.views and (written or travels):
                self.views[name] = self._like(array)
                copies.copy(self.views[name], array)
            if written:
                self._originals[name] = array

    def reset(self) -> None:
        """A kernel may count on what it is given, as one that appends after a counter does."""
        for name, array in self._originals.items():
            copies.copy(self.views[name], array)

    def _like(self, array: memory.Array) -> View:
        """With the same strides where it can, since they decide the speed."""
        window = Window(0, array.shape, array.strides)
        native = isinstance(array, View) or memory.is_native(array)
        if not native or memory.overlaps_itself(array):
            window = Window.packed(array.shape, array.itemsize)
        start, end = window.bounds(array.itemsize)
        dtype = array.dtype if native else array.dtype.newbyteorder("=")
        storage = Memory.allocate(self._device, end - start)
        return View(storage, dtype, window._replace(offset=-start))


def measure(name: str, choices: Mapping[str, Prepare], device: Device) -> list[Trial]:
    """The fastest comes first, and those that cannot run last."""
    scratch = Scratch(device)
    launches: dict[str, Launch] = {}
    refused: list[Trial] = []
    best: dict[str, float] = {}

    def timed(launch: Launch) -> float:
        scratch.reset()
        start, end = Event(), Event()
        start.record(launch.placement.stream or device)
        launch.run()
        return start.elapsed_time(end.record(launch.placement.stream or device)) / 1000

    def attempt(choice: str, step: Callable[[str], object]) -> None:
        try:
            step(choice)
        except (LaunchError, CompileError) as error:
            launches.pop(choice, None)
            refused.append(Trial(choice, reason=str(error).partition("\n")[0]))

    def prepare(choice: str) -> None:
        scratch.cover(choices[choice]({}))
        launches[choice] = choices[choice](scratch.views)

    with Progress(f"tuning {name}()", 2 * len(choices)) as progress:
        for done, choice in enumerate(choices):
            progress.reach(done)
            attempt(choice, prepare)
        with contextlib.suppress(CompileError):  # one that fails is found again, alone
            compile_together(launches.values())
        for done, choice in enumerate(list(launches), len(choices)):
            progress.reach(done)
            attempt(choice, lambda choice: timed(launches[choice]))  # this one also loads it
        deadline = time.monotonic() + BUDGET
        for round in range(MOST_ROUNDS if launches else 0):
            if round >= FEWEST_ROUNDS and time.monotonic() > deadline:
                break
            limit = HOPELESS * min(best.values()) if round > 1 else math.inf
            for choice, launch in launches.items():
                progress.tick()
                if best.get(choice, 0) <= limit:
                    best[choice] = min(best.get(choice, math.inf), timed(launch))
    return [
        *(Trial(choice, best[choice]) for choice in sorted(best, key=best.__getitem__)),
        *refused,
    ]
