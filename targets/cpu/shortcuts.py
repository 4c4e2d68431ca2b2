"""Spares the usual index the work of counting from the end, where its test stays a branch.

A processor predicts the branch, so an index in `[0, extent)` then costs one comparison in all.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.checks.lowering import is_outside
from polykern.transpiler.passes.checks.reports import is_report
from polykern.transpiler.passes.positions import is_from_end

_CONDITION, _NOWHERE = ir.Var("condition", Scalar.BOOL), Span("", 0, 0, 0, "")
# The template writes it. The C compiler then lays the usual path out straight, with no jump.
RARELY = ir.Function(
    "rarely",
    (_CONDITION,),
    (builder.twin(_CONDITION),),
    (ir.Return((_CONDITION,), span=_NOWHERE),),
    _NOWHERE,
    prelude=True,
)


def add_shortcuts(block: ir.Block, tested: frozenset[ir.Expr] = frozenset()) -> ir.Block:
    """A position is `tested` only for the rest of its block. A vectorised copy of that has the
    same variable, for a first lane that may be inactive."""
    done: list[ir.Stmt] = []
    for statement in block:
        if done and (both := _with_shortcut(done[-1], statement)):
            if getattr(done[-1], "declares", None) == "const":
                tested = tested.union(traversal.assigned(done[-1]))
            done[-1:] = both
            continue
        if tested:
            unsigned = partial(traversal.rewrite, change=partial(_unsigned, tested=tested))
            statement = traversal.map_operands(statement, unsigned)
        done.append(traversal.map_blocks(statement, partial(add_shortcuts, tested=tested)))
    return tuple(done)


def _unsigned(element: ir.Expr, tested: frozenset[ir.Expr]) -> ir.Expr:
    """Then the processor need not extend a position's sign."""
    match element:
        case ir.Element(_, (*outer, last)) if last in tested and last.type is Scalar.INT32:
            wide = ir.Cast(ir.Cast(last, Scalar.UINT32), Scalar.INT64)
            return replace(element, indices=(*outer, wide))
    return element


def _with_shortcut(wrap: ir.Stmt, test: ir.Stmt) -> ir.Block:
    match wrap, test:
        case ir.Assign(at, ir.Cast(call) | call), ir.If(condition, fail, ()) if is_from_end(call):
            index, extent = traversal.operands(call)
            is_its_test = condition in (is_outside(at, extent), is_outside(call, _narrow(extent)))
            if is_its_test and wrap.declares and any(map(is_report, fail)):
                usual = replace(wrap, value=builder.cast(index, builder.scalar(at)))
                unusual = replace(wrap, declares=None, comment=None), test
                return (
                    replace(usual, declares="variable"),
                    ir.If(ir.Call(RARELY, (is_outside(index, extent),)), unusual, span=test.span),
                )
    return ()


def _narrow(extent: ir.Expr) -> ir.Expr:
    return extent.operand if isinstance(extent, ir.Cast) else extent
