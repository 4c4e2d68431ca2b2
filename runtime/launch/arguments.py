"""From the arguments of a call to the types that a kernel is compiled for."""

from __future__ import annotations

import copy
import dataclasses
import enum
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from polykern.runtime import recording
from polykern.runtime.launch import scalars
from polykern.runtime.memory.interop import borrowing, tensors
from polykern.runtime.memory.storage import HostArray, View
from polykern.runtime.signature import Parameter, Wanted
from polykern.transpiler import adapters, structs
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.ir.types import Data, Scalar, Struct
from polykern.transpiler.language import ArrayAnnotation
from polykern.transpiler.limits import EXPRESSION_DEPTH
from polykern.transpiler.specialisation import (
    ARRAYS,
    MAX_NARROW_SPAN,
    Argument,
    ArrayArgument,
    ConstantArgument,
    Reference,
    ScalarArgument,
    Step,
    StructArgument,
    TupleArgument,
    layout_of,
    span_of,
)


def as_array(name: object, value: object) -> HostArray | View | None:
    """The one place where a value becomes an array; None if it is no array."""
    if isinstance(value, View):
        return value
    if not isinstance(value, np.ndarray):
        return borrowing.borrow(name, value) if borrowing.is_foreign(value) else None
    masked = sys.modules.get("numpy.ma")  # slow to import, and unused unless it is here
    if masked and isinstance(value, masked.MaskedArray):
        raise LaunchError(
            f"`{name}` is a masked array, and a kernel would ignore its mask: "
            f"pass `{name}.filled(...)`, or `{name}.data` and `{name}.mask`"
        )
    return np.asarray(value)


def is_scalar_type(value: object) -> bool:
    if isinstance(value, type):
        named = value in scalars.WEAK or value in np.sctypeDict.values()
        return named or structs.is_struct_class(value)
    return isinstance(value, np.dtype)


class Arguments:
    """The types of a call's arguments, and their values after any annotation's conversion.

    `stand_ins` names the parameters where a type may stand for a value, as in `source`.
    """

    def __init__(
        self,
        parameters: tuple[Parameter, ...],
        given: Mapping[str, Any],
        stand_ins: Collection[str] = (),
    ) -> None:
        self.values = dict(given)
        self.arrays: dict[Reference, HostArray | View] = {}
        self.foreign: dict[Reference, Any] = {}  # those of other libraries, as they were given
        # What stands in for a value; and that value, with the function that makes one of the other.
        self.adapted: dict[Reference, Any] = {}
        self.originals: dict[Reference, tuple[Any, Callable[[Any], Any]]] = {}
        self.wide = False  # something needs 64-bit indices
        self._stand_ins = stand_ins
        self._enclosing: list[object] = []  # the dataclasses being searched, which may form a ring
        self.types = tuple(map(self._parameter, parameters))

    def _parameter(self, parameter: Parameter) -> Argument:
        name, wanted = parameter.name, parameter.wanted
        recorded = recording.current()
        if recorded and (held := _carrier(name, self.values[name], wanted, recorded)) is not None:
            self.values[name], wanted = held, None
        takes_number = parameter.constant or isinstance(wanted, ScalarArgument | StructArgument)
        adapter = _number_or_adapted if takes_number else adapters.adapted
        value = self.values[name] = self._adapt(Reference(name), self.values[name], adapter)
        if parameter.constant:
            return _constant(name, self._with_arrays_shared(Reference(name), value))
        stand_in = name in self._stand_ins
        if wanted is None or (value is None and parameter.optional):
            return self._type_of(Reference(name), value, stand_in)
        if isinstance(wanted, ArrayAnnotation):
            found = self._type_of(Reference(name), value, stand_in)
            if not (
                isinstance(found, ArrayArgument)
                and found.ndim == wanted.ndim
                and structs.matches(wanted.element, found.element)
            ):
                raise LaunchError(f"`{name}` must be {wanted}, not {describe(value)}")
            return self._with_lengths(name, found, wanted) if wanted.lengths else found
        if stand_in and is_scalar_type(value):
            return wanted
        if isinstance(wanted, StructArgument):
            self.values[name] = _converted(Reference(name), value, wanted.type)
            return self._type_of(Reference(name), self.values[name], stand_in)
        if not scalars.is_number(value):
            raise LaunchError(f"`{name}` must be a number, not {describe(value)}")
        number = self.values[name] = scalars.convert(name, value, wanted.type, exact=True)
        if isinstance(value, int) and type(number) is int and not isinstance(value, bool):
            number = value  # an `IntFlag` stays one
        return self._type_of(Reference(name), number, stand_in) if wanted.weak else wanted

    def _with_lengths(self, name: str, found: ArrayArgument, wanted: ArrayAnnotation) -> Argument:
        array = self.arrays.get(Reference(name))
        given = found.lengths or wanted.lengths if array is None else array.shape
        pairs = list(zip(given, wanted.lengths, strict=True))
        if any(None not in pair and pair[0] != pair[1] for pair in pairs):
            raise LaunchError(f"`{name}` must be {wanted}, and its shape is {given}")
        own = found.lengths or wanted.lengths
        lengths = tuple(a or b for a, b in zip(own, wanted.lengths, strict=True))
        return dataclasses.replace(found, lengths=lengths)

    def _adapt(self, name: Reference, value: Any, adapter: Callable[[Any], Any]) -> Any:
        if (result := adapter(value)) is not value:
            self.originals[name] = value, adapter
            if name.steps:
                self.adapted[name] = result
        return result

    def _with_arrays_shared(self, name: Reference, value: Any, inside: bool = False) -> Any:
        """A dataclass, or if it holds other libraries' arrays, a copy with polykern's for them.

        All else in it is looked up as the kernel needs it, like the attributes of `self`.
        """
        if inside and borrowing.is_foreign(value):
            self.foreign[name], self.arrays[name] = value, borrowing.borrow(name, value)
            return self.arrays[name]
        if structs.is_users_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            parts = {Step("attribute", each): getattr(value, each, None) for each in names}
        elif inside and isinstance(value, tuple):
            parts = {Step("item", k): item for k, item in enumerate(value)}
        else:
            return value
        if any(value is outer for outer in self._enclosing):
            return value
        self._enclosing.append(value)
        shared = {s: self._with_arrays_shared(name.then(s), p, True) for s, p in parts.items()}
        self._enclosing.pop()
        if all(shared[step] is part for step, part in parts.items()):
            return value
        if isinstance(value, tuple):
            self.adapted[name] = tuple.__new__(type(value), shared.values())
        else:
            self.adapted[name] = copy.copy(value)
            for step, part in shared.items():
                object.__setattr__(self.adapted[name], step.key, part)
        return self.adapted[name]

    def _type_of(self, name: Reference, value: Any, stand_in: bool) -> Argument:
        value = self._adapt(name, value, adapters.adapted)
        if (array := as_array(name, value)) is not None:
            self.arrays[name] = array
            if not isinstance(value, ARRAYS):
                self.foreign[name] = value
            element = scalars.data_of(name, array.dtype)
            self.wide |= span_of(array) > MAX_NARROW_SPAN
            return ArrayArgument(element, array.ndim, layout_of(array))
        if isinstance(value, np.void) and value.dtype.names:
            return _value_of(scalars.data_of(name, value.dtype))
        if scalars.is_number(value) or isinstance(value, np.number):
            self.wide |= isinstance(value, int) and not Scalar.INT32.holds(value)
            return scalars.type_of(name, value)
        if isinstance(value, tuple):
            if len(name.steps) > EXPRESSION_DEPTH:
                raise LaunchError(f"`{name.root}` nests tuples too deeply")
            items = tuple(
                self._type_of(name.then(Step("item", i)), item, stand_in)
                for i, item in enumerate(value)
            )
            if struct := structs.of_value(value):
                return StructArgument(struct)
            return TupleArgument(items, type(value) if hasattr(value, "_fields") else None)
        if stand_in and isinstance(value, ArrayAnnotation):
            if value.element is None:
                raise LaunchError(f"`{name}` needs a dtype, as in pk.{value}[pk.float32]")
            return ArrayArgument(value.element, value.ndim, lengths=value.lengths)
        if stand_in and is_scalar_type(value):
            if isinstance(value, type) and value in scalars.WEAK:
                return scalars.WEAK[value]
            return _value_of(scalars.data_of(name, structs.dtype(value)))
        if structs.is_users_dataclass(value):
            return ConstantArgument(self._with_arrays_shared(name, value))
        if dtype := adapters.dtype_name(value):
            raise LaunchError(f"`{name}` is the dtype {dtype}, which kernels do not have")
        if value is None or callable(value) or isinstance(value, np.dtype | enum.Enum):
            return ConstantArgument(value)
        raise LaunchError(f"`{name}` is {describe(value)}, {_advice(name, value)}")


def _carrier(
    name: str, value: object, wanted: Wanted, recorded: recording.Recording
) -> HostArray | View | None:
    """A recorded launch reads an annotated number from a 0-D array, which must have its type.

    The view is read-only, since a kernel that changes such a number must not change the array.
    """
    if not isinstance(wanted, ScalarArgument):
        return None
    array = as_array(name, value)
    if array is None or array.ndim:
        return None
    is_float = wanted == scalars.WEAK[float] and array.dtype != np.float64
    dtype = np.dtype(np.float32) if is_float else wanted.type.dtype
    if array.dtype != dtype and (array := recorded.converted(array, dtype)) is None:
        return None
    if isinstance(array, View):
        return View(array._memory, array.dtype, array._window, writable=False)
    return np.broadcast_to(array, ())


def _number_or_adapted(value: Any) -> Any:
    return adapters.adapted(scalars.number_in(value))


def _value_of(type: Data) -> Argument:
    return StructArgument(type) if isinstance(type, Struct) else ScalarArgument(type)


def _converted(name: Reference, value: Any, wanted: Data) -> Any:
    """A tuple or a record as an instance of the struct's class."""
    if isinstance(wanted, Scalar):
        if not scalars.is_number(value):
            raise LaunchError(f"`{name}` must be a number, not {describe(value)}")
        if wanted.is_integer:
            scalars.convert(name, value, Scalar.INT64 if wanted.is_signed else wanted, exact=True)
        return value
    names = tuple(member.name for member in wanted.members)
    given = getattr(value, "_fields", names) if isinstance(value, tuple) else None
    given = value.dtype.names if isinstance(value, np.void) else given
    if given != names or (not isinstance(value, np.void) and len(value) != len(names)):
        raise LaunchError(
            f"`{name}` must be a {wanted}, with the fields {', '.join(names)}, "
            f"not {describe(value)}"
        )
    origin: Any = wanted.origin
    origin = type(value) if isinstance(value, origin) else origin  # a subclass keeps its methods
    return origin._make(
        _converted(name.then(Step("attribute", member.name)), value[k], member.type)
        for k, member in enumerate(wanted.members)
    )


def _constant(name: str, value: object) -> ConstantArgument:
    if type(value) in (list, dict, set) or isinstance(value, ARRAYS):
        raise LaunchError(
            f"`{name}` is a pk.constexpr, so it cannot be {describe(value)}: "
            "pass a number or a tuple"
        )
    return ConstantArgument(value)


def describe(value: object) -> str:
    if isinstance(value, ARRAYS):
        return f"a {value.ndim}-D array of {value.dtype}"
    if isinstance(value, ArrayAnnotation):
        return f"the type {value}"
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _advice(name: Reference, value: object) -> str:
    if isinstance(value, ArrayAnnotation):
        return "which only `source` takes: a launch needs an array"
    if isinstance(value, list) and not all(
        isinstance(v, list) or scalars.is_number(v) for v in value
    ):
        return f"which a kernel cannot take: pass `tuple({name})`, which copies none of its items"
    if isinstance(value, getattr(sys.modules.get("torch"), "SymInt", ())):
        return f"a length that PyTorch is tracing: {tensors.USE_AN_OPERATOR}"
    if isinstance(value, dict):
        return "which a kernel cannot take: pass its values apart, or in a dataclass"
    if isinstance(value, list | range) or hasattr(value, "__array__"):
        return f"not a NumPy array: pass `np.asarray({name})`"
    return (
        "which a kernel cannot take: pass arrays, numbers, enum members, functions, dtypes, None, "
        "or tuples or dataclasses of them, or annotate the parameter with pk.constexpr"
    )
