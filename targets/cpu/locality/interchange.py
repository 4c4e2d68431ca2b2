"""Decides which uniform loops move outside the loop over lanes.

A loop down the columns of a matrix, or a grid-stride loop, reads one short row for a pack of lanes
and then jumps far away. From outside, it reads the row of a whole block.
"""

from __future__ import annotations

from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.locality.strided_loops import MAX_SLOPE
from polykern.targets.cpu.short_loops import rounds
from polykern.targets.cpu.vectorise.memory.rows import carried
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value

MAX_STREAMS = 16  # rows that a processor's prefetcher follows at once
MAX_NEAR_STEP = 256  # elements


def should_interchange(loop: ir.Stmt, formulas: Formulas) -> bool:
    if not isinstance(loop, ir.For | ir.While) or formulas.variance.diverges(loop):
        return False
    if not _is_long(loop):
        return False
    advancing = {var for var in traversal.writes((loop,)) if not formulas.varies(var)}
    strides = (
        isinstance(loop, ir.While)
        or abs(integer_value(loop.step) or MAX_NEAR_STEP) >= MAX_NEAR_STEP
    )
    if not strides and any(_is_long(s) for s in traversal.statements(loop.body)):
        return False
    if strides and isinstance(loop, ir.For) and not any(map(formulas.varies, carried(loop))):
        return not any(map(_is_long, traversal.statements(loop.body)))  # it costs nothing
    gain = 0
    for element in traversal.all_expressions(loop.body):
        if isinstance(element, ir.Element) and accesses.is_global(element.array):
            slope, index = formulas.element_slope(element), formulas.written_out(element.indices[0])
            if slope != 0 and advancing.intersection(variables_read(index)):
                is_near = slope is not None and abs(slope) <= MAX_SLOPE
                gain += int(strides or _jumps(index, advancing)) if is_near else -1
    return gain > 0


def _is_long(statement: ir.Stmt) -> bool:
    return (
        isinstance(statement, ir.For | ir.While)
        and (rounds(statement) or MAX_STREAMS + 1) > MAX_STREAMS
    )


def _jumps(index: ir.Expr, advancing: set[ir.Var]) -> bool:
    """Whether something that advances is multiplied by what may be large."""
    return any(
        advancing.intersection(variables_read(part))
        and all(
            abs(integer_value(factor) or MAX_NEAR_STEP) >= MAX_NEAR_STEP for factor in part.operands
        )
        for part in traversal.expressions(index)
        if isinstance(part, ir.Op) and part.name == "mul"
    )
