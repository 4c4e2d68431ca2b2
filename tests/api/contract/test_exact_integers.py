"""Integers keep their digits where they meet floats and rounding."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, ints, kernel_of, on_both, put, same_as_python
from tests.runtime.devices import variants

STAMPS = np.array([1700000001, 1700000003, 1700000002])


@on_both
def test_rounding_an_integer_gives_that_integer(device):
    def rounded(big, small, n, out):
        put(out[0], np.floor(big[0]), np.ceil(big[0]), np.trunc(big[0]), np.round(big[0]))
        put(out[1], np.floor(small[0]), np.ceil(n), np.trunc(n) & 1, small[np.floor(len(big))])

    big, small = np.array([2**62 + 1]), STAMPS.astype(np.int32)
    same_as_python(rounded, big, small, 2**24 + 1, np.zeros((2, 4), np.int64), device=device)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_rounding_an_array_of_integers_keeps_it(dtype):
    @pk.fuse
    def fused(x):
        return np.floor(x), np.ceil(x), np.trunc(x), np.round(x)

    x = np.array([1, np.iinfo(dtype).max], dtype)
    a = pk.asarray(x)
    for result in (*fused(a), np.floor(a), pk.ceil(a), pk.trunc(a), np.round(a)):
        np.testing.assert_array_equal(np.asarray(result), x, strict=True)


@on_both
def test_a_64_bit_integer_meets_python_floats_in_float64(device):
    def stamps(t, rate, out):
        least, most = math.inf, -math.inf
        for k in range(len(t)):
            least, most = min(least, t[k]), max(t[k], most)
        put(out[0], least, most, t[0] == 1700000000.0, t[0] * 1.0, t[0] * rate)
        put(out[1], t[1] / 1, np.fabs(t[0]), np.sqrt(t[0] * t[0]), (t[0] + 1j).real, t[0] // 1.0)

    for dtype in (np.int64, np.uint64):
        same_as_python(stamps, STAMPS.astype(dtype), 0.7, np.zeros((2, 5), int), device=device)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_what_is_only_held_in_64_bits_brings_no_double(index_type):
    body = """
        i = pk.global_id()
        total, hinted = 0, 0
        hinted: int = words[i] > 0
        for k in range(words[0]):
            total += small[k]
            x[k] += k * 0.5 + np.sqrt(i) + len(x) / 3 + n * 0.1
        x[0] = (i + ints[i]) * 0.5 + total / 2 + hinted / 3 + sum((small[0], small[1])) * 0.5
        x[1] = int(x[i]) * 0.5 + int(words[i]) / 7 + 1 / math.factorial(n) + round(ints[i]) / 2
        x[2] = (i + ints[i]) * 0.5 + np.sqrt(int(x[0]) + i)
    """
    kernel = pk.kernel(kernel_of(body, "x, small, ints, words, n"), index_type=index_type)
    arrays = [np.zeros(4, dtype) for dtype in (np.float32, np.uint8, np.int32, np.uint32)]
    assert "double" not in kernel.source("cuda", *arrays, 3)


def test_a_target_without_float64_uses_float32():
    kernel = kernel_of("x[0] = t[0] * 0.5 + t[1] / 3 + np.sqrt(t[2]) + float(t[0])", "x, t")
    assert "double" in kernel.source("cuda", floats(1), STAMPS)
    assert "double" not in kernel.source("metal", floats(1), STAMPS)
    halved = pk.fuse(lambda t: t / 2)
    assert "double" in halved.source("cuda", STAMPS)
    assert "double" not in halved.source("metal", STAMPS)


@pytest.mark.needs("clang")
@pytest.mark.parametrize("real", [np.float64, np.float32])
def test_arrays_of_64_bit_integers_give_the_devices_widest_float(real, monkeypatch):
    names = ["bool", "uint8", "int32", "uint32", "int64", "uint64", "float32", real.__name__]
    variants.install(monkeypatch, dtypes=frozenset(names))
    t = pk.asarray(STAMPS, device="gpu")
    halves = STAMPS.astype(real) / 2
    captured = pk.map(lambda k: t[k] / 2, np.arange(3))
    for result in (t / 2, t * 0.5, t * [0.5], pk.fuse(lambda t: t / 2)(t), captured):
        np.testing.assert_array_equal(np.asarray(result), halves, strict=True)
    greatest = pk.fuse(lambda t: (t / 2).max())(t)
    assert (greatest, greatest.dtype) == (halves.max(), real)


@on_both
def test_a_rounded_quotient_of_integers_is_exact(device):
    def halved(n, block, t, out):
        i = pk.global_id() + n
        put(out[0], int(n / 2), math.floor(-n / 2), math.ceil(n / block), math.trunc(-i / 2))
        put(out[1], int(np.ceil(n / 2)), math.ceil(t[0] / -2), int(t[0] / 10**10), int(n / True))

    n, out = 2**31 - 1, np.zeros((2, 4), np.int64)
    pk.kernel(halved)(n, 256, STAMPS.astype(np.int32), out, ndrange=1, device=device)
    assert out.tolist() == [[n // 2, -(2**30), 2**23, -(n // 2)], [2**30, -850000000, 0, n]]


@pytest.mark.parametrize(
    "left, right",
    [
        ("i1", "i1"),
        ("u4", "u4"),
        ("u4", "i4"),
        ("i8", "i8"),
        ("u8", "u8"),
        ("u8", "i4"),
        ("i8", "u8"),
    ],
)
def test_a_rounded_quotient_is_exact_for_any_types_and_signs(left, right):
    @pk.kernel
    def quotients(a, b, out):
        i, j = pk.global_id()
        put(out[i, j], int(a[i] / b[j]), math.floor(a[i] / b[j]), math.ceil(a[i] / b[j]))

    def values(dtype, *more):
        info = np.iinfo(dtype)
        return [v for v in (info.min, info.max, -7, 6, *more) if v and v >= info.min]

    a, b = values(left, 1), values(right, -3)
    out = np.zeros((len(a), len(b), 3), np.int64)
    quotients(np.array(a, left), np.array(b, right), out, ndrange=out.shape[:2], device="sim")
    exact = [[Fraction(x, y) for y in b] for x in a]
    assert out.tolist() == [[[int(q), math.floor(q), math.ceil(q)] for q in row] for row in exact]


@on_both
def test_a_quotient_in_a_variable_keeps_the_integers_that_it_had(device):
    def halved(t, out):
        for k in range(len(t)):
            half = t[k] / 2
            t[k] = 0
            put(out[k], int(half), math.ceil(half), half > 0)

    same_as_python(halved, STAMPS.astype(np.int32), np.zeros((3, 3), int), device=device)


def ratio(a, b):
    return a / b


def larger_ratio(a, b):
    if a < b:
        return b / a
    larger = a / b
    return larger


def rounded_up(q):
    return math.ceil(q)


def both_ways(pair):
    return int(pair[0]), rounded_up(pair[0]), pair[1] > 0


@on_both
def test_a_quotient_keeps_its_integers_through_helpers(device):
    def halved(t, out):
        for k in range(len(t)):
            half = ratio(t[k], 2)
            put(out[k], int(half), math.ceil(larger_ratio(2, t[k])), rounded_up(t[k] / 2))
            put(out[k, 3:], *both_ways((half, t[k] / 3)), rounded_up(np.float32(k / 2)))

    same_as_python(halved, STAMPS.astype(np.int32) | 1, np.zeros((3, 7), int), device=device)


def test_a_helper_that_rounds_no_quotient_is_written_once():
    prologue = "def store(x, v):\n    x[0] = v"
    kernel = kernel_of("i = pk.global_id(); store(x, i / 3); store(x, i * 0.1)", prologue=prologue)
    assert kernel.source("cuda", np.zeros(1, np.float32)).count("void store") == 1


def test_a_rounded_quotient_is_written_without_floats():
    kernel = kernel_of("x[0] = int(n / 2) + math.ceil(len(x) / n) + int(x[1] / x[2])", "x, n")
    for target in ("cuda", "metal"):
        assert not re.search("float|double", kernel.source(target, STAMPS, 3))


def test_float_keeps_the_digits_of_a_count():
    x = np.array([50, 0])
    kernel_of("x[1] = float(math.comb(np.int32(x[0]), 20))")(x, ndrange=1)
    assert x[1] == math.comb(50, 20)


@on_both
def test_a_quotient_that_is_cast_or_stored_as_an_integer_is_exact(device):
    def halves(k, n, out):
        half = np.ceil(k[0] / 2)
        out[0] = np.int32(np.ceil((n + int(k[1])) / 2))
        out[1] = half.astype(int)
        out[2] = half
        out[3] = k.dtype.type((k[0] + 2) / 2)
        out[4:6] = np.ceil(k[:2] / 2)
        out[6:8] = half, -k[0] / 1
        v = np.zeros(2, np.int32)
        v[0] = half
        out[8] = v[0]
        v[:] = k[:2] / 1
        out[9:11] = v
        out[11:] = np.ceil(k[2:] / 2)

    same_as_python(halves, np.int32([2**25 + 1, 4] * 20), 2**25 + 1, ints(49), device=device)
