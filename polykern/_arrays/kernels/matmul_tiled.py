"""The matrix product for a GPU: shared tiles feed register tiles.

A square group makes a square tile of the result, `DEPTH` terms of each sum at a time. A work-item
has four blocks of `WIDTH` by `WIDTH`, half a tile apart, so that neighbours read neighbouring
vectors of shared memory. The next terms are on their way while these are multiplied, and go to a
second pair of shared tiles, so a round needs one barrier.
"""

import polykern as pk
from polykern._arrays.kernels.matmul import matrix

VECTOR_BYTES = 16


def own_vector(WIDTH: pk.constexpr, ALONG_DEPTH: pk.constexpr):
    """Where this work-item's vector starts in an operand's tile, as that lies in memory."""
    SIDE = pk.group_size(2)
    row, vector = divmod(pk.local_linear_id(), SIDE // 2 // WIDTH if ALONG_DEPTH else 2 * SIDE)
    return row, vector * WIDTH


def fetch(x, start, k, WIDTH: pk.constexpr, ALONG_DEPTH: pk.constexpr):
    """Past the last term both operands are zero, so padding never meets an infinity."""
    i, j = own_vector(WIDTH, ALONG_DEPTH)
    i, j = (start + i, k + j) if ALONG_DEPTH else (k + i, start + j)
    rows, columns = x.shape
    if i < rows and j + WIDTH <= columns:
        return pk.load_vec(x, (i, j), WIDTH)
    zero = x.dtype.type(0)
    return tuple(x[i, j + v] if i < rows and j + v < columns else zero for v in range(WIDTH))


def stash(tile, values, dtype, ALONG_DEPTH: pk.constexpr):
    """A shared tile has a row for each term, however its operand lies in memory."""
    i, j = own_vector(len(values), ALONG_DEPTH)
    converted = tuple(tile.dtype.type(dtype(value)) for value in values)
    if ALONG_DEPTH:
        for v in pk.unroll(range(len(values))):
            tile[j + v, i] = converted[v]
    else:
        pk.store_vec(tile, (i, j), converted)


def two_vectors(terms, start, WIDTH: pk.constexpr):
    HALF = pk.group_size(2) * WIDTH
    return pk.load_vec(terms, start, WIDTH) + pk.load_vec(terms, start + HALF, WIDTH)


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
    TILE, DEPTH = 2 * HALF, pk.group_size(2) // 2  # one vector of each for each work-item
    # The spare vector in each row puts a column's elements in different banks.
    left = pk.shared((2, DEPTH, TILE + WIDTH), total)
    right = pk.shared((2, DEPTH, TILE + WIDTH), total)
    sums = pk.private((2 * WIDTH, 2 * WIDTH), total, fill=0)
    n, tile_row, tile_column = pk.group_id()
    top, first = tile_row * TILE, tile_column * TILE
    row, column = pk.local_id(1) * WIDTH, pk.local_id(2) * WIDTH
    x, y = matrix(a, n), matrix(b, n)

    next_left = fetch(x, top, 0, WIDTH, not A_TURNED)
    next_right = fetch(y, first, 0, WIDTH, B_TURNED)
    for step in range(pk.cdiv(y.shape[1 if B_TURNED else 0], DEPTH)):
        side = step % 2
        stash(left[side], next_left, dtype, not A_TURNED)
        stash(right[side], next_right, dtype, B_TURNED)
        pk.barrier()
        next_left = fetch(x, top, (step + 1) * DEPTH, WIDTH, not A_TURNED)
        next_right = fetch(y, first, (step + 1) * DEPTH, WIDTH, B_TURNED)
        for k in range(DEPTH):
            xs = two_vectors(left[side, k], row, WIDTH)
            ys = two_vectors(right[side, k], column, WIDTH)
            for i in pk.unroll(range(2 * WIDTH)):
                for j in pk.unroll(range(2 * WIDTH)):
                    sums[i, j] += xs[i] * ys[j]

    result = matrix(out, n)
    for i in pk.unroll(range(2 * WIDTH)):
        for half in pk.unroll(range(2)):
            values = tuple(sums[i, half * WIDTH + v] for v in range(WIDTH))
            put(
                result,
                top + row + i // WIDTH * HALF + i % WIDTH,
                first + column + half * HALF,
                values,
            )
