"""Moving a tile between global and shared memory, with neighbouring work-items side by side.

The tile has a gap after each 128 bytes, so that work-items which then take several consecutive
elements each use different banks.
"""

import polykern as pk


def padded(index, T):
    """Where an element is kept in a tile."""
    return index + index // max(128 // T.itemsize, 1) * max(4 // T.itemsize, 1)


# `padded(first + k)`, in a run that starts at a multiple of its length. Few have a gap.
def padded_in_run(first, k, RUN: pk.constexpr, T):
    if max(128 // T.itemsize, 1) % RUN == 0:
        return padded(first, T) + k
    return padded(first + k, T)


def load_tile(tile, x, start, size, MOST: pk.constexpr, WIDTH: pk.constexpr, convert):
    """Copies `size` elements from `x[start:]`, `WIDTH` at once."""
    me, GROUP = pk.local_linear_id(), pk.group_size(1)
    ROUNDS = pk.cdiv(MOST, GROUP * WIDTH)
    whole = size - size % WIDTH
    if whole > 0:
        # No load is guarded, so that all are under way before the first is needed.
        last = max(whole - WIDTH, 0)
        loaded = tuple(
            pk.load_vec(x, start + min((r * GROUP + me) * WIDTH, last), WIDTH)
            for r in range(ROUNDS)
        )
        for r in pk.unroll(range(ROUNDS)):
            i = (r * GROUP + me) * WIDTH
            if i < whole:
                for k in pk.unroll(range(WIDTH)):
                    tile[padded_in_run(i, k, WIDTH, tile.dtype)] = convert(loaded[r][k])
    if WIDTH > 1:
        for i in range(whole + me, size, GROUP):
            tile[padded(i, tile.dtype)] = convert(x[start + i])


def store_tile(out, tile, start, size, MOST: pk.constexpr, WIDTH: pk.constexpr, convert):
    """The reverse of `load_tile`."""
    me, GROUP = pk.local_linear_id(), pk.group_size(1)
    whole = size - size % WIDTH
    for r in pk.unroll(range(pk.cdiv(MOST, GROUP * WIDTH))):
        i = (r * GROUP + me) * WIDTH
        if i < whole:
            pk.store_vec(
                out,
                start + i,
                tuple(convert(tile[padded_in_run(i, k, WIDTH, tile.dtype)]) for k in range(WIDTH)),
            )
    if WIDTH > 1:
        for i in range(whole + me, size, GROUP):
            out[start + i] = convert(tile[padded(i, tile.dtype)])
