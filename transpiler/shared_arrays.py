"""Shared arrays whose shapes the launch decides. Light to import.

The front end gives such an array to the kernel as a pointer, and makes formulas of its shape
(`frontend.doubles`). The last pass turns the pointer into a flat buffer, and its parameter into
that buffer's length. So a launch passes only a number, of which a driver makes the memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from polykern.transpiler.conditions import Applied, Condition, Given, Term
from polykern.transpiler.specialisation import Reference

GRANULE = 16  # bytes. Some devices take only multiples of it, and it aligns every type.


class SharedArray(NamedTuple):
    name: str
    length: Reference  # of the formula for its number of elements
    itemsize: int
    # There are several where the copies of an unrolled loop take turns with one array.
    shapes: tuple[tuple[int | Given, ...], ...]


def room(size: int) -> int:
    """The bytes that an array of this many takes in a launch. No vendor takes an empty one."""
    return max(size + -size % GRANULE, GRANULE)


def total(arrays: Sequence[SharedArray], rounded: bool = True) -> Term:
    """Their bytes, as a term. If `rounded`, each takes its `room`."""

    def taken(array: SharedArray) -> Term:
        size = _of("max", [_of("mul", [*shape, array.itemsize]) for shape in array.shapes])
        if not rounded:
            return size
        granules = Applied("floor_div", (Applied("add", (size, GRANULE - 1)), GRANULE))
        return Applied("mul", (Applied("max", (granules, 1)), GRANULE))

    return _of("add", list(map(taken, arrays)))


def requirements(
    arrays: Sequence[SharedArray], available: int, rounded: bool = True
) -> tuple[Condition, ...]:
    """No length is negative, and they all fit in so many bytes."""
    if not arrays:
        return ()
    lengths = (length for array in arrays for shape in array.shapes for length in shape)
    fits = Applied("add", (Applied("mul", (-1, total(arrays, rounded))), available))
    return (*(length for length in lengths if isinstance(length, Given)), fits)


def _of(name: Literal["add", "mul", "max"], operands: Sequence[Term]) -> Term:
    return Applied(name, tuple(operands)) if len(operands) > 1 else operands[0]
