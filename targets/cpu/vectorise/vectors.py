"""Tells the C compiler what it needs to know to vectorise a loop over lanes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.targets.cpu.locality.interchange import is_short, rounds
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.passes.checks.reports import is_report

MAX_SCALAR_WEIGHT = 12


def annotate(region: ir.For, formulas: Formulas, disjoint: bool) -> ir.For:
    body = map_statements(region.body, _unroll)
    hint: ir.Hint = None
    if disjoint and _lanes_are_independent(region, formulas):
        hint = ir.Vectorise()
    elif _is_scalar_loop(region):
        hint = ir.Unroll(4)
    return dataclasses.replace(region, body=body, hint=hint)


def is_vector_loop(region: ir.For, disjoint: bool) -> bool:
    return disjoint and _lanes_are_independent(region, Formulas(region.body, [region.counter]))


def as_vector_loop(loop: ir.For) -> ir.For:
    return dataclasses.replace(loop, hint=ir.Vectorise())


def _is_scalar_loop(region: ir.For) -> bool:
    """Whether a region is a few instructions around an update of shared memory, beside tests."""
    work = tuple(
        s for s in region.body if not (isinstance(s, ir.If) and any(map(is_report, s.then)))
    )
    return weight(work) <= MAX_SCALAR_WEIGHT and any(
        isinstance(s, ir.Atomic) and not accesses.is_global(s.element.array) for s in work
    )


def _unroll(statement: ir.Stmt) -> Iterator[ir.Stmt]:
    if isinstance(statement, ir.For) and is_short(statement) and (count := rounds(statement)):
        # gcc warns of a hint on a loop that never repeats.
        repeats = not traversal.always_jumps(statement.body, ir.Break)
        statement = dataclasses.replace(statement, hint=ir.Unroll(count) if repeats else None)
    yield statement


def _lanes_are_independent(region: ir.For, formulas: Formulas) -> bool:
    """Work-items do not race, but they may share an atomic, store one value to one place, or
    reuse the memory of a private array."""
    for statement in traversal.statements(region.body):
        match statement:
            case ir.Allocate() | ir.Invoke():
                return False
            case _ if statement.effects not in Effect.STORES:
                return False
            case ir.Store(element) if formulas.element_slope(element) not in (1, -1):
                return False
            case ir.For() | ir.While() if not is_short(statement):
                return False
    called = {e.function for e in traversal.all_expressions(region.body) if isinstance(e, ir.Call)}
    return not any(
        traversal.contains(function.body, ir.Allocate, ir.Invoke) or function.is_native
        for root in called
        for function in traversal.functions(root)
    )
