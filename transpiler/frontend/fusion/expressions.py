"""Following arrays through expressions. `calls` and `survey` extend this reader."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.fusion import host_numbers
from polykern.transpiler.frontend.fusion.plans import (
    Given,
    Measure,
    Reduction,
)
from polykern.transpiler.frontend.fusion.terms import (
    Array,
    Findings,
    Items,
    Known,
    LocalFunction,
    Scope,
    Term,
    arrays_in,
    lent,
    made_from,
    truth,
)
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Step

SAME_ARRAY = ("real", "imag", "conj", "conjugate", "astype")  # may give the array, or a view of it
_OUTSIDE = "do that outside the fused function, and pass the result in"


def not_elementwise(action: str, node: syntax.Node, hint: str = _OUTSIDE) -> CompileError:
    return CompileError(f"a fused function cannot {action}", node.span, hint)


class ExpressionReader(abc.ABC):
    def __init__(self, findings: Findings, scope: Scope, outermost: bool) -> None:
        self.findings = findings
        self.scope = scope
        self.outermost = outermost  # this is the fused function, not a helper
        self.runs_once = outermost  # and not in a branch or a loop

    @abc.abstractmethod
    def _call(self, node: syntax.Call) -> Term: ...

    @abc.abstractmethod
    def assign(self, target: syntax.Expr, term: Term) -> None: ...

    @contextlib.contextmanager
    def repeatedly(self) -> Iterator[None]:
        before, self.runs_once = self.runs_once, False
        yield
        self.runs_once = before

    def read(self, node: syntax.Expr) -> Term:
        match node:
            case syntax.Name(name):
                return self._name(name)
            case syntax.Literal(value):
                return Known(value)
            case syntax.Unary("-", syntax.Literal(int() | float() as value)):
                return Known(-value)
            case syntax.Unary("not", operand):
                known = truth(term := self.condition(operand))
                return made_from(node, term) if known is None else Known(not known)
            case syntax.Unary(symbol, operand):
                term = self.read(operand)
                return self._operated(node, term) or host_numbers.operated(symbol, term)
            case syntax.Binary(symbol, left, right):
                return self.operation(node, symbol, self.read(left), self.read(right))
            case syntax.Tuple(items):
                return self._spread(items)
            case syntax.List(items):
                listed = self._spread(items)
                if any(arrays_in(listed)):
                    raise not_elementwise("keep arrays in a list", node, "write a tuple")
                return listed
            case syntax.Attribute(owner, name):
                return self._attribute(node, self.read(owner), name)
            case syntax.Subscript():
                return self._subscript(node)
            case syntax.Logical(symbol, left, right):
                known = truth(first := self.condition(left))
                if known is None:
                    return self.findings.join(first, self.read(right), node.span)
                return self.read(right) if known == (symbol == "and") else first
            case syntax.Compare():
                return self._comparison(node)
            case syntax.Conditional(test, if_true, if_false):
                known = truth(self.condition(test))
                if known is None:
                    return self.findings.join(self.read(if_true), self.read(if_false), node.span)
                return self.read(if_true if known else if_false)
            case syntax.Call():
                return self._call(node)
            case syntax.Generator():
                return self._generated(node)
            case syntax.Named():
                raise not_elementwise("assign with `:=`", node, "assign on a line of its own")
            case syntax.Function(parameters=parameters):
                defaults = {p.name: self.read(p.default) for p in parameters if p.default}
                return LocalFunction(node, self.scope, defaults)
            case syntax.Unsupported(message, hint):
                raise CompileError(message, node.span, hint)
        return None

    def condition(self, node: syntax.Expr) -> Term:
        term = self.read(node)
        self._check_branch(node, term)
        return term

    def operation(self, node: syntax.Node, symbol: str, a: Term, b: Term) -> Term:
        if symbol == "@" and made_from(node, a, b):
            raise not_elementwise("use `@`", node, f"write pk.sum(x * y), or {_OUTSIDE}")
        if symbol == "+" and isinstance(a, Items) and isinstance(b, Items):
            return self._tuple([a, b])
        if isinstance(a, Items) or isinstance(b, Items):
            self._refuse_arrays(node, "combine a tuple and an array", a, b)
        return self._operated(node, a, b) or host_numbers.operated(symbol, a, b)

    def iterated(self, node: syntax.Expr) -> Items:
        return self._items(node, self.read(node))

    def is_whole(self, array: Array) -> bool:
        """Whether it is made only of reductions over every axis, and so is a number."""
        slots = (self.findings.slots[k] for k in array.sources)
        return all(isinstance(slot, Reduction) and _gives_a_number(slot) for slot in slots)

    def _operated(self, node: syntax.Node, *operands: Term) -> Term:
        """The result of an operation, which follows NumPy's rules if an array takes part."""
        if result := made_from(node, *operands):
            self.findings.fused.add(node.span)
        return result

    def _check_branch(self, node: syntax.Node, term: Term) -> None:
        if isinstance(term, Array) and not self.is_whole(term):
            hint = "choose with np.where(condition, a, b), and combine conditions with &, | and ~"
            raise not_elementwise("branch on an array", node, hint)

    def _refuse_arrays(self, node: syntax.Node, action: str, *terms: Term) -> None:
        if not all(map(self.is_whole, arrays_in(*terms))):
            raise not_elementwise(action, node)

    def _name(self, name: str) -> Term:
        if scope := self.scope.home_of(name):
            return scope.names.get(name) if scope is self.scope else lent(scope.names.get(name))
        home = self.scope.home
        kind: Any = "cell" if name in home.value.__code__.co_freevars else "global"
        return self.findings.follow(home, Step(kind, name))

    def _items(self, node: syntax.Node, term: Term) -> Items:
        if isinstance(term, Array):
            raise not_elementwise("loop over an array", node, "reduce it with pk.sum or its like")
        if isinstance(term, Items):
            return term
        is_tuple = isinstance(term, Known) and isinstance(term.value, tuple)
        length = len(term.value) if is_tuple and isinstance(term, Known) else None
        return Items((None,), counted=False, length=length)

    def _spread(self, nodes: tuple[syntax.Expr, ...]) -> Items:
        parts = [
            self.iterated(n.value) if isinstance(n, syntax.Starred) else Items((self.read(n),))
            for n in nodes
        ]
        return self._tuple(parts)

    def _tuple(self, parts: list[Items]) -> Items:
        whole = Items(tuple(item for part in parts for item in part.items))
        return replace(whole, counted=all(part.counted for part in parts))

    def any_of(self, items: Items, span: Span) -> Term:
        term = items.items[0] if items.items else None
        for item in items.items[1:]:
            term = self.findings.join(term, item, span)
        return term

    def _generated(self, node: syntax.Generator) -> Items:
        clause, *others = node.clauses
        if others:
            raise not_elementwise("have a second `for` here", others[0], "write nested loops")
        iterated, outer, items = self.iterated(clause.iterable), self.scope, []
        self.scope, is_filtered = Scope(outer.home, outer), False
        with self.repeatedly():
            for item in iterated.items:
                self.assign(clause.target, item)
                tests = [truth(self.condition(test)) for test in clause.conditions]
                if False not in tests:
                    items.append(self.read(node.item))
                    is_filtered |= None in tests
        self.scope = outer
        made = Items(tuple(items))
        if is_filtered:
            return Items((self.any_of(made, node.span),), counted=False)
        if any(arrays_in(made)) and self.findings.has_rounds(iterated.length) is False:
            return Items(())
        return replace(made, counted=iterated.counted, length=iterated.length)

    def _comparison(self, node: syntax.Compare) -> Term:
        terms = list(map(self.read, node.operands))
        if len(terms) > 2 or node.operators[0].endswith("in"):
            self._check_branch(node, made_from(node, *terms))
        elif None not in terms and (same := _are_same(node.operators[0], *terms)) is not None:
            return Known(same)
        elif node.operators[0].startswith("is"):
            return None
        elif any(isinstance(term, Items) for term in terms):
            self._refuse_arrays(node, "compare a tuple and an array", *terms)
        is_single = len(terms) == 2
        return made_from(node, *terms) or (
            host_numbers.operated(node.operators[0], *terms) if is_single else None
        )

    def _attribute(self, node: syntax.Attribute, owner: Term, name: str) -> Term:
        if isinstance(owner, Known):
            return self.findings.follow(owner, Step("attribute", name))
        if isinstance(owner, Items) and name in owner.fields:
            return owner.items[owner.fields.index(name)]
        if isinstance(owner, Items):
            self._refuse_arrays(node, f"use `.{name}` of a tuple of arrays", owner)
        if not isinstance(owner, Array) or name in ("dtype", "itemsize"):
            return None
        if name in ("size", "ndim"):
            return self._measure(node, node.value, owner, name)
        if hasattr(np.ndarray, name) and name not in SAME_ARRAY:
            raise not_elementwise(f"use an array's `.{name}` like this", node)
        return dict(owner.parts).get(name, _part_of(owner))

    def _subscript(self, node: syntax.Subscript) -> Term:
        if isinstance(node.value, syntax.Attribute) and node.value.name == "shape":
            array, axis = self.read(node.value.value), self.read(node.index)
            if isinstance(array, Array) and (literal := _literal(axis, int)) is not None:
                return self._measure(node, node.value.value, array, literal)
        owner = self.read(node.value)
        if isinstance(node.index, syntax.Slice) and not isinstance(owner, Array):
            return self._sliced(owner, node.index) if isinstance(owner, Items) else None
        index = None if isinstance(node.index, syntax.Slice) else self.read(node.index)
        if isinstance(owner, Array) and _literal(index, str):
            return dict(owner.parts).get(_literal(index, str), _part_of(owner))
        if isinstance(owner, Array) or isinstance(index, Array):
            raise not_elementwise("index an array, or with one", node)
        if not isinstance(owner, Items):
            return None
        position, count = _literal(index, int), len(owner.items)
        if owner.counted and position is not None and -count <= position < count:
            item: Term = owner.items[position]
            return item
        return self.any_of(owner, node.span)

    def _sliced(self, owner: Items, node: syntax.Slice) -> Items:
        written = node.start, node.stop, node.step
        bounds: list[Any] = [end and _literal(self.read(end), int) for end in written]
        if owner.counted and bounds.count(None) == written.count(None) and bounds[2] != 0:
            return Items(owner.items[slice(*bounds)])
        return Items((self.any_of(owner, node.span),), counted=False)

    def _measure(self, node: syntax.Expr, owner: syntax.Expr, array: Array, what: Any) -> Term:
        if not self.outermost:
            hint = "ask in the fused function itself, and pass the answer in"
            raise not_elementwise("ask for an array's size in a helper", node, hint)
        name = owner.name if isinstance(owner, syntax.Name) else "array"
        name += f"_{what}" if isinstance(what, str) else f"_shape{what}".replace("-", "_")
        measure = Measure(name, self.findings.sources_of(array), what, node.span)
        if node not in self.findings.replaced:
            slot = self.findings.add(measure)
            self.findings.replaced[node], self.findings.measured[slot] = slot, owner
        elif self.findings.slots[self.findings.replaced[node]][1:] != measure[1:]:
            raise not_elementwise("ask for the size of an array that a loop changes", node)
        is_given = all(isinstance(self.findings.slots[k], Given) for k in array.sources)
        return host_numbers.computed(measure) if is_given else None


def _part_of(array: Array) -> Array:
    """A part of a complex number, or a field."""
    return replace(array, slot=None, parts=())


def _gives_a_number(reduction: Reduction) -> bool:
    options = dict(reduction.options)
    return options.get("axis") is None and not options.get("keepdims")


def _literal(term: Term, kind: type) -> Any:
    is_fixed = isinstance(term, Known) and not term.varies and type(term.value) is kind
    return term.value if is_fixed and isinstance(term, Known) else None


def _are_same(symbol: str, a: Term, b: Term) -> bool | None:
    """The comparisons with None and of strings, which the compiler also decides."""
    nones = [isinstance(term, Known) and term.value is None for term in (a, b)]
    if symbol in ("is", "is not") and any(nones):
        return all(nones) == (symbol == "is")
    texts = _literal(a, str), _literal(b, str)
    if symbol in ("==", "!=") and None not in texts:
        return bool(texts[0] == texts[1]) == (symbol == "==")
    return None
