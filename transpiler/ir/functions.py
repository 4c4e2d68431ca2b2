"""The functions of the IR, what a target may take each to mean, and the kernel."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Literal as OneOf

from polykern.transpiler.checks import Check
from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.errors import Span
from polykern.transpiler.formulas import Formula
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.expressions import (
    Var,
)
from polykern.transpiler.ir.statements import (
    Block,
    Scope,
)
from polykern.transpiler.ir.types import (
    Scalar,
)
from polykern.transpiler.shared_arrays import SharedArray
from polykern.transpiler.specialisation import Joined, Reference


@dataclass(frozen=True)
class Collective:
    """A reduction, scan or broadcast. All of its scope must reach it, and only a scan's result
    varies there. The barriers in it order nothing of the user's.

    `operator` is given where the function's first parameter and only result are one scalar, and
    it computes just what a vendor's primitive of that name may. An exclusive scan has none.
    """

    scope: Scope
    kind: OneOf["reduce", "scan", "broadcast"]
    operator: OneOf["add", "mul", "min", "max", "and", "or", "xor"] | None = None


@dataclass(frozen=True)
class WideAccess:
    """Moves `count` consecutive scalars, from its first parameter on, which points at them and may
    not be aligned. They are a load's results, and a store's other parameters."""

    kind: OneOf["load", "store"]
    count: int


@dataclass(frozen=True)
class Operator:
    """Arithmetic on whole vectors, from `vectors`. With `itemwise`, `name` is a row of `OPERATIONS`
    or "cast", which is applied to each item. Otherwise it is the function's own, such as "dot"."""

    name: str
    itemwise: bool = False
    maps: bool = False  # it calls a function of numbers, of that name, for each item


@dataclass(frozen=True)
class Elementary:
    """A function of `library/mathematics`. If it `is_fused`, it rests on `fma`, and `name` is the
    row of `OPERATIONS` that a processor without that instruction had better use."""

    name: str
    is_fused: bool


@dataclass(frozen=True)
class Native:
    """The user's own code for the target being compiled for, in place of a body.

    `code` is text and the parameters that go between. It is an expression for the only result, or
    else statements. It writes through the pointers whose types are writable.
    """

    code: tuple[str | Var, ...]
    is_expression: bool
    includes: tuple[str, ...] = ()  # each with its <> or ""
    varies: bool = False  # its result may differ among work-items that pass the same arguments


@dataclass(frozen=True, eq=False)
class Function:
    """One specialisation of a Python function, known by identity: names may repeat.

    Parameters are scalars, structs and pointers, passed by value; the body may assign them.
    `results` only name and type what `Return` gives, and never appear in the body.

    `meaning` lets a target use its vendor's own way instead of the body, so passes keep the
    parameters and results that it speaks of.
    """

    name: str
    parameters: tuple[Var, ...]
    results: tuple[Var, ...]
    body: Block = field(repr=False)
    span: Span = field(repr=False)
    docstring: str | None = None
    pure: bool = True  # it writes only its own private arrays, and has no other effect
    prelude: bool = False  # polykern's own, so its spans are not the user's
    meaning: Collective | WideAccess | Operator | Elementary | Native | None = None
    symbol: str | None = None  # of a kernel whose text is to have another name than its Python

    @property
    def is_native(self) -> bool:
        return isinstance(self.meaning, Native)

    @functools.cached_property
    def effects(self) -> Effect:
        """Those of a call of it."""
        effects = effects_of(self.body) & ~Effect.OWN_STORE
        if self.is_native:
            effects = Effect.VENDOR_CODE | Effect.ORDERS_MEMORY  # it may hold a barrier
        elif isinstance(self.meaning, Collective):
            effects &= ~Effect.ORDERS_MEMORY
        # A pure function stores only to its own arrays, even if through pointers.
        return effects & ~Effect.STORE if self.pure else effects | Effect.IMPURE_CALL


@dataclass(frozen=True)
class Binding:
    """What a launch passes for one parameter of the kernel, converted to the parameter's type.

    No parameter of a kernel is a struct or a complex number: each member is bound apart.
    """

    reference: Reference
    part: OneOf["value", "pointer", "shape", "stride"]  # strides count elements
    axis: int = 0
    weak: bool = field(default=False, compare=False)  # the value is one of Python's numbers


@dataclass(frozen=True)
class Kernel:
    function: Function
    bindings: tuple[Binding, ...]  # one for each of the function's parameters
    signature: str  # for the header: "saxpy(a: float, x: float32[:], y: float32[:])"
    rank: int
    group_size: tuple[int, ...] | None  # None for a plain kernel, whose guard a target writes
    index_type: Scalar
    fast_math: bool
    disjoint: bool  # no written array overlaps another, so pointers may be `restrict`
    fits: tuple[tuple[Reference, Scalar], ...] = ()  # weak arguments, and types they must fit
    checks: tuple[Check, ...] = ()  # what a checked build may report
    fma: bool = True  # a multiply and an add may be fused
    joined: Joined = ()  # for a target whose buffers may not overlap
    conditions: tuple[Condition, ...] = ()  # it is right only for launches that meet them all
    sure_bounds: tuple[Condition, ...] = ()  # a launch that fails one is out of bounds
    formulas: tuple[Formula, ...] = ()  # for the bindings whose values the host computes
    inputs: tuple[tuple[Var, Binding], ...] = ()  # with formulas: its parameters without them
    shared_arrays: tuple[SharedArray, ...] = ()  # that the launch sizes
    merges_axes: bool = False  # an axis of some view runs across several of its array's
    short_lengths: tuple[tuple[Given, int], ...] = ()  # parameters, until a pass fixes them
    channels: int = 0  # one of those that the last id indexes, and so is likely to range over

    @property
    def cooperative(self) -> bool:
        return self.group_size is not None
