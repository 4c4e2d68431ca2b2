"""Finds the `while` loops that C writes as `for (int stride = 16; stride > 0; stride >>= 1)`."""

from __future__ import annotations

from dataclasses import dataclass

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar


@dataclass(frozen=True, kw_only=True)
class Stepped(ir.While, operands="condition", blocks="body"):
    """Only while its block is being written."""

    start: ir.Assign
    advance: ir.Assign


def with_stepped_loops(block: ir.Block) -> ir.Block:
    done: list[ir.Stmt] = []
    for position, statement in enumerate(block):
        match done[-1:], statement:
            case [ir.Assign(var, _, "variable", comment=None) as start], ir.While(
                condition, [*body, ir.Assign(comment=None) as advance]
            ) if (
                advance.var is var
                and _counts(advance, condition, tuple(body))
                and var not in traversal.mentions(block[position + 1 :])
            ):
                done[-1] = Stepped(
                    condition,
                    tuple(body),
                    statement.hint,
                    start=start,
                    advance=advance,
                    span=statement.span,
                    comment=statement.comment,
                )
            case _:
                done.append(statement)
    return tuple(done)


def _counts(advance: ir.Assign, condition: ir.Expr, body: ir.Block) -> bool:
    """A `continue` would skip the last statement of a `while`, but not the step of a `for`."""
    var = advance.var
    own = {each for statement in body for each in traversal.declared(statement)}
    return (
        own.isdisjoint(variables_read(advance))
        and isinstance(var.type, Scalar)
        and var in variables_read(condition)
        and var not in traversal.writes(body)
        and not traversal.contains(body, ir.Continue)
    )
