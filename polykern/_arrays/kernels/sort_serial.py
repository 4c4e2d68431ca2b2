"""Radix sort for a processor, where each work-item takes a long run.

A long row is split once into buckets that fit in a cache. A bucket, or a shorter row, is sorted by
the highest digits in which its keys differ: just enough, usually two, to leave few keys out of
order whatever their width. Each stretch that has some is then sorted in the same way.
"""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.ordering import copy, move, ordinal, part_of, row_of

DIGIT_BITS = 11  # the counters of two digits stay in the first cache
BLOCK = 256  # keys whose digits are found together, with vectors, before they are used one by one
SPARE_BITS = 3  # beyond those that would tell apart evenly spread keys, so that few are left tied
SHORT = 64  # up to here, comparing all pairs beats counting
TINY = 7  # fewer than fill a vector
LANES = 16
SEARCHED = 64  # keys that are checked together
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


def count(keys, low, shift, mask, descending, counts):
    for digit in range(len(counts)):
        counts[digit] = 0
    digits = pk.private(BLOCK, np.uint32)
    for start in range(0, len(keys), BLOCK):
        block = keys[start : start + BLOCK]
        find_digits(block, low, shift, mask, descending, digits)
        for i in range(len(block)):
            counts[digits[i]] = counts[digits[i]] + 1  # `+=` would be atomic


def to_offsets(counts):
    """Gives the greatest count."""
    total = most = 0
    for digit in range(len(counts)):
        seen = counts[digit]
        counts[digit] = total
        total, most = total + seen, max(most, seen)
    return most


def distribute(source, target, low, shift, mask, descending, offsets, bucket_of=None):
    """Moves each key to the next place for its digit, or for the digit's bucket."""
    digits = pk.private(BLOCK, np.uint32)
    for start in range(0, len(source[0]), BLOCK):
        block = part_of(source, start, start + BLOCK)
        find_digits(block[0], low, shift, mask, descending, digits)
        for i in range(len(block[0])):
            bucket = digits[i] if bucket_of is None else bucket_of[digits[i]]
            to = offsets[bucket]
            offsets[bucket] = to + 1
            move(target, to, block, i)


def sort_short(run, spare, descending):
    """Puts each key after those that sort before it, which it counts without a branch."""
    n = len(run[0])
    word = pk.typeof(ordinal(run[0][0], descending))
    words = pk.private(SHORT, word)
    compared = n if n <= TINY else pk.cdiv(n, LANES) * LANES  # whole vectors
    for i in range(n, compared):
        words[i] = ~word(0)
    for i in range(n):
        words[i] = ordinal(run[0][i], descending)
        move(spare, i, run, i)
    for i in range(n):
        rank, mine = 0, words[i]
        for j in range(compared):
            rank += (words[j] < mine) | ((words[j] == mine) & (j < i))
        move(run, rank, spare, i)


def sort_roughly(run, spare, descending):
    """Sorts by `(ordinal - low) >> shift`, and gives `low` and `shift`."""
    n = len(run[0])
    if n <= SHORT:
        sort_short(run, spare, descending)
        return 0, 0
    low, high, disordered = survey(run[0], descending)
    if not disordered:
        return low, 0

    differing = bit_length(high - low)
    widest = min(DIGIT_BITS, bit_length(np.uint64(n)) - 1)
    bits = differing if differing <= widest else min(widest, pk.cdiv(differing, 2))
    mask = (np.uint32(1) << bits) - 1
    offsets = pk.private((2, 1 << DIGIT_BITS), pk.typeof(n))
    top, lower = offsets[0, : 1 << bits], offsets[1, : 1 << bits]
    below = differing - bits
    count(run[0], low, below, mask, descending, top)
    crowd = to_offsets(top)
    digits = pk.cdiv(min(below, bit_length(np.uint64(crowd)) + SPARE_BITS), bits)
    shift = max(0, below - digits * bits)

    source, target = run, spare
    for digit in range(digits):
        count(source[0], low, shift + digit * bits, mask, descending, lower)
        to_offsets(lower)
        distribute(source, target, low, shift + digit * bits, mask, descending, lower)
        source, target = target, source
    distribute(source, target, low, below, mask, descending, top)
    if digits % 2 == 0:
        copy(spare, run)
    return low, shift


def first_descent(keys, descending):
    """The index of the first key that sorts before the one to its left, or else the length."""
    n = len(keys)
    for start in range(1, n, SEARCHED):
        found = n
        for i in range(start, min(n, start + SEARCHED)):  # no early exit, so that it is vectorised
            descends = ordinal(keys[i], descending) < ordinal(keys[i - 1], descending)
            found = min(found, i if descends else n)
        if found < n:
            return found
    return n


def next_disorder(keys, start, stop, low, shift, descending):
    """The first stretch that `sort_roughly` left tied and that is out of order, or an empty one."""

    def rough(i):
        return (ordinal(keys[i], descending) - low) >> shift

    first = end = start + first_descent(keys[start:stop], descending)
    if end < stop:
        tied = rough(end)
        while first > start and rough(first - 1) == tied:
            first -= 1
        while end < stop and rough(end) == tied:
            end += 1
    return first, end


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
    count(keys[start:stop], low, shift, ~np.uint32(0), descending, counts[pk.global_id()])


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
            offsets[s, bucket] = offsets[s, bucket] + counts[s, b]  # `+=` would be atomic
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
    mine, next_places = part_of(source, start, stop), offsets[pk.global_id()]
    distribute(mine, target, low, shift, ~np.uint32(0), descending, next_places, bucket_of)


@pk.kernel
def sort_buckets(columns, spare, bounds, descending):
    first, end = share(len(bounds) - 1)
    warm = part_of(spare, bounds[first], bounds[end])  # every bucket here reuses its start
    for bucket in range(first, end):
        sort_run(part_of(columns, bounds[bucket], bounds[bucket + 1]), warm, descending)
