"""What the survey knows of a value, and what it has found so far."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

import numpy as np

from polykern.transpiler import syntax
from polykern.transpiler.aliases import Alias
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend import names
from polykern.transpiler.fusion.plans import Choice, Given, Measure, Reduction, is_array, role_of
from polykern.transpiler.specialisation import Capture, Reference, Step

CALLERS = frozenset([None])  # the maker of an array that the function did not make


@dataclass(frozen=True)
class Each:
    """An array."""

    sources: frozenset[int]
    makers: frozenset[syntax.Node | None]  # two values with one in common may be one array
    slot: int | None = None  # if it is that very slot


@dataclass(frozen=True, eq=False)
class Known:
    """A Python object. If it `varies`, only its type is the same at each call."""

    value: Any
    reference: Reference | None = None
    varies: bool = False


@dataclass(frozen=True)
class Items:
    """A tuple. If it is not `counted`, its one item stands for any number of them."""

    items: tuple[Term, ...]
    counted: bool = True
    fields: tuple[str, ...] = ()


@dataclass(eq=False)
class Scope:
    home: Known  # the Python function whose globals and cells it sees
    outer: Scope | None = None
    names: dict[str, Term] = field(default_factory=dict)
    own: Iterable[str] = ()  # its locals, assigned yet or not

    def home_of(self, name: str) -> Scope | None:
        if name in self.names or name in self.own:
            return self
        return self.outer and self.outer.home_of(name)


@dataclass(frozen=True, eq=False)
class Inner:
    """A lambda or a `def` inside a function."""

    node: syntax.Function
    scope: Scope
    defaults: dict[str, Term]


Term = Each | Known | Items | Inner | None  # None is any other value, which has no array in it


def arrays_in(*terms: Term) -> Iterator[Each]:
    for term in terms:
        if isinstance(term, Each):
            yield term
        elif isinstance(term, Items):
            yield from arrays_in(*term.items)
        elif isinstance(term, Inner):
            yield from arrays_in(*term.defaults.values())


def made_from(maker: syntax.Node, *operands: Term) -> Term:
    """The result of an elementwise operation."""
    arrays = [*arrays_in(*operands), *_enclosed(operands, ())]
    sources = frozenset(slot for array in arrays for slot in array.sources)
    return Each(sources, frozenset([maker])) if sources else None


def _enclosed(terms: Iterable[Term], seen: tuple[Inner, ...]) -> Iterator[Each]:
    """The arrays that these functions see, in case whatever takes them calls them."""
    for term in terms:
        if isinstance(term, Items):
            yield from _enclosed(term.items, seen)
        elif isinstance(term, Inner) and term not in seen:
            homes = ((term.scope.home_of(name), name) for name in names.free(term.node))
            visible = [scope.names.get(name) for scope, name in homes if scope]
            yield from arrays_in(*visible)
            yield from _enclosed(visible, (*seen, term))


def lent(term: Term) -> Term:
    """As a helper sees it."""
    if isinstance(term, Items):
        return replace(term, items=tuple(map(lent, term.items)))
    return replace(term, makers=term.makers | CALLERS) if isinstance(term, Each) else term


def truth(term: Term) -> bool | None:
    """Of a condition that is certain to be a constant in the kernel."""
    if isinstance(term, Known) and (term.value is None or isinstance(term.value, bool | np.bool_)):
        return bool(term.value)
    return None


class Findings:
    def __init__(self, taken: Iterable[str]) -> None:
        self.slots: list[Given | Measure | Reduction] = []
        self.values: dict[int, object] = {}  # of the slots that are given
        self.captures: dict[Reference, Capture] = {}
        self.choices: dict[Choice, None] = {}
        self.replaced: dict[syntax.Node, int] = {}  # expressions that are slots
        self.reduced: dict[int, syntax.Expr] = {}  # the operand of each reduction
        self.decided: dict[syntax.If, bool] = {}
        self.updates: set[Span] = set()  # where an array is changed in place
        self.rebindings: set[Span] = set()  # where `+=` and its like may meet a number
        self._taken = set(taken)
        self._given: dict[Reference, int] = {}

    def add(self, slot: Given | Measure | Reduction) -> int:
        name = slot.name
        while any(name == other.name for other in self.slots) or (
            name in self._taken and not isinstance(slot, Given)
        ):
            name += "_"
        self.slots.append(slot._replace(name=name))
        return len(self.slots) - 1

    def argument(self, value: Any, reference: Reference, name: str) -> Term:
        role = role_of(value)
        if role == "constant" or reference.steps:  # the role of a whole argument is in the key
            self.captures[reference] = Capture(reference, value, _varies(value))
        if role != "constant":
            slot = self._slot(value, reference, name, role == "array")
            return _array(slot) if role == "array" else Known(value, reference, varies=True)
        if not isinstance(value, tuple):
            return _known(value, reference)
        fields = getattr(value, "_fields", ())
        items = (
            self.argument(item, reference.then(Step("item", k)), _item_name(name, k, fields))
            for k, item in enumerate(value)
        )
        return Items(tuple(items), fields=fields)

    def follow(self, owner: Known, step: Step) -> Term:
        """What is not there is left for the compiler to report."""
        if owner.reference is None or owner.varies or isinstance(owner.value, np.dtype | str):
            return None
        reference = owner.reference.then(step)
        try:
            value = step.take(owner.value)
        except (LookupError, AttributeError, TypeError, ValueError):
            return None
        return self._captured(value, reference, str(step.key))

    def join(self, a: Term, b: Term, span: Span | None) -> Term:
        """Either value. With a `span` they come from branches, and otherwise from a loop."""
        if a == b or (isinstance(a, Known) and isinstance(b, Known) and a.value is b.value):
            return None if _differ_in_place(a, b) else a
        if isinstance(a, Items) and isinstance(b, Items) and len(a.items) == len(b.items):
            pairs = zip(a.items, b.items, strict=True)
            return replace(a, items=tuple(self.join(x, y, span) for x, y in pairs))
        if isinstance(a, Inner) and isinstance(b, Inner) and a.node is b.node:
            return b
        for inner in (a, b):
            if isinstance(inner, Inner) and made_from(inner.node, inner):
                raise CompileError(
                    "a fused function cannot choose a function that sees its arrays",
                    inner.node.span,
                    "call it in the branch that makes it, or pass it the arrays",
                )
        arrays = list(arrays_in(a, b))
        if not arrays:
            return None
        first, last = arrays[0].sources, arrays[-1].sources
        if span and first != last:
            self.choices[Choice(tuple(sorted(first)), tuple(sorted(last)), span)] = None
        return Each(
            frozenset(slot for array in arrays for slot in array.sources),
            frozenset(maker for array in arrays for maker in array.makers),
        )

    def _captured(self, value: Any, reference: Reference, name: str) -> Term:
        self.captures[reference] = Capture(reference, value, _varies(value))
        if is_array(value) and not isinstance(value, np.generic):
            return _array(self._slot(value, reference, name, is_array=True))
        if not isinstance(value, tuple):
            return _known(value, reference)
        if all(role_of(item) == "number" for item in value):
            return Known(value, reference, varies=True)
        fields = getattr(value, "_fields", ())
        items = (
            self._captured(item, reference.then(Step("item", k)), _item_name(name, k, fields))
            for k, item in enumerate(value)
        )
        return Items(tuple(items), fields=fields)

    def _slot(self, value: object, reference: Reference, name: str, is_array: bool) -> int:
        if reference not in self._given:
            slot = self._given[reference] = self.add(Given(name, reference, is_array))
            self.values[slot] = value
        return self._given[reference]


def _array(slot: int) -> Each:
    return Each(frozenset([slot]), CALLERS, slot)


def _known(value: object, reference: Reference) -> Known:
    if isinstance(value, Alias):
        return Known(value.original, reference)
    return Known(value, reference, _varies(value))


def _varies(value: object) -> bool:
    return isinstance(value, tuple) or role_of(value) != "constant"


def _differ_in_place(a: Term, b: Term) -> bool:
    """Two numbers that are equal now need not be at the next call."""
    if not (isinstance(a, Known) and isinstance(b, Known)) or isinstance(a.value, FunctionType):
        return False
    return (a.varies or b.varies) and a.reference != b.reference


def _item_name(name: str, position: int, fields: tuple[str, ...]) -> str:
    return f"{name}_{fields[position] if fields else position}"
