"""`load_vec` and `store_vec`, cut into pieces that a GPU moves in accesses of one width."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from polykern.transpiler import language, limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame, reads_memory
from polykern.transpiler.frontend.core.helpers import call_own
from polykern.transpiler.frontend.core.primitives import minus, plus
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Column,
    Memory,
    MismatchError,
    Number,
    Tuple,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.operators import arrays, sequences
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer, Scalar, Space

_MOST_AT_ONCE = 4  # of the widest accesses, which one test of alignment then serves


def load(source: Any) -> Any:
    return tuple(source[k] for k in range(len(source)))


def store(target: Any, v: Any) -> None:
    for k in language.unroll(range(len(v))):
        target[k] = v[k]


@lowers(language.load_vec)
def _load_vec(frame: Frame, a: Value, index: Value, n: Value) -> Value:
    count = numbers.constant_integer(n, "the `n` of pk.load_vec()")
    row, first = _located(frame, a, index, count, "pk.load_vec()")
    items: list[Value] = []
    for offset, width in _pieces(row, count):
        at = plus(frame.widths, first, frame.weak(offset))
        if width == 1:
            items.append(arrays.read(frame, row, [at], check=False))
        else:
            loaded = _access(frame, ir.WideAccess("load", width), row, at)
            assert isinstance(loaded, Tuple)
            items += loaded.items
    return Tuple(tuple(items))


@lowers(language.store_vec)
def _store_vec(frame: Frame, a: Value, index: Value, v: Value) -> Value:
    if isinstance(v, Array) and len(v.shape) == 1:
        v = Tuple(tuple(sequences.all_items(frame, v, "pk.store_vec()")))
    values = struct_values.as_tuple(frame.shareable(v))
    if not isinstance(values, Tuple):
        raise MismatchError(
            f"pk.store_vec() writes a tuple or a vector, not {describe(v)}",
            hint="write one element with a[i] = v, and read several with pk.load_vec",
        )
    count = len(values.items)
    row, first = _located(frame, a, index, count, "pk.store_vec()")
    items: list[Value] = [
        struct_values.convert(item, row.element, "an element") for item in values.items
    ]
    pieces = list(_pieces(row, count))
    if len(pieces) > 1:  # an early store must not change what a later one writes
        items = [frame.snapshot(item, "value", reads_memory) for item in items]
    for offset, width in pieces:
        at = plus(frame.widths, first, frame.weak(offset))
        if width == 1:
            place = arrays.place(frame, row, [at], check=False)
            arrays.write(frame, place._replace(type=row.element), items[offset])
        else:
            part = (numbers.as_number(item, "an element") for item in items[offset:][:width])
            passed = Tuple(tuple(numbers.runtime(number.expr) for number in part))
            _access(frame, ir.WideAccess("store", width), row, at, passed)
    frame.effects += 1
    return NONE


def _located(
    frame: Frame, a: Value, index: Value, count: int, user: str
) -> tuple[View | Column, Number]:
    """The row that is accessed, and the first position in it."""
    if not (isinstance(a, View | Column) and a.shape):
        raise MismatchError(
            f"{user} needs an array, not {describe(a)}",
            hint="pass the array and the index apart, as in pk.load_vec(a, i, 4)",
        )
    indices = index.items if isinstance(index, Tuple) else (index,)
    if len(indices) != len(a.shape):
        raise MismatchError(
            f"{user} needs an index for each axis of {describe(a)}, not {len(indices)}",
            hint="give them as a tuple, as in pk.load_vec(a, (i, j), 4)",
        )
    if not 1 <= count <= limits.UNROLLED_ITEMS:
        raise CompileError(
            f"{user} cannot move {count} elements", hint=f"use 1 to {limits.UNROLLED_ITEMS}"
        )
    row = arrays.read(frame, a, indices[:-1]) if indices[:-1] else a
    row = frame.snapshot(row, "row", reads_memory)
    assert isinstance(row, View | Column)
    first, extent, axis = numbers.as_integer(indices[-1], user), row.shape[0], len(indices) - 1
    if first.value is not None:
        _check_fit(first, extent, count, user)
    first = arrays.bounded(frame, first, extent, axis)
    if count > 1 and frame.is_checked:
        starts = minus(frame.widths, extent, frame.weak(count - 1))
        first = arrays.bounded(frame, first, starts, axis, further=count - 1)
    if len(list(_pieces(row, count))) > 1:
        first = numbers.as_number(frame.snapshot(first, "first", reads_memory), user)
        first = frame.reusable(first, "first")
    return row, first


def _check_fit(index: Number, extent: Number, count: int, user: str) -> None:
    at = numbers.constant_integer(index, user)
    length = None if extent.value is None else numbers.constant_integer(extent, user)
    if at < 0 < at + count or (length is not None and not -length <= at <= length - count):
        raise CompileError(
            f"{user}: {count} elements from index {at} do not fit "
            + ("before the end of the axis" if length is None else f"an axis of length {length}"),
            hint=f"start at least {count} elements before its end",
        )


def _pieces(row: View | Column, count: int) -> Iterator[tuple[int, int]]:
    """The offset and the width of each piece. A private array is better left in registers."""
    element = row.element
    adjacent = isinstance(row, View) and (row.strides is None or row.strides[0].value == 1)
    wide = adjacent and isinstance(row, View) and row.memory.type.space is not Space.PRIVATE
    plain = isinstance(element, Scalar) and element.kind in "biuf"
    widest, offset = limits.WIDEST_ACCESS // element.itemsize if wide and plain else 1, 0
    while offset < count:
        rest = count - offset
        width = min(rest // widest, _MOST_AT_ONCE) * widest or 1 << rest.bit_length() - 1
        width = width if widest > 1 else 1
        yield offset, width
        offset += width


def _access(
    frame: Frame, access: ir.WideAccess, row: View | Column, at: Number, *values: Value
) -> Value:
    assert isinstance(row, View)
    pointer = Pointer(row.element, row.memory.type.space)
    start = Memory(ir.Address(arrays.element(frame, row, [at], check=False), pointer))
    window = View(start, (arrays.as_index(frame, frame.weak(access.count)),))
    function = load if access.kind == "load" else store
    name = f"{access.kind}{access.count}"
    return call_own(frame, function, [window, *values], name, access)
