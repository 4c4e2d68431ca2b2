"""Kernels aimed at the places where the GPU targets differ from Python and from one another."""

import math

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()

LIMITS = (-math.inf, 0.5, math.inf, math.nan)
FLAGS = (True, False, True, True)
LOWEST = -math.inf
SIDE = np.int64(2)


@pk.kernel
def unusual_constants(out, flags):
    i = pk.global_id()
    out[i] = max(LIMITS[i], LOWEST)
    flags[i] = FLAGS[i]


@cases.of(unusual_constants)
def _(data):
    launch = Launch(data.blank(4), np.zeros(4, bool), ndrange=4)
    return launch.gives(out=LIMITS, flags=FLAGS)


@pk.kernel
def changed_parameters(a, b, n, flip):
    i = pk.global_id()
    while n > 0:
        b[i] = a[i] + (1 if flip else 10)
        a, b = b, a
        flip = not flip
        n -= 1


@cases.of(changed_parameters)
def _(data):
    a = data.floats(9)
    return Launch(a, data.blank(9), 3, True, ndrange=9).gives(a=a + 11, b=a + 12)


@pk.kernel
def changed_id(out):
    i = pk.global_id()
    while i < len(out):
        out[i] = pk.global_id()
        i += pk.global_size()


@cases.of(changed_id)
def _(data):
    return Launch(data.blank(23), ndrange=5).gives(out=np.arange(23) % 5)


@pk.kernel
def late_ids(x, out):
    first = x[0]
    out[pk.global_id(0), pk.global_id(2), pk.global_id(4)] = first
    pk.atomic_add(x, 1, 1)


@cases.of(late_ids)
def _(data):
    launch = Launch(np.array([5, 0], np.int32), data.blank(2, 5, 3), ndrange=(2, 3, 5, 1, 3))
    return launch.gives(x=[5, 90], out=np.full((2, 5, 3), 5))


@pk.kernel(group_size=4)
def ids_are_signed(out):
    value = -20
    value += pk.local_id()
    out[0, pk.local_id()] = value
    out[1, pk.local_id()] = (pk.local_id() - 2) >> 1
    out[2, pk.local_id()] = min(pk.local_id() - 2, pk.group_id())
    out[3, pk.local_id()] = pk.local_id() - 2 < 0


@cases.of(ids_are_signed)
def _(data):
    k = np.arange(4)
    expected = [k - 20, (k - 2) >> 1, np.minimum(k - 2, 0), k < 2]
    return Launch(data.blank(4, 4), groups=1).gives(out=expected)


@pk.kernel(check=False)
def long_strides(counts):
    for _ in range(0, 2**31 - 1, 2**30):
        counts[0] += 1
    for _ in range(0, -(2**31), -(2**30) - 1):
        counts[1] += 1
    for _ in range(5, 0, counts[2]):  # Python refuses a step of zero
        counts[3] += 1


@cases.of(long_strides)
def _(data):
    return Launch(np.zeros(4, np.int32), ndrange=1).gives(counts=[2, 2, 0, 0])


def halves(row, flags):
    middle = len(row) // 2
    if flags[0]:
        return row[middle:], row[:middle], True
    return row[:middle], row[middle:], False


@pk.kernel(group_size=2)
def views_of_every_space(x, out):
    lid = pk.local_id()
    tile = pk.shared((SIDE, 1, 2, 2), x.dtype)
    own, flags = pk.private(2, x.dtype), pk.private(1, np.bool_)
    flags[0] = lid == 1
    for k in range(2):
        own[k] = x[k]
        tile[lid, 0, 1, k] = x[k]
    pk.barrier()
    a, _, swapped = halves(x, flags)
    b, _, _ = halves(own, flags)
    c, d, _ = halves(tile[1 - lid, 0, 1], flags)
    out[lid] = a[0] + 10 * b[0] + 100 * c[0] + 1000 * d[0] + swapped


@cases.of(views_of_every_space)
def _(data):
    return Launch(np.array([1, 2], np.int32), data.blank(2), groups=1).gives(out=[2111, 1223])


def every_atomic(cells, start, value, bitwise):
    total = pk.atomic_add(cells, start, value)
    pk.atomic_sub(cells, start + 1, value)
    pk.atomic_min(cells, start + 2, value)
    pk.atomic_max(cells, start + 3, value)
    pk.atomic_exchange(cells, start + 4, 9)
    pk.atomic_cas(cells, start + 5, 6, 7)
    pk.atomic_cas(cells, start + 6, 5, 7)
    if bitwise:
        pk.atomic_and(cells, start + 7, value | 4)
        pk.atomic_or(cells, start + 8, value)
        pk.atomic_xor(cells, start + 9, value)
    return total


@pk.kernel(group_size=10)
def atomics(values, cells, BITWISE: pk.constexpr):
    lid = pk.local_id()
    near = pk.shared(10, cells.dtype)
    near[lid] = 6
    pk.barrier()
    every_atomic(cells, 0, values[lid], BITWISE)
    every_atomic(near, 0, values[lid], BITWISE)
    pk.barrier()
    cells[10 + lid] = near[lid]


def _atomics_case(variant, values):
    @cases.of(atomics, variant)
    def _(data):
        six, bitwise = values.dtype.type(6), values.dtype.kind != "f"
        total = values.sum(dtype=values.dtype)
        least, most = np.minimum(values.min(), six), np.maximum(values.max(), six)
        expected = [six + total, six - total, least, most, 9, 7, 6, 6, 6, 6]
        if bitwise:
            expected[7:] = [
                np.bitwise_and.reduce(values | 4) & six,
                np.bitwise_or.reduce(values) | six,
                np.bitwise_xor.reduce(values) ^ six,
            ]
        launch = Launch(values.copy(), np.full(20, six), bitwise, groups=1)
        return launch.gives(cells=2 * expected)


_atomics_case("int32", np.arange(-2, 8, dtype=np.int32))
_atomics_case("uint32", np.arange(-2, 8).astype(np.uint32))
_atomics_case("float32", np.arange(-2, 8, dtype=np.float32))
_atomics_case("nan", np.array([1, 9, 3, np.nan, -4, 5, 6, 7, 8, 2], np.float32))


def wait(value):
    pk.barrier()
    return value


@pk.kernel(group_size=8, index_type=pk.int64)
def talks_through_global_memory(cells, out):
    item = pk.global_id()
    cells[item] = 1
    queue = wait(pk.global_size())
    cells[(item + 1) % queue] = item
    args = wait(2)
    out[item] = cells[item] * args


@cases.of(talks_through_global_memory)
def _(data):
    cells = np.roll(np.arange(8), 1)
    return Launch(data.blank(8), data.blank(8), groups=1).gives(cells=cells, out=2 * cells)


@pk.kernel
def does_nothing(x):
    pass


@cases.of(does_nothing)
def _(data):
    return Launch(data.floats(3), ndrange=3)


@pk.kernel(group_size=4)
def only_waits():
    pk.barrier()


@cases.of(only_waits)
def _(data):
    return Launch(groups=2)


CASES = {case.name: case for case in cases}
