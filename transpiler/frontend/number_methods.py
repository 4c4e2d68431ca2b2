"""The methods that NumPy's scalars share with its arrays."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend import conversions, numbers
from polykern.transpiler.frontend.frame import Frame
from polykern.transpiler.frontend.library import rule_for
from polykern.transpiler.frontend.values import NONE, Number, Static, Value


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


def _astype(frame: Frame, number: Number, /, dtype: Value, *, copy: Value = NONE) -> Value:
    if isinstance(dtype, Static) and any(dtype.value is kind for kind in (int, float, complex)):
        dtype = Static(np.dtype(dtype.value))  # type: ignore[call-overload]  # of 64 bits, as in NumPy
    return numbers.convert(number, conversions.as_scalar_type(frame, dtype, "astype()"))


def _clip(frame: Frame, number: Number, /, min: Value = NONE, max: Value = NONE) -> Value:
    return _by(np.clip, frame, number, min, max)


def _round(frame: Frame, number: Number, /, decimals: Value | None = None) -> Value:
    return _by(np.round, frame, number, *([decimals] if decimals else []))


def _conjugate(frame: Frame, number: Number, /) -> Value:
    return _by(np.conjugate, frame, number)


def _by(function: Any, frame: Frame, *arguments: Value) -> Value:
    rule = rule_for(function)
    assert rule is not None
    return rule(frame, *arguments)


_METHODS: dict[str, Callable[..., Value]] = {
    "astype": _astype,
    "clip": _clip,
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": lambda frame, number, /: number,
    "round": _round,
}
