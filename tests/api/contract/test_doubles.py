"""Python's floats that are fixed for a launch are doubles, and integers compare by value."""

import math
import operator
import re
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import TARGETS, floats, ints, kernel_of, on_both, put, refusal
from tests.targets.cpu.reading import without_primitives

NOW, START = 1_700_000_030.0, 1_700_000_000.0  # one number in float32


def as_python(function, *arguments, device, count=1, dtype=np.float32):
    """Requires the very bits that Python stores, of a first launch and of a warm one."""
    expected = np.zeros(count, dtype)
    function(expected, *arguments)
    kernel = pk.kernel(function)
    for _ in range(2):
        out = np.zeros(count, dtype)
        kernel(out, *arguments, ndrange=1, device=device)
        np.testing.assert_array_equal(out, expected)
    return kernel


def difference(a, b):
    return a - b


def weighted(x, a, b):
    return x * (a - b)


def clamped(value, most):
    if value > most:
        return most
    return value


def split(a, b):
    return a - b, a / b


def arithmetic(out, now, start, beta, step):
    elapsed = now - start
    pair = now, start
    put(out, now - start, elapsed / 7, pair[0] - pair[1], 1 - beta**step, 1 / (now - 1_700_000_027))
    out[5] = math.exp(-elapsed / 7) - math.exp(-30 / 7 + 1e-9)
    out[6] = (now if now > start else start) - start
    out[7] = max(now, start) - min(now, start)
    out[8] = now % 60 + now // 60 - start // 60
    out[9] = round(now + 0.125, 2) - now
    out[10] = now * 1e60 / 1e65
    out[11] = (len(out) + 1e-9) - len(out)
    out[12] = math.erf(1e-9 * step + 1) - math.erf(1)
    out[13] = abs((now + 1j) * 1j - start * 1j)


def through_helpers(out, now, start):
    out[0] = difference(now, start)
    out[1] = weighted(out[0], now, start)
    out[2] = weighted(out[0], 1.0, 0.9999999)
    out[3] = clamped(now, start + 1) - start
    apart, ratio = split(now, start)
    out[4], out[5] = apart, ratio - 1
    out[6] = (lambda t: t - start)(now)


def through_branches(out, now, start, flag):
    end = now
    if not flag:
        end = now + 5
    now = now - start
    for k in range(2):
        out[k] = end - start + now
    if start < end:
        out[2] = 1
    if now * 1e-60:
        out[3] = 1
    t = end - start  # rounded here, as the loop goes on to vary it
    for _ in range(3):
        t += 1
    out[4] = t


@on_both
def test_arithmetic_among_arguments_is_pythons(device):
    as_python(arithmetic, NOW, START, 0.99999999, 3, count=14, device=device)
    as_python(through_helpers, NOW, START, count=7, device=device)
    as_python(through_branches, NOW, START, False, count=5, device=device)


@pytest.mark.parametrize("target", TARGETS)
def test_no_double_appears(target):
    def compare(out, wide, limit):
        out[0] = wide[0] > limit or wide[1] == 0.5

    texts = (
        pk.kernel(arithmetic).source(target, floats(14), float, float, float, int),
        pk.kernel(compare).source(target, floats(1), np.zeros(2, np.int64), float),
    )
    assert not any(re.search(r"\bv?double\b", without_primitives(text)) for text in texts)


@pytest.mark.needs("clang")
def test_a_device_with_no_doubles_gets_the_same():
    import tests.emulators  # noqa: F401

    kernel = as_python(arithmetic, NOW, START, 0.99999999, 3, count=14, device="metal-emu")
    out = pk.zeros(14, device="metal-emu")
    for step in range(1, 4):  # warm from the second on
        kernel(out, NOW + step, START, 0.99999999, step, ndrange=1)
        assert np.array(out)[[0, 3]].tolist() == [30 + step, np.float32(1 - 0.99999999**step)]


@on_both
def test_no_argument_need_fit_the_kernels_float(device):
    def force(out, g, m1, m2, r):
        masses = m1, m2
        out[0] = g * masses[0] * masses[1] / (r * r)

    as_python(force, 6.674e-11, 2e50, 6e44, 1.5e31, device=device)


@on_both
def test_captured_numbers_and_the_range_count(device):
    now, start = NOW, START

    @pk.kernel(group_size=3)
    def k(out):
        put(out, now - start, 1 / pk.global_size() - 1 / 6, 1 / pk.num_groups() - 0.499999999)

    for launch in ({"groups": 2}, {"ndrange": 6}) * 2 if device == "cpu" else ():
        k(out := floats(3), **launch)
        assert out.tolist() == [30, 0, np.float32(0.5 - 0.499999999)]
    now += 1
    k(out := floats(3), groups=1, group_size=1, device=device)
    assert out[0] == 31


@on_both
def test_a_fixed_index_picks_a_fixed_item(device):
    def pick(out, now, start, k):
        put(out, (start, now)[k] - start, (START, NOW, 0.1)[k] - start)

    for k in (1, -2):
        as_python(pick, NOW, START, k, count=2, device=device)


@on_both
def test_a_constant_length_is_pythons_int(device):
    def lengths(out):
        n = len(pk.private(10, np.float32))
        put(out, 0.1 * n - 0.99999999, 1 / n - 0.09999999, float(n) * 0.7 - 6.9999999)

    pk.kernel(lengths)(out := floats(3), ndrange=1, device=device)
    assert out.tolist() == np.float32([1 - 0.99999999, 0.1 - 0.09999999, 7 - 6.9999999]).tolist()


class Span(NamedTuple):
    start: float
    end: float

    def length(self):
        return self.end - self.start


@on_both
def test_a_float_field_is_pythons(device):
    captured = Span(int(START), NOW)

    def measure(out, span, now):
        made = Span(1_700_000_000, now)
        put(out, span.end - span.start, span.length(), made.length(), captured.length())
        put(out[4:], span._replace(end=now + 1).length(), Span(START, NOW).length())

    as_python(measure, Span(START, NOW), NOW, count=6, device=device)


@on_both
def test_a_result_is_rounded_once_to_the_type_that_it_meets(device):
    def scale(out, a, b):
        out[0] = a + b

    as_python(scale, 1 + 2.0**-11, 2.0**-40, dtype=np.float16, device=device)

    def widen(out, a, b):
        out[0] = np.float64(1) * (a / b) - 1 / 3

    as_python(widen, 1.0, 3.0 + 1e-12, device=device)


@on_both
def test_a_cast_ends_pythons_arithmetic(device):
    def narrow(out, now, start, typed):
        held: np.float32 = now
        put(out, np.float32(now) - start, typed - start, np.float32(len(out)) + 1e-9 - len(out))
        out[3] = held - start

    pk.kernel(narrow)(out := floats(4) + 1, NOW, START, np.float32(NOW), ndrange=1, device=device)
    assert not out.any()


@on_both
def test_an_int_of_a_fixed_float_is_pythons(device):
    def share(out, fraction, n):
        put(out, int(fraction * n), math.ceil(fraction * n), round(fraction * n), int(n / 0.1) + 1)
        for _ in range(int(0.29 * len(out) * 20)):
            out[4] += 1

    as_python(share, 0.7, 123_456_789, count=5, dtype=np.int32, device=device)


@on_both
def test_a_fault_in_a_branch_that_is_not_taken_refuses_nothing(device):
    def guarded(out, a, b, n):
        if out[0] > 0:
            put(out, a / b, math.log(b), math.sqrt(-a), math.exp(1e3 * a), b**-a, a % b, 1e38 * a)
            put(out, int(a / b), 0.1 * (n // (n - 5)), math.gamma(b), math.floor(b / b) * 0.1)
        out[1] = a / b if b else 0.1 * a

    as_python(guarded, 9.0, 0.0, 5, count=7, device=device)


@on_both
def test_a_fault_of_floats_gives_what_ieee_does(device):
    k = kernel_of("x[0], x[1], x[2], x[3] = a / b, math.log(-a), a * 1e38, -a % b", "x, a, b")
    for _ in range(2):
        k(x := floats(4), 9.0, 0.0, ndrange=1, device=device)
        np.testing.assert_array_equal(x, [math.inf, math.nan, math.inf, math.nan])


@pytest.mark.parametrize(
    "value", ["int(0.1 * n / m)", "0.1 * (n // m)", "0.1 * (n if n < 0 else n % m)"]
)
def test_the_checker_still_reports_a_fault_of_integers(value):
    with pytest.raises(pk.KernelError):
        kernel_of(f"x[0] = {value}", "x, n, m")(floats(1), 7, 0, ndrange=1, device="sim")


@on_both
def test_a_variable_that_only_one_branch_assigns_is_fixed_or_a_fault(device):
    k = kernel_of("if b > 0: t = a + b\nx[0] = t - a", "x, a, b")
    k(x := floats(1), NOW, 3.0, ndrange=1, device=device)
    assert x[0] == 3
    with pytest.raises(pk.KernelError, match="`t`"):
        k(x, NOW, -3.0, ndrange=1, device=device)


def test_a_condition_on_a_computed_int_is_tested_at_each_launch():
    k = kernel_of("for j in range(int(share * len(x))): x[j] += 1", "x, share")
    x = floats(8)
    for share in (0.5, 1.0, -1e30, math.nan):
        k(x[:4], share, ndrange=1)
    assert x.tolist() == [2, 2, 1, 1, 0, 0, 0, 0]
    with pytest.raises(IndexError):
        k(x[:4], 1.25, ndrange=1)
    assert not x[4:].any()


def test_a_constant_that_the_kernel_cannot_hold_is_still_refused():
    assert "does not fit float32" in str(refusal("x[0] = pk.global_id() * 1e60"))


def test_arguments_that_drift_stay_warm(monkeypatch):
    k = kernel_of("x[0] = int(a * n) + (a - 1) / n", "x, a, n")
    k(x := floats(1), 0.5, 3, ndrange=1)
    monkeypatch.setattr(k, "_launch", None)
    for a, n in ((0.75, 4), (1 + 1e-12, 1), (-3.0, 1000)):
        k(x, a, n, ndrange=1)
        assert x[0] == np.float32(int(a * n) + (a - 1) / n)


def test_the_text_names_what_the_host_computes():
    body = "elapsed = now - start; x[0] = x[1] * (1 - beta) + elapsed"
    text = kernel_of(body, "x, now, start, beta").source("cuda", floats(2), float, float, float)
    assert "//     elapsed = now - start\n//     one_minus_beta = 1.0 - beta\n" in text
    assert "x, float elapsed, float one_minus_beta, int ndrange)" in text
    assert "x[0] = x[1] * one_minus_beta + elapsed;" in text


def scaled(x, now, start):
    return x * (now - start)


def test_the_array_library_follows_the_same_rules():
    x, counts = np.float32([1, 2]), np.int32([2**24, 2**24 + 1])
    assert (
        pk.fuse(scaled)(x, NOW, START).tolist()
        == pk.map(scaled, x, NOW, START).tolist()
        == [30, 60]
    )
    assert "//     now_minus_start = now - start\n" in pk.fuse(scaled).source("cuda", x, NOW, START)
    assert pk.fuse(lambda x: x.sum() / (x.size * x.size))(np.ones(10**5)) == 1e-5
    assert (pk.asarray(counts) > 2.0**24).tolist() == [False, True]
    assert pk.fuse(lambda x, limit: (x > limit).sum())(counts, 2.0**24) == 1


@pytest.mark.parametrize(
    ("value", "dtype"),
    [("a * x[1] - b", "f4"), ("x[1] * (0.5 * a) + -b", "f4"), ("x[1] * (a - b)", "f8")],
)
def test_what_is_exact_already_stays_in_the_kernel(value, dtype):
    text = kernel_of(f"x[0] = {value}", "x, a, b").source("cuda", np.zeros(2, dtype), float, float)
    assert "host" not in text and re.search(r"\w+ a, \w+ b,", text)


def test_a_long_unrolled_loop_has_a_bounded_number_of_parameters():
    k = kernel_of("for j in pk.unroll(range(300)): x[j] = a * (j + 5)", "x, a")
    k(x := floats(300), 0.1, ndrange=1, device="sim")
    np.testing.assert_allclose(x, 0.1 * np.arange(5, 305), rtol=1e-6)
    assert k.source("cuda", x, float).count("float a") <= 257


COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
LIMITS = [math.nan, 0.0, 1e-50, 0.5, 127.0, 255.5, 2.0**24 + 1, 2.0**31 - 1, 2.0**31, 2.0**32 - 1]
LIMITS += [2.0**53, 2.0**63 - 1024, 2.0**63, 2.0**64, 1e300, math.inf]
LIMITS += [-limit for limit in LIMITS]


def near_the_limits(dtype):
    info = np.iinfo(dtype)
    near = {int(limit) + k for limit in LIMITS if abs(limit) < 1e20 for k in (-1, 0, 1)}
    return np.array([n for n in {*near, info.min, info.max} if info.min <= n <= info.max], dtype)


@pk.kernel
def compare_all(out, x, limit, convert):
    i = pk.global_id()
    for k in pk.unroll(range(6)):
        out[i, k] = COMPARISONS[k](convert(x[i]), limit)
        out[i, 6 + k] = COMPARISONS[k](limit, convert(x[i]))


def by_value(values, limit):
    pairs = [((n, limit), (limit, n)) for n in values]
    return [[test(*pair) for pair in both for test in COMPARISONS] for both in pairs]


@pytest.mark.parametrize(
    ("dtype", "convert", "device"),
    [
        *((dtype, operator.pos, "sim") for dtype in ("i1", "u1", "i4", "u4", "u8")),
        ("i8", operator.pos, "cpu"),
        ("i4", operator.pos, "cpu"),
        ("i8", int, "sim"),
    ],
)
def test_an_element_compares_by_value(dtype, convert, device):
    x = near_the_limits(dtype)
    out = np.zeros((len(x), 12), bool)
    for limit in LIMITS:
        compare_all(out, x, limit, convert, ndrange=len(x), device=device)
        assert out.tolist() == by_value(x.tolist(), limit), limit


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "u8"])
def test_an_element_compares_with_a_constant_by_value(dtype):
    limits = tuple(LIMITS)

    @pk.kernel
    def k(out, x):
        i = pk.global_id()
        for j in pk.unroll(range(len(limits))):
            put(out[j, i], x[i] < limits[j], x[i] <= limits[j], x[i] > limits[j])
            put(out[j, i, 3:], x[i] >= limits[j], x[i] == limits[j], x[i] != limits[j])

    x = near_the_limits(dtype)
    k(out := np.zeros((len(limits), len(x), 6), bool), x, ndrange=len(x), device="sim")
    assert out.tolist() == [[row[:6] for row in by_value(x.tolist(), limit)] for limit in limits]


@on_both
def test_ids_counters_and_arguments_compare_by_value(device):
    def compare(out, fraction, n, huge):
        for k in range(2**24, 2**24 + 3):
            out[0] += k < 16777217.0
            out[1] += k <= fraction * n
        put(out[2:], n > n - 0.25, huge > 2.0**53, huge == 2.0**53, np.int32(2**24 + 1) > 2.0**24)

    as_python(compare, 0.5, 2**25 + 2, 2**53 + 1, count=6, dtype=np.int32, device=device)

    k = kernel_of("i = pk.global_id(); x[i] = (i < limit) + 2 * (i == limit)", "x, limit")
    for limit in (2 + 1e-9, 2.0, math.nan, math.inf, -math.inf):
        k(x := ints(4), limit, ndrange=4, device=device)
        assert x.tolist() == [(i < limit) + 2 * (i == limit) for i in range(4)]


@on_both
@pytest.mark.parametrize("call", ["peek(x, k, int(f * 2))", "second(x[k], int(f * 2))"])
def test_a_helper_whose_result_the_host_computes_is_still_tested(call, device):
    prologue = """
        def peek(x, k, b):
            unused = x[k]
            return b
        def second(a, b):
            return b
    """
    kernel = kernel_of(f"k = pk.global_id(); x[0] = {call}", "x, f", prologue)
    x = floats(1)
    kernel(x, 1.5, ndrange=1, device=device)
    assert x[0] == 3
    with pytest.raises(IndexError):
        kernel(x, 1.5, ndrange=2, device=device)


@on_both
def test_a_loop_over_a_tuple_keeps_its_items_fixed(device):
    def call(out, times, now, start):
        for k, t in enumerate((now, start, now + 7)):
            out[k] = t - start
        for t, weight in zip(times, (1, 100), strict=True):
            if t < start:
                break
            out[3] += weight * difference(t, start)
        for t in (NOW, NOW + 1):
            out[4] += t - start

    as_python(call, (NOW, NOW + 2), NOW, START, device=device, count=5)


def test_a_loop_over_ordinary_constants_stays_a_loop():
    weigh = kernel_of("for w in (0.1, 0.2, 0.7): x[0] += w * x[1]")
    assert "for (" in weigh.source("cuda", floats(2))
