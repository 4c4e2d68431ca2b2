"""Makes one row of a loop that a whole group shares, such as `range(ty * 16 + tx, 324, 256)`."""

from __future__ import annotations

import math
from collections.abc import Mapping

from polykern.targets.cpu.groups.ids import WIDE_BLOCK
from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import Index
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.passes.dead_code import prune


def as_one_row(region: ir.For, extents: Mapping[ir.Var, int]) -> ir.For | None:
    """A region whose lanes are the loop's rounds, if the region has nothing else to do."""
    code = [s for s in region.body if not isinstance(s, ir.Comment | ir.Blank)]
    if not (code and isinstance(loop := code.pop(), ir.For)) or traversal.breaks_out(loop.body):
        return None
    if not all(isinstance(s, ir.Assign) and s.declares == "const" for s in code):
        return None
    sizes, lane = list(extents.values()), region.counter
    weights = {var: math.prod(sizes[k + 1 :]) for k, var in enumerate(extents)}
    start, stop = Outside(region, also=[lane]).value(loop.start), integer_value(loop.stop)
    if not (start and Index(start, None).coefficients() == (weights, 0)):
        return None
    if integer_value(loop.step) != math.prod(sizes) or not 0 < (stop or 0) <= WIDE_BLOCK:
        return None
    counter = builder.cast(lane, builder.scalar(loop.counter))
    work = prune((*code, *loop.body))
    if loop.effects & Effect.WAITS or not extents.keys().isdisjoint(traversal.mentions(work)):
        return None
    end = builder.number(stop or 0, builder.scalar(lane))
    body = (builder.define(loop.counter, counter, loop.span), *work)
    return builder.count_up(lane, region.start, end, body, loop.span)
