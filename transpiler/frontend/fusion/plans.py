"""What the host must know to run a fused function.

A *slot* is one operand of the function's kernels: an array or a number that is passed, an array
that is captured, one of an array's sizes, or the result of a reduction.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import FunctionType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.errors import Span
from polykern.transpiler.specialisation import ARRAYS, Reference

Sources = tuple[int, ...]  # the slots of the arrays that broadcast to a value's shape


class Given(NamedTuple):
    name: str
    reference: Reference
    is_array: bool


class Measure(NamedTuple):
    name: str
    sources: Sources
    what: Literal["size", "ndim", "shape"] | int  # or the length of this axis
    span: Span


class Reduction(NamedTuple):
    name: str
    sources: Sources
    operation: str
    options: tuple[tuple[str, Any], ...]  # formulas, or tuples of them


class Applied(NamedTuple):
    """A step of a *formula*, which the host evaluates at each call.

    The other formulas are literals, `Reference`s and `Measure`s.
    """

    operation: str  # a function of `operator`, a built-in, or a dtype
    operands: tuple[Any, ...]


class Result(NamedTuple):
    sources: Sources
    reduction: int | None  # its slot, if it is nothing but that


class Choice(NamedTuple):
    """A value comes from either, by the path that is taken, and is computed in the first's shape.

    Where the shapes differ, a rehearsal must show that the call takes no such path.
    """

    first: Sources
    second: Sources
    span: Span


class Update(NamedTuple):
    """An array is filled or changed in place, which cannot give it a larger shape."""

    before: Sources
    after: Sources
    span: Span
    rebinds_scalars: bool  # if it is 0-D it is a NumPy scalar, for which `+=` makes a new one


class Plan(NamedTuple):
    slots: tuple[Given | Measure | Reduction, ...]  # each needs only those before it
    results: tuple[Result, ...]
    several: bool  # whether the function returns a tuple
    choices: tuple[Choice, ...]
    updates: tuple[Update, ...]
    loops: tuple[Any, ...]  # formulas, each true if its loop has a round, as this plan assumes


RECORDS = Given, Measure, Reduction, Applied, Result, Choice, Update, Plan  # for the disk cache


class FusedFunction:
    """Kernels, and other fused functions, call the function that it wraps."""


class Stage:
    """A part of a fused function, as a function of one element of each slot.

    Compilations are found by the class of such an object, so each part has a subclass.
    """

    __slots__ = ("arguments", "function", "values")

    title: ClassVar[str]  # for its kernel, as these are for that kernel's operands
    names: ClassVar[tuple[str, ...]]
    part: ClassVar[int | tuple[int, ...]]  # the slot of a reduction, or which of the results
    unread: ClassVar[list[int]]  # the slots of arrays that do not reach it, given as any number
    empty_loops: ClassVar[tuple[Any, ...]]  # what its plan was made for
    rebindings: ClassVar[frozenset[Span]]  # the updates that meet a scalar
    check: ClassVar[bool]  # the option of `@pk.fuse`

    def __init__(
        self, function: FunctionType, arguments: Mapping[str, Any], values: tuple[Any, ...]
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.values = values  # of the slots, as they were found

    def __call__(self, *elements: Any) -> Any:
        raise NotImplementedError("a stage runs only in a kernel")


def is_array(value: object) -> bool:
    return isinstance(value, ARRAYS) or any(
        hasattr(type(value), name) for name in ("__dlpack__", "__cuda_array_interface__")
    )


def role_of(value: object) -> Literal["array", "number", "constant"]:
    """Of an argument. A bool is a constant, so that it may choose between arrays and types."""
    if isinstance(value, np.generic):
        return "constant" if isinstance(value, np.bool_ | np.flexible) else "number"
    if isinstance(value, int | float | complex):
        return "constant" if isinstance(value, bool) else "number"
    if isinstance(value, list | range) or is_array(value):
        return "array"
    return "number" if isinstance(value, tuple) and structs.of_value(value) else "constant"
