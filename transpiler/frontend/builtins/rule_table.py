"""The table of functions that the compiler knows, by the Python object that names each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from polykern.transpiler.frontend.core.values import Value

# Takes the frame, then the call's arguments as values, under the names that Python uses.
Rule = Callable[..., Value]
AnyRule = TypeVar("AnyRule", bound=Rule)

_RULES: dict[int, tuple[object, Rule]] = {}


def lowers(*functions: Any) -> Callable[[AnyRule], AnyRule]:
    def register(rule: AnyRule) -> AnyRule:
        _RULES.update({id(function): (function, rule) for function in functions})
        return rule

    return register


def rule_for(function: object) -> Rule | None:
    return _RULES[id(function)][1] if id(function) in _RULES else None
