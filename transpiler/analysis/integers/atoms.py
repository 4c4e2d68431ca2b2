"""Making atoms: the rules that relate each operation's result to its operands.

Results are exact, as Python's are. Equal operations on equal forms give the same atom, so a guard
on `i // 2` serves a later `a[i // 2]`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Literal

from polykern.transpiler.analysis.integers.forms import ONE, Atom, Case, Fact, Facts, Form, Rule
from polykern.transpiler.conditions import Applied, Term
from polykern.transpiler.ir import intervals
from polykern.transpiler.ir.intervals import Interval, whole
from polykern.transpiler.ir.operations import bounds_of
from polykern.transpiler.ir.types import Scalar

_LONGEST_SHIFT = 62  # whose power of two is a positive `int64`
_CLOSE = 1 << 32  # cases that differ by less are worth bounding by each other


def term_of(form: Form) -> Term:
    """How the host computes a form that the launch fixes."""

    def applied(name: Literal["add", "mul"], operands: Sequence[Term | None]) -> Term:
        known = tuple(operand for operand in operands if operand is not None)
        return known[0] if len(known) == 1 else Applied(name, known)

    products = [
        applied("mul", [None if factor == 1 and monomial else factor, *(a.term for a in monomial)])
        for monomial, factor in form.terms.items()
    ]
    return applied("add", sorted(products, key=repr)) if products else 0


class Atoms:
    def __init__(self) -> None:
        self._count = itertools.count()
        self.of_launch: dict[Term, Atom] = {}
        self.quotient = functools.cache(self._quotient)
        self.remainder = functools.cache(self._remainder)
        self.extreme = functools.cache(self._extreme)
        self.applied = functools.cache(self._applied)
        self.wrapped = functools.cache(self._wrapped)
        self.or_one = functools.cache(self._or_one)
        self.power_of_two = functools.cache(self._power_of_two)

    def new(self, range: Interval, term: Term | None = None) -> Atom:
        if term in self.of_launch:
            return self.of_launch[term]
        atom = Atom(next(self._count) - (0 if term is None else 1 << 30))
        atom.range, atom.term = range, term
        if term is not None:
            self.of_launch[term] = atom
        return atom

    def unknown(self, type: Scalar) -> Form:
        return Form.of(self.new(whole(type)))

    def one_of(self, cases: Sequence[Case]) -> Form:
        values = [*dict.fromkeys(case.value for case in cases)]
        if len(values) == 1:
            return values[0]
        atom = self.new(functools.reduce(Interval.join, itertools.starmap(_reach, cases)))
        atom.cases, chosen = cases, Form.of(atom)
        if not all(value.value is not None for value in values) and len(values) <= 4:
            # With these, a chain of `if c: count += 1` needs no case for each path through it.
            above, below = (_nearest_bound(values, sign) for sign in (1, -1))
            atom.rules = [
                Rule(f) for f in (above and above - chosen, below and chosen - below) if f
            ]
        return chosen

    def operation(self, name: str, operands: Sequence[Form], type: Scalar) -> Form:
        """The result, or one that differs from it by a multiple of `2**type.bits`."""
        a, b = operands[0], operands[-1]
        match name:
            case "add":
                return a + b
            case "sub":
                return a - b
            case "mul":
                return a * b
            case "neg":
                return -a
            case "uniform":
                return a
            case "bit_not":
                return -a + (-1 if type.is_signed else type.bounds[1])
            case "min" | "max":
                return self.extreme(name, a, b)
            case "abs":
                return self.extreme("max", a, -a)
            case "shl" | "shift_left":
                return a * self.power_of_two(b)
            case "shr" | "shift_right" if b.range.low >= 0 and b.range.high <= _LONGEST_SHIFT:
                return self.quotient(a, self.power_of_two(b))
            case "bit_and" if b.value and b.value > 0 and b.value & (b.value + 1) == 0:
                return self.remainder(a, b + 1)
        plain = a.range.low >= 0 and b.range.low >= 0
        if name == "floor_div" or (name == "div" and plain):
            return self.quotient(a, b)
        if name == "floor_mod" or (name == "rem" and plain):
            return self.remainder(a, b)
        return self.applied(name, a, b, type)

    def _derived(self, name: str, range: Interval, *operands: Form) -> Atom:
        """The host computes it too, if it can."""
        fixed = all(operand.precedes(0) for operand in operands)
        term = Applied(name, tuple(map(term_of, operands))) if fixed else None  # type: ignore[arg-type]
        return self.result(name, range, operands, term)

    def result(
        self, kind: str, range: Interval, operands: Sequence[Form], term: Term | None = None
    ) -> Atom:
        """An atom that depends on its operands alone."""
        atom = self.new(range, term)
        atom.kind, atom.operands = kind, operands
        return atom

    def _quotient(self, a: Form, b: Form) -> Form:
        if b.value and all(f % b.value == 0 for monomial, f in a.terms.items() if monomial):
            return Form({monomial: factor // b.value for monomial, factor in a.terms.items()})
        atom = self._derived("floor_div", intervals.floor_div(a.range, b.range, 64), a, b)
        q = Form.of(atom)
        atom.rules = [
            Rule(a - b * q, [b - 1]),
            Rule(b * q + b - 1 - a, [b - 1]),
            Rule(a - q, [b - 1, a]),
            Rule(q, [b - 1, a]),
        ]
        return q

    def _remainder(self, a: Form, b: Form) -> Form:
        exact = a - b * self.quotient(a, b)
        if exact.value is not None:
            return exact
        atom = self.result("floor_mod", intervals.floor_mod(a.range, b.range, 64), (a, b))
        r = Form.of(atom)
        atom.rules = [
            Rule(r, [b - 1]),
            Rule(b - 1 - r, [b - 1]),
            Rule(a - r, [b - 1, a]),
            Rule(exact - r, [b - 1]),
            Rule(r - exact, [b - 1]),
        ]
        return r

    def _extreme(self, name: str, a: Form, b: Form) -> Form:
        sign = 1 if name == "max" else -1
        lead = (a - b) * sign
        if lead.range.low >= 0 or lead.range.high <= 0:
            return a if lead.range.low >= 0 else b
        bounds = intervals.maximum if name == "max" else intervals.minimum
        range = intervals.magnitude if name == "max" and a == -b else bounds
        atom = self._derived(name, range(a.range, b.range, 64), a, b)
        atom.rules = [Rule((Form.of(atom) - each) * sign) for each in (b, a)]
        atom.cases = Case(a, (Fact(lead),)), Case(b, (Fact(-lead),))
        return Form.of(atom)

    def _power_of_two(self, count: Form) -> Form:
        """As an `int64` has it: 0 or negative for a count that is out of range."""
        low, high = count.range
        if low == high and 0 <= low < 64:
            return Form.of(1 << low)
        valid = low >= 0 and high <= _LONGEST_SHIFT
        range = Interval(1 << low, 1 << high) if valid else whole(Scalar.INT64)
        atom = self._derived("shl", range, ONE, count)
        power = Form.of(atom)
        atom.rules = [
            Rule(power - 1, [count, -count + _LONGEST_SHIFT]),
            *(Rule(-power + (1 << most), [count, -count + most]) for most in (4, 5, 8, 10, 30)),
        ]
        return power

    def _applied(self, name: str, a: Form, b: Form, type: Scalar) -> Form:
        atom = self.result(name, bounds_of(name, (a.range, b.range), type), (a, b))
        r = Form.of(atom)
        match name:
            case "div":
                atom.equals, atom.rules = (self.quotient(a, b), [a, b - 1]), [Rule(r, [a, b])]
            case "rem":
                atom.equals, atom.rules = (self.remainder(a, b), [a, b - 1]), [Rule(r, [a])]
            case "shr" | "shift_right":
                atom.rules = [Rule(r, [a]), Rule(a - r, [a])]
            case "bit_and":
                atom.rules = [Rule(form, [x]) for x in (b, a) for form in (r, x - r)]
            case "bit_or" | "bit_xor":
                ones = (1 << min(a.range.high, b.range.high).bit_length()) - 1
                atom.rules = [
                    Rule(r, [a, b]),
                    Rule(-r + ones, [a, b, -a + ones, -b + ones]),
                    Rule(a + b - r, [a, b]),
                ]
        return r

    def _or_one(self, operand: Form, needs: tuple[Form, ...]) -> Form:
        """A `Valid` operand, which becomes 1 if one of its needs is negative."""
        if all(need.range.low >= 0 for need in needs):
            return operand
        atom = self.new(operand.range.join(Interval(1, 1)))
        atom.equals, atom.cases = (operand, needs), (Case(operand, ()), Case(ONE, ()))
        return Form.of(atom)

    def _wrapped(self, exact: Form, type: Scalar) -> Form:
        """What is left of a value in a type that may not hold it."""
        low, high = type.bounds
        if low <= exact.range.low and exact.range.high <= high:
            return exact
        atom = self.result("cast", whole(type), (exact,))
        atom.equals = exact, [exact - low, -exact + high]
        return Form.of(atom)


def _reach(value: Form, facts: Facts) -> Interval:
    """Its range where these facts hold. That keeps a slice's bounds within its array's length."""
    reach, last = value.range, max(value.atoms, default=None)
    if last is not None and last.kind in ("min", "max") and value == Form.of(last):
        sides = (_range_given(case.value, facts + case.facts) for case in last.cases)
        reach = reach.meet(functools.reduce(Interval.join, sides))
    return value.range if reach.empty else reach


def _range_given(value: Form, facts: Facts) -> Interval:
    reach = value.range
    for form, differs in facts:
        if not (differs or form.atoms.isdisjoint(value.atoms)):
            reach = reach.meet(Interval((value - form).range.low, (value + form).range.high))
    return reach


def _nearest_bound(values: Sequence[Form], sign: int) -> Form | None:
    """A form that no value is above (1) or below (-1), and that is close to one of them."""
    excess, value = min(
        ((max(((other - each) * sign).range.high for other in values), each) for each in values),
        key=lambda pair: pair[0],
    )
    return value + sign * excess if excess < _CLOSE else None
