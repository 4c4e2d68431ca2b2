"""Loads and stores in registers touch what each work-item would, and in its order."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.vectorise.comparing import MOST, assert_agrees, integers


def first_lane_is_outside(x, out, shift):
    i = pk.global_id()
    place = np.uint32(i) - np.uint32(shift)
    if place < 100:
        out[place] = x[place] + x[2 * place] + x[np.uint32(99) - place]
    wraps = np.int32(i) + np.int32(2**31 - shift)
    if wraps < 0:
        out[np.int64(wraps) + 2**31 + 100] = i


def narrow_index_wraps(x, out, shift):
    i = pk.global_id()
    out[i] = x[np.uint8(np.int32(i + 17 * shift))] + 100 * x[np.int8(np.int32(i + shift))]


def stride_from_the_launch(x, out, shift):
    i = pk.global_id()
    out[300 + i * (shift % 3 * 2 - 1)] = x[i * (shift % 3)] + x[500 - i * (shift % 2)]


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(
    "function", [first_lane_is_outside, narrow_index_wraps, stride_from_the_launch]
)
def test_linear_indices(function, check):
    kernel = pk.kernel(function, check=check)
    for shift in (3, 4, 14):
        assert_agrees(kernel, integers(5 * MOST), integers(5 * MOST, high=9), shift)


def creeps(x, out, shift):
    i = pk.global_id()
    out[i] = x[(i + shift) // 3] + x[int(i * 0.25 * shift)] + x[min(i * shift, 7) + i // shift]


def mostly_inside(x, out, shift):
    i = pk.global_id()
    value = -1
    if i - i < shift and shift <= 2 * i < 150 - shift:
        value = x[2 * i] + x[2 * i - 1]
        out[2 * i + 400], out[2 * i + 401] = value, i
    out[i] = value


@pytest.mark.parametrize("function", [creeps, mostly_inside])
def test_what_whole_packs_do_differently(function):
    kernel = pk.kernel(function)
    for shift in (1, 3, 14):
        assert_agrees(kernel, integers(5 * MOST), integers(5 * MOST, high=9), shift)


def test_a_long_store_starts_at_any_address():
    @pk.kernel
    def kernel(x, out):
        i = pk.global_id()
        out[i] += x[i]

    x = integers(700)
    for start in range(17):
        out = np.zeros(720, np.int32)
        kernel(x, out[start:], ndrange=700)
        np.testing.assert_array_equal(out, np.pad(x, (start, 20 - start)))


# Records


def reads_between(a, b):
    i = pk.global_id()
    a[3 * i + 2] = b[3 * i] + 1
    a[3 * i] = b[3 * i + 2] * 2
    a[3 * i + 1] = b[3 * i + 1] + a[3 * i]


def swaps(a, b):
    i = pk.global_id()
    if a[2 * i] > b[2 * i + 1]:
        a[2 * i], a[2 * i + 1] = b[2 * i + 1], b[2 * i]


def stored_twice(a, b):
    i = pk.global_id()
    a[2 * i] = 1
    b[2 * i] = 2
    a[2 * i + 1] = 3
    b[2 * i + 1] = 4
    a[2 * i] += 5


def index_moves(a, b):
    at = 3 * pk.global_id()
    a[at + 1] = b[at]
    at += 1
    a[at - 1] = 7
    a[at + 1] = 8


def repeated(a, b):
    i = pk.global_id()
    low, high = b[2 * i], b[2 * i + 1]
    for _ in range(3):
        if low > 20:
            a[2 * i] = low
            a[2 * i + 1] = high
        low, high = high - 30, low


@pytest.mark.parametrize("function", [reads_between, swaps, stored_twice, index_moves, repeated])
def test_records(function):
    kernel, a = pk.kernel(function), integers(3 * MOST)
    assert_agrees(kernel, a, integers(3 * MOST + 1))
    assert_agrees(kernel, a, a)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float64])
def test_records_of_any_width(dtype):
    @pk.kernel
    def rotate(a, keeps):
        i = pk.global_id()
        if keeps[i] > 2:
            a[3 * i], a[3 * i + 1], a[3 * i + 2] = a[3 * i + 1], a[3 * i + 2], a[3 * i]

    assert_agrees(rotate, integers(3 * MOST, low=-1, high=3, dtype=dtype), integers(MOST))


# Private arrays


def bump(row, k):
    for m in range(k % 3):
        row[m] += k


def private_under_masks(x, out):
    i = pk.global_id()
    own = pk.private((3, 6), x.dtype, fill=1)
    if x[i] > 1:
        own[0, 2] = x[i + 1]
    for k in range(i % 7):
        own[k % 3, (i + k) % 6] = own[0, k % 6]
        own[1, 1] = own[i % 3, 2]
        if x[k] == x[i]:
            break
        own[2, k % 6] = x[i + k]
    for k in range(18):
        out[i, k] = own[k // 6, k % 6]


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.float16, np.float32, np.int64])
def test_private_arrays_of_any_width(dtype):
    x = integers(MOST + 9, high=5, dtype=dtype)
    assert_agrees(pk.kernel(private_under_masks), x, np.zeros((MOST, 18), dtype))


def passed_on(x, out):
    i = pk.global_id()
    own = pk.private(4, np.int32, fill=2)
    bump(own, x[i])
    out[i] = own[0] + 3 * own[1]


def chosen_view(x, out):
    i = pk.global_id()
    own = pk.private((2, 4), np.int32, fill=2)
    row = own[0]
    for k in range(5):
        if x[i + k] > 60:
            row = own[1]
        if x[i + k] < 10:
            break
        row[k % 4] += x[i]
    out[i] = own[0, 0] + 3 * own[1, 1]


def too_large_and_left_early(x, out):
    i, total = pk.global_id(), 0
    small = pk.private(4, np.int32, fill=1)
    large = pk.private(2000, np.int32)
    for k in range(x[i] % 9):
        large[k * 200] = x[i + k]
        small[k % 4] += large[k // 2 * 200]
        if large[k * 200] > 80:
            break
        total += k
    out[i] = total + small[x[i] % 4]


def view_leaves_a_loop(x, out):
    i, total = pk.global_id(), 0
    for k in range(x[i] % 9):
        total += k * x[i + 1]
        source = x if x[i + k] % 2 else x[3:]
        if source[i] > 70:
            break
        total += source[k]
    out[i] = total


@pytest.mark.parametrize(
    "function", [passed_on, chosen_view, too_large_and_left_early, view_leaves_a_loop]
)
def test_parts_that_run_lane_by_lane(function):
    assert_agrees(pk.kernel(function), integers(MOST + 9), integers(MOST))


def neighbours(x, order, out):
    i = pk.global_id()
    at = order[i]
    out[i] = x[at, 2] - 3 * x[at, 0]
    if at % 3:
        out[i] += x[at, 1] * x[at, 4] + x[at, 3]


def gathered_again(x, order, out):
    i = pk.global_id()
    at = order[i]
    total = x[at, 0] + x[at, 1]
    x[at, 1] = total
    total += x[at, 1] * x[at, 0]
    for k in range(i % 3):
        total += x[at, 0]
        x[at, 0] += k + 1
    if i % 2:
        x[at, 0] = 7
    out[i] = total + x[at, 0]


def index_changes(x, order, out):
    i = pk.global_id()
    at = order[i]
    total = x[at, 0]
    while at > 9 and x[at, 0] != 5 and x[at, 0] != 6:
        at //= 2
    if i % 2:
        total += x[at, 1]
        at //= 3
    out[i] = total + 10 * x[at, 0] + 100 * x[at, 1]


def bound_is_gathered(x, order, out):
    i = pk.global_id()
    at = order[i] & 127
    for k in range(int(x[at, 0]), 21):
        out[i] += x[at, 0] * k
        at = (5 * at + 1) & 127


@pytest.mark.parametrize(
    ("dtype", "index", "check"),
    [("i4", "i4", True), ("f4", "i8", False), ("f8", "i4", False)],
)
@pytest.mark.parametrize("function", [neighbours, gathered_again, index_changes, bound_is_gathered])
def test_a_gather_serves_until_its_element_changes(function, dtype, index, check):
    order = np.random.default_rng(0).permutation(MOST).astype(index)
    x, out = integers(MOST, 5, high=20, dtype=dtype), np.zeros(MOST, dtype)
    assert_agrees(pk.kernel(function, check=check), x, order, out)


def test_neighbours_are_gathered_together():
    arguments = integers(MOST, 5), integers(MOST), integers(MOST)
    text = pk.kernel(neighbours).source("cpu", *arguments, ndrange=MOST)
    assert "gather_records_int32_3(" in text


def insertion(x, out):
    i = pk.global_id()
    best = pk.private(6, np.int32, fill=100)
    for j in range(len(x)):
        k = 5
        if x[j, i] < best[k]:
            while k > 0 and best[k - 1] > x[j, i]:
                best[k] = best[k - 1]
                k -= 1
            best[k] = x[j, i]
    out[i] = best[0] + 100 * best[k] + 10_000 * best[x[0, i] % 6]


def scans_ahead(x, out):
    i = pk.global_id()
    j = i
    while j < x.shape[1] and x[0, j] < 90:
        j += 1
    out[i] = j


@pytest.mark.parametrize(("function", "shape"), [(insertion, (9, MOST)), (scans_ahead, (1, 150))])
def test_lanes_that_agree_on_an_index_until_they_leave_need_no_gather(function, shape):
    kernel, arguments = pk.kernel(function), (integers(*shape), integers(MOST))
    assert_agrees(kernel, *arguments)
    assert not kernel.compile("cpu", *arguments, ndrange=MOST).remarks
