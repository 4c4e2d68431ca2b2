"""One launch, with every rule of launching checked. Shortcuts only repeat what this accepted."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from polykern.runtime import faults, settings
from polykern.runtime.compile import compilations
from polykern.runtime.compile.compilations import Request
from polykern.runtime.compile.manifest import Lookups
from polykern.runtime.devices import CPU
from polykern.runtime.launch import scalars
from polykern.runtime.launch.arguments import Arguments, as_array
from polykern.runtime.launch.placement import Placement
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory import file_maps, overlaps
from polykern.runtime.memory.interop import borrowing
from polykern.runtime.options import Options
from polykern.runtime.signature import Parameter
from polykern.targets.emitted import Adaptations, PlannedParameter, joins_arrays
from polykern.transpiler.checks import FAULT, Word
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.specialisation import Reference

if TYPE_CHECKING:
    from polykern.runtime.launch.dispatch import Dispatch

# Given a call's arguments and keywords, makes the launch and returns True, or declines.
Shortcut = Callable[[tuple[Any, ...], dict[str, Any]], bool]

_USUAL = Adaptations()


class Launch:
    """Ready to run once constructed; nothing is written before `run`."""

    def __init__(
        self,
        function: types.FunctionType,
        options: Options,
        parameters: tuple[Parameter, ...],
        given: Mapping[str, Any],
        call: tuple[tuple[Any, ...], Mapping[str, Any]],
        on_change: Callable[[Reference], None],
        scratch: Mapping[Reference, overlaps.Array] | None = None,
    ) -> None:
        """`scratch` has arrays to use in place of those that the call names."""
        self.function = function
        self.parameters = parameters
        self.given = given
        self.args, self.kwargs = call
        keyword = self.kwargs.get
        self.device_setting, self.check_setting = settings.device(), settings.check()
        self.geometry = options.geometry(
            keyword("ndrange"), keyword("groups"), keyword("group_size")
        )
        self.arguments = Arguments(parameters, given)
        self.lookups = Lookups(function, self.arguments.values)
        self.lookups.update({**self.arguments.arrays, **(scratch or {})})
        self._foreign = self.arguments.foreign.keys() - (scratch or ())
        self.placement = Placement(self.kwargs, self.lookups, self.arguments.arrays)

        specialisation = options.specialise(self.arguments, self.geometry, self.check_setting)
        if specialisation.checked:
            self.lookups[FAULT] = np.zeros(Word.END, np.uint32)
        self.request = Request(specialisation, _USUAL, self.lookups, self.placement, on_change)
        self.compilation = compilations.find(self.request)
        self.extent = self.geometry.extent(function.__name__, self.compilation.plan)
        self._find_arrays()
        self.disjoint = overlaps.disjoint(self.arrays, self.written)
        if not self.disjoint:
            if self.compilation.device is not CPU:
                overlaps.check_dtypes_apart(self.arrays, self.written, self.compilation.device)
            self._switch(specialisation=dataclasses.replace(specialisation, disjoint=False))
            self._find_arrays()
        plan = self.compilation.plan
        for reference, scalar in plan.fits:
            scalars.convert(reference, self.lookups[reference], scalar)
        self._numbers: dict[tuple[Reference, Data], Any] = {
            (p.reference, p.type): scalars.convert(p.reference, self.lookups[p.reference], p.type)
            for p in plan.parameters
            if p.part == "value" and p.reference and isinstance(p.type, Scalar)
        }
        self.copies = overlaps.native_copies(self.arrays, self.written)
        self._dispatch = None
        if self.compilation.device is not CPU and 0 not in self.extent:
            self._join_arrays()
            self._dispatch = _dispatch_class()(self)

    def run(self) -> None:
        if 0 in self.extent:
            return
        if self._dispatch:
            self._dispatch.run()
        else:
            values = list(map(self.value, self.compilation.plan.parameters))
            self.program().run(values, self.extent)
        for name in self.copies.keys() & self.written:
            np.copyto(self.arrays[name], self.copies[name])  # type: ignore[arg-type]
        for name in self.written:
            given = self.arguments.foreign if name in self._foreign else self.lookups
            borrowing.note_write(given[name])
        if self.compilation.plan.checks:
            faults.raise_reported(
                self.lookups[FAULT], self.compilation.plan, self.function.__name__
            )

    def shortcut(self, previous: Shortcut | None) -> Shortcut | None:
        """A faster way to make launches like this one on `cpu`, and those that `previous` makes."""
        if self.compilation.device is not CPU or self.compilation.plan.checks:
            return previous
        shortcut: Shortcut | None = self.program().shortcut(self, previous)
        return shortcut

    def repeats(self, previous: Shortcut | None) -> Shortcut | None:
        """Likewise on any other device."""
        return self._dispatch.repeats(previous) if self._dispatch else previous

    def program(self) -> Any:
        return compilations.load(self.compilation, self.request)

    def adapt(self, adaptations: Adaptations) -> None:
        if adaptations != self.request.adaptations:
            self._switch(adaptations=adaptations)

    def takes_offset(self, name: Reference) -> bool:
        """Whether the kernel is passed the start of this array's buffer, and an offset."""
        joined = self.request.specialisation.joined
        return self.request.adaptations.offsets or any(name in names for names in joined)

    def value(self, parameter: PlannedParameter) -> Any:
        """What to pass, with arrays where they are."""
        name, axis = parameter.reference, parameter.axis
        if name is None:
            return self.global_size[axis]
        if parameter.part == "value":
            return self._numbers[name, parameter.type]
        array = self.copies.get(name, self.arrays.get(name))
        array = self.lookups[name] if array is None else array
        if parameter.part == "pointer":
            return array
        if parameter.part == "shape":
            return array.shape[axis]
        # NumPy leaves any stride at all on an axis that is never stepped along.
        return array.strides[axis] // array.itemsize if array.shape[axis] > 1 and array.size else 0

    @property
    def global_size(self) -> tuple[int, ...]:
        size = self.compilation.plan.group_size or (1,) * len(self.extent)
        return tuple(n * items for n, items in zip(self.extent, size, strict=True))

    @property
    def touches_host(self) -> bool:
        return any(isinstance(array, np.ndarray) for array in self.arguments.arrays.values())

    def _switch(self, **changes: Any) -> None:
        compilations.set_aside(self.compilation)
        self.request = self.request._replace(**changes)
        self.compilation = compilations.find(self.request)

    def _join_arrays(self) -> None:
        joins = joins_arrays(self.compilation.device._context.driver.target)
        if joins and (joined := overlaps.sharing_buffers(self.arrays | self.copies, self.written)):
            usual = self.request.specialisation
            self._switch(specialisation=dataclasses.replace(usual, joined=joined))

    def _find_arrays(self) -> None:
        self.arrays: dict[Reference, overlaps.Array] = {}  # those whose elements are used
        self.written: list[Reference] = []
        for parameter in self.compilation.plan.parameters:
            if parameter.part == "pointer" and (name := parameter.reference):
                array = as_array(name, self.lookups[name])
                assert array is not None
                self.arrays[name] = overlaps.located(array)
                if parameter.written:
                    if problem := overlaps.write_problem(self.arrays[name]):
                        raise LaunchError(f"`{name}` is {problem}, but the kernel writes to it")
                    self.written.append(name)
        self.arrays |= file_maps.merged(self.arrays, self.written)


def compile_together(launches: Iterable[Launch]) -> None:
    """Compiles launches in one batch for each device, so that running them compiles nothing."""
    compilations.build((launch.compilation, launch.request) for launch in launches)


@functools.cache
def _dispatch_class() -> type[Dispatch]:
    with COMPILING:
        from polykern.runtime.launch.dispatch import Dispatch

    return Dispatch
