"""Takes a branch that has all of a region's effects out of its loop over lanes."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import op
from polykern.transpiler.passes.dead_code import prune

MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def _guarded(region: ir.For) -> tuple[ir.Block, ir.If | None]:
    """Such a branch, and what comes before it."""
    code = [s for s in region.body if not isinstance(s, ir.Comment | ir.Blank)]
    if not (code and isinstance(last := code.pop(), ir.If)):
        return (), None
    if not all(isinstance(s, ir.Assign | ir.Declare | ir.Allocate) for s in code):
        return (), None
    return region.body[: next(k for k, s in enumerate(region.body) if s is last)], last


def unswitched(region: ir.For) -> ir.Block:
    """A uniform one goes around the loop."""
    head, guard = _guarded(region)
    if not (guard and (condition := Outside(region).value(guard.condition))):
        return (region,)
    then, otherwise = (
        unswitched(replace(region, body=prune((*head, *branch)))) if branch else ()
        for branch in traversal.blocks(guard)
    )
    return (replace(guard, condition=condition, then=then, otherwise=otherwise),)


def as_bounds(region: ir.For) -> ir.Block:
    """`lid < stride` becomes the loop's stop, and `lid == 0` needs no loop. Empty for any other."""
    (head, guard), lane = _guarded(region), region.counter
    if not guard or guard.otherwise:
        return ()
    test = Outside(region, also=[lane]).value(guard.condition)
    if not (test and (comparison := _against_level(test, lane))):
        return ()
    (name, level), start, stop, span = comparison, region.start, region.stop, guard.span
    if name == "eq":
        body = prune((builder.define(lane, level, span), *head, *guard.then))
        exists = builder.all_of([op("le", start, level), op("lt", level, stop)])
        return (replace(guard, condition=exists, then=body),)
    if name in ("le", "gt"):
        level = op("add", op("min", level, op("sub", stop, 1)), 1)
    bound = builder.temporary("bound", lane.type)
    start, stop = (start, bound) if name in ("lt", "le") else (bound, stop)
    loop = replace(region, start=start, stop=stop, body=prune((*head, *guard.then)))
    return (
        builder.define(bound, op("max", op("min", level, region.stop), region.start), span),
        replace(guard, condition=op("lt", start, stop), then=(loop,)),
    )


def _against_level(test: ir.Expr, lane: ir.Var) -> tuple[str, ir.Expr] | None:
    """How the lane itself is compared, and with what."""
    match test:
        case ir.Op("logical_not", (ir.Op(name) as inner,)) if name in _OPPOSITE:
            return _against_level(replace(inner, name=_OPPOSITE[name]), lane)
        case ir.Op(name, (left, right)) if name in MIRRORED and right is lane and left is not lane:
            return _against_level(replace(test, name=MIRRORED[name], operands=(right, left)), lane)
        case ir.Op(name, (left, right)) if name in MIRRORED and name != "ne" and left is lane:
            return None if lane in variables_read(right) else (name, right)
    return None
