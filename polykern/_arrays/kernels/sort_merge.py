"""Sorts that only compare, and so take any key: blocks are sorted, and then merged in pairs."""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import copy, move, ordinals, part_of, row_of

BLOCK = 2048  # what a processor's work-item sorts or merges
FIRST_RUN = 8
BANKS = 32


def taken_from_left(keys, middle, count, paths: pk.constexpr, descending):
    """How many of the first `count` keys of a merge come from `keys[:middle]`."""
    low, high = max(0, count - (len(keys) - middle)), min(count, middle)
    while low < high:
        taken = low + (high - low) // 2
        right = ordinals(keys[middle + count - taken - 1], paths, descending)
        if right < ordinals(keys[taken], paths, descending):
            high = taken
        else:
            low = taken + 1
    return low


def merge(keys, middle, start, stop, paths: pk.constexpr, descending, put):
    """Calls `put(to, at)` for places `start` to `stop` in the merge of two neighbouring runs."""
    i = taken_from_left(keys, middle, start, paths, descending)
    j = middle + start - i
    for to in range(start, stop):
        from_right = i == middle or (
            j < len(keys)
            and ordinals(keys[j], paths, descending) < ordinals(keys[i], paths, descending)
        )
        put(to, j if from_right else i)
        i, j = i + (not from_right), j + from_right


def merge_part(source, target, run, start, stop, paths: pk.constexpr, descending):
    """Fills `target[start:stop]`, which lies within one pair of runs."""
    first = start - start % (2 * run)
    pair, merged = part_of(source, first, first + 2 * run), part_of(target, first, first + 2 * run)
    size = len(pair[0])

    def put(to, at):
        move(merged, to, pair, at)

    merge(pair[0], min(run, size), start - first, min(size, stop - first), paths, descending, put)


def insertion_sort(source, target, paths: pk.constexpr, descending):
    for i in range(len(source[0])):
        key, to = ordinals(source[0][i], paths, descending), i
        while to > 0 and key < ordinals(target[0][to - 1], paths, descending):
            move(target, to, target, to - 1)
            to -= 1
        move(target, to, source, i)


@pk.kernel
def sort_blocks(columns, spare, paths: pk.constexpr, descending):
    """For a processor: sorts each block in place."""
    row, block = pk.global_id()
    home = part_of(row_of(columns, row), block * BLOCK, (block + 1) * BLOCK)
    away = part_of(row_of(spare, row), block * BLOCK, (block + 1) * BLOCK)
    size = len(home[0])
    for start in range(0, size, FIRST_RUN):
        stop = start + FIRST_RUN
        insertion_sort(part_of(home, start, stop), part_of(away, start, stop), paths, descending)
    source, target, is_home, run = away, home, False, FIRST_RUN
    while run < size:
        for start in range(0, size, 2 * run):
            merge_part(source, target, run, start, start + 2 * run, paths, descending)
        source, target, is_home, run = target, source, not is_home, 2 * run
    if not is_home:
        copy(away, home)


@pk.kernel
def merge_blocks(source, target, run, paths: pk.constexpr, descending):
    """For a processor: merges the sorted runs in pairs, a block of the result at a time."""
    row, block = pk.global_id()
    start = block * BLOCK
    merge_part(
        row_of(source, row), row_of(target, row), run, start, start + BLOCK, paths, descending
    )


def exchange(keys, origins, low, high, swapped, paths: pk.constexpr, descending):
    """Puts two places in order. Ties go by origin, which makes the network stable."""
    a, b = (high, low) if swapped else (low, high)
    key_a, key_b, origin_a, origin_b = keys[a], keys[b], origins[a], origins[b]
    first = (*ordinals(key_a, paths, descending), origin_a)
    second = (*ordinals(key_b, paths, descending), origin_b)
    if (second < first) != swapped:
        keys[a], keys[b], origins[a], origins[b] = key_b, key_a, origin_b, origin_a


def bitonic_sort(keys, origins, slots, width, size, paths: pk.constexpr, descending):
    """Sorts the first `size` of each `width` slots.

    Every exchange puts the lesser key first, so the slots past `size` never take part.
    """
    run = np.int32(1)
    while run < width:
        stride = run
        while stride > 0:
            pk.barrier()
            for pair in range(pk.local_id(1), slots // 2, pk.group_size(1)):
                low = 2 * pair - (pair & (stride - 1))
                high = low ^ (2 * run - 1) if stride == run else low + stride
                # Near pairs use half of the banks, so half of the lanes start with the other half.
                swapped = stride < BANKS and pair & (BANKS // 2) != 0
                if high & (width - 1) < size:
                    places = np.uint32(low), np.uint32(high)  # which cannot count from the end
                    exchange(keys, origins, *places, swapped, paths, descending)
            stride //= 2
        run *= 2
    pk.barrier()


@pk.kernel
def sort_tiles(source, target, width_bits, paths: pk.constexpr, descending, TILE: pk.constexpr):
    """For a GPU: a group sorts a tile of a long row, or as many short rows as fit. May be in place.

    A row has `1 << width_bits` slots of the tile.
    """
    item, items = pk.local_id(1), pk.group_size(1)
    tile = tuple(pk.shared(TILE, column.dtype) for column in source)
    origins = pk.shared(TILE, np.int32)
    rows, n = source[0].shape
    width = np.int32(1 << width_bits)
    first_row, start = pk.group_id(0) * (TILE >> width_bits), pk.group_id(1) * width
    slots = np.int32(min(TILE >> width_bits, rows - first_row) * width)
    size = min(width, n - start)

    for slot in range(item, slots, items):
        row, i = first_row + (slot >> width_bits), slot & (width - 1)
        if i < size:
            origins[slot] = slot
            move(tile, slot, source, (row, start + i))
    bitonic_sort(tile[0], origins, slots, width, size, paths, descending)
    for slot in range(item, slots, items):
        row, i = first_row + (slot >> width_bits), slot & (width - 1)
        if i < size:
            target[0][row, start + i] = tile[0][slot]
            if len(source) > 1:
                target[1][row, start + i] = tile[1][origins[slot]]


@pk.kernel
def merge_tiles(source, target, run, paths: pk.constexpr, descending, TILE: pk.constexpr):
    """For a GPU: merges the sorted runs in pairs. A group makes one tile of the result."""
    row, start = pk.group_id(0), pk.group_id(1) * TILE
    item, items = pk.local_id(1), pk.group_size(1)
    tile = tuple(pk.shared(TILE, column.dtype) for column in source)
    origins, cuts = pk.shared(TILE, np.int32), pk.shared(2, pk.typeof(start))
    first = start - start % (2 * run)
    pair = part_of(row_of(source, row), first, first + 2 * run)
    middle, size = min(run, len(pair[0])), min(TILE, len(pair[0]) - (start - first))

    if item < 2:
        count = start - first + item * size
        cuts[item] = taken_from_left(pair[0], middle, count, paths, descending)
    pk.barrier()
    left, from_left = cuts[0], cuts[1] - cuts[0]
    right = middle + start - first - left
    for slot in range(item, size, items):
        move(tile, slot, pair, left + slot if slot < from_left else right + slot - from_left)
    pk.barrier()

    def put(to, at):
        origins[to] = at

    each = pk.cdiv(TILE, items) | 1  # odd, so that the lanes write to different banks
    if item * each < size:
        stop = min(size, (item + 1) * each)
        merge(tile[0][:size], from_left, item * each, stop, paths, descending, put)
    pk.barrier()
    for slot in range(item, size, items):
        move(target, (row, start + slot), tile, origins[slot])
