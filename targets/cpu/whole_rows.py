"""Gives the usual run of a guard, the whole row, a loop of constant length: a few vector
instructions, with no tests or remainder."""

from __future__ import annotations

import dataclasses

from polykern.targets.cpu import nodes
from polykern.targets.cpu.vectors import is_vector_loop
from polykern.transpiler import ir

MAX_WIDTH = 64  # a longer row hides what its loop's set-up costs
MAX_WEIGHT = 8


def specialise_whole_row(region: ir.For, width: int) -> ir.Stmt:
    if not (
        width <= MAX_WIDTH
        and isinstance(region.stop, ir.Var)
        and is_vector_loop(region)
        and nodes.weight(region.body) <= MAX_WEIGHT
        and any(nodes.is_global(var) for var in nodes.mentions(region.body))
    ):
        return region
    zero, stop = (nodes.number(n, nodes.scalar(region.counter)) for n in (0, width))
    ends = ((region.start, zero), (region.stop, stop))
    is_whole = nodes.all_of(nodes.op("eq", end, value) for end, value in ends if end != value)
    whole = dataclasses.replace(region, start=zero, stop=stop)
    return ir.If(is_whole, (whole,), (region,), span=region.span)
