"""Where pointers come from."""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.ir import nodes as ir


def origins(expression: ir.Expr) -> Iterator[ir.Var | ir.Call]:
    """The variables and calls that a pointer or a buffer may have been taken from."""
    match expression:
        case ir.Var() | ir.Call():
            yield expression
        case ir.Address(element):
            yield from origins(element.array)
        case ir.Select(_, if_true, if_false):
            yield from origins(if_true)
            yield from origins(if_false)
