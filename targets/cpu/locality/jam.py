"""Takes a small uniform loop several rounds at a time.

Once the loop has moved outside the lanes, each round loads and stores the row of accumulators.
With a few rounds unrolled inside the loop over lanes, the row stays in registers across them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.locality.interchange import should_interchange
from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.weights import weight
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_statements, rename

ROUNDS = 8
MAX_WEIGHT = 8  # of a body in which the accumulators' traffic matters


def jam_loops(block: ir.Block, lane: ir.Var) -> ir.Block:
    if not traversal.contains(block, ir.For):
        return block
    formulas = Formulas(block, [lane])
    chosen = {
        loop.counter
        for loop in traversal.statements(block)
        if isinstance(loop, ir.For) and _is_small(loop) and should_interchange(loop, formulas)
    }
    return map_statements(
        block, lambda s: _jam(s) if isinstance(s, ir.For) and s.counter in chosen else (s,)
    )


def _is_small(loop: ir.For) -> bool:
    return (
        integer_value(loop.step) == 1
        and all(isinstance(s, ir.Assign | ir.Store | ir.Comment | ir.Blank) for s in loop.body)
        and weight(loop.body) <= MAX_WEIGHT
    )


def _jam(loop: ir.For) -> Iterator[ir.Stmt]:
    type, span = builder.scalar(loop.counter), loop.span
    step = builder.number(ROUNDS, type)
    count, split = rounds(loop), loop.stop
    if count is None or count % ROUNDS:
        # The rounds left over. The difference may wrap, but its low bits are right.
        length = builder.op("sub", loop.stop, loop.start)
        extra = builder.op("bit_and", length, builder.number(ROUNDS - 1, type))
        is_empty = builder.op("le", loop.stop, loop.start)
        split = builder.temporary(f"{loop.counter.name}_split", type)
        value = ir.Select(is_empty, loop.stop, builder.op("sub", loop.stop, extra), type)
        yield builder.define(split, value, span)
    base = builder.temporary(f"{loop.counter.name}_base", type)
    offset = builder.temporary(f"{loop.counter.name}_offset", type)
    body = (builder.define(loop.counter, builder.op("add", base, offset), span), *loop.body)
    unrolled = builder.count_up(offset, builder.number(0, type), step, body, span)
    yield dataclasses.replace(loop, counter=base, stop=split, step=step, body=(unrolled,))
    if split is not loop.stop:
        own = [loop.counter, *(var for s in loop.body for var in traversal.declared(s))]
        rest = dataclasses.replace(loop, start=split)
        yield from rename((rest,), {var: builder.twin(var) for var in own})
