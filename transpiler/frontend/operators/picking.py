"""The item of a tuple at an index, which may be known only at run time."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.containers import packing
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import plus, times
from polykern.transpiler.frontend.core.values import (
    Iteration,
    MismatchError,
    Number,
    Record,
    Static,
    Strength,
    Tuple,
    Value,
    describe,
    has_maybe,
    is_known,
    leaves,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.operators import arithmetic
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar

_LONGEST_CHAIN = 8  # of comparisons with a run-time index; longer tuples are halved first


class _Lookup(NamedTuple):
    items: Sequence[Number]
    position: Number
    name: str


_LOOKUPS: WeakKeyDictionary[Value, _Lookup] = WeakKeyDictionary()  # by the number that each gave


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
    is_counted = frame.unrolling.picks_by_counter(frame.call)
    if vector := packing.vector_behind(items):
        like = functools.reduce(lambda a, b: kinds.join(a, b, frame.widths), items.items)
        return _apart(ir.Item(vector, index.expr), like)
    if is_counted and not all(map(is_known, leaves(items))):
        return _item_of_vector(items, index)
    values = [
        item.value for item in items.items if isinstance(item, Number) and _fits_a_table(item)
    ]
    if len(values) < count or len(set(values)) == 1:  # only a table uses the index exactly once
        kept = frame.snapshot(index, "index", lambda expr: not isinstance(expr, ir.Var))
        index = numbers.as_number(kept, "a tuple's index")
    return _picked(frame, items.items, index, items.name or frame.target_name or "items")


def row_at(frame: Frame, rows: Tuple, index: Number) -> Value:
    """Like `tuple_item`, but tuples or lists among which it picks may differ in length."""
    ragged = [row for row in rows.items if isinstance(row, Tuple) and not row.fields]
    lengths = [len(row.items) for row in ragged]
    if index.value is not None or len(ragged) < len(rows.items) or len(set(lengths)) < 2:
        return tuple_item(frame, rows, index)
    longest = ragged[lengths.index(max(lengths))].items
    padded = (replace(row, items=row.items + longest[len(row.items) :]) for row in ragged)
    counts = Tuple(tuple(map(frame.weak, lengths)), f"{rows.name or 'row'}_lengths")
    index = frame.computed(index, "index")
    tables = replace(rows, items=tuple(padded)), counts
    return Iteration("prefix", tuple(tuple_item(frame, table, index) for table in tables))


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

    return _apart(ir.Item(whole(items), index.expr), items.items[0])


def _apart(expr: ir.Expr, like: Value) -> Value:
    if isinstance(like, Number):
        return Number(like.type, like.strength, functools.partial(numbers.cast, expr))
    assert isinstance(like, Tuple)
    return replace(like, items=tuple(map(_apart, vectors.items(expr), like.items)), name=None)


def _fits_a_table(number: Number) -> bool:
    return number.value is not None and not number.type.is_complex


def _picked(frame: Frame, items: Sequence[Value], index: Number, name: str) -> Value:
    try:
        kind = functools.reduce(lambda a, b: kinds.join(a, b, frame.widths), items)
    except CompileError as error:
        if all(isinstance(item, Static) for item in items):
            raise CompileError(
                f"only a constant index can pick {describe(items[0])}, and this one varies",
                hint="make a table of numbers or tuples, with one entry for each index; "
                "or loop over the items, and test each one's position",
            ) from None
        raise CompileError(
            f"a run-time index needs a tuple whose items have one type, but {error.message}",
            hint="index it with a constant",
        ) from None
    if has_maybe(kind):  # so that a loop over them is unrolled, and knows each one's case
        raise CompileError(
            f"a run-time index needs a tuple whose items have one type, not {describe(kind)}",
            hint="for None put a number such as -1 or NaN, and among arrays put only arrays",
        )
    if frame.is_fused:
        typing_rules.check_alike(frame, items)
    if isinstance(kind, Tuple):
        return replace(kind, items=_columns(frame, items, kind, index, name), name=None)
    if isinstance(kind, Record) and all(is_known(leaf) for item in items for leaf in leaves(item)):
        return struct_values.convert(Tuple(_columns(frame, items, kind, index, name)), kind.type)
    constants = [item for item in items if isinstance(item, Number) and _fits_a_table(item)]
    if isinstance(kind, Number) and kind.value is None and len(constants) == len(items):
        return _looked_up(frame, constants, kind, index, name)
    if isinstance(kind, Number) and (entry := _in_one_table(frame, items, kind, index)):
        return entry

    def among(start: int, stop: int) -> Value:
        if stop - start == 1:
            return items[start]
        chain = stop - start <= _LONGEST_CHAIN
        middle = start + 1 if chain else (start + stop) // 2
        symbol, bound = ("==", start) if chain else ("<", middle)
        test = arithmetic.compare(frame, symbol, index, frame.weak(bound))
        return choose(frame, test, lambda: among(start, middle), lambda: among(middle, stop))

    return among(0, len(items))


def _in_one_table(frame: Frame, row: Sequence[Value], kind: Number, index: Number) -> Number | None:
    """`table[i][j]` is one lookup, where `table[i]` has made one in each column."""
    lookups = {k: _LOOKUPS[item] for k, item in enumerate(row) if item in _LOOKUPS}
    others = [item for k, item in enumerate(row) if k not in lookups]
    are_constants = all(isinstance(item, Number) and _fits_a_table(item) for item in others)
    if (
        not are_constants
        or len({(each.position, len(each.items)) for each in lookups.values()}) != 1
    ):
        return None
    column, row_index, name = next(iter(lookups.values()))
    entries = [
        lookups[k].items[r] if k in lookups else numbers.as_number(item, "a table")
        for r in range(len(column))
        for k, item in enumerate(row)
    ]
    start = times(frame.widths, row_index, frame.weak(len(row)))
    place = plus(frame.widths, start, index)
    return _looked_up(frame, entries, kind, place, name.rpartition("_")[0] or name)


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

    number = replace(kind, spell=spell)
    _LOOKUPS[number] = _Lookup(items, index, name)
    return number
