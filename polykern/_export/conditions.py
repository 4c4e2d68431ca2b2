"""The conditions of a launch, in the C of a launcher."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from polykern.targets import assumptions
from polykern.transpiler import conditions, formulas
from polykern.transpiler.conditions import Applied, Condition, Given, Term

EXACTLY = "polykern_exactly"  # launcher.jinja defines it
_SYMBOLS = {"add": "+", "mul": "*", "min": "m", "max": "M", "floor_div": "/", "shl": "<"}


class Number(NamedTuple):
    """An `int64_t` of the launcher, and the limits that have been tested."""

    text: str
    lowest: int
    highest: int


def failure(condition: Condition, numbers: Mapping[Given, Number]) -> str | None:
    """What is true if it fails; None if it cannot."""
    names = {part.name for part in formulas.parts(condition) if isinstance(part, Applied)}
    if not names <= {"add", "mul"} or _magnitude(condition, numbers) >= 1 << 63:
        return f"{_exactly(condition, numbers)} < 0"
    if _limits(condition, numbers)[0] >= 0:
        return None

    def text(term: Any) -> str:
        return formulas.text(
            term, formulas.COMMON_FORMS, lambda x: numbers[x].text if x in numbers else str(x)
        )

    lesser, greater = assumptions.sides(condition)
    if isinstance(lesser, int):
        return f"{text(greater)} < {lesser}"
    return f"{text(lesser)} > {text(greater)}"


def _limits(term: Term, numbers: Mapping[Given, Number]) -> tuple[int, int]:
    """Of a polynomial."""
    if isinstance(term, Applied):
        operation = conditions.OPERATIONS[term.name]
        ends, *others = [_limits(operand, numbers) for operand in term.operands]
        for other in others:
            corners = [operation(a, b) for a in ends for b in other]
            ends = min(corners), max(corners)
        return ends
    return (term, term) if isinstance(term, int) else numbers[term][1:]


def _magnitude(term: Term, numbers: Mapping[Given, Number]) -> int:
    """The most that any part of a polynomial can be, in whatever order it is worked out."""
    if isinstance(term, Applied):
        parts = (_magnitude(operand, numbers) for operand in term.operands)
        return functools.reduce(conditions.OPERATIONS[term.name], parts)
    return max(1, *map(abs, _limits(term, numbers)))


def _exactly(term: Term, numbers: Mapping[Given, Number]) -> str:
    if isinstance(term, Applied):
        form = f"{EXACTLY}({{}}, '{_SYMBOLS[term.name]}', {{}})"
        return functools.reduce(form.format, (_exactly(each, numbers) for each in term.operands))
    if isinstance(term, int):
        return str(term) if abs(term) < 1 << 63 else "INT64_MIN"
    return numbers[term].text
