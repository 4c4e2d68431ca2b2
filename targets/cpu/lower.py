"""From a kernel to a function that runs one group, or one block of a plain kernel's row.

A *lane* is a work-item's place along the fastest axis, and a *region* is a loop over lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.cpu.groups.atomics import relax_shared_atomics
from polykern.targets.cpu.groups.barriers import split_at_barriers
from polykern.targets.cpu.groups.fission import MAX_REGION_WEIGHT
from polykern.targets.cpu.groups.ids import WIDE_BLOCK, Ids, uses_subgroups
from polykern.targets.cpu.groups.spin_locks import may_hold_lock
from polykern.targets.cpu.groups.subgroups import by_subgroups
from polykern.targets.cpu.groups.trees import unroll_trees
from polykern.targets.cpu.locality.batches import batch_groups
from polykern.targets.cpu.locality.prefetch import add_prefetches
from polykern.targets.cpu.outline import outline
from polykern.targets.cpu.prune import prune
from polykern.targets.cpu.vectorise.counted import count_loops
from polykern.targets.cpu.vectorise.formulas import Formulas
from polykern.targets.cpu.vectorise.indices import widen_indices
from polykern.targets.cpu.vectorise.register_tiles import mark_rows
from polykern.targets.cpu.vectorise.rows import Budget, optimise_row
from polykern.targets.cpu.vectorise.vectors import annotate
from polykern.targets.cpu.vectorise.whole_rows import specialise_whole_row
from polykern.targets.cpu.weights import weight
from polykern.targets.cpu.zeros import keep_nan
from polykern.targets.plan import shared_bytes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, rename
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.folding import propagate_constants
from polykern.transpiler.passes.inlining import inline
from polykern.transpiler.passes.jumps import remove_jumps
from polykern.transpiler.passes.struct_splitting import split_structs

LARGE_WEIGHT = 1000  # past it, the time to compile counts for more than the last bit of speed


class Lowered(NamedTuple):
    """`function` has the kernel's parameters, and also reads the variables here."""

    function: ir.Function
    positions: tuple[ir.Var, ...]  # of the group, or of the block's first work-item
    extents: tuple[ir.Var, ...]  # of the launch
    length: ir.Var  # of a block, in work-items or groups
    block: int | None  # the most that `length` may be; None if it is always one group


def lower(kernel: ir.Kernel, optimise: bool = True) -> Lowered:
    subgroups = uses_subgroups(kernel.function)
    optimise = optimise and not may_hold_lock(kernel.function)
    ids = Ids(kernel)
    body = traversal.rewrite_block(_structured(kernel.function, optimise), ids.replace)
    if optimise:
        written = {var for var in traversal.writes(kernel.function.body) if not var.generated}
        body = prune(count_loops(propagate_constants(body, written)))
    shared = tuple(s for s in body if shared_bytes(s))
    body = tuple(s for s in body if not shared_bytes(s))
    is_large = weight(body) > LARGE_WEIGHT
    budget = Budget(least_weight=MAX_REGION_WEIGHT if is_large else 0)

    def lanes(region: ir.For, width: int) -> ir.Block:
        # A lone work-item's own loops are the ones to vectorise.
        return optimise_row(region, width, budget) if optimise and width > 1 else (region,)

    def row(region: ir.For) -> ir.Block:
        if subgroups:
            return by_subgroups(region, ids.width, optimise, lanes)
        return lanes(region, ids.width)

    if kernel.cooperative:
        body = prune(split_at_barriers(body, ids.lanes, optimise, subgroups))
        body = _map_regions(body, ids, lambda region: ids.for_each_row(row(region), region.span))
        body, width, block = (*shared, *body), ids.width, None
        if optimise and not is_large:
            body, block = batch_groups(prune(body), ids)
    else:
        body = row(builder.count_up(ids.lane, ids.zero, ids.count, body, kernel.function.span))
        width = block = ids.width if _revisits_lanes(body, ids.lane) else WIDE_BLOCK
    if optimise and not is_large:
        body = add_prefetches(body, list(ids.lanes)) if width < WIDE_BLOCK else body
        body = unroll_trees(body, ids.lane)
    if optimise:
        body = _map_regions(body, ids, lambda region: (_vectorise(region, width, kernel),))
    body = prune(body)
    if is_large:
        body = _map_regions(body, ids, lambda region: (outline(region),))

    kernel = replace(kernel, function=replace(kernel.function, body=body))
    kernel = map_functions(kernel, lambda f: replace(f, body=relax_shared_atomics(f.body)))
    if kernel.fast_math:
        kernel = map_functions(
            kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, keep_nan))
        )
    if optimise:
        main = kernel.function
        kernel = map_functions(
            kernel, lambda f: f if f is main else replace(f, body=mark_rows(f.body))
        )
    return Lowered(kernel.function, ids.positions, ids.extents, ids.count, block)


def _map_regions(body: ir.Block, ids: Ids, change: Callable[[ir.For], ir.Block]) -> ir.Block:
    return map_statements(
        body, lambda s: change(s) if isinstance(s, ir.For) and s.counter is ids.lane else (s,)
    )


def _vectorise(region: ir.For, width: int, kernel: ir.Kernel) -> ir.Stmt:
    formulas = Formulas(region.body, [region.counter])
    region = widen_indices(annotate(region, formulas, kernel.disjoint), formulas, width)
    return specialise_whole_row(region, width) if kernel.cooperative else region


def _structured(function: ir.Function, optimise: bool) -> ir.Block:
    """The body with helpers inlined, no jump but `break`, and no parameter assigned."""
    body = inline(function, optimise)
    body = split_structs(body) if optimise else body
    changed = set(traversal.writes(body))
    copies = {var: builder.twin(var) for var in function.parameters if var in changed}
    body = traversal.rewrite_block(body, fold)
    body = (
        *(s for s in body if isinstance(s, ir.Allocate)),
        *(ir.Assign(copy, var, span=function.span) for var, copy in copies.items()),
        *remove_jumps(rename(tuple(s for s in body if not isinstance(s, ir.Allocate)), copies)),
    )
    function = declare(replace(function, body=body))
    return declare(replace(function, body=prune(function.body))).body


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
