"""Finds the pairs of statements that C writes as one. What stands for a pair is no part of the IR,
and lasts only while its block is being written."""

from __future__ import annotations

import math
from dataclasses import dataclass

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Scalar, Space


@dataclass(frozen=True, kw_only=True)
class Stepped(ir.While, operands="condition", blocks="body"):
    """`for (int stride = 16; stride > 0; stride >>= 1)`"""

    start: ir.Assign
    advance: ir.Assign


@dataclass(frozen=True)
class Zeroed(ir.Allocate, operands="extents"):
    """`float sums[4][4] = {};`"""


@dataclass(frozen=True)
class FromEnd(ir.If, operands="condition", blocks="then otherwise"):
    """`if (k < 0) k += n;`"""


def with_idioms(block: ir.Block) -> ir.Block:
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
            case [ir.Allocate(var, extents) as array], ir.For() if _zeroes(statement, var):
                comment = array.comment or statement.comment
                done[-1] = Zeroed(var, extents, span=array.span, comment=comment)
            case [ir.Assign(var, _, "variable")], ir.If(
                ir.Op("lt", (index, ir.Literal(0))) as condition,
                [ir.Assign(same, ir.Op("add", (first, _)), None, comment=None) as step],
                (),
            ) if (
                var is index is same is first
            ):
                span, comment = statement.span, statement.comment
                done.append(FromEnd(condition, (step,), (), span=span, comment=comment))
            case _:
                done.append(statement)
    return tuple(done)


def _zeroes(loop: ir.Stmt, array: ir.Var) -> bool:
    """Whether it only puts zero in every element of a private array."""
    type, counters = array.type, []
    if not (isinstance(type, Buffer) and type.space is Space.PRIVATE):
        return False
    for length in type.shape:
        match loop:
            case ir.For(counter, ir.Literal(0), stop, ir.Literal(1), body=[inner]) if (
                integer_value(stop) == length
            ):
                loop = inner
                counters.append(counter)
            case _:
                return False
    match loop:
        case ir.Store(element, ir.Literal(0) as zero) if element == ir.Element(array, (*counters,)):
            return math.copysign(1, zero.value) > 0 and not zero.type.is_half
    return False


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
