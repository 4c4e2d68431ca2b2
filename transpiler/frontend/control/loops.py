"""Loops: counting through what is iterated over, unrolling, and the paths that leave."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.control import flow
from polykern.transpiler.frontend.core import jumps, name_uses, numbers
from polykern.transpiler.frontend.core.frame import (
    Frame,
    Loop,
    as_written,
    reads_memory,
    reads_names,
)
from polykern.transpiler.frontend.core.values import (
    Iteration,
    Number,
    Strength,
    Tuple,
    Value,
    arrays_in,
    computed_now,
    leaves,
    map_arrays,
)
from polykern.transpiler.frontend.operators import sequences
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.jumps import remove_continues
from polykern.transpiler.source import syntax

_UNROLLED_FLOATS = 16  # as many as a captured tuple passes as arguments


class Count(NamedTuple):
    """The header of one emitted loop."""

    counter: ir.Var
    bounds: tuple[ir.Expr, ir.Expr, ir.Expr]
    direction: int
    item: Callable[[], Value]
    may_wrap: bool  # it counts between two `uint64`s, which may be 2**63 or more


class Course(NamedTuple):
    """How a `for` goes through an iterable: with one loop, or one for each factor of a product."""

    iterable: Value
    counts: list[Count]  # none if it must be unrolled

    def item(self) -> Value:
        items = tuple(count.item() for count in self.counts)
        return Tuple(items) if sequences.is_product(self.iterable) else items[0]


def course(
    frame: Frame,
    target: syntax.Expr,
    iterable: Value,
    changing: Container[str],
    is_alone: Callable[[syntax.Expr, str], bool],
) -> Course:
    """A name that `is_alone`, with no other assignment, may be the counter itself."""

    def fragile(expr: ir.Expr) -> bool:
        return reads_memory(expr) or reads_names(expr, changing)

    def through(target: syntax.Expr, name: str, iterable: Value) -> tuple[Value, Count | None]:
        counted = sequences.as_range(frame, iterable)
        if counted:
            start, stop, step = sequences.range_bounds(counted, wraps=True)
        else:
            iterable = computed_now(iterable, "an array that is iterated over")
            iterable = map_arrays(iterable, lambda small: frame.reusable(small, f"{name}_source"))
            iterable = frame.snapshot(iterable, f"{name}_source", fragile)
            length = sequences.length(frame, iterable)
            start, stop, step = sequences.range_bounds(sequences.make_range(frame, [length]))
            if asks_to_unroll(iterable) or (
                length.value is not None
                and (
                    _would_round(iterable)
                    or _changes_items(frame, target, iterable)
                    or not _can_index(frame, iterable, start)
                )
            ):
                return iterable, None

        def kept(bound: Number, role: str) -> Number:
            held = frame.snapshot(bound, f"{name}_{role}", lambda e: fragile(e) or _is_costly(e))
            return numbers.as_number(held, "range()")

        start = kept(start, "start") if is_nested else start  # an inner loop starts again
        stop, step = kept(stop, "stop"), kept(step, "step")
        first = target.items[0] if isinstance(target, syntax.Tuple) and target.items else target
        alone = (counted is not None or _counts_from_zero(iterable)) and is_alone(first, name)
        counter = ir.Var(name if alone else f"{name}_index", start.type, generated=not alone)

        def item() -> Value:
            weak = counted and isinstance(iterable, Tuple)
            position = numbers.runtime(counter, Strength.WEAK if weak else Strength.INDEX)
            frame.target_name = f"{name}_values"
            return position if counted else sequences.item_at(frame, iterable, position)

        direction = 0 if step.value is None else 1 if step.value.real > 0 else -1
        may_wrap = bool(counted and next(leaves(counted)).type is Scalar.UINT64)
        bounds = start.expr, stop.expr, step.expr
        return iterable, Count(counter, bounds, direction, item, may_wrap)

    if _has_map(iterable):  # its results are computed at once, and Python's one for each round
        raise CompileError(
            "a loop cannot go through map()",
            hint="call the function in the loop, or write tuple(map(...))",
        )
    is_nested = sequences.is_product(iterable)
    if not (is_nested and isinstance(iterable, Iteration)):
        iterable, count = through(target, name_of(target), iterable)
        return Course(iterable, [count] if count else [])
    factors = iterable.items
    names = [(target, f"{name_of(target)}_{k}") for k in range(len(factors))]
    if isinstance(target, syntax.Tuple) and len(target.items) == len(factors):
        names = [(part, name_of(part)) for part in target.items]
    found = [through(*named, factor) for named, factor in zip(names, factors, strict=True)]
    counts = [count for _, count in found if count]
    held = tuple(factor for factor, _ in found)
    if len(counts) < len(factors):
        return Course(frame.snapshot(Iteration("product", held), "bound", fragile), [])
    return Course(Iteration("product", held), counts)


def _has_map(iterable: Value) -> bool:
    return isinstance(iterable, Iteration) and (
        iterable.how == "map" or any(map(_has_map, iterable.items))
    )


def name_of(target: syntax.Expr) -> str:
    return next(iter(name_uses.target_names(target)), "item")


def _is_of_the_device(part: ir.Expr) -> bool:
    """Whether it is arithmetic, a constant or the subgroups' width, which a helper is passed."""
    if isinstance(part, ir.Var):
        return part.generated and part.name == "subgroup_size"
    if isinstance(part, ir.Id):
        return part.kind == "subgroup_size"
    return isinstance(part, ir.Op | ir.Literal | ir.Constant)


def _is_costly(bound: ir.Expr) -> bool:
    """Whether a bound is better computed once, above its loop."""
    if all(map(_is_of_the_device, as_written(bound))):  # such as the number of subgroups
        return False
    return any(
        isinstance(part, ir.Call | ir.Select)
        or (isinstance(part, ir.Op) and part.name not in ("add", "sub", "mul", "neg"))
        for part in as_written(bound)
    )


def _counts_from_zero(iterable: Value) -> bool:
    match iterable:
        case Iteration("enumerate", (_, Number(value=0))):
            return True
    return False


def _can_index(frame: Frame, iterable: Value, like: Number) -> bool:
    """Whether one variable can hold each of the items in turn."""
    try:
        with frame.nested():
            item = sequences.item_at(frame, iterable, numbers.placeholder(like.type, like.strength))
            for leaf in leaves(item):
                _ = leaf.expr
    except CompileError:
        return False
    return True


def _changes_items(frame: Frame, target: syntax.Expr, iterable: Value) -> bool:
    """Whether the body changes arrays of a tuple, which only its copies can refer to."""
    if isinstance(target, syntax.Name):
        is_changed = frame.variables.definition(frame.place(target), target.name).web.changed
        return bool(is_changed) and _lists_arrays(iterable)
    parts = target.items if isinstance(target, syntax.Tuple) else ()
    return any(_changes_items(frame, part, iterable) for part in parts)


def _lists_arrays(iterable: Value) -> bool:
    if isinstance(iterable, Iteration):
        return any(map(_lists_arrays, iterable.items))
    return isinstance(iterable, Tuple) and any(arrays_in(iterable))


def _would_round(iterable: Value) -> bool:
    """Whether it has Python floats that must stay fixed for the launch, as in `for t in (now,
    start)`. One variable for them all would hold them in the default float."""
    floats = [
        leaf.value
        for leaf in leaves(iterable)
        if isinstance(leaf, Number) and leaf.weak and leaf.type is Scalar.FLOAT32
    ]
    return len(floats) <= _UNROLLED_FLOATS and any(
        value is None or not (value == 0 or 2**-24 <= abs(value) <= 2**24 or math.isinf(abs(value)))
        for value in floats
    )


def asks_to_unroll(iterable: Value) -> bool:
    return isinstance(iterable, Iteration) and (
        iterable.how == "unroll" or any(map(asks_to_unroll, iterable.items))
    )


def as_one_loop(frame: Frame, iterable: Value) -> tuple[ir.Hint, Value]:
    """What the target's compiler is asked, and the iterable without its `pk.unroll`."""

    def plain(value: Value) -> Value:
        if not isinstance(value, Iteration):
            return value
        items = tuple(map(plain, value.items))
        return items[0] if value.how == "unroll" else replace(value, items=items)

    count = numbers.constant_integer(sequences.length(frame, iterable), "pk.unroll()")
    asks = count > 1 and not frame.program.profile.copies
    return ir.Unroll(count) if asks else None, plain(iterable)


def flag() -> ir.Var:
    """For `Loop.broke`."""
    return builder.temporary("broke", Scalar.BOOL)


@contextlib.contextmanager
def _inside(frame: Frame, loop: Loop) -> Iterator[None]:
    frame.loops.append(loop)
    frame.doubt(loop.names)
    sure = frame.sure
    try:
        yield
    finally:
        frame.loops.pop()
        frame.sure = sure


def rounds(frame: Frame, node: syntax.Node, loop: Loop, lower: flow.Body) -> ir.Block:
    """A loop's body, which sees what earlier rounds assign."""
    variables = frame.variables
    heads = variables.loop_heads(frame.place(node, "head"), loop.names)
    loop.end, pins = {**heads}, {**frame.pins}
    with _inside(frame, loop), frame.nested() as body:
        lower()
    frame.pins = flow.common_pins([pins, frame.pins])
    if frame.reachable:
        loop.continues.append(variables.snapshot(loop.names))
    for name, head in heads.items():
        variables.feed(head, [path[name] for path in loop.continues])
    return tuple(body)


def counted(
    frame: Frame,
    node: syntax.Node,
    loop: Loop,
    counts: list[Count],
    lower: flow.Body,
    hint: ir.Hint = None,
) -> ir.Block:
    """Nested loops that act as one: a `break` leaves them all."""
    if len(counts) > 1:
        loop.broke = loop.broke or flag()
    body = rounds(frame, node, loop, lower)
    for depth, (counter, bounds, direction, _, may_wrap) in enumerate(reversed(counts)):
        if may_wrap and not _is_read_as_unsigned(counter, body):
            start = numbers.runtime(builder.cast(bounds[0], Scalar.UINT64))
            bounds = numbers.stored_int(start, Scalar.INT64).expr, *bounds[1:]
        if depth and loop.broke and loop.breaks:
            body += (ir.If(loop.broke, (ir.Break(span=node.span),), span=node.span),)
        body = (ir.For(counter, *bounds, direction, body, hint, span=node.span),)
    return body


def _is_read_as_unsigned(counter: ir.Var, body: ir.Block) -> bool:
    """Whether it meets a `uint64` at once wherever it is read, and so keeps all 64 bits."""
    parts = list(traversal.all_expressions(body))
    casts = [part.operand for part in parts if isinstance(part, ir.Cast) and part.type.is_unsigned]
    return sum(part is counter for part in parts) == sum(part is counter for part in casts)


def unrolled(
    frame: Frame, node: syntax.Node, loop: Loop, iterable: Value, lower: Callable[[Value], None]
) -> ir.Block:
    """A copy of the body for each item."""
    items = sequences.all_items(frame, iterable, "an unrolled loop")
    asked = asks_to_unroll(iterable)
    copies: list[ir.Stmt] = []

    def lower_copy(item: Value) -> None:
        loop.continues, pins, sure = [], {**frame.pins}, frame.sure
        lower(item)
        frame.sure = sure
        if loop.continues or loop.breaks:
            frame.pins = flow.common_pins([pins, frame.pins])
        if loop.continues:
            ends = [frame.variables.snapshot(loop.names)] if frame.reachable else []
            flow.continue_from(frame, node, [*loop.continues, *ends])

    with _inside(frame, loop):
        for copy, item in enumerate(items):
            if frame.reachable:
                # Negative copies are one place to the arrays that they allocate.
                with (
                    frame.repeated(~copy if asked else copy),
                    frame.unrolling.copy(node, copy, asked and len(items) > 1),
                    frame.nested() as body,
                ):
                    lower_copy(item)
                copies += remove_continues(tuple(body)) if loop.continues else body
    loop.end = frame.variables.snapshot(loop.names) if frame.reachable else None
    return jumps.breakable(tuple(copies), node.span)


def finish(
    frame: Frame, node: syntax.Node, loop: Loop, code: ir.Block, otherwise: flow.Body | None = None
) -> None:
    """Emits a loop, and its `else`, and goes on from the paths that leave."""
    span, paths, pins = node.span, loop.breaks, {**frame.pins}
    if loop.broke and loop.breaks:
        frame.block.append(ir.Assign(loop.broke, builder.FALSE, span=span))
    frame.block += code
    if loop.end is not None:
        frame.variables.reaching |= loop.end
        frame.reachable, sure = True, frame.sure
        with frame.nested() as block:
            if otherwise:
                otherwise()
        frame.sure &= sure
        if block and loop.broke and loop.breaks:
            block = [ir.If(builder.negation(loop.broke), tuple(block), span=span)]
            frame.pins = flow.common_pins([pins, frame.pins])
        frame.block += block
        paths = [*paths, frame.variables.snapshot(loop.names)] if frame.reachable else paths
    flow.continue_from(frame, node, paths)
