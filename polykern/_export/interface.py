"""The C signature of a launcher, and how its parameters become the kernel's."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from polykern._export.conditions import Number, failure
from polykern._export.formulas import Local, functions_in, in_c
from polykern.targets import assumptions
from polykern.targets.emitted import LaunchPlan, PlannedParameter
from polykern.targets.names import legal
from polykern.transpiler import formulas, limits, shared_arrays
from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import Error
from polykern.transpiler.formulas import Formula
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.specialisation import MAX_NARROW_SPAN, Reference

_FLOATS = {Scalar.FLOAT32: "float", Scalar.FLOAT64: "double"}
_AS_IN_PYTHON: dict[Data, Data] = {Scalar.FLOAT32: Scalar.FLOAT64, Scalar.INT: Scalar.INT64}
# What a launcher's body mentions, and so a parameter must not hide.
_VOCABULARY = re.compile(r"(polykern_|POLYKERN_|cl_|(cl|cuda|hip)[A-Z])\w*[^_]|memcpy")


def c_type(type: Data) -> str:
    """A half is its bits. What C has no portable name for is `void`."""
    if not isinstance(type, Scalar) or type.is_complex:
        return "void"
    if type.is_half:
        return f"uint{type.bits}_t"
    return _FLOATS.get(type, "bool" if type is Scalar.BOOL else f"{type}_t")


@dataclass(frozen=True)
class Array:
    name: str
    element: Data
    written: bool
    shape: tuple[str, ...]  # the parameters that give it
    pointer: str  # its C type


class Limit(NamedTuple):
    name: str
    lowest: int
    highest: int


class Passed(NamedTuple):
    """One of the kernel's own parameters."""

    type: str
    name: str
    value: str
    planned: PlannedParameter


class Interface:
    """`value_of` gives the value, or the type standing for it, that the kernel was emitted for."""

    def __init__(self, plan: LaunchPlan, value_of: Callable[[Reference], Any], target: str) -> None:
        self.plan = plan
        self.symbol = plan.entry.removesuffix("_entry" if target == "cpu" else "").rstrip("_")
        self.parameters: list[list[tuple[str, str]]] = []  # types and names, an argument to a row
        self.arrays: list[Array] = []
        self.sizes: list[str] = []  # of arrays whose elements are not used
        self.limits: list[Limit] = []
        self.most = MAX_NARROW_SPAN if plan.index_type is Scalar.INT32 else 1 << 58
        self._buffer = "cl_mem" if target == "opencl" else None  # every array's type
        self._value_of = value_of
        self._taken = {plan.entry, *(parameter.name for parameter in plan.parameters)}
        self._shapes: dict[Reference, dict[int, str]] = {}
        self._given: dict[PlannedParameter, tuple[str, str]] = {}
        passed = (parameter.reference for parameter in plan.parameters)
        fitting = shared_arrays.requirements(plan.shared_arrays, limits.SHARED_BYTES, rounded=False)
        used = formulas.needed(plan.formulas, passed, plan.conditions + fitting)
        self.functions = functions_in(used)
        if target != "metal" and (lacking := self.functions & formulas.OF_ARRAYS.keys()):
            name = formulas.PYTHON_FORMS[min(lacking)].template.partition("(")[0]
            raise Error(
                f"{name}() of Python's floats is computed by NumPy, which a launcher cannot call\n"
                "hint: give its array a dtype, as in np.array(..., np.float32), so that the kernel "
                "computes it; or pass the result as an argument"
            )
        self._taken |= self.functions
        self._parameters = [
            replace(p, name=self.fresh(p.name)) if target != "metal" and self._hides(p.name) else p
            for p in plan.parameters
        ]

        taken = [*self._parameters, *self._read_by(used)]
        conditions = dict.fromkeys(fitting + plan.sure_bounds + plan.conditions)
        tested = [p for c in conditions for p in formulas.parts(c) if isinstance(p, Given)]
        taken += self._only_tested(tested, taken)
        for reference in dict.fromkeys(p.reference for p in (*plan.inputs, *taken)):
            parts = [p for p in taken if p.reference == reference]
            if not (reference and parts) or formulas.is_computed(reference):
                continue
            (self._add_number if parts[0].part == "value" else self._add_array)(reference, parts)
        word = "groups" if plan.group_size else "ndrange"
        own = {p.axis: p.name for p in self._parameters if p.reference is None}
        self.extent = [
            own.get(axis) or self.fresh(word + (str(axis) if plan.rank > 1 else ""))
            for axis in range(plan.rank)
        ]
        self.parameters.append([("int64_t", name) for name in self.extent])
        self._locals: dict[Reference, Local] = {}
        self.computed = self._computed(used)
        numbers = {given: self._number(given) for given in tested}
        failures = {c: text for c in conditions if (text := failure(c, numbers))}
        self.failures = list(failures.values())  # in C, and then in words
        # The size of an empty array does not limit its other axes.
        self.tested_axes = [
            name
            for array in self.arrays
            for name in array.shape
            if len(array.shape) > 1 and name in {number.text for number in numbers.values()}
        ]
        matrices = {name for name, shape in self._shapes.items() if len(shape) > 1}
        self.conditions = assumptions.spelled(list(failures), plan.rank, matrices)

    def _hides(self, name: str) -> bool:
        return name in (self.plan.entry, *self.functions) or bool(_VOCABULARY.fullmatch(name))

    def _read_by(self, used: Sequence[Formula]) -> Iterator[PlannedParameter]:
        """The parameters that the formulas need. They take Python's numbers in 64 bits."""
        read = {
            part for _, term in used for part in formulas.parts(term) if isinstance(part, Given)
        }
        names = {(p.part, p.reference, p.axis): p.name for p in reversed(self._parameters)}
        for p in self.plan.inputs:
            if (key := (p.part, p.reference, p.axis)) in read:
                if key not in names:
                    names[key] = self.fresh(legal(p.name) + "_" * self._hides(p.name))
                yield replace(p, name=names[key], type=_AS_IN_PYTHON.get(p.type, p.type))

    def _only_tested(
        self, tested: Sequence[Given], taken: Sequence[PlannedParameter]
    ) -> list[PlannedParameter]:
        """The parameters that nothing but a condition needs."""
        known = {(p.part, p.reference, p.axis) for p in taken}
        found = []
        for part, reference, axis in dict.fromkeys(tested):
            if reference is None or formulas.is_computed(reference):
                continue
            is_in_shape = part == "shape" and ("pointer", reference, 0) in known
            if (part, reference, axis) not in known and not is_in_shape:
                name = legal(str(reference) + (f"_{part}{axis}" if part != "value" else ""))
                name = self.fresh(name + "_" * self._hides(name))
                found.append(PlannedParameter(name, part, Scalar.INT64, reference, axis))
        return found

    def _number(self, given: Given) -> Number:
        part, reference, axis = given
        if reference is None:
            return Number(self.extent[axis], 1, self.most)
        if part == "shape":
            return Number(self._shapes[reference][axis], 0, self.most)
        declared = (each for p, each in self._given.items() if p.reference == reference)
        type, name = (self._locals.get(reference) or next(declared))[:2]
        if type == "uint64_t":
            return Number(f"({name} > INT64_MAX ? INT64_MIN : (int64_t){name})", -(2**63), 2**63)
        bounds = (0, 1) if type == "bool" else Scalar(type.removesuffix("_t")).bounds
        lowest, highest = next((limit[1:] for limit in self.limits if limit.name == name), bounds)
        return Number(name if type == "int64_t" else f"(int64_t){name}", lowest, highest)

    def _computed(self, used: Sequence[Formula]) -> list[Local]:
        """The launcher's variables that have the formulas' values."""
        declared = {(p.part, p.reference, p.axis): each for p, each in self._given.items()}

        def given(term: Given) -> str:
            if term.reference is None:
                return self.extent[term.axis]
            type, name = declared[term]
            return f"(int64_t){name}" if re.fullmatch(r"u?int(8|16|32)_t", type) else name

        own = {p.reference: p.name for p in reversed(self._parameters)}
        names = {
            ref: own.get(ref) or self.fresh(legal(str(ref)) + "_" * self._hides(str(ref)))
            for ref, _ in used
        }
        found = self._locals = dict(zip(names, in_c(used, names, given), strict=True))
        self._given |= {p: found[p.reference][:2] for p in self._parameters if p.reference in found}
        return list(found.values())

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def passed(self) -> Iterator[Passed]:
        for planned in self._parameters:
            given_type, value = self._given.get(planned) or ("int64_t", self.extent[planned.axis])
            type = given_type if planned.part == "pointer" else c_type(planned.type)
            if (
                planned.part == "value"
                and isinstance(half := planned.type, Scalar)
                and half.is_half
            ):
                value = f"({type})polykern_half({value}, {half.bits}, {half.fraction_bits})"
            elif type != given_type:
                value = f"({type}){value}"
            yield Passed(type, planned.name, value, planned)

    def overlaps(self) -> Iterator[tuple[int, int]]:
        """The pairs of arrays that must be apart."""
        for second, later in enumerate(self.arrays):
            for first, earlier in enumerate(self.arrays[:second]):
                if earlier.written or later.written:
                    yield first, second

    def _add_number(self, reference: Reference, parts: list[PlannedParameter]) -> None:
        types = {part.type: part for part in parts if isinstance(part.type, Scalar)}
        widest = max(types, key=lambda type: (type.is_integer, type.bits))
        declared = ("float" if widest.is_half else c_type(widest), types[widest].name)
        self.parameters.append([declared])
        self._given |= dict.fromkeys(parts, declared)
        if widest.is_integer:
            narrowed = [type for found, type in self.plan.fits if found == reference]
            ranges = [type.bounds for type in (*types, *narrowed) if type.is_integer]
            if self._is_python_int(reference):  # a loop may count up to it in the index type
                ranges.append((-self.most, self.most))
            lowest, highest = max(low for low, _ in ranges), min(high for _, high in ranges)
            if (lowest, highest) != widest.bounds:
                self.limits.append(Limit(declared[1], lowest, highest))

    def _is_python_int(self, reference: Reference) -> bool:
        with contextlib.suppress(TypeError):  # a member of a struct that only its class stands for
            value = self._value_of(reference)
            return value is int or type(value) is int
        return False

    def _add_array(self, reference: Reference, parts: list[PlannedParameter]) -> None:
        if any(part.part == "stride" for part in parts):
            raise Error(
                f"`{reference}` is not contiguous, and a launcher takes only contiguous arrays\n"
                "hint: make it a parameter, and give its type with --args"
            )
        shape = {part.axis: part.name for part in parts if part.part == "shape"}
        self._given |= {part: ("int64_t", part.name) for part in parts}
        pointer = next((part for part in parts if part.part == "pointer"), None)
        if pointer is None:
            self._shapes[reference] = shape
            self.sizes += shape.values()
            self.parameters.append([("int64_t", name) for name in shape.values()])
            return
        stem = re.sub("_+$", "", pointer.name)
        axes = range(self._value_of(reference).ndim)
        names = tuple(shape.get(axis) or self.fresh(f"{stem}_shape{axis}") for axis in axes)
        self._shapes[reference] = dict(enumerate(names))
        type = self._buffer or f"{'' if pointer.written else 'const '}{c_type(pointer.type)}*"
        self._given[pointer] = type, pointer.name
        self.arrays.append(Array(pointer.name, pointer.type, pointer.written, names, type))
        self.parameters.append([(type, pointer.name), *(("int64_t", name) for name in names)])
