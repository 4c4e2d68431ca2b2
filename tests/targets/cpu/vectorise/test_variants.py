"""A helper's vector form acts only for the active lanes, and so does a total of atomics."""

import numpy as np
import pytest

import polykern as pk
from polykern.targets.cpu import inlining_policy
from tests.targets.cpu.harness import run
from tests.targets.cpu.vectorise.comparing import LENGTHS, MOST, assert_agrees, integers


@pytest.fixture
def no_inlining(monkeypatch):
    monkeypatch.setattr(inlining_policy, "OPTIONAL_STATEMENTS", 0)


def halvings(value, least):
    count = 0
    while value != least:  # endless for a lane that should not be here
        if value % 7 == 3:
            return count, np.float64(value)
        value, count = value // 2, count + 1
    return count, np.float64(-1)


def note(out, i, value, far):
    if value > 20:
        out[i, 1] += value + out[far, 2]


def calls_under_masks(x, out, far):
    i, total = pk.global_id(), 0
    for k in range(x[i] % 4):
        if x[i] >= 0:
            count, last = halvings(x[i] + k, 0)
            total += count + int(last)
        if i >= 40:
            note(out, i, x[i], 0)
        if x[i] > 100:
            note(out, far, x[i], far)
    out[i, 0] = total


def test_a_variant_has_its_callers_mask(no_inlining):
    kernel, x, out = pk.kernel(calls_under_masks), integers(MOST, low=-50), integers(MOST, 3)
    assert_agrees(kernel, x, out, 2**29)
    assert "halvings_lanes" in kernel.source("cpu", x, out, 0)


def share(table, place, parts):
    return table[place] // parts


@pytest.mark.parametrize("lane", [0, 16, 41, MOST - 1])
def test_a_variant_reports_only_an_active_lanes_fault(lane, no_inlining):
    places, parts = integers(MOST, high=9), integers(MOST, low=1)
    table, out = integers(9), integers(MOST)
    places[lane], parts[lane] = 10**6, -1
    assert_agrees(shares, table, places, parts, out, lengths=[MOST])
    parts[lane] = 1
    with pytest.raises(IndexError, match=f"(?s)index 1000000 is out.*work-item {lane} of"):
        shares(table, places, parts, out, ndrange=MOST)
    places[lane] = parts[lane] = 0
    with pytest.raises(pk.KernelError, match=f"(?s)zero.*work-item {lane} of"):
        shares(table, places, parts, out, ndrange=MOST)


@pk.kernel
def shares(table, places, parts, out):
    i = pk.global_id()
    if parts[i] >= 0:
        out[i] = share(table, places[i], parts[i])


def wait_for(tickets, mine):
    tries = 0
    while pk.atomic_load(tickets, 1) != mine and tries < 1000:  # so that a failure is no hang
        tries += 1
    return tries


def test_lanes_do_not_wait_for_each_other_in_a_helper(no_inlining):
    def take_turns(tickets, waits):
        mine = pk.atomic_add(tickets, 0, 1)
        waits[pk.global_id()] = wait_for(tickets, mine)
        pk.atomic_store(tickets, 1, mine + 1)

    tickets, waits = np.zeros(2, np.int32), np.ones(20, np.int32)
    run(take_turns, tickets, waits, extent=(20,))
    assert not waits.any()


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.float32])
def test_totals_of_atomics(dtype):
    @pk.kernel(check=False)
    def kernel(x, sums, least, most, far):
        i = pk.global_id()
        for k in range(int(x[i]) % 3):
            pk.atomic_sub(sums, 0, x[i + k])
        if x[i] > 50:
            pk.atomic_add(sums, 1, x[i])
            pk.atomic_min(least, 0, x[i])
        pk.atomic_max(most, 0, x[i])
        if x[i] > 100:
            pk.atomic_add(sums, far, x[i])

    x = integers(MOST + 2, dtype=dtype)
    for n in LENGTHS:
        sums, least, most = np.full(2, 50_000, dtype), np.full(1, 90, dtype), np.full(1, 9, dtype)
        kernel(x, sums, least, most, 2**29, ndrange=n)
        taken, large = sum(x[i : i + int(x[i]) % 3].sum() for i in range(n)), x[:n][x[:n] > 50]
        assert sums.tolist() == [50_000 - taken, 50_000 + large.sum()]
        assert (least[0], most[0]) == (large.min(initial=90), x[:n].max(initial=9))


def test_lanes_that_count_together_get_places_of_their_own():
    @pk.kernel
    def kernel(x, count, starts):
        i = pk.global_id()
        for k in range(x[i] % 3):
            starts[i, k] = pk.atomic_add(count, 0, x[i])

    x = integers(MOST, low=1)
    for n in LENGTHS:
        count, starts = np.zeros(1, np.int32), np.full((MOST, 2), -1, np.int32)
        kernel(x, count, starts, ndrange=n)
        taken = [
            range(starts[i, k], starts[i, k] + x[i]) for i in range(n) for k in range(x[i] % 3)
        ]
        assert sorted(place for each in taken for place in each) == list(range(count[0]))


def test_a_helper_that_assigns_a_parameter_has_both_forms():
    @pk.kernel
    def kernel(x, out, n):
        i = pk.global_id()
        out[i] = x[i] ** n
        out[i] += n**n

    assert_agrees(kernel, integers(MOST), integers(MOST), np.int32(3))
