"""Splits a cooperative kernel at its barriers into loops over the group's work-items."""

from __future__ import annotations

from collections.abc import Mapping

from polykern.targets.cpu.groups.fission import Fission, Lanes
from polykern.targets.cpu.groups.ids import subgroup_part
from polykern.targets.cpu.groups.variance import waits
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect, effects_of


def split_at_barriers(
    body: ir.Block, extents: Mapping[ir.Var, int], share: bool, subgroups: bool = False
) -> ir.Block:
    """Each region loops over the last of the local ids alone; the caller adds the others.
    With `subgroups`, the regions still hold what only a subgroup waits at."""
    lane, extent = list(extents.items())[-1]
    lanes = Lanes(
        builder.number(0, builder.scalar(lane)), builder.number(extent, builder.scalar(lane))
    )
    return (_BeforeSubgroups if subgroups else _AtBarriers)(body, extents, share).split(lanes)


class _AtBarriers(Fission):
    def wants(self, statement: ir.Stmt) -> bool:
        return waits(statement)

    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        if isinstance(statement, ir.Barrier) and waits(statement):
            note = f":{statement.comment}" if statement.comment else ""
            return (ir.Comment(f" barrier{note}", span=statement.span),)
        return (self.lift(statement, lanes),) if waits(statement) else None


class _BeforeSubgroups(_AtBarriers):
    def is_apart(self, statement: ir.Stmt, region: ir.Block) -> bool:
        """A loop reads longer runs of memory along whole rows than a subgroup at a time."""
        return (
            self._has_subgroups((statement,))
            and traversal.contains(region, ir.For, ir.While)
            and not self._has_subgroups(region)
        )

    def _has_subgroups(self, block: ir.Block) -> bool:
        return bool(effects_of(block) & Effect.WAITS) or any(
            subgroup_part(part, self.formulas)
            for statement in traversal.statements(block)
            for operand in traversal.operands(statement)
            for part in traversal.expressions(self.formulas.written_out(operand))
        )
