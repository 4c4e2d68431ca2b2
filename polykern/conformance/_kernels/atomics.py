"""Every 32-bit atomic, on global and on shared memory."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()

BINS = 256
EMPTY = -1


@pk.kernel(group_size=128)
def histogram(values, counts):
    """Count in shared memory first, so that few atomics reach the global bins."""
    bins = pk.shared(BINS, pk.int32)
    lid = pk.local_id()
    for b in range(lid, BINS, pk.group_size()):
        bins[b] = 0
    pk.barrier()
    for i in range(pk.global_id(), len(values), pk.global_size()):
        pk.atomic_add(bins, values[i], 1)
    pk.barrier()
    for b in range(lid, BINS, pk.group_size()):
        pk.atomic_add(counts, b, bins[b])


@cases.of(histogram)
def _(data):
    values = data.bits(100_003, dtype=np.uint8)
    launch = Launch(values, np.zeros(BINS, np.int32), groups=7)
    return launch.gives(counts=np.bincount(values, minlength=BINS))


@pk.kernel
def bucket_statistics(buckets, values, table):
    """The rows of `table` are each bucket's sum, negated sum, least and greatest value."""
    i = pk.global_id()
    bucket, value = buckets[i], values[i]
    pk.atomic_add(table, (0, bucket), value)
    pk.atomic_sub(table, (1, bucket), value)
    pk.atomic_min(table[2], bucket, value)
    pk.atomic_max(table[3], bucket, value)


def _statistics(dtype):
    @cases.of(bucket_statistics, np.dtype(dtype).name)
    def _(data):
        buckets = data.ints(50_001, low=0, high=13)
        # Whole numbers add exactly in any order. As uint32, the negative ones are the greatest.
        values = (data.ints(50_001, low=-90, high=9) + buckets * 9).astype(dtype)
        table = np.full((4, 13), 20, dtype)
        expected = table.copy()
        for row, ufunc in enumerate((np.add, np.subtract, np.minimum, np.maximum)):
            ufunc.at(expected[row], buckets, values)
        return Launch(buckets, values, table, ndrange=50_001).gives(table=expected, epsilons=0)


for _dtype in (np.int32, np.uint32, np.float32):
    _statistics(_dtype)


@pk.kernel(group_size=64)
def group_extremes(x, out):
    """Each group's sum, least and greatest value, by float atomics on shared memory."""
    found = pk.shared(3, x.dtype)
    lid, i = pk.local_id(), pk.global_id()
    if lid == 0:
        found[0], found[1], found[2] = 0, np.inf, -np.inf
    pk.barrier()
    if i < len(x):
        pk.atomic_add(found, 0, x[i])
        pk.atomic_min(found, 1, x[i])
        pk.atomic_max(found, 2, x[i])
    pk.barrier()
    if lid < 3:
        out[pk.group_id(), lid] = found[lid]


@cases.of(group_extremes)
def _(data):
    x, starts = data.ints(301, low=-999, high=999, dtype=np.float32), np.arange(0, 301, 64)
    expected = np.stack([f.reduceat(x, starts) for f in (np.add, np.minimum, np.maximum)], 1)
    return Launch(x, data.blank(5, 3), groups=5).gives(out=expected, epsilons=0)


@pk.kernel
def mark_bits(members, seen, unseen, odd):
    """Three bit sets: the values that occur, that do not, and that occur an odd number of times."""
    member = members[pk.global_id()]
    word, bit = member // 32, np.uint32(1) << (member % 32)
    pk.atomic_or(seen, word, bit)
    pk.atomic_and(unseen, word, ~bit)
    pk.atomic_xor(odd, word, bit)


@cases.of(mark_bits)
def _(data):
    members = data.ints(401, low=0, high=11 * 32)
    counts = np.bincount(members, minlength=11 * 32)
    seen, odd = (np.packbits(b, bitorder="little").view("<u4") for b in (counts, counts % 2))
    zeros = np.zeros(11, np.uint32)
    launch = Launch(members, zeros.copy(), ~zeros, zeros.copy(), ndrange=401)
    return launch.gives(seen=seen, unseen=~seen, odd=odd)


@pk.kernel
def keep_positive(x, count, kept):
    """Append to a list: the counter's old value is this work-item's slot."""
    i = pk.global_id()
    if x[i] > 0:
        kept[pk.atomic_add(count, 0, 1)] = x[i]


@cases.of(keep_positive)
def _(data):
    x = data.floats(50_001)
    positive = np.sort(x[x > 0])
    launch = Launch(x, np.zeros(1, np.int32), data.blank(len(positive)), ndrange=len(x))
    return launch.gives(count=[len(positive)], kept=lambda kept: (np.sort(kept) == positive).all())


@pk.kernel
def hash_insert(keys, slots):
    """Insert into a set with open addressing."""
    key = keys[pk.global_id()]
    slot = key * 31 % len(slots)
    while True:
        previous = pk.atomic_cas(slots, slot, EMPTY, key)
        if previous == EMPTY or previous == key:
            return
        slot = (slot + 1) % len(slots)


@cases.of(hash_insert)
def _(data):
    keys = data.ints(701, low=0, high=2000)
    launch = Launch(keys, np.full(811, EMPTY, np.int32), ndrange=701)
    return launch.gives(slots=lambda s: np.array_equal(np.sort(s[s != EMPTY]), np.unique(keys)))


@pk.kernel
def claim_cells(cells, taken, prices, claims):
    """The first work-item to reach a cell counts it, and halves a price of exactly 8."""
    cell = cells[pk.global_id()]
    if pk.atomic_exchange(taken, cell, 1) == 0:
        pk.atomic_add(claims, 0, 1)
        if pk.atomic_cas(prices, cell, 8.0, 4.0) < 0:
            pk.atomic_exchange(prices, cell, 0.5)  # a negative price is reset


@cases.of(claim_cells)
def _(data):
    cells = data.ints(333, low=0, high=201)
    prices = data.random.choice(np.float32([-3, 5, 8]), 201)
    taken = np.isin(np.arange(201), cells)
    expected = np.select([taken & (prices == 8), taken & (prices < 0)], [4, 0.5], prices)
    launch = Launch(cells, np.zeros(201, np.uint32), prices, np.zeros(1, np.uint32), ndrange=333)
    return launch.gives(taken=taken, prices=expected, claims=[taken.sum()])


@pk.kernel
def tally_votes(choices, weights, total, counts, odd, seen, rounded, last):
    """Many work-items update each element, so each `+=` and its like is atomic."""
    i = pk.global_id()
    choice = choices[i]
    total[0] += weights[i]
    counts[choice] += 1
    odd[choice] ^= 1
    seen[choice] |= weights[i] > 6
    rounded[choice] += weights[i]  # each sum is a float, and is truncated
    pk.atomic_max(last, 0, i)


@cases.of(tally_votes)
def _(data):
    choices = data.ints(2003, low=0, high=301).astype(np.uint16)
    weights = data.ints(2003, low=0, high=32).astype(np.float32) / 4
    bins = (np.zeros(301, dtype) for dtype in (np.int64, np.uint8, np.bool_, np.int32))
    last = np.zeros(1, np.int32)
    launch = Launch(choices, weights, np.zeros(1, np.float32), *bins, last, ndrange=2003)
    counts = np.bincount(choices, minlength=301)
    return launch.gives(
        total=[weights.sum()],
        counts=counts,
        odd=counts % 2,
        seen=np.bincount(choices, weights > 6, 301) > 0,
        rounded=np.bincount(choices, np.trunc(weights), 301),
        last=[2002],
    )
