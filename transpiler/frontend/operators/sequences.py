"""Tuples, and what `for` iterates over."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler import limits, structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.captures import too_many_items
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import minus, plus, times
from polykern.transpiler.frontend.core.values import (
    Array,
    Column,
    Dict,
    Iteration,
    Lazy,
    Memory,
    MismatchError,
    Number,
    Record,
    Small,
    Strength,
    Tuple,
    Value,
    View,
    computed_now,
    describe,
    leaves,
    map_arrays,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays
from polykern.transpiler.frontend.operators.picking import tuple_item
from polykern.transpiler.frontend.operators.requirements import refuse_if
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Scalar
from polykern.transpiler.library.prelude import integers


def make_tuple(items: Sequence[Value]) -> Tuple:
    made = Tuple(tuple(items))
    for count, _ in enumerate(leaves(made)):
        if count == limits.TUPLE_ITEMS:
            raise too_many_items()
    return made


def make_range(frame: Frame, bounds: Sequence[Value]) -> Iteration:
    """A range, with its start, stop and step in the counter's type. Between two `uint64`s it keeps
    the type of its start, since that may not fit."""
    given = [numbers.as_integer(bound, "range()") for bound in bounds]
    start, stop, step = (
        frame.weak(0) if len(given) == 1 else given[0],
        given[len(given) > 1],
        given[2] if len(given) == 3 else frame.weak(1),
    )
    step = arrays.valid_step(frame, step)

    is_typed = any(bound.type in (Scalar.INT64, Scalar.UINT64) and bound.typed for bound in given)
    scalar = Scalar.INT64 if is_typed else Scalar.INT
    parts = [start, stop, step]
    is_unsigned = start.type is stop.type is Scalar.UINT64
    if is_unsigned:  # past 2**63 both wrap, which keeps their order
        halves = (arithmetic.compare(frame, ">=", n, frame.weak(1 << 63)) for n in (start, stop))
        crosses = arithmetic.compare(frame, "!=", *halves)
        refuse_if(frame, crosses, "a range of uint64 cannot cross 2**63")
    for k, bound in enumerate(parts):
        if bound.type is Scalar.UINT64 and (k == 2 or not is_unsigned):
            bound = numbers.stored_int(bound, Scalar.INT64)
        parts[k] = numbers.convert(bound, scalar, Strength.INDEX)
    return Iteration("range", (start if is_unsigned else parts[0], *parts[1:]))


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


def range_bounds(iteration: Iteration, *, wraps: bool = False) -> tuple[Number, Number, Number]:
    """Unless it `wraps`, a start of 2**63 or more is a fault."""
    start, stop, step = (numbers.as_number(part, "range()") for part in iteration.items)
    if start.type is Scalar.UINT64:
        fits = start if wraps or start.value is not None else numbers.stored_int(start, stop.type)
        start = numbers.convert(fits, stop.type, Strength.INDEX)
    return start, stop, step


def _may_be_vast(frame: Frame, iteration: Iteration) -> bool:
    """Whether the plain formulas for a range's length and its last item may overflow."""
    start, _, step = bounds = range_bounds(iteration)
    if any(n.value is not None and not Scalar.INT32.holds(int(n.value.real)) for n in bounds):
        return True
    has_large_ints = frame.widths.index_type is Scalar.INT64
    if step.value in (1, -1):
        return has_large_ints and start.value is None
    return has_large_ints or start.type is Scalar.INT64


def _range_length(frame: Frame, iteration: Iteration) -> Number:
    bounds = range_bounds(iteration)
    if not _may_be_vast(frame, iteration):
        return arrays.range_length(frame, *bounds)
    if all(bound.value is not None for bound in bounds):
        start, stop, step = (numbers.constant_integer(bound, "range()") for bound in bounds)
        count = min(max(-((start - stop) // step), 0), Scalar.INT64.bounds[1])
        return arrays.as_index(frame, frame.weak(count))
    wide = [numbers.convert(bound, Scalar.INT64) for bound in bounds]
    return arrays.as_index(frame, prelude_calls.compiled(frame, integers.range_length, wide))


def make_reversed(frame: Frame, sequence: Value) -> Iteration:
    if (
        isinstance(sequence, Iteration)
        and sequence.how == "range"
        and not _may_be_vast(frame, sequence)
    ):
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
    if not (isinstance(value, Tuple | Iteration) or (isinstance(value, Array) and value.shape)):
        raise MismatchError(
            f"cannot iterate over {describe(value)}", hint="use a range, a tuple or an array"
        )
    return value


def length(frame: Frame, sequence: Value) -> Number:
    match as_iterable(sequence):
        case Tuple(items):
            return frame.weak(len(items))
        case Small(shape):
            return arrays.as_index(frame, frame.weak(shape[0]))
        case View(shape=shape) | Column(shape=shape) | Lazy(shape):
            return shape[0]
        case Iteration("range") as iteration:
            return _range_length(frame, iteration)
        case Iteration("prefix", (_, Number() as count)):
            return count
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
        case Small():
            from polykern.transpiler.frontend.small_arrays import indexing

            return indexing.row(frame, sequence, position)
        case Iteration("unroll" | "prefix" | "map", (inner, *_)):
            return item_at(frame, inner, position)
        case Iteration("range"):
            start, _, step = range_bounds(sequence)
            type = start.type
            if _may_be_vast(frame, sequence):  # the product may wrap, though the item fits
                signed = (numbers.convert(n, Scalar.INT64) for n in (start, position, step))
                start, position, step = (numbers.convert(n, Scalar.UINT64) for n in signed)
            counter = plus(widths, start, times(widths, position, step))
            return numbers.convert(counter, type, Strength.INDEX)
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
    sequence = computed_now(sequence, user)
    sequence = map_arrays(sequence, lambda small: frame.reusable(small, "items"))
    if any(isinstance(leaf, Memory) for leaf in leaves(sequence)):
        lengths.constant(frame, user, length(frame, sequence))
    count = numbers.constant_integer(length(frame, sequence), f"the length of what {user} takes")
    if count > limits.UNROLLED_ITEMS:
        raise CompileError(
            f"{user} may take at most {limits.UNROLLED_ITEMS} items, not {count}",
            hint="use a `for` loop, with an array from pk.private",
        )
    index = Scalar.INT
    positions = (numbers.constant(k, index, Strength.INDEX) for k in range(count))
    return [item_at(frame, sequence, position) for position in positions]


def for_fields(frame: Frame, value: Value, struct: Data) -> Value:
    """Ready to be converted to a struct, whose fields take the elements of views."""
    if not structs.has_arrays(struct):
        return value
    if isinstance(value, Small):
        return frame.reusable(value, "value")
    if isinstance(value, View | Column | Lazy) and value.shape:
        value = Tuple(tuple(all_items(frame, value, "a field that is an array")))
    if not isinstance(value, Tuple):
        return value
    return replace(value, items=tuple(for_fields(frame, item, struct) for item in value.items))
