"""Unrolls short loops, so that their indices are literals: those into a small array, which can then
be taken apart, and those into memory, which the vectoriser can then compare."""

from __future__ import annotations

import math

from polykern.targets.cpu.items import is_large
from polykern.targets.cpu.weights import weight
from polykern.transpiler.ir import builder, traversal, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import rename, substitute_all
from polykern.transpiler.passes.folding import propagate_constants

_MOST_STATEMENTS = 200  # that one loop may become
_MOST_COPIES, _MOST_WEIGHT = 16, 100  # where it has no small array


def rounds(loop: ir.Stmt) -> int | None:
    """How often a loop goes round at most, if its bounds say."""
    if not isinstance(loop, ir.For):
        return None
    start, stop, step = map(integer_value, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or not step:
        return None
    return max(0, -((start - stop) // step))


def has_short_loops(block: ir.Block) -> bool:
    return _has_run_time_items(block) or any(map(is_short, traversal.statements(block)))


def is_short(loop: ir.Stmt) -> bool:
    """Whether unrolling a loop, and those in it, leaves a little straight code."""
    if rounds(loop) is None or loop.effects & Effect.WAITS:
        return False
    counts = [rounds(s) for s in traversal.statements((loop,)) if isinstance(s, ir.For | ir.While)]
    are_few = all(count is not None and count < _MOST_COPIES for count in counts)
    copies = math.prod(filter(None, counts))
    return are_few and copies <= _MOST_COPIES and _unrolled_weight(loop) <= _MOST_WEIGHT


def _unrolled_weight(statement: ir.Stmt) -> int:
    inner = sum(_unrolled_weight(s) for block in traversal.blocks(statement) for s in block)
    if isinstance(statement, ir.For):
        return (rounds(statement) or 0) * (1 + inner)
    return weight((traversal.map_blocks(statement, lambda _: ()),)) + inner


def _has_run_time_items(block: ir.Block) -> bool:
    return any(
        integer_value(index) is None
        for access in traversal.all_expressions(block)
        if isinstance(access, ir.Item | ir.Replaced)
        for index in ((access.index,) if isinstance(access, ir.Item) else access.indices)
    )


def unroll_short_loops(block: ir.Block) -> ir.Block:
    """The block has declarations."""
    done: list[ir.Stmt] = []
    for statement in block:
        copies = _unrolled(statement) if isinstance(statement, ir.For) else None
        done += [traversal.map_blocks(statement, unroll_short_loops)] if copies is None else copies
    return tuple(done)


def _unrolled(loop: ir.For) -> ir.Block | None:
    """None unless that leaves no index to run time."""
    start, stop, step = map(integer_value, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or not step or _is_left_early(loop.body):
        return None
    if not (_has_run_time_items(loop.body) or is_short(loop)):
        return None
    if any(map(is_large, traversal.mentions(loop.body))):
        return None
    own = [var for s in traversal.statements(loop.body) for var in traversal.declared(s)]
    copies: list[ir.Stmt] = []
    size, values = 0, range(start, stop, step)
    for value in values:
        counter = builder.number(value, builder.scalar(loop.counter))
        copy = rename(loop.body, {var: builder.twin(var) for var in own})
        copy = propagate_constants(substitute_all(copy, {loop.counter: counter}), named=())
        copy = unroll_short_loops(copy)
        size += 1 + sum(1 for _ in traversal.statements(copy))
        if size > _MOST_STATEMENTS or _has_run_time_items(copy):
            return None
        if vectors.is_long([len(values)]) and traversal.contains(copy, ir.For, ir.While):
            return None
        chooses = any(isinstance(e, ir.Select) for e in traversal.all_expressions(copy))
        if len(values) > _MOST_COPIES and chooses:  # each choice may become a masked branch
            return None
        copies += copy
    return tuple(copies)


def _is_left_early(body: ir.Block) -> bool:
    return any(
        isinstance(s, ir.Break | ir.Continue)
        or (isinstance(s, ir.If) and _is_left_early(s.then + s.otherwise))
        for s in body
    )
