"""Which earlier accesses are sure to have happened, in every order that a GPU may choose.

An access is remembered as a stamp: the time, and the number of its work-item. Barriers order a
whole group or subgroup up to a time. Fences and atomics pass on such facts between any work-items.
"""

from __future__ import annotations

import functools

import numpy as np

from polykern.runtime.devices.sim.items import Items
from polykern.runtime.devices.sim.knowledge import NOTHING, Fact, Knowledge
from polykern.runtime.devices.sim.lanes import Lanes, Values, starts
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import nodes as ir

Board = dict[int, int]  # the knowledge that atomics have left at each address of one memory


class Ordering:
    def __init__(self, items: Items) -> None:
        self.items = items
        self._number_bits = items.end.bit_length()
        self._number_mask = (1 << self._number_bits) - 1
        self._spans: list[Span | None] = [None, None]  # by time, in which 0 is never
        self._shifts = {"subgroup": items.subgroup_shift, "group": items.group_shift}
        self.levels = sorted({0, *self._shifts.values()})
        self._knowledge = Knowledge()

    def begin(self, numbers: Values) -> None:
        """Starts on a batch of work-items."""
        self.numbers = numbers
        # The time of the last barrier, for the user's memory and for the collectives' own.
        self._barriers = {
            (scope, internal): np.zeros_like(numbers)
            for scope in self._shifts
            for internal in (False, True)
        }
        # What has happened; what a fence has let atomics publish; what the next fence learns.
        self._known, self._released, self._seen = np.zeros((3, len(numbers)), np.int64)
        # A fence that is not yet in `_released`: its time, and that of each barrier before it.
        self._fences = np.zeros((len(numbers), 1 + len(self._shifts)), np.int64)

    def stamp(self, lanes: Lanes, span: Span) -> Values:
        self._spans.append(span)
        return self.numbers[lanes] | self._now << self._number_bits

    def number(self, stamps: Values) -> Values:
        return stamps & self._number_mask

    def origin(self, stamp: int) -> tuple[int, Span]:
        span = self._spans[stamp >> self._number_bits]
        assert span
        return stamp & self._number_mask, span

    def first_unordered(self, stamps: Values, lanes: Lanes, internal: bool) -> int | None:
        """The first position where the stamp's access might come after what the lane does now."""
        difference = self.number(stamps) ^ self.numbers[lanes]
        positions = np.flatnonzero((difference != 0) & (stamps != NOTHING))
        for scope in ("group", "subgroup"):
            if len(positions):
                barrier = self._barriers[scope, internal][lanes[positions]]
                later = stamps[positions] >> self._number_bits > barrier
                positions = positions[later | (difference[positions] >> self._shifts[scope] != 0)]
        return next((int(k) for k in positions if not self._knows(lanes[k], int(stamps[k]))), None)

    def barrier(self, scope: ir.Scope, lanes: Lanes, internal: bool) -> None:
        self._barriers[scope, True][lanes] = self._now
        if internal:
            return
        self._barriers[scope, False][lanes] = self._now
        if any(part.any() for part in (self._fences, self._known, self._released, self._seen)):
            shift = self._shifts[scope]
            for unit in np.split(lanes, starts(self.numbers[lanes] >> shift)[1:]):
                self._share(unit, shift)

    def fence(self, lanes: Lanes) -> None:
        learning = lanes[self._seen[lanes] != NOTHING]
        join = functools.cache(lambda *sets: self._knowledge.join(sets))
        sets = self._known[learning].tolist(), self._seen[learning].tolist()
        self._known[learning], self._seen[learning] = list(map(join, *sets)), NOTHING
        barriers = [self._barriers[scope, False][lanes] for scope in self._shifts]
        self._fences[lanes] = np.column_stack([np.full(len(lanes), self._now), *barriers])

    def signal(self, kind: ir.AtomicKind, board: Board, addresses: Values, lanes: Lanes) -> None:
        """The latest access was an atomic, by each of these lanes in turn."""
        join = self._knowledge.join
        releasing = (self._fences[lanes, 0] != 0) | (self._released[lanes] != NOTHING)
        if not (board or releasing.any()):
            return
        for lane, address, releases in zip(
            lanes.tolist(), addresses.tolist(), releasing.tolist(), strict=True
        ):
            published = board.get(address, NOTHING)
            if kind != "store":
                self._seen[lane] = join((int(self._seen[lane]), published))
            if kind != "load" and releases:
                self._release(lane)
                # Whoever sees the atomic is after it too, and so may reset a counter.
                itself = Fact.of_one(int(self.numbers[lane]) | self._now << self._number_bits)
                board[address] = join((published, int(self._released[lane])), [itself])

    @property
    def _now(self) -> int:
        return len(self._spans) - 1

    def _release(self, lane: int, shift: int = 0) -> None:
        """With a `shift`, the lane's fence stands for that of its whole subgroup or group."""
        number, times = int(self.numbers[lane]), self._fences[lane].tolist()
        if times[0]:
            shifts = shift, *self._shifts.values()
            facts = (Fact(s, number >> s, time) for s, time in zip(shifts, times, strict=True))
            earlier = int(self._known[lane]), int(self._released[lane])
            self._released[lane], self._fences[lane] = self._knowledge.join(earlier, facts), 0

    def _share(self, unit: Lanes, shift: int) -> None:
        """Among a subgroup or a group, at its barrier."""
        times = self._fences[unit, 0]
        if times[0] and (times == times[0]).all():
            self._known[unit] = self._knowledge.join(self._known[unit].tolist())
            self._release(unit[0], shift)
        else:
            for lane in unit[times != 0].tolist():
                self._release(lane)
        self._fences[unit] = 0
        for sets in (self._known, self._released, self._seen):
            sets[unit] = self._knowledge.join(sets[unit].tolist())

    def _knows(self, lane: int, stamp: int) -> bool:
        time, number = divmod(stamp, 1 << self._number_bits)
        wanted = [Fact.of_one(stamp), *(Fact(s, number >> s, time) for s in self.levels)]
        return self._knowledge.implies_any(int(self._known[lane]), wanted)
