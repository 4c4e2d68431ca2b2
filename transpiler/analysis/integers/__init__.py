"""The analysis of integers: what can be proven of a kernel's, given conditions on its launch.

From it come four decisions: whether a Python int needs 64 bits, whether an index can be negative,
whether it needs a test, and whether an update must be atomic.

`execution` writes each integer as a polynomial (`forms`) over ids, counters, the launch's values
(`launch`) and other `atoms`. `prover` shows that such a polynomial is never negative, or reduces
that to an inequality of the launch's values alone, which `proofs` may make a condition.
`ownership` uses it to show that work-items never update the same element (`places`).

Nothing is taken from a test that stays in the kernel, nor from what the language leaves
unspecified: a typed integer that may overflow is taken to wrap.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable, Sequence

from polykern.transpiler.analysis.integers.execution import Execution, requirements
from polykern.transpiler.analysis.integers.execution import Visit as Visit
from polykern.transpiler.analysis.integers.execution import form as form
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.analysis.integers.ownership import owned_updates
from polykern.transpiler.analysis.integers.proofs import (
    CERTAIN,
    FAILED,
    Assumptions,
    Proof,
    conditions_of,
    modest,
)
from polykern.transpiler.analysis.integers.prover import Prover
from polykern.transpiler.analysis.integers.states import Truth
from polykern.transpiler.conditions import Condition, Given
from polykern.transpiler.formulas import parts
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import Interval
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH

Node = ir.Expr | ir.Stmt | ir.Function  # the operands of the kernel are its arguments
Goals = Callable[[Visit], Iterable[Form] | None]  # None where there is no hope
Proofs = list[Proof] | None  # of each visit; None if one failed

_EXECUTIONS = 4  # after which every operation that might wrap is taken to


class Integers:
    """A node is known by its identity. Of one that never runs, everything holds."""

    def __init__(
        self,
        kernel: ir.Kernel,
        subgroup_widths: tuple[int, int] = ANY_SUBGROUP_WIDTH,
        doubted: Sequence[Condition] | None = None,
        *,
        is_final: bool = False,
    ) -> None:
        """`is_final` is for a target's choice of spelling, when the ints have their widths. As C
        does, it takes signed arithmetic not to overflow."""
        self._kernel = kernel
        wraps: set[int] = set()
        for attempt in range(_EXECUTIONS + 1):
            avoided: Container[int] = _Everything() if attempt == _EXECUTIONS else wraps
            self.execution = done = Execution(kernel, Interval(*subgroup_widths), avoided, is_final)
            assumptions = Assumptions(done.atoms, done.launch.spans, doubted, kernel.conditions)
            self.prover = Prover(assumptions)
            self._used: list[Proof] = []
            unproven = done.unproven.values()
            if not (failed := {id(op) for op in unproven if not self._is_exact(op, kernel)}):
                break
            wraps |= failed
        self._wraps = avoided

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Those of every proof that has been relied on."""
        return conditions_of(self._used)

    def proofs(self, node: Node, goals: Goals, may_assume: bool = True) -> Proofs:
        """That no goal is ever negative. To act on them, pass them to `rely_on`."""
        found = []
        for visit in self.execution.visits.get(id(node), ()):
            forms = goals(visit)
            proof = FAILED if forms is None else self.prover.prove(forms, visit.facts, may_assume)
            if not proof:
                return None
            found += [proof] if proof != CERTAIN else []
        return found

    def rely_on(self, proofs: Proofs, *, simplest: bool = True) -> bool:
        """`simplest` keeps one alternative of each, since a reader of the text will see them."""
        self._used += [proof[:1] if simplest else proof for proof in proofs or ()]
        return proofs is not None

    def holds(self, node: Node, goals: Goals, may_assume: bool = True) -> bool:
        return self.rely_on(self.proofs(node, goals, may_assume))

    def holds_for_any_arguments(self, node: Node, goals: Goals) -> bool:
        """For a small gain, which is not worth a text that takes only some numbers."""
        proofs = self.proofs(node, goals)
        assumed = {form for proof in self._used if len(proof) == 1 for form in proof[0]}
        forms = (form for proof in proofs or () for form in proof[0] - assumed)
        terms = (part for form in forms for atom in form.atoms for part in parts(atom.term))
        names_one = any(isinstance(term, Given) and term.part == "value" for term in terms)
        return not names_one and self.rely_on(proofs)

    def is_between(self, node: Node, position: int, low: int, high: int | None = None) -> bool:
        """Of one of a node's operands."""

        def goals(visit: Visit) -> list[Form]:
            operand = form(visit.operands[position])
            return [operand - low] if high is None else [operand - low, -operand + high]

        return self.holds(node, goals)

    def is_negative(self, node: Node) -> bool:
        """Of its first operand. That seldom hangs on how two of the launch's numbers compare."""
        proofs = self.proofs(node, lambda visit: [-form(visit.operands[0]) - 1])
        usual = [*map(modest, proofs or ())]
        return proofs is not None and all(usual) and self.rely_on(usual)

    def may_wrap(self, op: ir.Op) -> bool:
        """Whether an operation on Python's ints may pass 64 bits."""
        results = (form(visit.result) for visit in self.execution.visits.get(id(op), ()))
        is_doubted = op.type.is_integer and id(op) in self._wraps
        return is_doubted and any(r.range == Scalar.INT64.bounds for r in results)

    def has_only_huge_operands(self, op: ir.Op) -> bool:
        """Whether each may be so large that two such pass 64 bits."""
        return any(
            all(max(-r.low, r.high) >= 1 << 62 for r in (form(o).range for o in visit.operands))
            for visit in self.execution.visits.get(id(op), ())
        )

    def is_owned(self, update: ir.Store) -> bool:
        """Whether no other work-item can update its element."""
        proofs = self._owned.get(id(update)) if id(update) in self.execution.visits else []
        return self.rely_on(proofs, simplest=False)

    @functools.cached_property
    def _owned(self) -> dict[int, list[Proof]]:
        return owned_updates(self._kernel, self.execution, self.prover)

    def is_valid(self, valid: ir.Valid) -> bool:
        return self.holds(valid, lambda visit: requirements(valid, form(visit.operands[0])))

    def is_true(self, node: ir.Stmt | ir.Select) -> bool:
        """Of its condition, at every visit."""

        def goals(visit: Visit) -> list[Form] | None:
            truth = visit.operands[0]
            assert isinstance(truth, Truth)
            if truth.if_false is None:
                return []
            if not truth.decides_true or truth.if_true is None:
                return None
            return [fact.form - fact.differs for fact in truth.if_true]

        return self.holds(node, goals)

    def goes_as_usual(self, choice: ir.Select) -> bool:
        return choice.is_usual and id(choice) not in self._wraps

    def _is_exact(self, node: ir.Op | ir.Valid | ir.Select, kernel: ir.Kernel) -> bool:
        if isinstance(node, ir.Select):
            return self.is_true(node)
        if isinstance(node, ir.Valid):
            return self.is_valid(node)
        # One that needs conditions for 64 bits gets them only if some proof comes to use it.
        is_narrow = kernel.index_type is Scalar.INT32
        if is_narrow and self.holds(node, lambda visit: within(visit.result, Scalar.INT32)):
            return True
        return self.holds(node, lambda visit: within(visit.result, Scalar.INT64), may_assume=False)


def within(value: object, type: Scalar) -> tuple[Form, Form]:
    """The goals for a value to fit a type."""
    assert isinstance(value, Form)
    low, high = type.bounds
    return -value + high, value - low


class _Everything:
    def __contains__(self, item: object) -> bool:
        return True
