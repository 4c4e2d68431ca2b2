"""Atomics on 64-bit values, and those that synchronise groups."""

import numpy as np

import polykern as pk
from polykern.conformance._case import Cases, Launch

cases = Cases()


@pk.kernel(group_size=64)
def wide_statistics(values, table):
    """The sum, negated sum, least and greatest value: in shared memory, then in global."""
    found = pk.shared(4, values.dtype)
    lid, value = pk.local_id(), values[pk.global_id()]
    if lid == 0:
        found[0], found[1], found[2], found[3] = 0, 0, value, value
    pk.barrier()
    pk.atomic_add(found, 0, value)
    pk.atomic_sub(found, 1, value)
    pk.atomic_min(found, 2, value)
    pk.atomic_max(found, 3, value)
    pk.barrier()
    if lid == 0:
        pk.atomic_add(table, 0, pk.atomic_load(found, 0))
        pk.atomic_sub(table, 1, -found[1])
        pk.atomic_min(table, 2, found[2])
        pk.atomic_max(table, 3, found[3])
    if pk.global_id() == 0:
        pk.atomic_store(table, 4, pk.atomic_exchange(table, 5, value))
        pk.atomic_cas(table, 6, 0, value)


def _statistics(dtype):
    @cases.of(wide_statistics, np.dtype(dtype).name, refused_by=("metal",))
    def _(data):
        values = data.ints(64 * 9, low=-(1 << 40), high=1 << 40, dtype=np.int64).astype(dtype)
        table = np.array([0, 0, 1 << 50, 9, 0, 5, 0], dtype)
        total = values.sum()
        expected = [total, np.negative(total), values.min(), values.max(), 5, values[0], values[0]]
        return Launch(values, table, groups=9).gives(table=np.array(expected, dtype), epsilons=0)


for _dtype in (np.int64, np.uint64, np.float64):
    _statistics(_dtype)


@pk.kernel
def wide_bits(values, table):
    value = values[pk.global_id()]
    pk.atomic_and(table, 0, value | 0xFF00FF00FF00FF00)
    pk.atomic_or(table, 1, value & 0xFF00FF00FF00FF00)
    pk.atomic_xor(table, 2, value)


@cases.of(wide_bits, refused_by=("metal",))
def _(data):
    values = data.bits(1003, dtype=np.uint64)
    mask = 0xFF00FF00FF00FF00
    expected = np.array([mask, mask, np.bitwise_xor.reduce(values)], np.uint64)
    table = np.array([(1 << 64) - 1, 0, 0], np.uint64)
    return Launch(values, table, ndrange=1003).gives(table=expected)


@pk.kernel
def last_one_sums(x, squares, state):
    """The work-item that finishes last sees what all the others wrote, and none waits."""
    i = pk.global_id()
    squares[i] = x[i] * x[i]
    pk.fence()
    if pk.atomic_add(state, 0, 1) == len(x) - 1:
        pk.fence()
        total = pk.atomic_load(state, 1)
        for square in squares:
            total += square
        pk.atomic_store(state, 1, total)


@cases.of(last_one_sums)
def _(data):
    x = data.ints(3001, low=-99, high=99)
    launch = Launch(x, data.blank(3001, dtype=np.int32), np.array([0, 7], np.int32), ndrange=3001)
    return launch.gives(squares=x * x, state=[3001, 7 + (x * x).sum()])
