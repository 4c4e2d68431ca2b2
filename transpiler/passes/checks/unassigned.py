"""Tests that a variable has been assigned, at each read that some path may reach without that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.analysis.flow import Flow, walk
from polykern.transpiler.checks import unassigned
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar


def assert_assigned(function: ir.Function) -> ir.Block:
    """The function's body, with a flag for each such variable, and an `Assert` of it."""
    flow = Flow(function)
    doubtful = flow.reached_by(value for value in flow.unassigned() if _is_users(value.var))
    reads: dict[int, set[ir.Var]] = {}
    flags: dict[ir.Var, ir.Var] = {}
    for step in walk(flow.body) if doubtful else ():
        for var in (var for var, value in step.reads.items() if value in doubtful):
            reads.setdefault(id(step.statement), set()).add(var)
            flags.setdefault(var, builder.temporary(f"{var.name}_assigned", Scalar.BOOL))
    if not flags:
        return function.body

    def block(old: ir.Block) -> ir.Block:
        return tuple(new for each in old for new in statement(each))

    def statement(old: ir.Stmt) -> Iterator[ir.Stmt]:
        span, doubted = old.span, reads.get(id(old), ())
        tests = {
            builder.any_of([*spared, flags[var]]): var
            for operand in traversal.operands(old)
            for var, spared in _reads(operand, ())
            if var in doubted
        }
        asserts = [
            ir.Assert(test, unassigned(_name(var)), isinstance(var.type, Scalar), span=span)
            for test, var in tests.items()
        ]
        new = traversal.map_blocks(old, block)
        if isinstance(new, ir.While) and asserts:  # each round reads its condition
            leave = ir.If(builder.negation(new.condition), (ir.Break(span=span),), span=span)
            yield replace(new, condition=builder.TRUE, body=(*asserts, leave, *new.body))
        else:
            yield from (*asserts, new)
        for var in traversal.assigned(old):
            if var in flags:
                yield ir.Assign(flags[var], builder.TRUE, span=span)

    start = (ir.Assign(flag, builder.FALSE, span=function.span) for flag in flags.values())
    return (*start, *block(function.body))


def _name(var: ir.Var) -> str:
    return var.slot.partition(".")[0] if var.slot else var.name


def _is_users(var: ir.Var) -> bool:
    return bool(var.slot or not var.generated) and not isinstance(var.type, Buffer)


def _reads(
    expression: ir.Expr, spared: tuple[ir.Expr, ...]
) -> Iterator[tuple[ir.Var, tuple[ir.Expr, ...]]]:
    """Each variable in an expression, with the conditions of which any would spare its read."""
    match expression:
        case ir.Var():
            yield expression, spared
        case ir.Select(condition, if_true, if_false):
            yield from _reads(condition, spared)
            yield from _reads(if_true, (*spared, builder.negation(condition)))
            yield from _reads(if_false, (*spared, condition))
        case ir.Op("logical_and" | "logical_or" as name, (first, second)):
            decided = first if name == "logical_or" else builder.negation(first)
            yield from _reads(first, spared)
            yield from _reads(second, (*spared, decided))
        case _:
            for operand in traversal.operands(expression):
                yield from _reads(operand, spared)
