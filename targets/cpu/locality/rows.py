"""Orders the work of one row of work-items: which loops go outside the lanes, and in what runs."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.cpu.groups.fission import MAX_REGION_WEIGHT, Fission, Lanes, map_regions
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.locality.interchange import should_interchange
from polykern.targets.cpu.locality.invariants import keep_gathers
from polykern.targets.cpu.locality.jam import jam_loops
from polykern.targets.cpu.locality.strided_loops import share_strided_loops
from polykern.targets.cpu.vectorise.choices import Program
from polykern.targets.cpu.vectorise.runs import in_runs
from polykern.targets.cpu.weights import weight
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.passes.dead_code import prune


def optimise_row(region: ir.For, width: int, program: Program) -> ir.Block:
    """`region` loops over at most `width` lanes, from 0."""
    lane = region.counter
    is_heavy = weight(region.body) > MAX_REGION_WEIGHT  # it is then cut into lighter ones

    def interchanged(run: ir.For) -> ir.Block:
        if not (is_heavy or traversal.contains(run.body, ir.For, ir.While)):
            return (run,)
        body = jam_loops(prune(share_strided_loops(run.body, lane, run.stop)), lane)
        formulas = Formulas(body, [lane])
        if not (is_heavy or any(should_interchange(s, formulas) for s in body)):
            return (replace(run, body=body),)
        block = _Row(body, lane, width).split(Lanes(run.start, run.stop))
        return map_regions(block, lane, lambda each: in_runs(each, width))

    has_lanes = program.has_lanes(region, width)
    region = keep_gathers(region, program.apart) if has_lanes else region
    runs = in_runs(region, width, only_guards=is_heavy or not has_lanes)
    return map_regions(runs, lane, interchanged)


class _Row(Fission):
    def __init__(self, block: ir.Block, lane: ir.Var, width: int) -> None:
        super().__init__(block, {lane: width})

    def wants(self, statement: ir.Stmt) -> bool:
        return should_interchange(statement, self.formulas)

    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        is_heavy = isinstance(statement, ir.If) and weight((statement,)) > MAX_REGION_WEIGHT
        if self.wants(statement) or (is_heavy and not self.formulas.variance.diverges(statement)):
            return (self.lift(statement, lanes),)
        return None
