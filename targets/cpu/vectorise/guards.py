"""Turns a test of the lane into the bounds of the loop over lanes.

`0 < j < n - 1` changes its value at two lanes at most. So the lanes are taken in runs that agree
on the test: it is made once for each run, and the branches become loops with no mask.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator

from polykern.targets.cpu.groups.fission import Lanes
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.transpiler.analysis import accesses
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir

# Operations that only this target has. Of (value, slope, limit, start, stop), where `value` is
# that of lane `start`, they give the first later lane, or else `stop`, that differs from it in
# being below the limit, or in being above it.
CROSSES_BELOW, CROSSES_ABOVE = "crosses_below", "crosses_above"

MAX_SLOPE = 1 << 14
MAX_SELECTS = 2  # in a statement: each doubles it

_CROSSINGS = {
    "lt": (CROSSES_BELOW,),
    "ge": (CROSSES_BELOW,),
    "gt": (CROSSES_ABOVE,),
    "le": (CROSSES_ABOVE,),
    "eq": (CROSSES_BELOW, CROSSES_ABOVE),
    "ne": (CROSSES_BELOW, CROSSES_ABOVE),
}
_MIRRORED = {CROSSES_BELOW: CROSSES_ABOVE, CROSSES_ABOVE: CROSSES_BELOW}


def is_guard(condition: ir.Expr, formulas: Formulas) -> bool:
    """Whether a condition is made of uniform tests and comparisons of a slope with a level."""
    if not formulas.varies(condition):
        return True
    match formulas.resolve(condition):
        case ir.Op("logical_and" | "logical_or" | "logical_not" | "bit_and" | "bit_or", operands):
            return all(is_guard(operand, formulas) for operand in operands)
        case ir.Op(name, operands) if name in _CROSSINGS:
            slopes = [formulas.slope(operand) for operand in operands]
            return 0 in slopes and all(s is not None and abs(s) <= MAX_SLOPE for s in slopes)
    return False


def as_guarded(statement: ir.Stmt, formulas: Formulas) -> ir.If | None:
    """A statement as a branch on a guard, if it can be spelled so."""
    if not isinstance(statement, ir.If):
        return _distribute_select(statement, formulas)
    if is_guard(statement.condition, formulas):
        return statement
    terms = list(_conjuncts(statement.condition, formulas))
    count = next(n for n, term in enumerate(terms) if not is_guard(term, formulas))
    if count == 0 or statement.otherwise:
        return None
    inner = dataclasses.replace(statement, condition=builder.all_of(terms[count:]))
    return ir.If(builder.all_of(terms[:count]), (inner,), span=statement.span)


def admits_one_lane(condition: ir.Expr, formulas: Formulas) -> bool:
    for term in _conjuncts(condition, formulas):
        match term:
            case ir.Op("eq", operands) | ir.Op("logical_not", (ir.Op("ne", operands),)):
                if any(formulas.slope(operand) for operand in operands):
                    return True
    return False


def in_runs(
    guard: ir.If,
    lanes: Lanes,
    formulas: Formulas,
    then: Callable[[ir.Block, Lanes], ir.Block],
    otherwise: Callable[[ir.Block, Lanes], ir.Block],
) -> ir.Block:
    """The guard's branches, each made into a block for some lanes by its function."""
    cursor, stop = (builder.temporary(n, builder.scalar(formulas.lane)) for n in ("start", "stop"))
    is_one_run = not guard.otherwise and _holds_at_first(guard.condition, formulas)
    start = lanes.start if is_one_run else cursor
    span, run = guard.span, Lanes(start, stop)
    body: ir.Block = (
        ir.Assign(stop, lanes.stop, "variable", span=span),
        *_shorten(guard.condition, start, stop, formulas, span),
        dataclasses.replace(
            guard,
            condition=formulas.at(guard.condition, start),
            then=then(guard.then, run),
            otherwise=otherwise(guard.otherwise, run),
        ),
    )
    if is_one_run:
        return body
    body += (ir.Assign(cursor, stop, span=span),)
    return (
        ir.Assign(cursor, lanes.start, "variable", span=span),
        ir.While(builder.op("lt", cursor, lanes.stop), body, span=span),
    )


def _holds_at_first(condition: ir.Expr, formulas: Formulas) -> bool:
    """Whether no lane passes a guard after one has failed it, as with `i < n`."""

    def fails_for_good(term: ir.Expr, holds: bool = True) -> bool:
        match term:
            case ir.Op("logical_not", (operand,)):
                return fails_for_good(operand, not holds)
            case ir.Op("lt" | "le" | "gt" | "ge" as name, (left, right)):
                rise = (formulas.slope(left) or 0) - (formulas.slope(right) or 0)
                return (rise > 0) == (name.startswith("l") == holds)
        return False

    return all(fails_for_good(t) for t in _conjuncts(condition, formulas) if formulas.varies(t))


def _shorten(
    condition: ir.Expr, start: ir.Expr, stop: ir.Var, formulas: Formulas, span: Span
) -> Iterator[ir.Stmt]:
    """Lowers `stop` until the lanes from `start` agree on the condition."""
    if not formulas.varies(condition):
        return
    condition = formulas.resolve(condition)
    assert isinstance(condition, ir.Op)
    first, second = condition.operands[0], condition.operands[-1]
    if condition.name in _CROSSINGS:
        mirrored = formulas.slope(first) == 0
        sloped, level = (second, first) if mirrored else (first, second)
        slope = formulas.slope(sloped) or 0
        value, limit = formulas.at(sloped, start), formulas.at(level, start)
        if slope < 0:  # complements reverse the order, and cannot overflow
            value, limit = builder.op("bit_not", value), builder.op("bit_not", limit)
        operands = (value, builder.number(abs(slope), builder.scalar(stop)), limit, start, stop)
        for name in _CROSSINGS[condition.name] if slope else ():
            name = _MIRRORED[name] if mirrored != (slope < 0) else name
            yield ir.Assign(stop, ir.Op(name, operands, builder.scalar(stop)), span=span)
        return
    yield from _shorten(first, start, stop, formulas, span)
    if len(condition.operands) == 2:
        rest = tuple(_shorten(second, start, stop, formulas, span))
        if rest and condition.name.startswith("logical") and accesses.loads(second):
            needed = formulas.at(first, start)
            if condition.name == "logical_or":
                needed = builder.negation(needed)
            rest = (ir.If(needed, rest, span=span),)
        yield from rest


def _conjuncts(condition: ir.Expr, formulas: Formulas, holds: bool = True) -> Iterator[ir.Expr]:
    match condition := formulas.resolve(condition):
        case ir.Op("logical_not", (operand,)):
            yield from _conjuncts(operand, formulas, not holds)
        case ir.Op(name, operands) if name == ("logical_and" if holds else "logical_or"):
            for operand in operands:
                yield from _conjuncts(operand, formulas, holds)
        case _:
            yield condition if holds else builder.negation(condition)


def _guarded_loads(expression: ir.Expr, formulas: Formulas) -> Iterator[ir.Select]:
    if isinstance(expression, ir.Select) and is_guard(expression.condition, formulas):
        if accesses.loads(expression.if_true) or accesses.loads(expression.if_false):
            yield expression
    else:
        for operand in accesses.certain_operands(expression):
            yield from _guarded_loads(operand, formulas)


def _distribute_select(statement: ir.Stmt, formulas: Formulas) -> ir.If | None:
    """`t[k] = x[i] if i < n else 0` is a branch too."""
    if not isinstance(statement, ir.Assign | ir.Store):
        return None
    selects = list(_guarded_loads(statement.value, formulas))
    if not 1 <= len(selects) <= MAX_SELECTS:
        return None
    select = selects[0]

    def choose(expression: ir.Expr, arm: ir.Expr) -> ir.Expr:
        if expression is select:
            return arm
        return traversal.map_operands(expression, lambda operand: choose(operand, arm))

    if isinstance(statement, ir.Assign):
        # Two regions assign it, so it is kept in an array, which needs no declaration here.
        statement = dataclasses.replace(statement, declares=None)
    then, otherwise = (
        dataclasses.replace(statement, value=choose(statement.value, arm))
        for arm in (select.if_true, select.if_false)
    )
    return ir.If(select.condition, (then,), (otherwise,), span=statement.span)
