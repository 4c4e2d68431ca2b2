"""One pass of a reduction: cuts each run of elements into parts, and combines each part.

The operands' axes are some that stay, those that are reduced, and for columns one more that stays.
`results` has the same, with one axis of parts for the reduced ones. No kernel needs a neutral
value, and none adds more than a few dozen floats in a row, which keeps sums accurate.
"""

import collections
import math
import operator

import numpy as np

import polykern as pk
from polykern._arrays.kernels.combiners import position_in

# The functions and dtypes of a pass, as in `rules.Rule`. `screen` has steps of its own.
Steps = collections.namedtuple(
    "Steps", "f kind op finish cast pair position screen", defaults=(None, None, None, None, None)
)


def term(steps, values, index, weights):
    """What one element of each operand adds to the reduction."""
    value = steps.f(*values)
    if steps.cast is not None:
        value = steps.cast(value)
    if steps.pair is not None:
        position = sum(index[axis] * weights[axis] for axis in range(len(index)))
        return steps.pair(value, steps.position(position))
    return steps.kind(value)


def combine(steps, a, b):
    return steps.kind(steps.op(a, b))


def finished(steps, init, total):
    if init is not None:
        total = combine(steps, steps.kind(init), total)
    return total if steps.finish is None else steps.finish(total)


def unravel(k, shape):
    """The index of the k-th element in row-major order."""
    index = ()
    for axis in pk.unroll(range(len(shape) - 1, 0, -1)):
        index = (k % shape[axis], *index)
        k //= shape[axis]
    return (k, *index)


# An array lacks the last axes if it is broadcast along them.
def element_at(x, index):
    return x[index[: x.ndim]] if isinstance(x, np.ndarray) else x


def term_at(steps, operands, index, weights):
    return term(steps, tuple(element_at(x, index) for x in operands), index, weights)


def combine_all(steps, values):
    """Combines neighbours until one value is left. Their number is a power of two."""
    for _ in pk.unroll(range(int(math.log2(len(values))))):
        values = tuple(combine(steps, values[k], values[k + 1]) for k in range(0, len(values), 2))
    return values[0]


def fold(steps, at, first, stop, step, BATCH: pk.constexpr):
    """Combines at(k) over a range that is not empty, with BATCH loads in flight."""
    total = at(first)
    batches = max(stop - first - 1, 0) // (BATCH * step)
    for batch in range(batches):
        k = first + (batch * BATCH + 1) * step
        total = combine(
            steps, total, combine_all(steps, tuple(at(k + j * step) for j in range(BATCH)))
        )
    for k in range(first + (batches * BATCH + 1) * step, stop, step):
        total = combine(steps, total, at(k))
    return total


# Long serial runs, for a CPU. Indices of 64 bits let its compiler see that loads are consecutive.


def fold_in_lanes(steps, at, first, stop, LANES: pk.constexpr):
    """Combines at(k) over a range, in up to LANES totals that fill the processor's vectors."""
    totals = pk.private(LANES, steps.kind)
    used = min(LANES, stop - first)
    for lane in range(used):
        totals[lane] = at(first + lane)
    for k in range(first + LANES, stop, LANES):
        for lane in range(min(LANES, stop - k)):
            totals[lane] = combine(steps, totals[lane], at(k + lane))
    while used > 1:
        half = used >> 1
        used -= half
        for lane in range(half):
            totals[lane] = combine(steps, totals[lane], totals[used + lane])
    return totals[0]


def deciding_block(steps, value_at, first, stop, LANES: pk.constexpr):
    """Narrows the search for a position to one block, by the values alone, which is faster."""
    size = 16 * LANES
    if stop - first < 2 * size:
        return first, stop

    def entry(block):
        start = first + block * size
        best = fold_in_lanes(steps.screen, value_at, start, min(start + size, stop), LANES)
        return steps.pair(best, steps.position(block))

    found = entry(0)
    for block in range(1, pk.cdiv(stop - first, size)):
        found = combine(steps, found, entry(block))
    start = first + np.int64(position_in(found)) * size
    return start, min(start + size, stop)


def reduce_run(task, steps, init, operands, weights, results, reduced, span, LANES: pk.constexpr):
    """Takes `span` consecutive elements of a row; in order, if there is one lane."""
    parts = results.shape[-1]
    row, part = (task, 0) if parts == 1 else divmod(task, parts)
    outer = unravel(row, results.shape[:-1])
    first = part * span
    stop = min(first + span, math.prod(reduced))

    def at(k):
        return term_at(steps, operands, (*outer, *unravel(k, reduced)), weights)

    def value_at(k):
        return term_at(steps.screen, operands, (*outer, k), None)

    if LANES > 1:
        if steps.screen is not None:
            first, stop = deciding_block(steps, value_at, first, stop, LANES)
        total = fold_in_lanes(steps, at, first, stop, LANES)
    else:
        total = fold(steps, at, first, stop, 1, 4)
    results[(*outer, part)] = finished(steps, init, total)


@pk.kernel(index_type=np.int64)
def reduce_runs_in_order(steps: pk.constexpr, init, operands, weights, results, reduced, span):
    """Neighbouring runs fill the vectors."""
    reduce_run(pk.global_id(), steps, init, operands, weights, results, reduced, span, 1)


@pk.kernel(group_size=1, index_type=np.int64)
def reduce_runs(
    steps: pk.constexpr, init, operands, weights, results, reduced, span, LANES: pk.constexpr
):
    """Each run fills them by itself."""
    reduce_run(pk.group_id(), steps, init, operands, weights, results, reduced, span, LANES)


@pk.kernel(index_type=np.int64)
def reduce_bands(steps: pk.constexpr, init, operands, weights, results, reduced, span):
    """A work-item takes `span` consecutive elements of a column, and its neighbours are lanes."""
    sheet, part, column = pk.global_id()
    outer = unravel(sheet, results.shape[:-2])
    first = part * span

    def at(k):
        return term_at(steps, operands, (*outer, *unravel(k, reduced), column), weights)

    total = fold(steps, at, first, min(first + span, math.prod(reduced)), 1, 8)
    results[(*outer, part, column)] = finished(steps, init, total)


# For a GPU. Along a row, work-items load *vectors* of WIDTH elements, and `span` counts those.


def vector_at(steps, rows, weights, outer, reduced, v, WIDTH: pk.constexpr):
    if WIDTH == 1:
        index = unravel(v, reduced)
        return term(steps, tuple(element_at(x, index) for x in rows), (*outer, *index), weights)
    loaded = tuple(
        pk.load_vec(x, v * WIDTH, WIDTH) if isinstance(x, np.ndarray) else (x,) * WIDTH
        for x in rows
    )
    terms = tuple(
        term(steps, tuple(each[j] for each in loaded), (*outer, v * WIDTH + j), weights)
        for j in range(WIDTH)
    )
    return combine_all(steps, terms)


def with_rest(steps, rows, weights, outer, total, n, WIDTH: pk.constexpr):
    """The last part of a row also takes the elements that fill no vector."""
    for k in range(n - n % WIDTH, n):
        total = combine(steps, total, vector_at(steps, rows, weights, outer, (n,), k, 1))
    return total


@pk.kernel
def reduce_by_groups(
    steps: pk.constexpr, init, operands, weights, results, reduced, span, WIDTH: pk.constexpr
):
    """A group takes a part of a long row, in any order."""
    row, part = divmod(pk.group_id(), results.shape[-1])
    outer, n = unravel(row, results.shape[:-1]), math.prod(reduced)
    mine, stop = part * span + pk.local_id(), min((part + 1) * span, n // WIDTH)
    rows = tuple(element_at(x, outer) for x in operands)

    def at(v):
        return vector_at(steps, rows, weights, outer, reduced, v, WIDTH)

    def combine_present(a, b):
        return (combine(steps, a[0], b[0]) if b[1] else a[0]), a[1]

    if steps.op is operator.add and steps.kind.kind in ("i", "u", "f"):
        total = fold(steps, at, mine, stop, pk.group_size(), 4) if mine < stop else steps.kind(-0.0)
        total = pk.group_reduce(operator.add, total)
    else:
        total = fold(steps, at, min(mine, stop - 1), stop, pk.group_size(), 4)
        total, _ = pk.group_reduce(combine_present, (total, mine < stop))
    if pk.local_id() == 0:
        if WIDTH > 1 and part == results.shape[-1] - 1:
            total = with_rest(steps, rows, weights, outer, total, n, WIDTH)
        results[(*outer, part)] = finished(steps, init, total)


def team_reduce(steps, value, member, team, count):
    """Gives a team's first member the values of its first `count`, combined in order."""
    delta = 1
    while delta < team:
        right = pk.shuffle_down(value, delta)
        if member + delta < min(team, count):
            value = combine(steps, value, right)
        delta *= 2
    return value


@pk.kernel
def reduce_by_teams(
    steps: pk.constexpr,
    init,
    operands,
    weights,
    results,
    reduced,
    span,
    wanted,
    WIDTH: pk.constexpr,
    ORDERED: pk.constexpr,
):
    """A team of neighbouring lanes takes a short row, or a part of one whose order matters."""
    team = min(wanted, pk.subgroup_size())
    member, n = pk.local_id() % team, math.prod(reduced)
    tasks = pk.group_size() // wanted
    # There is one round, unless this kernel's subgroups are narrower than the device's usual ones.
    for done in range(0, tasks, pk.group_size() // team):
        task = pk.group_id() * tasks + done + pk.local_id() // team
        row, part = divmod(min(task, results.size - 1), results.shape[-1])
        outer = unravel(row, results.shape[:-1])
        first, stop = part * span, min((part + 1) * span, n // WIDTH)
        rows = tuple(element_at(x, outer) for x in operands)

        def at(v):
            return vector_at(steps, rows, weights, outer, reduced, v, WIDTH)  # noqa: B023

        mine = min(first + member, stop - 1)
        total = at(mine) if ORDERED else fold(steps, at, mine, stop, team, 4)
        total = team_reduce(steps, total, member, team, stop - first)
        if ORDERED:
            for offset in range(team, span, team):
                value = at(min(mine + offset, stop - 1))
                value = team_reduce(steps, value, member, team, stop - first - offset)
                if member == 0 and first + offset < stop:
                    total = combine(steps, total, value)
        if member == 0 and task < results.size:
            if WIDTH > 1 and part == results.shape[-1] - 1:
                total = with_rest(steps, rows, weights, outer, total, n, WIDTH)
            results[(*outer, part)] = finished(steps, init, total)


@pk.kernel
def reduce_columns(
    steps: pk.constexpr, init, operands, weights, results, reduced, span, ORDERED: pk.constexpr
):
    """A work-item takes a part of a column. Parts interleave if they may, so that neighbouring
    work-items read neighbouring elements even where there are few columns."""
    index = unravel(pk.global_id(), results.shape)
    outer, part, column, n = index[:-2], index[-2], index[-1], math.prod(reduced)

    def at(k):
        return term_at(steps, operands, (*outer, *unravel(k, reduced), column), weights)

    if ORDERED:
        total = fold(steps, at, part * span, min((part + 1) * span, n), 1, 8)
    else:
        total = fold(steps, at, part, n, results.shape[-2], 8)
    results[index] = finished(steps, init, total)
