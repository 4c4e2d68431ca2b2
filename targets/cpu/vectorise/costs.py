"""Weighs a loop's gathers and scatters against the arithmetic that vectors would save.

The figures are rough cycles for one lane, as on the x86 processors of the 2020s.
"""

from __future__ import annotations

from polykern.targets.cpu.vectorise.memory.places import locate
from polykern.targets.cpu.vectorise.memory.records import MAX_PERMUTED, MAX_STRIDE, is_near, windows
from polykern.targets.cpu.vectorise.registers import has_register
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.weights import arithmetic
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.passes.checks.reports import is_report

HEAVY = 8  # operations for each access, from which vectors gain even if they must gather
_ROUND, _OPERATION, _ACCESS, _MISPREDICTED = 0.25, 0.25, 0.35, 5  # with no vectors
_GATHER, _NARROW_GATHER, _SCATTER = 1, 2, 2.2


def accessed(block: ir.Block) -> list[ir.Expr]:
    """Each element or member that is loaded or stored."""
    found = list(filter(accesses.is_load, traversal.all_expressions(block)))
    writes = (s for s in traversal.statements(block) if isinstance(s, ir.Store | ir.Atomic))
    found += (s.place for s in writes if s.members)
    return [each for each in found if has_register(each.type)]


def is_heavy(block: ir.Block) -> bool:
    """The members of a record count as one access."""
    every, shapes = accessed(block), Shapes((), None)
    places = [place for access in every if (place := locate(access, shapes))]
    records = {(p.array, terms, at // 4) for p in places for terms, at in [p.at.terms()]}
    return arithmetic(block) >= HEAVY * max(1, len(records) + len(every) - len(places))


def only_moves(block: ir.Block, shapes: Shapes) -> bool:
    """Whether straight code does so little but gather and scatter that vectors would slow it."""
    statements = list(traversal.statements(block))
    if traversal.contains(block, ir.For, ir.While):
        return False
    tests = [s for s in statements if isinstance(s, ir.If) and any(map(is_report, s.then))]
    branches = sum(isinstance(s, ir.If) and shapes.varies(s.condition) for s in statements)
    writes = [s.place for s in statements if isinstance(s, ir.Store | ir.Atomic)]
    every = accessed(block)
    # The arithmetic of a test is nearly all for negative indices, which scalar code skips.
    indices = tuple(
        s for s in statements if isinstance(s, ir.Assign) and not shapes.needs_registers(s.var)
    )
    operations = max(0, arithmetic(block) - arithmetic(indices) - 4 * len(tests)) + len(tests)
    scattered = (p.at.value for a in every if (p := locate(a, shapes)) and not p.at.slope)
    operations += sum(
        isinstance(e, ir.Op | ir.Call) and shapes.varies(e)
        for at in scattered
        for e in traversal.expressions(at)
    )
    alone = _ROUND + _OPERATION * operations + _ACCESS * len(every)
    alone += _MISPREDICTED * (branches - len(tests))
    blocks = [block, *(inner for s in statements for inner in traversal.blocks(s))]
    shared = {load: w.reach + 1 for b in blocks for load, w in windows(b, shapes).items()}
    return sum(_apart(a, a in writes, shapes) / shared.get(id(a), 1) for a in every) > alone


def _apart(access: ir.Expr, is_written: bool, shapes: Shapes) -> float:
    place = locate(access, shapes)
    if not place:
        return _SCATTER
    slope = place.at.constant_slope
    if slope in range(-1, MAX_STRIDE + 1) or (place.at.slope and slope is None):
        return 0
    if any(map(shapes.is_partner, traversal.expressions(place.at.value))):
        return 0
    if is_written:
        return _SCATTER
    if (place.length or MAX_PERMUTED + 1) <= MAX_PERMUTED or is_near(place, shapes):
        return 0
    return _GATHER if place.type.bits >= 32 else _NARROW_GATHER


def scatters(block: ir.Block, shapes: Shapes) -> bool:
    writes = (s.place for s in traversal.statements(block) if isinstance(s, ir.Store | ir.Atomic))
    return any(_apart(write, True, shapes) for write in writes)
