"""Structs, subgroups, fences, printing and native code keep their meaning through the rewrites."""

import operator
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import emit, floats, run
from tests.targets.cpu.reading import counters_around, loading


class Pair(NamedTuple):
    a: pk.float32
    b: pk.float32


def swap_across_barrier(pairs):
    i = pk.global_id()
    tile = pk.shared(20, Pair)
    mine = pairs[i]
    tile[pk.local_id()] = mine
    pk.barrier()
    tile[pk.local_id()].a += 1
    pk.barrier()
    pairs[i] = Pair(tile[19 - pk.local_id()].a, mine.b + mine.a)
    pairs[i] = Pair(pairs[i].b, pairs[i].a)


@pytest.mark.parametrize("optimise", [False, True])
def test_members_get_arrays_of_their_own(optimise):
    before = floats(3, 20, 2)
    after = before.copy()
    pairs = after.ravel().view(pk.dtype(Pair))
    text = run(swap_across_barrier, pairs, extent=(3,), group_size=(20,), optimise=optimise)
    np.testing.assert_array_equal(after[..., 0], before.sum(-1))
    np.testing.assert_array_equal(after[..., 1], before[:, ::-1, 0] + 1)
    assert ("float tile_a[20]" in text) == ("float mine_b[20]" in text) == optimise


def sum_rows(a, out):
    row = pk.group_id(0) * pk.num_subgroups() + pk.subgroup_id()
    if row >= len(a):
        return
    total = 0.0
    for j in range(pk.lane_id(), a.shape[1], pk.subgroup_size()):
        total += a[row, j]
    for step in range(row + 1):  # subgroups go round a different number of times
        if step == 5:
            break
        total += pk.shuffle_xor(total, 1 << step)
    if pk.lane_id() == 0:
        out[row] = total


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("group_size", [(96,), (3, 32), (6, 16)])
def test_subgroups_go_their_own_ways(group_size, optimise):
    a, out = floats(8, 75), floats(8)
    extent = (3, 1)[: len(group_size)]
    text = run(sum_rows, a, out, extent=extent, group_size=group_size, optimise=optimise)
    assert list(out) == [a[row, np.arange(75) % 32 < 2 << row].sum() for row in range(8)]
    if optimise and group_size[-1] != 16:
        assert "j_base" in counters_around(text, loading("a"))


def stride_then_shuffle(x, out):
    total = 0.0
    for i in range(4 * pk.global_id(), len(x), 4 * pk.global_size()):
        a, b, c, d = pk.load_vec(x, i, 4)
        total += a + b + c + d
    out[pk.global_id()] = pk.shuffle_up(total, 3)


def test_a_wide_grid_stride_loop_runs_along_whole_rows():
    x, out = floats(4 * 300), floats(128)
    text = run(stride_then_shuffle, x, out, extent=(2,), group_size=(64,))
    totals = np.pad(x, (0, 4 * 84)).reshape(3, 4, 32, 4).sum((0, 3))
    np.testing.assert_array_equal(out.reshape(4, 32), np.hstack([totals[:, :3], totals[:, :-3]]))
    assert counters_around(text, loading("x"))[:3] == ["i_base_first", "member", "lane"]


def sum_runs(x, out, n):
    first, totals = pk.global_id() * n, pk.private(16, x.dtype, fill=0)
    for k in range(n // 16):
        for j in range(16):
            totals[j] += x[first + 16 * k + j]
    for j in range(16):
        out[j, pk.global_id()] = totals[j]


def test_a_run_keeps_its_own_accumulators():
    x, out = floats(3 * 64), floats(16, 3)
    run(sum_runs, x, out, 64, extent=(3,))
    np.testing.assert_array_equal(out.T, x.reshape(3, 4, 16).sum(1))


def test_a_lone_work_item_has_its_own_loop_in_vectors():
    def double(x):
        for k in range(pk.group_id() * 50, min(len(x), pk.group_id() * 50 + 50)):
            x[k] *= 2

    x = np.arange(120.0)
    text = run(double, x, extent=(3,), group_size=(1,))
    np.testing.assert_array_equal(x, 2 * np.arange(120))
    assert counters_around(text, r"store_\w+\(")[-1] == "k"


@pk.kernel(group_size=64)
def last_group_finishes(x, partial, done, out):
    total = np.int64(0)
    for i in range(pk.global_id(), len(x), pk.global_size()):
        total += x[i]
    total = pk.group_reduce(operator.add, total)
    ticket = 0
    if pk.local_id() == 0:
        partial[pk.group_id()] = total
        pk.fence()
        ticket = pk.atomic_add(done, 0, 1)
    if pk.group_broadcast(ticket, 0) == pk.num_groups() - 1:
        pk.fence()
        total = np.int64(0)
        for k in range(pk.local_id(), pk.num_groups(), 64):
            total += partial[k]
        out[0] = pk.group_reduce(operator.add, total)


def test_the_last_group_sees_what_batches_wrote():
    for n in range(100_000, 100_020):
        x, partial, done, out = (
            np.arange(n),
            np.zeros(333, "i8"),
            np.zeros(1, "i4"),
            np.zeros(1, "i8"),
        )
        last_group_finishes(x, partial, done, out, groups=333)
        assert (out[0], done[0]) == (x.sum(), 333)
    text = last_group_finishes.source("cpu", x, partial, done, out)
    assert "member" in text
    assert "restrict" not in text


def test_a_ticket_lock_is_not_cut():
    def count(tickets, total):
        mine = pk.atomic_add(tickets, 0, 1)
        while pk.atomic_load(tickets, 1) != mine:
            pass
        for k in range(total[1]):
            total[0] += k
        pk.atomic_store(tickets, 1, mine + 1)

    tickets, total = np.zeros(2, "i4"), np.array([0, 20], "i4")
    assert emit(count, tickets, total).text.count("for (int lane") == 1
    run(count, tickets, total, extent=(10,))
    assert total[0] == 10 * 190


@pk.native(cpu="{counts}[{i}]++")
def take(counts: pk.Array1D[pk.int32], i: pk.int32) -> pk.int32:
    counts[i] += 1
    return counts[i] - 1


def test_effects_happen_once_and_in_order(capfd):
    @pk.kernel(group_size=3)
    def effects(counts, n):
        i = pk.local_id()
        take(counts, i)
        for k in range(n):
            print(i, "round", k, take(counts, i))
        if take(counts, 3) >= 0:
            print(i, "same for all")
        pk.barrier()
        print(i, "last")

    counts = np.zeros(4, "i4")
    effects(counts, 12, groups=1)
    lines = capfd.readouterr().out.splitlines()
    assert list(counts) == [13, 13, 13, 3]
    for i in range(3):
        rounds = [f"round {k} {k + 1}" for k in range(12)]
        own = [line[2:] for line in lines if line.startswith(str(i))]
        assert own == [*rounds, "same for all", "last"]
