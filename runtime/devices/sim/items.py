"""The work-items of a launch. Each has a number, from which all its ids follow."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from polykern.runtime import faults
from polykern.runtime.devices.sim.lanes import Values
from polykern.runtime.sizes import round_up
from polykern.transpiler.ir import nodes as ir


class Items:
    """`number >> group_shift` is the same throughout a group, and likewise for a subgroup.

    In a plain kernel each work-item is alone in both. Its number still tells which others a GPU
    would run beside it: `number >> width_shift`.
    """

    def __init__(
        self, extent: tuple[int, ...], group_size: tuple[int, ...] | None, width: int
    ) -> None:
        self.extent = extent  # in groups if there are any, else in work-items
        self.group_size = group_size
        self.width = width
        self.width_shift = width.bit_length() - 1
        self.in_group = math.prod(group_size or ())
        if group_size:
            self.subgroup_shift = self.width_shift
            self.group_shift = max((self.in_group - 1).bit_length(), self.width_shift)
            self._used, self._row = self.in_group, 1 << self.group_shift
            self.end = math.prod(extent) * self._row
        else:
            self.subgroup_shift = self.group_shift = 0
            self._used = extent[-1]  # short rows lie end to end
            self._row = round_up(self._used, width) if self._used > width else self._used
            self.end = math.prod(extent[:-1]) * self._row

    def batches(self, most: int) -> Iterator[Values]:
        """The numbers of whole groups, of about `most` work-items at a time."""
        if self.group_size:
            step = max(most // self.in_group, 1) * self._row
        else:
            step = round_up(most, self.width)
        for first in range(0, self.end, step):
            numbers = np.arange(first, min(first + step, self.end))
            yield numbers[numbers % self._row < self._used]

    def id(self, kind: ir.IdKind | ir.SubgroupIdKind, axis: int, numbers: Values) -> Values:
        row, column = np.divmod(numbers, self._row)
        size = self.group_size[axis] if self.group_size else 1
        match kind:
            case "global_id" if self.group_size:
                return self.id("group_id", axis, numbers) * size + self.id(
                    "local_id", axis, numbers
                )
            case "global_id":
                return _along(row * self._used + column, self.extent, axis)
            case "group_id":
                return _along(row, self.extent, axis)
            case "local_id":
                return _along(column, self.group_size or (), axis)
            case "subgroup_id":
                return column >> self.width_shift
            case "lane_id":
                return column % self.width
        count = self.extent[axis]
        sizes = {"global_size": count * size, "num_groups": count, "subgroup_size": self.width}
        return np.full(len(numbers), sizes[kind])

    def describe(self, number: int) -> str:
        axes = range(len(self.extent))
        global_id = [int(self.id("global_id", axis, np.array([number]))[0]) for axis in axes]
        return faults.work_item(global_id, self.group_size)


def _along(linear: Values, shape: tuple[int, ...], axis: int) -> Values:
    return linear // math.prod(shape[axis + 1 :]) % shape[axis]
