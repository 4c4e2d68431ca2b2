"""On the cpu, each thread has its own copy of an array that only atomics update."""

import concurrent.futures
import mmap
import re
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import kernel_of

N, BINS = 200_000, 97
RANDOM = np.random.default_rng(0)
WHERE = RANDOM.integers(0, BINS - 7, N, np.int32)


def lent(values):
    """In memory that another process might have, so that even one thread works on a copy."""
    array = np.frombuffer(mmap.mmap(-1, values.nbytes), values.dtype).reshape(values.shape)
    array[...] = values
    return array


in_any_memory = pytest.mark.parametrize("held", [np.array, lent])


def totals_of(kernel, *arguments):
    return set(re.findall(r"owns_([a-z]+)", kernel.source("cpu", *arguments)))


@pk.kernel
def update(where, values, sums, extremes, ands, ors, xors):
    i = pk.global_id()
    j = where[i]
    for k in pk.unroll(range(len(values))):
        pk.atomic_add(sums[k], (0, j), values[k][i])
        pk.atomic_sub(sums[k], (1, j), values[k][i])
        pk.atomic_min(extremes[k], (0, j), values[k][i])
        pk.atomic_max(extremes[k], (1, j), values[k][i])
    pk.atomic_and(ands, j, ~(1 << i * 31 // len(where)))
    pk.atomic_or(ors, j, 1 << i * 31 // len(where))
    pk.atomic_xor(xors, j, i)


@in_any_memory
def test_every_kind_of_update_through_views_with_gaps(held):
    values = tuple(RANDOM.integers(-99, 99, N).astype(t) for t in ("i4", "u8", "f4", "f8"))
    values[2][[5, N - 5]] = np.nan
    bits = (1 << np.arange(N) * 31 // N).astype("i4")

    def view(whole):
        return whole[..., ::-2]

    sums, extremes = ([RANDOM.integers(-120, 120, (2, 2 * BINS)) for _ in values] for _ in "se")
    start = [a.astype(v.dtype) for a, v in zip(sums + extremes, values * 2, strict=True)]
    start += [RANDOM.integers(0, 2**31, 2 * BINS, "i4") >> shift for shift in (0, 20, 0)]
    expected = [each.copy() for each in start]
    with np.errstate(invalid="ignore"):
        for k, operands in enumerate(values):
            for row, (total, extreme) in enumerate(
                [(np.add, np.minimum), (np.subtract, np.maximum)]
            ):
                total.at(view(expected[k])[row], WHERE, operands)
                extreme.at(view(expected[4 + k])[row], WHERE, operands)
    np.bitwise_and.at(view(expected[8]), WHERE, ~bits)
    np.bitwise_or.at(view(expected[9]), WHERE, bits)
    np.bitwise_xor.at(view(expected[10]), WHERE, np.arange(N, dtype="i4"))

    for _ in range(2):  # through Python, then through the launcher
        got = [held(each) for each in start]
        views = tuple(map(view, got))
        update(WHERE, values, views[:4], views[4:8], *views[8:], ndrange=N)
        np.testing.assert_equal(got, expected)


class Cell(NamedTuple):
    count: np.int16
    seen: np.bool_
    most: np.float32
    total: np.float64


@in_any_memory
def test_members_of_a_struct_each_in_their_own_way(held):
    @pk.kernel(group_size=50)
    def tally(where, cells, turns):
        j = where[pk.global_id()]
        cells[j].count += 1
        cells[j].seen |= j % 2 == 0
        pk.atomic_max(cells["most"], j, pk.global_id())
        pk.barrier()
        cells[j].total -= 0.5
        turns[j] += 1 - 2j

    cells, turns = held(np.zeros(BINS, pk.dtype(Cell))), held(np.zeros(BINS, np.complex64))
    tally(WHERE, cells, turns, ndrange=N)
    counts, most = np.bincount(WHERE, minlength=BINS), np.zeros(BINS)
    most[WHERE] = np.arange(N)
    expected = counts, (counts > 0) & (np.arange(BINS) % 2 == 0), most, -counts / 2
    np.testing.assert_equal([cells[name] for name in Cell._fields], list(expected))
    np.testing.assert_equal(turns, counts * (1 - 2j))
    assert totals_of(tally, WHERE, cells, turns) == {"cells", "turns"}


@in_any_memory
@pytest.mark.parametrize("spacing", [1, 3000])  # too far apart for a copy to pay
def test_an_element_of_one_work_item_has_pythons_bits(held, spacing):
    @pk.kernel
    def add_products(order, x, y, out):
        i = pk.global_id()
        for k in range(len(y)):
            out[order[i]] += x[i] * y[k]

    x, y = RANDOM.normal(size=1000).astype("f4"), RANDOM.random(40, "f4")
    start = RANDOM.normal(size=len(x)).astype("f4")
    x[:4], start[:6] = [-0.0, 0.0, 1, np.inf], [-0.0, -0.0, np.inf, 1, 2**24, 1e-42]
    expected = start.copy()
    for factor in y:
        expected += x * factor
    order = RANDOM.permutation(len(x)).astype("i4") * spacing
    out = held(np.zeros(len(x) * spacing, "f4"))
    for _ in range(3):
        out[order] = start
        add_products(order, x, y, out, ndrange=len(x))
        assert out[order].tobytes() == expected.tobytes()


def test_a_small_sum_of_floats_is_the_same_each_time():
    kernel = kernel_of("i = pk.global_id()\nout[j[i]] += np.arctan2(x[i], 2)", "j, x, out")
    x, seen = RANDOM.random(1500, "f4"), set()
    for held in [np.array, lent] * 20:
        kernel(WHERE, x, out := held(np.ones(BINS, "f4")), ndrange=len(x))
        seen.add(out.tobytes())
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("body", "totals"),
    [
        ("a[j[i]] += 1; b[j[i]] = b[j[i]] + 1", {"a"}),
        ("a[j[i]] += b[0]; b[j[i]] += 1", {"a"}),
        ("a[pk.atomic_add(b, 0, 1)] += 1", {"a"}),
        ("row = a[j[i]:]\nif i % 2: row = a[1:]\nrow[0] += 1", {"a"}),
        ("row = a if j[i] else b\nrow[0] += 1; a[1] += 1", set()),
        ("a[0] += 1; pk.fence(); b[0] += 1", set()),
    ],
)
def test_only_an_array_that_nothing_sees_is_a_total(body, totals):
    kernel = kernel_of(f"i = pk.global_id()\n{body}", "j, a, b")
    assert totals_of(kernel, WHERE, WHERE.copy(), WHERE.copy()) == totals


@in_any_memory
def test_updates_that_copies_would_change(held):
    body = "i = pk.global_id()\na[0] += 1; pk.atomic_max(a, 1, i); b[0] += 1; c[0] += 0.5"
    a, b, c = held(np.zeros(2, "i4")), held(np.zeros(1, "f2")), held(np.full(1, -9, "i4"))
    kernel_of(body, "a, b, c")(a, b, c, ndrange=N)
    assert (a.tolist(), b[0], c[0]) == ([N, N - 1], 2048, 0)


@pk.kernel
def count(where, counts, done):
    i = pk.global_id()
    counts[where[i]] += 1
    done[i] = 1


@in_any_memory
def test_a_failed_check_loses_no_update(held):
    where, counts, done = WHERE.copy(), held(np.zeros(BINS, "i4")), np.zeros(N, bool)
    where[N * 3 // 4] = BINS
    with pytest.raises(IndexError):
        count(where, counts, done, ndrange=N)
    assert done.sum() > N // 2
    np.testing.assert_array_equal(counts, np.bincount(where[done], minlength=BINS))


def test_launches_from_several_threads_lose_no_update():
    counts = np.zeros(BINS, "i4")
    drawing = kernel_of("i = pk.global_id()\nout[i] = pk.atomic_add(a, j[i], 1)", "j, a, out")

    def work(kernel, n):
        for _ in range(40):
            kernel(WHERE, counts, np.zeros(N, bool), ndrange=n)

    kernels, sizes = [count, count, count, drawing], [N, N // 2, 500, N // 4]
    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        list(executor.map(work, kernels, sizes))
    expected = sum(np.bincount(WHERE[:n], minlength=BINS) for n in sizes)
    np.testing.assert_array_equal(counts, 40 * expected)
