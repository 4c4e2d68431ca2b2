"""`print`, which shows values as Python does."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Column,
    Lazy,
    List,
    Number,
    Record,
    Small,
    Static,
    Text,
    Tuple,
    Value,
    View,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import sequences
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.showing import shown

_MOST_SIGNS = 3  # in one statement, since each doubles the code
_SHOWN_BY_PYTHON = (str, bytes, np.dtype, type, enum.Enum, type(None))


class _Plus(NamedTuple):
    """A `+` before an imaginary part, unless that brings a `-`."""

    negative: ir.Expr


class _Part(NamedTuple):
    """Of a complex number."""

    expr: ir.Expr


_Piece = str | _Plus | _Part | ir.Expr


@lowers(print)
def _print(
    frame: Frame, /, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE
) -> Value:
    between = _string(frame, sep, "sep", " ")
    pieces: list[_Piece] = []
    for k, value in enumerate(values):
        pieces += [*(between if k else ()), *_pieces(frame, value, quoted=False)]
    pieces += _string(frame, end, "end", "\n")
    cuts = [k for k, piece in enumerate(pieces) if isinstance(piece, _Plus)][::_MOST_SIGNS][1:]
    for start, stop in zip([0, *cuts], [*cuts, None], strict=True):
        frame.block.append(_statement(frame, pieces[start:stop]))
    frame.effects += 1
    return NONE


def constant_text(frame: Frame, value: Value) -> str | None:
    """What would be printed, if all of it is known when compiling."""
    pieces = list(_pieces(frame, value, quoted=False))
    known = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(known) if len(known) == len(pieces) else None


def _string(frame: Frame, given: Value, name: str, default: str) -> list[_Piece]:
    if is_none(given):
        return [default]
    if not (isinstance(given, Text) or (isinstance(given, Static) and type(given.value) is str)):
        raise CompileError(
            f"`{name}` must be a string, not {describe(given)}", hint=f'write one: {name}=", "'
        )
    return list(_pieces(frame, given, quoted=False))


def _pieces(frame: Frame, value: Value, *, quoted: bool) -> Iterator[_Piece]:
    match value:
        case Number():
            yield from _number(frame, value)
        case Text(items):
            for item in items:
                yield from _pieces(frame, item, quoted=False)
        case List(items):
            yield from ("[", *list(_bracketed(frame, items, ()))[1:-1], "]")
        case Tuple(items, fields=fields):
            yield from _bracketed(frame, items, fields)
        case Record(type=struct):
            yield struct.name if struct.origin else ""
            yield from _bracketed(
                frame, frame.items_of(value), value.fields if struct.origin else ()
            )
        case Small() | Lazy() | View(element=Scalar()) | Column(element=Scalar()) if value.shape:
            yield from _array(frame, value, 1)
        case Static(held) if isinstance(held, _SHOWN_BY_PYTHON):
            yield repr(held) if quoted else str(held)
        case _:
            raise CompileError(
                f"print() cannot show {describe(value)}",
                hint="print numbers, strings, tuples, structs and small arrays",
            )


def _array(frame: Frame, array: Array, depth: int) -> Iterator[_Piece]:
    """In NumPy's brackets and lines, but with no columns: each number is shown as it is alone."""
    if not isinstance(array, Small):
        forms.check_size(lengths.constant(frame, "an array that is printed", *array.shape))
    yield "["
    for k, item in enumerate(sequences.all_items(frame, array, "print()")):
        if isinstance(item, Array):
            yield ("\n" * len(item.shape) + " " * depth) * bool(k)
            yield from _array(frame, item, depth + 1)
        else:
            yield " " * bool(k)
            yield from _pieces(frame, item, quoted=False)
    yield "]"


def _bracketed(frame: Frame, items: Sequence[Value], names: Sequence[str]) -> Iterator[_Piece]:
    yield "("
    for k, item in enumerate(items):
        yield (", " if k else "") + (f"{names[k]}=" if names else "")
        yield from _pieces(frame, item, quoted=True)
    yield ",)" if len(items) == 1 and not names else ")"


def _number(frame: Frame, number: Number) -> Iterator[_Piece]:
    if number.value is not None:
        yield str(number.value) if number.weak else shown(number.type.dtype.type(number.value))
    elif number.type.is_complex:
        real, imag = numbers.parts(frame.reusable(number, "shown"))
        signed = primitives.operate("signbit", (imag,), imag)
        negative = primitives.both(
            "logical_and", signed, primitives.operate("eq", (imag,) * 2, imag)
        )
        yield from ("(", _Part(real.expr), _Plus(negative.expr), _Part(imag.expr), "j)")
    else:
        yield number.expr


def _statement(frame: Frame, pieces: Sequence[_Piece]) -> ir.Stmt:
    """One `Print` on each path, so that no other work-item's output comes between its parts."""
    text = [""]
    values: list[ir.Expr | _Part] = []
    for k, piece in enumerate(pieces):
        if isinstance(piece, _Plus):
            bare, plus = (_statement(frame, [*pieces[:k], s, *pieces[k + 1 :]]) for s in ("", "+"))
            return ir.If(piece.negative, (bare,), (plus,), span=frame.call.span)
        if isinstance(piece, str):
            text[-1] += piece
        else:
            values.append(piece)
            text.append("")
    exprs = tuple(value.expr if isinstance(value, _Part) else value for value in values)
    parts = frozenset(k for k, value in enumerate(values) if isinstance(value, _Part))
    return ir.Print(tuple(text), exprs, parts, span=frame.call.span)
