"""One launch, with every rule of launching checked. Shortcuts only repeat what this accepted."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polykern.runtime import compilations, devices, memory, scalars, settings
from polykern.runtime.arguments import Arguments, plain_array
from polykern.runtime.manifest import Lookups
from polykern.runtime.options import Options
from polykern.runtime.signature import Parameter
from polykern.targets.emitted import PlannedParameter
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.specialisation import Reference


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
    ) -> None:
        self.function = function
        self.parameters = parameters
        self.given = given
        self.args, self.kwargs = call
        keyword = self.kwargs.get
        if keyword("stream") is not None:
            raise LaunchError("`stream` must be None: launches on the cpu device have no streams")
        self.device_setting = settings.device()
        driver = devices.driver_for(devices.device(keyword("device")))
        self.geometry = options.geometry(
            keyword("ndrange"), keyword("groups"), keyword("group_size")
        )
        self.arguments = Arguments(parameters, given)
        self.lookups = Lookups(function, self.arguments.values)

        specialisation = options.specialise(self.arguments, self.geometry)
        self.compilation = compilations.find(driver, specialisation, self.lookups, on_change)
        self.extent = self.geometry.extent(function.__name__, self.compilation.plan)
        self._find_arrays()
        self.disjoint = memory.disjoint(self.arrays, self.written)
        if not self.disjoint:
            specialisation = dataclasses.replace(specialisation, disjoint=False)
            self.compilation = compilations.find(driver, specialisation, self.lookups, on_change)
            self._find_arrays()
        for reference, scalar in self.compilation.plan.fits:
            scalars.convert(reference, self.lookups[reference], scalar)
        self.copies = memory.native_copies(self.arrays, self.written)
        self._values = [self._value(p) for p in self.compilation.plan.parameters]

    def run(self) -> None:
        if 0 in self.extent:
            return
        self.compilation.program.run(self._values, self.extent)
        for name in self.copies.keys() & self.written:
            np.copyto(self.arrays[name], self.copies[name])

    def _find_arrays(self) -> None:
        self.arrays: dict[Reference, memory.Array] = {}  # those whose elements are used
        self.written: list[Reference] = []
        for parameter in self.compilation.plan.parameters:
            if parameter.part == "pointer" and (name := parameter.reference):
                self.arrays[name] = plain_array(name, self.lookups[name])
                if parameter.written:
                    memory.check_writable(name, self.arrays[name])
                    self.written.append(name)

    def _value(self, parameter: PlannedParameter) -> Any:
        name, axis = parameter.reference, parameter.axis
        if name is None:
            return self.global_size[axis]
        if parameter.part == "value":
            return scalars.convert(name, self.lookups[name], parameter.type)
        array = self.copies.get(name, self.arrays.get(name))
        array = np.asarray(self.lookups[name]) if array is None else array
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
