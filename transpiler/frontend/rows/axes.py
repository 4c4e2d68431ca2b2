"""What a kernel is specialised on, of the lengths of its arrays and slices.

A length is an argument like any other, until lowering asks for its value. Then the kernel is
lowered again with a constant in its place, and the manifest says so.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import starmap
from typing import NamedTuple

from polykern.transpiler.conditions import Condition, Given, between
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.specialisation import LONGEST_AXIS, Capture, Lengths, Reference, Step

_LEAST_ROOM = 32


class Window(NamedTuple):
    """A slice such as `i : i + 3`, whose length is a constant unless an end of its axis cuts it."""

    site: Hashable
    length: ir.Expr
    width: int  # the distance between its bounds


class Site(NamedTuple):
    """Where loops store an array."""

    statement: Span
    operation: Span
    varies: tuple[bool, ...]  # whether the right side does, along each loop


class Order(NamedTuple):
    """How the loops that store an array keep from overwriting what they are yet to read."""

    backwards: tuple[bool, ...] = ()  # of each loop
    is_mirrored: bool = False  # its one loop takes both ends at once
    room: tuple[int, ...] = ()  # the shape of a private array that takes the right side first


class Axes:
    """It lasts through the attempts at one kernel. `short` is as in a `Specialisation`."""

    def __init__(self, short: int) -> None:
        self._short = short
        self._launched: dict[Given, int] = {}  # the lengths in this launch
        self._assumed: dict[Given, tuple[int, int]] = {}  # the least and the most, for correctness
        self._passed_over: dict[Given, int] = {}  # up to this length, another variant is better
        self._sides: dict[Given, tuple[int, int]] = {}  # of a limit, which other code is for
        self._wanted: list[Given | Window] = []  # as constants, from the next attempt on
        self.by_var: dict[ir.Expr, Given] = {}  # the placeholders of the lengths that vary
        self.windows: dict[int, Window] = {}  # by the id of each one's length
        self.has_short = False  # some are fixed only because they are short
        self.has_operands = False  # whole arrays are operated on or stored
        self.are_merged = False  # as by `ravel`, in some view
        self.uncut: set[Hashable] = set()  # the sites of those that must lie within their axes
        self.stores: dict[ir.Var, Site] = {}  # by their outermost counters
        self.orders: dict[Site, Order] = {}  # where going forwards will not do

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

    def fix(self, length: Given | Window) -> None:
        self._wanted.append(length)

    def fix_if_short(self, axis: Given, longest: int) -> None:
        longest = min(longest, self._short)
        if 0 < self._launched.get(axis, 0) <= longest:
            self.fix(axis)
            self.has_short = True
        elif longest and self.is_known(axis):
            self._passed_over[axis] = max(longest, self._passed_over.get(axis, 0))

    @property
    def allows_short(self) -> bool:
        return self._short > 0

    def range_if_short(self, axis: Given, longest: int) -> tuple[int, int]:
        """Only its own length, or else all that are too long."""
        length, longest = self._launched[axis], min(longest, self._short)
        return (length, length) if length <= longest else (longest + 1, LONGEST_AXIS)

    def exceeds(self, axis: Given, limit: int) -> bool:
        """A launch where the answer differs gets another variant."""
        is_over = self._launched.get(axis, LONGEST_AXIS) > limit
        if self.is_known(axis):
            self._sides[axis] = (limit + 1, LONGEST_AXIS) if is_over else (0, limit)
        return is_over

    def room_for(self, axis: Given, most: int) -> int | None:
        """A bound on its length, if it has one up to `most`. Powers of two keep variants few."""
        if (length := self.length(axis)) is not None:
            return length if length <= most else None
        room = max(1 << (self._launched.get(axis, most + 1) - 1).bit_length(), _LEAST_ROOM)
        if room > most:
            return None
        self._assumed[axis] = 0, room
        return room

    def grant(self) -> bool:
        """Ends an attempt, and tells whether it calls for another."""
        wanted, self._wanted = self._wanted, []
        for each in wanted:
            if isinstance(each, Window):
                self.uncut.add(each.site)
            else:
                self._assumed[each] = (self._launched[each],) * 2
        return bool(wanted)

    def captures(self) -> Iterator[Capture]:
        ranges = {
            axis: (longest + 1, LONGEST_AXIS) if self._launched[axis] else (0, 0)
            for axis, longest in self._passed_over.items()
            if self.length(axis) is None
        }
        sides = [(axis, bounds) for axis, bounds in self._sides.items() if not self.length(axis)]
        assumed = [(axis, bounds) for axis, bounds in self._assumed.items() if self.is_known(axis)]
        return starmap(capture_of, sorted([*ranges.items(), *sides, *assumed], key=repr))

    def conditions(self) -> tuple[Condition, ...]:
        """For those who have no manifest, as a user of the emitted text. The code for an axis that
        exceeds a limit suits any length."""
        ranges = {axis: bounds for axis, bounds in self._sides.items() if not bounds[0]}
        for axis, (least, most) in self._assumed.items():
            ranges[axis] = least, most if least else min(most, ranges.get(axis, (0, most))[1])
        return tuple(c for axis, bounds in ranges.items() for c in between(axis, *bounds))


def capture_of(axis: Given, bounds: tuple[int, int]) -> Capture:
    """Tells the manifest the least and the most that a length may be."""
    assert axis.reference
    return Capture(axis.reference.then(Step("length", (axis.axis, *bounds))), True, hidden=False)
