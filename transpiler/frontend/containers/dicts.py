"""Captured dicts, as tables. A launch checks their keys, and the values that are used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.captures import name_of
from polykern.transpiler.frontend.core.choices import choose, select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import both, minus
from polykern.transpiler.frontend.core.values import (
    NONE,
    Dict,
    List,
    Number,
    Record,
    Static,
    Tuple,
    Value,
    describe,
    is_known,
    leaves,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, picking
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.specialisation import Step

_NAMES = (str, type(None), Enum, np.dtype, type)  # which a launch tells apart as a dict does
_LONGEST_CHAIN = 8  # of comparisons, where a table of positions would do
_LARGEST_SPAN = 1024  # of the keys in such a table


class Search(NamedTuple):
    found: Number
    value: Callable[[], Value]  # if it is found


def item(frame: Frame, table: Dict, key: Value) -> Value:
    found, value = find(frame, table, key)
    default = ", whose own default is not used: write .get(key, default)"
    default *= hasattr(table.value, "__missing__")
    if found.value is False:
        shown = repr(_constant(key)) if _is_constant(key) else describe(key)
        listed = ", ".join(repr(_constant(each)) for each in table.keys.items[:8])
        raise CompileError(
            f"{shown} is not a key of `{table.reference}`{default}",
            hint=f"its first keys are {listed}" if listed else "it is empty",
        )
    if frame.is_checked and found.value is None:
        frame.emit(
            ir.Assert, found.expr, f"this is not a key of `{table.reference}`{default}", False
        )
    return value()


def find(frame: Frame, table: Dict, key: Value) -> Search:
    keys = [_constant(each) for each in table.keys.items]
    if _is_constant(key):
        position = {each: k for k, each in enumerate(keys)}.get(_constant(key))
        return Search(numbers.boolean(position is not None), lambda: _value(frame, table, position))
    key = frame.snapshot(key, "key", lambda expr: not isinstance(expr, ir.Var))
    integers = {int(each): k for k, each in enumerate(keys) if _is_whole(each)}
    if isinstance(key, Number) and integers:
        span = max(integers) - min(integers) + 1
        if span == len(integers) or _LONGEST_CHAIN < len(integers) < span <= _LARGEST_SPAN:
            return _in_range(frame, table, _integer(key), integers)
    tests = {k: test for k, each in enumerate(keys) if (test := _equal(frame, key, each))}
    tests = {k: test for k, test in tests.items() if test.value is not False}
    links = [
        functools.partial(select, frame, test, frame.weak(place))
        for place, test in enumerate(tests.values())
    ]
    at = frame.reusable(frame.chain(frame.weak(-1), reversed(links)), "position")
    found = arithmetic.compare(frame, ">=", at, frame.weak(0))
    return Search(found, lambda: _picked(frame, table, list(tests), at))


def _in_range(frame: Frame, table: Dict, key: Number, positions: dict[int, int]) -> Search:
    low, high = min(positions), max(positions)
    tests = (
        arithmetic.compare(frame, s, key, frame.weak(n)) for s, n in ((">=", low), ("<=", high))
    )
    found = both("logical_and", *tests)
    offset = minus(frame.widths, arrays.as_index(frame, key), frame.weak(low))
    wanted = range(low, high + 1)
    if len(positions) < len(wanted):
        held = Tuple(tuple(numbers.boolean(k in positions) for k in wanted), _name(table, "has"))
        has = numbers.as_number(picking.tuple_item(frame, held, offset), "a key")
        found = both("logical_and", found, has)
    order = [positions.get(k, positions[low]) for k in wanted]
    return Search(found, lambda: _picked(frame, table, order, offset))


def _picked(frame: Frame, table: Dict, positions: Sequence[int], at: Number) -> Value:
    values = _values(table, frame).items
    return picking.tuple_item(frame, Tuple(tuple(values[k] for k in positions), _name(table)), at)


def _name(table: Dict, *suffix: str) -> str:
    assert table.reference
    return "_".join([name_of(table.reference), *suffix])


def _equal(frame: Frame, key: Value, wanted: Any) -> Number | None:
    """None if their structures differ."""
    if _is_constant(key):
        return numbers.boolean(_constant(key) in {wanted})
    if isinstance(key, Number):
        return (
            arithmetic.compare(frame, "==", _integer(key), frame.weak(int(wanted)))
            if _is_whole(wanted)
            else None
        )
    items = _items(key)
    if not (isinstance(wanted, tuple) and len(wanted) == len(items)):
        return None
    tests = [test for pair in zip(items, wanted, strict=True) if (test := _equal(frame, *pair))]
    every = functools.partial(both, "logical_and")
    return functools.reduce(every, tests) if len(tests) == len(items) else None


def _is_whole(key: object) -> bool:
    return isinstance(key, int) or (isinstance(key, float) and key.is_integer())


def _integer(key: Number) -> Number:
    return numbers.as_integer(key, "a key that varies")


def _is_constant(key: Value) -> bool:
    return all(map(is_known, leaves(key)))


def _items(key: Value) -> Sequence[Value]:
    if isinstance(key, List) or not isinstance(key, Tuple | Record):
        raise CompileError(
            f"{describe(key)} cannot be a key in a kernel",
            hint="use numbers, strings, enum members, dtypes, or tuples of those",
        )
    return key.items


def _constant(key: Value) -> Any:
    if isinstance(key, Number):
        return key.value
    if isinstance(key, Static) and isinstance(key.value, _NAMES):
        return key.value
    return tuple(map(_constant, _items(key)))


def _value(frame: Frame, table: Dict, position: int | None) -> Value:
    """Only this one is recorded, so the others may change freely."""
    assert position is not None and table.reference
    captures, key = frame.program.captures, _constant(table.keys.items[position])
    owner: Static = table
    step = Step("item", key)
    if type(key) not in (str, int):  # which the kernel cache could not write down
        values = Step("dict", "values")
        owner = Static(values.take(table.value), table.reference.then(values), table.hides)
        step = Step("item", position)
    captures.refuse_fused_arrays(table.reference, step.take(owner.value))
    return captures.follow(owner, step, frame.receive)


def _values(table: Dict, frame: Frame) -> Tuple:
    assert table.reference
    captures, step = frame.program.captures, Step("dict", "values")
    captures.refuse_fused_arrays(table.reference, step.take(table.value))
    values = captures.follow(table, step, frame.receive)
    assert isinstance(values, Tuple)
    return values


def _pairs(table: Dict, frame: Frame) -> Value:
    pairs = zip(table.keys.items, _values(table, frame).items, strict=True)
    return Tuple(tuple(map(Tuple, pairs)), _name(table))


def _get(table: Dict, frame: Frame, key: Value, default: Value = NONE, /) -> Value:
    found, value = find(frame, table, key)
    return choose(frame, found, value, lambda: default)


def by_name(frame: Frame, table: Dict) -> dict[str, Value]:
    """For keyword arguments."""
    return {str(_constant(key)): _value(frame, table, k) for k, key in enumerate(table.keys.items)}


METHODS: dict[str, Callable[..., Value]] = {
    "keys": lambda table, frame: table.keys,
    "values": _values,
    "items": _pairs,
    "get": _get,
}
