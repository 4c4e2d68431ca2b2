"""Which updates are *owned*: no other work-item can update the same element.

Take two updates, or one of them twice, and suppose that they meet at an element. That gives an
equation for each axis, whose left side has one work-item's values and whose right side the other's.
They are taken apart, as `i * n + j` is into `i` and `j` when `0 <= j < n`, until they are absurd,
or show that the two work-items have the same ids.

Indices are taken to be in bounds. A launch in which one is not has no result.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from polykern.transpiler.analysis.integers.execution import Execution
from polykern.transpiler.analysis.integers.forms import ZERO, Atom, Fact, Facts, Form
from polykern.transpiler.analysis.integers.places import Access, Location, is_uniform
from polykern.transpiler.analysis.integers.proofs import CERTAIN, FAILED, Proof
from polykern.transpiler.analysis.integers.prover import Prover
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Buffer, Pointer, Space

_MOST_PAIRS = 3000  # after which every update that is left is atomic
_MOST_EQUATIONS = 80  # for one pair
_SMALL = 1 << 16  # a range that is as good a bound as any


class _Site(NamedTuple):
    """Accesses that differ at most by constants in their indices."""

    access: Access
    statements: frozenset[int]  # by their ids
    proofs: tuple[Proof, ...]  # that its indices rest on


def owned_updates(
    kernel: ir.Kernel, execution: Execution, prover: Prover
) -> dict[int, list[Proof]]:
    """By the id of each statement, what its being owned rests on."""
    accesses = execution.accesses
    updates = {id(each.statement) for each in accesses if isinstance(each.statement, ir.Store)}
    owned: dict[int, list[Proof]] = {update: [] for update in updates}
    sites = _sites(accesses if updates else (), execution, prover)
    pairs = [*((site, site) for site in sites), *itertools.combinations(sites, 2)]
    effort = _MOST_PAIRS
    for a, b in pairs:
        concerned = owned.keys() & (a.statements | b.statements)
        if not concerned or _are_apart(a.access, b.access, kernel):
            continue
        effort -= 1
        comparable = effort >= 0 and _are_comparable(a.access, b.access, kernel)
        proofs = _Meeting(a.access, b.access, execution, prover).refute() if comparable else None
        for update in concerned:
            if proofs is None:
                del owned[update]
            else:
                owned[update] += (*proofs, *a.proofs, *b.proofs)
    return owned


def _memory(access: Access) -> Pointer | Buffer:
    assert isinstance(access.array.type, Pointer | Buffer)
    return access.array.type


def _may_overlap(access: Access, kernel: ir.Kernel) -> bool:
    return _memory(access).space is Space.GLOBAL and not kernel.disjoint


def _are_apart(a: Access, b: Access, kernel: ir.Kernel) -> bool:
    """Whether they are in different arrays, or different members, whatever their indices."""
    if _memory(a).space is not _memory(b).space:
        return True
    is_one_array = a.location and b.location and a.location.array is b.location.array
    if _may_overlap(a, kernel) and not is_one_array:
        return False
    if _memory(a).element != _memory(b).element or (a.location and b.location and not is_one_array):
        return True
    return any(ours != theirs for ours, theirs in zip(a.members, b.members, strict=False))


def _are_comparable(a: Access, b: Access, kernel: ir.Kernel) -> bool:
    """Whether they are at one element only if their indices are equal."""
    if not (a.location and b.location and a.location.array is b.location.array):
        return False
    # No launch writes through a stride of 0, so it takes two axes for an array to overlap itself.
    may_overlap_itself = len(a.location.indices) > 1 and a.location.is_strided
    return not (may_overlap_itself and _may_overlap(a, kernel))


def _sites(accesses: Iterable[Access], execution: Execution, prover: Prover) -> list[_Site]:
    """An unrolled loop has too many accesses to try each pair."""
    alike: dict[object, list[tuple[Access, list[Proof]]]] = defaultdict(list)
    for access in accesses:
        proofs: list[Proof] = []
        key: object = id(access)
        if access.location:
            access = _with_users_indices(access, access.location, prover, proofs)
            assert access.location
            varying = tuple(index - index.constant for index in access.location.indices)
            key = access.location.array, varying, access.members, access.facts, access.stretch
        alike[key].append((access, proofs))

    def spread(indices: Sequence[Form]) -> Form:
        low, high = min(each.constant for each in indices), max(each.constant for each in indices)
        unit = math.gcd(*(each.constant - low for each in indices))
        which = Form.of(execution.atoms.new(Interval(0, (high - low) // unit))) if unit else ZERO
        return indices[0] - indices[0].constant + low + which * unit

    sites = []
    for members in alike.values():
        first = members[0][0]
        if first.location:
            axes = zip(
                *(each.location.indices for each, _ in members if each.location), strict=True
            )
            first = first._replace(location=first.location._replace(indices=(*map(spread, axes),)))
        statements = frozenset(id(each.statement) for each, _ in members)
        sites.append(_Site(first, statements, tuple(p for _, proofs in members for p in proofs)))
    return sites


def _with_users_indices(
    access: Access, location: Location, prover: Prover, proofs: list[Proof]
) -> Access:
    """In place of each position, its index, if that is known to count from one end."""
    values: dict[Atom, Form] = {}
    facts = access.facts
    for axis in location.indices:
        for atom in sorted(axis.atoms):
            if atom.kind != "position":
                continue
            index, extent = atom.operands
            for goal, value in ((index, index), (-index - 1, index + extent)):
                if proof := prover.prove([goal], access.facts):
                    values[atom] = value
                    proofs.append(proof)
                    break
            if atom not in values or axis != Form.of(atom):  # only then do its bounds tell
                position = values.get(atom, Form.of(atom))
                facts += Fact(position), Fact(extent - 1 - position)
    indices = tuple(axis.substitute(values) for axis in location.indices)
    return access._replace(location=location._replace(indices=indices), facts=facts)


class _Equation(NamedTuple):
    left: Form  # as one work-item has it at one access
    right: Form  # as the other has it at the other
    proofs: tuple[Proof, ...] = ()  # that it rests on


class _Meeting:
    """What follows if two accesses are at the same element."""

    def __init__(self, a: Access, b: Access, execution: Execution, prover: Prover) -> None:
        assert a.location and b.location
        self._a, self._b, self._prover = a, b, prover
        self._atoms, self._launch = execution.atoms, execution.launch
        self._zeros = _zeros(a.facts), _zeros(b.facts)
        self._pending = deque(map(_Equation, a.location.indices, b.location.indices))
        self._pending += (
            _Equation(zero, zero) for zero in self._zeros[0] if zero in self._zeros[1]
        )
        self._proofs: list[Proof] = []
        self._is_absurd = False
        self._equal = self._ids("subgroup_size")  # the atoms that have the same value for both
        self._groups = self._ids("group_id")
        self._in_step = False  # they are in one group, in the same round of each loop that waits
        if _memory(a).space is Space.SHARED:
            self._equal |= self._groups

    def refute(self) -> list[Proof] | None:
        """What it takes for that to need only one work-item. None if it may take two."""
        identities = [*self._identities()]
        stuck: list[_Equation] = []
        for _ in range(_MOST_EQUATIONS):
            known = len(self._equal), self._in_step
            self._mind_barriers()
            if self._is_absurd or any(all(map(self._is_equal, ids)) for ids in identities):
                return [proof for proof in self._proofs if proof != CERTAIN]
            if not self._pending:
                return None
            if not self._solve(equation := self._pending.popleft()):
                stuck.append(equation)
            if known != (len(self._equal), self._in_step):
                self._pending += stuck
                stuck.clear()
        return None

    def _identities(self) -> Iterator[set[Atom]]:
        """Each set of atoms that tells one work-item from every other."""
        yield self._ids("global_id")
        if not (size := self._launch.group_size):
            return
        ids, lane = self._launch.ids, self._ids("lane_id")
        yield self._groups | lane | self._ids("subgroup_id")
        if len(size) == 1:
            width = ids["subgroup_size", 0]
            yield self._groups | lane | self._atoms.quotient(ids["local_id", 0], width).atoms
            if size[0] % width.range.high == 0:
                yield lane | self._atoms.quotient(ids["global_id", 0], width).atoms

    def _ids(self, *kinds: str) -> set[Atom]:
        ids = self._launch.ids.items()
        return {atom for (kind, _), form in ids if kind in kinds for atom in form.atoms}

    def _mind_barriers(self) -> None:
        ours, theirs = self._a.stretch, self._b.stretch
        if not (self._launch.group_size and self._groups <= self._equal and ours and theirs):
            return
        if ours is theirs:
            self._in_step = not ours.follows(ours)
        elif not (ours.follows(theirs) or theirs.follows(ours)):
            self._is_absurd = True

    def _is_equal(self, atom: Atom) -> bool:
        if atom < 0 or atom in self._equal or atom.range.low == atom.range.high:
            return True
        if self._in_step and is_uniform(atom, self._groups):
            return True
        return bool(atom.operands) and all(map(self._is_common, atom.operands))

    def _is_common(self, form: Form) -> bool:
        return all(map(self._is_equal, form.atoms))

    def _own(self, form: Form) -> Form:
        """The terms on which the two may disagree."""
        return Form({m: f for m, f in form.terms.items() if not all(map(self._is_equal, m))})

    # Each of these tells whether it has got anywhere.

    def _solve(self, equation: _Equation) -> bool:
        left, right, _ = equation
        own = self._own(left), self._own(right)
        if own == (ZERO, ZERO) and left == right:
            return True
        return (
            self._differs(equation, own)
            or self._isolates(equation, own)
            or self._splits(equation, own)
            or self._uses_guards(equation, own)
            or self._expands(equation, own)
        )

    def _differs(self, equation: _Equation, own: tuple[Form, Form]) -> bool:
        """One side is the same for both, and the other is never that."""
        left, right, proofs = equation
        sides = zip(own[::-1], (self._a.facts, self._b.facts), strict=True)
        for facts in (facts for other, facts in sides if other == ZERO):
            for gap in (left - right, right - left):
                if Fact(gap, True) in facts or self._prover.prove([gap - 1], facts, False):
                    self._proofs += proofs
                    self._is_absurd = True
                    return True
        return False

    def _isolates(self, equation: _Equation, own: tuple[Form, Form]) -> bool:
        """Both sides are the same multiple of one atom."""
        unknown = [atom for atom in own[0].atoms if not self._is_equal(atom)]
        if equation.left != equation.right or len(unknown) != 1:
            return False
        factor = own[0].coefficient(atom := unknown[0])
        if atom in factor.atoms or not (proof := self._is_positive(_upright(factor))):
            return False
        self._proofs += (*equation.proofs, proof)
        self._equal.add(atom)
        self._pending += self._consequences(atom)
        return True

    def _is_positive(self, common: Form) -> Proof:
        prove = self._prover.prove
        return prove([common - 1], self._a.facts) or prove([common - 1], self._b.facts)

    def _splits(self, equation: _Equation, own: tuple[Form, Form]) -> bool:
        """Into quotients and remainders, if the remainders are too close to hide a carry."""
        left, right, proofs = equation
        gap = left - own[0] - (right - own[1])
        if gap.atoms:
            gap, _ = gap.divided(Form.of(math.gcd(*gap.terms.values())))
        radices = *self._factors(own[0]), *self._factors(own[1]), gap
        for radix in dict.fromkeys(map(_upright, radices)):
            if radix.value in (0, 1):
                continue
            (ours, our_rest), (theirs, their_rest) = left.divided(radix), right.divided(radix)
            if (ours, theirs) == (ZERO, ZERO):
                continue
            # That a launch is no larger than some gap between two indices is not worth assuming.
            may_assume = radix.value is None or self._own(ours) != ZERO
            if (found := self._are_close(our_rest, their_rest, radix, may_assume)) is not None:
                proofs = (*proofs, *found)
                parts = _Equation(our_rest, their_rest, proofs), _Equation(ours, theirs, proofs)
                self._pending += parts
                return True
        return False

    def _factors(self, form: Form) -> Iterator[Form]:
        """What multiplies each product of unknown atoms."""
        factors: dict[tuple[Atom, ...], Form] = defaultdict(lambda: ZERO)
        for monomial, factor in form.terms.items():
            known = tuple(filter(self._is_equal, monomial))
            factors[tuple(atom for atom in monomial if atom not in known)] += Form({known: factor})
        return iter(factors.values())

    def _are_close(
        self, left: Form, right: Form, limit: Form, may_assume: bool
    ) -> list[Proof] | None:
        """That the two differ by less than a limit, since both lie in a window of that length."""
        prove, sides = self._prover.prove, (self._a.facts, self._b.facts)
        common = left - self._own(left)
        ours, theirs = left - common, right - common
        most = max(ours.range.high - theirs.range.low, theirs.range.high - ours.range.low)
        if most < _SMALL and (proof := prove([limit - 1 - most], sides[0], False)):
            return [proof]
        windows = [(ours, theirs), (-ours, -theirs), (left, right)]
        for assuming in (False, True)[: 1 + may_assume]:
            for window in dict.fromkeys(windows):
                each = zip(window, sides, strict=True)
                found = (prove([form, limit - 1 - form], facts, assuming) for form, facts in each)
                if len(proofs := [*itertools.takewhile(bool, found)]) == 2:
                    return proofs
        return None

    def _uses_guards(self, equation: _Equation, own: tuple[Form, Form]) -> bool:
        """Under `if i == 0`, a constant index is as good as one with `i`."""
        left, right, proofs = equation
        gap = own[1] - own[0]
        found = [_Equation(left + z, right, proofs) for z in self._zeros[0] if self._own(z) == gap]
        found += [_Equation(left, right - z, proofs) for z in self._zeros[1] if self._own(z) == gap]
        self._pending += found if gap != ZERO else ()
        return gap != ZERO and bool(found)

    def _expands(self, equation: _Equation, own: tuple[Form, Form]) -> bool:
        """Puts an atom's value in its place."""
        for atom in sorted(own[0].atoms | own[1].atoms, reverse=True):
            if self._is_equal(atom):
                continue
            forms, proofs = [*equation[:2]], equation.proofs
            for side, access in enumerate((self._a, self._b)):
                if atom in own[side].atoms and (found := self._value(atom, access.facts)):
                    forms[side] = forms[side].substitute({atom: found[0]})
                    proofs += found[1]
            if tuple(forms) != equation[:2]:
                self._pending.append(_Equation(forms[0], forms[1], proofs))
                return True
        return False

    def _value(self, atom: Atom, facts: Facts) -> tuple[Form, tuple[Proof, ...]] | None:
        """A form of earlier atoms that equals it."""
        prove = self._prover.prove
        if atom.counts:
            return atom.counts, ()
        if atom.equals and (proof := prove(atom.equals[1], facts)):
            return atom.equals[0], (proof,)
        if (loop := atom.loop) and atom is not loop.rounds and loop.next:
            step, proof = loop.next[atom] - atom, CERTAIN
            if not step.precedes(loop.rounds) and (last := max(step.atoms)).equals:
                exact, needs = last.equals  # of a typed integer, which might wrap
                step, proof = step.substitute({last: exact}), prove(needs, loop.facts)
            if step.precedes(loop.rounds) and proof:
                return loop.first[atom] + step * loop.rounds, (proof,)
        for case in (case for case in atom.cases if not case.value.precedes(0)):
            proofs = tuple(self._refuted(c.facts, facts) for c in atom.cases if c is not case)
            if all(proofs):
                return case.value, proofs
        return None

    def _refuted(self, supposed: Facts, facts: Facts) -> Proof:
        goals = (-form - 1 for form, differs in supposed if not differs)
        return next(filter(None, (self._prover.prove([goal], facts) for goal in goals)), FAILED)

    def _consequences(self, atom: Atom) -> Iterator[_Equation]:
        """Of an atom's being the same for both."""
        found = [self._value(atom, access.facts) for access in (self._a, self._b)]
        if found[0] and found[1]:
            yield _Equation(found[0][0], found[1][0], found[0][1] + found[1][1])
        if atom.kind in ("position", "floor_mod"):
            value, modulus = atom.operands
            # Whoever takes a remainder means different numbers to meet.
            close = self._are_close(value, value, modulus, atom.kind == "position")
            if close is not None and self._is_common(modulus):
                yield _Equation(value, value, tuple(close))
        for remainder in sorted(each for each in self._equal if each.kind == "floor_mod"):
            value, modulus = remainder.operands
            if self._is_common(modulus) and any(map(self._is_common, self._quotients(remainder))):
                yield _Equation(value, value)

    def _quotients(self, remainder: Atom) -> Iterator[Form]:
        """The spellings of the quotient that goes with it, as `i // (h * w)` with `i // w % h`."""
        value, modulus = remainder.operands
        yield self._atoms.quotient(value, modulus)
        for inner in value.atoms:
            if inner.kind == "floor_div" and value == Form.of(inner) and modulus.range.low >= 0:
                yield self._atoms.quotient(inner.operands[0], inner.operands[1] * modulus)


def _zeros(facts: Facts) -> list[Form]:
    """The forms that these facts show to be 0."""
    forms = [form for form, differs in facts if not differs]
    exact = [form for form in forms if form.range.high == 0 or -form in forms]
    return [*dict.fromkeys(each for form in exact for each in (form, -form))]


def _upright(form: Form) -> Form:
    """It or its negative, whichever is likely to be positive."""
    return -form if form.terms and form.terms[form.leading] < 0 else form
