"""Decides which uniform loops move outside the loop over lanes, which then is the vector loop."""

from __future__ import annotations

import math

from polykern.targets.cpu.groups.keep import MAX_INTERLEAVED
from polykern.targets.cpu.locality.strided_loops import MAX_SLOPE
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer, Space, Type

MAX_UNROLLED = 9  # rounds, in all, of loops that are better unrolled inside the vector loop
MAX_NEAR_SLOPE = 4


def rounds(loop: ir.Stmt) -> int | None:
    """How often a loop goes round at most, if its bounds say."""
    if not isinstance(loop, ir.For):
        return None
    start, stop, step = map(integer_value, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or not step:
        return None
    return max(0, -((start - stop) // step))


def is_short(loop: ir.Stmt) -> bool:
    """Whether unrolling a loop, and those in it, leaves a little straight code."""
    inner = list(traversal.statements((loop,)))
    counts = [rounds(s) for s in inner if traversal.blocks(s)]
    return None not in counts and math.prod(filter(None, counts)) <= MAX_UNROLLED


def should_interchange(loop: ir.While | ir.For, formulas: Formulas) -> bool:
    if formulas.variance.diverges(loop) or is_short(loop):
        return False
    # Moving the loop out makes neighbouring lanes' accesses consecutive, instead of one lane's.
    advancing = {var for var in traversal.writes((loop,)) if not formulas.varies(var)}
    gain = 0
    strides = isinstance(loop, ir.For) and integer_value(loop.step) is None
    near = MAX_SLOPE if strides else MAX_NEAR_SLOPE
    for element in traversal.all_expressions(loop.body):
        if isinstance(element, ir.Element) and not _is_private(element.array.type):
            slope = formulas.element_slope(element)
            if slope != 0 and advancing.intersection(variables_read(formulas.written_out(element))):
                gain += 1 if slope is not None and abs(slope) <= near else -1
    return gain >= 0


def _is_private(type: Type) -> bool:
    return isinstance(type, Pointer | Buffer) and type.space is Space.PRIVATE


def has_scattered_arrays(block: ir.Block, formulas: Formulas) -> bool:
    """Whether a private array is large, viewed, or indexed by data. The lanes' copies of such
    an array make no vectors, so a work-item had better run to its end before the next starts."""
    sizes = {
        s.var: math.prod(s.var.type.shape)
        for s in block
        if isinstance(s, ir.Allocate) and isinstance(s.var.type, Buffer)
    }
    for expression in traversal.all_expressions(block) if sizes else ():
        match expression:
            case ir.Address(ir.Element(ir.Var() as array)) if array in sizes:
                return True
            case ir.Element(ir.Var() as array, indices) if array in sizes:
                if sizes[array] > MAX_INTERLEAVED or any(map(formulas.varies, indices)):
                    return True
    return bool(sizes) and _are_own_vectors(set(sizes), block, formulas)


def _are_own_vectors(arrays: set[ir.Var], block: ir.Block, formulas: Formulas) -> bool:
    """Whether each long loop over these arrays stays with its work-item, and one has an inner loop
    to vectorise, as when a work-item sums a run of memory into a row of accumulators."""
    loops = [
        loop
        for loop in traversal.statements(block)
        if isinstance(loop, ir.For | ir.While) and rounds(loop) is None
        if not arrays.isdisjoint(traversal.mentions(loop.body))
    ]
    return any(traversal.contains(loop.body, ir.For) for loop in loops) and not any(
        should_interchange(loop, formulas) for loop in loops
    )
