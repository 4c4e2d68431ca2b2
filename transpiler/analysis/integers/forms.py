"""Polynomials over atoms, and what can be known of an atom.

A *form* is the exact value of an integer, such as `32 * group_id + local_id`. An *atom* is a value
that sums and products cannot take apart: an id, a shape, an element that was read, a quotient, or
what a variable holds where paths meet. Atoms never change, so what is true of one stays true. They
are ordered, with those of the launch first, and each is described by earlier ones.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from polykern.transpiler.conditions import Term
from polykern.transpiler.ir.intervals import Interval


class Atom(int):
    """Its number is its place in the order, and is negative if the launch fixes its value."""

    range: Interval
    term: Term | None = None  # how the host computes it, if the launch fixes it
    is_dense = False  # an id or a counter, which takes every value that its rules allow
    least_usual = 2  # a condition that needs it to be less is not worth assuming
    equals: tuple[Form, Sequence[Form]] | None = None  # this, provided that none of those is < 0
    rules: Sequence[Rule] = ()  # the best first
    cases: Sequence[Case] = ()  # it is one of these
    loop: Loop | None = None  # that it is carried by, or counts the rounds of
    counts: Form | None = None  # of a `for`'s counter, its value from the rounds that are done
    operands: Sequence[Form] = ()  # that alone decide it, if any do
    kind: str = ""  # what it makes of them: an operation's name, or "position"


Monomial = tuple[Atom, ...]  # in order; the constant's is empty


class Form:
    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @staticmethod
    def of(value: Form | Atom | int) -> Form:
        if isinstance(value, Form):
            return value
        return Form({(value,): 1} if isinstance(value, Atom) else {(): value})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Form) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return " + ".join(f"{factor}{list(each) or ''}" for each, factor in self.terms.items())

    def __add__(self, other: Form | int) -> Form:
        return self._plus(Form.of(other), 1)

    def __sub__(self, other: Form | int) -> Form:
        return self._plus(Form.of(other), -1)

    def __neg__(self) -> Form:
        return self * -1

    def __mul__(self, other: Form | int) -> Form:
        if type(other) is int:
            return self if other == 1 else Form({m: f * other for m, f in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for theirs, scale in Form.of(other).terms.items():
            for ours, factor in self.terms.items():
                monomial = tuple(sorted(ours + theirs)) if ours and theirs else ours or theirs
                terms[monomial] = terms.get(monomial, 0) + factor * scale
        return Form(terms)

    def _plus(self, other: Form, sign: int) -> Form:
        terms = {**self.terms}
        for monomial, factor in other.terms.items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return Form(terms)

    @functools.cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @functools.cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset(atom for monomial in self.terms for atom in monomial)

    @functools.cached_property
    def range(self) -> Interval:
        """From the atoms' own ranges, as though they had nothing to do with each other."""
        low = high = 0
        for monomial, factor in self.terms.items():
            least, most = range_of(monomial)
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return Interval(low, high)

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def value(self) -> int | None:
        return None if self.atoms else self.constant

    def precedes(self, place: int) -> bool:
        """With 0, whether the launch fixes it."""
        return all(atom < place for atom in self.atoms)

    def coefficient(self, atom: Atom) -> Form:
        """What multiplies an atom. Of a square, that has the atom too."""
        terms = {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                terms[monomial[:at] + monomial[at + 1 :]] = factor
        return Form(terms)

    @property
    def leading(self) -> Monomial:
        return max(self.terms, key=lambda monomial: (len(monomial), monomial))

    def divided(self, divisor: Form) -> tuple[Form, Form]:
        """The quotient and the remainder of long division."""
        lead, unit = divisor.leading, divisor.terms[divisor.leading]
        quotient, rest, left = ZERO, ZERO, self
        while left.terms:
            factor, others = left.terms[monomial := left.leading], Counter(monomial)
            others.subtract(lead)
            if min(others.values(), default=0) >= 0 and (factor % unit == 0 or not monomial):
                part = Form({tuple(others.elements()): factor // unit})
                quotient, left = quotient + part, left - part * divisor
            stays = Form({monomial: left.terms.get(monomial, 0)})
            rest, left = rest + stays, left - stays
        return quotient, rest

    def substitute(self, values: Mapping[Atom, Form]) -> Form:
        total = Form({m: factor for m, factor in self.terms.items() if values.keys().isdisjoint(m)})
        for monomial, factor in self.terms.items():
            if not values.keys().isdisjoint(monomial):
                factors = (values[atom] if atom in values else Form.of(atom) for atom in monomial)
                total += functools.reduce(Form.__mul__, factors, Form.of(factor))
        return total


ZERO, ONE = Form.of(0), Form.of(1)


def range_of(monomial: Monomial) -> tuple[int, int]:
    if len(monomial) == 1:
        return monomial[0].range
    low = high = 1
    for atom in monomial:
        ends = [ours * theirs for ours in (low, high) for theirs in atom.range]
        low, high = min(ends), max(ends)
    is_square = len(monomial) == 2 and monomial[0] is monomial[1]
    return max(low, 0) if is_square else low, high


class Rule(NamedTuple):
    """`form >= 0`, provided that none of `needs` is negative."""

    form: Form
    needs: Sequence[Form] = ()


class Fact(NamedTuple):
    """What holds at some place in the kernel: `form >= 0`, or else `form != 0`."""

    form: Form
    differs: bool = False


Facts = tuple[Fact, ...]


class Case(NamedTuple):
    value: Form
    facts: Facts  # that hold if it is this case


class Loop:
    """One execution of a loop. Its atoms have the values at the top of any one round."""

    def __init__(self, rounds: Atom) -> None:
        self.rounds = rounds  # that are done; it is the first of the loop's atoms
        self.first = {rounds: ZERO}  # in the first round
        self.next: dict[Atom, Form] = {}  # in the next round; empty if there never is one
        self.facts: Facts = ()  # that hold whenever there is a next round
        self.waits = False  # for its group, whose work-items thus take each round together
