"""Attributes, subscripts, and the operators of values that are not numbers."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Sequence
from enum import Enum
from types import BuiltinFunctionType, FunctionType

import numpy as np

from polykern.transpiler import language, limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend import arithmetic, arrays, conversions, numbers, sequences
from polykern.transpiler.frontend.captures import too_many_items
from polykern.transpiler.frontend.frame import Frame
from polykern.transpiler.frontend.primitives import both, negation, truth
from polykern.transpiler.frontend.values import (
    Closure,
    MismatchError,
    Number,
    Static,
    Tuple,
    Value,
    View,
    describe,
    is_none,
)
from polykern.transpiler.specialisation import Step

_KNOWN_BY_VALUE = (str, np.dtype, np.ufunc, type, FunctionType, BuiltinFunctionType)


def attribute(frame: Frame, owner: Value, name: str) -> Value:
    match owner, name:
        case View(), "shape":
            return Tuple(owner.shape)
        case View(), "size":
            return arrays.size(frame, owner)
        case View(), "ndim":
            return frame.weak(len(owner.shape))
        case View(), "T":
            return arrays.transposed(frame, owner)
        case (View(element=scalar) | Number(type=scalar)), "dtype":
            return Static(scalar.dtype)
        case (View(element=scalar) | Number(type=scalar)), "itemsize":
            return frame.weak(scalar.dtype.itemsize)
        case Number(), "real":
            return owner
        case Tuple(items, fields=fields), _ if name in fields:
            return items[fields.index(name)]
        case Static(held), _:
            try:
                return frame.program.captures.follow(owner, Step("attribute", name), frame.receive)
            except AttributeError:
                close = difflib.get_close_matches(name, dir(held), n=1)
                hint = f"did you mean `{close[0]}`?" if close else "check the name"
        case View(), _:
            hint = "arrays have .shape, .size, .ndim, .dtype and .T; loop to do anything else"
        case Number(), _:
            hint = "cast by calling a dtype, as in np.float32(v); use functions such as abs(v)"
        case _:
            hint = "index a tuple with [...]"
    raise MismatchError(f"{describe(owner)} has no attribute `{name}` in a kernel", hint=hint)


def subscript(frame: Frame, owner: Value, indices: Sequence[arrays.Index]) -> Value:
    match owner, indices:
        case View(), _:
            return arrays.read(frame, owner, indices)
        case Tuple(items), [arrays.Slice() as bounds]:
            user = "a slice of a tuple"
            chosen = slice(
                *(numbers.constant_integer(end, user) if end else None for end in bounds)
            )
            if chosen.step == 0:
                raise arrays.zero_step()
            return Tuple(items[chosen])
        case Tuple(), [index] if not isinstance(index, arrays.Slice):
            return sequences.tuple_item(frame, owner, numbers.as_integer(index, "a tuple's index"))
        case Static(language.ArrayAnnotation() as array), [Static() as dtype]:
            return Static(array[conversions.as_scalar_type(frame, dtype, "an array").dtype])
    raise MismatchError(
        f"{describe(owner)} cannot be indexed this way",
        hint="index an array with one integer for each axis, and a tuple with one: t[i][j]",
    )


def condition(value: Value) -> Number:
    match value:
        case Tuple(items):
            return numbers.boolean(bool(items))
        case Static(held):
            if held is None or isinstance(
                held, str | np.ufunc | type | FunctionType | BuiltinFunctionType
            ):
                return numbers.boolean(held is not None and held != "")
        case Closure():
            return numbers.boolean(True)
    return truth(numbers.as_number(value, "a condition"))


def binary(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    match a, symbol, b:
        case Tuple(), "+", Tuple():
            return sequences.make_tuple(a.items + b.items)
        case (Tuple(items), "*", Number() as count) | (Number() as count, "*", Tuple(items)):
            repeats = numbers.constant_integer(count, "the repeats of a tuple")
            if repeats * len(items) > limits.TUPLE_ITEMS:
                raise too_many_items()
            return sequences.make_tuple(items * max(repeats, 0) if items else ())
    user = f"`{symbol}`"
    return arithmetic.binary(frame, symbol, numbers.as_number(a, user), numbers.as_number(b, user))


def compare(frame: Frame, symbol: str, a: Value, b: Value) -> Number:
    if symbol in ("is not", "not in"):
        return negation(compare(frame, symbol.replace("not", "").strip(), a, b))
    if symbol == "is":
        if is_none(a) or is_none(b):
            return numbers.boolean(is_none(a) and is_none(b))
        if pair := _comparable(frame, a, b):
            return numbers.boolean(pair[0] is pair[1])
        raise CompileError(
            "`is` compares only with None, dtypes, enum members, and functions of different code",
            hint="compare numbers with ==",
        )
    if symbol == "in":
        a = frame.reusable(a, "wanted") if isinstance(a, Number) else a
        tests = [compare(frame, "==", a, item) for item in sequences.all_items(frame, b, "`in`")]
        return _combined(frame, "logical_or", tests)
    if symbol in ("==", "!=") and (equal := _equal(frame, a, b)):
        return equal if symbol == "==" else negation(equal)
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        return _ordered(frame, symbol, a, b)
    user = f"`{symbol}`"
    return arithmetic.compare(frame, symbol, numbers.as_number(a, user), numbers.as_number(b, user))


def _ordered(frame: Frame, symbol: str, a: Tuple, b: Tuple) -> Number:
    """The first items that differ decide, or else the lengths."""
    result = compare(frame, symbol, frame.weak(len(a.items)), frame.weak(len(b.items)))
    for pair in reversed(list(zip(a.items, b.items, strict=False))):
        x, y = (frame.reusable(v, "item") if isinstance(v, Number) else v for v in pair)
        tied = both("logical_and", compare(frame, "==", x, y), result)
        result = both("logical_or", compare(frame, symbol[0], x, y), tied)
    return result


def _combined(frame: Frame, name: str, tests: Sequence[Number]) -> Number:
    start = numbers.boolean(name == "logical_and")
    return frame.chain(start, (functools.partial(both, name, b=test) for test in tests))


def _equal(frame: Frame, a: Value, b: Value) -> Number | None:
    """Equality of what is not a number; None where kernels have none."""
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        if len(a.items) != len(b.items):
            return numbers.boolean(False)
        pairs = zip(a.items, b.items, strict=True)
        return _combined(frame, "logical_and", [compare(frame, "==", x, y) for x, y in pairs])
    if is_none(a) or is_none(b):
        return numbers.boolean(is_none(a) and is_none(b))
    pair = _comparable(frame, a, b)
    return numbers.boolean(bool(pair[0] == pair[1])) if pair else None


def _comparable(frame: Frame, a: Value, b: Value) -> tuple[object, object] | None:
    """Two objects whose comparison cannot change without the kernel being compiled again."""
    if not (isinstance(a, Static) and isinstance(b, Static)):
        return None
    x, y = a.value, b.value
    for side in (a, b):
        if isinstance(side.value, Enum):
            attribute(frame, side, "name")  # records which member it is
        elif not isinstance(side.value, _KNOWN_BY_VALUE):
            return None
    if isinstance(x, FunctionType) and isinstance(y, FunctionType) and x.__code__ == y.__code__:
        # A launch tells functions apart by their code, so it needs more to go on.
        if x is not y:
            return None
        frame.program.captures.record_same(a, b)
    return x, y
