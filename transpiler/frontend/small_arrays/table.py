"""The rules for NumPy's functions of arrays, apart from those of numbers so that they load late."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import AnyRule, Rule
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number, Static, Tuple, Value, describe
from polykern.transpiler.frontend.rows import lengths

FUNCTIONS: dict[object, Rule] = {}
METHODS: dict[str, Rule] = {}  # each takes its array first


def lowers(*functions: Any, method: str | None = None) -> Callable[[AnyRule], AnyRule]:
    def register(rule: AnyRule) -> AnyRule:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        if method:
            METHODS[method] = rule
        return rule

    return register


def in_python(frame: Frame, value: Value, user: str) -> Any:
    """A shape, an axis or a like argument, for NumPy itself to take while compiling."""
    match value:
        case Number(value=None, type=type) if type.is_integer:
            return lengths.constant(frame, user, value)[0]
        case Number(value=known) if known is not None:
            return known
        case Tuple(items):
            return tuple(in_python(frame, item, user) for item in items)
        case Static(None | str() as held):
            return held
    raise CompileError(
        f"{user} needs a constant here, not {describe(value)}",
        hint="use a literal, a module-level number, or a parameter annotated pk.constexpr",
    )


def by_numpy(user: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Its errors are the user's."""
    try:
        return function(*arguments, **keywords)
    except (ValueError, TypeError, IndexError, ZeroDivisionError, OverflowError) as error:
        raise CompileError(f"{user}: {error}", hint="NumPy refuses this too") from None
