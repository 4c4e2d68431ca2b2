"""A row is split into runs, in each of which guards are uniform and indices are linear."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import floats, run_in_vectors
from tests.targets.cpu.reading import counters_around, loading, without_primitives
from tests.targets.cpu.vectorise.comparing import MOST, assert_agrees, integers


def has_runs(text: str) -> bool:
    return "end_of_run" in text


def chained(a, out):
    i, j = pk.global_id()
    if 0 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j] = a[i - 1, j] + a[i, j + 1]


def early_return(a, out):
    i, j = pk.global_id()
    if i == 0 or j == 0 or i >= a.shape[0] - 1 or j == a.shape[1] - 1:
        return
    out[i, j] = a[i - 1, j] + a[i, j + 1]


def inside(k, n):
    return 0 < k < n - 1


def through_helpers(a, out):
    i, j = pk.global_id()
    is_inside = inside(i, a.shape[0]) and a.shape[1] - j > 1
    if inside(j, a.shape[1] + 1) and is_inside:
        out[i, j] = a[i - 1, j] + a[i, j + 1]


def through_tiles(a, out):
    by, bx = pk.group_id()
    ty, tx = pk.local_id()
    i, j = by * 4 + ty, bx * 16 + tx
    pk.barrier()
    if 1 <= i <= a.shape[0] - 2 and not (j < 1 or j > a.shape[1] - 2):
        out[i, j] = a[i - 1, j] + a[i, j + 1]


@pytest.mark.parametrize("kernel", [chained, early_return, through_helpers, through_tiles])
def test_guard_becomes_runs(kernel):
    a, out = floats(7, 45), floats(7, 45)
    expected = out.copy()
    expected[1:-1, 1:-1] = a[:-2, 1:-1] + a[1:-1, 2:]
    tiles = {"extent": (2, 3), "group_size": (4, 16)}
    launch = tiles if kernel is through_tiles else {"extent": a.shape}
    text = run_in_vectors(kernel, a, out, **launch)
    np.testing.assert_array_equal(out, expected)
    if kernel is not through_tiles:  # whose rows are one pack, for which a mask costs less
        assert has_runs(text) and counters_around(text, loading("a")) == ["lane1"]
        assert "vint mask" not in without_primitives(text)


def test_guard_is_exact_at_the_ends_of_its_type():
    def kernel(out, shift, limit):
        i = pk.global_id()
        if i + shift < limit:
            out[0, i] = 1
        if i + shift <= limit:
            out[1, i] = 1
        if limit >= -i - shift:
            out[2, i] = 1
        if 3 * i + shift != limit:
            out[3, i] = 1

    for type in (np.int32, np.int64):
        low, high = np.iinfo(type).min, np.iinfo(type).max
        launch = pk.kernel(kernel)
        for shift in (low + 1, -5, 0, high - 24):
            for limit in (low, low + 4, -2, 0, 6, high - 21, high):
                out = np.zeros((4, 9), np.int8)
                launch(out, type(shift), type(limit), ndrange=9)
                i = np.arange(9, dtype=object)
                tests = [i + shift < limit, i + shift <= limit, limit >= -i - shift]
                np.testing.assert_array_equal(out, [*tests, 3 * i + shift != limit])


def test_tests_that_are_not_guards_stay():
    def kernel(x, out):
        i = pk.global_id()
        if x[i] > 0:
            out[i] += 1
        if i % 3 < 1:
            out[i] += 2
        if np.uint8(i) < 5:  # wraps
            out[i] += 4
        if i * i < 50:
            out[i] += 8

    x, out, i = floats(600), np.zeros(600, np.int32), np.arange(600)
    assert not has_runs(run_in_vectors(kernel, x, out, extent=(600,)))
    expected = (x > 0) + 2 * (i % 3 < 1) + 4 * (i % 256 < 5) + 8 * (i * i < 50)
    np.testing.assert_array_equal(out, expected)


def test_guard_still_protects_a_load():
    def kernel(lengths, out, far):
        i, j = pk.global_id()
        if j < 0 and j < lengths[far]:
            out[i, j] = 1
        if j >= 0 or lengths[far] > 0:
            out[i, j] += 2
        if i < len(lengths) and j < lengths[i] and out[i, j] > 0:
            out[i, j] += 4

    out = np.zeros((3, 5), np.int32)
    run_in_vectors(kernel, np.array([2, 4], np.int32), out, 2**30 - 1, extent=(3, 5))
    np.testing.assert_array_equal(out, [[6, 6, 2, 2, 2], [6, 6, 6, 6, 2], [2] * 5])


def test_conditional_load_stays_contiguous():
    def kernel(x, out):
        i = pk.global_id()
        out[i] = 1 + (x[i] if i < len(x) else 0)

    x, out = floats(50), floats(77)
    run_in_vectors(kernel, x, out, extent=(77,))
    np.testing.assert_array_equal(out, 1 + np.pad(x, (0, 27)))


# Indices


def divided(x, out, shift, n, cast):
    i = pk.global_id()
    at = cast(i) + shift
    out[i] = x[at % n] + 100 * x[(at // n) & 63] + 10_000 * x[(shift - cast(i)) % n]


def masked_and_shifted(x, out, shift, n, cast):
    i = pk.global_id()
    at = cast(i) * 2 + shift
    out[i] = x[at & (n - 1) & 255] + 100 * x[(at >> 5) & 255] + 10_000 * x[at & 63]


def clamped(x, out, shift, n, cast):
    i, total = pk.global_id(), 0
    for k in range(-2, n % 5):
        at = cast(i) + shift + cast(k)
        total = total * 3 + x[min(max(at, -40), 150)] + x[at % 97]
    out[i] = total


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("function", [divided, masked_and_shifted, clamped])
def test_pieces_at_the_limits_and_with_any_divisor(function, dtype):
    kernel, x, out = pk.kernel(function), integers(256), integers(MOST)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert has_runs(kernel.source("cpu", x, out, dtype(0), dtype(1), dtype))
    for shift in (low, low + 70, -100, 0, high - 70, high):
        for n in (-64, -1, 1, 16, 24, 64):
            assert_agrees(kernel, x, out, dtype(shift), dtype(n), dtype, lengths=[17, MOST])


def test_a_divisor_of_zero_is_a_fault_only_where_it_is_reached():
    @pk.kernel
    def kernel(x, out, n):
        i = pk.global_id()
        if x[i] > 99:
            out[i] = x[i % n] + x[i // n]

    x = integers(MOST)
    assert_agrees(kernel, x, integers(MOST), 0)
    x[77] = 100
    with pytest.raises(pk.KernelError, match=r"(?s)zero.*work-item 77 of"):
        kernel(x, integers(MOST), 0, ndrange=MOST)


def clamped_window(x, out, back, ahead):
    i = pk.global_id()
    total = np.float32(0)
    for k in range(max(1, i - back), min(len(x), i + ahead)):
        total += x[k]
    out[i] = total


def test_a_loop_with_clamped_bounds_loads_whole_vectors():
    kernel, x = pk.kernel(clamped_window), integers(MOST, dtype=np.float32)
    assert not kernel.compile("cpu", x, x.copy(), 3, 4, ndrange=MOST).remarks
    for back, ahead in (3, 4), (-2, 1), (2**31 - 1, 0):
        assert_agrees(kernel, x, x.copy(), back, ahead, lengths=[17, MOST])


def far_from_the_end(x, wanted, out, period):
    i = pk.global_id()
    for k in range(wanted.shape[1]):
        if wanted[i, k]:
            out[i, k] = x[k - 10] + wanted[i, k % period]


def test_an_inactive_first_lane_may_be_before_the_start():
    wanted = (abs(np.arange(MOST) - 10) < 3).astype(np.int32)[None]
    kernel = pk.kernel(far_from_the_end)
    assert_agrees(kernel, integers(3), wanted, integers(1, MOST), 100, lengths=[1])
