"""Folds the constants that earlier steps have left, and propagates those that variables hold."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_functions, substitute, substitute_all

_OTHER_SIGN = {"add": "sub", "sub": "add"}


def fold_constants(kernel: ir.Kernel) -> ir.Kernel:
    """Tidies what unrolled loops and tables leave, such as `i - 0` and `j - -1`."""
    return map_functions(kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, _tidy)))


def propagate_constants(block: ir.Block, named: Container[ir.Var]) -> ir.Block:
    """Writes out the integer of each `const` variable that has one, unless it is to stay `named`.
    It takes a block with declarations, and leaves dead code."""
    values: dict[ir.Var, ir.Expr] = {}
    for statement in traversal.statements(block):
        match statement:
            case ir.Assign(var, value, "const") if var not in named:
                if (known := integer_value(substitute(value, values))) is not None:
                    values[var] = builder.number(known, builder.scalar(var))
    return substitute_all(block, values) if values else block


def _tidy(expression: ir.Expr) -> ir.Expr:
    match expression := fold(expression, _anonymous_value):
        case ir.Op("add" | "sub" as name, (left, right), type) if term := _negated(right):
            return ir.Op(_OTHER_SIGN[name], (left, term), type)
    return expression


def _anonymous_value(expression: ir.Expr) -> float | None:
    """A number that came from named constants stays, with the comment that names them."""
    if isinstance(expression, ir.Literal) and not expression.origin:
        return expression.value
    return None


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
