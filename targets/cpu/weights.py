"""How large a block is. The rewrites that copy code stop at limits given in this measure."""

from __future__ import annotations

import functools

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.passes.checks.reports import Report

LOOP_WEIGHT = 12
_WEIGHTS = {ir.If: 6, ir.For: LOOP_WEIGHT, ir.While: LOOP_WEIGHT, ir.Barrier: 4, ir.Exchange: 8}
_COSTS = {"division": 6, "call": 20}


def weight(block: ir.Block) -> int:
    """Roughly how much work a block is for the C compiler, in memory accesses."""
    return sum(
        1
        + _WEIGHTS.get(type(statement), 0)
        + sum(isinstance(e, ir.Element | ir.Call) for e in traversal.expressions(statement))
        for statement in traversal.statements(block)
        if not isinstance(statement, ir.Comment | ir.Blank | ir.Declare)
    )


def arithmetic(block: ir.Block) -> int:
    """Roughly the instructions in one pass through a block, apart from its loads and indices."""
    return sum(map(_arithmetic, traversal.statements(block)))


def _arithmetic(node: ir.Expr | ir.Stmt) -> int:
    match node:
        case ir.Element() | ir.Invoke(Report()):
            return 0
        case ir.Call(function) | ir.Invoke(function):
            own = _of_function(function)
        case ir.Op(name):
            own = _COSTS.get(OPERATIONS[name].cost, 1)
        case _:
            own = int(isinstance(node, ir.Select))
    return own + sum(map(_arithmetic, traversal.operands(node)))


@functools.lru_cache(maxsize=256)
def _of_function(function: ir.Function) -> int:
    return arithmetic(function.body)
