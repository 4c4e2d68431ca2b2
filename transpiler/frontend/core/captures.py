"""Python objects that a kernel reads from outside, as values, and the record of each lookup.

Compiled code is right only while the globals, closure cells and attributes that it read stay as
they were. Each lookup is therefore recorded as a `Capture`, which the runtime checks at a launch.
Most captured values are compiled in. Arrays and some numbers become *hidden arguments* instead:
the launch passes them, so that only a change of their type compiles the kernel again.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import is_dataclass, replace
from enum import Enum, IntFlag
from itertools import repeat
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from polykern.transpiler import limits, structs
from polykern.transpiler.adapters import adapted
from polykern.transpiler.aliases import Alias
from polykern.transpiler.conditions import Given
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.values import (
    CAPTURED,
    Dict,
    Home,
    Iteration,
    List,
    Memory,
    Number,
    Record,
    Static,
    Strength,
    Tuple,
    Value,
    View,
    Widths,
)
from polykern.transpiler.frontend.rows.axes import Axes
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Pointer, Scalar, Space, Struct
from polykern.transpiler.specialisation import (
    ARRAYS,
    MAX_NARROW_SPAN,
    ArrayArgument,
    Capture,
    FlagArgument,
    Lengths,
    Reference,
    ScalarArgument,
    Step,
    layout_of,
    span_of,
)

# Given a hidden argument's reference and kind, its value in the function being lowered.
Receive = Callable[[Reference, Value], Value]

_PYTHON_NUMBERS = (bool, int, float, complex)
_TABLES = (tuple, list, dict, MappingProxyType)
_LIBRARIES = ("math", "cmath", "numpy", "polykern")
_MOST_HIDDEN_ITEMS = 16  # a longer tuple is a table, which is quicker to index and to launch with


class Element(NamedTuple):
    """An array that a fused function captures, and of which it sees one element at a time."""

    place: Reference  # where the host has put it
    need: Reference
    kind: Value


class Captures:
    def __init__(self, widths: Widths, pinned: Callable[[Reference], bool], axes: Axes) -> None:
        self.widths = widths
        self.axes = axes
        self.recorded: dict[Hashable, Capture] = {}
        self.hidden_numbers: dict[Reference, None] = {}
        self.needs_wide_index = False
        self.has_float64_array = False
        self.is_fusing = False
        self.elements: dict[int, Element] = {}  # by the array's id
        self._pinned = pinned
        self._first_references: dict[Hashable, Reference] = {}
        self._constants: dict[Reference, Value] = {}
        self._objects: dict[Reference | None, object] = {}  # in which something was looked up

    def home(self, function: FunctionType, reference: Reference | None) -> Home:
        """One home for a function however it was reached, so that it is compiled once."""
        if reference and not function.__closure__:
            reference = self._first(function, reference, function)
        return Home(function, reference)

    def _first(self, place: Hashable, reference: Reference, found: object) -> Reference:
        """The first way by which a place was reached. A launch checks that both still agree."""
        first = self._first_references.setdefault((reference.root, place), reference)
        self.record_same(Static(found, reference), Static(found, first))
        return first

    def record_same(self, a: Static, b: Static) -> None:
        if a.reference and b.reference and a.reference != b.reference:
            self.recorded[a.reference, b.reference] = Capture(
                a.reference, a.value, False, b.reference
            )

    def look_up(self, home: Home, name: str, receive: Receive) -> Value:
        function, reference = home
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        step = Step("cell" if name in cells else "global", name)
        try:
            found = step.take(function)
        except (LookupError, ValueError):
            raise CompileError(
                f"`{name}` is not defined",
                hint="assign it earlier in the function, pass it as an argument, or import it",
            ) from None
        if reference is None:
            return self.fixed(found)
        place = id(cells.get(name, function.__globals__)), name
        reference = self._first(place, reference.then(step), found)
        hides = name in cells or (_is_passed(reference) and not isinstance(found, _TABLES))
        return self.take(found, reference, hides, receive)

    def follow(self, owner: Static, step: Step, receive: Receive) -> Value:
        """An attribute, default or item of an object. Raises what `Step.take` does."""
        found = step.take(owner.value)
        self._objects[owner.reference] = owner.value
        if owner.reference is None or isinstance(owner.value, np.dtype | str):
            return self.fixed(found)
        hides = owner.hides and (step.kind != "default" or _is_passed(owner.reference))
        hides = hides and not isinstance(owner.value, Enum)  # each member is compiled apart
        if isinstance(owner.value, ModuleType):
            library = owner.value.__name__.partition(".")[0] in _LIBRARIES
            hides = _is_passed(owner.reference) and not (library or isinstance(found, _TABLES))
        reference = owner.reference.then(step)
        if isinstance(owner.value, MethodType) and step.key == "__self__":
            reference = self._holder_of(Static(found, reference))
        return self.take(found, reference, hides, receive)

    def _holder_of(self, bound: Static) -> Reference:
        """For `p.method.__self__`, `p`, so that the method's arrays are the kernel's and not their
        aliases."""
        assert bound.reference
        holder = Reference(bound.reference.root, bound.reference.steps[:-2])
        if self._objects.get(holder) is not bound.value:
            return bound.reference
        self.record_same(bound, Static(bound.value, holder))
        return holder

    def argument(self, held: object, reference: Reference) -> Value:
        """A compile-time argument. What is read from it later may still be hidden."""
        held = adapted(held)
        if _is_plain(held):
            return self.constant(held, name_of(reference))
        if isinstance(held, tuple):
            steps = (reference.then(Step("item", k)) for k in range(len(held)))
            items = tuple(map(self.argument, held, steps))
            return _sequence(held, items, None)
        return self.fixed(held) if isinstance(held, Alias) else Static(held, reference, hides=True)

    def fixed(self, found: object) -> Value:
        """An object that cannot change between launches."""
        if _is_plain(found):
            return _classless(self.constant(found, None))
        if isinstance(found, Alias):
            return Static(found.original)
        return Tuple(tuple(map(self.fixed, found))) if isinstance(found, tuple) else Static(found)

    def take(self, found: object, reference: Reference, hides: bool, receive: Receive) -> Value:
        if reference in self._constants:
            return self._constants[reference]
        if self.is_fusing and (element := self.elements.get(id(found))):
            self.record_same(Static(found, reference), Static(found, element.place))
            return receive(element.need, element.kind)
        found = _as_it_is(adapted(found), reference)
        hidden = isinstance(found, ARRAYS) or _is_record(found)
        if (
            hides
            and _is_number(found)
            and not (self.is_fusing and isinstance(found, bool | np.bool_))
        ):
            self.hidden_numbers[reference] = None
            hidden = not self._pinned(reference)
        elif hides and _is_sequence(found) and _is_few_numbers(found):
            return self._take_apart(found, reference, receive)
        if reference.steps:
            self.recorded[reference] = Capture(reference, found, hidden)
        if hidden:
            return receive(reference, self._hidden_kind(found, reference))
        if _is_plain(found):
            value = self._constants[reference] = self.constant(found, name_of(reference))
            return value
        if _is_sequence(found):
            items = [
                self.take(
                    item, reference.then(Step("item", k)), hides and is_dataclass(item), receive
                )
                for k, item in enumerate(found)
            ]
            if isinstance(found, list):
                self.refuse_fused_arrays(reference, *found)
            return _sequence(found, items, name_of(reference))
        if isinstance(found, range):
            bounds = found.start, found.stop, found.step
            parts = (numbers.converted(n, Scalar.INT, wrap=False) for n in bounds)
            return Iteration(
                "range", tuple(numbers.constant(n, Scalar.INT, Strength.INDEX) for n in parts)
            )
        if isinstance(found, dict | MappingProxyType):
            keys = self.follow(Static(found, reference), Step("dict", "keys"), receive)
            assert isinstance(keys, Tuple)
            return Dict(found, reference, hides, keys=keys)
        if isinstance(found, list | set):
            raise CompileError(
                f"`{reference}` is a {type(found).__name__}, which kernels cannot use",
                hint="make it a tuple, a plain list or a NumPy array",
            )
        if hasattr(type(found), "__dlpack__"):
            raise CompileError(
                f"`{reference}` is another library's array, which a kernel cannot capture",
                hint=f"pass it as an argument, or capture pk.asarray({reference}, copy=False)",
            )
        return self.fixed(found) if isinstance(found, Alias) else Static(found, reference, hides)

    def refuse_fused_arrays(self, container: Reference, *items: object) -> None:
        """The survey of a fused function follows arrays and functions only through tuples."""
        for item in items if self.is_fusing else ():
            if isinstance(item, ARRAYS) or callable(item):
                raise CompileError(
                    f"a fused function cannot take an array or a function from `{container}`",
                    hint="pass it as an argument, or keep it in a tuple",
                )
            self.refuse_fused_arrays(container, *item if isinstance(item, tuple) else ())

    def _take_apart(self, found: Sequence[Any], reference: Reference, receive: Receive) -> Value:
        """A tuple or a struct whose numbers are hidden arguments, as they would be alone."""
        self.recorded[reference] = Capture(reference, found, True)
        steps = (reference.then(Step("item", k)) for k in range(len(found)))
        items = tuple(map(self.take, found, steps, repeat(True), repeat(receive)))
        return self._as_struct(found, items) or _sequence(found, items, name_of(reference))

    def constant(self, found: Any, name: str | None) -> Value:
        """A number, or a struct, tuple or list of them at any depth."""
        if _is_sequence(found):
            if len(found) > limits.TUPLE_ITEMS:
                raise too_many_items()
            fields = getattr(found, "_fields", ())
            names = [f"{name}_{field}" if name else None for field in fields]
            items = tuple(map(self.constant, found, names or [None] * len(found)))
            return self._as_struct(found, items) or _sequence(found, items, name)
        if plain := _python_type(found):
            number = numbers.weak(
                found if isinstance(found, IntFlag) else plain(found), self.widths
            )
        else:
            number = numbers.constant(found.item(), scalar_of(found.dtype), Strength.TYPED)
        if name is None or (isinstance(number.value, float) and not math.isfinite(number.value)):
            return number

        def declare(scalar: Scalar) -> ir.Expr:
            literal = number.spell(scalar)
            if not isinstance(literal, ir.Literal):
                return literal
            return ir.Constant(name, replace(literal, hexadecimal=_looks_like_bits(literal)))

        return numbers.with_name(number, declare)

    def _as_struct(self, found: Any, items: Sequence[Value]) -> Record | None:
        """None unless its class is a struct that holds these numbers."""
        if structs.of_value(found) is None:
            return None
        struct = struct_values.class_type(type(found), self.widths)
        try:
            made = struct_values.by_class(Tuple(tuple(items)), struct)
        except CompileError:
            return None
        assert isinstance(made, Record)
        # Such a field has no width of its own, so a Python number stays weak and exact in it.
        hints = structs.pythons_fields(struct)
        stays = (
            name in hints and hints[name] is _python_type(getattr(found, name))
            for name in made.fields
        )
        kept = [a if is_own else b for a, b, is_own in zip(items, made.items, stays, strict=True)]
        return struct_values.of_items(struct, kept)

    def array_kind(self, argument: ArrayArgument, reference: Reference, shape: Lengths) -> View:
        """`shape` is as much as is known of it in this launch."""
        memory = Memory(ir.Var("placeholder", Pointer(argument.element, Space.GLOBAL)))
        lengths = self.axes.lengths(reference, shape, argument.lengths)
        sizes = tuple(map(_size, lengths))
        for axis, size in enumerate(sizes):
            if size.value is None:
                self.axes.by_var[size.expr] = Given("shape", reference, axis)
        unknown = (_size(None),) * argument.ndim
        strides = {"contiguous": None, "rows": (*unknown[1:], _size(1)), "strided": unknown}
        return View(memory, sizes, strides[argument.layout] if argument.ndim else None)

    def _hidden_kind(self, found: Any, reference: Reference) -> Value:
        if isinstance(found, ARRAYS):
            element = structs.of_type(found.dtype) or scalar_of(found.dtype, f"`{reference}`")
            self.has_float64_array |= holds_float64(element)
            self.needs_wide_index |= span_of(found) > MAX_NARROW_SPAN
            argument = ArrayArgument(element, found.ndim, layout_of(found))
            return self.array_kind(argument, reference, found.shape)
        if _is_record(found):
            struct = structs.of_type(found.dtype) or scalar_of(found.dtype, f"`{reference}`")
            return struct_values.load(ir.Var("placeholder", struct))
        if isinstance(found, bool | float | complex):
            return numbers.placeholder(numbers.weak_type(found, self.widths), Strength.WEAK)
        if isinstance(found, int):
            self.needs_wide_index |= not Scalar.INT32.holds(found)
            held = Scalar.UINT64 if found >= 1 << 63 else Scalar.INT64
            kind = scalar_kind(ScalarArgument(held, weak=True), self.widths)
            return replace(kind, flags=IntFlag) if isinstance(found, IntFlag) else kind
        return numbers.placeholder(scalar_of(found.dtype, f"`{reference}`"), Strength.TYPED)


def holds_float64(type: Data | None) -> bool:
    if isinstance(type, Struct):
        return any(holds_float64(member.type) for member in type.members)
    return type is not None and type.real is Scalar.FLOAT64


def _is_passed(reference: Reference) -> bool:
    """Whether it comes with an argument, other than as part of a struct's class."""
    return reference.root is not None and all(kind != "struct" for kind, _ in reference.steps)


def _python_type(found: object) -> type | None:
    """That of a weak number. An `np.float64` is a float, and is weak."""
    return next((kind for kind in _PYTHON_NUMBERS if isinstance(found, kind)), None)


def _is_number(found: object) -> bool:
    if isinstance(found, np.generic) and Scalar.of(found.dtype):
        return True
    return isinstance(found, (*_PYTHON_NUMBERS, np.number))


def _is_record(found: object) -> bool:
    """An element of a structured array, which changes with the array."""
    return isinstance(found, np.void) and found.dtype.names is not None


def _is_sequence(found: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(found, tuple) or type(found) is list


def _sequence(found: object, items: Sequence[Value], name: str | None) -> Tuple:
    if isinstance(found, list):
        return List(tuple(items), name, shares=frozenset([CAPTURED]))
    fields = getattr(found, "_fields", ())
    return Tuple(tuple(items), name, fields, origin=type(found) if fields else None)


def _classless(value: Value) -> Value:
    """A launch could not check the methods of a class that no reference leads to."""
    if not isinstance(value, Tuple):
        return value
    return replace(value, items=tuple(map(_classless, value.items)), origin=None)


def _as_it_is(found: object, reference: Reference, depth: int = 0) -> object:
    """A copy of a list, so that what is compiled is what is recorded, whatever a thread does."""
    if depth > limits.CALL_DEPTH:
        raise CompileError(f"`{reference}` nests too deeply", hint="no list may hold itself")
    if type(found) is list:
        return [_as_it_is(item, reference, depth + 1) for item in found]
    return found


def _is_plain(found: object) -> bool:
    return all(map(_is_plain, found)) if _is_sequence(found) else _is_number(found)


def _is_few_numbers(found: Sequence[Any]) -> bool:
    def count(value: object) -> int:
        return sum(map(count, value)) if _is_sequence(value) else 1

    return _is_plain(found) and count(found) <= _MOST_HIDDEN_ITEMS


def _looks_like_bits(literal: ir.Literal) -> bool:
    """Python keeps no record of how a module's constant was written."""
    value = literal.value
    return type(value) is int and value >= 0xFFFF and value & (value + 1) == 0


def name_of(reference: Reference) -> str:
    """An identifier for a captured value: `self.weights[0]` is `weights_0`, and `p.x` is `p_x`."""
    name = reference.root or ""
    is_field = name not in ("", "self")
    for kind, key in reference.steps:
        is_field &= kind == "item" or (kind == "attribute" and not key.startswith("__"))
        if kind != "struct":
            is_joined = is_field or kind in ("item", "dict")
            name = re.sub(r"\W", "_", f"{name}_{key}") if is_joined else key
    return name


def too_many_items() -> CompileError:
    return CompileError(
        f"a tuple may hold at most {limits.TUPLE_ITEMS} numbers", hint="use a NumPy array"
    )


def scalar_of(dtype: np.dtype[Any], owner: str = "this") -> Scalar:
    scalar = Scalar.of(dtype)
    if scalar is None:
        raise CompileError(
            f"{owner} has the dtype {dtype}, which kernels cannot use",
            hint="use bool, or an integer, float or complex type of at most 64 bits a part",
        )
    return scalar


def scalar_kind(argument: ScalarArgument, widths: Widths) -> Number:
    if not argument.weak:
        return numbers.placeholder(argument.type, Strength.TYPED)
    held = {
        Scalar.INT64: Scalar.INT,
        Scalar.FLOAT64: widths.default_float,
        Scalar.COMPLEX128: numbers.complex_of(widths.default_float),
    }
    kind = numbers.placeholder(held.get(argument.type, argument.type), Strength.WEAK)
    return replace(kind, flags=argument.origin) if isinstance(argument, FlagArgument) else kind


def _size(known: int | None) -> Number:
    if known is None:
        return numbers.placeholder(Scalar.INT, Strength.INDEX)
    return numbers.constant(known, Scalar.INT, Strength.INDEX)
