"""Decides which uniform loops move outside the loop over lanes, which then is the vector loop."""

from __future__ import annotations

import math

from polykern.targets.cpu import nodes
from polykern.targets.cpu.formulas import Formulas
from polykern.targets.cpu.keep import MAX_INTERLEAVED
from polykern.transpiler import ir, traversal
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.types import Buffer, Pointer, Scalar, Space

MAX_UNROLLED = 9  # rounds, in all, of loops that are better unrolled inside the vector loop
MAX_NEAR_SLOPE = 4


def rounds(loop: ir.Stmt) -> int | None:
    """How often a loop goes round at most, if its bounds say."""
    if not isinstance(loop, ir.For):
        return None
    start, stop, step = map(nodes.integer_value, (loop.start, loop.stop, loop.step))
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
    if any(map(_is_bulky, nodes.mentions(loop.body))):
        return False
    # Moving the loop out makes neighbouring lanes' accesses consecutive, instead of one lane's.
    advancing = {var for var in nodes.writes((loop,)) if not formulas.varies(var)}
    gain = 0
    for element in nodes.all_expressions(loop.body):
        if isinstance(element, ir.Element) and not _is_private(element.array.type):
            slope = formulas.element_slope(element)
            if slope != 0 and advancing.intersection(variables_read(formulas.written_out(element))):
                gain += 1 if slope is not None and abs(slope) <= MAX_NEAR_SLOPE else -1
    return gain >= 0


def _is_private(type: Scalar | Pointer | Buffer) -> bool:
    return not isinstance(type, Scalar) and type.space is Space.PRIVATE


def _is_bulky(var: ir.Var) -> bool:
    """Whether the lanes' copies of a private array cannot be neighbours."""
    is_small = isinstance(var.type, Buffer) and math.prod(var.type.shape) <= MAX_INTERLEAVED
    return _is_private(var.type) and not is_small
