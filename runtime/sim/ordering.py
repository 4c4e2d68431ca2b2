"""Which earlier accesses are sure to have happened, in every order that a GPU may choose.

An access is remembered as a stamp: the time, and the number of its work-item. Barriers order a
whole group or subgroup up to a time. Fences and atomics pass on such facts between any work-items.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from polykern.runtime.sim.items import Items
from polykern.runtime.sim.values import Lanes, Values, starts
from polykern.transpiler import ir
from polykern.transpiler.errors import Span

NOTHING = 0  # as a stamp, no access; as knowledge, none


class Fact(NamedTuple):
    """All accesses up to `time` by those whose numbers begin with `prefix` have happened."""

    shift: int
    prefix: int
    time: int


class Knowledge:
    """Sets of facts, known by number. Each lists only what it adds to others, since a counter
    that every group increments would otherwise cost the square of their number."""

    def __init__(self) -> None:
        self._sets: list[tuple[tuple[int, ...], tuple[Fact, ...]]] = [((), ())]
        self.times = functools.lru_cache(maxsize=16)(self._times)

    def join(self, sets: Iterable[int], facts: tuple[Fact, ...] = ()) -> int:
        parts = tuple(set(sets) - {NOTHING})
        if len(parts) < 2 and not facts:
            return parts[0] if parts else NOTHING
        self._sets.append((parts, facts))
        return len(self._sets) - 1

    def _times(self, number: int) -> dict[tuple[int, int], int]:
        times: dict[tuple[int, int], int] = {}
        pending, seen = [number], {number}
        while pending:
            parts, facts = self._sets[pending.pop()]
            for shift, prefix, time in facts:
                times[shift, prefix] = max(times.get((shift, prefix), 0), time)
            pending += set(parts) - seen
            seen.update(parts)
        return times


class Ordering:
    def __init__(self, items: Items, has_fences: bool) -> None:
        self.items = items
        self._number_bits = items.end.bit_length()
        self._number_mask = (1 << self._number_bits) - 1
        self._spans: list[Span | None] = [None]  # by time
        self._shifts = {"subgroup": items.subgroup_shift, "group": items.group_shift}
        self.levels = sorted({0, *self._shifts.values()})
        self._has_fences = has_fences
        self._knowledge = Knowledge()
        self._published: dict[Hashable, int] = {}  # by the atomics on each address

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

    def stamp(self, lanes: Lanes, span: Span) -> Values:
        self._spans.append(span)
        return self.numbers[lanes] | self._now << self._number_bits

    def number(self, stamps: Values) -> Values:
        return stamps & self._number_mask

    def origin(self, stamp: int) -> tuple[int, Span]:
        span = self._spans[stamp >> self._number_bits]
        assert span
        return stamp & self._number_mask, span

    def unordered(self, stamps: Values, lanes: Lanes, internal: bool) -> Values:
        """The positions where the stamp's access might come after what the lane does now."""
        difference = self.number(stamps) ^ self.numbers[lanes]
        positions = np.flatnonzero((difference != 0) & (stamps != NOTHING))
        for scope in ("group", "subgroup"):
            if len(positions):
                barrier = self._barriers[scope, internal][lanes[positions]]
                later = stamps[positions] >> self._number_bits > barrier
                positions = positions[later | (difference[positions] >> self._shifts[scope] != 0)]
        if self._has_fences:
            unknown = [not self._knows(lanes[k], int(stamps[k])) for k in positions]
            return positions[np.array(unknown, bool)]
        return positions

    def barrier(self, scope: ir.Scope, lanes: Lanes, internal: bool) -> None:
        self._barriers[scope, True][lanes] = self._now
        if internal:
            return
        self._barriers[scope, False][lanes] = self._now
        for sets in (self._known, self._released, self._seen) if self._has_fences else ():
            if sets.any():
                for unit in np.split(lanes, starts(self.numbers[lanes] >> self._shifts[scope])[1:]):
                    sets[unit] = self._knowledge.join(sets[unit].tolist())

    def fence(self, lanes: Lanes) -> None:
        join = functools.cache(lambda *sets: self._knowledge.join(sets))
        for lane, number in zip(lanes.tolist(), self.numbers[lanes].tolist(), strict=True):
            known = self._known[lane] = join(int(self._known[lane]), int(self._seen[lane]))
            facts = [
                Fact(shift, number >> shift, int(self._barriers[scope, False][lane]))
                for scope, shift in self._shifts.items()
            ]
            earlier = known, int(self._released[lane])
            self._released[lane] = self._knowledge.join(
                earlier, (*facts, Fact(0, number, self._now))
            )

    def signal(self, kind: ir.AtomicKind, memory: object, addresses: Values, lanes: Lanes) -> None:
        """An atomic by each lane in turn."""
        if not self._has_fences:
            return
        join = self._knowledge.join
        for lane, address in zip(lanes.tolist(), addresses.tolist(), strict=True):
            published = self._published.get((memory, address), NOTHING)
            if kind != "store":
                self._seen[lane] = join((int(self._seen[lane]), published))
            if kind != "load":
                self._published[memory, address] = join((published, int(self._released[lane])))

    @property
    def _now(self) -> int:
        return len(self._spans) - 1

    def _knows(self, lane: int, stamp: int) -> bool:
        times = self._knowledge.times(int(self._known[lane]))
        time, number = divmod(stamp, 1 << self._number_bits)
        return any(time <= times.get((shift, number >> shift), 0) for shift in self.levels)
