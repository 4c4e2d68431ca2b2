"""Subgroup ids, shuffles and ballots. Each kernel writes out the width, which is the device's."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()

WIDTHS = (8, 16, 32, 64)


def at_some_width(reference):
    """Holds if the result is what `reference` gives for one of the widths that devices have."""
    return lambda actual: any(np.array_equal(actual, reference(width)) for width in WIDTHS)


@pk.kernel(group_size=(5, 14))
def subgroup_geometry(out):
    """70 work-items leave a partial last subgroup at every width."""
    row = out[pk.group_id(1), pk.local_linear_id()]
    row[0], row[1] = pk.subgroup_size(), pk.num_subgroups()
    row[2], row[3] = pk.subgroup_id(), pk.lane_id()


@cases.of(subgroup_geometry)
def _(data):
    def reference(width):
        return [[(width, pk.cdiv(70, width), *divmod(k, width)) for k in range(70)]] * 3

    out = data.blank(3, 70, 4, dtype=np.int32)
    return Launch(out, groups=(1, 3)).gives(out=at_some_width(reference))


@pk.kernel(group_size=70)
def shuffles(x, lanes, out):
    i = pk.global_id()
    v = x[i]
    out[0, i] = pk.shuffle(v, lanes[i])
    out[1, i] = pk.shuffle_up(v, 3)
    out[2, i] = pk.shuffle_down(v, 5)
    out[3, i] = pk.shuffle_xor(v, 9)
    # A tuple moves as a whole, whatever the types of its items.
    small, negative = pk.shuffle_xor((np.int8(i % 100), v < 0), 1)
    out[4, i] = -small if negative else small


def _shuffles(dtype):
    @cases.of(shuffles, np.dtype(dtype).name)
    def _(data):
        x = data.floats(140) if dtype is np.float32 else data.bits(140, dtype=dtype)
        lanes = data.ints(140, low=-2, high=70)
        i = np.arange(140)

        def reference(width):
            lane = i % 70 % width
            count = np.minimum(width, 70 - (i % 70 - lane))

            def moved(values, source):
                return values[np.where((source >= 0) & (source < count), i - lane + source, i)]

            rows = [moved(x, source) for source in (lanes, lane - 3, lane + 5, lane ^ 9)]
            return [*rows, moved(np.where(x < 0, -(i % 100), i % 100), lane ^ 1).astype(dtype)]

        launch = Launch(x, lanes, data.blank(5, 140, dtype=dtype), groups=2)
        return launch.gives(out=at_some_width(reference))


for _dtype in (np.float32, np.int64):
    _shuffles(_dtype)


@pk.kernel(group_size=70)
def compact_by_ballot(x, kept, count):
    """One atomic for each subgroup reserves room for all the values that it keeps."""
    i, lane = pk.global_id(), pk.lane_id()
    keep = i < len(x) and x[i] > 0
    votes = pk.ballot(keep)
    start = 0
    if lane == 0:
        start = pk.atomic_add(count, 0, pk.popcount(votes))
    start = pk.shuffle(start, 0)
    if keep:
        kept[start + pk.popcount(votes & ((1 << lane) - 1))] = x[i]


@cases.of(compact_by_ballot)
def _(data):
    x = data.floats(333)
    positive = np.sort(x[x > 0])
    launch = Launch(x, data.blank(len(positive)), np.zeros(1, np.int32), groups=5)
    return launch.gives(
        kept=lambda kept: np.array_equal(np.sort(kept), positive), count=[len(positive)]
    )


@pk.kernel(group_size=70)
def swap_neighbours(x, out):
    """Neighbours share a subgroup at every width, so they need not wait for the group."""
    staged = pk.shared(pk.group_size(), x.dtype)
    lid = pk.local_id()
    staged[lid] = x[pk.global_id()]
    pk.subgroup_barrier()
    out[pk.global_id()] = staged[lid ^ 1]


@cases.of(swap_neighbours)
def _(data):
    x = data.floats(210)
    return Launch(x, data.blank(210), groups=3).gives(out=x[np.arange(210) ^ 1])
