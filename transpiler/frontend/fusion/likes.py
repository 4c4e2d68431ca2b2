"""Functions that make an array like another, which in a fused function make one element."""

from __future__ import annotations

import functools

import numpy as np

from polykern.transpiler.frontend.builtins import number_methods
from polykern.transpiler.frontend.builtins.rule_table import Rule
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import NONE, Number, Static, Value, is_none


def rule_like(function: object) -> Rule | None:
    """NumPy's and polykern's are known by name, as the compiler imports nothing above it."""
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    rule = _RULES.get(getattr(function, "__name__", ""))
    if rule is None or package != "polykern":
        return rule if package == "numpy" else None

    @functools.wraps(rule)
    def narrowly(frame: Frame, /, *arguments: Value, **keywords: Value) -> Value:
        if any(map(_has_64_bits, (*arguments, *keywords.values()))):
            return rule(frame, *arguments, **keywords)
        named = {name: _narrowed(value) for name, value in keywords.items()}
        return rule(frame, *map(_narrowed, arguments), **named)

    return narrowly


def _has_64_bits(value: Value) -> bool:
    return isinstance(value, Number) and not value.weak and value.type.real.bits == 64


def _narrowed(value: Value) -> Value:
    """To polykern's own functions, Python's `float` means `float32` for narrower data."""
    held = value.value if isinstance(value, Static) else None
    return (
        Static(np.float32) if held is float else Static(np.complex64) if held is complex else value
    )


def _full_like(frame: Frame, a: Value, /, fill_value: Value, dtype: Value = NONE) -> Value:
    scalar = numbers.as_number(a, "an array like another").type
    if not is_none(dtype):
        scalar = number_methods.as_numpy_type(frame, dtype, "a new array")
    return numbers.typed(numbers.as_number(fill_value, "a new array"), scalar)


_RULES: dict[str, Rule] = {
    "asarray": lambda frame, a, /, dtype=NONE: _full_like(frame, a, a, dtype),
    "full_like": _full_like,
    "ones_like": lambda frame, a, /, dtype=NONE: _full_like(frame, a, frame.weak(1), dtype),
    "zeros_like": lambda frame, a, /, dtype=NONE: _full_like(frame, a, frame.weak(0), dtype),
}
