"""Makes one row of a loop that a whole group shares, such as `range(ty * 16 + tx, 324, 256)`."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import replace

from polykern.targets.cpu.groups.ids import WIDE_BLOCK
from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import Index, may_overlap
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer
from polykern.transpiler.passes.checks.reports import is_report
from polykern.transpiler.passes.dead_code import prune


def as_one_row(
    region: ir.For, extents: Mapping[ir.Var, int], apart: Container[ir.Expr]
) -> ir.For | None:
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
    if _rounds_may_meet(replace(loop, body=work), apart):
        return None
    end = builder.number(stop or 0, builder.scalar(lane))
    body = (builder.define(loop.counter, counter, loop.span), *work)
    return builder.count_up(lane, region.start, end, body, loop.span)


def _rounds_may_meet(loop: ir.For, apart: Container[ir.Expr]) -> bool:
    """Whether a round may use an element that another writes. Those of one work-item have an
    order, as in `s[k] += s[k - 8]`, which lanes keep only within one statement."""
    acts = [s for s in traversal.statements(loop.body) if s.effects and not traversal.blocks(s)]
    writes = [s for s in acts if isinstance(s, ir.Store | ir.Atomic)]
    if len(writes) + sum(map(is_report, acts)) < len(acts):
        return True
    expressions = list(traversal.all_expressions(loop.body))
    fault = {e for s in filter(is_report, acts) for e in traversal.operands(s)}
    variables = (e for e in expressions if isinstance(e, ir.Var) and e not in fault)
    arrays = [var for var in variables if isinstance(var.type, Pointer | Buffer)]
    inner = tuple(s for s in traversal.statements(loop.body) if isinstance(s, ir.For | ir.While))
    repeated = set(map(id, traversal.statements(inner)))
    for write in writes:
        element = write.element
        uses = sum(may_overlap(element.array, array, apart) for array in arrays)
        is_alone = uses == 1 and id(write) not in repeated
        if not (is_alone or (uses == expressions.count(element) and _is_own(element, loop))):
            return True
    return False


def _is_own(element: ir.Element, loop: ir.For) -> bool:
    """Whether each round has another, as with `a[first + k]` and `a[k // 18, k % 18]`."""
    outside, counter = Outside(loop, also=[loop.counter]), loop.counter
    indices = [index for each in element.indices if (index := outside.value(each))]
    if Outside(loop).value(element.array) is None or len(indices) < len(element.indices):
        return False
    if any(map(Shapes((), counter).constant_slope, indices)):
        return True
    return any(
        row.name == "div" and row.operands[0] is counter
        for row in indices
        if isinstance(row, ir.Op) and replace(row, name="rem") in indices
    )
