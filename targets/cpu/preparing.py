"""Small rewrites that leave less for the vectoriser to see through."""

from __future__ import annotations

from polykern.targets.cpu.vectorise.registers import primitive
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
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


def with_fallback(function: ir.Function) -> ir.Block:
    """On a processor that lacks it, each `fma` is a slow call, so the C library does better."""
    match function.meaning:
        case ir.Elementary(name, is_fused=True):
            plain = ir.Op(name, function.parameters, builder.scalar(function.results[0]))
            lacks_fma = builder.negation(primitive("has_fma", Scalar.BOOL))
            leave = ir.Return((plain,), span=function.span)
            return ir.If(lacks_fma, (leave,), span=function.span), *function.body
    return function.body
