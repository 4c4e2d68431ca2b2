"""Runs neighbouring groups through a grid-stride loop together.

Alone, a group reads a short row and then jumps by the whole grid. Its neighbours read the rows
next to it, so with the loop outside a batch of groups, memory is read in long runs. This is the
same cut as between work-items, with groups for lanes and shared arrays for private ones.
"""

from __future__ import annotations

import dataclasses

from polykern.targets.cpu.groups.fission import Fission, Lanes
from polykern.targets.cpu.groups.ids import Ids
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.plan import shared_bytes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import substitute_all
from polykern.transpiler.ir.types import Scalar

MIN_GROUPS, MAX_GROUPS = 4, 32
MAX_SLOPE = 1 << 20
MAX_BYTES = 64 * 1024  # of a batch's arrays


def batch_groups(body: ir.Block, ids: Ids) -> tuple[ir.Block, int | None]:
    """A body that runs `ids.count` groups, and the most that may be; or the same and None."""
    size = min(MAX_GROUPS, MAX_BYTES // max(1, sum(map(shared_bytes, body))))
    if size < MIN_GROUPS or not any(map(_may_stride, body)):
        return body, None
    group, member = ids.positions[-1], builder.temporary("member", ids.zero.type)
    batched = substitute_all(body, {group: builder.op("add", group, member)})
    formulas = Formulas(batched, [member])
    bases: list[ir.Var] = []
    batched = tuple(_share(statement, formulas, bases) for statement in batched)
    if not bases:
        return body, None
    return _AtStrides(batched, member, size, bases).split(Lanes(ids.zero, ids.count)), size


def _may_stride(loop: ir.Stmt) -> bool:
    return (
        isinstance(loop, ir.For)
        and loop.direction > 0
        and integer_value(loop.step) is None
        and not traversal.breaks_out(loop.body)
    )


def _share(loop: ir.Stmt, formulas: Formulas, bases: list[ir.Var]) -> ir.Stmt:
    """Makes a loop count for the batch's first group, and adds its new counter to `bases`."""
    if isinstance(loop, ir.For) and _may_stride(loop):
        slope, type = formulas.slope(loop.start) or 0, builder.scalar(loop.counter)
        if 0 < slope <= MAX_SLOPE and not (
            formulas.varies(loop.stop) or formulas.varies(loop.step)
        ):
            base = builder.temporary(f"{loop.counter.name}_first", type)
            offset = builder.op(
                "mul", builder.cast(formulas.lane, type), builder.number(slope, type)
            )
            first, gap, stop = (builder.cast(e, Scalar.INT64) for e in (base, offset, loop.stop))
            own = builder.define(loop.counter, builder.op("add", base, offset), loop.span)
            live = builder.op("lt", builder.op("add", first, gap), stop)
            if type is Scalar.INT64 and not loop.counter.generated:  # that sum may overflow
                left = builder.op("sub", stop, first)
                live = builder.op("lt", *(builder.cast(e, Scalar.UINT64) for e in (gap, left)))
            body = (ir.If(live, (own, *loop.body), span=loop.span),)
            loop = dataclasses.replace(
                loop, counter=base, start=formulas.at(loop.start, 0), body=body
            )
            bases.append(base)
    return loop


class _AtStrides(Fission):
    def __init__(self, block: ir.Block, member: ir.Var, size: int, bases: list[ir.Var]) -> None:
        super().__init__(block, {member: size})
        self._bases = bases

    def wants(self, statement: ir.Stmt) -> bool:
        is_shared = isinstance(statement, ir.For) and statement.counter in self._bases
        return is_shared and not self.formulas.variance.diverges(statement)

    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        return (self.lift(statement, lanes),) if self.wants(statement) else None
