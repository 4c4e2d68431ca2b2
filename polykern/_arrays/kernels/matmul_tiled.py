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


def own_vectors(WIDTH: pk.constexpr, ALONG_DEPTH: pk.constexpr):
    """Where this work-item's vectors start in an operand's tile, as that lies in memory."""
    _, HEIGHT, SIDE = pk.group_size()
    IN_A_ROW = SIDE // 2 // WIDTH if ALONG_DEPTH else 2 * SIDE
    row, vector = divmod(pk.local_linear_id(), IN_A_ROW)
    return tuple(
        (row + r * HEIGHT * SIDE // IN_A_ROW, vector * WIDTH) for r in range(SIDE // HEIGHT)
    )


def vector_or_zeros(x, i, j, WIDTH: pk.constexpr):
    """Past the last term both operands are zero, so padding never meets an infinity."""
    rows, columns = x.shape
    if i < rows and j + WIDTH <= columns:
        return pk.load_vec(x, (i, j), WIDTH)
    zero = x.dtype.type(0)
    return tuple(x[i, j + v] if i < rows and j + v < columns else zero for v in range(WIDTH))


def fetch(x, start, k, WIDTH: pk.constexpr, ALONG_DEPTH: pk.constexpr, INSIDE: pk.constexpr):
    top, left = (start, k) if ALONG_DEPTH else (k, start)
    places = tuple((top + i, left + j) for i, j in own_vectors(WIDTH, ALONG_DEPTH))
    if INSIDE:
        return tuple(pk.load_vec(x, place, WIDTH) for place in places)
    return tuple(vector_or_zeros(x, i, j, WIDTH) for i, j in places)


def stash(tile, vectors, dtype, ALONG_DEPTH: pk.constexpr):
    """A shared tile has a row for each term, however its operand lies in memory."""
    places = own_vectors(len(vectors[0]), ALONG_DEPTH)
    for r in pk.unroll(range(len(vectors))):
        i, j = places[r]
        converted = tuple(tile.dtype.type(dtype(value)) for value in vectors[r])
        if ALONG_DEPTH:
            for v in pk.unroll(range(len(converted))):
                tile[j + v, i] = converted[v]
        else:
            pk.store_vec(tile, (i, j), converted)


def factors(terms, AXIS: pk.constexpr, WIDTH: pk.constexpr):
    """This work-item's, of one row of a shared tile."""
    values = ()
    for first in pk.unroll(range(0, 2 * pk.group_size(2), pk.group_size(AXIS))):
        values += pk.load_vec(terms, (first + pk.local_id(AXIS)) * WIDTH, WIDTH)
    return values


def add_products(sums, left, right, WIDTH: pk.constexpr):
    """One term of each of this work-item's sums."""
    xs, ys = factors(left, 1, WIDTH), factors(right, 2, WIDTH)
    for i in pk.unroll(range(len(xs))):
        for j in pk.unroll(range(len(ys))):
            sums[i, j] += xs[i] * ys[j]


def put(result, i, j, values):
    rows, columns = result.shape
    if i < rows and j + len(values) <= columns:
        pk.store_vec(result, (i, j), values)
    elif i < rows:
        for v in pk.unroll(range(len(values) - 1)):
            if j + v < columns:
                result[i, j + v] = values[v]


@pk.kernel
def multiply_tiles(a, b, out, dtype, total, A_TURNED: pk.constexpr, B_TURNED: pk.constexpr):
    """`out = a @ b`. An operand that is turned is given as its transpose."""
    WIDTH = VECTOR_BYTES // total.itemsize
    HALF = pk.group_size(2) * WIDTH
    TILE, DEPTH = 2 * HALF, pk.group_size(2) // 2
    ROWS = TILE // pk.group_size(1)
    UNROLLED = DEPTH if ROWS > 2 * WIDTH else 1  # a square group has no registers to spare for it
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

    next_left = fetch(x, top, 0, WIDTH, not A_TURNED, INSIDE=False)
    next_right = fetch(y, first, 0, WIDTH, B_TURNED, INSIDE=False)
    for step in range(pk.cdiv(terms, DEPTH)):
        side = step % 2
        stash(left[side], next_left, dtype, not A_TURNED)
        stash(right[side], next_right, dtype, B_TURNED)
        pk.barrier()
        ahead = (step + 1) * DEPTH
        if ahead + DEPTH <= inside:
            next_left = fetch(x, top, ahead, WIDTH, not A_TURNED, INSIDE=True)
            next_right = fetch(y, first, ahead, WIDTH, B_TURNED, INSIDE=True)
        else:
            next_left = fetch(x, top, ahead, WIDTH, not A_TURNED, INSIDE=False)
            next_right = fetch(y, first, ahead, WIDTH, B_TURNED, INSIDE=False)
        for k in range(0, DEPTH, UNROLLED):
            for u in pk.unroll(range(UNROLLED)):
                add_products(sums, left[side, k + u], right[side, k + u], WIDTH)

    for i in pk.unroll(range(ROWS)):
        for half in pk.unroll(range(2)):
            values = tuple(sums[i, half * WIDTH + v] for v in range(WIDTH))
            put(
                result,
                top + row + i // WIDTH * pk.group_size(1) * WIDTH + i % WIDTH,
                first + column + half * HALF,
                values,
            )
