"""Finds spin locks. A cut between taking one and giving it back would leave the next work-item
waiting for ever, so such a kernel is split only at its barriers."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.passes.checks.reports import Report


def spin_lock(root: ir.Function) -> ir.Stmt | None:
    """The first loop that may be taking one."""
    swapping: set[ir.Function] = set()

    def swaps(block: ir.Block) -> bool:
        return any(
            (isinstance(s, ir.Atomic) and s.kind in ("cas", "exchange", "load"))
            or (isinstance(s, ir.Invoke) and s.function in swapping)
            for s in traversal.statements(block)
        )

    for function in traversal.functions(root):
        if not isinstance(function, Report) and swaps(function.body):
            swapping.add(function)
    statements = (
        s for f in traversal.functions(root) if f in swapping for s in traversal.statements(f.body)
    )
    return next((s for s in statements if isinstance(s, ir.While) and swaps(s.body)), None)
