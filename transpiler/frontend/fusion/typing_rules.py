"""Where the types in fused code are NumPy's, and not a kernel's. The front end calls these."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.builtins.rule_table import Rule, rule_for
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Number,
    Strength,
    Tuple,
    Value,
    leaves,
    map_leaves,
)
from polykern.transpiler.frontend.fusion import bools
from polykern.transpiler.ir.types import Scalar

_TOTALS: dict[object, tuple[str, int]] = {sum: ("add", 0), math.prod: ("mul", 1)}


class TwoDtypesError(CompileError):
    """An array's dtype would depend on the path that is taken at run time."""


def gives_python_numbers(function: Any) -> bool:
    is_builtin = any(function is each for each in (int, float, complex, round))
    return is_builtin or getattr(function, "__module__", None) in ("math", "cmath")


def operate(frame: Frame, name: str, *operands: Number) -> Value:
    """Applies the operator whose method is `__name__`."""
    function = getattr(operator, f"__{name}__")
    return adapted(function, _rule(function))(frame, *operands)


def adapted(function: Any, rule: Rule) -> Rule:
    """The rule for a function that fused code calls."""

    @functools.wraps(rule)
    def as_in_numpy(frame: Frame, /, *arguments: Value, **keywords: Value) -> Value:
        given = [_as(Strength.WEAK, value, Strength.INDEX) for value in arguments]
        if function in _TOTALS and isinstance(given[0], Tuple):
            name, neutral = _TOTALS[function]
            start = [*given[1:], *keywords.values(), frame.weak(neutral)][0]
            return _folded(frame, name, (start, *given[0].items))
        if frame.call.span not in frame.program.fused:
            result = rule(frame, *given, **keywords)
            is_python = gives_python_numbers(function)
            return (
                _as(Strength.WEAK, result, Strength.TYPED, Strength.WIDENED)
                if is_python
                else result
            )
        operands = [value for value in given if isinstance(value, Number)]
        # A weak bool may be an array too: the compiler decides `byte < 256`.
        if all(number.weak and number.type is not Scalar.BOOL for number in operands):
            return rule(frame, *given, **keywords)
        has_rule = bools.is_shift(function) or any(n.type is Scalar.BOOL for n in operands)
        if len(operands) == len(given) and has_rule:
            result = _on_bools(frame, function, operands, keywords)
        else:
            result = rule(frame, *given, **keywords)
        return _as(Strength.TYPED, result, Strength.WEAK, Strength.WIDENED)  # as every array is

    return as_in_numpy


def _rule(function: object) -> Rule:
    rule = rule_for(function)
    assert rule
    return rule


def _as(strength: Strength, value: Value, *instead_of: Strength) -> Value:
    def changed(leaf: Any) -> Value:
        if not (isinstance(leaf, Number) and leaf.strength in instead_of):
            return leaf  # type: ignore[no-any-return]
        if strength is Strength.TYPED:
            return numbers.typed(leaf, leaf.type)
        return replace(leaf, strength=strength)

    return map_leaves(value, changed) if isinstance(value, Number | Tuple) else value


def _folded(frame: Frame, name: str, values: Sequence[Value]) -> Number:
    """A kernel's `sum` and `math.prod` widen small integers, which Python's do not."""
    first, *rest = (numbers.as_number(value, "a sum or a product") for value in values)

    def link(operand: Number, total: Number) -> Number:
        is_neutral = total is first and first.weak and first.value == int(name == "mul")
        if is_neutral and first.type.is_integer and operand.type is not Scalar.BOOL:
            return operand
        return numbers.as_number(operate(frame, name, total, operand), "a sum or a product")

    return frame.chain(first, (functools.partial(link, operand) for operand in rest))


def _on_bools(
    frame: Frame, function: Any, operands: list[Number], keywords: dict[str, Value]
) -> Value:
    dtypes = [int if n.weak and n.type.is_integer else n.type.dtype for n in operands]
    function, dtype = bools.adapted(function, dtypes)
    if dtype is not None:
        operands = [numbers.convert(number, Scalar(dtype.name)) for number in operands]
    return _rule(function)(frame, *operands, **keywords)


def in_own_type(new: Value, old: Value, name: str) -> Value:
    """An array that is changed in place keeps its dtype, by NumPy's `same_kind` rule."""
    if not (isinstance(new, Number) and isinstance(old, Number)) or old.weak:
        return new
    source, target = (np.dtype(np.float16) if n.type.is_half else n.type.dtype for n in (new, old))
    if not np.can_cast(source, target, "same_kind"):
        raise CompileError(
            f"`{name}` is an array of {old.type}, so it cannot take a {new.type} result in place",
            hint=f"write the operation out, `{name} = {name} ...`, or convert with `.astype`",
        )
    return numbers.convert(new, old.type)


def check_paths(frame: Frame) -> None:
    """Checks the variables and the results of a function whose types have settled."""
    for web in frame.variables.storage:
        assigned = sorted(web.assigned.values(), key=lambda entry: entry[1].line)
        if len(assigned) > 1:
            name = f"`{web.members[0].name}`"
            check_alike(frame, [kind for kind, _ in assigned], name, assigned[-1][1])
    if frame.returns:
        check_alike(frame, [r[0] for r in frame.returns], "the result", frame.returns[-1][1])


def check_alike(
    frame: Frame, values: Sequence[Value], name: str = "this", span: Span | None = None
) -> None:
    """A kernel would give values that meet one type, where NumPy keeps that of the one chosen."""
    for parts in zip(*map(leaves, values), strict=False):
        found = [part for part in parts if isinstance(part, Number)]
        typed = [number for number in found if number.typed]
        common = numbers.promote(frame.widths, *found).type if typed else None
        for number in typed:
            if number.type is not common:
                raise TwoDtypesError(
                    f"{name} is {number.type} or {common}, and a fused function cannot let a "
                    "number choose between dtypes",
                    span,
                    "convert both to one dtype with `.astype`, or choose by a bool argument",
                )
