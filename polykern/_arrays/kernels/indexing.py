"""Reading and writing through arrays of indices.

`indices` has a 1-D array for each of some neighbouring axes of `array`, which has `BEFORE` axes
ahead of those. `picked` has one axis in their place. A negative index counts from the end.
"""

import numpy as np

import polykern as pk


@pk.kernel
def check_bounds(indices, lengths, outside):
    j = pk.global_id()
    for k in pk.unroll(range(len(indices))):
        if not -lengths[k] <= indices[k][j] < lengths[k]:
            outside[0] = 1


def wrapped(index, length):
    place = pk.typeof(length)(index)
    return place + length if place < 0 else place


def located(indices, j, lengths):
    return tuple(wrapped(axis[j], length) for axis, length in zip(indices, lengths))


@pk.kernel
def gather(picked, array, indices, BEFORE: pk.constexpr):
    ids = tuple(pk.global_id(axis) for axis in range(picked.ndim))
    at = located(indices, ids[BEFORE], array.shape[BEFORE:])
    picked[ids] = array[(*ids[:BEFORE], *at, *ids[BEFORE + 1 :])]


@pk.kernel
def scatter(array, picked, indices, last, BEFORE: pk.constexpr):
    """Where indices repeat, only the one in `last` writes. That is None if any of them may."""
    ids = tuple(pk.global_id(axis) for axis in range(picked.ndim))
    at = located(indices, ids[BEFORE], array.shape[BEFORE:])
    if last is None or last[at] == ids[BEFORE]:
        array[(*ids[:BEFORE], *at, *ids[BEFORE + 1 :])] = picked[ids]


@pk.kernel
def scatter_in_order(array, picked, indices, BEFORE: pk.constexpr):
    """One work-item for each index of the axes ahead, so that the last of equal indices wins."""
    ahead = (pk.global_id(),)[:BEFORE]
    for j in range(len(indices[0])):
        at = located(indices, j, array.shape[BEFORE:])
        if picked.ndim == BEFORE + 1:
            array[(*ahead, *at)] = picked[(*ahead, j)]
        else:
            for k in range(picked.shape[-1]):
                array[(*ahead, *at, k)] = picked[(*ahead, j, k)]


@pk.kernel
def clear_last(last, indices):
    """Only the places that are indexed, so that a few writes to a large array stay cheap."""
    last[located(indices, pk.global_id(), last.shape)] = 0


@pk.kernel
def find_last(last, indices):
    j = pk.global_id()
    pk.atomic_max(last, located(indices, j, last.shape), j)


@pk.kernel
def store_where(target, mask, value):
    """An array with fewer axes than `target` is constant along the last ones."""
    index = tuple(pk.global_id(axis) for axis in range(target.ndim))
    element = value[index[: value.ndim]]  # read under the flag, it would keep a CPU from vectors
    if mask[index[: mask.ndim]]:
        target[index] = element


def coordinate(position, step, length):
    return np.int64(position // step % length)
