"""Where pointers come from."""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space

# Stands for every pointer that has been cast to a number, or from one.
ESCAPED = ir.Var("escaped", Pointer(Scalar.UINT8, Space.GLOBAL, writable=True))


def origins(expression: ir.Expr) -> Iterator[ir.Var | ir.Call]:
    """The variables and calls that a pointer or a buffer may have been taken from."""
    match expression:
        case ir.Var() | ir.Call():
            yield expression
        case ir.Cast(operand) if isinstance(operand.type, Pointer | Buffer):
            yield from origins(operand)
        case ir.Cast() if isinstance(expression.type, Pointer):
            yield ESCAPED
        case ir.Address(element):
            yield from origins(element.array)
        case ir.Select(_, if_true, if_false):
            yield from origins(if_true)
            yield from origins(if_false)
