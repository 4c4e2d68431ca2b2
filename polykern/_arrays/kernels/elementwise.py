"""Applying a function at each index.

An operand is a number or a struct, an array, or None for the element of `out` that is about to be
replaced. An array with fewer axes than `out` is constant along the last ones. `out` is an array,
or a tuple of arrays for a function that returns a tuple.
"""

import numpy as np

import polykern as pk

TILE = 32
TILE_GROUP = (1, 8, TILE)


@pk.kernel
def for_each(f):
    index = pk.global_id()
    if isinstance(index, tuple):
        f(*index)
    else:
        f(index)


@pk.kernel
def map_elements(f, out, *operands):
    """One element for each work-item, in any layout."""
    ids = pk.global_id()
    index = ids if isinstance(ids, tuple) else (ids,)
    result = f(
        *tuple(
            out[index] if x is None else x[index[: x.ndim]] if isinstance(x, np.ndarray) else x
            for x in operands
        )
    )
    if isinstance(out, tuple):
        for k in pk.unroll(range(len(out))):
            out[k][index] = result[k]
    else:
        out[index] = result


@pk.kernel
def map_vectors(f, WIDTH: pk.constexpr, out, *operands):
    """`WIDTH` neighbours for each work-item, so that each 1-D array takes one wide access."""
    n = len(out[0] if isinstance(out, tuple) else out)
    first = pk.global_id() * WIDTH
    if first + WIDTH <= n:
        vectors = tuple(
            (
                pk.load_vec(out if x is None else x, first, WIDTH)
                if x is None or (isinstance(x, np.ndarray) and x.ndim)
                else None
            )
            for x in operands
        )
        results = tuple(
            f(
                *tuple(
                    v[k] if v is not None else x[()] if isinstance(x, np.ndarray) else x
                    for x, v in zip(operands, vectors)
                )
            )
            for k in range(WIDTH)
        )
        if isinstance(out, tuple):
            for k in pk.unroll(range(len(out))):
                pk.store_vec(out[k], first, tuple(result[k] for result in results))
        else:
            pk.store_vec(out, first, results)
    else:
        for i in range(first, n):
            result = f(
                *tuple(
                    out[i] if x is None else x[(i,)[: x.ndim]] if isinstance(x, np.ndarray) else x
                    for x in operands
                )
            )
            if isinstance(out, tuple):
                for k in pk.unroll(range(len(out))):
                    out[k][i] = result[k]
            else:
                out[i] = result


@pk.kernel(group_size=TILE_GROUP)
def map_tiles(f, CROSSED: pk.constexpr, out, *operands):
    """A square of a 3-D `out` for each group.

    The `CROSSED` operands lie in memory as if transposed, so they are read down their columns into
    shared memory, whose rows are padded to put a column in different banks.
    """
    layer, top, left = pk.group_id(0), pk.group_id(1) * TILE, pk.group_id(2) * TILE
    _, row, lane = pk.local_id()
    _, height, width = out.shape
    tiles = tuple(
        pk.shared((TILE, TILE + 1), x.dtype) if crossed else None
        for x, crossed in zip(operands, CROSSED)
    )
    for j in range(row, TILE, pk.group_size(1)):
        if top + lane < height and left + j < width:
            for k in pk.unroll(range(len(operands))):
                if CROSSED[k]:
                    tiles[k][j, lane] = operands[k][layer, top + lane, left + j]
    pk.barrier()
    for i in range(row, TILE, pk.group_size(1)):
        if top + i < height and left + lane < width:
            index = (layer, top + i, left + lane)
            out[index] = f(
                *tuple(
                    (
                        x[index[: x.ndim]]
                        if isinstance(x, np.ndarray) and tile is None
                        else out[index] if x is None else x if tile is None else tile[lane, i]
                    )
                    for x, tile in zip(operands, tiles)
                )
            )


def identity(x):
    return x


def select(condition, x, y):
    """`np.where`, for structs too. Its type is the join of those of `x` and `y`."""
    return x if condition else y


def angle_in_degrees(z):
    return np.degrees(np.angle(z))


def converting_to(dtype: type, f: object) -> object:
    def converted(*operands):
        return f(*tuple(dtype(x) for x in operands))

    return converted


def dividing(f: object, results: int) -> object:
    """As in NumPy, an integer divided by zero gives zero."""

    def divided(x, y):
        return f(x, y) if y != 0 else 0

    def divided_with_remainder(x, y):
        return f(x, y) if y != 0 else (0, 0)

    return divided if results == 1 else divided_with_remainder


def rounding_to(decimals: int) -> object:
    def round(x):
        return np.round(x, decimals)

    return round
