"""A work-item's own loop is in vectors, or reads tiles, only where its rounds cannot tell."""

import re

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.vectorise.comparing import MOST, assert_agrees, assert_rounds_agree, integers

ROWS = 70


def in_place(a, b, out, n):
    i, total = pk.global_id(), 0
    for k in range(n):
        total = (total * 3 + a[i, k]) & 1023
        b[i, k] = total
    out[i] = total


def writes_ahead(a, b, out, n):
    i, total = pk.global_id(), 0
    for k in range(n):
        total = (total * 3 + a[i, k]) & 1023
        b[i, k + 1] = total
    out[i] = total


def writes_ahead_by_the_same_name(a, b, out, n):
    i, total = pk.global_id(), 0
    for k in range(n):
        at = np.int32(k)
        total = (total * 3 + a[i, at]) & 1023
        at = np.int32(k + 1)
        a[i, at] = total
    out[i] = total


def start_changes(a, b, out, n):
    i, total, start = pk.global_id(), 0, n // 4
    for k in range(start, n):
        total = (total * 3 + a[i, k]) & 1023
        start += 2
    out[i] = total + start


def offset_in_memory(a, b, out, n):
    i, total = pk.global_id(), 0
    for k in range(n):
        offset = out[i] & 3
        total = (total * 3 + a[i, k + offset]) & 1023
        out[i] = total


def under_a_mask(a, b, out, n):
    i, total = pk.global_id(), 0
    if out[i] > 30:
        for k in range(3, n):
            total = (total * 3 + a[i, k] - b[i, k - 3]) & 1023
    out[i] = total


@pytest.mark.parametrize(
    "function",
    [
        in_place,
        writes_ahead,
        writes_ahead_by_the_same_name,
        start_changes,
        offset_in_memory,
        under_a_mask,
    ],
)
def test_tiles(function):
    """A test of an index would stand between the rounds."""
    kernel, a = pk.kernel(function, check=False), integers(ROWS, MOST + 4)
    assert_rounds_agree(kernel, a, a + 1, integers(ROWS), count=ROWS)
    assert_rounds_agree(kernel, a, a, integers(ROWS), count=17)
    if function in (in_place, start_changes, under_a_mask):
        assert "load_tile" in kernel.source("cpu", a, a + 1, integers(ROWS), 9)


def shifts(a, b, out, n):
    i = pk.global_id()
    for k in range(n):
        a[i, k + 1] = b[i, k] + 1
    for k in range(n):
        a[i, k] = b[i, k + 2] * 3


def reverses(a, b, out, n):
    i = pk.global_id()
    for k in range(n):
        a[i, n - k] = b[i, k] + 1


def reads_one_that_it_writes(a, b, out, n):
    i = pk.global_id()
    for k in range(n):
        a[i, k] -= b[i, 5]


def through_views(a, b, out, n):
    i = pk.global_id()
    to, source = a[i, 1:], b[i]
    for k in range(n):
        to[k] = source[k] ^ k


def totals(a, b, out, n):
    i, total, less, most, bits, mixed = pk.global_id(), 5, 7, -3, 9, np.int8(1)
    for k in range(n):
        total += a[i, k]
        if a[i, k] > 40:
            less -= b[i, k]
        most = max(most, a[i, k] - k)
        bits ^= a[i, k]
        mixed += np.int8(a[i, k])
    out[i] = total + 3 * less + 5 * most + 7 * bits + 11 * np.int32(mixed)


def not_totals(a, b, out, n):
    i, flips, last, running = pk.global_id(), 5, -1, 0
    for k in range(n):
        flips = a[i, k] - flips
    for k in range(n):
        if a[i, k] > 90:
            last = k
    for k in range(n):
        running += a[i, k]
        b[i, k] = running
    out[i] = flips + 1000 * last


def ragged(a, b, out, n):
    i, total = pk.global_id(), 1
    for k in range(out[i] % 20, n):
        total += a[i, k]
        b[i, k] = k
    out[i] = total


@pytest.mark.parametrize(
    "function",
    [shifts, reverses, reads_one_that_it_writes, through_views, totals, not_totals, ragged],
)
def test_rounds_as_lanes(function):
    kernel, a = pk.kernel(function), integers(3, MOST + 4)
    assert_rounds_agree(kernel, a, a + 1, integers(3))
    assert_rounds_agree(kernel, a, a, integers(3))
    if function in (shifts, reverses, totals, ragged):
        assert re.search(r"k\w* \+= LANES", kernel.source("cpu", a, a + 1, integers(3), 9))


def test_floats_are_added_in_order():
    @pk.kernel(fma=False)
    def kernel(a, out, n):
        i, total = pk.global_id(), np.float32(0)
        for k in range(i, n):
            x = a[k]
            total += ((x * x + 1) * x - 2) * x / (x * x + 3) + x
        out[i] = total

    a = np.random.default_rng(0).normal(0, 100, MOST).astype(np.float32)
    assert_rounds_agree(kernel, a, np.zeros(3, np.float32))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_rounds_at_the_limits_of_their_type(dtype):
    @pk.kernel
    def kernel(out, start, stop):
        i, total = pk.global_id(), np.uint32(0)
        for k in range(start + dtype(i), stop):
            x = np.uint32(k & 0xFFFF)
            total += (x * x + 1) * x ^ (x >> 3) * 5 ^ (x << 2) + 7
        out[i] = total

    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    for start, stop in (low, low + 37), (high - 37, high), (high - 3, low + 9), (5, -30):
        assert_agrees(kernel, np.ones(3, np.uint32), dtype(start), dtype(stop), lengths=[3])


def clamped(a, out, shift, n):
    i = pk.global_id()
    for k in range(n):
        out[i, k] = a[i, max(k - shift, 0)] + a[i, k] * 3 - a[i, min(k + 2, n - 1)]


def from_the_end(a, out, shift, n):
    i = pk.global_id()
    for k in range(-shift, n - shift):
        out[i, k] = a[i, k] * 2 - a[i, k - 1]


def periodic(a, out, shift, n):
    i = pk.global_id()
    for k in range(n):
        out[i, k] = a[i, (k + shift + i) % n]


def clamped_under_a_guard(a, out, shift, n):
    i = pk.global_id()
    for k in range(n):
        if k <= shift + i:
            out[i, k] = a[i, max(k - 1, 0)]


def clamped_in_place(a, out, shift, n):
    i = pk.global_id()
    for k in range(n):
        out[i, k] = (out[i, max(k - 1, 0)] + a[i, k]) & 1023


@pytest.mark.parametrize(
    "function", [clamped, from_the_end, periodic, clamped_under_a_guard, clamped_in_place]
)
def test_an_own_loop_with_edges_is_split_into_runs(function):
    kernel, a = pk.kernel(function), integers(ROWS, MOST + 2)
    for shift in (0, 1, 37):
        assert_rounds_agree(kernel, a, np.zeros_like(a), shift, count=19)
    text = kernel.source("cpu", a, np.zeros_like(a), 1, MOST)
    assert ("k += LANES" in text) == (function is not clamped_in_place)
