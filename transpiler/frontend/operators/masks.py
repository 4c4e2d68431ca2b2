"""`a[mask]`, where the mask varies. It has no shape that a kernel could hold, so it is a value only
where the syntax shows that it is reduced at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern.transpiler.frontend.core.values import Method, Static, Value

METHODS = ("sum", "prod", "mean", "var", "std", "min", "max", "any", "all")
_OF_NUMPY: dict[Any, str] = {
    **{getattr(np, name): name for name in (*METHODS, "size")},
    np.amin: "min",
    np.amax: "max",
}
_OF_PYTHON: dict[Any, str] = {len: "size", **{f: f.__name__ for f in (sum, min, max, any, all)}}


def masked(array: Value, mask: Value) -> Value:
    return Method("masked", (array, mask))


def parts(value: Value) -> tuple[Value, ...]:
    """The array and its mask, or nothing for any other value."""
    return value.items if isinstance(value, Method) and value.name == "masked" else ()


def method_for(callee: Value, has_keywords: bool) -> str | None:
    """The attribute that does what this function does. Python's keywords are not NumPy's."""
    known = _OF_NUMPY if has_keywords else _OF_NUMPY | _OF_PYTHON
    function = callee.value if isinstance(callee, Static) else None
    return next((name for each, name in known.items() if each is function), None)
