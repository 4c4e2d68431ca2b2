"""Scans along the middle axis of an array seen as `[rows, n, columns]`.

A long axis is cut into parts, and a kernel is launched twice. With `out=None` it writes the total
of each part but the last to `totals`. Once those have been scanned, it starts each part from the
total before it. So no group waits for another, and `op` needs no neutral element.

Values are combined in the type `T`. Each element is read before it is written, by the group that
writes it, so `out` may be `x`.
"""

import numpy as np

import polykern as pk
from polykern._arrays.kernels.tiles import load_tile, padded, padded_in_run, store_tile

MAX_EXPONENT = 1 << 29
SLAB = 1024


def shifted(number, exponent):
    """`np.ldexp`, of a complex number too."""
    if pk.typeof(number).kind == "c":
        return complex(np.ldexp(number.real, exponent), np.ldexp(number.imag, exponent))
    return np.ldexp(number, exponent)


def scaled(number, exponent):
    """`number * 2**exponent` as a fraction and an exponent, which have a far wider range."""
    extra = np.int32(np.frexp(np.fmax(abs(number.real), abs(number.imag)))[1])
    return shifted(number, -extra), min(max(exponent + extra, -MAX_EXPONENT), MAX_EXPONENT)


def scaled_product(left, right):
    """A part's own product may overflow where no running one does, as it may after a zero."""
    return scaled(left[0] * right[0], left[1] + right[1])


def widen(element, T):
    """An element as a `T`, which is a struct for a number only if it is `scaled`."""
    if T.names is not None and pk.typeof(element).names is None:
        return T(scaled(T["f0"].type(element), 0))
    return T(element)


def narrow(value, dtype):
    """The reverse, for an array of this dtype."""
    if dtype.names is None and pk.typeof(value).names is not None:
        return shifted(value[0], value[1])
    return value


def after(op, before, continued, value):
    """`op(before, value)`, unless nothing came before."""
    return pk.typeof(value)(op(before, value)) if continued else value


def scan_block(op, x, first, T, BLOCK: pk.constexpr):
    """The scan of a few elements. It needs no other block, so a processor overlaps several."""
    block = (widen(x[first], T),)
    for k in pk.unroll(range(1, BLOCK)):
        block += (T(op(block[-1], widen(x[first + k], T))),)  # type: ignore[assignment]
    return block


def scan_line(op, x, out, before, continued, T, EXCLUSIVE: pk.constexpr, BLOCK: pk.constexpr):
    """Scans 1-D `x`, after `before` if it is `continued`, and gives the total of `x` alone.

    That is kept apart because what came before may be too large for an element to change.
    """
    total = widen(x[0], T)
    if out is not None:
        first = before if EXCLUSIVE else after(op, before, continued, total)
        out[0] = narrow(first, out.dtype)
    blocks_end = len(x) - (len(x) - 1) % BLOCK
    for i in range(1, blocks_end, BLOCK):
        block = scan_block(op, x, i, T, BLOCK)
        if out is not None:
            left = after(op, before, continued, total)
            for k in pk.unroll(range(BLOCK)):
                last = k - 1 if EXCLUSIVE else k
                out[i + k] = narrow(left if last < 0 else T(op(left, block[last])), out.dtype)
        total = T(op(total, block[-1]))
    for i in range(blocks_end, len(x)):
        previous, total = total, T(op(total, widen(x[i], T)))
        if out is not None:
            own = previous if EXCLUSIVE else total
            out[i] = narrow(after(op, before, continued, own), out.dtype)
    return total


@pk.kernel(group_size=(1, 1))
def total_runs(op, x, totals, LEVELS: pk.constexpr):
    """For a CPU, and one column: combines neighbours, level by level, which vectorises.

    A part of `x[rows, n]` has `4 << LEVELS` elements, and node `i` is above `2 * i` and the next.
    """
    T, LEAVES = totals.dtype, 1 << LEVELS
    row, part = pk.group_id()
    nodes = pk.private(2 * LEAVES, T)
    for i in range(LEAVES):
        a, b, c, d = tuple(T(x[row, 4 * (part * LEAVES + i) + k]) for k in range(4))
        nodes[LEAVES + i] = op(T(op(a, b)), T(op(c, d)))
    for level in pk.unroll(range(LEVELS - 1, -1, -1)):
        for i in range(1 << level, 2 << level):
            nodes[i] = op(nodes[2 * i], nodes[2 * i + 1])
    totals[row, part] = nodes[1]


@pk.kernel(group_size=(1, 1))
def scan_runs(op, x, out, totals, init, length, T, EXCLUSIVE: pk.constexpr, BLOCK: pk.constexpr):
    """For a CPU, and one column: a thread runs through a part of `x[rows, n]`."""
    row, part = pk.group_id()
    start = part * length
    line = x[row, start : start + length]
    before = T(line[0]) if init is None else T(init)
    if totals is not None and part > 0:
        before = totals[row, part - 1]
    continued = init is not None or part > 0
    scan_line(op, line, out[row, start:], before, continued, T, EXCLUSIVE, BLOCK)


@pk.kernel(group_size=(1, 1, 1))
def scan_slabs(op, x, out, totals, init, length, T, EXCLUSIVE: pk.constexpr):
    """For a CPU, and several columns: a thread goes down a part of up to `SLAB` at once."""
    row, part, slab = pk.group_id()
    start, left = part * length, slab * SLAB
    width = min(SLAB, x.shape[2] - left)
    before, total = pk.private(SLAB, T), pk.private(SLAB, T)
    continued = init is not None or part > 0
    for k in range(width):
        total[k] = x[row, start, left + k]
        if out is not None:
            before[k] = total[k] if init is None else T(init)
            if totals is not None and part > 0:
                before[k] = totals[row, part - 1, left + k]
            first = before[k] if EXCLUSIVE else after(op, before[k], continued, total[k])
            out[row, start, left + k] = first
    for i in range(start + 1, min(start + length, x.shape[1])):
        for k in range(width):
            previous = total[k]
            total[k] = op(previous, T(x[row, i, left + k]))
            if out is not None:
                own = previous if EXCLUSIVE else total[k]
                out[row, i, left + k] = after(op, before[k], continued, own)
    if out is None:
        for k in range(width):
            totals[row, part, left + k] = total[k]


@pk.kernel
def scan_columns(op, x, out, totals, init, length, T, EXCLUSIVE: pk.constexpr, BLOCK: pk.constexpr):
    """For a GPU, and many columns: a work-item goes down a part of one, beside its neighbours."""
    row, part, column = pk.global_id()
    start = part * length
    line = x[row, start : start + length, column]
    before = widen(line[0], T) if init is None else T(init)
    if out is None:
        totals[row, part, column] = scan_line(op, line, None, before, False, T, EXCLUSIVE, BLOCK)
    else:
        if totals is not None and part > 0:
            before = totals[row, part - 1, column]
        continued = init is not None or part > 0
        scan_line(op, line, out[row, start:, column], before, continued, T, EXCLUSIVE, BLOCK)


@pk.kernel
def scan_tiles(
    op,
    x,
    out,
    totals,
    init,
    length,
    T,
    EXCLUSIVE: pk.constexpr,
    n,
    span,
    ONE_ROW: pk.constexpr,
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
    SIZE = STEPS * COLUMNS
    tile = pk.shared(padded(SIZE, T), T)
    ends = pk.shared(pk.group_size(1), T)

    def join(left, right):
        """Of pairs: whether nothing further left counts, and the running value at the end."""
        return right if right[0] else (left[0], T(op(left[1], right[1])))

    def slot_of(first, k):
        return padded_in_run(first, k, ITEMS, T) if COLUMNS == 1 else padded(first + k * COLUMNS, T)

    def advance(running, value, position):
        if init is None:
            return T(op(running, value)) if position > 0 else value
        return T(op(running if position > 0 else T(init), value))

    def following(at):
        """Only whether a position is 0 matters, and one row has no later 0."""
        return 1 if ONE_ROW else at + 1 if at + 1 < n else 0

    def total_steps(first, count, at, total, fresh):
        """Whether a row starts among these steps, and their total: after `total` unless `fresh`."""
        closed = False
        for k in range(count):
            value = tile[slot_of(first, k)]
            total = value if k == 0 and at > 0 and fresh else advance(total, value, at)
            closed, at = closed or at == 0, following(at)
        return closed, total

    def scan_steps(first, count, at, running):
        for k in range(count):
            slot = slot_of(first, k)
            previous, running = running, advance(running, tile[slot], at)
            tile[slot] = running if not EXCLUSIVE else previous if at > 0 else T(init)
            at = following(at)

    row, part = pk.group_id()
    me = pk.local_id(1)
    column, rank = divmod(me, TEAM)
    start = row * span + part * length
    steps = min(length, span - part * length, len(x) // COLUMNS - start)
    carry, continued = widen(x[start * COLUMNS], T), False
    if out is not None and totals is not None and part > 0 and column < COLUMNS:
        carry, continued = totals[row, part - 1, column], True

    for done in range(0, steps, STEPS):
        offset, size = (start + done) * COLUMNS, min(STEPS, steps - done)
        load_tile(tile, x, offset, size * COLUMNS, SIZE, LOAD, lambda element: widen(element, T))
        pk.barrier()

        # Each work-item combines its own steps, and the group scans those totals.
        mine = size - rank * ITEMS if column < COLUMNS else 0
        first = rank * ITEMS * COLUMNS + column
        position = part * length + done + rank * ITEMS
        position = position if ONE_ROW else position % n
        fresh = not (rank == 0 and continued)
        if mine >= ITEMS:  # apart, so that the usual loop has a constant length
            own = total_steps(first, ITEMS, position, carry, fresh)
        else:
            own = total_steps(first, mine, position, carry, fresh)
        ends[me] = pk.group_scan(join, (own[0] or rank == 0 or mine <= 0, own[1]))[1]
        pk.barrier()

        # It goes through them again, from where the one before it ended.
        if out is not None:
            before = carry if rank == 0 else ends[me - 1]
            if mine >= ITEMS:
                scan_steps(first, ITEMS, position, before)
            else:
                scan_steps(first, mine, position, before)
            pk.barrier()
            store_tile(
                out, tile, offset, size * COLUMNS, SIZE, STORE, lambda v: narrow(v, out.dtype)
            )
        if column < COLUMNS:
            carry, continued = ends[column * TEAM + TEAM - 1], True
        pk.barrier()
    if out is None and rank == 0 and column < COLUMNS:
        totals[row, part, column] = carry
