"""Decides which loops become vector loops, and which way round, and has them vectorised."""

from __future__ import annotations

import functools
from collections.abc import Container
from dataclasses import replace

from polykern.targets.cpu.groups.fission import map_regions
from polykern.targets.cpu.groups.ids import WIDE_BLOCK
from polykern.targets.cpu.remarks import Remarks, Usually
from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.vectorise.costs import HEAVY, accessed, is_heavy, only_moves
from polykern.targets.cpu.vectorise.emitter import COMPARISONS, Emitter
from polykern.targets.cpu.vectorise.isolation import isolate
from polykern.targets.cpu.vectorise.lane_by_lane import Serial
from polykern.targets.cpu.vectorise.memory.places import locate
from polykern.targets.cpu.vectorise.memory.rows import (
    by_rounds,
    carried,
    has_independent_rounds,
    is_plain,
    row_loads,
)
from polykern.targets.cpu.vectorise.packs import in_packs
from polykern.targets.cpu.vectorise.registers import INTS, LONGS, MAX_LANES, Wide
from polykern.targets.cpu.vectorise.runs import in_runs
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.vectorise.statements import Vectoriser
from polykern.targets.cpu.vectorise.totals import Total, find_totals, gather_atomics, in_cells
from polykern.targets.cpu.vectorise.variants import Variants
from polykern.targets.cpu.weights import arithmetic
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.types import Scalar, Space, Struct
from polykern.transpiler.passes.checks.lowering import watches_memory
from polykern.transpiler.passes.dead_code import prune

MIN_LANES = 4
UNROLLED = 4  # the rounds of a short loop that stays scalar
_ONLY_MOVES = "it does little but read or write scattered elements, which vectors do no faster"


class Program:
    """Vectorises the functions of one kernel."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.items: ir.Expr | None = None  # counts the launch's, if a call runs a block of a row
        self.apart: Container[ir.Expr] = set(kernel.function.parameters) if kernel.disjoint else ()
        self.remarks = Remarks()
        self._runs: dict[int, tuple[ir.For, ir.Block]] = {}  # by the id of a loop, which it keeps
        self._kernel, self.fast_math = kernel, kernel.fast_math
        self._variants = Variants(self._for_variant, self.remarks)

    def vectorise(self, body: ir.Block, function: ir.Function) -> ir.Block:
        """A helper may be given one array twice."""
        are_apart = self._kernel.disjoint and function is self._kernel.function
        self.apart = set(function.parameters) if are_apart else ()
        return self.scalar_code(body)

    def call(self, caller: Vectoriser, call: ir.Call | ir.Invoke) -> list[Wide] | None:
        return self._variants.call(caller, call)

    def scalar_code(self, block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        for statement in block:
            vectorised = None
            if isinstance(statement, ir.For) and isinstance(statement.hint, ir.Vectorise):
                vectorised = self._region(statement)
                statement = replace(statement, hint=None)
            elif isinstance(statement, ir.For) and (runs := self._own_runs(statement)):
                vectorised = map_regions(runs, statement.counter, self._own_run)
            elif isinstance(statement, ir.For) and self._gains_alone(statement):
                vectorised = self._own_loop(statement)
            elif isinstance(statement, Usually):
                with self.remarks.aside():
                    otherwise = self.scalar_code(statement.otherwise)
                then = self.scalar_code(statement.then)
                vectorised = (replace(statement, then=then, otherwise=otherwise),)
            done += vectorised or [traversal.map_blocks(statement, self.scalar_code)]
        return tuple(done)

    # Loops over work-items

    def has_lanes(self, region: ir.For, width: int) -> bool:
        """Whether its work-items are likely to run side by side. In runs they may, if a loop has
        a clamped start, as `range(max(i - 2, 0), i)` does."""
        if not (loops := _loops(region.body)):
            return True
        body, shapes = isolate(region.body, region.counter, (), self._runs_alone)
        if _has_vector_work(body):
            return True
        if all(shapes.slope(loop.start) for loop in loops):
            return False
        runs = (run for run in _loops(in_runs(region, width)) if run.counter is region.counter)
        return any(
            _has_vector_work(isolate(run.body, run.counter, (), self._runs_alone)[0])
            for run in runs
        )

    def _region(self, region: ir.For) -> ir.Block | None:
        assert isinstance(region.hint, ir.Vectorise)
        most = rounds(region) or region.hint.most or MAX_LANES
        if most < MIN_LANES:
            return None
        if reason := _needs_order(region):
            self.remarks.add(reason[0], "is not vectorised", reason[1])
            return None
        before, loop, after, totals = (), region, (), dict[ir.Var, Total]()
        if most > 2 * MAX_LANES:
            before, loop, after, totals = gather_atomics(region, self.apart)  # type: ignore[assignment]
        in_order = [var for var in carried(loop) if var not in totals]
        opening, loop, closing = in_cells(loop, in_order)
        body, shapes = isolate(loop.body, loop.counter, totals, self._runs_alone)
        if not _has_vector_work(body):
            for part in traversal.statements(body):
                if isinstance(part, Serial) and part.reason:
                    self.remarks.add(part.span, "runs lane by lane", part.reason)
            return None
        if only_moves(body, shapes):
            writes = (s for s in traversal.statements(body) if isinstance(s, ir.Store | ir.Atomic))
            for write in writes:
                self.remarks.add(write.span, "runs lane by lane", _ONLY_MOVES)
            return (replace(region, hint=ir.Unroll(UNROLLED)),)
        packs = self._packs(replace(loop, body=body), shapes, totals)
        return prune((*before, *opening, *packs, *closing, *after))

    def _packs(self, loop: ir.For, shapes: Shapes, totals: dict[ir.Var, Total]) -> ir.Block:
        start = functools.partial(self._vectoriser, loop.body, shapes)
        return in_packs(loop, shapes, totals, start, self.items if loop.hint else None)

    def _vectoriser(self, block: ir.Block, shapes: Shapes, units: int) -> Vectoriser:
        widths = [
            e.operands[0].type.bits == 64
            for e in traversal.all_expressions(block)
            if isinstance(e, ir.Op) and e.name in (*COMPARISONS, "isnan") and shapes.varies(e)
            if isinstance(e.operands[0].type, Scalar)
        ]
        return Vectoriser(
            self, Emitter(units, LONGS if 2 * sum(widths) > len(widths) else INTS), shapes
        )

    def _for_variant(self, block: ir.Block, varying: list[ir.Var]) -> tuple[Vectoriser, ir.Block]:
        block, shapes = isolate(block, None, varying, self._runs_alone)
        return self._vectoriser(block, shapes, 1), block

    # A work-item's own loops

    def _runs_alone(self, loop: ir.For, lanes: Shapes) -> str | None:
        """Why a loop along each work-item's own row is not for several of them at once, if so.
        With no words, it is because its rounds make better lanes."""
        runs = (
            replace(run, start=loop.start, stop=loop.stop) for run in _loops(self._in_runs(loop))
        )
        reasons = [self._why_alone(run, lanes) for run in runs]
        if "" in reasons and self._own_runs(loop):
            return ""
        reason = self._why_alone(loop, lanes)
        return reason if reason is not None else next(filter(None, reasons), None)

    def _why_alone(self, loop: ir.For, lanes: Shapes) -> str | None:
        if (rounds(loop) or MAX_LANES) < MAX_LANES:
            return None
        own = by_rounds(loop)
        steps = [
            (here.at.constant_slope, across.at.constant_slope)
            for access in accessed(loop.body)
            if (here := locate(access, own)) and (across := locate(access, lanes))
            if getattr(here.array.type, "space", None) is not Space.PRIVATE
        ]
        is_along = any(here in (1, -1) and across not in (0, 1, -1) for here, across in steps)
        if not is_along or any(
            here not in (0, 1, -1) and across in (1, -1) for here, across in steps
        ):
            return None
        is_ragged = any(map(lanes.varies, traversal.operands(loop)))
        if self._gains_alone(loop) and (is_ragged or not self._in_order(loop)):
            return ""
        if is_heavy(loop.body) or not (is_ragged or not any(row_loads(loop, self.apart))):
            return None
        return "each work-item loops along a row of its own, with too little arithmetic to gather"

    def _in_order(self, loop: ir.For) -> list[ir.Var]:
        totals = find_totals(loop, self._kernel.fast_math)
        return [var for var in carried(loop) if var not in totals]

    def _gains_alone(self, loop: ir.For) -> bool:
        if (rounds(loop) or MAX_LANES) < MAX_LANES or not has_independent_rounds(loop, self.apart):
            return False
        in_order = self._in_order(loop)
        if not all(isinstance(var.type, Scalar | Struct) for var in in_order):
            return False
        return is_heavy(loop.body) or (_is_even(loop) and not in_order)

    def _in_runs(self, loop: ir.For) -> ir.Block:
        if id(loop) not in self._runs:
            self._runs[id(loop)] = loop, _in_runs(loop)
        return self._runs[id(loop)][1]

    def _own_runs(self, loop: ir.For) -> ir.Block:
        """The loop in runs, if that makes its clamped or wrapped indices even. Else nothing."""
        runs = () if carried(loop) else self._in_runs(loop)
        return runs if any(_is_even(run) and self._gains_alone(run) for run in _loops(runs)) else ()

    def _own_run(self, run: ir.For) -> ir.Block:
        return (_is_even(run) and self._gains_alone(run) and self._own_loop(run)) or (run,)

    def _own_loop(self, loop: ir.For) -> ir.Block | None:
        totals = find_totals(loop, self._kernel.fast_math)
        in_order, statements = self._in_order(loop), traversal.statements(loop.body)
        before, loop, after = in_cells(loop, in_order)
        body, shapes = isolate(loop.body, loop.counter, totals, self._runs_alone)
        if not _has_vector_work(body):
            return None
        for update in statements:
            if isinstance(update, ir.Assign) and update.var in in_order:
                why = (
                    f"`{update.var.name}` is updated in order; for sums, fast_math=True lifts that"
                )
                self.remarks.add(update.span, "runs lane by lane", why)
        return prune((*before, *self._packs(replace(loop, body=body), shapes, totals), *after))


def _in_runs(loop: ir.For) -> ir.Block:
    """Nothing, unless it is a long innermost loop with uneven accesses."""
    is_long = (rounds(loop) or WIDE_BLOCK) > 2 * MAX_LANES
    if not (is_long and builder.scalar(loop.counter) in (Scalar.INT32, Scalar.INT64)):
        return ()
    if not is_plain(loop) or traversal.contains(loop.body, ir.For, ir.While) or _is_even(loop):
        return ()
    return in_runs(loop, WIDE_BLOCK)


def _loops(block: ir.Block) -> list[ir.For]:
    return [s for s in traversal.statements(block) if isinstance(s, ir.For)]


def _is_even(loop: ir.For) -> bool:
    """Whether it has accesses, and each takes short equal steps from round to round."""
    own = by_rounds(loop)
    places = [locate(access, own) for access in accessed(loop.body)]
    return bool(places) and all(
        place and place.at.slope and (place.at.constant_slope or 0) in range(-1, 5)
        for place in places
    )


def _needs_order(region: ir.For) -> tuple[Span, str] | None:
    for statement in traversal.statements(region.body):
        if Effect.PRINT in statement.effects and not traversal.blocks(statement):
            return statement.span, "it prints, so the code around it runs one work-item at a time"
        if isinstance(statement, ir.While) and watches_memory((statement,)):
            return statement.span, "it may wait for another work-item, so they run one at a time"
    return None


def _has_vector_work(body: ir.Block) -> bool:
    """Whether more than a few operations are outside the parts that run lane by lane."""
    if not traversal.contains(body, Serial):
        return True

    def outside(block: ir.Block) -> ir.Block:
        return tuple(traversal.map_blocks(s, outside) for s in block if not isinstance(s, Serial))

    rest = outside(body)
    has_loops = traversal.contains(body, ir.For, ir.While)
    return arithmetic(rest) > HEAVY * (12 if has_loops else 3) or _has_vector_loop(body)


def _has_vector_loop(block: ir.Block) -> bool:
    return any(
        any(map(_has_vector_loop, traversal.blocks(s)))
        or (isinstance(s, ir.For | ir.While) and not traversal.contains(s.body, Serial))
        for s in block
        if not isinstance(s, Serial)
    )
