"""One pass of a radix sort for a GPU, in three launches, so that no group waits for another.

Each row is cut into spans. `count_digits` counts each span's digits, `sum_counts` turns those into
the number in earlier spans, and `scatter` moves the span, a tile at a time.
"""

import operator

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import ordinal

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
NARROWEST_SUBGROUP = 8
SECTOR = 8  # counts that one memory access brings


def digit_of(key, shift, descending):
    return np.int32((ordinal(key, descending) >> shift) & (DIGITS - 1))


@pk.kernel
def count_digits(keys, span, shift, descending, counts):
    row, group = pk.group_id()
    item, items = pk.local_id(1), pk.group_size(1)
    seen = pk.shared(DIGITS, np.int32)
    for digit in range(item, DIGITS, items):
        seen[digit] = 0
    pk.barrier()
    mine = keys[row, group * span : (group + 1) * span]
    for i in range(item, len(mine), items):
        pk.atomic_add(seen, digit_of(mine[i], shift, descending), 1)
    pk.barrier()
    for digit in range(item, DIGITS, items):
        counts[row, group, digit] = seen[digit]


@pk.kernel
def sum_counts(counts):
    """Makes each digit's counts an exclusive sum over the spans. The extra span gets the total."""
    row, part, digit = pk.group_id(0), pk.local_id(0), pk.global_id(1)
    spans = counts.shape[1] - 1
    size = pk.cdiv(spans, pk.group_size(0))
    mine = counts[row, part * size : min(spans, (part + 1) * size), digit]
    sums = pk.shared(pk.group_size(), counts.dtype)
    sums[pk.local_id()] = 0
    for count in mine:
        sums[pk.local_id()] += count
    pk.barrier()
    total = counts.dtype.type(0)
    for earlier in range(part):
        total += sums[earlier, pk.local_id(1)]
    for k in range(len(mine)):
        mine[k], total = total, total + mine[k]
    if part == pk.group_size(0) - 1:
        counts[row, spans, digit] = total


def lanes_with(digit):
    """A bit for each lane of the subgroup that has the same digit."""
    peers = pk.ballot(True)
    for bit in range(DIGIT_BITS):
        is_set = (digit >> bit) & 1 != 0
        lanes = pk.ballot(is_set)
        peers &= lanes if is_set else ~lanes
    return peers


def rank_in_subgroup(digit, seen):
    """How many keys with this digit the subgroup has had before this lane's. Updates `seen`."""
    peers = lanes_with(digit)
    lane = np.uint64(1) << pk.lane_id()
    rank = np.int32(seen[digit]) + np.int32(pk.popcount(peers & (lane - 1)))
    pk.subgroup_barrier()
    is_last = peers >> pk.lane_id() == 1
    if is_last:
        seen[digit] = rank + 1
    pk.subgroup_barrier()
    return rank


def place_digits(seen, offsets, jumps):
    """Turns each subgroup's counts into places in the sorted tile, and moves `offsets` past it.

    `jumps` is what leads from a place in the tile to one in the row.
    """
    placed = np.int32(0)
    for first in range(0, DIGITS, pk.group_size(1)):
        digit = first + pk.local_id(1)
        count = np.int32(0)
        for subgroup in range(pk.num_subgroups()):
            count += seen[subgroup, digit]
        end = pk.group_scan(operator.add, count, init=placed)
        placed = pk.group_broadcast(end, pk.group_size(1) - 1)
        place = end - count
        jumps[digit] = offsets[digit] - place
        offsets[digit] += count
        for subgroup in range(pk.num_subgroups()):
            seen[subgroup, digit], place = place, place + seen[subgroup, digit]


def find_offsets(totals, earlier, offsets):
    """Where a span's first key with each digit goes."""
    placed = totals.dtype.type(0)
    for first in range(0, DIGITS, pk.group_size(1)):
        digit = first + pk.local_id(1)
        end = pk.group_scan(operator.add, totals[digit], init=placed)
        placed = pk.group_broadcast(end, pk.group_size(1) - 1)
        offsets[digit] = end - totals[digit] + earlier[digit]


@pk.kernel
def scatter(source, target, counts, span, shift, descending, ITEMS: pk.constexpr):
    """Sorts each tile in shared memory first, so that keys with one digit are stored together."""
    row, group = pk.group_id()
    item, items = pk.local_id(1), pk.group_size(1)
    tile_size = items * ITEMS
    tile = tuple(pk.shared(tile_size, column.dtype) for column in source)
    seen = pk.shared((items // NARROWEST_SUBGROUP, DIGITS), np.uint16)
    offsets, jumps = pk.shared(DIGITS, counts.dtype), pk.shared(DIGITS, counts.dtype)
    keys, ranks = pk.private(ITEMS, source[0].dtype), pk.private(ITEMS, np.int32)
    find_offsets(counts[row, -1], counts[row, group], offsets)

    # A subgroup has consecutive keys, so that its ranks keep their order.
    width = min(pk.subgroup_size(), items)
    mine = pk.subgroup_id() * width * ITEMS + pk.lane_id()
    own = seen[pk.subgroup_id()]
    stop = min(source[0].shape[1], (group + 1) * span)
    for start in range(group * span, stop, tile_size):
        size = min(tile_size, stop - start)
        for k in range(ITEMS):
            keys[k] = source[0][row, start + min(mine + k * width, size - 1)]
        for digit in range(pk.lane_id(), DIGITS, width):
            own[digit] = 0
        pk.subgroup_barrier()
        for k in range(ITEMS):
            exists = mine + k * width < size  # the rest go last, where they displace nothing
            digit = digit_of(keys[k], shift, descending) if exists else DIGITS - 1
            ranks[k] = rank_in_subgroup(digit, own)
        pk.barrier()
        place_digits(seen, offsets, jumps)
        pk.barrier()

        for k in range(ITEMS):
            if mine + k * width < size:
                place = own[digit_of(keys[k], shift, descending)] + ranks[k]
                tile[0][place] = keys[k]
                if len(source) > 1:
                    tile[1][place] = source[1][row, start + mine + k * width]
        pk.barrier()
        for place in range(item, size, items):
            to = place + jumps[digit_of(tile[0][place], shift, descending)]
            for c in pk.unroll(range(len(source))):
                target[c][row, to] = tile[c][place]
