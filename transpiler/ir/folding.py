"""Constant folding: the exact identities that hold at the root of an expression.

The front end folds what it can as it goes. These rules are for the numbers that turn up later, when
a loop is unrolled, a helper is inlined or an id is replaced. Only exact rules are here: `x + 0.0`
changes a negative zero, and `0.0 * x` may be NaN.
"""

from __future__ import annotations

from collections.abc import Callable

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar, Struct, as_struct

_ARITHMETIC = ("add", "sub", "mul", "div", "neg")


def integer_value(expression: ir.Expr) -> int | None:
    """Of a literal, a named constant, or plain arithmetic on those, such as `2 * RADIUS + 1`."""
    match expression:
        case ir.Literal(value, type) | ir.Constant(value=ir.Literal(value, type)):
            return int(value) if type.is_integer else None
        case ir.Cast(operand, Scalar.INT64 | Scalar.INT) if operand.type is Scalar.INT32:
            return integer_value(operand)
        case ir.Op(name, operands, type) if name in _ARITHMETIC and type.is_integer:
            values: list[int] = []
            for operand in reversed(operands):
                if (known := integer_value(operand)) is None:
                    return None
                values.insert(0, known)
            evaluate = OPERATIONS[name].fold
            if evaluate and (name != "div" or (values[0] >= 0 and values[1] > 0)):
                result: int = evaluate(*values)
                return result if type.holds(result) else None
    return None


def fold(
    expression: ir.Expr, value_of: Callable[[ir.Expr], float | None] = integer_value
) -> ir.Expr:
    """`value_of` gives the value of an operand that is constant and may be folded away."""
    match expression:
        case ir.Op("mul", (left, right), type):
            factors = value_of(left), value_of(right)
            if 1 in factors:
                return left if factors[1] == 1 else right
            if 0 in factors and type.is_integer:
                return ir.Literal(0, type)
        case ir.Op("add" | "sub" as name, (left, right), type) if type.is_integer:
            if value_of(right) == 0:
                return left
            if name == "add" and value_of(left) == 0:
                return right
        case ir.Op("logical_not", (ir.Op("logical_not", (operand,)),)):
            return operand
        case ir.Cast(ir.Literal() as operand, type) if type.is_integer and operand.type.is_integer:
            if (value := value_of(operand)) is not None and type.holds(int(value)):
                return ir.Literal(value, type)
        case ir.Select(ir.Op("eq", (ir.Literal(a), ir.Literal(b))), if_true, if_false):
            return if_true if a == b else if_false
        case ir.Item(owner, index):
            # One that is out of bounds is in a branch that is never taken.
            if (value := value_of(index)) is not None and f"f{value}" in _struct(owner).positions:
                return member(owner, f"f{value}")
    return expression


def member(owner: ir.Expr, name: str) -> ir.Expr:
    """A struct's member, which for one that is being built is just what it is built of."""
    if isinstance(owner, ir.Construct):
        return owner.items[_struct(owner).positions[name]]
    return ir.Field(owner, name)


def _struct(value: ir.Expr) -> Struct:
    struct = as_struct(value.type)
    assert struct
    return struct
