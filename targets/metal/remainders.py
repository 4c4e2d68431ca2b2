"""Keeps negative operands away from `%`, which Metal leaves undefined for them."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import TypeGuard

from polykern.transpiler.analysis.integers import Integers
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Scalar


def define_remainders(kernel: ir.Kernel) -> ir.Kernel:
    """Writes `a - a / b * b` wherever an operand may be negative."""
    functions = traversal.functions(kernel.function)
    statements = (s for function in functions for s in traversal.statements(function.body))
    found = [e for s in statements for e in traversal.expressions(s) if _is_signed_remainder(e)]
    if not found:
        return kernel
    integers, helper = Integers(kernel, is_final=True), functools.cache(_helper)

    def expression(old: ir.Expr) -> ir.Expr:
        """From the top down, since the analysis knows only the kernel's own nodes."""
        new = traversal.map_operands(old, expression)
        if not _is_signed_remainder(old) or all(integers.is_between(old, k, 0) for k in (0, 1)):
            return new
        a, b = traversal.operands(new)
        if all(isinstance(operand, ir.Var | ir.Literal | ir.Constant) for operand in (a, b)):
            return _by_division(a, b, old.type)
        return ir.Call(helper(old.type, kernel.function.span), (a, b))

    def block(statements: ir.Block) -> ir.Block:
        return tuple(
            traversal.map_blocks(traversal.map_operands(statement, expression), block)
            for statement in statements
        )

    return map_functions(kernel, lambda function: replace(function, body=block(function.body)))


def _is_signed_remainder(node: ir.Expr) -> TypeGuard[ir.Op]:
    return isinstance(node, ir.Op) and node.name == "rem" and node.type.is_signed


def _by_division(a: ir.Expr, b: ir.Expr, type: Scalar) -> ir.Expr:
    multiple = ir.Op("mul", (ir.Op("div", (a, b), type), b), type)
    return ir.Op("sub", (a, multiple), type)


def _helper(type: Scalar, span: Span) -> ir.Function:
    """For operands that are too long to write twice."""
    a, b, result = (ir.Var(name, type) for name in ("a", "b", "result"))
    body = (ir.Return((_by_division(a, b, type),), span=span),)
    docstring = "C's a % b, which Metal leaves undefined if either is negative."
    return ir.Function("truncated_rem", (a, b), (result,), body, span, docstring, prelude=True)
