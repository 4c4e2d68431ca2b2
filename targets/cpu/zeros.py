"""Finds the sums in which gcc would lose the sign of a zero, and the products that lose a NaN.

While parsing, gcc 12 turns `0.0f - y` into `-y` if it sees that `y` is never -0.0. That is wrong
for `y` = 0.0. It does so only within one expression, so a function hides the constant from it.
"""

from __future__ import annotations

from polykern.targets.c.expressions import known_value
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar


def keep_nan(expression: ir.Expr) -> ir.Expr:
    """Under fast math gcc 12 takes a vector times zero for zero. `x - x` differs only in sign."""
    match expression:
        case ir.Op("mul", (left, right), type) if type.is_float:
            for factor, other in ((left, right), (right, left)):
                if known_value(factor) == 0:
                    return ir.Op("sub", (other, other), type)
    return expression


class Zeros:
    def __init__(self, root: ir.Function) -> None:
        self._constants: set[ir.Var] = set()  # gcc reads through `const`
        self._zeros: set[ir.Var] = set()
        for function in traversal.functions(root):
            for statement in traversal.statements(function.body):
                match statement:
                    case ir.Assign(var, value, "const") if self._may_fold(value):
                        self._constants.add(var)
                        self._zeros |= {var} if self._may_be_zero(value) else set()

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
            case ir.Literal(value) | ir.Constant(value=ir.Literal(value)):
                return value == 0
            case ir.Var():
                return expression in self._zeros
        return self._may_fold(expression)

    def _may_fold(self, expression: ir.Expr) -> bool:
        """Whether gcc may fold it to any constant."""
        match expression:
            case ir.Op(type=type) if not type.is_float:
                return True  # gcc knows `i - i`, and many more
            case ir.Op("pow", (base, exponent)):
                return self._may_fold(base) or self._may_be_zero(exponent)
            case ir.Op("copysign" | "ldexp" | "fmod", (first, _)):
                return self._may_fold(first)
            case ir.Op() | ir.Cast():
                return all(map(self._may_fold, traversal.operands(expression)))
            case ir.Select(_, if_true, if_false):
                return self._may_fold(if_true) or self._may_fold(if_false)
            case ir.Var():
                return expression in self._constants
        return isinstance(expression, ir.Literal | ir.Constant | ir.Lookup)


def _shows_sign(expression: ir.Expr) -> bool:
    match expression:
        case ir.Op("fabs" | "copysign" | "hypot") | ir.Select():
            return True
        case ir.Cast(operand, Scalar(is_float=True)):
            return isinstance(operand.type, Scalar) and not operand.type.is_float
    return False
