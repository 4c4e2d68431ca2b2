"""Registering the functions that take only numbers, each with a rule for real or complex ones."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import AnyRule, Rule, lowers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number, Value

_ON_NUMBERS: set[int] = set()
_ON_COMPLEX: dict[int, Rule] = {}


def takes_numbers(function: object) -> bool:
    """Whether every argument must be a number, which the caller checks."""
    return id(function) in _ON_NUMBERS


def real(*functions: Any) -> Callable[[AnyRule], AnyRule]:
    """A rule for real numbers. Complex ones are refused, unless `on_complex` gives theirs."""

    def register(rule: AnyRule) -> AnyRule:
        for function in functions:
            _ON_NUMBERS.add(id(function))
            lowers(function)(_dispatching(function, rule))
        return rule

    return register


def on_complex(*functions: Any) -> Callable[[AnyRule], AnyRule]:
    """The rule where some argument is complex. It takes the same arguments as the real one."""

    def register(rule: AnyRule) -> AnyRule:
        _ON_COMPLEX.update(dict.fromkeys(map(id, functions), rule))
        return rule

    return register


def numeric(*functions: Any) -> Callable[[AnyRule], AnyRule]:
    """One rule for real and complex numbers."""
    return lambda rule: on_complex(*functions)(real(*functions)(rule))


def applying(arity: int, rule: Rule, first: Any) -> Rule:
    """`rule(frame, first, *operands)`, with a signature that checks their count."""
    signatures: dict[int, Rule] = {
        1: lambda frame, x, /: rule(frame, first, x),
        2: lambda frame, x, y, /: rule(frame, first, x, y),
        3: lambda frame, x, y, z, /: rule(frame, first, x, y, z),
    }
    return signatures[arity]


def _dispatching(function: Any, rule: Rule) -> Rule:
    @functools.wraps(rule)
    def dispatch(frame: Frame, /, *arguments: Number, **keywords: Number) -> Value:
        if not any(number.type.is_complex for number in (*arguments, *keywords.values())):
            return rule(frame, *arguments, **keywords)
        if id(function) not in _ON_COMPLEX:
            hint = "pass z.real, z.imag or abs(z)"
            if getattr(function, "__module__", None) == "math":
                hint += ", or use the function of NumPy or cmath"
            raise CompileError(f"{function.__name__}() does not work on complex numbers", hint=hint)
        return _ON_COMPLEX[id(function)](frame, *arguments, **keywords)

    return dispatch
