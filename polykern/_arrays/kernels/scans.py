"""Scans along the middle axis of an array seen as `[rows, n, columns]`.

A long axis is cut into parts, and a kernel is launched twice. With `out=None` it writes the total
of each part but the last to `totals`. Once those have been scanned, it starts each part from the
total before it. So no group waits for another, and `op` needs no neutral element.

Values are combined in the type `T`. Each element is read before it is written, by the group that
writes it, so `out` may be `x`.
"""

import polykern as pk
from polykern._arrays.kernels.staging import load_tile, padded, store_tile

BLOCK = 8


def begin(op, init, value):
    """The running value after the first element of an axis."""
    return value if init is None else op(init, value)


def scan_block(op, x, first, T):
    """The scan of `BLOCK` elements. It depends on no other block, so a CPU overlaps several."""
    block = pk.private(BLOCK, T)
    block[0] = x[first]
    for k in pk.unroll(range(1, BLOCK)):
        block[k] = op(block[k - 1], T(x[first + k]))
    return tuple(block[k] for k in range(BLOCK))


@pk.kernel(group_size=(1, 1))
def scan_runs(op, x, out, totals, init, length, T, EXCLUSIVE: pk.constexpr):
    """For a CPU, and one column: a thread runs through a part of `x[rows, n]`."""
    row, part = pk.group_id()
    start = part * length
    stop = start + min(length, x.shape[1] - start)
    # The part's own total is kept apart from what came before, which may dwarf each element.
    total = T(x[row, start])
    before = total if init is None else T(init)
    continued = init is not None
    if out is not None:
        if totals is not None and part > 0:
            before, continued = totals[row, part - 1], True
        out[row, start] = before if EXCLUSIVE else T(op(before, total)) if continued else total

    blocks_end = stop - (stop - start - 1) % BLOCK
    for i in range(start + 1, blocks_end, BLOCK):
        block = scan_block(op, x[row], i, T)
        if out is not None:
            left = T(op(before, total)) if continued else total
            for k in pk.unroll(range(BLOCK)):
                last = k - 1 if EXCLUSIVE else k
                out[row, i + k] = left if last < 0 else op(left, block[last])
        total = T(op(total, block[-1]))
    for i in range(blocks_end, stop):
        previous, total = total, T(op(total, T(x[row, i])))
        if out is not None:
            own = previous if EXCLUSIVE else total
            out[row, i] = T(op(before, own)) if continued else own
    if out is None:
        totals[row, part] = total


@pk.kernel
def scan_columns(op, x, out, totals, init, length, T, EXCLUSIVE: pk.constexpr):
    """For many columns: a work-item goes down a part of one, beside its neighbours."""
    row, part, column = pk.global_id()
    start = part * length
    stop = start + min(length, x.shape[1] - start)
    total = T(x[row, start, column])
    before = total if init is None else T(init)
    continued = init is not None
    if out is not None:
        if totals is not None and part > 0:
            before, continued = totals[row, part - 1, column], True
        first = before if EXCLUSIVE else T(op(before, total)) if continued else total
        out[row, start, column] = first
    for i in range(start + 1, stop):
        previous, total = total, T(op(total, T(x[row, i, column])))
        if out is not None:
            own = previous if EXCLUSIVE else total
            out[row, i, column] = T(op(before, own)) if continued else own
    if out is None:
        totals[row, part, column] = total


@pk.kernel
def scan_tiles(
    op,
    x,
    out,
    totals,
    init,
    n,
    span,
    length,
    T,
    EXCLUSIVE: pk.constexpr,
    COLUMNS: pk.constexpr,
    ITEMS: pk.constexpr,
    LOAD: pk.constexpr,
    STORE: pk.constexpr,
):
    """For a GPU, and few columns: a group goes through flat `x` a tile at a time.

    A step is `COLUMNS` elements. Each `span` steps are one long row or several short ones, of `n`
    steps each, and a group takes `length` steps of those. In a tile, the work-items form a team
    for each column, and each takes `ITEMS` consecutive steps.
    """
    TEAM = pk.group_size(1) // COLUMNS
    STEPS = TEAM * ITEMS
    tile = pk.shared(
        (
            STEPS * COLUMNS * 33 // 32
            if T.itemsize <= 4
            else STEPS * COLUMNS + STEPS * COLUMNS // max(128 // T.itemsize, 1)
        ),
        T,
    )
    ends = pk.shared(pk.group_size(1), T)

    def join(left, right):
        """Of (whether a scan begins within, the running value at the end)."""
        return right if right[0] else (left[0], T(op(left[1], right[1])))

    def advance(running, value, begins):
        return T(begin(op, init, value)) if begins else T(op(running, value))

    row, part = pk.group_id()
    me = pk.local_id(1)
    column, rank = me // TEAM, me % TEAM
    start = row * span + part * length
    steps = min(length, span - part * length, len(x) // COLUMNS - start)
    carry, continued = T(x[start * COLUMNS]) if init is None else T(init), False
    if out is not None and totals is not None and part > 0 and column < COLUMNS:
        carry, continued = totals[row, part - 1, column], True

    for done in range(0, steps, STEPS):
        size = min(STEPS, steps - done)
        load_tile(tile, x, (start + done) * COLUMNS, size * COLUMNS, STEPS * COLUMNS, LOAD)
        pk.barrier()

        mine = size - rank * ITEMS if column < COLUMNS else 0
        first = rank * ITEMS * COLUMNS + column
        position = (part * length + done + rank * ITEMS) % n
        closed, total, at = rank == 0 or mine <= 0, carry, position
        for k in pk.unroll(range(ITEMS)):
            if k < mine:
                value = tile[padded(first + k * COLUMNS, T)]
                if k == 0 and at > 0 and not (rank == 0 and continued):
                    total = value
                else:
                    total = advance(total, value, at == 0)
                closed = closed or at == 0
                at = at + 1 if at + 1 < n else 0
        ends[me] = pk.group_scan(join, (closed, total))[1]
        pk.barrier()

        if out is not None:
            running, at = carry if rank == 0 else ends[me - 1], position
            for k in pk.unroll(range(ITEMS)):
                if k < mine:
                    slot = padded(first + k * COLUMNS, T)
                    previous, running = running, advance(running, tile[slot], at == 0)
                    tile[slot] = running if not EXCLUSIVE else T(init) if at == 0 else previous
                    at = at + 1 if at + 1 < n else 0
            pk.barrier()
            store_tile(out, tile, (start + done) * COLUMNS, size * COLUMNS, STEPS * COLUMNS, STORE)
        if column < COLUMNS:
            carry, continued = ends[column * TEAM + TEAM - 1], True
        pk.barrier()
    if out is None and rank == 0 and column < COLUMNS:
        totals[row, part, column] = carry
