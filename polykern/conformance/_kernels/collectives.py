"""Reductions, scans and broadcasts, over groups and subgroups."""

import itertools
import operator
from typing import NamedTuple

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch
from polykern.conformance._kernels.subgroups import at_some_width

cases = Cases()


@pk.kernel(group_size=128)
def normalise_rows(x, out):
    """Softmax, with a group for each row."""
    row, lid = x[pk.group_id()], pk.local_id()
    peak = -np.inf
    for j in range(lid, len(row), pk.group_size()):
        peak = max(peak, row[j])
    peak = pk.group_reduce(max, peak)
    total = 0.0
    for j in range(lid, len(row), pk.group_size()):
        total += pk.exp(row[j] - peak)
    total = pk.group_reduce(operator.add, total)
    for j in range(lid, len(row), pk.group_size()):
        out[pk.group_id(), j] = pk.exp(row[j] - peak) / total


@cases.of(normalise_rows)
def _(data):
    x = data.floats(5, 333, low=-9, high=9)
    x[3, 200] = np.nan
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    expected = weights / weights.sum(axis=1, keepdims=True)
    return Launch(x, data.blank(5, 333), groups=5).gives(out=expected)


@pk.kernel(group_size=70)
def running_sums(x, inclusive, exclusive):
    """Scans a row a chunk at a time, so each collective is reached again and again."""
    row, lid = pk.group_id(), pk.local_id()
    carry = 1000
    for start in range(0, x.shape[1], pk.group_size()):
        j = start + lid
        v = x[row, j] if j < x.shape[1] else 0
        upto = pk.group_scan(operator.add, v, init=carry)
        before = pk.group_scan(operator.add, v, exclusive=True, init=carry)
        if j < x.shape[1]:
            inclusive[row, j], exclusive[row, j] = upto, before
        carry = pk.group_broadcast(upto, pk.group_size() - 1)


@cases.of(running_sums)
def _(data):
    x = data.ints(3, 301, low=-99, high=99)
    sums = 1000 + x.cumsum(axis=1)
    outputs = (data.blank(3, 301, dtype=np.int32) for _ in range(2))
    return Launch(x, *outputs, groups=3).gives(inclusive=sums, exclusive=sums - x)


def compose(f, g):
    """The map `x -> scale * x + shift` that does f, then g. The order matters."""
    return f[0] * g[0], f[1] * g[0] + g[1]


def _composed(maps):
    """The shift of each prefix of some maps."""
    return [shift for _, shift in itertools.accumulate(zip(*maps, strict=True), compose)]


@pk.kernel(group_size=(5, 14))
def compose_maps(scale, shift, out):
    g, i = pk.group_id(1), pk.local_linear_id()
    f = scale[g, i], shift[g, i]
    out[0, g, i] = pk.group_reduce(compose, f)[1]
    out[1, g, i] = pk.group_scan(compose, f)[1]
    out[2, g, i] = pk.group_scan(compose, f, exclusive=True, init=(3, 5))[1]


@cases.of(compose_maps)
def _(data):
    scale, shift = data.bits(2, 70, dtype=np.uint32) | 1, data.bits(2, 70, dtype=np.uint32)
    scans = np.array([_composed(maps) for maps in zip(scale, shift, strict=True)])
    started = np.insert(scale, 0, 3, axis=1), np.insert(shift, 0, 5, axis=1)
    before = [_composed(maps)[:-1] for maps in zip(*started, strict=True)]
    launch = Launch(scale, shift, data.blank(3, 2, 70, dtype=np.uint32), groups=(1, 2))
    return launch.gives(out=[scans[:, [-1] * 70], scans, before])


class Best(NamedTuple):
    value: pk.float32
    position: pk.int32


def better(a, b):
    return b if b.value > a.value else a


@pk.kernel(group_size=96)
def best_in_group(x, positions, counts):
    """The first of the greatest values, and how many equal it."""
    i = pk.global_id()
    best = pk.group_reduce(better, Best(x[i], i))
    count = pk.group_reduce(operator.add, x[i] == best.value)
    if pk.local_id() == 0:
        positions[pk.group_id()], counts[pk.group_id()] = best.position, count


@cases.of(best_in_group)
def _(data):
    x = data.floats(3, 96, low=0, high=20).round()
    outputs = (data.blank(3, dtype=np.int32) for _ in range(2))
    return Launch(x.ravel(), *outputs, groups=3).gives(
        positions=x.argmax(axis=1) + 96 * np.arange(3),
        counts=(x == x.max(axis=1, keepdims=True)).sum(axis=1),
    )


@pk.kernel
def subgroup_totals(x, out):
    i = pk.global_id()
    v = x[i]
    out[0, i] = pk.subgroup_reduce(operator.add, v)
    out[1, i] = pk.subgroup_reduce(compose, (v | 1, v))[1]
    out[2, i] = pk.subgroup_scan(max, v)
    out[3, i] = pk.subgroup_scan(lambda a, b: a ^ b, v, exclusive=True, init=7)


def _totals(size, variant):
    @cases.of(subgroup_totals, variant)
    def _(data):
        x = data.bits(2, size, dtype=np.uint32)

        def of_subgroup(v):
            totals = [[v.sum(dtype=v.dtype)] * len(v), _composed((v | 1, v))[-1:] * len(v)]
            return [*totals, np.maximum.accumulate(v), np.bitwise_xor.accumulate(v) ^ v ^ 7]

        def reference(width):
            with np.errstate(over="ignore"):
                runs = (group[k : k + width] for group in x for k in range(0, size, width))
                return np.hstack([of_subgroup(run) for run in runs])

        out = data.blank(4, 2 * size, dtype=np.uint32)
        launch = Launch(x.ravel(), out, groups=2, group_size=size)
        return launch.gives(out=at_some_width(reference))


_totals(128, "full")
_totals(75, "partial")
