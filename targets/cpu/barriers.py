"""Splits a cooperative kernel at its barriers into loops over the group's work-items."""

from __future__ import annotations

from collections.abc import Mapping

from polykern.targets.cpu import nodes
from polykern.targets.cpu.fission import Fission, Lanes
from polykern.targets.cpu.variance import waits
from polykern.transpiler import ir


def split_at_barriers(body: ir.Block, extents: Mapping[ir.Var, int], share: bool) -> ir.Block:
    """Each region loops over the last of the local ids alone; the caller adds the others."""
    lane, extent = list(extents.items())[-1]
    lanes = Lanes(nodes.number(0, nodes.scalar(lane)), nodes.number(extent, nodes.scalar(lane)))
    return _AtBarriers(body, extents, share).split(lanes)


class _AtBarriers(Fission):
    def wants(self, statement: ir.Stmt) -> bool:
        return waits(statement)

    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        if isinstance(statement, ir.Barrier):
            note = f":{statement.comment}" if statement.comment else ""
            return (ir.Comment(f" barrier{note}", span=statement.span),)
        return (self.lift(statement, lanes),) if waits(statement) else None
