"""The methods of ints, and those that NumPy's scalars share with its arrays."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import conversions, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import NONE, Number, Static, Value
from polykern.transpiler.frontend.operators import quotients
from polykern.transpiler.ir.types import Scalar


def call(
    frame: Frame, name: str, number: Number, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    method = _METHODS[name]
    signature = inspect.signature(method)
    try:
        signature.bind(frame, number, *arguments, **keywords)
    except TypeError:
        takes = ", ".join(list(signature.parameters)[2:]) or "none"
        raise CompileError(
            f"{name}() cannot take these arguments", hint=f"it takes {takes}"
        ) from None
    return method(frame, number, *arguments, **keywords)


def as_numpy_type(frame: Frame, dtype: Value, user: str) -> Scalar:
    """Python's `int` and `float` have 64 bits here, as they do in NumPy."""
    held: Any = dtype.value if isinstance(dtype, Static) else None
    is_python = any(held is kind for kind in (int, float, complex))
    return conversions.as_scalar_type(frame, Static(np.dtype(held)) if is_python else dtype, user)


def _astype(frame: Frame, number: Number, /, dtype: Value, *, copy: Value = NONE) -> Value:
    to = as_numpy_type(frame, dtype, "astype()")
    return numbers.typed(quotients.for_type(frame, number, to), to)


def _copy(frame: Frame, number: Number, /) -> Value:
    return replace(number, shares=frozenset([frame.hold()])) if number.shares else number


def _clip(frame: Frame, number: Number, /, min: Value = NONE, max: Value = NONE) -> Value:
    return _by(np.clip, frame, number, min, max)


def _round(frame: Frame, number: Number, /, decimals: Value | None = None) -> Value:
    return _by(np.round, frame, number, *([decimals] if decimals else []))


def _conjugate(frame: Frame, number: Number, /) -> Value:
    is_numpys_bool = number.type is Scalar.BOOL and frame.is_fused
    return number if is_numpys_bool else _by(np.conjugate, frame, number)


def _item(frame: Frame, number: Number, /) -> Value:
    return _by({"b": bool, "f": float, "c": complex}.get(number.type.kind, int), frame, number)


def _bit_length(frame: Frame, number: Number, /) -> Value:
    if number.value is not None:
        return frame.weak(int(number.value.real).bit_length())
    zeros = _by(language.clz, frame, _magnitude(frame, number))
    return _by(int, frame, _by(operator.sub, frame, frame.weak(number.type.bits), zeros))


def _bit_count(frame: Frame, number: Number, /) -> Value:
    if number.value is not None:
        return frame.weak(int(number.value.real).bit_count())
    return _by(int, frame, _by(language.popcount, frame, _magnitude(frame, number)))


def _magnitude(frame: Frame, number: Number) -> Value:
    """Unsigned, so that the lowest integer has one."""
    if not number.type.is_signed:
        return number
    number = frame.reusable(number, "x")
    bits = numbers.convert(number, Scalar(f"uint{number.type.bits}"))
    negative = _by(operator.lt, frame, number, frame.weak(0))
    return _by(np.where, frame, negative, _by(operator.neg, frame, bits), bits)


def _by(function: Any, frame: Frame, *arguments: Value) -> Value:
    rule = rule_for(function)
    assert rule is not None
    return rule(frame, *arguments)


_METHODS: dict[str, Callable[..., Value]] = {
    "astype": _astype,
    "bit_count": _bit_count,
    "bit_length": _bit_length,
    "clip": _clip,
    "item": _item,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "round": _round,
}
