"""Where C's own conversions agree with the IR's casts, and where they go too far."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, Type

_ARITHMETIC = ("add", "sub", "mul")


def is_small(type: Type) -> bool:
    """Whether this is an integer type that C promotes to `int`."""
    return isinstance(type, Scalar) and type.is_integer and type.bits < 32


def may_leave_type(op: ir.Op) -> bool:
    """Whether C, which computes small integers in `int`, may give what their type cannot hold."""
    by_sign = ("div", "abs") if op.type.is_signed else ("bit_not",)
    return is_small(op.type) and op.name in (*_ARITHMETIC, "neg", "shl", *by_sign)


def is_implicit(cast: ir.Cast) -> bool:
    """Whether a person would leave this cast to an assignment or a call."""
    source, target = cast.operand.type, cast.type
    if not isinstance(source, Scalar) or source.is_half or target.is_half:
        return False
    if source is Scalar.BOOL:
        return target.is_integer
    if target.is_float:  # compilers warn of a constant that the float cannot hold
        return source.is_integer and not _is_constant(cast.operand)
    wider = source.is_integer and target.is_integer and source.bits < target.bits
    return wider and (source.is_unsigned or target.is_signed)


def is_modular(cast: ir.Cast, op: ir.Op) -> bool:
    """Whether it takes a signed operand to arithmetic that wraps, where its sign cannot matter."""
    is_signed = cast.operand.type in (Scalar.INT32, Scalar.INT64)
    return is_signed and op.type is Scalar.UINT64 and op.name in _ARITHMETIC


def converted_operands(op: ir.Op) -> tuple[bool, bool]:
    """For each operand of an infix operator: whether C converts it with no cast or suffix."""
    left, right = op.operands
    if op.name in ("shl", "shr"):
        return False, not isinstance(right, ir.Id)
    match left, right:
        case ir.Id("local_id" | "group_id" | "lane_id" | "subgroup_id"), ir.Literal(value):
            # The vendor's is unsigned, which makes no difference to such a test.
            if op.type is Scalar.BOOL and value >= (op.name not in ("eq", "ne")):
                return True, True
    first, second = _may_be_converted(left, op), _may_be_converted(right, op)
    if first and second and not (op.type is Scalar.INT32 or is_small(op.type)):
        # One of them has to bring the type.
        return (True, False) if isinstance(left, ir.Literal) else (False, True)
    return first, second


def _may_be_converted(operand: ir.Expr, op: ir.Op) -> bool:
    if isinstance(operand, ir.Literal):
        return operand.type.is_integer
    if not (isinstance(operand, ir.Cast) and (is_implicit(operand) or is_modular(operand, op))):
        return False
    if operand.operand.type is Scalar.BOOL:
        return op.name in _ARITHMETIC
    # Compilers warn of a comparison that the narrower type decides.
    return operand.type.is_float or op.type is not Scalar.BOOL


def _is_constant(expression: ir.Expr) -> bool:
    if isinstance(expression, ir.Op):
        return all(map(_is_constant, expression.operands))
    return isinstance(expression, ir.Literal | ir.Constant)
