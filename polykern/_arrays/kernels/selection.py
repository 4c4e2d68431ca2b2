"""Keeping the elements whose flag is set, in order.

The flags are bytes, cut into parts. One launch counts each part's, and once the counts have been
summed into `ends`, another moves the elements. With `x=None` it writes their positions instead.
"""

import operator

import numpy as np

import polykern as pk

FLAGS = 16  # that a GPU's work-item reads at once


@pk.kernel(group_size=1)
def count_runs(mask, counts, length):
    part, count = pk.group_id(), 0
    for flag in mask[part * length : part * length + length]:
        count += flag != 0
    counts[part] = count


@pk.kernel(group_size=1)
def select_runs(mask, x, ends, out, length):
    """Writes every element, and moves on after those to keep: there is no branch to mispredict."""
    part = pk.group_id()
    i, place, end = part * length, ends[part - 1] if part > 0 else 0, ends[part]
    while place < end:
        out[place] = i if x is None else x[i]
        place += mask[i] != 0
        i += 1


def flag_bits(mask):
    """This work-item's flags, as the bits of a word."""
    first, bits = pk.global_id() * FLAGS, np.uint32(0)
    if len(mask) - first >= FLAGS:
        flags = pk.load_vec(mask, first, FLAGS)
        for k in pk.unroll(range(FLAGS)):
            bits |= np.uint32(flags[k] != 0) << k
    else:
        for k in range(len(mask) - first):
            bits |= np.uint32(mask[first + k] != 0) << k
    return bits


@pk.kernel
def count_tiles(mask, counts):
    count = pk.group_reduce(operator.add, np.int32(pk.popcount(flag_bits(mask))))
    if pk.local_id() == 0:
        counts[pk.group_id()] = count


@pk.kernel
def select_tiles(mask, x, ends, out):
    """Work-items count consecutive flags, and then move elements side by side."""
    GROUP = pk.group_size()
    words, places = pk.shared(GROUP, np.uint32), pk.shared(GROUP, np.int32)
    part, me = pk.group_id(), pk.local_id()
    bits = flag_bits(mask)
    words[me] = bits
    places[me] = pk.group_scan(operator.add, np.int32(pk.popcount(bits)), exclusive=True, init=0)
    pk.barrier()
    start = ends[part - 1] if part > 0 else 0
    bit = np.uint32(1) << (me % FLAGS)
    for k in pk.unroll(range(FLAGS)):
        owner = (k * GROUP + me) // FLAGS
        if words[owner] & bit:
            i = (part * FLAGS + k) * GROUP + me
            place = start + places[owner] + np.int32(pk.popcount(words[owner] & (bit - 1)))
            out[place] = i if x is None else x[i]


@pk.kernel
def take_slices(x, positions, out):
    """`out = x[:, positions, :]`. Where the last axis is too short to share out, `out` is flat."""
    if out.ndim == 3:
        row, k, column = pk.global_id()
    else:
        rest, column = divmod(pk.global_id(), x.shape[2])
        row, k = divmod(rest, len(positions))
    out[pk.global_id()] = x[row, positions[k], column]
