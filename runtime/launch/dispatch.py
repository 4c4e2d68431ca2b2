"""A launch on any device but `cpu`: from checked arguments to the driver's calls."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from polykern.runtime import printing
from polykern.runtime.compile import capabilities
from polykern.runtime.devices.contract import Address, Program, preferences
from polykern.runtime.launch import repeats, staging
from polykern.runtime.memory.windows import Window
from polykern.targets.emitted import Adaptations, PlannedParameter
from polykern.targets.gpu.launches import Grid
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.devices.queues import Queue
    from polykern.runtime.launch.preparing import Launch, Shortcut


class Dispatch:
    """Constructing one adapts the launch's compilation to the device, and compiles nothing."""

    def __init__(self, launch: Launch) -> None:
        self._launch = cast("Launch", weakref.proxy(launch))  # a cycle would delay freeing arrays
        self._device = launch.compilation.device
        self._properties = self._device._context.properties
        arrays = launch.arrays | launch.copies
        on_host = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray)}
        self._views = {name: a for name, a in arrays.items() if not isinstance(a, np.ndarray)}
        self._parcels = staging.parcels(on_host, launch.written, launch.disjoint)
        self._windows: dict[Reference, Window] = {n: v._window for n, v in self._views.items()}
        self._windows |= {m.name: m.window for parcel in self._parcels for m in parcel.members}
        self._offsets = not self._properties.pointer_offsets and any(
            window.offset for window in self._windows.values()
        )
        self._lay_out(None)

    def run(self) -> None:
        program, grid = self._load()
        stream = self._launch.placement.stream
        queue = stream._queue if stream else self._device._context.queue
        if not grid.plan.prints:
            self._run(program, grid, queue)
            return
        with printing.in_order():
            self._run(program, grid, queue)
            queue.synchronize()  # only then does a device hand its output over

    def repeats(self, previous: Shortcut | None) -> Shortcut | None:
        """Copies, checks and printing cost far more than the launch itself, so are not repeated."""
        launch, plan = self._launch, self._launch.compilation.plan
        is_slow = plan.prints or plan.checks or plan.split or self._parcels
        if is_slow or self._device._context.is_checker or not launch.compilation.program:
            return previous
        return repeats.including(launch, previous)

    def _run(self, program: Program, grid: Grid, queue: Queue) -> None:
        if not self._parcels:
            self._enqueue(program, grid, queue)
            if self._launch.touches_host:
                queue.synchronize()
            return
        try:
            for parcel in self._parcels:
                sent = parcel.send(self._device, queue)
                self._views |= {member.name: sent for member in parcel.members}
            self._enqueue(program, grid, queue)
            for parcel in self._parcels:
                parcel.fetch(queue)
        finally:  # nothing may use the caller's memory afterwards
            queue.synchronize()
        for parcel in self._parcels:
            parcel.unpack()

    def _lay_out(self, program: Program | None) -> Grid:
        """With no program yet, for the usual one."""
        launch, limit = self._launch, (program or self._properties).max_group_size
        wanted = preferences(program, launch.geometry.group_size)
        grid = Grid.of(launch.compilation.plan, launch.extent, self._properties, limit, wanted)
        split = grid.needs_split or grid.plan.split
        if self._offsets or split:
            launch.adapt(Adaptations(self._offsets, split))
        return grid

    def _load(self) -> tuple[Program, Grid]:
        """A kernel that needs many registers has smaller groups, and so perhaps too many."""
        launch = self._launch
        while True:
            compilation, program = launch.compilation, launch.program()
            capabilities.check_registers(compilation.plan, program.max_group_size, self._device)
            grid = self._lay_out(program)
            if launch.compilation is compilation:
                return program, grid

    def _enqueue(self, program: Program, grid: Grid, queue: Queue) -> None:
        written, parameters = self._launch.written, grid.plan.parameters
        accesses = [view._access(name in written) for name, view in self._views.items()]
        arguments = [p.reference and self._argument(p, p.reference) for p in parameters]
        with queue.submitting(accesses, program) as stream:
            for piece in grid.pieces():
                values: list[Any] = [
                    p.type.dtype.type(grid.value(p, piece)) if argument is None else argument
                    for p, argument in zip(parameters, arguments, strict=True)
                ]
                program.launch(values, piece.groups, grid.group_size, stream)

    def _argument(self, parameter: PlannedParameter, name: Reference) -> Any:
        part, number = parameter.part, parameter.type.dtype.type
        if part in ("value", "shape") or name not in self._views:
            return number(self._launch.value(parameter))
        window, itemsize = self._windows[name], self._launch.arrays[name].itemsize
        if part == "pointer":
            buffer = self._views[name]._memory.buffer
            return Address(buffer, 0 if self._launch.takes_offset(name) else window.offset)
        if part == "byte_offset":
            return number(window.offset)
        if part == "offset":
            return number(window.offset // itemsize)
        stepped = window.shape[parameter.axis] > 1 and 0 not in window.shape
        return number(window.strides[parameter.axis] // itemsize if stepped else 0)
