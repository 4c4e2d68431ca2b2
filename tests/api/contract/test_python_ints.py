"""Python's ints have 64 bits, and a negative index counts from the end."""

import math
import operator

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import floats, ints, kernel_of, on_both, put, same_as_python


def longs(count):
    return np.zeros(count, np.int64)


@on_both
def test_arithmetic_among_ints_is_exact(device):
    def call(w, h, text, x, out):
        digest, state, factorial, total, squares = 7, 1, 1, 0, 0
        for c in text:
            digest = (digest * 31 + int(c)) % 1000000007
        for k in range(1, 16):
            state = state * 16807 % 2147483647
            factorial *= k
        for k in range(w - 9, w):
            total += k * h
            squares += int(x[0]) ** 2
        out[0], out[1], out[2], out[3], out[4] = digest, state, factorial, total, squares
        out[5], out[6], out[7] = w * h, -w * h // 7, (w << 20) + len(text) * 3_000_000_000
        out[8], out[9] = math.floor(x[1]), pk.cdiv(w * h, 3)

    text = np.frombuffer(b"hello world", np.uint8)
    same_as_python(
        call, 100_000, 100_000, text, np.float32([70_000, 2**40]), longs(10), device=device
    )


@on_both
def test_a_hash_of_bytes_needs_no_cast(device):
    body = "h = 7\nfor c in text: h = (h * 31 + c) % 1000000007\nx[0] = h"
    out = longs(1)
    kernel_of(body, "x, text")(
        out, np.frombuffer(b"hello world", np.uint8), ndrange=1, device=device
    )
    assert out[0] == 234728892


@pytest.mark.parametrize("count", [1000, 32767, 32768, 46341, 46342, 100_000])
def test_an_id_is_squared_on_both_sides_of_its_condition(count):
    out = longs(count)
    for _ in range(2):  # the second launch is warm
        out[:] = 0
        square(out, ndrange=count)
        assert (out == np.arange(count) ** 2).all()


@pk.kernel
def square(out):
    i = pk.global_id()
    out[i] = i * i


@on_both
@pytest.mark.parametrize("n", [0, -1, 2**30, 2**31 - 1, -(2**31), 2**31, 2**40])
def test_an_argument_at_the_end_of_32_bits_does_not_wrap(device, n):
    def call(n, out):
        out[0], out[1], out[2], out[3], out[4] = n + 1, n - 1, -n, abs(n), n // -1

    same_as_python(call, n, longs(5), device=device)


@on_both
@pytest.mark.parametrize(
    ("start", "stop", "step"),
    [(0, 46340**2, 1 << 24), (5, 2**31 - 1, 2**30 - 1), (-7, -(2**31), -(2**30)), (9, 0, 3)],
)
def test_a_range_may_step_past_the_end_of_32_bits(device, start, stop, step):
    def call(start, stop, step, bounds, out):
        for k in range(start, stop, step):
            out[0], out[1] = out[0] + 1, k
        for k in range(bounds[0], bounds[1], bounds[2]):
            out[2], out[3] = out[2] + 1, k

    same_as_python(call, start, stop, step, np.int32([start, stop, step]), longs(4), device=device)


def test_past_64_bits_an_int_wraps_and_sim_says_so():
    cube, out = kernel_of("x[0] = n * n * n", "x, n"), longs(1)
    cube(out, 10**7, ndrange=1)
    assert out[0] == 10**21 - 54 * 2**64
    with pytest.raises(pk.KernelError, match="overflow"):
        cube(out, 10**7, ndrange=1, device="sim")


@on_both
def test_a_cast_wraps(device):
    out = ints(2)
    kernel_of("x[0] = np.int32(n * n); x[1] = np.uint8(n * n + 3)", "x, n")(
        out, 10**5, ndrange=1, device=device
    )
    assert out.tolist() == [1410065408, 3]


@on_both
@pytest.mark.parametrize(
    "line",
    [
        "out[0] = n * n + x[0]",
        "out[0] = min(n * n, x[0])",
        "x[0] = n * n; out[0] = x[0]",
        "pk.atomic_add(x, 0, n * n); out[0] = x[0]",
        "out[0] = n * n if x[0] else x[0]",
        "v = n * n\nif not x[0]: v = x[0]\nout[0] = v",
        "out[0] = n * n // np.uint32(x[0])",
    ],
)
def test_an_int_that_does_not_fit_what_it_meets_is_a_fault(device, line, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    meet, out = kernel_of(line, "x, n, out"), longs(1)
    meet(np.int32([1]), 40_000, out, ndrange=1, device=device)
    assert out[0] in (1, 40_000**2, 40_000**2 + 1)
    with pytest.raises(pk.KernelError, match="10000000000 does not fit"):
        meet(np.int32([1]), 100_000, out, ndrange=1, device=device)


@on_both
@pytest.mark.parametrize("n", [3, 2**24, 2**30])
def test_a_group_sums_ints_in_64_bits_where_it_must(device, n):
    @pk.kernel(group_size=256)
    def total(x, n, out):
        i = pk.local_id()
        put(
            out[i],
            pk.group_reduce(operator.add, n),
            pk.group_scan(operator.add, n, exclusive=True, init=n),
            pk.group_reduce(max, n * i),
            pk.group_broadcast(n * i, 255),
            pk.shuffle_xor(n * i, 1),
        )

    out = np.zeros((256, 5), np.int64)
    total(ints(1), n, out, groups=1, device=device)
    assert out[254].tolist() == [256 * n, 255 * n, 255 * n, 255 * n, 255 * n]


@on_both
@pytest.mark.parametrize("offset", [2, 0, -1, -5])
def test_a_negative_index_counts_from_the_end(device, offset):
    @pk.kernel
    def read(a, where, offset, out):
        i = pk.global_id()
        out[i, 0], out[i, 1], out[i, 2] = a[i - 1, 0], a[i + offset][-1 - i], a[where[i], where[0]]

    a, where, out, i = np.arange(25).reshape(5, 5), np.int8([-5, 4, -1]), ints(3, 3), np.arange(3)
    read(a, where, offset, out, ndrange=3, device=device)
    assert ([a[i - 1, 0], a[i + offset, -1 - i], a[where, where[0]]] == out.T).all()


def test_the_text_has_64_bits_only_where_they_are_needed():
    text = kernel_of("""
        i, digest = pk.global_id(), 7
        for k in range(len(x)):
            digest = (digest * 31 + k) % 1000000007
        x[i] = digest
        """).source("cuda", floats(8))
    assert "int digest = 7;" in text and "for (int k = 0;" in text
    assert "digest = (int)(((long long)digest * 31 + k) % 1000000007);" in text


@on_both
def test_a_narrow_int_is_shifted_right_by_more_than_its_width(device):
    def call(n, x, out):
        out[0], out[1], out[2] = len(x) >> 32, n >> 33, -n >> 33
        out[3], out[4] = x[n >> 33], (n >> 33) + x[1]

    same_as_python(call, 6, np.arange(8, dtype=np.int32), longs(5), device=device)


def test_an_int_that_is_shifted_past_64_bits_is_gone():
    out = longs(4)
    shift = kernel_of("k = counts[pk.global_id()]; x[pk.global_id()] = 7 << k", "x, counts")
    shift(out, np.int32([40, 64, 65, 200]), ndrange=4)
    assert out.tolist() == [7 << 40, 0, 0, 0]


@on_both
def test_a_difference_of_ints_of_uint64_may_be_negative(device):
    def call(times, x, out):
        early, late = int(times[0]), int(times[1])
        gap = early - late
        out[0], out[1], out[2], out[3] = gap, abs(gap), gap // 7, -late
        out[4], out[5] = early + len(x) - late < 0, early - int(x[0])

    same_as_python(call, np.uint64([2**60, 2**60 + 30]), np.int32([-5]), longs(6), device=device)


@on_both
def test_an_int_of_uint64_keeps_its_top_bit_or_is_refused(device):
    def call(boards, out):
        bits = int(boards[0])
        out[0], out[1], out[2] = bits & (bits - 1), bits & -bits, bits % 1000

    def past_64_bits(boards, out):
        out[0] = (int(boards[0]) - 1) % 1000

    boards, out = np.uint64([2**63 + 12]), np.zeros(3, np.uint64)
    same_as_python(call, boards, out, device=device)
    with pytest.raises(pk.KernelError, match=f"{2**63 + 12} does not fit int64"):
        pk.kernel(past_64_bits)(boards, out, ndrange=1, device=device)


@pytest.mark.parametrize("wild", [math.nan, math.inf, -1e30])
def test_a_float_that_is_no_integer_is_no_index(wild):
    def call(x, counts):
        counts[int(x[0])] += 1

    with pytest.raises(IndexError):
        pk.kernel(call)(np.float32([wild]), ints(4), ndrange=1)


def test_the_checker_does_not_advise_int64_for_what_overflows_it():
    def call(n, out):
        out[0] = n * n

    with pytest.raises(pk.KernelError, match=r"compute in np\.uint64"):
        pk.kernel(call)(2**40, longs(1), ndrange=1, device="sim")


@pytest.mark.needs("clang")
@pytest.mark.needs("nvrtc")
def test_a_product_wraps_past_64_bits_under_a_gpus_compiler():
    big, out = 3_500_000_001, longs(2)
    body = "v = big * big + pk.global_id(); out[0] = v // 3; out[1] = v * 5 + big > 0"
    kernel_of(body, "out, big")(out, big, ndrange=1, device="cuda-ptx")
    assert out.tolist() == [(big * big - 2**64) // 3, (5 * big * big + big) % 2**64 < 2**63]


@pytest.mark.needs("clang")
@pytest.mark.needs("nvrtc")
def test_a_sum_wraps_past_64_bits_under_a_gpus_compiler():
    body = "a = b = 1\nfor _ in range(n): a, b = b, a + b\nout[0] = b // 3; out[1] = a + b > b"
    kernel, out = kernel_of(body, "out, n"), longs(2)
    kernel(out, 90, ndrange=1, device="cuda-ptx")
    assert out.tolist() == [7540113804746346429 // 3, 0]
    assert "wrapping_add(a, b)" in kernel.source("cuda", out, 90)
