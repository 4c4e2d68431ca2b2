"""Finds the sums in which gcc would lose the sign of a zero.

While parsing, gcc 12 turns `0.0f - y` into `-y` if it sees that `y` is never -0.0. That is wrong
for `y` = 0.0. It does so only within one expression, so a function hides the constant from it.
"""

from __future__ import annotations

from polykern.transpiler import ir, traversal
from polykern.transpiler.types import Scalar


class Zeros:
    def __init__(self, root: ir.Function) -> None:
        self._variables: set[ir.Var] = set()  # gcc reads through `const`
        for function in traversal.functions(root):
            for statement in traversal.statements(function.body):
                match statement:
                    case ir.Assign(var, value, "const") if self._may_be_zero(value):
                        self._variables.add(var)

    def may_lose_sign(self, op: ir.Op) -> bool:
        if op.name not in ("add", "sub") or op.type not in (Scalar.FLOAT32, Scalar.FLOAT64):
            return False
        left, right = op.operands
        return any(
            self._may_be_zero(zero) and any(map(_shows_sign, traversal.expressions(term)))
            for zero, term in ((left, right), (right, left))  # `-y + 0.0f` becomes `0.0f - y`
        )

    def _may_be_zero(self, expression: ir.Expr) -> bool:
        """Whether gcc may fold it to a constant zero."""
        match expression:
            case ir.Literal(value):
                return value == 0
            case ir.Op(type=type):
                return not type.is_float  # gcc knows `i - i`, and many more
            case ir.Constant(value=inner) | ir.Cast(inner):
                return self._may_be_zero(inner)
        return isinstance(expression, ir.Var) and expression in self._variables


def _shows_sign(expression: ir.Expr) -> bool:
    match expression:
        case ir.Op("fabs") | ir.Select():
            return True
        case ir.Cast(operand, Scalar(is_float=True)):
            return isinstance(operand.type, Scalar) and not operand.type.is_float
    return False
