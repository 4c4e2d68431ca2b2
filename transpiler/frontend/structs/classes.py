"""The classes of a kernel's structs and named tuples, and the ways to them that a launch checks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core.captures import Captures
from polykern.transpiler.frontend.core.values import Home, Static
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir.types import Data, Struct, Vector, vector_of
from polykern.transpiler.source.code_objects import nested_code
from polykern.transpiler.specialisation import Capture, Reference, Step

Way = tuple[type, Reference]


class Classes:
    """A struct's type knows its class, but not how the kernel came by it. So methods are looked
    up along one way to the class, and a launch checks that all the others still lead there."""

    def __init__(self, captures: Captures) -> None:
        self._captures = captures
        self._given: list[Way] = []
        self._used: dict[type, Static] = {}

    def add_argument(self, argument: object, reference: Reference) -> None:
        """An argument's type, or the value of a constant one."""
        self._given += _ways_in(argument, reference)

    def find(self, cls: type) -> Static:
        if cls not in self._used:
            ways = [reference for found, reference in self._ways() if found is cls]
            # The function's own names first: they are the same for all arguments.
            reference = min(ways, key=lambda way: (way.root is not None, len(way.steps)))
            self._captures.recorded.setdefault(reference, Capture(reference, cls, hidden=False))
            self._used[cls] = Static(cls, reference)
        return self._used[cls]

    def record_ways(self) -> None:
        for cls, reference in self._ways() if self._used else ():
            if cls in self._used:
                self._captures.record_same(Static(cls, reference), self._used[cls])

    def _ways(self) -> list[Way]:
        ways = list(self._given)
        for capture in self._captures.recorded.values():
            ways += dict(reversed(list(_ways_in(capture.value, capture.reference)))).items()
        return ways

    def adopt(self, struct: Struct, home: Home) -> Struct:
        """A struct that has no class, with the one that a function can see with its fields."""
        reference = home.reference
        if struct.origin or reference is None:
            return struct
        if isinstance(struct, Vector):
            element = struct.element
            element = self.adopt(element, home) if isinstance(element, Struct) else element
            return vector_of(element, struct.shape)
        seen = self.visible(struct, home)
        if len(seen) != 1:
            members = tuple(
                m._replace(type=self.adopt(m.type, home)) if isinstance(m.type, Struct) else m
                for m in struct.members
            )
            return Struct(struct.name, members, struct.itemsize)
        [(cls, step)] = seen.items()
        self._captures.recorded[reference.then(step)] = Capture(reference.then(step), cls, False)
        adopted = structs.adopted(struct, struct_values.class_type(cls, self._captures.widths))
        assert isinstance(adopted, Struct)
        return adopted

    def visible(self, struct: Struct, home: Home) -> dict[type, Step]:
        """The classes with a struct's field names; of several, those that fit it best."""
        function: Any = home.function
        steps = [Step("cell", name) for name in function.__code__.co_freevars]
        seen: dict[type, Step] = {}
        for step in (*steps, *(Step("global", name) for name in list(function.__globals__))):
            with contextlib.suppress(ValueError):  # a cell that is not assigned yet
                found = step.take(function)
                if structs.is_struct(found) and found._fields == structs.names(struct):
                    seen.setdefault(found, step)
        used = {name for code in nested_code(function.__code__) for name in code.co_names}
        used.update(function.__code__.co_freevars)
        widths = self._captures.widths
        typed = {
            cls: step
            for cls, step in seen.items()
            if structs.matches(struct_values.class_type(cls, widths), struct)
        }
        seen = typed or seen
        return {cls: step for cls, step in seen.items() if step.key in used} or seen

    def missing(self, struct: Struct, home: Home, subject: str) -> CompileError:
        """For a method or an operator of a struct that `adopt` gives no class."""
        seen = [cls.__name__ for cls in self.visible(struct, home)]
        why = f"{' and '.join(seen)} both have" if seen else "no NamedTuple in sight has"
        example = seen[0] if seen else "Point"
        return CompileError(
            f"{subject} needs a class, but this struct's dtype has none, "
            f"and {why} its fields ({', '.join(structs.names(struct))})",
            hint=f"check the name, or annotate the array with pk.Array1D[{example}], "
            f"or make it with pk.dtype({example})",
        )


def _ways_in(value: object, reference: Reference) -> Iterator[Way]:
    struct = value if isinstance(value, Struct) else structs.carried_by(value)
    if struct:
        if isinstance(value, type):
            yield value, reference
        yield from _origins(struct, reference, ())
    elif isinstance(value, type) and issubclass(value, tuple):
        yield value, reference
    elif isinstance(value, tuple | list):
        if hasattr(value, "_fields"):
            yield type(value), reference.then(Step("attribute", "__class__"))
        for k, item in enumerate(value):
            if not isinstance(item, int | float):
                yield from _ways_in(item, reference.then(Step("item", k)))


def _origins(type: Data | None, reference: Reference, path: tuple[str, ...]) -> Iterator[Way]:
    if isinstance(type, Struct):
        if type.origin and type.origin is not tuple:
            yield type.origin, reference.then(Step("struct", path))
        for member in type.members:
            yield from _origins(member.type, reference, (*path, member.name))
