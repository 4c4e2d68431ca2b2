"""Lays a launch out on a GPU's grid, within a device's limits. Light to import."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from polykern.targets.emitted import GRID_RANK, LaunchPlan, PlannedParameter
from polykern.transpiler.language import cdiv

Dimensions = tuple[int, int, int]  # x, y and z; x is the fastest

USUAL_GROUP = 256  # work-items: enough to hide latency, and few enough for any register count
_GROUPS = (USUAL_GROUP, 128, 512, 64, 1024)  # to choose from; of equals, the first
COARSE_ITEMS = 4  # work-items for each thread of a coarse kernel, whose groups are the usual ones
COARSE_FROM = 1 << 16  # work-items for each multiprocessor; fewer end as soon as they are launched
COALESCED = 32  # neighbours along x whose accesses fill whole lines of memory


class Limits(Protocol):
    """What the grid needs of a device's `Properties`."""

    @property
    def max_group_size(self) -> int: ...

    @property
    def max_group_shape(self) -> Dimensions: ...

    @property
    def max_groups(self) -> Dimensions: ...

    @property
    def max_items(self) -> int: ...

    @property
    def subgroup_size(self) -> int: ...

    @property
    def multiprocessors(self) -> int: ...


class Preferences(NamedTuple):
    """What is wanted of a plain kernel's group."""

    size: int = USUAL_GROUP  # the program's best, for a large range
    multiple: int = 1  # the program runs best in groups of a multiple of this
    given: tuple[int, ...] | None = None  # by the user, for each of the launch's axes


_NO_PREFERENCES = Preferences()


class Piece(NamedTuple):
    """One of the vendor's launches."""

    groups: Dimensions
    first_group: Dimensions


class Grid(NamedTuple):
    """A launch that is not empty, in the vendor's terms."""

    plan: LaunchPlan
    extent: tuple[int, ...]
    group_size: Dimensions
    groups: Dimensions
    most_groups: Dimensions  # in one piece

    @staticmethod
    def of(
        plan: LaunchPlan,
        extent: Sequence[int],
        limits: Limits,
        max_group_size: int,
        preferences: Preferences = _NO_PREFERENCES,
    ) -> Grid:
        """`extent` has the work-items (plain) or groups (cooperative) on each axis, and
        `max_group_size` is the program's. A cooperative kernel's group must suit the device."""
        groups = dimensions(plan.grid(extent))
        if plan.group_size:
            size = dimensions(plan.group())
        elif plan.coarse:
            size = (USUAL_GROUP, 1, 1)
            groups = (cdiv(groups[0], USUAL_GROUP * COARSE_ITEMS), *groups[1:])
        else:
            largest = min(limits.max_group_size, max_group_size)
            size = _given_group(preferences.given, limits, largest) or _plain_group(
                groups, limits, largest, preferences
            )
            groups = dimensions([cdiv(n, each) for n, each in zip(groups, size, strict=True)])
        most, room = [], max(limits.max_items // math.prod(size), 1)
        for count, limit in zip(groups, limits.max_groups, strict=True):
            most.append(min(limit, room))
            room //= min(count, most[-1])
        return Grid(plan, tuple(extent), size, groups, dimensions(most))

    @property
    def needs_split(self) -> bool:
        return any(n > most for n, most in zip(self.groups, self.most_groups, strict=True))

    def pieces(self) -> Iterator[Piece]:
        assert self.plan.split or not self.needs_split, "this text cannot run in pieces"
        x, y, z = self.groups
        most_x, most_y, most_z = self.most_groups
        return (
            Piece((min(most_x, x - i), min(most_y, y - j), min(most_z, z - k)), (i, j, k))
            for k in range(0, z, most_z)
            for j in range(0, y, most_y)
            for i in range(0, x, most_x)
        )

    def value(self, parameter: PlannedParameter, piece: Piece) -> int:
        """What to pass for a parameter that has no reference."""
        if parameter.part in ("global_size", "num_groups"):
            return self.extent[parameter.axis]
        dimension = min(self.plan.rank - 1 - parameter.axis, GRID_RANK - 1)
        first = piece.first_group[dimension]
        return first * self.group_size[dimension] if parameter.part == "first_item" else first


def wants_coarse(
    plan: LaunchPlan, extent: Sequence[int], limits: Limits, given: Sequence[int] | None
) -> bool:
    """Whether this range repays the kernel's coarse adaptation. `given` is the user's group."""
    if not plan.has_coarse or given or extent[-1] < USUAL_GROUP * COARSE_ITEMS:
        return False
    if not 0 < COARSE_FROM * limits.multiprocessors <= math.prod(extent):
        return False
    return not Grid.of(replace(plan, coarse=True), extent, limits, USUAL_GROUP).needs_split


def dimensions(sizes: Sequence[int]) -> Dimensions:
    """Sizes for x and perhaps y and z, with 1 for the rest."""
    x, y, z = (*sizes, 1, 1)[:GRID_RANK]
    return x, y, z


def fullest_group(occupancy: Callable[[int], float | None]) -> int:
    """The size of group with the highest occupancy, which is None where it is not known."""
    return max(_GROUPS, key=lambda size: occupancy(size) or 0)


def _given_group(given: Sequence[int] | None, limits: Limits, largest: int) -> Dimensions | None:
    """A plain kernel cannot tell what its group is, so one that does not fit is passed over."""
    if given is None or math.prod(given) > largest:
        return None
    size = dimensions(given[::-1])
    fits = all(n <= most for n, most in zip(size, limits.max_group_shape, strict=True))
    return size if fits else None


def _plain_group(
    items: Dimensions, limits: Limits, largest: int, preferences: Preferences
) -> Dimensions:
    """As much of x as fits, since that coalesces; what room is left goes to y, then to z."""
    unit = max(COALESCED, limits.subgroup_size, preferences.multiple)
    room = preferences.size
    if limits.multiprocessors:  # a small range is cut finer, so that each has a group
        room = min(room, math.prod(items) // limits.multiprocessors)
    room = min(max(room // unit, 1) * unit, largest)
    sizes: list[int] = []
    for count, longest in zip(items, limits.max_group_shape, strict=True):
        most, step = min(room, longest), 1
        # Short rows stay whole and lie end to end; any other is cut at whole subgroups.
        if not sizes and (count > most or count == math.prod(items)):
            step = min(unit, most)
        steps = cdiv(count, step)
        groups = cdiv(steps, most // step)
        sizes.append(cdiv(steps, groups) * step)  # evenly, so that the last group is nearly full
        room //= sizes[-1]
    return dimensions(sizes)
