"""The range of a launch: `ndrange`, `groups` and `group_size`."""

from __future__ import annotations

import math
import reprlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from polykern.runtime.launch.scalars import number_in
from polykern.transpiler.errors import LaunchError
from polykern.transpiler.limits import GROUP_ITEMS
from polykern.transpiler.specialisation import MAX_GROUP_RANK, MAX_NARROW_SPAN, MAX_RANK

if TYPE_CHECKING:
    from polykern.targets.emitted import LaunchPlan

MAX_ITEMS = 1 << 62

Axes = tuple[int, ...]


def show(axes: Axes) -> str:
    return str(axes[0] if len(axes) == 1 else axes)


def parse_axes(name: str, value: object, most: int, lowest: int) -> Axes:
    items = list(map(number_in, value if isinstance(value, tuple | list) else (value,)))
    if not all(isinstance(n, int | np.integer) and not isinstance(n, bool) for n in items):
        raise LaunchError(f"`{name}` must be an int or a tuple of ints, not {reprlib.repr(value)}")
    axes = tuple(map(int, items))
    if not 1 <= len(axes) <= most:
        raise LaunchError(f"`{name}` must have 1 to {most} axes, not {len(axes)}")
    if min(axes) < lowest:
        raise LaunchError(f"`{name}` must be at least {lowest} on each axis, not {show(axes)}")
    return axes


class Geometry(NamedTuple):
    """At most one of `ndrange` and `groups`, and a group size of the same rank."""

    ndrange: Axes | None
    groups: Axes | None
    group_size: Axes | None

    @staticmethod
    def parse(ndrange: object, groups: object, group_size: object) -> Geometry:
        if ndrange is not None and groups is not None:
            raise LaunchError("give `ndrange` or `groups`, not both")
        geometry = Geometry(
            None if ndrange is None else parse_axes("ndrange", ndrange, MAX_RANK, 0),
            None if groups is None else parse_axes("groups", groups, MAX_GROUP_RANK, 0),
            None if group_size is None else parse_axes("group_size", group_size, MAX_GROUP_RANK, 1),
        )
        geometry._check()
        return geometry

    def _check(self) -> None:
        axes, size = self.axes, self.group_size
        if size and math.prod(size) > GROUP_ITEMS:
            raise LaunchError(
                f"`group_size` {show(size)} is too large: "
                f"a group has at most {GROUP_ITEMS} work-items"
            )
        if axes and size and len(axes) != len(size):
            raise LaunchError(
                f"`{self.keyword}` {show(axes)} and `group_size` {show(size)} "
                "must have the same number of axes"
            )
        if self.span > MAX_ITEMS:
            raise LaunchError(
                f"`{self.keyword}` is too large: a launch has at most 2**62 work-items"
            )

    @property
    def keyword(self) -> str:
        return "groups" if self.groups else "ndrange"

    @property
    def axes(self) -> Axes | None:
        return self.groups or self.ndrange

    @property
    def rank(self) -> int | None:
        return len(self.axes or self.group_size or ()) or None

    @property
    def span(self) -> int:
        """The work-items that ids must be able to count, were no axis empty."""
        per_group = self.group_size if self.groups and self.group_size else ()
        return math.prod(max(n, 1) for n in (*(self.axes or ()), *per_group))

    @property
    def wide(self) -> bool:
        return self.span > MAX_NARROW_SPAN

    def extent(self, kernel: str, plan: LaunchPlan) -> Axes:
        """The work-items of a plain kernel, or the groups of a cooperative one, on each axis."""
        if plan.group_size is None:
            if self.ndrange:
                return self.ndrange
            if self.groups:
                raise LaunchError(
                    f"{kernel}() does not use its group: launch it with `ndrange=`, the number "
                    "of work-items, not with `groups=`"
                )
            raise LaunchError(f"{kernel}() needs `ndrange=`, the number of work-items to run")
        if self.group_size is None:
            raise LaunchError(
                f"{kernel}() uses its group, so it needs a `group_size=`, here or in @pk.kernel"
            )
        if self.groups:
            return self.groups
        if self.ndrange is None:
            raise LaunchError(f"{kernel}() needs `groups=`, the number of groups to run")
        pairs = list(zip(self.ndrange, self.group_size, strict=True))
        if 0 not in self.ndrange and any(n % size for n, size in pairs):
            ndrange, size = show(self.ndrange), show(self.group_size)
            raise LaunchError(
                f"`ndrange` {ndrange} is not a whole number of groups of {size}, and {kernel}() "
                f"runs whole groups: write `groups=pk.cdiv({ndrange}, {size})`, and guard the "
                "kernel's array accesses"
            )
        return tuple(n // size for n, size in pairs)
