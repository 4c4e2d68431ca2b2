"""Tuples, and what `for` iterates over."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.captures import too_many_items
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import minus, plus, times
from polykern.transpiler.frontend.core.values import (
    Column,
    Dict,
    Iteration,
    MismatchError,
    Number,
    Record,
    Strength,
    Tuple,
    Value,
    View,
    describe,
    is_known,
    leaves,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.operators import arithmetic, arrays
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar

_LONGEST_CHAIN = 8  # of comparisons with a run-time index; longer tuples are halved first


def make_tuple(items: Sequence[Value]) -> Tuple:
    made = Tuple(tuple(items))
    for count, _ in enumerate(leaves(made)):
        if count == limits.TUPLE_ITEMS:
            raise too_many_items()
    return made


def tuple_item(frame: Frame, items: Tuple, index: Number) -> Value:
    count = len(items.items)
    if index.value is not None or not count:
        if index.value is None or not -count <= index.value.real < count:
            raise MismatchError(
                f"this index is outside {describe(items)}",
                hint=f"use an index from 0 to {count - 1}" if count else "the tuple is empty",
            )
        return items.items[int(index.value.real)]
    index = numbers.convert(index, Scalar.INT, Strength.INDEX)
    if frame.unrolling.picks_by_counter(frame.call) and not all(map(is_known, leaves(items))):
        return _item_of_vector(items, index)
    values = [
        item.value for item in items.items if isinstance(item, Number) and _fits_a_table(item)
    ]
    if len(values) < count or len(set(values)) == 1:  # only a table uses the index exactly once
        kept = frame.snapshot(index, "index", lambda expr: not isinstance(expr, ir.Var))
        index = numbers.as_number(kept, "a tuple's index")
    return _picked(frame, items.items, index, items.name or frame.target_name or "items")


def _item_of_vector(items: Tuple, index: Number) -> Value:
    """For the counter of an unrolled loop, which the target's compiler will know."""

    def whole(value: Value) -> ir.Expr:
        if isinstance(value, Number) and value.strength is Strength.TYPED:
            if value.type is not Scalar.INT:
                return value.expr
        elif isinstance(value, Tuple) and value.items:
            parts = [whole(item) for item in value.items]
            if len({part.type for part in parts}) == 1:
                return vectors.of_items(parts)
        raise CompileError("these items make no vector", hint="index them with a constant")

    def apart(expr: ir.Expr, like: Value) -> Value:
        if not isinstance(like, Tuple):
            return numbers.runtime(expr)
        return replace(like, items=tuple(map(apart, vectors.items(expr), like.items)), name=None)

    return apart(ir.Item(whole(items), index.expr), items.items[0])


def _fits_a_table(number: Number) -> bool:
    return number.value is not None and not number.type.is_complex


def _picked(frame: Frame, items: Sequence[Value], index: Number, name: str) -> Value:
    try:
        kind = functools.reduce(lambda a, b: kinds.join(a, b, frame.widths), items)
    except CompileError as error:
        raise CompileError(
            f"a run-time index needs a tuple whose items have one type, but {error.message}",
            hint="index it with a constant",
        ) from None
    if frame.is_fused:
        typing_rules.check_alike(frame, items)
    if isinstance(kind, Tuple):
        return replace(kind, items=_columns(frame, items, kind, index, name), name=None)
    if isinstance(kind, Record) and all(is_known(leaf) for item in items for leaf in leaves(item)):
        return struct_values.convert(Tuple(_columns(frame, items, kind, index, name)), kind.type)
    constants = [item for item in items if isinstance(item, Number) and _fits_a_table(item)]
    if isinstance(kind, Number) and kind.value is None and len(constants) == len(items):
        return _looked_up(frame, constants, kind, index, name)

    def among(start: int, stop: int) -> Value:
        if stop - start == 1:
            return items[start]
        chain = stop - start <= _LONGEST_CHAIN
        middle = start + 1 if chain else (start + stop) // 2
        symbol, bound = ("==", start) if chain else ("<", middle)
        test = arithmetic.compare(frame, symbol, index, frame.weak(bound))
        return choose(frame, test, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))


def _columns(
    frame: Frame, rows: Sequence[Value], kind: Tuple | Record, index: Number, name: str
) -> tuple[Value, ...]:
    columns = zip(*(row.items for row in rows if isinstance(row, Tuple | Record)), strict=True)
    labels = kind.fields or range(len(kind.items))
    return tuple(
        _picked(frame, column, index, f"{name}_{label}")
        for label, column in zip(labels, columns, strict=True)
    )


def _looked_up(
    frame: Frame, items: Sequence[Number], kind: Number, index: Number, name: str
) -> Number:
    def spell(to: Scalar) -> ir.Expr:
        direct = kind.weak and to is not Scalar.BOOL and to.real.is_float >= kind.type.is_float
        scalar = to.real if direct and kind.type is not Scalar.BOOL else kind.type
        held = Scalar.FLOAT32 if scalar.is_half else scalar  # C has no literals of halves
        literals = tuple(
            ir.Literal(
                cast(float, numbers.converted(item.value, scalar, wrap=not item.weak)),
                held,
                exact=(
                    float(item.value.real)
                    if item.weak and held.is_float and held is scalar
                    else None
                ),
            )
            for item in items
            if item.value is not None
        )
        table = frame.program.tables.setdefault((name, repr(literals)), ir.Table(name, literals))
        return numbers.cast(ir.Lookup(table, index.expr), to)

    return replace(kind, spell=spell)


def make_range(frame: Frame, bounds: Sequence[Value]) -> Iteration:
    """A range, with its start, stop and step in the counter's type."""
    given = [numbers.as_integer(bound, "range()") for bound in bounds]
    start, stop, step = (
        frame.weak(0) if len(given) == 1 else given[0],
        given[len(given) > 1],
        given[2] if len(given) == 3 else frame.weak(1),
    )
    step = arrays.valid_step(frame, step)

    is_typed = any(bound.type in (Scalar.INT64, Scalar.UINT64) and bound.typed for bound in given)
    scalar = Scalar.INT64 if is_typed else Scalar.INT
    parts = (numbers.convert(bound, scalar, Strength.INDEX) for bound in (start, stop, step))
    return Iteration("range", tuple(parts))


def as_range(frame: Frame, iterable: Value) -> Iteration | None:
    """The range with the same items, as `(-1, 0, 1)` has."""
    if not isinstance(iterable, Tuple):
        return iterable if isinstance(iterable, Iteration) and iterable.how == "range" else None
    plain = [n for n in iterable.items if isinstance(n, Number) and n.weak and not n.named]
    values = [n.value for n in plain if type(n.value) is int and Scalar.INT16.holds(n.value)]
    if len(values) < max(2, len(iterable.items)) or values[0] == values[1]:
        return None
    step = values[1] - values[0]
    stop = values[-1] + (1 if step > 0 else -1)
    if values != list(range(values[0], stop, step)[: len(values) + 1]):
        return None
    return make_range(frame, [frame.weak(bound) for bound in (values[0], stop, step)])


def range_bounds(iteration: Iteration) -> tuple[Number, Number, Number]:
    start, stop, step = (numbers.as_number(part, "range()") for part in iteration.items)
    return start, stop, step


def make_reversed(frame: Frame, sequence: Value) -> Iteration:
    if isinstance(sequence, Iteration) and sequence.how == "range":
        start, stop, step = range_bounds(sequence)
        widths = frame.widths
        if step.value in (1, -1):
            last = minus(widths, stop, step)
        else:
            steps = minus(widths, length(frame, sequence), frame.weak(1))
            last = plus(widths, start, times(widths, steps, step))
        back = arithmetic.unary(frame, "-", step)
        one = frame.weak(1 if step.value is None or step.value.real > 0 else -1)
        return make_range(
            frame, (last, minus(widths, start, step if step.value is None else one), back)
        )
    return Iteration("reversed", (as_iterable(sequence),))


def is_product(value: Value) -> bool:
    return isinstance(value, Iteration) and value.how == "product"


def as_iterable(value: Value) -> Value:
    value = value.keys if isinstance(value, Dict) else struct_values.as_tuple(value)
    if not (
        isinstance(value, Tuple | Iteration) or (isinstance(value, View | Column) and value.shape)
    ):
        raise MismatchError(
            f"cannot iterate over {describe(value)}", hint="use a range, a tuple or an array"
        )
    return value


def length(frame: Frame, sequence: Value) -> Number:
    match as_iterable(sequence):
        case Tuple(items):
            return frame.weak(len(items))
        case View(shape=shape) | Column(shape=shape):
            return shape[0]
        case Iteration("range") as iteration:
            return arrays.range_length(frame, *range_bounds(iteration))
        case Iteration("zip", items):
            lengths = [length(frame, item) for item in items] or [frame.weak(0)]
            return functools.reduce(lambda a, b: arithmetic.extreme(frame, "min", a, b), lengths)
        case Iteration("product", items):
            lengths = [length(frame, item) for item in items]
            return functools.reduce(functools.partial(times, frame.widths), lengths, frame.weak(1))
    assert isinstance(sequence, Iteration)
    return length(frame, sequence.items[0])


def has_constant_length(frame: Frame, sequence: Value) -> bool:
    with frame.nested():
        return length(frame, sequence).value is not None


def check_length(frame: Frame, sequence: Value, wanted: Number, problem: str) -> None:
    """In a checked specialisation, where Python would raise a `ValueError`."""
    if frame.is_checked:
        equal = arithmetic.compare(frame, "==", length(frame, sequence), wanted)
        frame.emit(ir.Assert, equal.expr, problem)


def item_at(frame: Frame, sequence: Value, position: Number) -> Value:
    widths = frame.widths
    match sequence:
        case Tuple():
            return tuple_item(frame, sequence, position)
        case Record():
            return tuple_item(frame, Tuple(frame.items_of(sequence)), position)
        case View() | Column():
            return arrays.read(frame, sequence, [position], check=False)
        case Iteration("unroll", (inner,)):
            return item_at(frame, inner, position)
        case Iteration("range"):
            start, _, step = range_bounds(sequence)
            counter = plus(widths, start, times(widths, position, step))
            return numbers.convert(counter, start.type, Strength.INDEX)
        case Iteration("enumerate", (inner, Number() as start)):
            count = plus(widths, position, start)
            if count.weak:  # as the first is, if it is a constant
                count = numbers.convert(count, count.type, position.strength)
            return Tuple((count, item_at(frame, inner, position)))
        case Iteration("zip", items):
            return Tuple(tuple(item_at(frame, item, position) for item in items))
        case Iteration("product", items):
            found: list[Value] = []
            for factor in items[:0:-1]:  # the last is the fastest
                count = frame.reusable(length(frame, factor), "count")
                position = frame.reusable(position, "position")
                found.append(item_at(frame, factor, arithmetic.binary(frame, "%", position, count)))
                position = arithmetic.binary(frame, "//", position, count)
            found += [item_at(frame, factor, position) for factor in items[:1]]
            return Tuple(tuple(found[::-1]))
    assert isinstance(sequence, Iteration)
    last = minus(widths, length(frame, sequence), frame.weak(1))
    return item_at(frame, sequence.items[0], minus(widths, last, position))


def all_items(frame: Frame, sequence: Value, user: str) -> Sequence[Value]:
    """The items of something whose length is a constant."""
    sequence = sequence.keys if isinstance(sequence, Dict) else sequence
    if isinstance(sequence, Tuple | Record):
        return frame.items_of(sequence)
    count = numbers.constant_integer(length(frame, sequence), f"the length of what {user} takes")
    if count > limits.UNROLLED_ITEMS:
        raise CompileError(
            f"{user} may take at most {limits.UNROLLED_ITEMS} items, not {count}",
            hint="use a `for` loop, with an array from pk.private",
        )
    index = Scalar.INT
    positions = (numbers.constant(k, index, Strength.INDEX) for k in range(count))
    return [item_at(frame, sequence, position) for position in positions]
