"""Spells `k = start; while k < stop: ...; k += 4` as the `for` that other rewrites know."""

from __future__ import annotations

import dataclasses

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Scalar


def count_loops(block: ir.Block) -> ir.Block:
    """The block has declarations, and no `continue`."""
    if not traversal.contains(block, ir.While):
        return block
    result = [traversal.map_blocks(statement, count_loops) for statement in block]
    for position, statement in enumerate(result):
        if isinstance(statement, ir.While) and (advance := _advance(statement)):
            counter = advance.var
            first = [n for n in range(position) if counter in traversal.writes((result[n],))]
            if len(first) != 1 or counter in traversal.mentions(block[position + 1 :]):
                continue
            start = result[first[0]]
            if isinstance(start, ir.Assign) and start.declares:
                result[first[0]] = dataclasses.replace(start, declares="const")
                result[position] = _as_for(statement, start, advance)
    return tuple(result)


def _advance(loop: ir.While) -> ir.Assign | None:
    """The last statement, if it alone moves the counter, by a constant, towards a fixed end."""
    code = [s for s in loop.body if not isinstance(s, ir.Comment | ir.Blank)]
    match loop.condition, code[-1:]:
        case ir.Op("lt", (counter, stop)), [ir.Assign(var, ir.Op("add", (left, step))) as last]:
            changed = traversal.writes(loop.body)
            if (
                counter is var is left
                and var.type in (Scalar.INT32, Scalar.INT64)
                and changed.count(var) == 1
                and (integer_value(step) or 0) > 0
                and not accesses.loads(stop)
                and set(changed).isdisjoint(variables_read(stop))
            ):
                return last
    return None


def _as_for(loop: ir.While, start: ir.Assign, advance: ir.Assign) -> ir.For:
    assert isinstance(loop.condition, ir.Op) and isinstance(advance.value, ir.Op)
    counter = builder.twin(start.var)
    first = start.var if integer_value(start.value) is None else start.value
    body = rename(tuple(s for s in loop.body if s is not advance), {start.var: counter})
    stop, step = loop.condition.operands[1], advance.value.operands[1]
    return ir.For(counter, first, stop, step, 1, body, span=loop.span, comment=loop.comment)
