"""Proofs as what they assume of a launch: which of that is worth it, and its conditions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from polykern.transpiler.analysis.integers.atoms import Atoms, term_of
from polykern.transpiler.analysis.integers.forms import Atom, Form, Monomial
from polykern.transpiler.conditions import Applied, Condition, Term, holds
from polykern.transpiler.specialisation import MAX_NARROW_SPAN

Assumed = frozenset[Form]  # none of which is negative
Proof = tuple[Assumed, ...]  # any one of these is enough; with none, it has failed

CERTAIN: Proof = (frozenset(),)
FAILED: Proof = ()

_ALTERNATIVES = 3  # that a proof keeps
_TYPE_LIMIT = 1 << 29  # a constant that is this large came from the range of a type
_USUAL_SIZE = 1 << 14  # a width that serves only smaller launches is not worth a specialisation
_USUAL_SIDE = 1 << 7  # likewise, for a number that is raised to a power


def either(a: Proof, b: Proof) -> Proof:
    """Less the alternatives that ask for more than another does."""
    b = tuple(each for each in b if not any(_covers(each, other) for other in a))
    a = tuple(each for each in a if not any(_covers(each, other) for other in b))
    return (a + b)[:_ALTERNATIVES]


def _covers(a: Assumed, b: Assumed) -> bool:
    return all(any(_implies(ours, theirs) for ours in a) for theirs in b)


def both(a: Proof, b: Proof) -> Proof:
    if CERTAIN in (a, b):
        return a if b == CERTAIN else b
    return functools.reduce(either, ((x | y,) for x in a for y in b), FAILED)


def modest(proof: Proof) -> Proof:
    """The alternatives that nearly any launch meets: its numbers are neither low nor huge."""

    def is_modest(form: Form) -> bool:
        return form.constant >= _USUAL_SIZE - 1 or all(f > 0 for m, f in form.terms.items() if m)

    return tuple(each for each in proof if all(map(is_modest, each)))


class Assumptions:
    def __init__(
        self,
        atoms: Atoms,
        spans: set[Monomial],
        doubted: Sequence[Condition] | None,
        granted: Sequence[Condition],
    ) -> None:
        self._atoms = atoms
        self._doubted = doubted
        self._spans = spans
        self._granted = [form for term in granted if (form := self._form(term))]
        self._doubts = [form for term in doubted or () for form in self._parts(term)]

    def assume(self, goal: Form) -> Proof:
        """A goal that the launch fixes, as conditions; unless they would seldom hold."""
        if any(_implies(each, goal) for each in self._granted):
            return CERTAIN
        factors = [factor for monomial, factor in goal.terms.items() if monomial]
        if self._doubted is None or max(-goal.constant, *map(abs, factors)) >= _TYPE_LIMIT:
            return FAILED
        if goal.constant >= _TYPE_LIMIT:
            forms = self._sizes(goal)
        elif not _is_plausible(goal):
            forms = None
        else:
            unit = math.gcd(*factors)
            forms = [Form({monomial: factor // unit for monomial, factor in goal.terms.items()})]
        if forms is None:
            return FAILED
        # A weaker form of a doubted condition was not tested, and may well fail too.
        if any(a.atoms == b.atoms and _implies(a, b) for a in self._doubts for b in forms):
            return FAILED
        return (frozenset(forms),)

    def _sizes(self, goal: Form) -> list[Form] | None:
        """That a sum fits a type, as a power of two for each of its products to stay within. Many
        sums then need the same few conditions, which are also easy to read."""

        def worst(term: tuple[Monomial, int]) -> int:
            monomial, factor = term
            is_span = monomial in self._spans and factor < 0
            return -factor * MAX_NARROW_SPAN if is_span else -Form({monomial: factor}).range.low

        terms = sorted((term for term in goal.terms.items() if term[0]), key=worst)
        room, forms = goal.constant, []
        for done, (monomial, factor) in enumerate(terms):
            left = len(terms) - done
            share = (room + (left > 1)) // left
            if worst((monomial, factor)) <= share:
                room -= worst((monomial, factor))
                continue
            limit = 1 << max((share + 1) // abs(factor), 1).bit_length() - 1
            if limit < max(_USUAL_SIZE, _USUAL_SIDE ** max(map(monomial.count, monomial))):
                return None
            limit = min(limit, MAX_NARROW_SPAN) if limit <= 4 * MAX_NARROW_SPAN else limit
            forms.append(Form({monomial: 1 if factor > 0 else -1}) + limit - 1)
            room -= (limit - 1) * abs(factor)
        return forms if room >= 0 else None

    def _parts(self, term: Term) -> Iterator[Form]:
        if isinstance(term, Applied) and term.name in ("min", "max"):
            yield from (part for operand in term.operands for part in self._parts(operand))
        if form := self._form(term):
            yield form

    def _form(self, term: Term) -> Form | None:
        """None if it has an atom that this kernel lacks."""
        if isinstance(term, int) or term in self._atoms.of_launch:
            return Form.of(term if isinstance(term, int) else self._atoms.of_launch[term])
        if not (isinstance(term, Applied) and term.name in ("add", "mul")):
            return None
        operands = [form for operand in term.operands if (form := self._form(operand))]
        combine = Form.__add__ if term.name == "add" else Form.__mul__
        return functools.reduce(combine, operands) if len(operands) == len(term.operands) else None


def _is_plausible(goal: Form) -> bool:
    """Whether it holds for some choice of small and large values."""
    atoms, term = sorted(_given(goal)), term_of(goal)
    choices = itertools.product(*((atom.least_usual, _TYPE_LIMIT // 2) for atom in atoms))
    return any(
        holds(term, {atom.term: n for atom, n in zip(atoms, chosen, strict=True)}.__getitem__)
        for chosen in itertools.islice(choices, 64)
    )


def _given(form: Form) -> set[Atom]:
    """The launch's own values that it is made of."""
    derived = (_given(operand) for atom in form.atoms for operand in atom.operands)
    return {atom for atom in form.atoms if not atom.operands}.union(*derived)


def conditions_of(proofs: Iterable[Proof]) -> tuple[Condition, ...]:
    """The fewest conditions under which all of these proofs stand, in a fixed order."""
    proofs = set(proofs)
    needed = {form for proof in proofs for form in frozenset.intersection(*proof)}
    strongest = [f for f in needed if not any(g != f and _implies(g, f) for g in needed)]

    def is_implied(form: Form) -> bool:
        return any(_implies(each, form) for each in strongest)

    terms = set(map(term_of, strongest))
    for proof in proofs:
        choices = [[term_of(f) for f in assumed if not is_implied(f)] for assumed in proof]
        if all(choices):
            terms.add(_joined("max", [_joined("min", choice) for choice in choices]))
    return tuple(sorted(terms, key=repr))


def _joined(name: str, terms: Sequence[Term]) -> Term:
    ordered = tuple(sorted(set(terms), key=repr))
    return ordered[0] if len(ordered) == 1 else Applied("max" if name == "max" else "min", ordered)


def _implies(a: Form, b: Form) -> bool:
    return a == b or (b - a).range.low >= 0
