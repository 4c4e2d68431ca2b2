"""From a kernel to a function that runs one group, or one block of a plain kernel's row."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from polykern.targets.cpu import nodes
from polykern.targets.cpu.atomics import relax_shared_atomics
from polykern.targets.cpu.barriers import split_at_barriers
from polykern.targets.cpu.exits import remove_exits
from polykern.targets.cpu.fission import MAX_REGION_WEIGHT
from polykern.targets.cpu.formulas import Formulas
from polykern.targets.cpu.indices import widen_indices
from polykern.targets.cpu.inline import inline
from polykern.targets.cpu.outline import outline
from polykern.targets.cpu.prune import prune
from polykern.targets.cpu.rows import Budget, optimise_row
from polykern.targets.cpu.vectors import annotate
from polykern.targets.plan import shared_bytes
from polykern.transpiler import ir, traversal
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.rebuilding import map_functions

# The lanes in a block of a plain kernel: few if each has storage of its own, to stay in cache.
WIDE_BLOCK, NARROW_BLOCK = 1 << 16, 512
LARGE_WEIGHT = 1000  # past it, the time to compile counts for more than the last bit of speed


class Lowered(NamedTuple):
    """`function` has the kernel's parameters, and also reads the variables here."""

    function: ir.Function
    positions: tuple[ir.Var, ...]  # of the group, or of the block's first work-item
    extents: tuple[ir.Var, ...]  # of the launch
    length: ir.Var  # of a block, in work-items
    block: int | None  # the most that `length` may be; None for a cooperative kernel


def lower(kernel: ir.Kernel, optimise: bool = True) -> Lowered:
    ids = _Ids(kernel)
    body = traversal.rewrite_block(_structured(kernel.function, optimise), ids.replace)
    shared = tuple(s for s in body if shared_bytes(s))
    body = tuple(s for s in body if not shared_bytes(s))
    is_large = nodes.weight(body) > LARGE_WEIGHT
    budget = Budget(least_weight=MAX_REGION_WEIGHT if is_large else 0)
    zero = nodes.number(0, kernel.index_type)
    span = kernel.function.span
    *slow, (lane, width) = ids.lanes.items()

    def rows(region: ir.For) -> ir.Block:
        block = optimise_row(region, width, budget) if optimise else (region,)
        for counter, extent in reversed(slow):
            stop = nodes.number(extent, kernel.index_type)
            block = (nodes.count_up(counter, zero, stop, block, region.span),)
        return block

    def finish(statement: ir.Stmt) -> Iterator[ir.Stmt]:
        if isinstance(statement, ir.For) and statement.counter is lane and optimise:
            formulas = Formulas(statement.body, [lane])
            statement = annotate(statement, formulas, kernel.disjoint)
            statement = widen_indices(statement, formulas, block or width)
        yield statement

    block = None
    if kernel.cooperative:
        body = nodes.expand(
            prune(split_at_barriers(body, ids.lanes)),
            lambda s: rows(s) if isinstance(s, ir.For) and s.counter is lane else (s,),
        )
    else:
        body = rows(nodes.count_up(lane, zero, ids.count, body, span))
        block = NARROW_BLOCK if _revisits_lanes(body, lane) else WIDE_BLOCK
    body = prune((*shared, *nodes.expand(body, finish)))
    if is_large:
        body = outline(body, lane)
    kernel = dataclasses.replace(kernel, function=dataclasses.replace(kernel.function, body=body))
    kernel = map_functions(
        kernel, lambda f: dataclasses.replace(f, body=relax_shared_atomics(f.body))
    )
    return Lowered(kernel.function, ids.positions, ids.extents, ids.count, block)


def _structured(function: ir.Function, optimise: bool) -> ir.Block:
    """The body with helpers inlined, no jump but `break`, and no parameter assigned."""
    body = inline(function, optimise)
    changed = set(nodes.writes(body))
    copies = {var: nodes.twin(var) for var in function.parameters if var in changed}
    body = (
        *(s for s in body if isinstance(s, ir.Allocate)),
        *(ir.Assign(copy, var, span=function.span) for var, copy in copies.items()),
        *remove_exits(
            nodes.rename(tuple(s for s in body if not isinstance(s, ir.Allocate)), copies)
        ),
    )
    function = declare(dataclasses.replace(function, body=body))
    return declare(dataclasses.replace(function, body=prune(function.body))).body


def _revisits_lanes(body: ir.Block, lane: ir.Var) -> bool:
    """Whether lanes have storage, or are gone over more than once."""
    return any(
        shared_bytes(s)
        or (isinstance(s, ir.For) and s.counter is not lane and lane in nodes.writes(s.body))
        for s in traversal.statements(body)
    )


class _Ids:
    """Spells ids and sizes in the variables of the lowered function."""

    def __init__(self, kernel: ir.Kernel) -> None:
        def variables(name: str) -> tuple[ir.Var, ...]:
            names = [name] if kernel.rank == 1 else [f"{name}{n}" for n in range(kernel.rank)]
            return tuple(nodes.temporary(name, kernel.index_type) for name in names)

        self._sizes = kernel.group_size
        self.positions = variables("group" if self._sizes else "first")
        self.extents = variables("groups" if self._sizes else "size")
        self.count = nodes.temporary("count", kernel.index_type)
        self._local = variables("lane")
        # The counters of the loops over work-items, with their most values.
        self.lanes = {self._local[-1]: NARROW_BLOCK}
        if self._sizes:
            pairs = zip(self._local, self._sizes, strict=True)
            self.lanes = {var: n for var, n in pairs if n > 1} or {self._local[-1]: 1}

    def replace(self, id: ir.Expr) -> ir.Expr:
        if not isinstance(id, ir.Id):
            return id
        type = nodes.scalar(self.count)
        lane = self._local[id.axis]
        local = lane if lane in self.lanes else nodes.number(0, type)
        size = nodes.number(self._sizes[id.axis] if self._sizes else 1, type)
        position, extent = self.positions[id.axis], self.extents[id.axis]
        values = {
            "local_id": local,
            "group_id": position,
            "num_groups": extent,
            "global_id": nodes.op("add", nodes.op("mul", position, size), local),
            "global_size": nodes.op("mul", extent, size),
        }
        return nodes.cast(values[id.kind], id.type)
