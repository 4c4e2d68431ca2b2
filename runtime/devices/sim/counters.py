"""What a GPU would do for each step of a subgroup: the model behind `pk.profile`."""

from __future__ import annotations

import numpy as np

from polykern.runtime.devices.sim.items import Items
from polykern.runtime.devices.sim.lanes import Lanes, Values, starts
from polykern.runtime.tools.profiling import Profile
from polykern.transpiler.errors import Span
from polykern.transpiler.ir.types import Space

SECTOR = 32  # bytes of global memory that move together
BANKS = 32
WORD = 4  # bytes that one bank of shared memory serves in a turn


class Counter:
    def __init__(self, profile: Profile, items: Items) -> None:
        self._profile = profile
        self._items = items

    def begin(self, numbers: Values) -> None:
        """Starts on a batch of work-items."""
        self._lanes = numbers % self._items.width
        self._subgroups = (numbers - numbers[0]) >> self._items.width_shift
        self._sizes = np.bincount(self._subgroups)

    def step(self, lanes: Lanes, span: Span) -> None:
        subgroups = self._subgroups[lanes]
        present = int(self._sizes[subgroups[starts(subgroups)]].sum())
        self._profile._count(span, lanes=present, idle_lanes=present - len(lanes))

    def access(self, space: Space, addresses: Values, size: int, lanes: Lanes, span: Span) -> None:
        if not len(lanes):
            return
        subgroups = self._subgroups[lanes]
        if space is Space.GLOBAL:
            touched, _ = _distinct(subgroups, _covered(addresses, size, SECTOR))
            wanted = size * np.bincount(_distinct(subgroups, addresses[:, None])[0])
            fewest = int(-(-wanted // SECTOR).sum())
            self._profile._count(span, sectors=len(touched), fewest_sectors=fewest)
        elif space is Space.SHARED:
            # A request is as many neighbouring lanes as the banks could serve at once.
            together = BANKS * WORD // max(size, WORD)
            requests = subgroups * self._items.width + self._lanes[lanes] // together
            requests, words = _distinct(requests, _covered(addresses, size, WORD))
            banks, turns = np.unique(requests * BANKS + words % BANKS, return_counts=True)
            slowest = np.maximum.reduceat(turns, starts(banks // BANKS))
            conflicts = int(slowest.sum()) - len(slowest)
            self._profile._count(span, shared_requests=len(slowest), bank_conflicts=conflicts)


def _covered(addresses: Values, size: int, unit: int) -> Values:
    """A row for each access, with every unit that it touches at least once."""
    return (addresses[:, None] + [*range(0, size, unit), size - 1]) // unit


def _distinct(owners: Values, rows: Values) -> tuple[Values, Values]:
    """The different pairs of an owner and an item of its row."""
    span = int(rows.max()) + 1
    return np.divmod(np.unique(owners[:, None] * span + rows), span)
