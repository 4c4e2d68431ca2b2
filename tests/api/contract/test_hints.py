"""Annotations, closures, flags and seeds: each gives Python's value, or an error at its line."""

import enum
from typing import NamedTuple

import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import (
    floats,
    ints,
    kernel_of,
    on_both,
    put,
    refusal,
    same_as_python,
)

HELPERS = """
    from typing import NamedTuple
    def half(v: int): return v / 2
    def halved(v) -> int: return v / 2
    class Cell(NamedTuple):
        count: int
"""


@pytest.mark.parametrize(
    ("body", "subject"),
    [
        ("t: int = 0\nfor _ in range(len(x)): t += 0.5\nx[0] = t", "`t`"),
        ("t: int = x[0]", "`t`"),
        ("t: int\nt = 2.5", "`t`"),
        ("x[0] = half(x[0])", "`v`"),
        ("x[0] = half(0.5)", "`v`"),
        ("x[0] = halved(len(x))", "the result"),
        ("x[0] = Cell(x[0]).count", "`Cell.count`"),
        ("x[0] = Cell(1)._replace(count=1.5).count", "`Cell.count`"),
        ("c: Cell = (x[0],)", "`Cell.count`"),
    ],
)
def test_the_hint_int_truncates_nothing(body, subject):
    assert f"{subject} is annotated int" in refusal(body, prologue=HELPERS).message


class Cell(NamedTuple):
    count: int


FRACTION = Cell(1.5)


def bit(n) -> bool:
    return n & 4


def whole(v: int) -> int:
    return v * 3


@on_both
def test_a_hint_keeps_the_value(device):
    def hinted(wide, out):
        total: int = 0
        total += wide[0]
        flag: bool = False
        flag += wide[1]
        precise: float = np.float64(wide[0])
        put(out, total, flag, precise + 1, bit(wide[1]), whole(2.0), whole(wide[0]))
        out[6] = FRACTION.count * 2

    same_as_python(hinted, np.array([2**40, 6]), np.zeros(7, np.int64), device=device)


def later(a: float, b: float) -> float:
    return max(a, b)


@on_both
def test_a_hint_neither_rounds_nor_widens_a_word(device):
    def hinted(times, words, out):
        now: float = times[1]
        h: int = words[0]
        h = h * 1664525 + 1013904223
        put(out, now - times[0], later(times[0], times[1]), h >> 8)

    times, words = np.int32([1_700_000_123, 1_700_000_130]), np.uint32([4_000_000_000])
    same_as_python(hinted, times, words, ints(3), device=device)


@pytest.mark.parametrize(
    "body",
    [
        "if len(x) > 100: t: pk.uint8 = 3\nelse: t = n * 100",
        "t = n * 100\nif len(x) > 100: t: pk.uint8 = 3",
        "t = 300\nfor _ in range(len(x) - 8): t: pk.uint8 = 3",
        "if len(x) > 100:\n    t: pk.uint8\n    t = 3\nelse:\n    t = n * 100",
        "if len(x) > 100: t: pk.float16 = 3\nelse: t = 0.1",
        "if len(x) > 100: t: pk.float16 = 3\nelse: t = np.int16(n)",
        "if len(x) > 100: t: pk.float32 = 3\nelse: t = len(x)",
        "if len(x) > 100: t: pk.uint32 = 3\nelse: t = len(x) - 9",
    ],
)
def test_a_dtype_on_another_path_narrows_nothing(body):
    with pytest.raises(pk.CompileError, match=r"`t` is annotated \w+ only on another path"):
        kernel_of(f"{body}\nx[0] = t", "x, n").source("cuda", floats(8), 5)


@on_both
def test_a_path_that_passes_no_annotation_keeps_pythons_numbers(device):
    def paths(n, out):
        start = 200
        if n > 100:
            start: pk.uint8 = 3
        for _ in range(n - 5):
            later: pk.uint8 = 3
        later = n * 100
        if n > 100:
            other: pk.uint8
        else:
            other = n * 100
        put(out, start + 100, later, other)

    same_as_python(paths, 5, ints(3), device=device)


def test_a_dtype_on_every_path_converts():
    body = "if n > 1: t: pk.uint8 = 3\nelse: t: pk.uint8 = 4\nt += n * 100\nx[0] = t"
    kernel_of(body, "x, n")(x := ints(1), 5, ndrange=1, device="sim")
    assert x[0] == 503 % 256


def call(f):
    return f()


@on_both
def test_a_function_from_a_nested_helper_sees_later_assignments(device):
    def late(n, out):
        a = b = n

        def make(step):
            own = step * 2

            def deeper():
                return lambda: a * 100 + own

            return (lambda: a + own), deeper(), (lambda a=a: a)

        def shadow():
            b = 1
            return lambda: a + b

        near, far, early = make(1)
        handed, shadowed = call(lambda: lambda: a), shadow()
        a, b = n + 5, n + 7
        put(out, near(), far(), early(), handed(), shadowed(), call(far), b)
        for k in pk.unroll(range(3)):
            if k == 0:
                first = lambda: k  # noqa: B023, E731
        out[7] = first() * 10 + k

    same_as_python(late, 5, ints(8), device=device)


class Mode(enum.IntFlag):
    READ = 1
    WRITE = 2
    RUN = 4


BOTH = Mode.READ | Mode.WRITE


def without(bits, flags=Mode.RUN):
    return bits & ~flags


@on_both
def test_an_int_flag_inverts_within_its_class(device):
    captured = Mode.WRITE

    def invert(x, n, out):
        held = Mode.READ | 2
        put(out, ~Mode.READ, ~BOTH, ~held, x[0] & ~Mode.WRITE, ~captured, ~(Mode.RUN ^ BOTH))
        put(out[6:], without(x[0], Mode.READ), without(x[0]), ~int(BOTH), ~(BOTH + 0), ~n)
        put(out[11:], ~(Mode.READ | -4), ~(x[0] & BOTH), ~+BOTH)

    same_as_python(invert, np.int32([255]), 3, ints(14), device=device)


@on_both
def test_so_does_one_that_is_known_only_at_the_launch(device):
    def invert(f, g: int, n, x, out):
        put(out, ~f, ~g, x[0] & ~(f | Mode.RUN), ~(n & BOTH), ~(Mode.RUN if n else f))
        for flag in (Mode.READ, Mode.WRITE):
            x[0] &= ~flag

    for f, g in ((Mode.READ, BOTH), (Mode.WRITE, Mode(0)), (Mode.RUN, 1)):
        same_as_python(invert, f, g, 5, np.int32([255]), ints(5), device=device)


@pytest.mark.parametrize("value", ["n | Mode.READ", "Mode.RUN if n else 1"])
def test_a_flag_that_may_leave_its_class_is_not_inverted(value):
    prologue = "import enum\nMode = enum.IntFlag('Mode', 'READ WRITE RUN')"
    with pytest.raises(pk.CompileError, match="`~` of an IntFlag"):
        kernel_of(f"t = {value}\nx[0] = ~t", "x, n", prologue)(ints(1), 1, ndrange=1)


@pytest.mark.parametrize(
    "draw",
    [
        "uniform(0, 2**10)",
        "uniform(0, 2 * math.pi)",
        "normal(0, 1)",
        "uniform(-1.0, 1.0)",
        "bits(7, 0)",
        "normal(counter=1, seed=0)",
    ],
)
def test_a_literal_seed_and_counter_are_refused(draw):
    assert "Generator" in refusal(f"x[0] = pk.random.{draw}").message


def test_a_named_or_unrolled_counter_is_no_literal():
    body = (
        "for k in pk.unroll(range(2)): x[k] = pk.random.uniform(7, k) + pk.random.uniform(SEED, 0)"
    )
    kernel_of(body, prologue="SEED = 3")(x := floats(2), ndrange=1, device="sim")
    expected = [pk.random.uniform(7, k) + pk.random.uniform(3, 0) for k in range(2)]
    np.testing.assert_allclose(x, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("text", "expected"),
    [("x[0] % x[1]", 0), ("math.gcd(x[0], x[1])", 1), ("x[1] ** ~x[0]", -1)],
)
def test_sim_reports_no_overflow_in_polykerns_own_functions(text, expected, dtype):
    x = np.array([np.iinfo(dtype).min, -1, 7], dtype)
    kernel_of(f"x[2] = {text}")(x, ndrange=1, device="sim")
    assert x[2] == expected
