"""The matrix product for a GPU: shared tiles feed register tiles.

A group makes a square tile of the result, `DEPTH` terms of each sum at a time. A work-item has
blocks of `WIDTH` by `WIDTH`, spread over the tile so that neighbours read neighbouring vectors of
shared memory: two by two of them in a square group, and four by two in one of half the height. The
next terms are on their way while these are multiplied, and go to a second pair of shared tiles, so
a round needs one barrier.
"""

import polykern as pk
from polykern._arrays.kernels.matmul import matrix

VECTOR_BYTES = 16


def vector_or_zeros(x, i, j, inside, WIDTH: pk.constexpr):
    """Past the last term both operands are zero, so padding never meets an infinity."""
    if inside or (i < x.shape[0] and j + WIDTH <= x.shape[1]):
        return pk.load_vec(x, (i, j), WIDTH)
    zero = x.dtype.type(0)
    return tuple(
        x[i, j + v] if i < x.shape[0] and j + v < x.shape[1] else zero for v in range(WIDTH)
    )


def fetch(x, top, left, across, inside, WIDTH: pk.constexpr):
    """This work-item's vectors of a tile that has so many `across`, as it lies in memory."""
    _, HEIGHT, SIDE = pk.group_size()
    me = pk.local_linear_id()
    i, j = top + me // across, left + me % across * WIDTH
    return tuple(
        vector_or_zeros(x, i + r * HEIGHT * SIDE // across, j, inside, WIDTH)
        for r in range(SIDE // HEIGHT)
    )


def stash(tile, vectors, across, dtype, ALONG_DEPTH: pk.constexpr):
    """A shared tile has a row for each term, however its operand lies in memory."""
    _, HEIGHT, SIDE = pk.group_size()
    me = pk.local_linear_id()
    for r in pk.unroll(range(len(vectors))):
        i, j = me // across + r * HEIGHT * SIDE // across, me % across * len(vectors[0])
        converted = tuple(tile.dtype.type(dtype(value)) for value in vectors[r])
        if ALONG_DEPTH:
            for v in pk.unroll(range(len(converted))):
                tile[j + v, i] = converted[v]
        else:
            pk.store_vec(tile, (i, j), converted)


def factors(terms, AXIS: pk.constexpr, WIDTH: pk.constexpr):
    """This work-item's vectors, of one row of a shared tile."""
    firsts = range(0, 2 * pk.group_size(2), pk.group_size(AXIS))
    return tuple(pk.load_vec(terms, (first + pk.local_id(AXIS)) * WIDTH, WIDTH) for first in firsts)


def add_products(sums, left, right, WIDTH: pk.constexpr):
    """One term of each of this work-item's sums."""
    xs, ys = factors(left, 1, WIDTH), factors(right, 2, WIDTH)
    for i in pk.unroll(range(len(sums))):
        for j in pk.unroll(range(2 * WIDTH)):
            sums[i, j] += xs[i // WIDTH][i % WIDTH] * ys[j // WIDTH][j % WIDTH]


def put(result, i, j, values):
    if i < result.shape[0] and j + len(values) <= result.shape[1]:
        pk.store_vec(result, (i, j), values)
    elif i < result.shape[0]:
        for v in pk.unroll(range(len(values) - 1)):
            if j + v < result.shape[1]:
                result[i, j + v] = values[v]


@pk.kernel
def multiply_tiles(a, b, out, dtype, total, A_TURNED: pk.constexpr, B_TURNED: pk.constexpr):
    """`out = a @ b`. An operand that is turned is given as its transpose."""
    WIDTH = VECTOR_BYTES // total.itemsize
    HALF = pk.group_size(2) * WIDTH
    TILE, DEPTH = 2 * HALF, pk.group_size(2) // 2
    ROWS = TILE // pk.group_size(1)
    UNROLLED = DEPTH if ROWS > 2 * WIDTH else 1  # a square group has no registers to spare for it
    A_ACROSS, B_ACROSS = (TILE if A_TURNED else DEPTH) // WIDTH, (
        DEPTH if B_TURNED else TILE
    ) // WIDTH
    # The spare vector in each row puts a column's elements in different banks.
    left = pk.shared((2, DEPTH, TILE + WIDTH), total)
    right = pk.shared((2, DEPTH, TILE + WIDTH), total)
    sums = pk.private((ROWS, 2 * WIDTH), total, fill=0)
    n, tile_row, tile_column = pk.group_id()
    top, first = tile_row * TILE, tile_column * TILE
    row, column = pk.local_id(1) * WIDTH, pk.local_id(2) * WIDTH
    x, y = matrix(a, n), matrix(b, n)
    result, terms = matrix(out, n), y.shape[1 if B_TURNED else 0]
    is_whole = top + TILE <= result.shape[0] and first + TILE <= result.shape[1]
    inside = terms if is_whole else 0  # terms that need no test of the edges

    in_x, in_y = (0, top) if A_TURNED else (top, 0), (first, 0) if B_TURNED else (0, first)
    next_left = fetch(x, in_x[0], in_x[1], A_ACROSS, False, WIDTH)
    next_right = fetch(y, in_y[0], in_y[1], B_ACROSS, False, WIDTH)
    for step in range(pk.cdiv(terms, DEPTH)):
        side = step % 2
        stash(left[side], next_left, A_ACROSS, dtype, not A_TURNED)
        stash(right[side], next_right, B_ACROSS, dtype, B_TURNED)
        pk.barrier()
        ahead = (step + 1) * DEPTH
        in_x = (ahead, top) if A_TURNED else (top, ahead)
        in_y = (first, ahead) if B_TURNED else (ahead, first)
        if ahead + DEPTH <= inside:
            next_left = fetch(x, in_x[0], in_x[1], A_ACROSS, True, WIDTH)
            next_right = fetch(y, in_y[0], in_y[1], B_ACROSS, True, WIDTH)
        else:
            next_left = fetch(x, in_x[0], in_x[1], A_ACROSS, False, WIDTH)
            next_right = fetch(y, in_y[0], in_y[1], B_ACROSS, False, WIDTH)
        for k in range(0, DEPTH, UNROLLED):
            for u in pk.unroll(range(UNROLLED)):
                add_products(sums, left[side, k + u], right[side, k + u], WIDTH)

    for i in pk.unroll(range(ROWS)):
        for side in pk.unroll(range(2)):
            values = tuple(sums[i, side * WIDTH + v] for v in range(WIDTH))
            put(
                result,
                top + row + i // WIDTH * pk.group_size(1) * WIDTH + i % WIDTH,
                first + column + side * HALF,
                values,
            )
