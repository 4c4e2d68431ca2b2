"""What symbolic execution knows of a value, and of a place in a function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polykern.transpiler.analysis.integers.atoms import Atoms
from polykern.transpiler.analysis.integers.forms import ONE, ZERO, Case, Fact, Facts, Form
from polykern.transpiler.analysis.integers.places import Location, Stretch
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, Struct, Type

_FACTS_KEPT = 64  # the nearest


class Truth(NamedTuple):
    """A bool: the facts that follow if it is true, and if it is false. None if it never is."""

    if_true: Facts | None = ()
    if_false: Facts | None = ()
    decides_true: bool = False  # it is true whenever the facts of `if_true` hold
    decides_false: bool = False

    @property
    def negation(self) -> Truth:
        return Truth(self.if_false, self.if_true, self.decides_false, self.decides_true)

    def conjunction(self, other: Truth) -> Truth:
        if self.if_true is None or other.if_true is None:
            return FALSE
        if self.if_false is None or other.if_false is None:
            return other if self.if_false is None else self
        decides = self.decides_true and other.decides_true
        return Truth(
            self.if_true + other.if_true, _common([self.if_false, other.if_false]), decides
        )


TRUE = Truth((), None, decides_true=True)
FALSE = TRUE.negation

# An integer, a bool, a struct's members by name, a pointer, or anything else.
Value = Form | Truth | dict[str, "Value"] | Location | None


def comparison(name: str, a: Form, b: Form) -> Truth:
    if name == "ne":
        return comparison("eq", a, b).negation
    if name == "eq":
        low, high = (gap := a - b).range
        if low == high == 0 or not low <= 0 <= high:
            return TRUE if low == high == 0 else FALSE
        apart = Fact(gap - 1) if low == 0 else Fact(-gap - 1) if high == 0 else Fact(gap, True)
        return Truth((Fact(gap), Fact(-gap)), (apart,), True, not apart.differs)
    room = (b - a if name in ("lt", "le") else a - b) - (name in ("lt", "gt"))
    if room.range.low >= 0 or room.range.high < 0:
        return TRUE if room.range.low >= 0 else FALSE
    return Truth((Fact(room),), (Fact(-room - 1),), True, True)


def unknown(atoms: Atoms, type: Type) -> Value:
    if isinstance(type, Struct):
        return {}  # its members get their atoms when they are first read
    if type is Scalar.BOOL:
        return Truth()
    return atoms.unknown(type) if isinstance(type, Scalar) and type.is_integer else None


def as_integer(atoms: Atoms, truth: Truth) -> Form:
    sides = (ONE, truth.if_true), (ZERO, truth.if_false)
    return atoms.one_of([Case(value, facts) for value, facts in sides if facts is not None])


class State(NamedTuple):
    """A place that can be reached."""

    variables: dict[ir.Var, Value]
    facts: Facts
    stretch: Stretch

    def given(self, facts: Facts | None) -> State | None:
        """A copy, on a path that goes on only if these hold."""
        if facts is None:
            return None
        return State({**self.variables}, extended(self.facts, facts), self.stretch)

    def branched(self) -> State:
        """The same, on a path that its whole group takes."""
        return self._replace(stretch=Stretch(self.stretch))


def extended(facts: Facts, more: Facts) -> Facts:
    return (facts + more)[-_FACTS_KEPT:]


def merged(atoms: Atoms, paths: Sequence[State | None]) -> State | None:
    """Where paths meet. A variable that some of them never assigned is zero on those."""
    states = [state for state in paths if state]
    if len(states) <= 1:
        return states[0] if states else None
    shared = _common([state.facts for state in states])
    own = [tuple(fact for fact in state.facts if fact not in shared) for state in states]
    variables: dict[ir.Var, Value] = {}
    for var in {var: None for state in states for var in state.variables}:
        values = [state.variables.get(var, unassigned(var)) for state in states]
        same = all(value is values[0] for value in values)
        variables[var] = values[0] if same else chosen(atoms, values, own)
    return State(variables, shared, Stretch.after([state.stretch for state in states]))


def unassigned(var: ir.Var) -> Value:
    if var.type is Scalar.BOOL:
        return Truth()
    if isinstance(var.type, Scalar):
        return ZERO if var.type.is_integer else None
    return {} if isinstance(var.type, Struct) else None


def chosen(atoms: Atoms, values: Sequence[Value], facts: Sequence[Facts]) -> Value:
    """One of these values, each with the facts that hold if it is the one."""
    pairs = list(zip(values, facts, strict=True))
    if cases := [Case(value, own) for value, own in pairs if isinstance(value, Form)]:
        assert len(cases) == len(pairs)
        return atoms.one_of(cases)
    if truths := [(value, own) for value, own in pairs if isinstance(value, Truth)]:
        negations = [(truth.negation, own) for truth, own in truths]
        return Truth(_if_true(truths), _if_true(negations))
    return {} if isinstance(values[0], dict) else None


def _if_true(truths: Sequence[tuple[Truth, Facts]]) -> Facts | None:
    possible = [own + truth.if_true for truth, own in truths if truth.if_true is not None]
    return _common(possible) if possible else None


def _common(each: Sequence[Facts]) -> Facts:
    shared = set(each[0]).intersection(*each[1:])
    return tuple(fact for fact in each[0] if fact in shared)
