"""Following the one path that a call takes, where the plan leaves a shape open.

The survey covers every path at once. After `total = 0` and a loop with `if k % 2: total += x` it
cannot tell whether `total` is an array, so its plan takes it to be one and notes a `Choice`. A
rehearsal is the survey again with the call's own numbers: it takes the branches that Python would,
and goes through loops round by round. What it cannot compute, and the rounds beyond its budget,
it covers as the survey does.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.fusion import host_numbers
from polykern.transpiler.frontend.fusion.plans import Given, Measure, Sources
from polykern.transpiler.frontend.fusion.survey import Body, Loop, outer_scope, survey
from polykern.transpiler.frontend.fusion.terms import (
    Array,
    Findings,
    Items,
    Known,
    Scope,
    Term,
    in_slot,
    truth,
)
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import Step

_BUDGETS = (4, 64, 1024, 16384)  # of rounds; the first few nearly always settle a shape
_PURE = (abs, bool, divmod, float, int, len, max, min, pow, range, round)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_FAILURES = (ArithmeticError, TypeError, ValueError)
_ANY_ITEMS = Items((None,), counted=False)


@dataclass
class _Call:
    evaluate: Callable[[Any], Any]
    known: int
    rounds_left: int
    agrees: bool = True

    def expect(self, planned: Sources, term: Term, node: syntax.Node) -> None:
        ways = term.ways if isinstance(term, Array) else [frozenset()]
        sources = planned, *(tuple(sorted(way)) for way in ways)
        shapes = {self.evaluate(Measure("", each, "shape", node.span)) for each in sources}
        self.agrees &= len(shapes) == 1


def takes_planned_shapes(
    function: FunctionType,
    arguments: Mapping[str, Any],
    empty_loops: tuple[Any, ...],
    known: int,
    evaluate: Callable[[Any], Any],
) -> bool:
    """Whether this call gives the plan's shapes to what it measures, reduces and returns.

    `known` slots have their values, and the question goes as far as the next one, or else to the
    results. `evaluate` gives a formula's value, and a slot's.
    """
    plan, findings = survey(function, arguments, empty_loops)
    node = texts.function_syntax(function)
    for budget in _BUDGETS:
        call = _Call(evaluate, known, budget)
        try:
            with np.errstate(all="ignore"):
                scope = outer_scope(function, arguments, findings)
                returned = _Rehearsal(findings, scope, (), call).run(node)
        except CompileError:  # it has a number where only an array will do
            return False
        if known == len(plan.slots):
            terms = returned.items if isinstance(returned, Items) else (returned,)
            for result, term in zip(plan.results, itertools.cycle(terms)):
                if not (isinstance(term, Array) and term.parts):
                    call.expect(result.sources, term, node)
        if call.agrees or call.rounds_left:
            break
    return call.agrees


class _Rehearsal(Body):
    def __init__(
        self, findings: Findings, scope: Scope, calls: tuple[syntax.Node, ...], call: _Call
    ) -> None:
        super().__init__(findings, scope, calls)
        self._this_call = call

    def body_of_helper(self, scope: Scope, calls: tuple[syntax.Node, ...]) -> Body:
        return _Rehearsal(self.findings, scope, calls, self._this_call)

    def read(self, node: syntax.Expr) -> Term:
        if node in self.findings.replaced:
            return self._slot(node)
        match node:
            case syntax.Logical(symbol, left, right):
                if (value := _value(first := self.read(left))) is not None:
                    return self.read(right) if bool(value) == (symbol == "and") else first
            case syntax.Compare(operands=operands, operators=symbols):
                pairs = zip(symbols, itertools.pairwise(map(self.read, operands)), strict=True)
                answers = [self._compared(symbol, *pair) for symbol, pair in pairs]
                if None not in answers:
                    return Known(all(answers))
        return self._evaluated(super().read(node))

    def condition(self, node: syntax.Expr) -> Term:
        value = _value(term := self.read(node))
        return term if value is None else Known(bool(value))

    def _evaluated(self, term: Term) -> Term:
        if isinstance(term, Items):
            return replace(term, items=tuple(map(self._evaluated, term.items)))
        if not (isinstance(term, Known) and term.varies):
            return term
        with contextlib.suppress(*_FAILURES):
            value = self._this_call.evaluate(host_numbers.formula_of(term))
            return _term(value) or term
        return None

    def _compared(self, symbol: str, a: Term, b: Term) -> bool | None:
        left, right = _value(a), _value(b)
        if left is None or right is None:
            return None
        if symbol.endswith("in"):
            return (left in right) == (symbol == "in")
        return truth(self._evaluated(host_numbers.operated(symbol, a, b)))

    def _slot(self, node: syntax.Expr) -> Term:
        """A size or a reduction, which is where a shape shows."""
        k, call = self.findings.replaced[node], self._this_call
        slot = self.findings.slots[k]
        assert not isinstance(slot, Given)
        if k <= call.known:
            operand = self.findings.measured.get(k) or self.findings.reduced[k]
            call.expect(slot.sources, self.read(operand), node)
        if isinstance(slot, Measure):
            return _term(call.evaluate(slot)) if k < call.known else None
        reduced = in_slot(k, node)
        is_number = k < call.known and self.is_whole(reduced)
        return (_term(call.evaluate(slot)) if is_number else None) or reduced

    def _attribute(self, node: syntax.Attribute, owner: Term, name: str) -> Term:
        is_field = isinstance(owner, Known) and name in getattr(owner.value, "_fields", ())
        if is_field and isinstance(owner, Known) and owner.varies and owner.reference:
            field = owner.reference.then(Step("attribute", name))
            return Known(getattr(owner.value, name), field, varies=True)
        return super()._attribute(node, owner, name)

    def _library(
        self, node: syntax.Call, function: Any, arguments: Items, keywords: dict[str, Term]
    ) -> Term:
        is_mathematics = getattr(function, "__module__", None) == "math"
        is_pure = is_mathematics or isinstance(function, np.ufunc) or function in _PURE
        if is_pure and not keywords and (values := _value(arguments)) is not None:
            with contextlib.suppress(*_FAILURES):
                return _term(function(*values))
            return None
        return super()._library(node, function, arguments, keywords)

    def _items(self, node: syntax.Node, term: Term) -> Items:
        if not isinstance(values := _value(term), range):
            return super()._items(node, term)
        if values[self._this_call.rounds_left :]:
            self._this_call.rounds_left = 0
            return replace(_ANY_ITEMS, length=len(values))
        return Items(tuple(map(Known, values)))

    def _statement(self, node: syntax.Stmt) -> bool:
        if not isinstance(node, syntax.While | syntax.For):
            return super()._statement(node)
        self._loops.append(Loop(Items(())))
        goes_on = self._follow(node)
        paths = [*([self.scope.names] if goes_on else []), *self._loops.pop().breaks]
        self.scope.names = self._met(paths, node.span)
        return bool(paths)

    def _follow(self, node: syntax.While | syntax.For) -> bool:
        """Whether the loop may run out of rounds, rather than be left from inside."""
        call, rest = self._this_call, _ANY_ITEMS
        rounds: Iterable[Term] = itertools.repeat(None)
        if isinstance(node, syntax.For):
            if isinstance(values := _value(term := self.read(node.iterable)), range):
                rounds = map(Known, values)
            else:
                rest = self._items(node.iterable, term)
                rounds = rest.items if rest.length != 0 else ()
        for item in rounds:
            if isinstance(node, syntax.While):
                has_round = truth(self.condition(node.condition))
            else:
                has_round = True if rest.counted or rest is _ANY_ITEMS else None
            if has_round is False:
                break
            if not (has_round and call.rounds_left):
                self._rounds_until_settled(node, rest, may_skip=not (has_round or rest.length))
                break
            call.rounds_left -= 1
            if not (paths := self._round(node, item)):
                return False
            self.scope.names = self._met(paths, node.span)
        return True


def _term(value: object) -> Term:
    if type(value) is tuple:
        return Items(tuple(map(_term, value)))
    return Known(value) if isinstance(value, (*_NUMBERS, range)) else None


def _value(term: Term) -> Any:
    """A number, a range or a tuple of them; None if the term is anything else, or is unknown."""
    if isinstance(term, Items) and term.counted:
        values = tuple(map(_value, term.items))
        return None if any(value is None for value in values) else values
    is_known = isinstance(term, Known) and not term.varies
    value = term.value if is_known and isinstance(term, Known) else None
    return value if isinstance(value, (*_NUMBERS, range)) else None
