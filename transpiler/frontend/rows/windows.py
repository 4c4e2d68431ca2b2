"""Slices whose two bounds move together, such as `3 * i : 3 * (i + 1)`."""

from __future__ import annotations

from collections import Counter

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import rewrite
from polykern.transpiler.ir.types import Scalar


def distance(start: ir.Expr, stop: ir.Expr) -> int | None:
    """None unless it is a constant."""
    terms: Counter[ir.Expr | None] = Counter()
    _add(terms, _untested(stop), 1)
    _add(terms, _untested(start), -1)
    constant = terms.pop(None, 0)
    return None if any(terms.values()) else constant


def _untested(expr: ir.Expr) -> ir.Expr:
    """Only to compare: two tests of one index differ in the places that they blame."""
    return rewrite(expr, lambda part: part.index if isinstance(part, ir.Bounded) else part)


def _add(terms: Counter[ir.Expr | None], expr: ir.Expr, factor: int) -> None:
    match expr:
        case ir.Literal(value) | ir.Constant(value=ir.Literal(value)):
            terms[None] += factor * int(value)
        case ir.Cast(operand, Scalar.INT | Scalar.INT64) if _is_signed(operand):
            _add(terms, operand, factor)
        case ir.Op("add" | "sub" as name, (a, b)) if _is_signed(expr):
            _add(terms, a, factor)
            _add(terms, b, factor if name == "add" else -factor)
        case ir.Op("mul", (a, b)) if _is_signed(expr) and (n := _constant(a) or _constant(b)):
            _add(terms, b if _constant(a) else a, factor * n)
        case _:
            terms[expr] += factor


def _is_signed(expr: ir.Expr) -> bool:
    """And wide enough that the user cannot mean it to wrap."""
    return expr.type in (Scalar.INT, Scalar.INT64, Scalar.INT32)


def _constant(expr: ir.Expr) -> int | None:
    return distance(ir.Literal(0, Scalar.INT), expr)
