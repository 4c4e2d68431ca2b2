"""Spells ids and sizes in the variables of a function that runs one group, or one block of a
plain kernel's row."""

from __future__ import annotations

import functools
import math
from typing import Literal

from polykern.targets.cpu.groups.joining import can_join
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.profile import SUBGROUP
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Scalar

# The lanes in a block: few if each has storage of its own, so that it stays in cache.
WIDE_BLOCK, NARROW_BLOCK, PRIVATE_BLOCK = 1 << 16, 512, 64


def subgroup_part(expression: ir.Expr, formulas: Formulas) -> Literal["lane", "subgroup"] | None:
    """Whether this is a work-item's place in its subgroup, or its subgroup's in the row."""
    match expression:
        case ir.Op(name, (left, right)) if formulas.resolve(left) is formulas.lane:
            operation = name, integer_value(right)
            if operation in (("rem", SUBGROUP), ("bit_and", SUBGROUP - 1)):
                return "lane"
            if operation in (("div", SUBGROUP), ("shr", SUBGROUP.bit_length() - 1)):
                return "subgroup"
    return None


class Ids:
    def __init__(self, kernel: ir.Kernel) -> None:
        def variables(name: str) -> tuple[ir.Var, ...]:
            names = [name] if kernel.rank == 1 else [f"{name}{n}" for n in range(kernel.rank)]
            return tuple(builder.temporary(name, kernel.index_type) for name in names)

        self._sizes = kernel.group_size
        self.positions = variables("group" if self._sizes else "first")
        self.extents = variables("groups" if self._sizes else "size")
        self.count = builder.temporary("count", kernel.index_type)
        self.by_rows = builder.temporary("by_rows", Scalar.BOOL)  # `count` is of whole rows
        self._local = variables("lane")
        # The counters of the loops over work-items, with their most values.
        has_arrays = traversal.contains(kernel.function.body, ir.Allocate)
        self._block = PRIVATE_BLOCK if has_arrays else NARROW_BLOCK
        self.lanes = {self._local[-1]: self._block}
        if self._sizes:
            pairs = zip(self._local, self._sizes, strict=True)
            self.lanes = {var: n for var, n in pairs if n > 1} or {self._local[-1]: 1}
        *self._slower, (self.lane, self.width) = self.lanes.items()
        self.zero = builder.number(0, kernel.index_type)
        # The lanes that `count` stands for one of, if a call runs a block of a row.
        self.step = None if self._sizes else 1

    def join_groups(self, body: ir.Block) -> None:
        """Makes a call run neighbouring groups as one row, if they cannot tell."""
        is_along = self.lane is self._local[-1]
        if self._sizes and is_along and can_join(body, self.positions[-1], self.lane, self.width):
            self.step = self.width
            self.width = self.lanes[self.lane] = max(1, self._block // self.step) * self.step

    @property
    def items(self) -> ir.Expr:
        """In the launch."""
        sizes = [builder.cast(extent, Scalar.INT64) for extent in self.extents]
        sizes.append(builder.number(math.prod(self._sizes or ()), Scalar.INT64))
        return functools.reduce(functools.partial(builder.op, "mul"), sizes)

    def for_each_row(self, block: ir.Block, span: Span) -> ir.Block:
        """Puts a block in the loops over a group's slower axes."""
        for counter, extent in reversed(self._slower):
            stop = builder.number(extent, self.zero.type)
            block = (builder.count_up(counter, self.zero, stop, block, span),)
        return block

    def replace(self, id: ir.Expr) -> ir.Expr:
        if not isinstance(id, ir.Id):
            return id
        if id.is_of_subgroup:
            return builder.cast(self._of_subgroup(id), id.type)
        lane = self._local[id.axis]
        local = lane if lane in self.lanes else self.zero
        size = builder.number(self._sizes[id.axis] if self._sizes else 1, self.zero.type)
        position, extent = self.positions[id.axis], self.extents[id.axis]
        values = {
            "local_id": local,
            "group_id": position,
            "num_groups": extent,
            "global_id": builder.op("add", builder.op("mul", position, size), local),
            "global_size": builder.op("mul", extent, size),
        }
        return builder.cast(values[id.kind], id.type)

    def _of_subgroup(self, id: ir.Id) -> ir.Expr:
        """A row is whole subgroups."""
        size = builder.number(SUBGROUP, self.zero.type)
        if id.kind == "subgroup_size":
            return size
        if id.kind == "lane_id":
            return builder.op("rem", self.lane, size)
        before: ir.Expr = self.zero
        in_row = builder.op("div", self.lane, size), self.width // SUBGROUP
        for place, extent in (*self._slower, in_row):
            scaled = builder.op("mul", before, builder.number(extent, self.zero.type))
            before = builder.op("add", scaled, place)
        return before
