"""Takes a small uniform loop several rounds at a time.

Once the loop has moved outside the lanes, each round loads and stores the row of accumulators.
With a few rounds unrolled inside the loop over lanes, the row stays in registers across them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.targets.cpu import nodes
from polykern.targets.cpu.locality.interchange import rounds, should_interchange
from polykern.targets.cpu.vectorise.formulas import Formulas
from polykern.targets.names import declared
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal

ROUNDS = 8
MAX_WEIGHT = 8  # of a body in which the accumulators' traffic matters


def jam_loops(block: ir.Block, lane: ir.Var) -> ir.Block:
    if not nodes.contains(block, ir.For):
        return block
    formulas = Formulas(block, [lane])
    chosen = {
        loop.counter
        for loop in traversal.statements(block)
        if isinstance(loop, ir.For) and _is_small(loop) and should_interchange(loop, formulas)
    }
    return nodes.expand(
        block, lambda s: _jam(s) if isinstance(s, ir.For) and s.counter in chosen else (s,)
    )


def _is_small(loop: ir.For) -> bool:
    return (
        nodes.integer_value(loop.step) == 1
        and all(isinstance(s, ir.Assign | ir.Store | ir.Comment | ir.Blank) for s in loop.body)
        and nodes.weight(loop.body) <= MAX_WEIGHT
    )


def _jam(loop: ir.For) -> Iterator[ir.Stmt]:
    type, span = nodes.scalar(loop.counter), loop.span
    step = nodes.number(ROUNDS, type)
    count, split = rounds(loop), loop.stop
    if count is None or count % ROUNDS:
        # The rounds left over. The difference may wrap, but its low bits are right.
        length = nodes.op("sub", loop.stop, loop.start)
        extra = nodes.op("bit_and", length, nodes.number(ROUNDS - 1, type))
        is_empty = nodes.op("le", loop.stop, loop.start)
        split = nodes.temporary(f"{loop.counter.name}_split", type)
        value = ir.Select(is_empty, loop.stop, nodes.op("sub", loop.stop, extra), type)
        yield nodes.define(split, value, span)
    base = nodes.temporary(f"{loop.counter.name}_base", type)
    offset = nodes.temporary(f"{loop.counter.name}_offset", type)
    body = (nodes.define(loop.counter, nodes.op("add", base, offset), span), *loop.body)
    unrolled = nodes.count_up(offset, nodes.number(0, type), step, body, span)
    yield dataclasses.replace(loop, counter=base, stop=split, step=step, body=(unrolled,))
    if split is not loop.stop:
        own = [loop.counter, *(var for s in loop.body for var in declared(s))]
        rest = dataclasses.replace(loop, start=split)
        yield from nodes.rename((rest,), {var: nodes.twin(var) for var in own})
