"""Radix sort for a processor, where each work-item takes a long run.

A long row is split once into buckets that fit in a cache. A bucket, or a shorter row, is sorted by
two digits: the highest in which its keys differ. That leaves few keys out of order, whatever their
width, and each stretch that has some is then sorted in the same way.
"""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import copy, move, ordinal, part_of, row_of

DIGIT_BITS = 11  # the counters of two digits stay in the first cache
BLOCK = 256  # keys whose digits are found together, with vectors, before they are used one by one
SHORT = 48  # up to here, comparing all pairs beats counting
LANES = 16
MAX_DEPTH = 8  # of stretches within stretches: each level settles at least 10 of 64 bits


def bit_length(word):
    return 8 * pk.typeof(word).itemsize - int(np.int32(pk.clz(word)))


def survey(keys, descending):
    """The least and the greatest ordinal, and whether any key is out of order."""
    low = high = ordinal(keys[0], descending)
    disorder = pk.typeof(low)(0)
    for i in range(1, len(keys)):
        word = ordinal(keys[i], descending)
        low, high = min(low, word), max(high, word)
        disorder |= word < ordinal(keys[i - 1], descending)
    return low, high, disorder != 0


def find_digits(keys, low, shift, mask, descending, digits):
    for i in range(len(keys)):
        digits[i] = np.uint32((ordinal(keys[i], descending) - low) >> shift) & mask


def to_offsets(counts):
    total = 0
    for digit in range(len(counts)):
        counts[digit], total = total, total + counts[digit]


def distribute(source, target, offsets, low, shift, mask, descending):
    digits = pk.private(BLOCK, np.uint32)
    for start in range(0, len(source[0]), BLOCK):
        block = part_of(source, start, start + BLOCK)
        find_digits(block[0], low, shift, mask, descending, digits)
        for i in range(len(block[0])):
            to = offsets[digits[i]]
            offsets[digits[i]] = to + 1
            move(target, to, block, i)


def sort_short(run, spare, descending):
    """Puts each key after those that sort before it, which it counts without a branch."""
    n = len(run[0])
    word = pk.typeof(ordinal(run[0][0], descending))
    words = pk.private(SHORT, word, fill=0)
    for i in range(n):
        words[i] = ordinal(run[0][i], descending)
        move(spare, i, run, i)
    for start in range(0, n, LANES):
        ranks = pk.private(LANES, word, fill=0)
        for j in range(n):
            for lane in range(LANES):
                mine = words[start + lane]
                ranks[lane] += (words[j] < mine) | ((words[j] == mine) & (j < start + lane))
        for lane in range(min(LANES, n - start)):
            move(run, np.int32(ranks[lane]), spare, start + lane)


def sort_roughly(run, spare, descending):
    """Sorts by `(ordinal - low) >> shift`, and gives `low` and `shift`."""
    keys = run[0]
    n = len(keys)
    low, high, disordered = survey(keys, descending)
    if not disordered:
        return low, 0
    if n <= SHORT:
        sort_short(run, spare, descending)
        return low, 0

    differing = bit_length(high - low)
    widest = min(DIGIT_BITS, bit_length(np.uint64(n)) - 1)
    bits = differing if differing <= widest else min(widest, pk.cdiv(differing, 2))
    shift = max(0, differing - 2 * bits)
    mask = (np.uint32(1) << bits) - 1
    counts = pk.private((2, 1 << DIGIT_BITS), pk.typeof(n))
    for digit in range(1 << bits):
        counts[0, digit] = counts[1, digit] = 0
    lower, upper = pk.private(BLOCK, np.uint32), pk.private(BLOCK, np.uint32)
    for start in range(0, n, BLOCK):
        block = keys[start : start + BLOCK]
        for i in range(len(block)):
            both = np.uint32((ordinal(block[i], descending) - low) >> shift)
            lower[i], upper[i] = both & mask, both >> bits
        for i in range(len(block)):
            counts[0, lower[i]] += 1
            counts[1, upper[i]] += 1

    to_offsets(counts[0, : 1 << bits])
    distribute(run, spare, counts[0], low, shift, mask, descending)
    if differing > bits:
        to_offsets(counts[1, : 1 << bits])
        distribute(spare, run, counts[1], low, shift + bits, mask, descending)
    else:
        copy(spare, run)
    return low, shift


def next_disorder(keys, start, stop, low, shift, descending):
    """The first stretch that `sort_roughly` left tied and that is out of order, or an empty one."""
    for i in range(start + 1, stop):
        word = ordinal(keys[i], descending)
        if word < ordinal(keys[i - 1], descending):
            tied = (word - low) >> shift
            first, end = i - 1, i + 1
            while first > start and (ordinal(keys[first - 1], descending) - low) >> shift == tied:
                first -= 1
            while end < stop and (ordinal(keys[end], descending) - low) >> shift == tied:
                end += 1
            return first, end
    return stop, stop


def sort_run(run, spare, descending):
    """In place. A kernel cannot recurse, so a stack holds the stretches that are roughly sorted."""
    keys = run[0]
    start, stop = 0, len(keys)
    stack = pk.private(MAX_DEPTH, pk.typeof((stop, ordinal(keys[0], descending), stop)))
    depth = 0
    while start < stop:
        stretch = part_of(run, start, stop)
        low, shift = sort_roughly(stretch, part_of(spare, 0, stop - start), descending)
        if shift:
            stack[depth] = (stop, low, shift)
            depth += 1
            stop = start
        start = stop
        while depth and start == stop:
            end, low, shift = stack[depth - 1]
            start, stop = next_disorder(keys, start, end, low, shift, descending)
            depth -= start == stop


def share(n):
    """This work-item's part of `range(n)`."""
    size = pk.cdiv(n, pk.global_size())
    start = min(n, pk.global_id() * size)
    return start, min(n, start + size)


@pk.kernel
def sort_rows(columns, spare, descending):
    """`spare` has a row for each work-item."""
    first, end = share(len(columns[0]))
    for row in range(first, end):
        sort_run(row_of(columns, row), row_of(spare, pk.global_id()), descending)


@pk.kernel
def survey_shares(keys, descending, found):
    start, stop = share(len(keys))
    low, high, disordered = survey(keys[max(0, start - 1) : stop], descending)
    found[0, pk.global_id()] = low
    found[1, pk.global_id()] = high
    found[2, pk.global_id()] = disordered


@pk.kernel
def count_bins(keys, low, shift, descending, counts):
    start, stop = share(len(keys))
    mine = counts[pk.global_id()]
    for b in range(len(mine)):
        mine[b] = 0
    bins = pk.private(BLOCK, np.uint32)
    for first in range(start, stop, BLOCK):
        block = keys[first : min(stop, first + BLOCK)]
        find_digits(block, low, shift, ~np.uint32(0), descending, bins)
        for i in range(len(block)):
            mine[bins[i]] += 1


@pk.kernel
def plan_buckets(counts, size, bucket_of, offsets, bounds):
    """Joins neighbouring bins into buckets of about `size`, however the keys are spread.

    `offsets` is where each share's part of each bucket starts.
    """
    shares, bins = counts.shape
    buckets = len(bounds) - 1
    for s in range(shares):
        for bucket in range(buckets):
            offsets[s, bucket] = 0
    before = 0
    for b in range(bins):
        bucket = before // size
        bucket_of[b] = bucket
        for s in range(shares):
            offsets[s, bucket] += counts[s, b]
            before += counts[s, b]
    total = 0
    for bucket in range(buckets):
        bounds[bucket] = total
        for s in range(shares):
            offsets[s, bucket], total = total, total + offsets[s, bucket]
    bounds[buckets] = total


@pk.kernel
def split(source, target, low, shift, descending, bucket_of, offsets):
    start, stop = share(len(source[0]))
    mine = offsets[pk.global_id()]
    bins = pk.private(BLOCK, np.uint32)
    for first in range(start, stop, BLOCK):
        block = part_of(source, first, min(stop, first + BLOCK))
        find_digits(block[0], low, shift, ~np.uint32(0), descending, bins)
        for i in range(len(block[0])):
            bucket = bucket_of[bins[i]]
            to = mine[bucket]
            mine[bucket] = to + 1
            move(target, to, block, i)


@pk.kernel
def sort_buckets(columns, spare, bounds, descending):
    first, end = share(len(bounds) - 1)
    warm = part_of(spare, bounds[first], bounds[end])  # every bucket here reuses its start
    for bucket in range(first, end):
        sort_run(part_of(columns, bounds[bucket], bounds[bucket + 1]), warm, descending)
