"""Small rewrites that leave less for the vectoriser to see through."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.cpu.vectorise.registers import has_register, primitive
from polykern.transpiler.analysis.accesses import certain_operands
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.checks.reports import is_report


def without_stand_ins(block: ir.Block) -> ir.Block:
    """Here nothing runs after a report, so a tested index needs no harmless value to go on with."""
    reports = (position + 1 for position, statement in enumerate(block) if is_report(statement))
    return tuple(traversal.map_blocks(s, without_stand_ins) for s in block[: next(reports, None)])


def without_wrappers(block: ir.Block) -> ir.Block:
    """Signed arithmetic wraps here as it is."""

    def change(value: ir.Expr) -> ir.Expr:
        match value:
            case ir.Call(ir.Function(name, prelude=True), operands) if name.startswith("wrapping_"):
                return builder.op(name.removeprefix("wrapping_"), *operands)
        return value

    return traversal.rewrite_block(block, change)


def with_certain_calls(block: ir.Block) -> ir.Block:
    """A call that takes a struct or a view has no vector form, and is inlined only if its statement
    is sure to make it. So `n < limit and abs(z) < 2` becomes a branch."""
    if not any(map(_must_be_inlined, traversal.all_expressions(block))):
        return block
    return map_statements(block, _with_branches)


def _must_be_inlined(value: ir.Expr) -> bool:
    return (
        isinstance(value, ir.Call)
        and not value.function.is_native
        and not all(has_register(each.type) for each in (value, *value.arguments))
    )


def _with_branches(statement: ir.Stmt) -> ir.Block:
    span, before = statement.span, list[ir.Stmt]()

    def have_calls(*values: ir.Expr) -> bool:
        return any(_must_be_inlined(e) for value in values for e in traversal.expressions(value))

    def spelled(value: ir.Expr) -> ir.Expr:
        match value:
            case ir.Select(condition, first, second) if have_calls(first, second):
                pass
            case ir.Op("logical_and", (condition, first)) if have_calls(first):
                second = builder.FALSE
            case ir.Op("logical_or", (condition, second)) if have_calls(second):
                first = builder.TRUE
            case _:
                return inside(value)
        chosen = builder.temporary("chosen", value.type)
        arms = (_with_branches(ir.Assign(chosen, arm, span=span)) for arm in (first, second))
        before.extend((ir.Declare(chosen, span=span), ir.If(spelled(condition), *arms, span=span)))
        return chosen

    def inside(node: traversal.Node) -> traversal.Node:
        certain = set(map(id, certain_operands(node)))
        return traversal.map_operands(node, lambda e: spelled(e) if id(e) in certain else e)

    if isinstance(statement, ir.While) and have_calls(statement.condition):
        leave = ir.If(builder.negation(statement.condition), (ir.Break(span=span),), span=span)
        body = (*_with_branches(leave), *statement.body)
        return (replace(statement, condition=builder.TRUE, body=body),)
    statement = inside(statement)
    return (*before, statement)


def with_fallback(function: ir.Function) -> ir.Block:
    """On a processor that lacks it, each `fma` is a slow call, so the C library does better."""
    match function.meaning:
        case ir.Elementary(name, is_fused=True):
            plain = ir.Op(name, function.parameters, builder.scalar(function.results[0]))
            lacks_fma = builder.negation(primitive("has_fma", Scalar.BOOL))
            leave = ir.Return((plain,), span=function.span)
            return ir.If(lacks_fma, (leave,), span=function.span), *function.body
    return function.body
