"""The bounds whose failure is surely a fault, such as `ndrange <= len(x)` for `x[global_id]`.

A condition may fail for a launch that is right, if the analysis has missed why, so a launch only
takes a more careful kernel then. An exported launcher has no other kernel, and refuses instead. So
it tests only the indices that ids and counters decide, under guards that are understood in full.
"""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.analysis.integers import Integers, Visit, form
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.analysis.integers.proofs import conditions_of
from polykern.transpiler.analysis.integers.states import Truth
from polykern.transpiler.conditions import Condition
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_JUMPS = (ir.Break, ir.Continue, ir.Return)


def sure_bounds(kernel: ir.Kernel, integers: Integers) -> tuple[Condition, ...]:
    found = (integers.proofs(each, _in_bounds) for each in _reached(kernel.function.body, integers))
    return conditions_of(proof for proofs in found for proof in proofs or ())


def _in_bounds(visit: Visit) -> list[Form] | None:
    index, extent = map(form, visit.operands)
    guards = [fact.form for fact in visit.facts]
    if any(fact.differs or fact.form.precedes(0) for fact in visit.facts):
        return None
    if not all(
        atom < 0 or atom.is_dense for each in (index, extent, *guards) for atom in each.atoms
    ):
        return None
    return [extent + index if index.range.high < 0 else extent - 1 - index]


def _reached(block: ir.Block, integers: Integers) -> Iterator[ir.Bounded]:
    """The untested indices that are evaluated whenever the facts at their place hold."""
    for statement in block:
        if not isinstance(statement, ir.While):
            yield from _evaluated(statement)
        goes_on = not traversal.contains((statement,), ir.Return)
        match statement:
            case ir.For(body=body):
                yield from _reached(body, integers)
            case ir.If(_, then, otherwise):
                visits = integers.execution.visits.get(id(statement), ())
                tests = [test for visit in visits if isinstance(test := visit.operands[0], Truth)]
                if all(test.decides_true for test in tests):
                    yield from _reached(then, integers)
                if is_decided := all(test.decides_false for test in tests):
                    yield from _reached(otherwise, integers)
                is_guard = is_decided and not otherwise and traversal.always_jumps(then, *_JUMPS)
                goes_on = is_guard or not traversal.contains((statement,), *_JUMPS)
        if not goes_on or isinstance(statement, _JUMPS):
            return


def _evaluated(node: ir.Expr | ir.Stmt) -> Iterator[ir.Bounded]:
    if isinstance(node, ir.Bounded) and not node.tested:
        yield node
    operands = list(traversal.operands(node))
    match node:
        case ir.Select() | ir.Op("logical_and" | "logical_or"):
            del operands[1:]
    for operand in operands:
        yield from _evaluated(operand)
