"""What the work-items of a group or a subgroup do together."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polykern.runtime.devices.sim.items import Items
from polykern.runtime.devices.sim.lanes import Lanes, Values, bits, forbid, starts
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal


def check_together(items: Items, numbers: Values, scope: ir.Scope, lanes: Lanes) -> None:
    """The compiler has proved this, but from promises and from memory that may have changed."""
    if len(lanes) < len(numbers):
        units = numbers >> (items.group_shift if scope == "group" else items.subgroup_shift)
        forbid(
            np.isin(units[lanes], np.delete(units, lanes)),
            lambda _: f"only part of a {scope} reaches this line, where all of it must",
        )


def promised_scope(kernel: ir.Function) -> ir.Scope:
    """Who must agree on a `pk.uniform`. Where it may be meant for a subgroup operation, a group
    that disagrees is still caught, at the barrier that only some of it reach."""
    for function in traversal.functions(kernel):
        for statement in traversal.statements(() if function.prelude else function.body):
            match statement:
                case ir.Exchange() | ir.Barrier("subgroup"):
                    return "subgroup"
                case ir.Invoke(ir.Function(meaning=ir.Collective("subgroup"))):
                    return "subgroup"
    return "group"


def check_uniform(items: Items, numbers: Values, scope: ir.Scope, values: Values) -> None:
    groups = numbers >> (items.group_shift if scope == "group" else items.subgroup_shift)
    broken = (groups[1:] == groups[:-1]) & (bits(values)[1:] != bits(values)[:-1])
    forbid(
        broken,
        lambda k: f"pk.uniform() was given {values[k]}, "
        f"but {values[k + 1]} in {items.describe(int(numbers[k + 1]))}",
        f"its value must be the same throughout a {scope}",
    )


def exchange(
    items: Items, numbers: Values, kind: ir.ExchangeKind, operands: Sequence[Values]
) -> Values:
    """Among whole subgroups."""
    first = starts(numbers >> items.subgroup_shift)
    sizes = np.diff(first, append=len(numbers))
    lane = numbers % items.width
    if kind == "ballot":
        votes = operands[0].astype(np.uint64) << lane.astype(np.uint64)
        return np.repeat(np.bitwise_or.reduceat(votes, first), sizes)
    values, by = operands
    sources = {"shuffle_up": lane - by, "shuffle_down": lane + by, "shuffle_xor": lane ^ by}
    source = {**sources, "shuffle": by}[kind]
    exists = (source >= 0) & (source < np.repeat(sizes, sizes))
    return values[np.arange(len(numbers)) + np.where(exists, source - lane, 0)]
