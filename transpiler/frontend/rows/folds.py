"""Python's own `sum`, `min`, `any` and their like of a row, as a loop if it is not short."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Array,
    Column,
    Lazy,
    Number,
    Small,
    Tuple,
    Value,
    View,
)
from polykern.transpiler.frontend.small_arrays import elementwise, operands
from polykern.transpiler.frontend.small_arrays.operands import Operand
from polykern.transpiler.ir.types import Scalar


def call(frame: Frame, function: Any, arguments: Sequence[Value]) -> Value | None:
    """None where the rule for a tuple of its items will do, or is the only one."""
    first, *rest = arguments
    if not _is_long_row(frame, first):
        return None
    user = f"{function.__name__}()"
    row, on_items = operands.as_operand(frame, first, user), rule_for(function)
    assert on_items
    is_small = operands.constant_shape(operands.shape_of(row)) is not None
    neutral: Value | None
    match rest:
        case [] | [Number()] if function in (sum, math.prod):
            neutral = rest[0] if rest else frame.weak(int(function is math.prod))
        case [] if function in (any, all):
            neutral = numbers.boolean(function is all)
        case [] if function in (min, max):
            neutral = None
        case [other] if function is math.dist and _is_long_row(frame, other) and not is_small:
            given = (operands.shape_of(operands.as_operand(frame, v, user))[0] for v in arguments)
            operands.same_length(frame, [*given], f"{user} needs two points of one length")
            row = elementwise.mapped(frame, functools.partial(_apart, frame), arguments, user)
            hypot = rule_for(math.hypot)
            assert hypot
            return _folded(frame, row, functools.partial(hypot, frame), frame.weak(0.0), user)
        case _:
            return None

    def combine(so_far: Value, item: Value) -> Value:
        if function in (sum, math.prod) and isinstance(item, Number):
            is_narrow = item.type.kind in "biu" and item.type.bits < 32  # as in a tuple's sum
            item = numbers.held_in(item, Scalar.INT) if is_narrow else item
        return on_items(frame, Tuple((so_far, item)))

    return _folded(frame, row, combine, neutral, user)


def _is_long_row(frame: Frame, value: Value) -> bool:
    is_numbers = isinstance(value, Lazy | Small) or (
        isinstance(value, View | Column) and isinstance(value.element, Scalar)
    )
    if not (is_numbers and isinstance(value, Array) and len(value.shape) == 1):
        return False
    return operands.takes_loops(operands.shape_of(value), value)


def _apart(frame: Frame, a: Number, b: Number) -> Value:
    dist = rule_for(math.dist)
    assert dist
    return dist(frame, Tuple((a,)), Tuple((b,)))


def _folded(
    frame: Frame,
    row: Operand,
    combine: Callable[[Value, Value], Value],
    neutral: Value | None,
    user: str,
) -> Value:
    held = operands.for_loops(frame, row)
    term = functools.partial(operands.at, frame, held)
    return operands.folded(frame, operands.shape_of(held), term, combine, neutral, user, loops=True)
