"""Unrolls the short loops over a vector's items, so that every index in them is a literal."""

from __future__ import annotations

from polykern.targets.cpu.items import is_large
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import rename, substitute_all
from polykern.transpiler.passes.folding import propagate_constants

_MOST_STATEMENTS = 200  # that one loop may become


def has_run_time_items(block: ir.Block) -> bool:
    return any(
        integer_value(index) is None
        for access in traversal.all_expressions(block)
        if isinstance(access, ir.Item | ir.Replaced)
        for index in ((access.index,) if isinstance(access, ir.Item) else access.indices)
    )


def unroll_item_loops(block: ir.Block) -> ir.Block:
    """The block has declarations."""
    done: list[ir.Stmt] = []
    for statement in block:
        copies = _unrolled(statement) if isinstance(statement, ir.For) else None
        done += [traversal.map_blocks(statement, unroll_item_loops)] if copies is None else copies
    return tuple(done)


def _unrolled(loop: ir.For) -> ir.Block | None:
    """None unless that leaves no index to run time."""
    start, stop, step = map(integer_value, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or not step or _is_left_early(loop.body):
        return None
    if not has_run_time_items(loop.body) or any(map(is_large, traversal.mentions(loop.body))):
        return None
    own = [var for s in traversal.statements(loop.body) for var in traversal.declared(s)]
    copies: list[ir.Stmt] = []
    size, rounds = 0, range(start, stop, step)
    for value in rounds:
        counter = builder.number(value, builder.scalar(loop.counter))
        copy = rename(loop.body, {var: builder.twin(var) for var in own})
        copy = propagate_constants(substitute_all(copy, {loop.counter: counter}), named=())
        copy = unroll_item_loops(copy)
        size += 1 + sum(1 for _ in traversal.statements(copy))
        if size > _MOST_STATEMENTS or has_run_time_items(copy):
            return None
        if vectors.is_long([len(rounds)]) and traversal.contains(copy, ir.For, ir.While):
            return None
        copies += copy
    return tuple(copies)


def _is_left_early(body: ir.Block) -> bool:
    return any(
        isinstance(s, ir.Break | ir.Continue)
        or (isinstance(s, ir.If) and _is_left_early(s.then + s.otherwise))
        for s in body
    )
