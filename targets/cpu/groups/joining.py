"""Finds the kernels whose groups only serve to number the work-items.

One that was ported from CUDA says `group_id * 256 + local_id`, and has no other use for either.
Neighbouring groups can then run as one long row, by letting the lane count past its own group.
"""

from __future__ import annotations

from polykern.targets.plan import shared_bytes
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Scalar


class _TellsApartError(Exception):
    """Something depends on where a group ends."""


def can_join(body: ir.Block, group: ir.Var, lane: ir.Var, width: int) -> bool:
    """Whether it does the same with the group one less, and the lane `width` more."""
    is_together = effects_of(body) & (Effect.WAITS | Effect.VENDOR_CODE | Effect.PRINT)
    if is_together or any(map(shared_bytes, traversal.statements(body))):
        return False
    changes, ids = {group: -1, lane: width}, {group, lane}

    def change(value: ir.Expr) -> int:
        match value:
            case ir.Var():
                return changes.get(value, 0)
            case ir.Op("add" | "sub" as name, (left, right)):
                return change(left) + change(right) * (1 if name == "add" else -1)
            case ir.Op("mul", (left, right)) if (factor := integer_value(right)) is not None:
                return change(left) * factor
            case ir.Op("mul", (left, right)) if (factor := integer_value(left)) is not None:
                return change(right) * factor
            # Any other value might wrap before it is widened.
            case ir.Cast(operand, Scalar.INT64) if operand in ids:
                return change(operand)
        return same(value)

    def same(node: ir.Expr | ir.Stmt) -> int:
        if any(map(change, traversal.operands(node))):
            raise _TellsApartError
        return 0

    try:
        for statement in traversal.statements(body):
            if isinstance(statement, ir.Assign) and statement.declares == "const":
                changes[statement.var] = change(statement.value)
                ids.update([statement.var] * (statement.value in ids))
            else:
                same(statement)
    except _TellsApartError:
        return False
    return True
