"""How large a block is. The rewrites that copy code stop at limits given in this measure."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

_WEIGHTS = {ir.If: 6, ir.For: 12, ir.While: 12, ir.Barrier: 4, ir.Exchange: 8}


def weight(block: ir.Block) -> int:
    """Roughly how much work a block is for the C compiler, in memory accesses."""
    return sum(
        1
        + _WEIGHTS.get(type(statement), 0)
        + sum(isinstance(e, ir.Element | ir.Call) for e in traversal.expressions(statement))
        for statement in traversal.statements(block)
        if not isinstance(statement, ir.Comment | ir.Blank | ir.Declare)
    )
