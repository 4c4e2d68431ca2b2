"""Finds two accesses to one place, one of them a write, that nothing puts in order."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from polykern.runtime.devices.sim.happens_before import Board, Ordering
from polykern.runtime.devices.sim.knowledge import NOTHING
from polykern.runtime.devices.sim.lanes import Lanes, Values

Use = Literal["read", "write", "atomic read", "atomic write", "update"]  # the last is `+=`

_RIVALS: dict[Use, tuple[Use, ...]] = {
    "read": ("write", "atomic write", "update"),
    # And writes, unless of the same value.
    "write": ("read", "atomic read", "atomic write", "update"),
    "atomic read": ("write",),
    "atomic write": ("write", "read"),
    "update": ("write", "read"),
}


class Race(NamedTuple):
    position: int  # among the lanes that make the later access
    use: Use  # of the earlier one
    stamp: int


class History:
    """Of one use of each cell: the latest, and the latest by another work-item, subgroup and
    group than that one's. If any access is not ordered by barriers, then one of these is not."""

    def __init__(self, cells: int, ordering: Ordering) -> None:
        self._ordering = ordering
        self.latest = np.zeros(cells, np.int64)
        self._others: dict[int, Values] = {}  # by the shift that tells them apart

    def layers(self) -> list[Values]:
        return [self.latest, *self._others.values()]

    def add(self, cells: Values, stamps: Values) -> None:
        """Of the lanes that share a cell, the first and the last stand for all."""
        old = self.latest[cells]
        self.latest.put(cells[::-1], stamps[::-1])
        first = self.latest[cells]
        self._set_back(cells, old, first)
        if (first != stamps).any():
            self.latest.put(cells, stamps)
            self._set_back(cells, first, self.latest[cells])

    def _set_back(self, cells: Values, old: Values, new: Values) -> None:
        difference = self._ordering.number(old ^ new) * (old != NOTHING)
        for shift in self._ordering.levels:
            other = difference >> shift != 0
            if not other.any():
                return
            if shift not in self._others:
                self._others[shift] = np.zeros(len(self.latest), np.int64)
            self._others[shift][cells[other]] = old[other]


class Shadow:
    """The accesses to one memory, which is cut into cells that every access takes whole."""

    def __init__(self, cells: int, ordering: Ordering) -> None:
        self.internal = False  # a collective's scratch
        self.board: Board = {}
        self._ordering = ordering
        self._histories: dict[Use, History] = collections.defaultdict(
            lambda: History(cells, ordering)
        )
        self._overwritten = np.zeros(cells, np.int64)  # the last write of another value

    def access(
        self, use: Use, cells: Values, lanes: Lanes, stamps: Values, changes: Values | None
    ) -> Race | None:
        """`changes` tells which lanes of a write bring a new value."""
        for rival in _RIVALS[use]:
            if rival in self._histories:
                earlier = (layer[cells] for layer in self._histories[rival].layers())
                if race := self._first_race(rival, earlier, lanes):
                    return race
        history = self._histories[use]
        if changes is not None:
            differing = [layer[cells] * changes for layer in history.layers()]
            if race := self._first_race(use, [*differing, self._overwritten[cells]], lanes):
                return race
            replaced = differing[0] != NOTHING
            self._overwritten[cells[replaced]] = differing[0][replaced]
        history.add(cells, stamps)
        return None

    def _first_race(self, use: Use, earlier: Iterable[Values], lanes: Lanes) -> Race | None:
        for stamps in earlier:
            position = self._ordering.first_unordered(stamps, lanes, self.internal)
            if position is not None:
                return Race(position, use, int(stamps[position]))
        return None
