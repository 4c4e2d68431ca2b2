"""One pass of a radix sort for a GPU, in three launches, so that no group waits for another.

Each row is cut into tiles, and a few tiles make a span. `count_digits` counts each span's digits,
noting how many come before each tile. `sum_counts` finds how many are in earlier spans. `scatter`
has a group for each tile, so that groups which run together write neighbouring memory.
"""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import ordinal, part_of, row_of

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
SECTOR = 8  # counts that one memory access brings


def digit_of(key, shift, descending):
    within = shift & 8 * pk.typeof(key).itemsize - 1  # so the shift needs no test
    return np.int32((ordinal(key, descending) >> within) & (DIGITS - 1))


def load_items(items, tile, first, step):
    """Fills a private array from a tile. Where that is short, its last element fills the rest."""
    last = max(np.int32(len(tile)) - 1, 0)
    if last == pk.group_size(1) * len(items) - 1:
        for k in range(len(items)):
            items[k] = tile[first + k * step]
    else:
        for k in range(len(items)):
            items[k] = tile[min(first + k * step, last)]


@pk.kernel
def count_digits(keys, span, shift, descending, before_tile, counts, ITEMS: pk.constexpr):
    row, group = pk.group_id()
    item, items = pk.local_id(1), pk.group_size(1)
    seen, mine = pk.shared(DIGITS, np.int32), pk.private(ITEMS, keys.dtype)
    own = tuple(first + item for first in range(0, DIGITS, items))  # digits
    for digit in pk.unroll(own):
        if digit < DIGITS:
            seen[digit] = 0
    for number in range(group * span, min((group + 1) * span, before_tile.shape[1])):
        tile = keys[row, number * items * ITEMS : (number + 1) * items * ITEMS]
        load_items(mine, tile, item, items)
        for digit in pk.unroll(own):
            if digit < DIGITS:
                before_tile[row, number, digit] = seen[digit]
        pk.barrier()
        for k in range(ITEMS):
            digit = digit_of(mine[k], shift, descending)
            if item + k * items < np.int32(len(tile)):
                pk.atomic_add(seen, digit, 1)
        pk.barrier()
    for digit in pk.unroll(own):
        if digit < DIGITS:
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


def lanes_with(digit, one):
    """A bit for each lane of the subgroup that has the same digit.

    `one` is an argument of the launch: given a constant, NVIDIA's compiler tests each bit in three
    instructions instead of one.
    """
    peers = pk.ballot(True)
    for bit in range(DIGIT_BITS):
        is_set = digit & one << bit != 0
        lanes = pk.ballot(is_set)
        peers &= lanes if is_set else ~lanes
    return peers


def rank_in_subgroup(digit, seen, one):
    """How many keys with this digit the subgroup has had before this lane's. Updates `seen`."""
    peers = lanes_with(digit, one)
    lane = np.uint64(1) << pk.lane_id()
    rank = np.int32(seen[digit]) + np.int32(pk.popcount(peers & (lane - 1)))
    pk.subgroup_barrier()
    is_last = peers & ~(lane | lane - 1) == 0
    if is_last:
        seen[digit] = rank + 1
    pk.subgroup_barrier()
    return rank


def add_pairs(a, b):
    return a[0] + b[0], a[1] + b[1]


def place_digits(seen, totals, before_span, before_tile, jumps):
    """Turns each subgroup's counts into places in the sorted tile.

    `jumps` is what leads from a place in the tile to one in the row.
    """
    placed = np.int32(0), totals.dtype.type(0)  # in the tile, and in the row
    for first in range(0, DIGITS, pk.group_size(1)):
        digit = min(first + pk.local_id(1), DIGITS - 1)
        has_digit = digit == first + pk.local_id(1)
        total, earlier = totals[digit], before_span[digit] + before_tile[digit]
        count = np.int32(0)
        if has_digit:
            for subgroup in range(pk.num_subgroups()):
                count += seen[subgroup, digit]
        ends = pk.group_scan(add_pairs, (count, total), init=placed)
        if pk.group_size(1) < DIGITS:
            placed = pk.group_broadcast(ends, pk.group_size(1) - 1)
        if has_digit:
            place = ends[0] - count
            jumps[digit] = ends[1] - total + earlier - place
            for subgroup in range(pk.num_subgroups()):
                seen[subgroup, digit], place = place, place + seen[subgroup, digit]


@pk.kernel
def scatter(
    source,
    target,
    before_tile,
    counts,
    span,
    shift,
    descending,
    one,
    ITEMS: pk.constexpr,
    SUBGROUPS: pk.constexpr,
):
    """Sorts its tile in shared memory first, so that keys with one digit are stored together."""
    row, number = pk.group_id()
    item, items = pk.local_id(1), pk.group_size(1)
    tile = tuple(pk.shared(items * ITEMS, column.dtype) for column in source)
    seen, jumps = pk.shared((SUBGROUPS, DIGITS), np.uint16), pk.shared(DIGITS, counts.dtype)
    keys = pk.private(ITEMS, source[0].dtype)
    digits, ranks = pk.private(ITEMS, np.int32), pk.private(ITEMS, np.int32)
    given = part_of(row_of(source, row), number * items * ITEMS, (number + 1) * items * ITEMS)
    size = np.int32(len(given[0]))

    # A subgroup has consecutive keys, so that its ranks keep their order.
    width = min(pk.subgroup_size(), items)
    mine = pk.subgroup_id() * width * ITEMS + pk.lane_id()
    load_items(keys, given[0], mine, width)
    own = seen[pk.subgroup_id()]
    for first in range(0, DIGITS, width):
        own[first + pk.lane_id()] = 0
    for k in range(ITEMS):
        digits[k] = digit_of(keys[k], shift, descending)
    if size < items * ITEMS:  # the rest go last, where they displace nothing
        for k in range(ITEMS):
            digits[k] = digits[k] if mine + k * width < size else DIGITS - 1
    pk.subgroup_barrier()
    for k in range(ITEMS):
        ranks[k] = rank_in_subgroup(digits[k], own, one)
    pk.barrier()
    before_span = counts[row, number // span]
    place_digits(seen, counts[row, -1], before_span, before_tile[row, number], jumps)
    pk.barrier()

    for k in range(ITEMS):
        ranks[k] += own[digits[k]]
        tile[0][ranks[k]] = keys[k]
    if len(source) > 1:
        values = pk.private(ITEMS, source[1].dtype)
        load_items(values, given[1], mine, width)
        for k in range(ITEMS):
            tile[1][ranks[k]] = values[k]
    pk.barrier()
    for k in range(ITEMS):
        place = item + k * items
        to = max(
            place + jumps[digit_of(tile[0][place], shift, descending)], 0
        )  # never from the end
        if place < size:
            for c in pk.unroll(range(len(source))):
                target[c][row, to] = tile[c][place]
