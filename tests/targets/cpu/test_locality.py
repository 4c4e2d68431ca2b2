"""Loops move outside the lanes where memory is then read in order, and nowhere else."""

import re

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import RANDOM, floats, run, run_in_vectors
from tests.targets.cpu.reading import around, counters_around, loading


def dot(a, b, i, j):
    acc = 0.0
    for k in range(a.shape[1]):
        acc += a[i, k] * b[k, j]
    return acc


def naive_matmul(a, b, out):
    i, j = pk.global_id()
    if j < out.shape[1]:
        out[i, j] = dot(a, b, i, j)


def matmul_with_while(a, b, out):
    i, j = pk.global_id()
    if j >= out.shape[1]:
        return
    acc, k = 0.0, 0
    while True:
        acc += a[i, k] * b[k, j]
        k += 1
        if k == a.shape[1]:
            break
    out[i, j] = acc


@pytest.mark.parametrize("kernel", [naive_matmul, matmul_with_while])
def test_uniform_loop_moves_outside_the_lanes(kernel):
    a, b, out = floats(3, 19), floats(19, 1100), floats(3, 1100)
    text = run_in_vectors(kernel, a, b, out, extent=(3, 1111))
    np.testing.assert_array_equal(out, a @ b)
    *_, outer, inner = (h for h in around(text, loading("b")) if "k_offset" not in h)
    assert re.match(r"for \(int k|while \(true", outer) and "lane" in inner


def test_loop_along_a_row_or_with_its_own_end_stays():
    def kernel(a, sums, firsts):
        i = pk.global_id()
        acc = 0.0
        for k in range(a.shape[1]):
            acc += a[i, k]
        sums[i] = acc
        first = -1
        for m in range(a.shape[1]):
            if a[i, m] > 7:
                first = m
                break
        firsts[i] = first

    a, sums, firsts = floats(40, 13), floats(40), np.zeros(40, np.int32)
    text = run(kernel, a, sums, firsts, extent=(40,))
    np.testing.assert_array_equal(sums, a.sum(1))
    np.testing.assert_array_equal(firsts, np.where((a > 7).any(1), (a > 7).argmax(1), -1))
    assert counters_around(text, r"acc\w* = acc") == ["lane", "k"]
    assert "lane" in around(text, "break")[0]


def stride_up(x, out):
    acc = 0.0
    for i in range(pk.global_id(), len(x), pk.global_size()):
        acc += x[i]
    out[pk.global_id()] = acc


def stride_while(x, out):
    acc = 0.0
    i = pk.global_id()
    while i < len(x):
        acc += x[i]
        i += pk.global_size()
    out[pk.global_id()] = acc


def stride_down(x, out):
    acc = 0.0
    for i in range(pk.global_id() + 960, -1, -pk.global_size()):
        if i < len(x):
            acc += x[i]
    out[pk.global_id()] = acc


@pytest.mark.parametrize("kernel", [stride_up, stride_while, stride_down])
def test_grid_stride_loop_moves_outside_the_lanes(kernel):
    x, out = floats(1001), floats(96)
    text = run_in_vectors(kernel, x, out, extent=(96,))
    np.testing.assert_array_equal(out, np.pad(x, (0, 55)).reshape(-1, 96).sum(0))
    assert counters_around(text, loading("x"))[:2] == ["i_base", "lane"]


def test_neighbouring_groups_share_a_grid_stride_loop():
    def kernel(x, out):
        s = pk.shared((2, 8), np.float32)
        lid, view = pk.local_id(), s[pk.group_id() % 2]
        view[lid] = x[pk.group_id()]
        for i in range(pk.global_id(), len(x), pk.global_size()):
            view[lid] += x[i]
        pk.barrier()
        out[pk.global_id()] = view[7 - lid]

    x, out = floats(1001), floats(50 * 8)
    text = run(kernel, x, out, extent=(50,), group_size=(8,))
    sums = np.pad(x, (0, 199)).reshape(-1, 50, 8).sum(0) + x[:50, None]
    np.testing.assert_array_equal(out, sums[:, ::-1].ravel())
    assert counters_around(text, loading("x"))[:2] == ["i_base_first", "member"]


def test_neighbouring_groups_make_their_closing_atomics():
    def kernel(x, out):
        lid, total = pk.local_id(), 0
        for i in range(pk.global_id(), len(x), pk.global_size()):
            total += x[i]
        pk.barrier()
        pk.atomic_add(out, (0, lid), total)
        pk.atomic_sub(out, (1, lid), total + pk.group_id())
        pk.atomic_max(out, (2, lid), total)
        pk.atomic_xor(out, (3, lid), total)

    def own_bins(x, out):
        total = 0
        for i in range(pk.global_id(), len(x), pk.global_size()):
            total += x[i]
        pk.barrier()
        pk.atomic_add(out, (pk.group_id() % 4, pk.local_id()), total)

    x = floats(8 * 52 * 3).astype(np.int32)
    totals = x.reshape(3, 52, 8).sum(0)
    out = np.zeros((4, 8), np.int32)
    run(kernel, x, out, extent=(52,), group_size=(8,))
    sums, most = totals.sum(0), totals.max(0).clip(0)
    expected = [sums, -sums - sum(range(52)), most, np.bitwise_xor.reduce(totals)]
    np.testing.assert_array_equal(out, expected)

    out = np.zeros((4, 8), np.int32)
    run(own_bins, x, out, extent=(52,), group_size=(8,))
    np.testing.assert_array_equal(out, totals.reshape(13, 4, 8).sum(0))


def test_counter_that_is_read_after_its_loop_keeps_its_value():
    def kernel(x, out):
        i = pk.global_id()
        while i < len(x):
            x[i] += 1
            i += 8
        out[pk.global_id()] = i

    x, out = np.zeros(21, np.int32), np.zeros(8, np.int32)
    run(kernel, x, out, extent=(8,))
    assert (x.tolist(), out.tolist()) == ([1] * 21, [24, 25, 26, 27, 28, 21, 22, 23])


def tiled_matmul(a, b, out):
    a_tile, b_tile = pk.shared((16, 16), np.float32), pk.shared((16, 16), np.float32)
    ty, tx = pk.local_id()
    i, j = pk.global_id()
    acc = 0.0
    for k0 in range(0, len(b), 16):
        a_tile[ty, tx] = a[i, k0 + tx] if i < len(a) and k0 + tx < len(b) else 0
        b_tile[ty, tx] = b[k0 + ty, j] if k0 + ty < len(b) and j < b.shape[1] else 0
        pk.barrier()
        for k in range(16):
            acc += a_tile[ty, k] * b_tile[k, tx]
        pk.barrier()
    if i < len(a) and j < b.shape[1]:
        out[i, j] = acc


def test_tiles_are_multiplied_in_vectors():
    a, b, out = floats(21, 37), floats(37, 50), floats(21, 50)
    text = run_in_vectors(tiled_matmul, a, b, out, extent=(2, 4), group_size=(16, 16))
    np.testing.assert_array_equal(out, a @ b)
    assert counters_around(text, r"a_tile\[ty\]\[")[:3] == ["k0", "lane0", "lane1"]


def test_unrolled_rounds_cover_any_range():
    @pk.kernel
    def kernel(out, start, stop):
        acc = np.uint32(pk.global_id())
        for k in range(start, stop):
            acc = acc * 31 + np.uint32(k)
        out[pk.global_id()] = acc

    out, top = np.zeros(3, np.uint32), 2**31 - 1
    for start, stop in [(0, 0), (9, 2), (top, -top), (-3, 4), (2, 10), (-5, 22), (top - 19, top)]:
        kernel(out, np.int32(start), np.int32(stop), ndrange=3)
        expected = np.arange(3)
        for k in range(start, stop):
            expected = (expected * 31 + k) % 2**32
        np.testing.assert_array_equal(out, expected)


def test_rounds_down_a_column_are_unrolled_for_any_range():
    @pk.kernel(check=False)
    def kernel(a, out, start, stop):
        j, acc = pk.global_id(), np.uint32(1)
        for k in range(start, stop):
            acc = acc * 31 + a[k & 15, j]
        out[j] = acc

    a, out, top = RANDOM.integers(0, 99, (16, 19), np.uint32), np.zeros(19, np.uint32), 2**31 - 1
    assert "k_offset" in kernel.source("cpu", a, out, np.int32(0), np.int32(0))
    for start, stop in [(0, 0), (9, 2), (top, -top), (-3, 4), (2, 10), (-5, 22), (top - 19, top)]:
        kernel(a, out, np.int32(start), np.int32(stop), ndrange=19)
        expected = np.ones_like(out)
        for k in range(start, stop):
            expected = expected * 31 + a[k & 15]
        np.testing.assert_array_equal(out, expected)


def test_only_a_stride_that_starts_from_a_constant_is_unrolled():
    def kernel(x, first):
        lid = pk.local_id()
        stride = 4
        while stride > 0:
            if lid < stride:
                x[0, lid] += x[0, lid + stride]
            pk.barrier()
            stride >>= 1
        while first > 0:
            if lid < first:
                x[1, lid] += x[1, lid + first]
            pk.barrier()
            first >>= 1

    x = floats(2, 8)
    expected = x.sum(1)
    text = run(kernel, x, 4, extent=(1,), group_size=(8,))
    np.testing.assert_array_equal(x[:, 0], expected)
    assert re.findall(r"unroll \d+\s+while \((\w+)", text) == ["stride"]


def column_sums(x, out):
    t, tile = pk.local_id(), pk.shared(256, pk.int32)
    for k in range(t, 256, 8):
        tile[k] = x[k] + (tile[k - 8] if k >= 8 else 0)
    pk.barrier()
    for k in range(t, 256, 8):
        out[k] = tile[k]


def column_sums_in_slots(x, out):
    t, slots = pk.local_id(), pk.shared(8, pk.int32)
    slots[t] = 0
    pk.barrier()
    for k in range(t, 256, 8):
        total = slots[k % 8] + x[k]
        slots[k % 8] = total
        out[k] = total


@pytest.mark.parametrize("kernel", [column_sums, column_sums_in_slots])
def test_rounds_of_a_shared_loop_see_the_earlier_ones(kernel):
    x, out = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    pk.kernel(kernel)(x, out, groups=1, group_size=8, device="cpu")
    np.testing.assert_array_equal(out, x.reshape(32, 8).cumsum(axis=0).ravel())
