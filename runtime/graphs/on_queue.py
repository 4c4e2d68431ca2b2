"""Steps of a graph on a device with queues, as one piece of work.

It is a list of the driver's calls with their arguments ready. A driver that has `capture` makes its
vendor's graph of that, and any other makes the calls again at each replay.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from polykern.runtime.devices import Device
from polykern.runtime.devices.contract import Address
from polykern.runtime.devices.queues import Access
from polykern.runtime.devices.streams import Stream, home_of
from polykern.runtime.launch.preparing import Launch
from polykern.runtime.memory import copies, transfers
from polykern.runtime.memory.copies import Clear, Copy
from polykern.runtime.memory.storage import View
from polykern.transpiler.checks import STAMP

Work = Callable[[Any], None]  # queues something on a driver's stream


def fits(step: Launch | Copy | Clear, device: Device) -> bool:
    """Whether the host has no part in it."""
    if device._context.traits.interprets:
        return False
    if isinstance(step, Launch):
        return step.queuing is not None and not step.queuing.waits(step)
    ends = (step.target, step.source) if isinstance(step, Copy) else (step.target,)
    return all(isinstance(end, View) and end.device is device for end in ends)


def batch(steps: Sequence[Launch | Copy | Clear], device: Device) -> _Batch:
    return _Batch([part for step in steps for part in _simplified(step)], device)


def _simplified(step: Launch | Copy | Clear) -> list[Launch | Copy]:
    parts = [step] if isinstance(step, Launch) else copies.simplified(step)
    return [part.loaded() if isinstance(part, Launch) else part for part in parts]


class _Batch:
    def __init__(self, steps: list[Launch | Copy], device: Device) -> None:
        self._steps = steps  # which hold the arrays and the programs
        self._context = context = device._context
        self._calls: list[Work] = []
        self._accesses: list[Access] = []
        # The launches of one kernel share words for their faults, as ordinary ones do.
        self._reports: dict[Hashable, tuple[Address, Callable[[Any], None]]] = {}
        for step in steps:
            if isinstance(step, Launch):
                self._add_launch(step)
            else:
                self._add_copy(step)
        self._accesses = list(dict.fromkeys(self._accesses))
        self._borrowed = [usage for usage, *_ in self._accesses if usage.owner is not None]
        work: Work = functools.partial(_call_all, self._calls)
        capture = getattr(context.driver, "capture", None)
        self._work = capture(work) if capture else work

    def __call__(self, stream: Stream | None) -> None:
        reports, begun = self._context.reports, []
        queue = stream._queue if stream else home_of(self._borrowed, self._context)
        try:
            for words, explain in self._reports.values():
                begun.append(reports.begin(queue, id(words), explain, words=words))
            with queue.submitting(self._accesses, self) as vendors_stream:
                self._work(vendors_stream)
        finally:
            for report in begun:
                reports.end(report)

    def _add_launch(self, launch: Launch) -> None:
        assert launch.queuing
        queuing, program, words = launch.queuing, launch.program(), None
        if launch.plan.checks:
            kernel = launch.compilation, launch.call.function.__name__
            if kernel not in self._reports:
                self._reports[kernel] = self._context.reports.zeros(), launch.explainer()
            words, _ = self._reports[kernel]
            if any(parameter.reference == STAMP for parameter in launch.plan.parameters):
                unstamp = self._context.reports.unstamp
                self._calls.append(functools.partial(unstamp, words, self._zeros))
        self._accesses += queuing.accesses(launch, queuing.views)
        for piece in queuing.pieces(launch, queuing.views, words):
            self._calls.append(functools.partial(program.launch, *piece))

    def _add_copy(self, copy: Copy) -> None:
        target, source = copy.target, copy.source
        assert isinstance(target, View) and isinstance(source, View)
        size = target.size * target.itemsize
        self._accesses += target._access(written=True), source._access(written=False)
        ends = transfers.address(target), transfers.address(source)
        self._calls.append(functools.partial(self._context.driver.copy, *ends, size))

    @functools.cached_property
    def _zeros(self) -> Address:
        return self._context.reports.zeros()


def _call_all(calls: list[Work], stream: Any) -> None:
    for call in calls:
        call(stream)
