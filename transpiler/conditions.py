"""What a compiled kernel assumes of its launch. Light to import.

The analysis of integers bounds each index by the launch's sizes, shapes and int arguments. What it
needs of those, such as `ndrange <= len(x)`, is a *condition*, which the host tests in place of
every work-item. A launch that fails some gets a specialisation in which they are *doubted*: its
kernel does without them, by testing an index, or by counting in 64 bits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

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
