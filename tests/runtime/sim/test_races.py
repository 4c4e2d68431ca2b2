"""`sim` finds a race whichever access it runs first, and none where the accesses are ordered."""

import itertools
import operator

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.devices.sim import knowledge, program


def races(kernel, *arguments, **launch):
    try:
        kernel(*arguments, device="sim", **launch)
    except pk.KernelError as error:
        assert "data race" in str(error)
        return str(error)
    return ""


def test_both_accesses_are_shown():
    @pk.kernel(group_size=4)
    def reverse(a):
        tile = pk.shared(4, a.dtype)
        k = pk.local_id()
        tile[k] = a[k]
        a[k] = tile[3 - k]

    first, _, other = races(reverse, np.arange(4), groups=1).partition("the other write")
    assert "data race on `tile[3]`, in shared memory" in first
    assert "work-item 0 (group 0, local id 0)" in first and "a[k] = tile[3 - k]" in first
    assert "work-item 3 (group 0, local id 3)" in other and "tile[k] = a[k]" in other


READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)
NONE, SUBGROUP, GROUP = range(3)


def use(a, out, how, value):
    if how == READ:
        out[pk.global_id()] = a[0]
    elif how == WRITE:
        a[0] = value
    elif how == ATOMIC_READ:
        out[pk.global_id()] = pk.atomic_load(a, 0)
    else:
        pk.atomic_add(a, 0, 1)


@pk.kernel(group_size=64)
def pair(a, out, first, how, barrier, second, how_second):
    if pk.global_id() == first:
        use(a, out, how, 10)
    if barrier == SUBGROUP:
        pk.subgroup_barrier()
    elif barrier == GROUP:
        pk.barrier()
    if pk.global_id() == second:
        use(a, out, how_second, 20)


@pytest.mark.parametrize("batch", [64, 1 << 14])
def test_every_pair_of_accesses(batch, monkeypatch):
    monkeypatch.setattr(program, "BATCH_ITEMS", batch)
    neighbours = {(5, 5): NONE, (5, 6): SUBGROUP, (40, 5): GROUP, (5, 70): 3, (70, 5): 3}
    for (first, second), barrier, *hows in itertools.product(neighbours, range(3), *[range(4)] * 2):
        conflict = WRITE in hows or set(hows) == {READ, ATOMIC_WRITE}
        a, out = np.zeros(1, np.int32), np.zeros(128, np.int32)
        found = races(pair, a, out, first, hows[0], barrier, second, hows[1], groups=2)
        assert bool(found) == (conflict and barrier < neighbours[first, second])


def test_a_later_read_does_not_hide_an_earlier_one():
    @pk.kernel(group_size=64)
    def overwrite(a, out, early, barrier):
        if pk.global_id() == early:
            out[early] = a[0]
        if barrier == SUBGROUP:
            pk.subgroup_barrier()
        elif barrier == GROUP:
            pk.barrier()
        if pk.global_id() == 0:
            out[0] = a[0] + a[0]
            a[0] = 1

    for early, needed in ((1, SUBGROUP), (33, GROUP), (65, 3)):
        for barrier in range(3):
            found = races(overwrite, np.zeros(1), np.zeros(128), early, barrier, groups=2)
            assert bool(found) == (barrier < needed)


def test_one_reader_among_many_is_enough():
    @pk.kernel
    def normalise(a, writer):
        first = a[0]
        if pk.global_id() == writer:
            a[0] = first + 1

    assert all(races(normalise, np.zeros(1), writer, ndrange=9) for writer in (0, 4, 8))


def test_writes_of_the_same_value_are_no_race():
    @pk.kernel
    def flag(a, values, twice):
        i = pk.global_id()
        if twice and i == 0:
            a[0] = 5
        a[0] = values[i]

    same, many = np.ones(40_000), 40_000
    assert not races(flag, np.zeros(1), same, False, ndrange=many)
    assert not races(flag, np.zeros(1), same * np.nan, False, ndrange=many)
    assert races(flag, np.zeros(1), same, True, ndrange=2)
    assert races(flag, np.zeros(1), np.array([0.0, -0.0]), False, ndrange=2)
    assert races(flag, np.zeros(1), np.append(same, 2), False, ndrange=many + 1)


def test_a_value_that_was_overwritten_still_races():
    @pk.kernel
    def settle(a):
        if pk.global_id() == 0:
            a[0] = 5
            a[0] = 7
        if pk.global_id() == 1:
            a[0] = 7

    assert races(settle, np.zeros(1), ndrange=2)


def test_overlapping_arguments():
    @pk.kernel
    def assign(target, source):
        i = pk.global_id()
        target[i] = source[i] + 1

    a = np.zeros(9)
    assert not races(assign, a, a, ndrange=9)
    assert not races(assign, a[::2], a[1::2], ndrange=4)
    assert "`target[1]`" in races(assign, a[:-1], a[1:], ndrange=8)


def test_members_of_a_struct_are_apart():
    @pk.kernel
    def spread(p, whole):
        i = pk.global_id()
        other = p[1 - i].x
        if whole:
            p[i] = (1, other)
        else:
            p[i].y = other

    points = np.zeros(2, [("x", "u1"), ("y", "f4")])
    assert not races(spread, points, False, ndrange=2)
    assert ".x`" in races(spread, points, True, ndrange=2)


def test_a_collective_is_no_barrier():
    @pk.kernel(group_size=64)
    def hoping(a, out):
        k = pk.local_id()
        a[k] = k
        total = pk.group_reduce(operator.add, k)
        out[k] = a[63 - k] + total

    assert races(hoping, np.zeros(64), np.zeros(64), groups=1)


@pytest.mark.parametrize("batch", [32, 1 << 14])
def test_the_last_group_may_read_what_the_others_wrote(batch, monkeypatch):
    monkeypatch.setattr(program, "BATCH_ITEMS", batch)

    @pk.kernel(group_size=32)
    def finish(parts, count, out, releases, acquires):
        last = pk.shared(1, np.bool_)
        k = pk.local_id()
        parts[pk.global_id()] = 1
        if releases == 1:
            pk.fence()
        if releases != 3:
            pk.barrier()
        if k == 0:
            if releases >= 2:
                pk.fence()
            last[0] = pk.atomic_add(count, 0, 1) == pk.num_groups() - 1
            if acquires == 1:
                pk.fence()
        pk.barrier()
        if acquires == 2:
            pk.fence()
        if last[0]:
            for i in range(k, len(parts), 32):
                out[k] += parts[i]

    for releases, acquires in itertools.product(range(4), range(3)):
        out, count = np.zeros(32), np.zeros(1, np.int32)
        found = races(finish, np.zeros(160), count, out, releases, acquires, groups=5)
        assert bool(found) == (releases in (0, 3) or not acquires)
        assert found or out.sum() == 160


def test_the_last_group_may_reset_the_counter_and_nothing_else():
    @pk.kernel(group_size=4)
    def finish(counts, reset):
        pk.fence()
        pk.barrier()
        if pk.local_id() == 1:
            pk.atomic_add(counts, 1, 1)
        if pk.local_id() == 0 and pk.atomic_add(counts, 0, 1) == pk.num_groups() - 1:
            pk.fence()
            counts[reset] = 0

    counts = np.zeros(2, np.int32)
    assert not races(finish, counts, 0, groups=5)
    assert counts.tolist() == [0, 5]
    assert "`counts[1]`" in races(finish, counts, 1, groups=5)


def test_signals_among_many_take_work_in_step_with_their_number(monkeypatch):
    @pk.kernel
    def chain(data, latest, out):
        i = pk.global_id()
        data[i] = i
        pk.fence()
        before = pk.atomic_exchange(latest, 0, i)
        pk.fence()
        out[i] = data[before]

    searches, search = [], knowledge._Search
    monkeypatch.setattr(knowledge, "_Search", lambda n: searches.append(search(n)) or searches[-1])
    data, out = np.zeros((2, 2000), np.int32)
    assert not races(chain, data, np.zeros(1, np.int32), out, ndrange=2000)
    assert out[1:].tolist() == data[:-1].tolist()
    assert 2000 < sum(len(each.met) for each in searches) < 10 * 2000


def test_a_lock_free_stack_with_many_contenders():
    @pk.kernel
    def push(top, below, out):
        i = pk.global_id()
        while True:
            below[i] = old = pk.atomic_load(top, 0)
            pk.fence()
            if pk.atomic_cas(top, 0, old, i) == old:
                break
        pk.fence()
        out[i] = below[old] if old >= 0 else -2

    below, out = np.zeros((2, 300), np.int32)
    assert not races(push, np.int32([-1]), below, out, ndrange=300)
    assert sorted(out) == list(range(-2, 298))


def test_a_fence_covers_only_what_came_before_it():
    @pk.kernel
    def message(data, flag, out, late):
        if pk.global_id() == 0:
            data[0] = 1
            pk.fence()
            data[1] = 2
            pk.atomic_store(flag, 0, 1)
        elif pk.atomic_load(flag, 0):
            pk.fence()
            out[0] = data[int(late)]

    out = np.zeros(1)
    assert not races(message, np.zeros(2), np.zeros(1, np.int32), out, False, ndrange=2)
    assert out[0] == 1
    assert races(message, np.zeros(2), np.zeros(1, np.int32), out, True, ndrange=2)


@pytest.mark.parametrize("addresses", [1, 7, 200])
def test_atomics_take_turns(addresses):
    @pk.kernel
    def update(where, values, table, old):
        i = pk.global_id()
        k, v = where[i], values[i]
        old[0, i] = pk.atomic_sub(table[0], k, v)
        old[1, i] = pk.atomic_exchange(table[1], k, v)
        old[2, i] = pk.atomic_cas(table[2], k, v, (v + 1) % 4)

    where, values = np.random.default_rng(0).integers((addresses, 4), size=(500, 2)).T
    table, old = np.zeros((3, addresses), int), np.zeros((3, 500), int)
    update(where, values, table, old, ndrange=500, device="sim")
    expected = np.zeros_like(table)
    for k, v, found in zip(where, values, old.T, strict=True):
        a, _, c = expected[:, k]
        assert found.tolist() == expected[:, k].tolist()
        expected[:, k] = a - v, v, (v + 1) % 4 if c == v else c
    assert table.tolist() == expected.tolist()
