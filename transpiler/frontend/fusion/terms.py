"""What the survey knows of a value, and what it has found so far."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, Literal

import numpy as np

from polykern.transpiler.aliases import Alias
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.fusion.plans import (
    Choice,
    Given,
    Measure,
    Reduction,
    Update,
    is_array,
    role_of,
)
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Capture, Reference, Step

CALLERS = frozenset([None])  # the maker of an array that the function did not make
_MOST_WAYS = 32

Ways = frozenset[frozenset[int]]
_NO_ARRAY: Ways = frozenset([frozenset()])


@dataclass(frozen=True)
class Array:
    """An array, at least on some path."""

    sources: frozenset[int]  # on any path
    ways: Ways  # each path has all the sources in one of these
    makers: frozenset[syntax.Node | None]  # two values with one in common may be one array
    slot: int | None = None  # if it is that very slot
    stays_array: bool = False  # if it is 0-D, where the result of an operation is a scalar
    parts: tuple[tuple[str, Term], ...] = ()  # the fields of a struct that the function made
    fork: Span | None = field(default=None, compare=False)  # where its paths part


@dataclass(frozen=True, eq=False)
class Known:
    """A Python object. If it `varies`, only its type is the same at each call."""

    value: Any
    reference: Reference | None = None
    varies: bool = False
    formula: Any = None  # of a number that is computed


@dataclass(frozen=True)
class Items:
    """A tuple. If it is not `counted`, each item stands for any number of them."""

    items: tuple[Term, ...]
    counted: bool = True
    fields: tuple[str, ...] = ()
    length: Any = None  # if it is not counted, perhaps an int or a formula
    first: Term = field(default=None, compare=False)  # of a range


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
class LocalFunction:
    """A lambda or a `def` inside a function."""

    node: syntax.Function
    scope: Scope
    defaults: dict[str, Term]


@dataclass(frozen=True)
class OneOfFunctions:
    """One of several functions."""

    functions: tuple[Known | LocalFunction, ...]


Term = (
    Array | Known | Items | LocalFunction | OneOfFunctions | None
)  # None is any other value, with no array in it


def arrays_in(*terms: Term) -> Iterator[Array]:
    for term in terms:
        if isinstance(term, Array):
            yield term
        elif isinstance(term, Items):
            yield from arrays_in(*term.items)
        elif isinstance(term, LocalFunction):
            yield from arrays_in(*term.defaults.values())


def made_from(maker: syntax.Node, *operands: Term) -> Term:
    """The result of an elementwise operation."""
    arrays = [*arrays_in(*operands), *enclosed(operands)]
    sources, ways = frozenset(slot for array in arrays for slot in array.sources), _NO_ARRAY
    for array in arrays:
        ways = _least(ours | theirs for ours in ways for theirs in array.ways)
    return Array(sources, ways, frozenset([maker]), fork=_fork(arrays)) if sources else None


def as_array(maker: syntax.Node, term: Term) -> Array:
    """The result of a function such as `np.where`, which never gives a scalar."""
    made = term if isinstance(term, Array) else Array(frozenset(), _NO_ARRAY, frozenset([maker]))
    return replace(made, stays_array=True)


def sharing(result: Term, *operands: Term) -> Term:
    """A result that may be one of its operands, or a view of one."""
    if not isinstance(result, Array):
        return result
    arrays = [result, *arrays_in(*operands), *enclosed(operands)]
    return replace(
        result,
        makers=frozenset(maker for array in arrays for maker in array.makers),
        stays_array=any(array.stays_array for array in arrays),
    )


def either(span: Span, *terms: Term) -> Array | None:
    """An array that is any one of these values, or a part of one."""
    arrays = list(arrays_in(*terms))
    if not arrays:
        return None
    ways = [way for array in arrays for way in array.ways]
    ways += () if all(any(arrays_in(term)) for term in terms) else _NO_ARRAY
    return Array(
        frozenset(slot for array in arrays for slot in array.sources),
        _least(ways),
        frozenset(maker for array in arrays for maker in array.makers),
        stays_array=any(array.stays_array for array in arrays),
        fork=_fork(arrays) or span,
    )


def _least(ways: Iterable[frozenset[int]]) -> Ways:
    """Those that hold no other; or if they are too many, what they all have."""
    found = set(ways)
    least = frozenset(way for way in found if not any(other < way for other in found))
    return least if len(least) <= _MOST_WAYS else frozenset([frozenset.intersection(*least)])


def _fork(arrays: Iterable[Array]) -> Span | None:
    return next((array.fork for array in arrays if array.ways != {array.sources}), None)


def enclosed(
    terms: Iterable[Term], but: Scope | None = None, seen: tuple[LocalFunction, ...] = ()
) -> Iterator[Array]:
    """The arrays that these functions see, in case whatever takes them calls them."""
    for term in terms:
        if isinstance(term, Items):
            yield from enclosed(term.items, but, seen)
        elif isinstance(term, LocalFunction) and term not in seen:
            homes = ((term.scope.home_of(name), name) for name in name_uses.free(term.node))
            visible = [scope.names.get(name) for scope, name in homes if scope and scope is not but]
            yield from arrays_in(*visible)
            yield from enclosed(visible, but, (*seen, term))


def lent(term: Term) -> Term:
    """As a helper sees it."""
    if isinstance(term, Items):
        return replace(term, items=tuple(map(lent, term.items)))
    if not isinstance(term, Array):
        return term
    parts = tuple((name, lent(part)) for name, part in term.parts)
    return replace(term, makers=term.makers | CALLERS, parts=parts)


def truth(term: Term) -> bool | None:
    """Of a condition that is certain to be a constant in the kernel."""
    if isinstance(term, Known) and (term.value is None or isinstance(term.value, bool | np.bool_)):
        return bool(term.value)
    return None


class Findings:
    def __init__(self, taken: Iterable[str], empty_loops: tuple[Any, ...]) -> None:
        self.slots: list[Given | Measure | Reduction] = []
        self.values: dict[int, object] = {}  # of the slots that are given
        self.captures: dict[Reference, Capture] = {}
        self.choices: dict[Choice, None] = {}
        self.replaced: dict[syntax.Node, int] = {}  # expressions that are slots
        self.reduced: dict[int, syntax.Expr] = {}  # the operand of each reduction
        self.measured: dict[int, syntax.Expr] = {}  # and of each measure
        self.decided: dict[syntax.If, bool] = {}
        self.loops: dict[Any, None] = {}  # as in the plan
        # Of the function's own loops, those that are known to have rounds, or none.
        self.rounds: dict[Span, Literal["none", "some", "constant"]] = {}
        self.fused: set[Span] = set()  # the functions, and their operations on arrays
        self.updates: dict[Update, None] = {}
        self.rebindings: set[Span] = set()  # where `+=` and its like may meet a NumPy scalar
        self._empty_loops = empty_loops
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

    def has_rounds(self, formula: Any) -> bool | None:
        """Whether a loop with this length or first test has a round, if the host can tell."""
        if formula is None or isinstance(formula, int | float):
            return None if formula is None else bool(formula)
        if formula not in self._empty_loops:
            self.loops[formula] = None
        return formula not in self._empty_loops

    def sources_of(self, array: Array) -> tuple[int, ...]:
        """Where its shape shows, as in a result or a sum, that must be the same on every path."""
        sources = tuple(sorted(array.sources))
        for way in sorted(map(sorted, array.ways - {array.sources})):
            assert array.fork
            self.choices[Choice(sources, tuple(way), array.fork)] = None
        return sources

    def argument(self, value: Any, reference: Reference, name: str) -> Term:
        role = role_of(value)
        if role == "constant" or reference.steps:  # the role of a whole argument is in the key
            self.captures[reference] = Capture(reference, value, _varies(value))
        if role != "constant":
            slot = self._slot(value, reference, name, role == "array")
            return in_slot(slot) if role == "array" else Known(value, reference, varies=True)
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

    def join(self, a: Term, b: Term, span: Span) -> Term:
        """Either value, by the path that is taken at `span`."""
        if a == b or (isinstance(a, Known) and isinstance(b, Known) and a.value is b.value):
            return None if _differ_in_place(a, b) else a
        if isinstance(a, Items) and isinstance(b, Items) and len(a.items) == len(b.items):
            pairs = zip(a.items, b.items, strict=True)
            items = tuple(self.join(x, y, span) for x, y in pairs)
            length = a.length if a.length == b.length else None
            return Items(items, a.counted and b.counted, a.fields, length)
        if isinstance(a, LocalFunction) and isinstance(b, LocalFunction) and a.node is b.node:
            return b
        for inner in (a, b):
            if isinstance(inner, LocalFunction) and made_from(inner.node, inner):
                raise CompileError(
                    "a fused function cannot choose a function that sees its arrays",
                    inner.node.span,
                    "call it in the branch that makes it, or pass it the arrays",
                )
        if _functions(a) and _functions(b):
            distinct: dict[int, Known | LocalFunction] = {}
            for f in (*_functions(a), *_functions(b)):
                distinct.setdefault(id(f.node if isinstance(f, LocalFunction) else f.value), f)
            return OneOfFunctions(tuple(distinct.values()))
        return either(span, a, b)

    def _captured(self, value: Any, reference: Reference, name: str) -> Term:
        self.captures[reference] = Capture(reference, value, _varies(value))
        if is_array(value) and not isinstance(value, np.generic):
            return in_slot(self._slot(value, reference, name, is_array=True))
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


def in_slot(slot: int, maker: syntax.Node | None = None) -> Array:
    """An array that is given, or else the result of the reduction that makes it."""
    sources = frozenset([slot])
    return Array(sources, frozenset([sources]), frozenset([maker]), slot, maker is None)


def _functions(term: Term) -> tuple[Known | LocalFunction, ...]:
    if isinstance(term, LocalFunction) or (isinstance(term, Known) and callable(term.value)):
        return (term,)
    return term.functions if isinstance(term, OneOfFunctions) else ()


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
