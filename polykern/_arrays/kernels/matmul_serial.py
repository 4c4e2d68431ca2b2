"""The matrix product for a processor's caches and vector registers.

A group of one work-item makes a block of the result. It packs a panel of each operand into its
own arrays, which stay in the cache, and adds their product a register tile at a time.
"""

import polykern as pk
from polykern._arrays.kernels.matmul import matrix

# A register tile is 6, 12 or 24 vectors for AVX-512, AVX2 or NEON, in rows of whole packs of lanes.
TILE_BYTES = 6 * 64
TILE_COLUMNS = 16
# These keep a group's three arrays within what `cpu` puts on the stack.
BLOCK_ROWS = 96
BLOCK_BYTES = 512
TERMS = 80  # of each sum that are packed at a time, if they have four bytes


def clear(block, top, bottom, first, last):
    for i in range(top, bottom):
        for j in range(first, last):
            block[i, j] = 0


def pack(panel, source, dtype, TRANSPOSED: pk.constexpr):
    """Copies `source`, or its transpose, to the corner of `panel`, reading along its rows."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            panel[(j, i) if TRANSPOSED else (i, j)] = dtype(source[i, j])


def add_tile(sums, left, right, depth, TILE_ROWS: pk.constexpr):
    """`sums += left @ right`, in the corner of each."""
    tile = pk.private((TILE_ROWS, TILE_COLUMNS), sums.dtype)
    for i in pk.unroll(range(TILE_ROWS)):
        for j in range(TILE_COLUMNS):
            tile[i, j] = left[i, 0] * right[0, j]
    for k in range(1, depth):
        for i in pk.unroll(range(TILE_ROWS)):
            for j in range(TILE_COLUMNS):
                tile[i, j] += left[i, k] * right[k, j]
    for i in pk.unroll(range(TILE_ROWS)):
        for j in range(TILE_COLUMNS):
            sums[i, j] += tile[i, j]


@pk.kernel(group_size=(1, 1, 1))
def multiply_blocks(a, b, out, dtype, total, A_TURNED: pk.constexpr, B_TURNED: pk.constexpr):
    """`out = a @ b`. An operand that is turned is given as its transpose."""
    TILE_ROWS = max(1, TILE_BYTES // (TILE_COLUMNS * max(4, total.itemsize)))
    COLUMNS = BLOCK_BYTES // total.itemsize
    DEPTH = TERMS * 4 // total.itemsize
    left = pk.shared((BLOCK_ROWS, DEPTH), total)
    right = pk.shared((DEPTH, COLUMNS + TILE_COLUMNS), total)  # a column spreads over the cache
    sums = pk.shared((BLOCK_ROWS, COLUMNS), total)
    n, block_row, block_column = pk.group_id()
    top, first = block_row * BLOCK_ROWS, block_column * COLUMNS
    x, y = matrix(a, n), matrix(b, n)
    result = matrix(out, n)[top : top + BLOCK_ROWS, first : first + COLUMNS]
    rows, columns = result.shape
    inner = y.shape[1 if B_TURNED else 0]

    # Tiles are whole, so the last may have spare rows and columns, which are never stored.
    whole_rows = pk.cdiv(rows, TILE_ROWS) * TILE_ROWS
    whole_columns = pk.cdiv(columns, TILE_COLUMNS) * TILE_COLUMNS
    clear(left, rows, whole_rows, 0, min(inner, DEPTH))
    clear(right, 0, min(inner, DEPTH), columns, whole_columns)
    clear(sums, 0, whole_rows, 0, whole_columns)

    for k in range(0, inner, DEPTH):
        depth = min(DEPTH, inner - k)
        if A_TURNED:
            pack(left, x[k : k + depth, top : top + rows], dtype, True)
        else:
            pack(left, x[top : top + rows, k : k + depth], dtype, False)
        if B_TURNED:
            pack(right, y[first : first + columns, k : k + depth], dtype, True)
        else:
            pack(right, y[k : k + depth, first : first + columns], dtype, False)
        for j in range(0, columns, TILE_COLUMNS):
            for i in range(0, rows, TILE_ROWS):
                add_tile(sums[i:, j:], left[i:], right[:, j:], depth, TILE_ROWS)
    pack(result, sums[:rows, :columns], total, False)
