"""What a compiled kernel assumes of its launch. Light to import.

The analysis of integers bounds each index by the launch's sizes, shapes and int arguments. What it
needs of those, such as `ndrange <= len(x)`, is a *condition*, which the host tests in place of
every work-item. A launch that fails some gets a specialisation in which they are *doubted*: its
kernel does without them, by testing an index, or by counting in 64 bits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from polykern.transpiler.specialisation import Reference


class Given(NamedTuple):
    """An integer of the launch. The grid's have no `reference`, and strides count elements.

    The `global_size` of a kernel that uses its group is never given: only its `num_groups` is.
    """

    part: Literal["value", "shape", "stride", "global_size", "num_groups"]
    reference: Reference | None = None
    axis: int = 0


class Applied(NamedTuple):
    """Exact arithmetic, as Python's. `floor_div` and `shl` have two operands, and the rest more."""

    name: Literal["add", "mul", "min", "max", "floor_div", "shl"]
    operands: tuple[Term, ...]


Term = int | Given | Applied
# It holds if its value is at least 0. It is always safe to say that one fails, as a launch does
# where a divisor is zero, a shift is negative, or a part of it overflows 64 bits.
Condition = Term


def _shift_left(number: int, count: int) -> int:
    if count > 63:  # before Python fills the memory with its zeros
        raise OverflowError
    return number << count


# Each takes two operands, and more are taken from the left. launcher.c has them in this order.
OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "min": min,
    "max": max,
    "floor_div": operator.floordiv,
    "shl": _shift_left,
}


def fits(number: int) -> bool:
    return -(1 << 63) <= number < 1 << 63


def evaluate(term: Term, value_of: Callable[[Any], int]) -> int:
    """Raises `ArithmeticError` or `ValueError` where 64-bit arithmetic would have no answer."""
    if not isinstance(term, Applied):
        return _fitting(term if isinstance(term, int) else value_of(term))
    result, *others = [evaluate(operand, value_of) for operand in term.operands]
    for other in others:
        result = _fitting(OPERATIONS[term.name](result, other))
    return result


def _fitting(number: int) -> int:
    if not fits(number):
        raise OverflowError
    return number


def holds(condition: Condition, value_of: Callable[[Any], int]) -> bool:
    try:
        return evaluate(condition, value_of) >= 0
    except (ArithmeticError, ValueError):
        return False


def substituted(term: Term, replacement: Callable[[Any], Any]) -> Term:
    """With another term, or something else that stands for a number, in place of each `Given`."""
    if isinstance(term, Applied):
        return Applied(term.name, tuple(substituted(each, replacement) for each in term.operands))
    return term if isinstance(term, int) else replacement(term)


def between(given: Given, least: int, most: int) -> tuple[Condition, ...]:
    """Of a length, which is never negative."""
    at_most = Applied("add", (Applied("mul", (-1, given)), most))
    return (Applied("add", (given, -least)), at_most) if least else (at_most,)


def fixed_lengths(conditions: Collection[Condition]) -> dict[Given, int]:
    """The lengths that `between` has left only one value."""
    found = {}
    for condition in conditions:
        match condition:
            case Applied("add", (Applied("mul", (-1, Given("shape") as given)), int() as length)):
                if all(each in conditions for each in between(given, length, length)):
                    found[given] = length
    return found


def other_than(fixed: Mapping[Given, int], conditions: Iterable[Condition]) -> list[Condition]:
    """Less those that fix these lengths."""
    fixing = {each for given, length in fixed.items() for each in between(given, length, length)}
    return [each for each in conditions if each not in fixing]


def in_order(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Each once, and the same way in every process, since they are part of a key on disk."""
    return tuple(sorted(set(conditions), key=repr))
