"""A rough count of one work-item's operations, by which a small launch stays on one thread."""

from __future__ import annotations

from polykern.targets.cpu.short_loops import rounds
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.passes.checks.reports import Report

_LIBRARY_CALL = 20


def cost(root: ir.Function) -> int | None:
    """None if a loop's bounds do not say how often it goes round, or there is native code."""
    costs: dict[ir.Function, int] = {}

    def of_expression(expression: ir.Expr) -> int:
        match expression:
            case ir.Call(function):
                return costs[function]
            case ir.Op(name) if OPERATIONS[name].cost in ("division", "call"):
                return _LIBRARY_CALL
        return int(isinstance(expression, ir.Op | ir.Element | ir.Select | ir.Lookup))

    def of_statement(statement: ir.Stmt) -> int:
        total = sum(map(of_expression, traversal.expressions(statement)))
        inner = sum(of_statement(s) for block in traversal.blocks(statement) for s in block)
        match statement:
            case ir.Invoke(Report()):
                return 0
            case ir.Invoke(function):
                return total + costs[function]
            case ir.Atomic() | ir.Fence() | ir.Print():
                return total + _LIBRARY_CALL
            case ir.For():
                return total + (rounds(statement) or 0) * (1 + inner)
        return total + inner

    for function in traversal.functions(root):
        if isinstance(function.meaning, ir.Elementary) and function.meaning.is_fused:
            costs[function] = _LIBRARY_CALL  # much of its body is for rare operands
            continue
        loops = (s for s in traversal.statements(function.body) if isinstance(s, ir.For | ir.While))
        if function.is_native or None in map(rounds, loops):
            return None
        costs[function] = sum(map(of_statement, function.body))
    return max(1, costs[root])
