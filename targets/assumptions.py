"""A kernel's conditions as a person would write them in Python: `0 <= offset < 2**31`."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from polykern.transpiler import formulas
from polykern.transpiler.conditions import (
    Applied,
    Condition,
    Given,
    Term,
    fixed_lengths,
    other_than,
)
from polykern.transpiler.formulas import Computed
from polykern.transpiler.specialisation import Reference

_LARGE = 1 << 16  # from here on, a number is written by the nearest power of two


class _Comparison(NamedTuple):
    left: str
    symbol: str  # `<` or `<=`
    right: str


def spelled(conditions: Sequence[Condition], rank: int, matrices: Collection[Any]) -> list[str]:
    """The two bounds of one value are joined. `matrices` names arrays that have several axes."""
    givens = [part for each in conditions for part in formulas.parts(each)]
    several_axes = {*matrices, *(g.reference for g in givens if isinstance(g, Given) and g.axis)}
    leaf = functools.partial(_leaf, rank=rank, matrices=several_axes)
    lower: dict[str, _Comparison] = {}
    others = []
    fixed = fixed_lengths(conditions)
    for condition in other_than(fixed, conditions):
        comparison, is_lower_bound = _compared(condition, leaf)
        if is_lower_bound and comparison.right not in lower:
            lower[comparison.right] = comparison
        else:
            others.append(comparison)
    texts = [f"{leaf(given)} == {length}" for given, length in fixed.items()]
    for left, symbol, right in others:
        if symbol == "<=" and (right, symbol, left) in others:
            texts += [f"{left} == {right}"] * (left < right)
            continue
        below = lower.pop(left, None)
        texts.append(" ".join([*(below[:2] if below else ()), left, symbol, right]))
    return texts + [
        f"{right} {symbol.replace('<', '>')} {left}" for left, symbol, right in lower.values()
    ]


def sides(condition: Condition) -> tuple[formulas.Term, formulas.Term]:
    """Two sums, of which the first must not be the greater."""
    added, taken, constant = _split(condition)
    return _sum(taken, [], max(-constant, 0)), _sum(added, [], max(constant, 0))


def _compared(condition: Condition, leaf: Any) -> tuple[_Comparison, bool]:
    """And whether its left side is only a number."""

    def text(term: formulas.Term) -> str:
        return formulas.text(term, formulas.PYTHON_FORMS, leaf)

    added, taken, constant = _split(condition)
    if not taken:
        symbol, number = _limit(constant)
        return _Comparison(_number(-number), symbol, text(_sum(added, []))), True
    if not added or constant >= _LARGE:
        symbol, number = _limit(constant)
        return _Comparison(text(_sum(taken, added)), symbol, _number(number)), False
    if constant == -1:
        return _Comparison(text(_sum(taken, [])), "<", text(_sum(added, []))), False
    lesser, greater = map(text, sides(condition))
    return _Comparison(lesser, "<=", greater), False


def _limit(most: int) -> tuple[str, int]:
    """`<= most`, or the same with `<` if that has the rounder number."""
    return ("<", most + 1) if most >= _LARGE - 1 and most % 2 == 1 else ("<=", most)


def _split(term: Term) -> tuple[list[Term], list[Term], int]:
    """What a sum adds, what it takes away, and its constant."""
    match term:
        case int():
            return [], [], term
        case Applied("add", operands):
            parts = list(map(_split, operands))
            added = [each for some, _, _ in parts for each in some]
            taken = [each for _, some, _ in parts for each in some]
            return added, taken, sum(constant for *_, constant in parts)
        case Applied("mul", operands):
            factor, rest = 1, []
            for operand in operands:
                if isinstance(operand, int):
                    factor *= operand
                else:
                    rest.append(operand)
            if not rest:
                return [], [], factor
            if factor == -1 and len(rest) == 1:
                added, taken, constant = _split(rest[0])
                return taken, added, -constant
            product = Applied("mul", (*[abs(factor)] * (abs(factor) != 1), *rest))
            return ([], [product], 0) if factor < 0 else ([product], [], 0)
    return [term], [], 0


def _sum(added: list[Term], taken: list[Term], constant: int = 0) -> Any:
    steps = [*(("add", _formula(t)) for t in added), *(("sub", _formula(t)) for t in taken)]
    if constant or not steps:
        steps.insert(len(steps) if added else 0, ("add" if constant >= 0 else "sub", abs(constant)))
    (name, total), *rest = steps
    total = total if name == "add" else Computed("neg", (total,))
    for name, operand in rest:
        total = Computed(name, (total, operand))
    return total


def _formula(term: Term) -> Any:
    if not isinstance(term, Applied):
        return term
    if term.name == "add" or (term.name == "mul" and -1 in term.operands):
        return _sum(*_split(term))
    operands = tuple(map(_formula, term.operands))
    if term.name in ("min", "max"):
        return Computed(term.name, operands)
    return functools.reduce(lambda a, b: Computed(term.name, (a, b)), operands)


def _leaf(term: Any, rank: int, matrices: Collection[Reference | None]) -> str:
    match term:
        case Given("shape", array) if array not in matrices:
            return f"len({array})"
        case Given("stride", array, axis):
            return f"({array}.strides[{axis}] // {array}.itemsize)"
    return formulas.in_python(term, rank)


def _number(number: int) -> str:
    power = max(abs(number) * 3 // 2, 1).bit_length() - 1
    nearest = (1 << power) * (1 if number > 0 else -1)
    rest = number - nearest
    if abs(number) < _LARGE or abs(rest) * 1024 > abs(nearest):
        return str(number)
    written = f"{'-' * (number < 0)}2**{power}"
    return f"{written} {'+' if rest > 0 else '-'} {abs(rest)}" if rest else written
