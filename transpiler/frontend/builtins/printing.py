"""`print`, which shows values as Python does."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.choices import select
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


# Of Python's format specifications, those that `printf` can follow.
_SPECIFICATION = re.compile(
    r"(?: ?(?P<align>[<>]))?(?P<sign>[-+ ]?)(?P<alternate>#?)(?P<zero>0?)(?P<width>\d*)"
    r"(?P<precision>\.\d+|)(?P<type>[dxXoeEfFgG%]?)"
)


class _Specified(Text):
    """A value, and its format specification."""


class _Either(NamedTuple):
    """Pieces that depend on a test, such as that of a sign."""

    test: ir.Expr
    then: Sequence[_Piece]
    otherwise: Sequence[_Piece]


class _Shown(NamedTuple):
    expr: ir.Expr
    specification: str = ""
    is_part: bool = False  # of a complex number


_Piece = str | _Either | _Shown


@lowers(print)
def _print(
    frame: Frame, /, *values: Value, sep: Value = NONE, end: Value = NONE, flush: Value = NONE
) -> Value:
    between = _string(frame, sep, "sep", " ")
    pieces: list[_Piece] = []
    for k, value in enumerate(values):
        pieces += [*(between if k else ()), *_pieces(frame, value, quoted=False)]
    pieces += _string(frame, end, "end", "\n")
    cuts = [k for k, piece in enumerate(pieces) if isinstance(piece, _Either)][::_MOST_SIGNS][1:]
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
        case _Specified((inner, Static(str() as specification))):
            yield from _formatted(frame, inner, specification)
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
        first, second = (_Shown(part.expr, is_part=True) for part in (real, imag))
        yield from ("(", first, _Either(negative.expr, [], ["+"]), second, "j)")
    else:
        yield _Shown(number.expr)


def specified(frame: Frame, value: Value, specification: Value) -> Value:
    """`{value:specification}`. It is tried here, so that an error points at it."""
    with frame.nested():
        text = constant_text(frame, specification)
        if text is None:
            raise CompileError(
                "a format specification must be known when the kernel is compiled",
                hint="take its width and precision from constants",
            )
        made = _Specified((value, Static(text))) if text else Text((value,))
        list(_pieces(frame, made, quoted=False))
    return made


def _formatted(frame: Frame, value: Value, specification: str) -> Iterator[_Piece]:
    if not isinstance(value, Number):
        is_string = isinstance(value, Text) or isinstance(getattr(value, "value", None), str)
        text = constant_text(frame, value) if is_string else None
        if text is None:
            hint = "give each number in it a specification of its own"
            raise CompileError(f"{describe(value)} cannot have a format specification", hint=hint)
        yield _by_python(text, specification)
    elif value.value is not None:
        yield _by_python(value.value, specification)
    else:
        _by_python(value.type.dtype.type(0).item(), specification)
        yield from _by_printf(frame, frame.reusable(value, "shown"), specification)


def _by_python(value: object, specification: str) -> str:
    try:
        return format(value, specification)
    except (ValueError, OverflowError) as error:
        hint = "an integer takes d or x, and a float f, e or g"
        raise CompileError(f"`{specification}`: {error}", hint=hint) from None


def _by_printf(frame: Frame, number: Number, specification: str) -> Iterator[_Piece]:
    def refuse(hint: str) -> CompileError:
        problem = f"printf cannot show {describe(number)} as `{specification}` asks"
        return CompileError(problem, hint=hint)

    found = _SPECIFICATION.fullmatch(specification)
    if not found or (found["align"] and found["zero"]) or number.type.is_complex:
        raise refuse("it takes [< or >][sign][#][0][width][.precision][type] for a real number")
    left, sign = "<" * (found["align"] == "<"), found["sign"].strip("-")
    zero, width, kind = found["zero"], int(found["width"] or 0), found["type"]

    def field(less: int = 0) -> str:
        return f"{zero}{width - less}" if width > less else ""

    if number.type.is_float and not kind:
        raise refuse("end it with f, e or g")
    if kind and kind in "eEfFgG%":
        if kind == "%" and left and width:
            raise refuse("align a percentage to the right")
        is_wide = number.weak or kind == "%" or not number.type.is_float
        held = numbers.runtime(number.spell(frame.widths.widest_float) if is_wide else number.expr)
        if kind == "%":
            held = primitives.operate("mul", (held, frame.weak(100)), held)
        if number.type.is_float:  # Python shows no NaN's sign
            is_nan = primitives.operate("isnan", (held,), held)
            held = select(frame, is_nan, frame.weak(math.nan), held)
        layout = f"{left}{sign}{found['alternate']}{field(kind == '%')}{found['precision']}"
        usual: list[_Piece] = [
            _Shown(held.expr, layout + kind.replace("%", "f")),
            "%" * (kind == "%"),
        ]
        is_padded = zero and width > len("inf") and number.type.is_float
        yield from _zero_padded(frame, held, specification, usual) if is_padded else usual
        return
    is_wide = number.type.bits == 64
    if kind in ("", "d") and not (sign and number.type is Scalar.UINT64):
        whole = number.type if number.type.is_integer else Scalar.INT32
        whole = Scalar.INT64 if sign and number.type.is_unsigned else whole
        yield _Shown(number.spell(whole), f"{left}{sign}{field()}d")
        return

    # Here `printf` has no signs, and leaves the 0x off a zero.
    base = f"0{kind}" if found["alternate"] and kind not in ("", "d") else ""
    if (sign or base or number.type.is_signed) and width and not (left or zero):
        raise refuse(f"pad it with zeros: 0{width}{kind or 'd'}")
    bits = numbers.runtime(numbers.cast(number.expr, Scalar.UINT64 if is_wide else Scalar.UINT32))

    def digits(prefix: str, magnitude: Number) -> list[_Piece]:
        return [prefix, _Shown(magnitude.expr, f"{left}{field(len(prefix))}{kind or 'd'}")]

    if number.type.is_signed:
        is_negative = primitives.operate("lt", (number, frame.weak(0)), number)
        negated = digits(f"-{base}", primitives.operate("sub", (frame.weak(0), bits), bits))
        yield _Either(is_negative.expr, negated, digits(sign + base, bits))
    else:
        yield from digits(sign + base, bits)


def _zero_padded(
    frame: Frame, number: Number, specification: str, usual: list[_Piece]
) -> list[_Piece]:
    """`printf` pads an infinity or NaN with spaces, even under `0`."""

    def test(name: str) -> ir.Expr:
        return primitives.operate(name, (number,), number).expr

    low, high, nan = ([format(each, specification)] for each in (-math.inf, math.inf, math.nan))
    other = _Either(test("isnan"), nan, [_Either(test("signbit"), low, high)])
    return [_Either(test("isfinite"), usual, [other])]


def _statement(frame: Frame, pieces: Sequence[_Piece]) -> ir.Stmt:
    """One `Print` on each path, so that no other work-item's output comes between its parts."""
    text = [""]
    values: list[_Shown] = []
    for k, piece in enumerate(pieces):
        if isinstance(piece, _Either):
            sides = ([*pieces[:k], *side, *pieces[k + 1 :]] for side in piece[1:])
            then, otherwise = (_statement(frame, side) for side in sides)
            return ir.If(piece.test, (then,), (otherwise,), span=frame.call.span)
        if isinstance(piece, str):
            text[-1] += piece
        else:
            values.append(piece)
            text.append("")
    return ir.Print(
        tuple(text),
        tuple(value.expr for value in values),
        frozenset(k for k, value in enumerate(values) if value.is_part),
        tuple((k, value.specification) for k, value in enumerate(values) if value.specification),
        span=frame.call.span,
    )
