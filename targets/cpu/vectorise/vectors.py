"""Tells the C compiler what it needs to know to vectorise a loop over lanes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.targets.cpu.locality.interchange import is_short, rounds
from polykern.targets.cpu.vectorise.formulas import Formulas
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements

_SIMD = "omp simd"
MAX_SCALAR_WEIGHT = 12


@dataclasses.dataclass(frozen=True)
class Pragma(ir.Comment, operands=""):
    """First in the body of the loop that it is printed above, so that they move together."""

    union: ir.Var | None = None  # gathers the bits of every round


def annotate(region: ir.For, formulas: Formulas, disjoint: bool) -> ir.For:
    body = map_statements(region.body, _unroll)
    if disjoint and _lanes_are_independent(region, formulas):
        body = (Pragma(_SIMD, span=region.span), *body)
    elif _is_scalar_loop(region):
        body = (Pragma("GCC unroll 4", span=region.span), *body)
    return dataclasses.replace(region, body=body)


def as_vector_loop(loop: ir.For, union: ir.Var | None = None) -> ir.For:
    return dataclasses.replace(loop, body=(Pragma(_SIMD, union, span=loop.span), *loop.body))


def is_vector_loop(loop: ir.For) -> bool:
    return any(isinstance(s, Pragma) and s.text == _SIMD for s in loop.body[:1])


def _is_scalar_loop(region: ir.For) -> bool:
    """Whether a region is a few instructions around an update of shared memory."""
    return weight(region.body) <= MAX_SCALAR_WEIGHT and any(
        isinstance(s, ir.Atomic) and not accesses.is_global(s.element.array) for s in region.body
    )


def _unroll(statement: ir.Stmt) -> Iterator[ir.Stmt]:
    if isinstance(statement, ir.For) and is_short(statement) and (count := rounds(statement)):
        pragma = Pragma(f"GCC unroll {count}", span=statement.span)
        statement = dataclasses.replace(statement, body=(pragma, *statement.body))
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
