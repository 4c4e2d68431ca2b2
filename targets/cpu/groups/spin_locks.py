"""Finds spin locks. A cut between taking one and giving it back would leave the next work-item
waiting for ever, so such a kernel is split only at its barriers."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal


def may_hold_lock(root: ir.Function) -> bool:
    swapping: set[ir.Function] = set()

    def swaps(block: ir.Block) -> bool:
        return any(
            (isinstance(s, ir.Atomic) and s.kind in ("cas", "exchange", "load"))
            or (isinstance(s, ir.Invoke) and s.function in swapping)
            for s in traversal.statements(block)
        )

    for function in traversal.functions(root):
        if swaps(function.body):
            swapping.add(function)
    statements = (s for function in swapping for s in traversal.statements(function.body))
    return any(isinstance(s, ir.While) and swaps(s.body) for s in statements)
