"""Rewrites the loop over one row of work-items, so that its lanes become a vector's."""

from __future__ import annotations

import dataclasses

from polykern.targets.cpu.groups.fission import MAX_REGION_WEIGHT, Fission, Lanes
from polykern.targets.cpu.locality.interchange import has_scattered_arrays, should_interchange
from polykern.targets.cpu.locality.strided_loops import share_strided_loops
from polykern.targets.cpu.vectorise import guards, masks
from polykern.targets.cpu.vectorise.divergence import as_divergent, expose_loops, read_later
from polykern.targets.cpu.vectorise.invariants import hoist_gathers
from polykern.targets.cpu.vectorise.jam import jam_loops
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.passes.dead_code import prune


@dataclasses.dataclass
class Budget:
    """Each cut makes more loops for the C compiler to vectorise, so a kernel gets only so many."""

    cuts: int = 48
    least_weight: int = 0  # of a statement that is cut at

    def allows(self, statement: ir.Stmt) -> bool:
        return self.cuts > 0 and weight((statement,)) >= self.least_weight


def optimise_row(region: ir.For, width: int, budget: Budget) -> ir.Block:
    """`region` loops over at most `width` lanes, from 0."""
    is_heavy = weight(region.body) > MAX_REGION_WEIGHT
    if not (is_heavy or budget.allows(region)):
        return (region,)
    body = region.body
    if not budget.least_weight:
        body = prune(share_strided_loops(body, region.counter, region.stop))
        body = jam_loops(hoist_gathers(body, region.counter), region.counter)
        if width >= masks.MIN_SLOTS:
            body = expose_loops(body, region.counter)
    before = budget.cuts
    row = _Row(body, region.counter, width, budget)
    if not is_heavy and has_scattered_arrays(body, row.formulas):
        return (region,)
    block = row.split(Lanes(region.start, region.stop))
    return block if is_heavy or budget.cuts < before else (region,)


class _Row(Fission):
    def __init__(self, block: ir.Block, lane: ir.Var, width: int, budget: Budget) -> None:
        super().__init__(block, {lane: width})
        self._width, self._budget = width, budget

    def wants(self, statement: ir.Stmt) -> bool:
        return isinstance(statement, ir.While | ir.For) and should_interchange(
            statement, self.formulas
        )

    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        if not self._budget.allows(statement):
            return None
        if isinstance(statement, ir.Fence):  # one thread runs all the lanes, so one will do
            self._budget.cuts -= 1
            return (statement,)
        if self.wants(statement):
            self._budget.cuts -= 1
            return (self.lift(statement, lanes),)
        if self._width >= masks.MIN_SLOTS and (found := as_divergent(statement, self.formulas)):
            self._budget.cuts -= masks.CUTS
            results = read_later(found.loop, self._body)
            return masks.in_packs(found, results, lanes, self._width, self.formulas, self.region)
        guard = guards.as_guarded(statement, self.formulas)
        if guard is None or not _is_worth_cutting(guard):
            return None
        self._budget.cuts -= 1
        if not self.formulas.varies(guard.condition):
            return (self.lift(guard, lanes),)
        alone = guards.admits_one_lane(guard.condition, self.formulas)
        then = self._one_lane if alone else self.block
        return guards.in_runs(guard, lanes, self.formulas, then, self.block)

    def _one_lane(self, block: ir.Block, lanes: Lanes) -> ir.Block:
        stop = builder.op("add", lanes.start, builder.number(1, builder.scalar(lanes.start)))
        return self.region(block, Lanes(lanes.start, stop))


def _is_worth_cutting(guard: ir.If) -> bool:
    """A choice between values that are at hand is a cheap vector instruction as it is."""
    return any(
        accesses.touches_memory(block) or traversal.contains(block, ir.For, ir.While)
        for block in traversal.blocks(guard)
    )
