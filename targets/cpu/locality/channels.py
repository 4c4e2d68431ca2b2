"""A second form of a plain kernel, for a range whose last axis is as short as a pixel's *channels*.

Lanes along such an axis would leave most of a vector empty. So each lane takes a whole row of the
range, and loops over its work-items. The entry point chooses the form for each launch.
"""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.cpu.groups.ids import Ids
from polykern.targets.cpu.remarks import Usually
from polykern.targets.cpu.short_loops import unroll_short_loops
from polykern.targets.cpu.weights import weight
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import fold
from polykern.transpiler.ir.rebuilding import rename, substitute_all
from polykern.transpiler.passes.dead_code import prune

_MOST_WEIGHT = 300  # past it, two forms take too long to compile


def with_form_by_rows(region: ir.For, kernel: ir.Kernel, ids: Ids) -> ir.Stmt:
    """`region` is the whole kernel. Its products are fused already, so both forms round alike."""
    is_opaque = kernel.function.effects & (Effect.PRINT | Effect.VENDOR_CODE)
    if not kernel.channels or is_opaque or weight(region.body) > _MOST_WEIGHT:
        return region
    by_rows = replace(region, body=_whole_row(region, kernel.channels, ids))
    return Usually(ids.by_rows, (by_rows,), (region,), span=region.span)


def _whole_row(region: ir.For, channels: int, ids: Ids) -> ir.Block:
    type = ids.zero.type
    channel, count = builder.temporary("channel", type), builder.number(channels, type)
    *_, first_row, first_channel = ids.positions
    values: dict[ir.Var, ir.Expr] = {
        first_row: builder.op("add", first_row, ids.lane),
        first_channel: ids.zero,
        ids.lane: channel,
        ids.extents[-1]: count,
    }
    own = (var for s in traversal.statements(region.body) for var in traversal.declared(s))
    body = substitute_all(rename(region.body, {var: builder.twin(var) for var in own}), values)
    arrays = [s for s in body if isinstance(s, ir.Allocate)]  # which no loop may be around
    rest = tuple(s for s in body if not isinstance(s, ir.Allocate))
    loop = builder.count_up(channel, ids.zero, count, rest, region.span)
    return prune(traversal.rewrite_block((*arrays, *unroll_short_loops((loop,))), fold))
