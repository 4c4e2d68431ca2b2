"""A lane that skips a branch, or has left a loop, keeps what it may still read."""

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.vectorise.comparing import MOST, assert_agrees, integers


def first_assigned_in_a_uniform_loop(x, out, n):
    i, k = pk.global_id(), 0
    while True:
        value = x[i] + k
        k += 2
        if k > n:
            break
    if x[i] > 50:
        value = np.int32(-1)
    out[i, 0] = value


def commented_loops(x, out, n):
    i = pk.global_id()
    a = x[i]
    while a > 3:  # a comment gives a statement a copy
        a //= 2
    out[i, 0] = a
    for k in range(n):  # here too
        if k * 9 > x[i]:  # and here
            break  # and here
        out[i, 1] = k


def read_only_in_a_later_copy(x, out, n):
    i = pk.global_id()
    value, is_large = x[i], x[i] > 50
    for k in range(3):
        out[i, k] = value
        if is_large:
            value = np.int32(7)


def read_in_the_other_branch_or_the_next_round(x, out, n):
    i = pk.global_id()
    a, b, c = 1, 2, 3
    if x[i] > 50:
        a = 10
        out[i, 0] = a
    else:
        out[i, 0] = a + b
        b = 20
        out[i, 1] = b
    for k in range(n):
        out[i, 2] += c
        if x[i] % 7 == k:
            c = 30 + k


def breaks_under_nested_masks(x, out, n):
    i, total, last = pk.global_id(), 0, -1
    for k in range(n):
        if x[i] % 2:
            if n > 3:
                if x[i] % 5 == k:
                    last = k
                    break
                total += 1
            elif x[i] > 90:
                break
            total += 10
            for m in range(x[i] % 4):
                if m + k == 5:
                    break
                if m == 1:
                    continue
                total += 100
        elif k == 4:
            break
        elif x[i] % 3 == k:
            out[i, 2] = total
            return
        total += 1000
    else:
        last = 99
    out[i, 0], out[i, 1] = total, last


def uniform_in_a_divergent_loop(x, out, n):
    i, rounds, scale, seen = pk.global_id(), 0, 1, 0
    while rounds * 9 < x[i]:
        rounds += 1
        scale = scale * 3 % 11
        seen += x[scale]
    out[i, 0], out[i, 1] = rounds, seen
    step = 0
    for _ in range(n):
        inner = 0
        while inner < x[i] % 5:
            inner += 1
            step += 1
        out[i, 2] += step


def bounds_that_the_body_changes(x, out, n):
    i = pk.global_id()
    start, stop, step = x[i] % 5, x[i] % 23, x[i] % 3 * 2 - 1
    for k in range(start, stop, step):
        start, stop, step = start + 1, stop - 1, step + 2
        out[i, 0] += k
    for k in range(stop, start, -2):
        out[i, 1] += k
    out[i, 2] = start + stop + step


def slopes_that_change(x, out, n):
    i = pk.global_id()
    a, b = np.int32(i), np.int32(5)
    for k in range(n):
        a, b = b * np.int32(40_503) - a, a
        if k == 2:
            b = np.int32(n)
    out[i, 0], out[i, 1] = a, b
    wraps = np.int32(2**31 - 9) + np.int32(i)
    out[i, 2] = np.int64(wraps) >> 8


def what_no_lane_reaches(x, out, n):
    i, zero, value = pk.global_id(), n // 100, 0
    if x[i] > 100:
        value = n // zero + x[n * 100_000_000 % 2**31]
    out[i, 0] = value if x[i] < 100 else n % zero
    out[i, 1] = x[i] < 100 or x[1_000_000 * n] > 0


def flags_of_both_widths(x, out, n):
    i = pk.global_id()
    wide, flag = x[i] * 0.5 + np.float64(n), x[i] > 30
    for k in range(n):
        if wide > 40.0 + k:
            flag = not flag
        elif flag == (wide < 20.0):
            wide += 3.0
    out[i, 0], out[i, 1] = flag, wide


@pytest.mark.parametrize(
    "function",
    [
        first_assigned_in_a_uniform_loop,
        commented_loops,
        read_only_in_a_later_copy,
        read_in_the_other_branch_or_the_next_round,
        breaks_under_nested_masks,
        uniform_in_a_divergent_loop,
        bounds_that_the_body_changes,
        slopes_that_change,
        what_no_lane_reaches,
        flags_of_both_widths,
    ],
)
def test_each_lane_goes_its_own_way(function):
    kernel = pk.kernel(function)
    for n in (3, 7):
        assert_agrees(kernel, integers(MOST), integers(MOST, 3), n)


def test_ragged_loops_end_at_the_limits_of_int32():
    @pk.kernel
    def kernel(near, out, top, bottom):
        i = pk.global_id()
        for k in range(top - near[i], top, 7):
            out[i] += k & 7
        for k in range(top - np.int32(30), top - near[i], 9):
            out[i] += k & 15
        for k in range(bottom + near[i], bottom, -near[i] % 5 - 6):
            out[i] += k & 31

    limits = np.int32(2**31 - 1), np.int32(-(2**31))
    assert_agrees(kernel, integers(MOST, high=40), integers(MOST), *limits)
