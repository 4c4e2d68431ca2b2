"""What fences and atomics tell a work-item about the accesses of others."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOTHING = 0  # as a stamp, no access; as knowledge, none


class Fact(NamedTuple):
    """All accesses up to `time` by those whose numbers begin with `prefix` have happened."""

    shift: int
    prefix: int
    time: int

    @staticmethod
    def of_one(stamp: int) -> Fact:
        """Just that access has happened."""
        return Fact(-1, stamp, 1)


class _Search:
    """Through one set, from what it learnt last. It goes only as far as it has been asked to."""

    def __init__(self, number: int) -> None:
        self.times: dict[tuple[int, int], int] = {}
        self.pending = collections.deque([number])
        self.met = {number}


class Knowledge:
    """Sets of facts, known by number. Each lists only what it adds to others, since a counter
    that every group increments would otherwise cost the square of their number."""

    def __init__(self) -> None:
        self._sets: list[tuple[tuple[int, ...], tuple[Fact, ...]]] = [((), ())]
        self._search = functools.lru_cache(maxsize=16)(_Search)

    def join(self, sets: Iterable[int], facts: Iterable[Fact] = ()) -> int:
        parts, facts = tuple(set(sets) - {NOTHING}), tuple(facts)
        if len(parts) < 2 and not facts:
            return parts[0] if parts else NOTHING
        self._sets.append((parts, facts))
        return len(self._sets) - 1

    def implies_any(self, number: int, wanted: Sequence[Fact]) -> bool:
        search = self._search(number)
        times = search.times
        while not any(time <= times.get((shift, prefix), 0) for shift, prefix, time in wanted):
            if not search.pending:
                return False
            parts, facts = self._sets[search.pending.popleft()]
            for shift, prefix, time in facts:
                times[shift, prefix] = max(times.get((shift, prefix), 0), time)
            search.pending += set(parts) - search.met
            search.met.update(parts)
        return True
