"""Tidies the arithmetic that constants from unrolled loops and tables leave: `i - 0`, `j - -1`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.passes.rebuilding import map_functions

_OTHER_SIGN = {"add": "sub", "sub": "add"}


def apply_identities(kernel: ir.Kernel) -> ir.Kernel:
    """Only those that are exact: `x + 0.0` changes a negative zero, and `0.0 * x` may be NaN."""
    return map_functions(kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, _tidy)))


def _tidy(expression: ir.Expr) -> ir.Expr:
    match expression:
        case ir.Op("mul", (one, other)) if _is(one, 1):
            return other
        case ir.Op("mul", (other, one)) if _is(one, 1):
            return other
        case ir.Op("add", (zero, other), type) if _is(zero, 0) and not type.is_float:
            return other
        case ir.Op("add" | "sub", (other, zero), type) if _is(zero, 0) and not type.is_float:
            return other
        case ir.Op("add" | "sub" as name, (left, right), type) if term := _negated(right):
            return ir.Op(_OTHER_SIGN[name], (left, term), type)
    return expression


def _is(expression: ir.Expr, value: int) -> bool:
    """A number that came from named constants stays, with the comment that names them."""
    return (
        isinstance(expression, ir.Literal) and expression.value == value and not expression.origin
    )


def _negated(term: ir.Expr) -> ir.Expr | None:
    """`-term`, if `term` starts with a minus sign that can go."""
    match term:
        case ir.Literal(value, type, None) if value < 0:
            if type.is_float or -value <= np.iinfo(type.dtype).max:
                return replace(term, value=-value)
        # An integer product may fit its type with one sign only.
        case ir.Op("mul", (ir.Literal() as factor, other), type) if type.is_float:
            if positive := _negated(factor):
                return _tidy(replace(term, operands=(positive, other)))
    return None
