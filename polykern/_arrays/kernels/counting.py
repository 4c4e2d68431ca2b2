"""Counting values, and summing their weights, into bins.

Integers may be added in any order, so counts use atomics. Floats may not: each sum of weights
belongs to one work-item, and those are then added in a fixed order.
"""

import operator

import numpy as np

import polykern as pk


@pk.kernel(group_size=1)
def add_runs(x, weights, sums, length):
    """For a CPU: a thread adds a part of `x` into its own row of bins."""
    part = pk.group_id()
    bins = sums[part]
    for k in range(len(bins)):
        bins[k] = 0
    for i in range(part * length, min(part * length + length, len(x))):
        bins[x[i]] += 1 if weights is None else weights[i]


def add_count(words, k, count):
    """Adds to a 64-bit count by its two words, since a device may have no atomics that wide."""
    before = pk.atomic_add(words, 2 * k, count)
    if before + count < before:
        pk.atomic_add(words, 2 * k + 1, 1)


@pk.kernel
def count_directly(x, words):
    """For many bins, which work-items seldom want at the same time."""
    add_count(words, np.int64(x[pk.global_id()]), np.uint32(1))


@pk.kernel
def count_in_groups(x, words, BINS: pk.constexpr, WIDTH: pk.constexpr):
    """For few bins: a group counts its share of `x` in shared memory first."""
    counts = pk.shared(BINS, np.uint32)
    bins = len(words) // 2
    for k in range(pk.local_id(), bins, pk.group_size()):
        counts[k] = 0
    pk.barrier()
    vectors = len(x) // WIDTH
    for i in range(pk.global_id(), vectors, pk.global_size()):
        for value in pk.unroll(pk.load_vec(x, i * WIDTH, WIDTH)):
            pk.atomic_add(counts, np.int32(value), 1)
    for i in range(vectors * WIDTH + pk.global_id(), len(x), pk.global_size()):
        pk.atomic_add(counts, np.int32(x[i]), 1)
    pk.barrier()
    for k in range(pk.local_id(), bins, pk.group_size()):
        if counts[k]:
            add_count(words, k, counts[k])


@pk.kernel
def weigh_in_groups(x, weights, sums, BINS: pk.constexpr):
    """For very few bins: each work-item has its own, and a group writes a row of `sums`."""
    own = pk.shared((BINS, pk.group_size()), sums.dtype)
    me = pk.local_id()
    for k in range(sums.shape[1]):
        own[k, me] = 0
    for i in range(pk.global_id(), len(x), pk.global_size()):
        own[np.int32(x[i]), me] += weights[i]
    for k in range(sums.shape[1]):
        total = pk.group_reduce(operator.add, own[k, me])
        if me == 0:
            sums[pk.group_id(), k] = total


@pk.kernel
def mark_firsts(keys, weights, pairs):
    """Pairs each weight with whether it is the first of its key. The keys are sorted."""
    i = pk.global_id()
    pairs[i] = (i == 0 or keys[i - 1] != keys[i], weights[i])


def add_within_key(left, right):
    return right if right[0] else (left[0], left[1] + right[1])


@pk.kernel
def keep_lasts(keys, pairs, out):
    """After a scan, the last pair of each key has its sum."""
    i = pk.global_id()
    if i == len(keys) - 1 or keys[i + 1] != keys[i]:
        out[np.int64(keys[i])] = pairs[i][1]
