"""Times launches of one kernel against each other, without touching the user's arrays."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Mapping

from polykern.runtime.devices import Device
from polykern.runtime.devices.streams import Event
from polykern.runtime.launch.preparing import Launch, compile_together
from polykern.runtime.memory.storage import View
from polykern.runtime.progress import Progress
from polykern.runtime.tools.tuning.records import Trial
from polykern.runtime.tools.tuning.scratch import Scratch
from polykern.transpiler.errors import CompileError, KernelError, LaunchError
from polykern.transpiler.specialisation import Reference

FEWEST_ROUNDS, MOST_ROUNDS = 3, 30
BUDGET = 0.3  # seconds, for the rounds past the fewest
HOPELESS = 3  # times the best, past which a choice gets no further round

Prepare = Callable[[Mapping[Reference, View]], Launch]  # with these in place of those arrays


def measure(name: str, choices: Mapping[str, Prepare], device: Device) -> list[Trial]:
    """The fastest comes first, and those that cannot run last."""
    launches: dict[str, Launch] = {}
    refused: list[Trial] = []
    best: dict[str, float] = {}

    def timed(launch: Launch) -> float:
        scratch.reset()
        start, end = Event(), Event()
        start._record(launch.queue)
        launch.run()
        return start.elapsed_time(end._record(launch.queue)) / 1000

    def attempt(choice: str, step: Callable[[str], object]) -> None:
        try:
            step(choice)
        except (LaunchError, CompileError) as error:
            launches.pop(choice, None)
            refused.append(Trial(choice, reason=str(error).partition("\n")[0]))
        except KernelError as error:
            error.add_note(f"while @pk.autotune was trying {choice}")
            raise

    def prepare(choice: str, views: Mapping[Reference, View]) -> None:
        launches[choice] = choices[choice](views)

    if device._context.reports.unread:  # or a trial would get the blame for an earlier fault
        device._context.synchronize()
    with Progress(f"tuning {name}()", 2 * len(choices)) as progress:
        for done, choice in enumerate(choices):
            progress.reach(done)
            attempt(choice, lambda choice: prepare(choice, {}))
        scratch = Scratch(launches.values(), device)
        for choice in list(launches):
            attempt(choice, lambda choice: prepare(choice, scratch.views))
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
