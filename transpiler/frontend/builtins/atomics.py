"""Atomics, and the fence that orders other accesses around them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Column,
    Number,
    Position,
    Tuple,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, columns, requirements
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar, Space, as_struct

_INTEGERS = (Scalar.INT32, Scalar.UINT32, Scalar.INT64, Scalar.UINT64)
_FLOATS = (Scalar.FLOAT32, Scalar.FLOAT64)
_HALVES = (Scalar.FLOAT16, Scalar.BFLOAT16)
_BITWISE: tuple[ir.AtomicKind, ...] = ("and", "or", "xor")
_ARITHMETIC: tuple[ir.AtomicKind, ...] = ("add", "sub", "min", "max")
_OF_PARTS: tuple[ir.AtomicKind, ...] = ("add", "sub", "exchange", "load", "store")
_SYMBOLS = {"add": "+", "sub": "-"}


def _atomic(
    frame: Frame, kind: ir.AtomicKind, a: Value, index: Value, operands: Sequence[Value]
) -> Value:
    user = f"pk.atomic_{kind}()"
    view = a.view if isinstance(a, Column) else a
    if not isinstance(view, View) or view.memory.type.space is Space.PRIVATE:
        raise CompileError(
            f"{user} needs a global or shared array, not {describe(a)}",
            hint="pass the array and the index apart, as in pk.atomic_add(a, i, 1); "
            "a private array needs no atomics",
        )
    assert isinstance(a, View | Column)
    indices = index.items if isinstance(index, Tuple) else [index]
    is_complex = isinstance(a.element, Scalar) and a.element.is_complex and kind in _OF_PARTS
    if arrays.is_element(a, indices) and not is_complex:
        return _on_number(frame, kind, a, indices, operands, check=True)
    from polykern.transpiler.frontend.rows import stores  # only some kernels need it

    def on_element(part: View | Column, position: Position, given: Sequence[Number]) -> Value:
        if not (is_complex and isinstance(to := part.element, Scalar)):
            return _on_number(frame, kind, part, position, given)
        pairs = [numbers.parts(frame.reusable(numbers.typed(z, to), "value")) for z in given]
        real, imag = (
            _on_number(frame, kind, columns.column(part, name), position, [p[k] for p in pairs])
            for k, name in enumerate(("real", "imag"))
        )
        if isinstance(real, Number) and isinstance(imag, Number):
            return numbers.from_parts(real, imag)
        return NONE

    return stores.element_by_element(frame, a, indices, operands, on_element, user)


def _on_number(
    frame: Frame,
    kind: ir.AtomicKind,
    a: View | Column,
    indices: Sequence[Value],
    operands: Sequence[Value],
    check: bool = False,
) -> Value:
    user, scalar = f"pk.atomic_{kind}()", a.element
    if struct := as_struct(scalar):
        raise CompileError(
            f"{user} does not work on {scalar}",
            hint=f"update one field at a time: pk.atomic_{kind}(a.{struct.members[0].name}, ...)",
        )
    floats = () if kind in _BITWISE else _FLOATS + _HALVES if kind in _SYMBOLS else _FLOATS
    if scalar not in _INTEGERS + floats:
        hint = f"use an array of 32- or 64-bit integers{' or floats' * bool(floats)}"
        if kind in _SYMBOLS:
            hint += f", or if you need no old value, write a[i] {_SYMBOLS[kind]}= v"
        raise CompileError(f"{user} does not work on {scalar}", hint=hint)
    assert isinstance(scalar, Scalar)
    given = [numbers.as_number(operand, user) for operand in operands]
    holds_ints = isinstance(a, View) and a.seen_as is Scalar.INT
    old = (
        None
        if kind == "store"
        else builder.temporary("loaded" if kind == "load" else "old", scalar)
    )

    def emit(place: arrays.Place) -> None:
        if isinstance(a, Column) and not _is_aligned(place):
            raise CompileError(
                f"{user} needs an aligned field, and `{a.field}` lies in a packed struct",
                hint="make the dtype with align=True, or with pk.dtype",
            )
        if holds_ints:
            given[:] = [frame.reusable(numbers.stored_int(n, scalar), "value") for n in given]
        exprs = tuple(numbers.stored(each, scalar).spell(scalar) for each in given)
        frame.emit(ir.Atomic, kind, place.element, exprs, old, None, place.members)

    arrays.each_place(frame, a, indices, emit, check=check)
    frame.effects += 1
    if old and holds_ints and kind in _SYMBOLS:  # what the atomic has left there must fit too
        terms = (numbers.convert(each, Scalar.INT) for each in (numbers.runtime(old), *given))
        left = arithmetic.binary(frame, _SYMBOLS[kind], *terms)
        requirements.keep_tests(frame, numbers.stored_int(left, scalar))
    return struct_values.load(old, Scalar.INT if holds_ints else scalar) if old else NONE


def _is_aligned(place: arrays.Place) -> bool:
    type = place.element.type
    for name in place.members:
        struct = as_struct(type)
        assert struct
        if struct.alignment < place.type.itemsize:
            return False
        type = struct.member(name).type
    return True


def _update(kind: ir.AtomicKind, frame: Frame, a: Value, index: Value, v: Value) -> Value:
    return _atomic(frame, kind, a, index, [v])


for _kind in (*_ARITHMETIC, *_BITWISE, "exchange", "store"):
    lowers(getattr(language, f"atomic_{_kind}"))(functools.partial(_update, _kind))


@lowers(language.atomic_cas)
def _cas(frame: Frame, a: Value, index: Value, expected: Value, v: Value) -> Value:
    return _atomic(frame, "cas", a, index, [expected, v])


@lowers(language.atomic_load)
def _load(frame: Frame, a: Value, index: Value) -> Value:
    return _atomic(frame, "load", a, index, [])


@lowers(language.fence)
def _fence(frame: Frame) -> Value:
    frame.emit(ir.Fence)
    frame.effects += 1
    return NONE
