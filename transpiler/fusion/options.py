"""A reduction's options, in a form that the host can evaluate at each call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polykern.transpiler import syntax
from polykern.transpiler.errors import CompileError
from polykern.transpiler.fusion.plans import Applied
from polykern.transpiler.fusion.terms import Items, Known, Term


def option(call: syntax.Call, name: str, term: Term) -> Any:
    if isinstance(term, Items) and term.counted:
        return tuple(option(call, name, item) for item in term.items)
    if not isinstance(term, Known):
        instead = "define it outside the fused function" if name == "op" else "write it out"
        raise CompileError(
            f"a fused function cannot compute the `{name}` of a reduction",
            call.span,
            f"{instead}, or pass it as an argument",
        )
    is_literal = not term.varies and isinstance(term.value, bool | int | float | str | None)
    return term.value if is_literal else term.reference


def first_value(
    call: syntax.Call, name: str, node: syntax.Expr, read: Callable[[syntax.Expr], Term]
) -> Any:
    """An option that may also be negated or cast, such as `-np.inf` or `np.int64(0)`."""
    match node:
        case syntax.Unary("-", operand):
            return Applied("-", first_value(call, name, operand, read))
        case syntax.Call(function=function, arguments=[operand]):
            cast = callee.value if isinstance(callee := read(function), Known) else None
            if isinstance(cast, type) and issubclass(cast, np.number):
                return Applied(np.dtype(cast).name, first_value(call, name, operand, read))
    return option(call, name, read(node))
