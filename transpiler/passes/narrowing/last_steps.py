"""C's counter also takes the step that ends its loop, and that step must not overflow.

A counter of 32 bits is widened if it might. One of 64 bits gets a loop that stops at its end.
"""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.integers import Integers, Visit, form, within
from polykern.transpiler.analysis.integers.execution import MOST_ROUNDS
from polykern.transpiler.analysis.integers.forms import Form
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.narrowing.plain_forms import Prelude

_LONGEST_AXIS = 1 << 62


def past_the_end(type: Scalar, visit: Visit) -> list[Form]:
    """The goals for the counter to fit a type after the last round."""
    _, stop, step = map(form, visit.operands)
    return _after_a_step(stop, step, type)


def _after_a_step(limit: Form, step: Form, type: Scalar) -> list[Form]:
    """From a counter that has not reached `limit`."""
    above, below = within(limit + step, type)
    return [above + 1] * (step.range.high > 1) + [below + 1] * (step.range.low < -1)


def may_overflow(loop: ir.For, integers: Integers) -> bool:
    """Of a counter that has 64 bits."""

    def by_its_end(visit: Visit) -> list[Form]:
        return past_the_end(Scalar.INT64, visit)

    def by_its_rounds(visit: Visit) -> list[Form]:
        start, _, step = map(form, visit.operands)
        return _after_a_step(start + step * MOST_ROUNDS, step, Scalar.INT64)

    def by_its_array(visit: Visit) -> list[Form]:
        step = form(visit.operands[2])
        return [step + _LONGEST_AXIS, -step + _LONGEST_AXIS]

    is_index = loop.counter in _indices_of_each_round(loop.body)
    reasons = [by_its_array] * is_index + [by_its_end, by_its_rounds]
    return not any(
        integers.holds(loop, goals, may_assume) for may_assume in (False, True) for goals in reasons
    )


def _indices_of_each_round(body: ir.Block) -> Iterator[ir.Expr]:
    """A round in which one is out of bounds is the last."""
    for statement in body:
        yield from _indices(statement)
        if traversal.contains((statement,), ir.Continue):
            return


def _indices(node: ir.Expr | ir.Stmt) -> Iterator[ir.Expr]:
    match node:
        case ir.Bounded(ir.Cast(index, Scalar.INT)) | ir.Bounded(index):
            yield index
    for operand in accesses.certain_operands(node):
        yield from _indices(operand)


def stopping_at_the_end(loop: ir.For, prelude: Prelude) -> ir.Block:
    """The same loop, whose last step goes no further than `stop`."""
    counter, span, type = builder.twin(loop.counter), loop.span, Scalar.INT64
    continues = traversal.contains(loop.body, ir.Continue)  # so it must advance first
    upcoming = builder.temporary(f"{counter.name}_next", type) if continues else counter
    before = [ir.Assign(upcoming, loop.start, span=span)]

    def kept(bound: ir.Expr, role: str) -> ir.Expr:
        if isinstance(bound, ir.Var | ir.Literal | ir.Constant):
            return bound
        before.append(
            ir.Assign(builder.temporary(f"{counter.name}_{role}", type), bound, span=span)
        )
        return before[-1].var

    stop, step = kept(loop.stop, "stop"), kept(loop.step, "step")
    up, down = (builder.op(name, upcoming, stop) for name in ("lt", "gt"))
    falls = builder.op("logical_and", builder.op("lt", step, 0), down)
    either = ir.Select(builder.op("gt", step, 0), up, falls, Scalar.BOOL)
    following = ir.Call(prelude("next_in_range", (type,) * 3), (counter, stop, step))
    advance = ir.Assign(upcoming, following, span=span)
    body = rename(loop.body, {loop.counter: counter})
    if continues:
        body = (ir.Assign(counter, upcoming, span=span), advance, *body)
    else:
        body = (*body, advance)
    condition = {1: up, -1: down, 0: either}[loop.direction]
    return (*before, ir.While(condition, body, span=span, comment=loop.comment))
