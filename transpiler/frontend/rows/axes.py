"""Which axes of its arrays a kernel is specialised on.

A length is an argument like any other, until lowering asks for its value. Then the kernel is
lowered again with a constant in its place, and the manifest says so.
"""

from __future__ import annotations

from collections.abc import Iterator

from polykern.transpiler.conditions import Condition, Given, between
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.specialisation import LONGEST_AXIS, Capture, Lengths, Reference, Step


class Axes:
    """It lasts through the attempts at one kernel. `short` is as in a `Specialisation`."""

    def __init__(self, short: int) -> None:
        self._short = short
        self._wanted: list[Given] = []  # as constants, from the next attempt on
        self.by_var: dict[ir.Expr, Given] = {}  # the placeholders of those that vary
        self._launched: dict[Given, int] = {}  # their lengths in this launch
        self._assumed: dict[Given, tuple[int, int]] = {}  # the least and the most, for correctness
        self._passed_over: set[Given] = set()  # another variant suits a launch where one is short

    def lengths(self, array: Reference, shape: Lengths, declared: Lengths) -> Lengths:
        """The constants among an array's lengths. Those that its type declares always are."""
        axes = [Given("shape", array, axis) for axis in range(len(shape))]
        self._launched |= {axis: n for axis, n in zip(axes, shape, strict=True) if n is not None}
        for axis, length in zip(axes, declared, strict=False):
            if length:
                self._assumed[axis] = length, length
        return tuple(map(self.length, axes))

    def length(self, axis: Given) -> int | None:
        least, most = self._assumed.get(axis, (0, LONGEST_AXIS))
        return least if least == most else None

    def is_known(self, axis: Given) -> bool:
        """It is not, where a type stands for the array."""
        return axis in self._launched

    def fix(self, axis: Given) -> None:
        self._wanted.append(axis)

    def grant(self) -> bool:
        """Ends an attempt, and tells whether it calls for another."""
        wanted, self._wanted = self._wanted, []
        self._assumed |= {axis: (self._launched[axis],) * 2 for axis in wanted}
        return bool(wanted)

    def fix_if_short(self, axis: Given) -> None:
        if 0 < self._launched.get(axis, 0) <= self._short:
            self.fix(axis)
        elif self._short and self.is_known(axis):
            self._passed_over.add(axis)

    def captures(self) -> Iterator[Capture]:
        ranges = {
            axis: (self._short + 1, LONGEST_AXIS) if self._launched[axis] else (0, 0)
            for axis in self._passed_over
        }
        ranges |= {axis: bounds for axis, bounds in self._assumed.items() if self.is_known(axis)}
        for (_, array, axis), bounds in sorted(ranges.items(), key=repr):
            assert array
            yield Capture(array.then(Step("length", (axis, *bounds))), True, hidden=False)

    def conditions(self) -> tuple[Condition, ...]:
        """For those who have no manifest, as a user of the emitted text."""
        return tuple(c for axis, bounds in self._assumed.items() for c in between(axis, *bounds))
