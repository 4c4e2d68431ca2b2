"""Each rewrite fires where it should and nowhere else, and the results stay NumPy's."""

import re

import numpy as np
import pytest

import polykern as pk
from tests.targets.cpu.harness import emit, run

RANDOM = np.random.default_rng(0)


def floats(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-9, 10, shape).astype(np.float32)


def around(text: str, pattern: str) -> list[str]:
    """The headers of the blocks around the first line that matches, outermost first."""
    text = re.sub(r"(for \(.*;)\n +", r"\1 ", text)
    lines = re.sub(r"(?<=[^;{}\n])\n {8,}(?![ #/])", " ", re.sub(r" *(//|#).*", "", text))
    headers: list[str] = []
    for line in map(str.strip, lines.split("\n")):
        if re.search(pattern, line):
            return headers[1:]
        if line.startswith("}"):
            headers.pop()
        if line.endswith("{"):
            headers.append(line)
    raise AssertionError(f"no {pattern} in\n{text}")


def is_innermost(text: str, pattern: str) -> bool:
    """Whether a statement stands directly in a loop over lanes: no mask, and no inner loop but
    the four rounds that are unrolled side by side."""
    headers = [h for h in around(text, pattern) if not re.search(r"_round < 4; ", h)]
    return bool(re.match(r"for \(.*lane", headers[-1]))


def is_cut(text: str) -> bool:
    return "crosses" in text


# Guards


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
def test_guard_becomes_bounds(kernel):
    a, out = floats(7, 45), floats(7, 45)
    expected = out.copy()
    expected[1:-1, 1:-1] = a[:-2, 1:-1] + a[1:-1, 2:]
    tiles = {"extent": (2, 3), "group_size": (4, 16)}
    text = run(kernel, a, out, **(tiles if kernel is through_tiles else {"extent": a.shape}))
    np.testing.assert_array_equal(out, expected)
    assert is_innermost(text, r"out\[.*=")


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
        emitted = emit(kernel, np.zeros((4, 9), np.int8), type(0), type(0))
        assert is_cut(emitted.text)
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
    assert not is_cut(run(kernel, x, out, extent=(600,)))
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
    assert is_cut(run(kernel, np.array([2, 4], np.int32), out, 2**30 - 1, extent=(3, 5)))
    np.testing.assert_array_equal(out, [[6, 6, 2, 2, 2], [6, 6, 6, 6, 2], [2] * 5])


def test_conditional_load_becomes_two_loops():
    def kernel(x, out):
        i = pk.global_id()
        out[i] = 1 + (x[i] if i < len(x) else 0)

    x, out = floats(50), floats(77)
    assert is_innermost(run(kernel, x, out, extent=(77,)), r"= 1.0f \+ x\[")
    np.testing.assert_array_equal(out, 1 + np.pad(x, (0, 27)))


# Uniform loops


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
    text = run(kernel, a, b, out, extent=(3, 1111))
    np.testing.assert_array_equal(out, a @ b)
    headers = around(text, r"acc\S* \+=")
    assert "lane" in [h for h in headers if "k_offset" not in h][-1]
    assert re.match(r"for \(int k|while \(true", headers[1])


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
    assert "lane" in around(text, r"acc \+=")[0]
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
    text = run(kernel, x, out, extent=(96,))
    np.testing.assert_array_equal(out, np.pad(x, (0, 55)).reshape(-1, 96).sum(0))
    loops = [re.search(r"(\w+) =|$", header)[1] for header in around(text, r"acc\S* \+=")]
    expected = ["lane"] if kernel is stride_down else ["lane", "i_round"]  # which is unrolled
    assert loops[-len(expected) :] == expected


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
    loops = [header for header in around(text, r"\+= x\[") if header.startswith("for")]
    counters = [re.search(r"(\w+) =", loop)[1] for loop in loops]
    assert counters == ["i_base_first", "member", "lane", "i_round"]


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


def test_tiles_get_whole_rows_prefetches_and_unrolled_rounds():
    a, b, out = floats(21, 37), floats(37, 50), floats(21, 50)
    text = run(tiled_matmul, a, b, out, extent=(2, 4), group_size=(16, 16))
    np.testing.assert_array_equal(out, a @ b)
    assert re.search(r"lane1 = 0; lane1 < 16", around(text, r"= a\[")[-1])
    assert re.findall(r"fetch_early\(&(\w+)", text) == ["a", "b"]
    counters = [re.search(r"(\w+) =", header)[1] for header in around(text, r"acc\S* \+=")]
    assert counters == ["k0", "lane0", "k_base", "lane1", "k_offset"]


def test_unrolled_rounds_cover_any_range():
    @pk.kernel
    def kernel(out, start, stop):
        acc = np.uint32(pk.global_id())
        for k in range(start, stop):
            acc = acc * 31 + np.uint32(k)
        out[pk.global_id()] = acc

    out, top = np.zeros(3, np.uint32), 2**31 - 1
    assert "k_offset" in kernel.source("cpu", out, np.int32(0), np.int32(0))
    for start, stop in [(0, 0), (9, 2), (top, -top), (-3, 4), (2, 10), (-5, 22), (top - 19, top)]:
        kernel(out, np.int32(start), np.int32(stop), ndrange=3)
        expected = np.arange(3)
        for k in range(start, stop):
            expected = (expected * 31 + k) % 2**32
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


def test_private_array_that_data_indexes_stays_one_work_items():
    def kernel(x, out):
        own = pk.private(32, np.int32, fill=0)
        i = pk.global_id()
        if i < len(x):
            own[x[i]] = 1
        out[i] = own[3]

    x, out = np.arange(9, dtype=np.int32), np.zeros(12, np.int32)
    assert "int own[32];" in run(kernel, x, out, extent=(12,))
    np.testing.assert_array_equal(out, np.arange(12) == 3)


# Atomics and vector loops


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
    assert not re.search(r"omp simd\n.*\n.*(\+= 1|__atomic)", text)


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


def test_simd_and_restrict_are_claimed_only_where_true():
    x = np.zeros(4, np.int32)
    text = emit(copy, x, x).text
    assert "omp simd" in text and "restrict" in text
    text = emit(copy, x, x, disjoint=False).text
    assert "omp simd" not in text and "restrict" not in text
    for kernel in (flag, scatter, with_private):
        assert "omp simd" not in emit(kernel, x, x).text


RADIUS = 2


def test_short_loop_is_unrolled_inside_the_lanes():
    def kernel(x, out):
        i = pk.global_id()
        acc = 0.0
        for k in range(-RADIUS, RADIUS + 1):
            acc += x[i + RADIUS + k]
        out[i] = acc

    x, out = floats(44), floats(40)
    text = run(kernel, x, out, extent=(40,))
    np.testing.assert_array_equal(out, np.convolve(x, np.ones(5), "valid"))
    assert "GCC unroll 5" in text and "lane" in around(text, r"acc \+=")[0]


def test_cost_counts_rounds_or_is_unknown():
    def fixed(x, out):
        for k in range(100):
            out[pk.global_id()] += x[k]

    x = floats(4)
    assert 1 <= emit(copy, x, x).plan.cost < 10
    assert 300 <= emit(fixed, x, x).plan.cost < 1000
    assert emit(stride_up, x, x).plan.cost is None


# Register tiles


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


def test_only_independent_rounds_along_a_tile_are_marked():
    x, out = np.array([1, 0, 1, -2, 0, 1, 0, 2], np.float32), np.zeros((1, 8), np.float32)
    text = pk.kernel(rows_in_a_helper).source("cpu", x, out, ndrange=1)
    marked = re.findall(r"omp simd\n.*\n *(tile.*|out.*)", text)
    assert marked == ["tile[k0][k1] = 1.0f;", "tile[0][j] += x[j];"]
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
    text = walk.source("cpu", x, 5, ndrange=70)
    assert is_innermost(text, "cosine =") and is_innermost(text, "= philox_result")
    assert "words_left[" not in text
