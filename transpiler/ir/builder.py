"""Making IR nodes: types are worked out from the operands, and constants are folded."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Data, Scalar, Type, as_struct

TRUE = ir.Literal(True, Scalar.BOOL)
FALSE = ir.Literal(False, Scalar.BOOL)


def scalar(expression: ir.Expr) -> Scalar:
    """The type of an expression that is known to be a number."""
    assert isinstance(expression.type, Scalar)
    return expression.type


def number(value: int, type: Scalar) -> ir.Literal:
    return ir.Literal(type.dtype.type(value).item(), type)


def zero(type: Data) -> ir.Expr:
    if struct := as_struct(type):
        return ir.Construct(tuple(zero(member.type) for member in struct.members), type)
    assert isinstance(type, Scalar)
    return number(0, type)


def op(name: str, first: ir.Expr, *others: ir.Expr | int) -> ir.Expr:
    """A Python int takes the type of the first operand. `bitcast` alone cannot be built so."""
    type, result = scalar(first), OPERATIONS[name].result
    operands = first, *(number(each, type) if isinstance(each, int) else each for each in others)
    return fold(ir.Op(name, operands, type if result == "same" else Scalar(result)))


def cast(expression: ir.Expr, type: Scalar) -> ir.Expr:
    return expression if expression.type is type else fold(ir.Cast(expression, type))


def updated(atomic: ir.Atomic, old: ir.Expr) -> ir.Expr:
    """What an addition, a subtraction or a bitwise update makes of the old value."""
    (operand,) = atomic.operands
    new = op(ir.UPDATE_OPERATIONS[atomic.kind], cast(old, scalar(operand)), operand)
    return cast(new, atomic.type)


def negation(condition: ir.Expr) -> ir.Expr:
    return op("logical_not", condition)


def any_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    return functools.reduce(functools.partial(op, "logical_or"), conditions)


def all_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    return functools.reduce(functools.partial(op, "logical_and"), conditions)


def temporary(name: str, type: Type) -> ir.Var:
    return ir.Var(name, type, generated=True)


def twin(var: ir.Var) -> ir.Var:
    """Another variable of the same name, with storage of its own."""
    return ir.Var(var.name, var.type, generated=var.generated)


def define(var: ir.Var, value: ir.Expr, span: Span) -> ir.Assign:
    return ir.Assign(var, value, "const", span=span)


def count_up(counter: ir.Var, start: ir.Expr, stop: ir.Expr, body: ir.Block, span: Span) -> ir.For:
    return ir.For(counter, start, stop, number(1, scalar(counter)), 1, body, span=span)
