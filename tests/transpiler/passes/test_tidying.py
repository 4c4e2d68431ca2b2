"""Unrolled loops and helpers that are lowered twice leave no litter, and keep their meaning."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk

OFFSETS = (0, 1, -1)
FLOATS = pk.Array1D[pk.float32]


@pk.kernel
def shifted(x, out):
    i = pk.global_id() + 1
    rows = out[0], out[1], out[2]  # which only a copy for each can index
    for k in pk.unroll(range(3)):
        # One neighbour
        #
        #
        # at a time.
        rows[k][i] = x[i] + OFFSETS[k] * x[i - OFFSETS[k]]  # from behind


def test_unrolled_arithmetic_reads_as_if_written_out():
    text = shifted.source("cuda", FLOATS, pk.Array2D[pk.float32])
    for line in ["x[i] + 0.0f * x[i];", "x[i] + x[i - 1];", "x[i] - x[i + 1];"]:
        assert line in text


def test_an_unrolled_comment_appears_once_and_whole():
    text = shifted.source("cuda", FLOATS, pk.Array2D[pk.float32])
    assert text.count("// from behind") == text.count("// One neighbour") == 1
    assert "// One neighbour\n    //\n    //\n    // at a time.\n" in text


@pk.kernel
def nearly_neutral(x, n, out, counts):
    i = pk.global_id()
    v, m = x[i], n[i]
    for k in pk.unroll(range(2)):
        v *= k * k - k + 1
        m += k
    out[0, i], out[1, i], out[2, i], out[3, i] = v + 0, 0 * v, v - -2 * v, v + -0.5
    counts[0, i], counts[1, i], counts[2, i] = m + -128, m - -3, 0 - m


@pytest.mark.parametrize("device", ["cpu", "sim"])
def test_only_exact_identities_are_applied(device):
    x, n = np.float32([-0.0, np.inf, 3]), np.int8([-128, 126, 5])
    out, counts = np.empty((4, 3), np.float32), np.empty((3, 3), np.int8)
    nearly_neutral(x, n, out, counts, ndrange=3, device=device)
    np.testing.assert_array_equal(out, [x, [0, np.nan, 0], 3 * x, x - 0.5])
    assert np.signbit(out[:2, 0]).tolist() == [False, True]
    np.testing.assert_array_equal(counts, [n + 1 + -128, n + 4, -(n + 1)])
    text = nearly_neutral.source("cuda", x, n, out, counts)
    assert "v = v;" not in text and "m = m;" not in text


class Pair(NamedTuple):
    a: float
    b: float

    def __mul__(self, factor):
        return Pair(self.a * factor, self.b * factor)


def signed_zero(v, ZERO: pk.constexpr):
    return v * ZERO


def applied(f, x):
    return f(x[0])


@pk.kernel
def twins(x, out):
    out[0], out[1] = Pair(x[0], x[1]) * x[2] * 0.25
    out[2], out[3] = signed_zero(x[0], 0.0), signed_zero(x[0], -0.0)
    scale = x[1]
    out[4], out[5] = applied(lambda v: -v, x), applied(lambda v: v * scale, x)


def test_helpers_are_merged_only_if_they_are_alike():
    x, out = np.float32([1, 2, 8]), np.empty(6, np.float32)
    twins(x, out, ndrange=1, device="sim")
    assert out.tobytes() == np.float32([2, 4, 0.0, -0.0, -1, 2]).tobytes()
    text = twins.source("cuda", x, out)
    assert text.count("Pair Pair_mul") == 1
    assert "float applied(" in text and "float applied_2(" in text


def same(x):
    """Says nothing."""
    return x


def plus(a, b):
    total = same(a) + b
    return total


def square(x):
    return x * x


def layer(stack, n):
    return stack[n]


def swapped(a, b):
    return b, a


def first_of(row, unused):
    row[0] += 1
    return row[0]


@pk.kernel
def wrapped(x, out):
    i = pk.global_id()
    a, b = layer(x, i)[1, 0], layer(x, 0)[0, 1]
    for _ in range(3):
        a, b = swapped(a, b)
    out[i, 0] = plus(square(a), same(b))
    out[i, 1] = first_of(out[i, 2:], 1) + first_of(out[i, 3:], 0.5)


def test_wrappers_go_and_twins_merge():
    x, out = np.arange(8, dtype="f4").reshape(2, 2, 2), np.zeros((2, 4), "f4")
    wrapped(x, out, ndrange=2)
    assert out.tolist() == [[3, 2, 1, 1], [7, 2, 1, 1]]
    text = wrapped.source("cuda", x, out)
    assert re.findall(r"__device__ \w+ (\w+)", text) == ["swapped", "square", "first_of"]


def own(x):
    lid = pk.local_id()
    x[lid] += lid


@pk.kernel(group_size=64)
def plain(x, seed, out):
    i = pk.group_id()
    own(out)
    pk.barrier()
    out[64] = np.uint64(np.int64(seed[0])) >> 8
    out[65] = np.int8(np.int16(seed[0])) + np.int64(np.uint8(seed[0]))
    out[66] = pk.load_vec(x, (i, 2), 2)[1] + (i + 1 - 3) + pk.num_subgroups()


def test_one_cast_one_index_and_no_copy():
    x, seed, out = np.ones((1, 4), "i8"), np.int32([-300]), np.zeros(67, "i8")
    plain(x, seed, out, groups=1)
    assert out[63:].tolist() == [63, (2**64 - 300) >> 8, -44 + 212, 1 - 2 + 2]
    text = plain.source("cuda", x, seed, out)
    for part in ["int lid)", "((unsigned long long)seed[0] >>", "&x[i * x_shape1 + 2]", "(i - 2)"]:
        assert part in text
    assert "(short)" not in text and "64 / WARP_SIZE" in text
