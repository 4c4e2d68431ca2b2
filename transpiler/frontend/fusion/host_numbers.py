"""Numbers that the host can compute at each call: a reduction's options, and a loop's bounds."""

from __future__ import annotations

from typing import Any

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.fusion.plans import Applied
from polykern.transpiler.frontend.fusion.terms import Items, Known, Term
from polykern.transpiler.frontend.structs import methods
from polykern.transpiler.source import syntax

_LONGEST_FOLLOWED = 8  # rounds of a constant range, which the survey follows one by one


def formula_of(term: Term) -> Any:
    """None if the host cannot compute it."""
    if not isinstance(term, Known):
        return None
    if term.varies:
        return term.formula or term.reference
    if type(term.value) in (bool, int, float):
        return term.value
    return term.reference or (term.value if isinstance(term.value, np.generic) else None)


def computed(formula: Any) -> Known:
    return Known(object(), varies=True, formula=formula)


def applied(operation: str, *terms: Term) -> Term:
    operands = tuple(map(formula_of, terms))
    return (
        None if any(each is None for each in operands) else computed(Applied(operation, operands))
    )


def operated(symbol: str, *terms: Term) -> Term:
    names = methods.UNARY if len(terms) == 1 else methods.BINARY | methods.COMPARISONS
    return applied(f"__{names[symbol]}__", *terms) if symbol in names else None


def called(function: Any, arguments: tuple[Term, ...]) -> Term:
    if any(function is each for each in (abs, int, len, max, min)):
        return applied(function.__name__, *arguments)
    is_cast = isinstance(function, type) and function in np.sctypeDict.values()
    return applied(np.dtype(function).name, *arguments) if is_cast else None


def range_items(bounds: tuple[Term, ...]) -> Items:
    given = tuple(map(formula_of, bounds))
    if None in given or not 1 <= len(given) <= 3:
        return Items((None,), counted=False)
    length: Any = Applied("len", (Applied("range", given),))
    if all(type(bound) is int for bound in given) and given[2:] != (0,):
        values = range(*given)
        if not values[_LONGEST_FOLLOWED:]:
            return Items(tuple(map(Known, values)))
    start = computed(Applied("int", given[:1] if len(given) > 1 else (0,)))
    return Items((None,), counted=False, length=length, first=start)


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
    is_text = not term.varies and isinstance(term.value, str | None)
    return term.value if is_text else formula_of(term)
