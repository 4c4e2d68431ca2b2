"""Reductions, scans and broadcasts, written once in the kernel language.

`items` is the size of the group, `most` the most subgroups that it can have, and `run` the number
of values that one work-item combines. The collectives of a kernel share their scratch arrays, so
each writes its own slot first, and reads another's only before a barrier.
"""

from typing import Any

from polykern.transpiler import language as pk
from polykern.transpiler.structs import typeof


def subgroup_butterfly(v: Any, op: Any) -> Any:
    """Combines every lane's v."""
    mask = pk.subgroup_size() >> 1
    while mask > 0:
        v = op(v, pk.shuffle_xor(v, mask))
        mask >>= 1
    return v


def subgroup_reduce(v: Any, op: Any, items: pk.constexpr, full: pk.constexpr) -> Any:
    """Combines every lane's v, in order."""
    if not full:
        lanes = min(pk.subgroup_size(), items - pk.subgroup_id() * pk.subgroup_size())
    delta = 1
    while delta < pk.subgroup_size():
        right = pk.shuffle_down(v, delta)
        if pk.lane_id() + delta < (pk.subgroup_size() if full else lanes):
            v = op(v, right)
        delta *= 2
    return pk.shuffle(v, 0)


def subgroup_scan(v: Any, op: Any) -> Any:
    """Combines the v of each lane up to this one."""
    delta = 1
    while delta < pk.subgroup_size():
        left = pk.shuffle_up(v, delta)
        if pk.lane_id() >= delta:
            v = op(left, v)
        delta *= 2
    return v


def subgroup_exclusive_scan(v: Any, op: Any, init: Any) -> Any:
    """Combines init and the v of each lane before this one."""
    left = pk.shuffle_up(pk.subgroup_scan(op, v), 1)
    return op(init, left) if pk.lane_id() > 0 else init


def reduce_by_subgroups(v: Any, op: Any, most: pk.constexpr) -> Any:
    """Combines every work-item's v."""
    v = pk.subgroup_reduce(op, v)
    if most > 1:
        subtotals = pk.shared(most, typeof(v))
        if pk.lane_id() == 0:
            subtotals[pk.subgroup_id()] = v
        pk.barrier()
        v = subtotals[0]
        for k in range(1, pk.num_subgroups()):
            v = op(v, subtotals[k])
        pk.barrier()
    return v


def reduce_by_subgroups_twice(v: Any, op: Any, most: pk.constexpr) -> Any:
    """Combines every work-item's v."""
    subtotals = pk.shared(most, typeof(v))
    v = pk.subgroup_reduce(op, v)
    if pk.lane_id() == 0:
        subtotals[pk.subgroup_id()] = v
    pk.barrier()
    count = pk.num_subgroups()
    v = subtotals[min(pk.lane_id(), count - 1)]
    pk.barrier()
    delta = 1
    while delta < count:
        right = pk.shuffle_down(v, delta)
        if pk.lane_id() + delta < count:
            v = op(v, right)
        delta *= 2
    return pk.shuffle(v, 0)


def scan_by_subgroups(v: Any, op: Any, most: pk.constexpr) -> Any:
    """Combines the v of each work-item up to this one."""
    v = pk.subgroup_scan(op, v)
    if most > 1:
        subtotals = pk.shared(most, typeof(v))
        if pk.lane_id() == pk.subgroup_size() - 1:
            subtotals[pk.subgroup_id()] = v
        pk.barrier()
        for k in range(pk.num_subgroups() - 2, -1, -1):
            if k < pk.subgroup_id():
                v = op(subtotals[k], v)
        pk.barrier()
    return v


def exclusive_scan_by_subgroups(v: Any, op: Any, init: Any, most: pk.constexpr) -> Any:
    """Combines init and the v of each work-item before this one."""
    v = pk.subgroup_scan(op, v)
    if most > 1:
        subtotals = pk.shared(most, typeof(v))
        if pk.lane_id() == pk.subgroup_size() - 1:
            subtotals[pk.subgroup_id()] = v
        pk.barrier()
        for k in range(pk.num_subgroups() - 1):
            if k < pk.subgroup_id():
                init = op(init, subtotals[k])
        pk.barrier()
    left = pk.shuffle_up(v, 1)
    return op(init, left) if pk.lane_id() > 0 else init


def reduce_by_halves(v: Any, op: Any, items: pk.constexpr, start: pk.constexpr) -> Any:
    """Combines every work-item's v."""
    scratch = pk.shared(items, typeof(v))
    i = pk.local_linear_id()
    scratch[i] = v
    pk.barrier()
    half = start
    while half > 0:
        if i < half and i + half < items:
            scratch[i] = op(scratch[i], scratch[i + half])
        pk.barrier()
        half //= 2
    v = scratch[0]
    pk.barrier()
    return v


def subgroup_scan_in_turn(v: Any, op: Any, items: pk.constexpr) -> Any:
    """Combines the v of each lane up to this one."""
    scratch = pk.shared(items, typeof(v))
    i = pk.local_linear_id()
    scratch[i] = v
    pk.subgroup_barrier()
    if pk.lane_id() == 0:
        total = scratch[i]
        for k in range(1, pk.subgroup_size()):
            total = op(total, scratch[i + k])
            scratch[i + k] = total
    pk.subgroup_barrier()
    return scratch[i]


def reduce_by_runs(v: Any, op: Any, items: pk.constexpr, run: pk.constexpr) -> Any:
    """Combines every work-item's v."""
    scratch = pk.shared(items, typeof(v))
    i = pk.local_linear_id()
    scratch[i] = v
    pk.barrier()
    if i == 0 if run == items else i < pk.cdiv(items, run):
        first = 0 if run == items else i * run
        total = scratch[first]
        for k in range(first + 1, min(first + run, items)):
            total = op(total, scratch[k])
        scratch[first] = total
    pk.barrier()
    v = scratch[0]
    if run < items:
        for k in range(run, items, run):
            v = op(v, scratch[k])
    pk.barrier()
    return v


def scan_runs(v: Any, op: Any, scratch: Any, run: pk.constexpr) -> None:
    """Puts each work-item's v in scratch, combined with those before it in its run."""
    items = len(scratch)
    i = pk.local_linear_id()
    scratch[i] = v
    pk.barrier()
    if i == 0 if run == items else i < pk.cdiv(items, run):
        first = 0 if run == items else i * run
        total = scratch[first]
        for k in range(first + 1, min(first + run, items)):
            total = op(total, scratch[k])
            scratch[k] = total
    pk.barrier()


def scan_by_runs(v: Any, op: Any, items: pk.constexpr, run: pk.constexpr) -> Any:
    """Combines the v of each work-item up to this one."""
    scratch = pk.shared(items, typeof(v))
    scan_runs(v, op, scratch, run)
    i = pk.local_linear_id()
    v = scratch[i]
    if run < items:
        for k in range(i // run * run - 1, -1, -run):
            v = op(scratch[k], v)
    pk.barrier()
    return v


def exclusive_scan_by_runs(
    v: Any, op: Any, init: Any, items: pk.constexpr, run: pk.constexpr
) -> Any:
    """Combines init and the v of each work-item before this one."""
    scratch = pk.shared(items, typeof(v))
    scan_runs(v, op, scratch, run)
    i = pk.local_linear_id()
    if run < items:
        for k in range(run - 1, i - 1, run):
            init = op(init, scratch[k])
    if i > 0:
        init = op(init, scratch[i - 1])
    pk.barrier()
    return init


def group_broadcast(v: Any, linear_id: Any) -> Any:
    """The v of one work-item."""
    chosen = pk.shared(1, typeof(v))
    if pk.local_linear_id() == linear_id:
        chosen[0] = v
    pk.barrier()
    v = chosen[0]
    pk.barrier()
    return v
