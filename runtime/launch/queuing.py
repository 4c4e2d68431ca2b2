"""The part of a launch that a device with queues and memory of its own needs, and running it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polykern.runtime import stdout_order
from polykern.runtime.devices.contract import Address, Dimensions, Program, preferences
from polykern.runtime.devices.reports import Report, next_stamp
from polykern.runtime.launch import staging
from polykern.runtime.memory.storage import View
from polykern.runtime.memory.windows import Axes, Window
from polykern.targets.emitted import PlannedParameter
from polykern.targets.gpu.launches import Grid, wants_coarse
from polykern.transpiler.checks import FAULT, STAMP
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.compile.compilations import Compilation
    from polykern.runtime.devices import Device
    from polykern.runtime.devices.queues import Access, Queue
    from polykern.runtime.launch.call import Call
    from polykern.runtime.launch.preparing import Arrays, Launch


class Queuing(NamedTuple):
    grid: Grid
    program: Program | None  # that the grid suits; until one is loaded, it suits a usual one
    views: Mapping[Reference, View]  # the arrays that are on the device
    transfers: tuple[staging.Transfer, ...]  # bring the others there, and back
    windows: Mapping[Reference, Window]  # where each of either kind lies in its buffer
    needs_offsets: bool  # some array starts inside its buffer, and the device cannot point there

    @staticmethod
    def of(
        compilation: Compilation,
        extent: Axes,
        call: Call,
        arrays: Arrays,
        written: Collection[Reference],
        disjoint: bool,
    ) -> Queuing:
        on_host = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray)}
        views = {name: a for name, a in arrays.items() if not isinstance(a, np.ndarray)}
        transfers = staging.transfers(on_host, written, disjoint)
        windows = {name: view._window for name, view in views.items()}
        windows |= {m.name: m.window for transfer in transfers for m in transfer.members}
        needs_offsets = not compilation.device._context.properties.pointer_offsets and any(
            window.offset for window in windows.values()
        )
        grid = _grid(compilation, extent, call, compilation.program)
        return Queuing(grid, compilation.program, views, transfers, windows, needs_offsets)

    def adaptations(self, call: Call, device: Device) -> dict[str, bool]:
        plan, extent, properties = self.grid.plan, self.grid.extent, device._context.properties
        coarse = wants_coarse(plan, extent, properties, call.geometry.group_size)
        split = self.grid.needs_split and not coarse
        return {"offsets": self.needs_offsets, "split": split, "coarse": coarse}

    def for_program(self, launch: Launch, program: Program) -> Queuing:
        grid = _grid(launch.compilation, launch.extent, launch.call, program)
        return self._replace(grid=grid, program=program)

    def waits(self, launch: Launch) -> bool:
        """It does if it prints, since only then does a device hand its output over; if it is given
        NumPy's arrays; or if the setting is to check everything."""
        plan, given = launch.plan, launch.call.arguments.arrays.values()
        on_host = self.transfers or any(isinstance(array, np.ndarray) for array in given)
        tests_all = plan.checks and launch.request.specialisation.tests_all
        return bool(plan.prints or on_host or tests_all)

    def run(self, launch: Launch) -> Callable[[], None] | None:
        """Queues a loaded launch. One that has waited gives what raises any fault."""
        queue = launch.queue
        if not self.waits(launch):
            self._enqueue(launch, self.views, queue, waits=False)
            return None
        queue.refuse_capture("a launch prints, takes NumPy's arrays or checks everything")
        with stdout_order.in_order() if launch.plan.prints else contextlib.nullcontext():
            self._run_to_end(launch, queue)
        return queue.raise_faults

    def _run_to_end(self, launch: Launch, queue: Queue) -> None:
        sent, views = [], dict(self.views)
        try:
            for transfer in self.transfers:
                sent.append(transfer.send(launch.device, queue))
                views |= {member.name: sent[-1].on_device for member in transfer.members}
            self._enqueue(launch, views, queue, waits=True)
            for each in sent:
                each.fetch(queue)
        finally:  # nothing may use the caller's memory afterwards
            queue.drain()
        for each in sent:
            each.unpack()

    def _enqueue(
        self, launch: Launch, views: Mapping[Reference, View], queue: Queue, waits: bool
    ) -> None:
        if not launch.plan.checks:
            return self._submit(launch, views, queue, None)
        reports, kernel = queue.context.reports, (launch.compilation, launch.call.function.__name__)
        report = reports.begin_launch(queue, kernel, launch.explainer(), waits)
        try:
            return self._submit(launch, views, queue, report)
        finally:
            reports.end(report)

    def _submit(
        self, launch: Launch, views: Mapping[Reference, View], queue: Queue, report: Report | None
    ) -> None:
        program, words = launch.compilation.program, report.words if report else None
        with queue.submitting(self.accesses(launch, views), program) as stream:
            for piece in self.pieces(launch, views, words):
                program.launch(*piece, stream)

    def accesses(self, launch: Launch, views: Mapping[Reference, View]) -> list[Access]:
        return [view._access(name in launch.written) for name, view in views.items()]

    def pieces(
        self, launch: Launch, views: Mapping[Reference, View], words: Address | None
    ) -> Iterator[tuple[list[Any], Dimensions, Dimensions]]:
        """What the program's `launch` takes, but for the stream: once, unless the grid is split."""

        def argument(parameter: PlannedParameter, value: Any) -> Any:
            if (name := parameter.reference) is None:
                return None
            if parameter.part != "pointer":
                return next_stamp() if name == STAMP else parameter.type.dtype.type(value)
            if name == FAULT:
                return words
            offset = 0 if launch.takes_offset(name) else self.windows[name].offset
            return Address(views[name]._memory.buffer, offset)

        grid, parameters = self.grid, launch.plan.parameters
        arguments = list(map(argument, parameters, launch.values))
        for piece in grid.pieces():
            values = [
                p.type.dtype.type(grid.value(p, piece)) if given is None else given
                for p, given in zip(parameters, arguments, strict=True)
            ]
            yield values, piece.groups, grid.group_size


def _grid(compilation: Compilation, extent: Axes, call: Call, program: Program | None) -> Grid:
    properties = compilation.device._context.properties
    wanted = preferences(program, call.geometry.group_size)
    limit = (program or properties).max_group_size
    return Grid.of(compilation.plan, extent, properties, limit, wanted)
