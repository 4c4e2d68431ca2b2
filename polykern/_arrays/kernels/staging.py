"""Moving a tile between global and shared memory, with neighbouring work-items side by side.

The tile has a gap after each 128 bytes, so that work-items which then take several consecutive
elements each use different banks.
"""

import polykern as pk


def padded(index, T):
    """Where an element is kept in a tile."""
    return index + index // max(128 // T.itemsize, 1) * max(4 // T.itemsize, 1)


def load_tile(tile, x, start, size, FULL: pk.constexpr, WIDTH: pk.constexpr):
    """Copies `size` elements from `x[start:]`, and `WIDTH` at once if there are `FULL` of them."""
    me, GROUP = pk.local_linear_id(), pk.group_size(1)
    if size == FULL:
        for first in pk.unroll(range(0, FULL, GROUP * WIDTH)):
            i = first + me * WIDTH
            if first + GROUP * WIDTH <= FULL or i < FULL:
                values = pk.load_vec(x, start + i, WIDTH)
                for k in pk.unroll(range(WIDTH)):
                    tile[padded(i + k, tile.dtype)] = values[k]
    else:
        for i in range(me, size, GROUP):
            tile[padded(i, tile.dtype)] = x[start + i]


def store_tile(out, tile, start, size, FULL: pk.constexpr, WIDTH: pk.constexpr):
    """The reverse of `load_tile`."""
    me, GROUP = pk.local_linear_id(), pk.group_size(1)
    if size == FULL:
        for first in pk.unroll(range(0, FULL, GROUP * WIDTH)):
            i = first + me * WIDTH
            if first + GROUP * WIDTH <= FULL or i < FULL:
                values = tuple(tile[padded(i + k, tile.dtype)] for k in range(WIDTH))
                pk.store_vec(out, start + i, values)
    else:
        for i in range(me, size, GROUP):
            out[start + i] = tile[padded(i, tile.dtype)]
