"""Proving that a form is never negative, by eliminating its atoms from the latest back.

To remove an atom from a goal, the prover subtracts a multiple of something that is known not to be
negative, as in Fourier-Motzkin elimination. From `len(a) - 1 - i >= 0` and `ndrange - 1 - i >= 0`
it gets `len(a) - ndrange >= 0`. When only the launch's atoms are left, that may be assumed.

An atom that a loop carries goes by induction: the goal must hold in the first round, and in the
next if it does in this one. Its growth in one round also bounds it, given the number of rounds.

The search is bounded, and giving up is always safe: the kernel then keeps its test.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from polykern.transpiler.analysis.integers.forms import Atom, Fact, Facts, Form, Loop, Rule
from polykern.transpiler.analysis.integers.proofs import (
    CERTAIN,
    FAILED,
    Assumptions,
    Proof,
    both,
    either,
    modest,
)

# Goals that may be tried: for one proof at most; for a kernel; and more for each of its proofs, so
# that a long kernel still gets the easy ones, in a time that grows only with its length.
_EFFORT, _FIRST_ALLOWANCE, _ALLOWANCE = 300, 2500, 12
_ENOUGH = 12  # after which a proof that nearly any launch meets is not worth bettering
_DEEPEST = 24  # eliminations in a row
_INDUCTIONS = 4  # inside one another
_SMALL = 1 << 16  # a range that is as good a bound as any


class _Context(NamedTuple):
    facts: Facts
    used: frozenset[Form] = frozenset()  # on the way here: to use one again would go in a circle
    depth: int = 0
    may_assume: bool = True


class Prover:
    def __init__(self, assumptions: Assumptions) -> None:
        self._assume = functools.cache(assumptions.assume)
        self._effort = 0
        self._allowance = _FIRST_ALLOWANCE
        self._inductions: list[tuple[Loop, Form]] = []  # that are under way
        self._proofs: dict[object, Proof] = {}
        self._searched: dict[object, Proof] = {}  # goals on the way, which come up again and again
        self._cuts = 0  # of searches, for want of effort; with more, they might find more
        self._steps: dict[tuple[Loop, Form], Proof] = {}
        self._growths: dict[Atom, list[Rule]] = {}

    def prove(self, goals: Iterable[Form], facts: Facts, may_assume: bool = True) -> Proof:
        """That none of the goals is negative where these facts hold."""

        def each(goal: Form) -> Proof:
            if goal.range.low >= 0:
                return CERTAIN
            if (key := (goal, facts, may_assume)) not in self._proofs:
                self._proofs[key] = FAILED  # while it is being proven
                outer = self._effort, self._inductions
                self._allowance = max(self._allowance, 0) + _ALLOWANCE
                self._effort, self._inductions = min(_EFFORT, self._allowance), []
                self._proofs[key] = self._prove(goal, _Context(facts, may_assume=may_assume))
                self._effort, self._inductions = outer
            return self._proofs[key]

        return _all(goals, each)

    def _prove(self, goal: Form, context: _Context) -> Proof:
        if goal.range.low >= 0:
            return CERTAIN
        if goal.range.high < 0:
            return FAILED
        key = goal, context.facts, context.used, context.may_assume, *self._inductions
        if (proof := self._searched.get(key)) is None:
            before = self._cuts
            proof = FAILED if self._is_spent(context.depth) else self._search(goal, context)
            if proof == CERTAIN or self._cuts == before:
                self._searched[key] = proof
        return proof

    def _is_spent(self, depth: int = 0) -> bool:
        is_spent = self._effort <= 0 or depth > _DEEPEST
        self._cuts += is_spent
        return is_spent

    def _search(self, goal: Form, context: _Context) -> Proof:
        self._effort -= 1
        self._allowance -= 1
        context = context._replace(depth=context.depth + 1)
        if goal.precedes(0) and context.may_assume:
            certain = self._prove(goal, context._replace(may_assume=False))
            return certain or self._assume(goal)
        proof, attempts, start = FAILED, self._attempts(goal, context), self._allowance
        while (found := self._sparingly(attempts)) is not None:
            if found == CERTAIN:
                return found
            proof = either(proof, found)
            if start - self._allowance > _ENOUGH and modest(proof):
                break
        atom = max(goal.atoms)
        if proof and atom.cases and not atom.kind and proof != modest(proof):
            return either(self._by_cases(goal, atom, context), proof)  # its rules are rougher
        if proof or (atom < 0 and not atom.cases):
            return proof
        return self._by_cases(goal, atom, context) or self._by_range(goal, atom, context)

    def _sparingly(self, attempts: Iterator[Proof]) -> Proof | None:
        """The next attempt, which must leave some effort for those after it."""
        if self._is_spent():
            return None
        reserve = self._effort // 5
        self._effort -= reserve
        found = next(attempts, None)
        self._effort = max(self._effort, 0) + reserve
        return found

    def _attempts(self, goal: Form, context: _Context) -> Iterator[Proof]:
        atom = max(goal.atoms)
        facts = [f for f in reversed(context.facts) if atom in f.form.atoms]
        if any(not differs and (goal - form).range.low >= 0 for form, differs in facts):
            yield CERTAIN
        for form, differs in facts:
            if not differs:
                yield self._by_rule(goal, atom, Rule(form), context)
            elif goal + 1 in (form, -form):  # it is not -1, so it need only be at least that
                yield self._prove(goal + 1, context)
        for rule in _rules_of_guarded_parts(atom, context.facts):
            yield self._by_rule(goal, atom, rule, context)
        if atom.equals:
            value, needs = atom.equals
            proof = self._prove(goal.substitute({atom: value}), context)
            yield proof and both(proof, self._needs(needs, context))
        for rule in atom.rules:
            yield self._by_rule(goal, atom, rule, context)
        if atom.loop:
            yield from self._through_loop(goal, atom, atom.loop, context)

    def _needs(self, needs: Iterable[Form], context: _Context) -> Proof:
        fresh = context._replace(used=frozenset())
        return _all(needs, lambda need: self._prove(need, fresh))

    def _by_rule(self, goal: Form, atom: Atom, rule: Rule, context: _Context) -> Proof:
        if rule.form in context.used or atom not in rule.form.atoms or self._is_spent():
            return FAILED
        ours, theirs = goal.coefficient(atom), rule.form.coefficient(atom)
        sign = _likely_sign(theirs)
        ours, theirs = ours * sign, theirs * sign
        if ours.range.high <= 0 or atom in theirs.atoms:
            return FAILED
        if ours == theirs:
            left, signs = goal - rule.form, []
        elif _likely_sign(ours) < 0 and ours.precedes(0):
            return FAILED
        else:
            # For a whole `goal`, `goal >= 0` is `theirs * (goal + 1) > 0`.
            left = theirs * (goal + 1) - 1 - ours * rule.form
            signs = [ours, theirs - 1]
        if atom not in left.atoms:
            context = context._replace(used=context.used | {rule.form})
        proof = self._prove(left, context)
        return proof and both(proof, self._needs([*signs, *rule.needs], context))

    def _by_cases(self, goal: Form, atom: Atom, context: _Context) -> Proof:
        proof = CERTAIN if atom.cases else FAILED
        for value, facts in atom.cases:
            inner = context._replace(facts=context.facts + facts)
            found = self._prove(goal.substitute({atom: value}), inner)
            if not found and len(facts) == 1 and not facts[0].differs:  # it may never be the case
                found = self._prove(-facts[0].form - 1, context)
            if not (proof := both(proof, found)):
                break
        return proof

    def _by_range(self, goal: Form, atom: Atom, context: _Context) -> Proof:
        low, high = atom.range
        if (factor := goal.coefficient(atom).value) is not None:
            return self._prove(
                goal.substitute({atom: Form.of(low if factor > 0 else high)}), context
            )
        for form in (Form.of(atom) - low, -Form.of(atom) + high):
            if proof := self._by_rule(goal, atom, Rule(form), context):
                return proof
        return FAILED

    # Loops

    def _through_loop(
        self, goal: Form, atom: Atom, loop: Loop, context: _Context
    ) -> Iterator[Proof]:
        for carried in loop.first if atom is loop.rounds else [atom]:
            for rule in self._growth(carried, loop):
                yield self._by_rule(goal, atom, rule, context)
        if atom is loop.rounds:
            # A number that moves one way in each round, as one that is halved does, counts them.
            for carried in loop.next if not atom.rules else ():
                change = Form.of(carried) - loop.first[carried]
                for sign in (1, -1) if carried is not atom else ():
                    step = (loop.next[carried] - carried) * sign
                    if self.prove([step - 1], loop.facts, may_assume=False):
                        yield self._by_rule(goal, atom, Rule(change * sign - atom), context)
            return
        change = Form.of(atom) - loop.first[atom]
        for steady in (change, -change):
            proof = self._by_rule(goal, atom, Rule(steady), context)
            yield proof and both(proof, modest(self._step(steady, loop, context)))
        proof = self._prove(goal.substitute(loop.first), context)
        yield proof and both(proof, self._step(goal, loop, context))

    def _step(self, goal: Form, loop: Loop, context: _Context) -> Proof:
        """That a goal holds in the next round if it does in this one."""
        if not loop.next:
            return CERTAIN
        proof = self._steps.get((loop, goal))
        # What an outer induction supposes of this round, it supposes of all before it too.
        supposed = [Fact(other) for each, other in self._inductions if each is loop]
        # If `count <= 9` needs `count <= 8`, that will need `count <= 7`.
        recedes = any((goal - other).precedes(loop.rounds) for other, _ in supposed)
        too_deep = len(supposed) > 1 or len(self._inductions) == _INDUCTIONS
        if proof is None and not (recedes or too_deep):
            inner = _Context((*loop.facts, *supposed, Fact(goal)), depth=context.depth // 2)
            self._inductions.append((loop, goal))
            proof = self._prove(goal.substitute(loop.next), inner)
            self._inductions.pop()
            if not supposed and (proof or (self._effort > 0 and not self._inductions)):
                self._steps[loop, goal] = proof
        return proof if proof and (context.may_assume or proof == CERTAIN) else FAILED

    def _growth(self, atom: Atom, loop: Loop) -> list[Rule]:
        """That an atom has moved by at most, and at least, so much in each round."""
        if atom not in self._growths:
            self._growths[atom] = []  # while they are being found
            if atom is loop.rounds or not loop.next:
                return []
            value, rules = Form.of(atom), []
            for sign in (1, -1):
                step = (loop.next[atom] - value) * sign
                if most := self.upper_bound(step, loop.rounds, loop.facts):
                    moved = (value - loop.first[atom]) * sign
                    rules.append(Rule(most.form * loop.rounds - moved, most.needs))
            self._growths[atom] = rules
        return self._growths[atom]

    def upper_bound(self, form: Form, place: int, facts: Facts) -> Rule | None:
        """A form of the atoms before a place, and what it needs to be no less than this one."""
        needs: list[Form] = []
        for _ in range(10 * _DEEPEST):
            if form.precedes(place):
                return Rule(form, needs) if form.range.high < 1 << 62 else None
            atom = max(form.atoms)
            low, high = form.coefficient(atom).range
            if low < 0 < high:
                return None
            sign = 1 if low >= 0 else -1
            bound = Form.of(atom.range.high if sign > 0 else atom.range.low)
            for rule in self._rules(atom) if abs(bound.constant) > _SMALL else ():
                later = [need for need in rule.needs if not need.precedes(place)]
                fits = rule.form.coefficient(atom).value == -sign and max(rule.form.atoms) is atom
                if fits and self.prove(later, facts, may_assume=False):
                    bound = rule.form * sign + atom
                    needs += [need for need in rule.needs if need.precedes(place)]
                    break
            form += form.coefficient(atom) * (bound - atom)
        return None

    def _rules(self, atom: Atom) -> Iterator[Rule]:
        yield from atom.rules
        if atom.equals:
            value, needs = atom.equals
            yield from (Rule(value - atom, needs), Rule(-value + atom, needs))
        if atom.loop:
            yield from self._growth(atom, atom.loop)


def _all(goals: Iterable[Form], prove: Callable[[Form], Proof]) -> Proof:
    proof = CERTAIN
    for goal in goals:
        if not (proof := both(proof, prove(goal))):
            break
    return proof


def _rules_of_guarded_parts(atom: Atom, facts: Facts) -> Iterator[Rule]:
    """What ties it to a quotient or a remainder that the facts speak of, so that `k // w > 0`
    bounds `k`. Rules that trade the one for the other would only lengthen the search."""
    for part in sorted({each for fact in facts for each in fact.form.atoms if each > atom}):
        if part.kind in ("floor_div", "floor_mod") and atom in part.operands[0].atoms:
            yield from part.rules[:2] if part.kind == "floor_div" else part.rules[2:3]


def _likely_sign(form: Form) -> int:
    """Sizes and arguments are seldom negative. A proof that relies on this goes on to show it."""
    if form.range.low >= 0 or form.range.high <= 0:
        return 1 if form.range.low >= 0 else -1
    return 1 if form.terms[max(form.terms, key=lambda m: (len(m), form.terms[m]))] > 0 else -1
