"""A kernel's source text for a target, from values or from types that stand for them."""

from __future__ import annotations

import dataclasses
import itertools
import types
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polykern import targets
from polykern.runtime import settings
from polykern.runtime.launch.arguments import Arguments, is_scalar_type
from polykern.runtime.launch.scalars import is_number
from polykern.runtime.locks import COMPILING
from polykern.runtime.memory import overlaps
from polykern.runtime.memory.storage import View
from polykern.runtime.options import Options
from polykern.runtime.signature import Parameter
from polykern.targets.emitted import USUAL, Adaptations, Emitted
from polykern.transpiler import conditions, formulas
from polykern.transpiler.checks import FAULT
from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.errors import CompileError, LaunchError
from polykern.transpiler.ir.types import Pointer, Scalar
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.specialisation import ARRAYS, Reference, StructArgument

if TYPE_CHECKING:
    from polykern.runtime.launch.geometry import Geometry
    from polykern.transpiler.ir import nodes as ir
    from polykern.transpiler.profile import Profile

_MAX_READINGS = 64
# What is tried for the parts of a condition that are not known, and in how many ways at most.
_SIZE_ENDS, _SIGNED_ENDS, _MAX_TRIES = (1, 2**31), (1, 2**31, -(2**31)), 729


def emit(kernel: ir.Kernel, target: str, adaptations: Adaptations = USUAL) -> Emitted:
    targets.extension(target)  # which refuses a target that has no text
    with COMPILING:
        from polykern.transpiler.pipeline import room_to_recurse

        with room_to_recurse():
            return targets.emit(kernel, target, adaptations)


def translate(
    function: types.FunctionType,
    options: Options,
    parameters: tuple[Parameter, ...],
    given: Mapping[str, Any],
    geometry: Geometry,
    profile: Profile,
) -> ir.Kernel:
    values = completed(function, parameters, given)
    errors = []
    with COMPILING:
        for stand_ins in itertools.islice(_readings(parameters, values), _MAX_READINGS):
            try:
                arguments = Arguments(parameters, values, stand_ins)
                return _transpile(function, options, arguments, geometry, profile)
            except CompileError as error:
                errors.append(error)
    raise errors[0]


def completed(
    function: types.FunctionType, parameters: tuple[Parameter, ...], given: Mapping[str, Any]
) -> dict[str, Any]:
    """With a type standing for each argument that only its annotation gives."""
    return {
        p.name: given[p.name] if p.name in given else _annotated(function, p) for p in parameters
    }


def _annotated(function: types.FunctionType, parameter: Parameter) -> object:
    name, wanted = parameter.name, parameter.wanted
    if isinstance(wanted, ArrayAnnotation):
        return wanted
    if wanted is None:
        raise LaunchError(
            f"{function.__name__}() needs "
            + (
                f"a value for `{name}`, which is a pk.constexpr"
                if parameter.constant
                else f"a value or a type for `{name}`, which has no annotation that gives its type"
            )
        )
    if isinstance(wanted, StructArgument):
        return wanted.type.origin
    if not wanted.weak:
        return wanted.type.dtype
    return {Scalar.BOOL: bool, Scalar.INT64: int}.get(wanted.type, float)


def _readings(parameters: tuple[Parameter, ...], values: Mapping[str, Any]) -> Iterator[set[str]]:
    """Which arguments stand for values, likeliest first.

    `pk.float32` may stand for a number or be the dtype itself, and only the kernel's use of it
    can tell: where it is no good as a number, it is tried as a dtype.
    """
    unsure = [
        p.name
        for p in parameters
        if _holds_type(values[p.name]) and not p.constant and p.wanted is None
    ]
    for count in range(len(unsure) + 1):
        for dtypes in itertools.combinations(unsure, count):
            yield values.keys() - set(dtypes)


def _holds_type(value: object) -> bool:
    return any(map(_holds_type, value)) if isinstance(value, tuple) else is_scalar_type(value)


def _transpile(
    function: types.FunctionType,
    options: Options,
    arguments: Arguments,
    geometry: Geometry,
    profile: Profile,
) -> ir.Kernel:
    from polykern.transpiler.pipeline import transpile

    specialisation = options._replace(check=False).specialise(arguments, geometry, settings.check())
    kernel = transpile(function, specialisation, profile).kernel
    arrays: dict[Reference, overlaps.Array] = {}
    written = []
    for parameter, binding in zip(kernel.function.parameters, kernel.bindings, strict=True):
        if isinstance(parameter.type, Pointer) and binding.reference != FAULT:
            value = _found(function, arguments, binding.reference)
            if isinstance(value, np.ndarray | View):
                arrays[binding.reference] = overlaps.located(value)
                written += [binding.reference] if parameter.type.writable else []
    if not overlaps.disjoint(arrays, written):
        specialisation = dataclasses.replace(specialisation, disjoint=False)
        kernel = transpile(function, specialisation, profile).kernel
    while failed := _Known(function, arguments, geometry, kernel).failed():
        before = specialisation.doubted
        assert before is not None, "this one has no conditions"
        doubted = conditions.in_order(before + failed)
        specialisation = dataclasses.replace(
            specialisation, doubted=None if doubted == before else doubted
        )
        kernel = transpile(function, specialisation, profile).kernel
    return dataclasses.replace(kernel, joined=overlaps.sharing_buffers(arrays, written))


def _found(function: types.FunctionType, arguments: Arguments, reference: Reference) -> Any:
    return arguments.arrays.get(reference, reference.resolve(function, arguments.values))


class _UnknownError(Exception):
    """Only a type is given for this, or no range."""


class _Known(NamedTuple):
    """As much of a launch as the caller has told."""

    function: Any
    arguments: Arguments
    geometry: Geometry
    kernel: ir.Kernel

    def failed(self) -> tuple[Condition, ...]:
        return tuple(filter(self._fails, self.kernel.conditions))

    def _fails(self, condition: Condition) -> bool:
        """Whether what is known makes it fail, however small or large the rest may be."""
        known, ends = {}, {}
        for given in (part for part in formulas.parts(condition) if isinstance(part, Given)):
            try:
                known[given] = int(self._value(given))
            except _UnknownError:
                ends[given] = _SIGNED_ENDS if given.part in ("value", "stride") else _SIZE_ENDS
        tries = itertools.islice(itertools.product(*ends.values()), _MAX_TRIES)
        launches = (known | dict(zip(ends, each, strict=True)) for each in tries)
        is_told = bool(known) or not ends
        return is_told and not any(conditions.holds(condition, g.__getitem__) for g in launches)

    def _value(self, given: Given) -> Any:
        part, reference, axis = given
        if reference is None:
            if self.geometry.axes is None:
                raise _UnknownError
            size = self.kernel.group_size[axis] if self.kernel.group_size else 1
            items = self.geometry.axes[axis] * (size if self.geometry.groups else 1)
            return items // size if part == "num_groups" else items
        if formulas.is_computed(reference):
            return formulas.evaluate(dict(self.kernel.formulas)[reference], self._value)
        try:
            value = _found(self.function, self.arguments, reference)
        except (TypeError, AttributeError, LookupError):  # a member of a struct's class
            raise _UnknownError from None
        if not (is_number(value) if part == "value" else isinstance(value, ARRAYS)):
            raise _UnknownError
        if part == "stride":
            return value.strides[axis] // value.itemsize * (value.shape[axis] > 1)
        return value if part == "value" else value.shape[axis]
