"""From a kernel to a function that runs one group, or one block of a plain kernel's row.

A *lane* is a work-item's place along the fastest axis, and a *region* is a loop over lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from polykern.targets.cpu.cells import promote_cells
from polykern.targets.cpu.contraction import contract, contract_block
from polykern.targets.cpu.counted import count_loops
from polykern.targets.cpu.groups.atomics import relax_shared_atomics
from polykern.targets.cpu.groups.fission import map_regions
from polykern.targets.cpu.groups.ids import WIDE_BLOCK, Ids
from polykern.targets.cpu.groups.regions import split_at_barriers
from polykern.targets.cpu.groups.spin_locks import spin_lock
from polykern.targets.cpu.groups.subgroups import by_subgroups
from polykern.targets.cpu.groups.trees import unroll_trees
from polykern.targets.cpu.inlining_policy import inlining_policy
from polykern.targets.cpu.items import resolve_items
from polykern.targets.cpu.locality.batches import batch_groups
from polykern.targets.cpu.locality.channels import with_form_by_rows
from polykern.targets.cpu.locality.indices import widen_indices
from polykern.targets.cpu.locality.prefetch import add_prefetches
from polykern.targets.cpu.locality.rows import optimise_row
from polykern.targets.cpu.locality.shared_loops import as_one_row
from polykern.targets.cpu.locality.totals import Total, relax_totals
from polykern.targets.cpu.outline import Piece, as_part, outline_parts
from polykern.targets.cpu.preparing import (
    with_certain_calls,
    with_fallback,
    without_stand_ins,
    without_wrappers,
)
from polykern.targets.cpu.short_loops import has_short_loops, rounds, unroll_short_loops
from polykern.targets.cpu.shortcuts import add_shortcuts
from polykern.targets.cpu.vectorise.choices import MIN_LANES, Program
from polykern.targets.cpu.vectorise.variants import Variant
from polykern.targets.cpu.weights import weight
from polykern.targets.cpu.zeros import keep_nan
from polykern.targets.emitted import Remark
from polykern.targets.plan import shared_bytes
from polykern.transpiler.analysis.subgroups import uses_subgroups
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_functions, rename
from polykern.transpiler.passes.checks.unwinding import unwind
from polykern.transpiler.passes.dead_code import prune
from polykern.transpiler.passes.declare import declare, undeclared
from polykern.transpiler.passes.folding import propagate_constants
from polykern.transpiler.passes.inlining import inline
from polykern.transpiler.passes.jumps import remove_jumps
from polykern.transpiler.passes.struct_splitting import split_structs

LANES_TOGETHER = 64  # the most that a loop takes at a time
LARGE_WEIGHT = 1000  # past it, the time to compile counts for more than the last bit of speed


class Lowered(NamedTuple):
    """`function` has the kernel's parameters, and also reads the variables here."""

    function: ir.Function
    positions: tuple[ir.Var, ...]  # of the group, or of the block's first work-item
    extents: tuple[ir.Var, ...]  # of the launch
    length: ir.Var  # of a block, in work-items or groups
    by_rows: ir.Var  # whether `length` counts whole rows instead
    block: int | None  # the most that `length` may be; None if it is always one group
    grain: int  # the least that had better be run by one call
    totals: list[Total]
    remarks: tuple[Remark, ...]


def lower(kernel: ir.Kernel, optimise: bool = True) -> Lowered:
    kernel = map_functions(kernel, partial(_prepared, kernel=kernel))
    lowering = Lowering(kernel, optimise)
    body = kernel.function.body
    for each in lowering.passes():
        body = each(body)
    root = replace(kernel.function, body=body)
    kernel = map_functions(replace(kernel, function=root), lambda f: lowering.finish(f, f is root))
    ids = lowering.ids
    # Only now does a `return` leave all the work-items of a call, so none needs to be told.
    kernel = unwind(kernel, declared=True)
    return Lowered(
        kernel.function,
        ids.positions,
        ids.extents,
        ids.count,
        ids.by_rows,
        lowering.block,
        lowering.grain,
        lowering.totals,
        lowering.remarks(),
    )


def _prepared(function: ir.Function, kernel: ir.Kernel) -> ir.Function:
    body = with_certain_calls(with_fallback(function))
    if kernel.fast_math:
        body = traversal.rewrite_block(body, keep_nan)
    if kernel.fma and function is not kernel.function:
        body = traversal.rewrite_block(body, contract)
    return replace(function, body=body)


class Lowering:
    def __init__(self, kernel: ir.Kernel, optimise: bool) -> None:
        self.kernel = kernel
        self.ids = Ids(kernel)
        self.program = Program(kernel)
        self.block: int | None = None
        self.grain = 1
        self.totals: list[Total] = []
        self._lock = spin_lock(kernel.function)
        self._optimise = optimise and not self._lock
        self._regions: ir.Block = ()  # as they are first made
        self._subgroups = uses_subgroups(kernel.function)
        self._width = self.ids.width  # the most lanes in a region
        self._is_large = False

    def passes(self) -> Iterator[Callable[[ir.Block], ir.Block]]:
        """The rewrites of the kernel's own body, in order. Each must be run before the next is
        asked for, since some are chosen by what the earlier ones have found."""
        ids, optimise = self.ids, self._optimise
        yield partial(inline, takes=inlining_policy(optimise))
        if optimise:
            yield self._unroll_short_loops
            yield resolve_items
            yield split_structs
            yield promote_cells
        yield self._copy_assigned_parameters
        yield partial(traversal.rewrite_block, change=fold)
        yield remove_jumps
        if optimise:
            yield without_stand_ins
            yield without_wrappers
        yield self._declare
        yield prune
        yield self._declare
        yield partial(traversal.rewrite_block, change=ids.replace)
        if optimise:
            written = traversal.writes(self.kernel.function.body)
            yield partial(propagate_constants, named={v for v in written if not v.generated})
            yield count_loops
            yield prune
        if self.kernel.fast_math:  # inlining may have brought more zeros
            yield partial(traversal.rewrite_block, change=keep_nan)
        if self.kernel.fma:
            yield contract_block
        yield self._make_regions
        yield self._optimise_rows
        if optimise and not self._is_large:
            if not ids.step:
                yield self._batch_groups
            if self._width < WIDE_BLOCK:
                yield partial(add_prefetches, lanes=list(ids.lanes))
            yield partial(unroll_trees, lane=ids.lane)
        yield prune
        if self._is_large:
            yield partial(map_regions, lane=ids.lane, change=as_part)
        if optimise:
            yield partial(map_regions, lane=ids.lane, change=self._hinted)
            yield partial(self.program.vectorise, function=self.kernel.function)
            yield self._relax_totals
        if self._is_large:
            yield outline_parts

    def finish(self, function: ir.Function, is_root: bool) -> ir.Function:
        """The rewrites that helpers get too."""
        body = function.body
        if self._optimise and not (is_root or isinstance(function, Piece | Variant)):
            body = self.program.vectorise(body, function)
        body = relax_shared_atomics(body)
        return replace(function, body=add_shortcuts(body) if self.kernel.checks else body)

    def remarks(self) -> tuple[Remark, ...]:
        remarks, span = self.program.remarks, self.kernel.function.span
        if self._lock:
            why = "this loop may wait for a lock, so the whole kernel runs a work-item at a time"
            remarks.add(self._lock.span, "is not vectorised", why)
        elif self.ids.width < MIN_LANES:
            why = f"its groups are only {self.ids.width} wide; give their last axis 16 or more"
            remarks.add(span, "is not vectorised", why)
        return remarks.of_kernel(span, self._regions, self.ids.lane)

    def _declare(self, body: ir.Block) -> ir.Block:
        return declare(replace(self.kernel.function, body=body)).body

    def _unroll_short_loops(self, body: ir.Block) -> ir.Block:
        if not has_short_loops(body):
            return body
        return undeclared(unroll_short_loops(self._declare(body)))

    def _copy_assigned_parameters(self, body: ir.Block) -> ir.Block:
        """The work-items of one call share its parameters."""
        function, changed = self.kernel.function, set(traversal.writes(body))
        copies = {var: builder.twin(var) for var in function.parameters if var in changed}
        head = (ir.Assign(copy, var, span=function.span) for var, copy in copies.items())
        return (*head, *(rename(body, copies) if copies else body))

    def _relax_totals(self, body: ir.Block) -> ir.Block:
        body, self.totals = relax_totals(body, self.kernel)
        return body

    def _make_regions(self, body: ir.Block) -> ir.Block:
        ids = self.ids
        if self._optimise and not self._subgroups:
            ids.join_groups(body)
        shared = tuple(s for s in body if shared_bytes(s))
        body = tuple(s for s in body if not shared_bytes(s))
        self._is_large = weight(body) > LARGE_WEIGHT
        if ids.step:
            self.program.items, lanes = ids.items, builder.op("mul", ids.count, ids.step)
            whole = builder.count_up(ids.lane, ids.zero, lanes, body, self.kernel.function.span)
            return (with_form_by_rows(whole, self.kernel, ids) if self._optimise else whole,)
        body = prune(split_at_barriers(body, ids.lanes, self._optimise, self._subgroups))
        return (*shared, *body)

    def _optimise_rows(self, body: ir.Block) -> ir.Block:
        ids, optimise, self._regions = self.ids, self._optimise, body

        def lanes(region: ir.For, width: int) -> ir.Block:
            return (
                optimise_row(region, width, self.program) if optimise and width > 1 else (region,)
            )

        def rows(region: ir.For) -> ir.Block:
            if optimise and (whole := as_one_row(region, ids.lanes, self.program.apart)):
                return lanes(whole, rounds(whole) or 1)
            if self._subgroups:
                row = by_subgroups(region, ids.width, optimise, lanes)
            else:
                row = lanes(region, ids.width)
            return ids.for_each_row(row, region.span)

        if not ids.step:
            return map_regions(body, ids.lane, rows)
        body = map_regions(body, ids.lane, partial(lanes, width=ids.width))
        self._width = ids.width if _revisits_lanes(body, ids.lane) else WIDE_BLOCK
        self.block = self._width // ids.step
        # A stride by the grid reads long stretches of memory only in a call with many lanes.
        self.grain = self.block if _strides(body, ids.lane) else -(-LANES_TOGETHER // ids.step)
        return ids.for_each_row(body, self.kernel.function.span)

    def _batch_groups(self, body: ir.Block) -> ir.Block:
        body, self.block = batch_groups(prune(body), self.ids)
        self.grain = self.block or 1
        return body

    def _hinted(self, region: ir.For) -> ir.Block:
        """A loop that only prefetches takes longer steps."""
        is_work = integer_value(region.step) == 1
        return (
            replace(widen_indices(region), hint=ir.Vectorise(self._width)) if is_work else region,
        )


def _revisits_lanes(body: ir.Block, lane: ir.Var) -> bool:
    """Whether lanes have storage, or are gone over more than once. A stride by a number known only
    at run time, such as the whole grid's, takes them to new memory each time."""
    return any(
        shared_bytes(s)
        or (
            isinstance(s, ir.For)
            and s.counter is not lane
            and integer_value(s.step) is not None
            and lane in traversal.writes(s.body)
        )
        for s in traversal.statements(body)
    )


def _strides(body: ir.Block, lane: ir.Var) -> bool:
    loops = (s for s in traversal.statements(body) if isinstance(s, ir.For))
    return any(integer_value(s.step) is None and lane in traversal.writes(s.body) for s in loops)
