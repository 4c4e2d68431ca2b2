"""Each rewrite fires where it should and nowhere else, and the results stay NumPy's."""

import re

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import RANDOM, emit, floats, run, run_in_vectors
from tests.targets.cpu.reading import counters_around, loading
from tests.targets.cpu.test_locality import stride_up


def test_private_array_that_data_indexes_is_not_kept_for_a_whole_row():
    def kernel(x, out):
        own = pk.private(32, np.int32, fill=0)
        i = pk.global_id()
        if i < len(x):
            own[x[i]] = 1
        out[i] = own[3]

    x, out = np.arange(9, dtype=np.int32), np.zeros(12, np.int32)
    assert re.search(r"vint own\[32\]\[\d\];", run(kernel, x, out, extent=(12,)))
    np.testing.assert_array_equal(out, np.arange(12) == 3)


# Atomics and aliases


@pytest.mark.parametrize("group_size", [None, (8,)])
def test_nothing_is_cut_while_a_lock_is_held(group_size):
    def kernel(lock, total, x):
        i = pk.global_id() if group_size is None else pk.group_id() * 8 + pk.local_id()
        while pk.atomic_cas(lock, 0, 0, 1) != 0:
            pass
        before = total[0]
        if i < len(x):
            total[0] = before + x[i]
        pk.atomic_exchange(lock, 0, 0)

    x, total = floats(13), np.zeros(1, np.float32)
    arguments = (np.zeros(1, np.int32), total, x)
    assert emit(kernel, *arguments, group_size=group_size).text.count("for (int lane") == 1
    run(kernel, *arguments, extent=(2 if group_size else 16,), group_size=group_size)
    assert total[0] == x.sum()


def test_only_shared_atomics_are_plain():
    def kernel(x, counts):
        own = pk.shared(4, np.int32)
        if pk.local_id() < 4:
            own[pk.local_id()] = 0
        pk.barrier()
        pk.atomic_add(own, x[pk.global_id()], 1)
        pk.barrier()
        if pk.local_id() < 4:
            pk.atomic_add(counts, pk.local_id(), own[pk.local_id()])

    x, counts = RANDOM.integers(0, 4, 192, np.int32), np.zeros(4, np.int32)
    text = run(kernel, x, counts, extent=(3,), group_size=(64,))
    np.testing.assert_array_equal(counts, np.bincount(x))
    assert set(re.findall(r"__atomic_fetch\w+\(&(\w+)", text)) == {"counts"}


def copy(x, out):
    out[pk.global_id()] = x[pk.global_id()]


def flag(x, out):
    if x[pk.global_id()] > 0:
        out[0] = 1


def scatter(x, out):
    out[x[pk.global_id()]] = 1


def with_private(x, out):
    own = pk.private(4, np.int32, fill=0)
    own[x[pk.global_id()]] = 1
    out[pk.global_id()] = own[1]


def test_restrict_is_claimed_only_where_true():
    x = np.zeros(4, np.int32)
    assert "restrict" in emit(copy, x, x).text
    assert "restrict" not in emit(copy, x, x, disjoint=False).text


@pytest.mark.parametrize("kernel", [flag, scatter, with_private])
def test_stores_that_collide(kernel):
    x, out = RANDOM.integers(0, 4, 70, np.int32), np.zeros(70, np.int32)
    run(kernel, x, out, extent=(70,))
    expected = {flag: np.arange(70) == 0, scatter: np.arange(70) < 4, with_private: x == 1}
    np.testing.assert_array_equal(out, expected[kernel])


RADIUS = 2


def test_short_loop_is_unrolled_inside_the_lanes():
    def kernel(x, out):
        i = pk.global_id()
        acc = 0.0
        for k in range(-RADIUS, RADIUS + 1):
            acc += x[i + RADIUS + k]
        out[i] = acc

    x, out = floats(44), floats(40)
    text = run_in_vectors(kernel, x, out, extent=(40,))
    np.testing.assert_array_equal(out, np.convolve(x, np.ones(5), "valid"))
    assert counters_around(text, loading("x")) == ["lane"]


def test_cost_counts_rounds_or_is_unknown():
    def fixed(x, out):
        for k in range(100):
            out[pk.global_id()] += x[k]

    x = floats(4)
    assert 1 <= emit(copy, x, x).plan.cost < 10
    assert 300 <= emit(fixed, x, x).plan.cost < 1000
    assert emit(stride_up, x, x).plan.cost is None


# Helpers


def update_rows(x, out):
    tile = pk.private((2, 8), x.dtype, fill=1)
    for j in range(8):
        tile[0, j] += x[j]
    for j in range(1, 8):
        tile[0, j] *= tile[0, j - 1]
    for j in range(8):
        tile[1, 0] -= tile[0, j]
    for j in range(7):
        out[j + 1] = out[j] + tile[1, j]


def rows_in_a_helper(x, out):
    update_rows(x, out[pk.global_id()])


def test_rounds_along_a_tile_that_depend_on_each_other_keep_their_order():
    x, out = np.array([1, 0, 1, -2, 0, 1, 0, 2], np.float32), np.zeros((1, 8), np.float32)
    pk.kernel(rows_in_a_helper)(x, out, ndrange=1)
    first = 1 - np.cumprod(x + 1).sum()
    np.testing.assert_array_equal(out[0], np.cumsum([0, first, 1, 1, 1, 1, 1, 1]))


# Generators


def test_lanes_draw_side_by_side_and_share_their_count_of_words():
    @pk.kernel
    def walk(x, steps):
        i = pk.global_id()
        rng = pk.random.Generator(1, i)
        for _ in range(steps):
            x[i] += rng.normal()

    x = np.zeros(70, np.float32)
    walk(x, 5, ndrange=70, device="cpu")
    expected = [pk.random.Generator(1, i).normal(size=5).sum() for i in range(70)]
    np.testing.assert_allclose(x, expected, atol=1e-5)
    emitted = emit(walk.__wrapped__, x, 5)
    assert "LANES" in emitted.text and not emitted.remarks
    assert not re.search(r"v\w+ \w*words_left|words_left\[", emitted.text)
