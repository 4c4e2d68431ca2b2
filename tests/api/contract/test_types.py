"""The rules of types and arithmetic."""

import itertools
import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from tests.api.contract.support import (
    TARGETS,
    floats,
    ints,
    kernel_of,
    on_both,
    put,
    refusal,
    same_as_python,
)
from tests.targets.cpu.reading import without_primitives

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBERS = [*INTEGERS, "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
OPERANDS = {
    "b": np.bool_,
    **{
        f"{code}{8 * size}": np.dtype(f"{code}{size}").type
        for code in "iu"
        for size in (1, 2, 4, 8)
    },
    "f16": np.float16,
    "f32": np.float32,
    "c64": np.complex64,
}


@pytest.fixture
def type_of(capfd):
    """The type of the last line, where `u8` is a `uint8` and so on, `i` an id and `n` an int."""

    def found(code, extra=None, **options):
        *steps, last = code.split("\n")
        lines = [
            f"{', '.join(OPERANDS)} = operands",
            "i, f64 = pk.global_id(), np.float64(f32)",
            *steps,
            f"print(pk.typeof({last}))",
        ]
        function = kernel_of("\n".join(lines), "operands, n, r, extra").__wrapped__
        operands = tuple(kind(1) for kind in OPERANDS.values())
        pk.kernel(**options)(function)(operands, 1, 0.5, extra, ndrange=1, device="sim")
        return capfd.readouterr().out.strip()

    return found


def cases(**by_type):
    pairs = [(code, name) for name, codes in by_type.items() for code in codes]
    return pytest.mark.parametrize(("code", "expected"), pairs)


@on_both
def test_every_type_is_numpys_and_works_in_arrays(device):
    assert all(getattr(pk, name) is getattr(np, name, ml_dtypes.bfloat16) for name in NUMBERS)
    arrays = (*(np.full(2, 3, getattr(pk, name)) for name in NUMBERS), np.ones(2, bool))
    kernel_of("for a in x:\n    a[1] = a[0] * a[1] - 1")(arrays, ndrange=1, device=device)
    assert [a[1] for a in arrays] == [8] * len(NUMBERS) + [False]


@pk.kernel
def annotated(a: pk.int8, x: pk.Array1D[pk.float32], y: pk.Array4D[pk.int32]):
    x[0] = a * a + y[0, 0, 0, 0]


def test_a_scalar_is_converted_to_its_annotation():
    x = floats(1)
    annotated(np.int64(20), x, ints(1, 1, 1, 1), ndrange=1, device="sim")
    assert x[0] == 400 - 512


@pytest.mark.parametrize("x", [np.zeros(1), floats(1, 1)])
def test_an_array_must_match_its_annotation(x):
    with pytest.raises(pk.LaunchError, match="float32"):
        annotated(1, x, ints(1, 1, 1, 1), ndrange=1, device="sim")


@pytest.mark.parametrize("target", TARGETS)
def test_a_fully_annotated_kernel_emits_with_no_arguments(target):
    assert "annotated" in annotated.source(target)


def test_a_kernel_is_specialised_for_dtypes_ranks_and_layouts():
    fill = kernel_of("x[pk.global_id()] = 1")
    arrays = [ints(4), floats(4), ints(2, 2), ints(8)[::2]]
    assert len({fill.source("cuda", a, ndrange=a.shape) for a in [*arrays, ints(9)]}) == 4


class Precise(NamedTuple):
    value: pk.float64


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        *((e, "float64") for e in (np.zeros(1), np.zeros(1, complex), np.float64, Precise(1))),
        *((e, "float64") for e in (np.float64(1), np.zeros(1, "i1, f8"), (1, np.zeros(1)))),
        *((e, "float32") for e in (1.0, np.zeros(1, np.int64), np.zeros(1, np.complex64))),
    ],
)
def test_the_default_float_is_float64_if_an_argument_holds_one(type_of, extra, expected):
    assert type_of("i / 2", extra) == expected


def test_a_captured_array_counts_for_the_default_float():
    table, out = np.zeros(1), ints(1)

    @pk.kernel
    def measure(out):
        out[0] = pk.typeof(pk.global_id() / 2).itemsize + table[0]

    measure(out, ndrange=1, device="sim")
    assert out[0] == 8


@pytest.mark.parametrize("target", TARGETS)
def test_no_double_appears_unasked(target):
    mixed = kernel_of("x[0] = math.sin(n) * 0.1 + r ** 2 + n / 3 + float(n) * math.pi", "x, n, r")
    assert "double" not in without_primitives(mixed.source(target, floats(1), 1, 0.5))


def test_the_index_type_widens_only_when_it_must(type_of):
    huge = np.broadcast_to(np.int8(0), 2**30 + 1)
    for code in ("i", "pk.global_size()", "for k in range(i + 1): pass\nk"):
        assert type_of(code) == "int64"
        assert type_of(f"{code} + i32") == "int32"
        wide = type_of(f"{code} + i32", 2**31), type_of(f"{code} + i32", index_type=pk.int64)
        assert wide == ("int64", "int64")
    fill = kernel_of("i = pk.global_id(); x[0] = i + len(y)", "x, y")
    assert "long long i" not in fill.source("cuda", ints(1), huge[1:], ndrange=2**30)
    assert "long long i" in fill.source("cuda", ints(1), huge, ndrange=1)
    assert "long long i" in fill.source("cuda", ints(1), huge[1:], ndrange=2**30 + 1)


@cases(
    float32=["f32 * 0.1", "f32 * r", "f32 + n", "i8 * 0.5", "u32 * r", "b * 0.5"],
    float64=["u64 * r", "i64 * 0.5", "i64 / i64", "math.sin(i64)"],
    float16=["f16 * 0.1", "f16 * (r + n)"],
    uint8=["u8 + 1", "u8 * n", "u8 + True", "u8 + (n + 2) * 3"],
    int64=["b + 1", "b * n"],
    complex64=["f32 * 1j", "i32 * 1j", "c64 * 0.1"],
    complex128=["f64 * 1j", "i64 * 1j"],
)
def test_a_weak_value_takes_the_other_type_unless_its_kind_is_higher(type_of, code, expected):
    assert type_of(code) == expected


def test_a_captured_float64_number_is_weak():
    factor = np.float64(0.1)

    @pk.kernel
    def scale(x):
        x[0] *= factor

    assert "double" not in scale.source("cuda", floats(1))


@on_both
def test_constants_fold_exactly_and_take_the_type_of_a_store_cast_or_annotation(device):
    @pk.kernel(default_float=pk.float32)
    def store(n, x):
        pinned: pk.float64 = 0.1
        n[0], n[1] = (1 << 100) // (1 << 40) + 1, np.int64(2**53 + 1)
        x[0], x[1], x[2] = 1e300 * 1e-299 / 3, np.float64(0.1), pinned

    n, x = np.zeros(2, np.int64), np.zeros(3)
    store(n, x, ndrange=1, device=device)
    assert (n.tolist(), x.tolist()) == ([2**60 + 1, 2**53 + 1], [1e300 * 1e-299 / 3, 0.1, 0.1])


@on_both
def test_a_constant_or_argument_that_does_not_fit_is_an_error(device):
    for line in ("x[0] = 256", "x[0] += -1", "x[0] = np.uint8(300)"):
        assert "uint8" in str(refusal(line, np.zeros(1, np.uint8)))
    add, x = kernel_of("x[0] += n", "x, n"), np.zeros(1, np.uint8)
    add(x, 255, ndrange=1, device=device)
    with pytest.raises(pk.LaunchError, match="256"):
        add(x, 256, ndrange=1, device=device)


@cases(int64=["n * n", "n << n"], float32=["n * r", "r * r"])
def test_a_weak_run_time_value_is_held_in_the_default_types(type_of, code, expected):
    assert type_of(code) == expected


@on_both
def test_a_weak_shift_is_computed_in_the_type_that_it_meets(device):
    masks = np.full(64, 2**64 - 1, np.uint64)
    kernel_of("lane = pk.global_id(); x[lane] = x[lane] & ((1 << lane) - 1)")(
        masks, ndrange=64, device=device
    )
    assert masks.tolist() == [(1 << lane) - 1 for lane in range(64)]


@on_both
def test_a_shift_by_the_width_or_more_moves_every_bit_out(device):
    def shift(arrays, counts, left, right):
        i = pk.global_id()
        for k, a in enumerate(arrays):
            left[k, i], right[k, i] = a[0] << counts[i], a[1] >> counts[i]
        right[len(arrays), i] = (i - 3) >> counts[i]

    arrays = tuple(np.array([-1, -100]).astype(kind) for kind in INTEGERS)
    counts = np.array([0, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 256, 2**32 + 1])
    left, right = np.zeros((2, len(arrays) + 1, len(counts)), np.int64)
    pk.kernel(shift)(arrays, counts, left, right, ndrange=len(counts), device=device)
    for k, a in enumerate(arrays):
        places = np.minimum(counts, 100).astype(a.dtype)
        np.testing.assert_array_equal(left[k], (a[0] << places).astype(np.int64))
        np.testing.assert_array_equal(right[k], (a[1] >> places).astype(np.int64))
    assert right[-1].tolist() == [(i - 3) >> count for i, count in enumerate(counts.tolist())]


@on_both
def test_a_mask_may_be_as_wide_as_its_type(device):
    masks = np.full(40, 2**32 - 1, np.uint32)
    kernel_of("k = pk.global_id(); x[k] = x[k] & ((1 << k) - 1)")(masks, ndrange=40, device=device)
    assert masks.tolist() == [(1 << min(k, 32)) - 1 for k in range(40)]


def test_a_shift_that_is_known_to_be_in_range_stays_plain():
    text = kernel_of("x[0] = x[1] << (x[2] & 31)").source("cuda", np.zeros(3, np.int32))
    assert "x[1] << (x[2] & 31)" in text and "shift_left" not in text


def test_typed_operands_of_one_kind_promote_as_in_numpy(capfd):
    inexact = ["float16", "float32", "float64", "complex64", "complex128"]
    pairs = [*itertools.product(INTEGERS[:-1], repeat=2), *itertools.product(inexact, repeat=2)]
    lines = [f"print(pk.typeof(np.{a}(x[0]) * np.{b}(x[0])))" for a, b in pairs]
    kernel_of("\n".join(lines))(ints(1), ndrange=1, device="sim")
    assert capfd.readouterr().out.split() == [str(np.result_type(*pair)) for pair in pairs]


@cases(
    float16=["i64 * f16"],
    float32=["i64 + f32", "i32 / i32", "u8 / u8", "np.sqrt(i8)", "math.sin(i32)", "float(i32)"],
    uint32=["i + u32", "(i * 2 + pk.global_size() - n) * u32"],
    uint64=["i + u64"],
    int8=["i8 << i64", "b + i8", "i8 ** i8"],
    int32=["i + i32"],
    int64=[
        "b + b",
        "int(f32)",
        "round(f32)",
        "i32 + u32",
        "int(i64)",
        "round(i64)",
        "int(f64)",
        "round(f64)",
    ],
    float64=["float(f64)", "float(i64)"],
)
def test_where_promotion_is_not_numpys(type_of, code, expected):
    assert type_of(code) == expected


def test_a_signed_value_with_a_uint64_needs_a_cast():
    assert "np.uint64(" in str(refusal("x[0] += np.int8(x[1])", np.zeros(2, np.uint64))).replace(
        "pk.", "np."
    )


@on_both
def test_integers_compare_by_value_and_powers_are_exact(device):
    def compare(s, u, out):
        put(out, s[0] < u[0], s[0] == u[0], np.int32(s[0]) < np.uint32(u[0]), u[0] > -1)
        put(out[4:], np.uint8(u[0]) < 1000, s[1] ** 39, int(s[1] ** 39), round(s[1] ** 39))

    s, u = np.array([-1, 3]), np.array([2**64 - 1], np.uint64)
    same_as_python(compare, s, u, np.zeros(8, np.int64), device=device)


@cases(
    float32=[
        "acc = 0\nfor k in range(n): acc += f32\nacc",
        "acc = 0\nfor k in range(n): acc += f16\nacc",
        "v = i8\nif b: v = f32\nv",
        "i8 if b else f32",
        "i8 or f32",
        "def either():\n    if b: return i8\n    return f32\neither()",
    ],
    int64=[f"acc = 0\nfor k in range(n): acc += {term}\nacc" for term in ("i8", "i64")],
    uint32=["h = i64\nh = np.uint32(h)\nh"],
    float16=["acc: pk.float16 = 0\nfor k in range(n): acc += f32\nacc"],
)
def test_assignments_that_reach_one_read_share_a_type(type_of, code, expected):
    assert type_of(code) == expected


@on_both
def test_a_store_converts_as_astype_does(device):
    @pk.kernel
    def convert(x, n, outs):
        i = pk.global_id()
        outs[0][i], outs[1][i], outs[2][i] = x[i], x[i], x[i]
        outs[3][i], outs[4][i] = n[i], n[i]

    x, n = np.array([-2.7, 0.3, 0, 2049.1]), np.array([-1, 256, 300, 2**40 + 1])
    outs = tuple(np.zeros(4, code) for code in ("i2", "?", "f2", "u1", "f4"))
    convert(x, n, outs, ndrange=4, device=device)
    for source, out in zip((x, x, x, n, n), outs, strict=True):
        assert (out == source.astype(out.dtype)).all()


@on_both
def test_division_remainder_and_round_are_pythons(device):
    def divide(n, x, out):
        for j in range(4):
            for k in range(4):
                put(out[j, k], n[j] // n[k], n[j] % n[k], x[j] // x[k], x[j] % x[k], round(x[j]))

    n, x = np.array([-7, -2, 2, 7]), np.array([-2.5, -1.5, 0.5, 3.5])
    same_as_python(divide, n, x, np.zeros((4, 4, 5)), device=device)


def test_operands_known_not_to_be_negative_divide_plainly():
    text = kernel_of("i = pk.global_id(); x[i // 3] = i % len(x)").source("cuda", ints(1))
    assert "x[i / 3] = i % x_shape0;" in text


@on_both
def test_unsigned_and_narrow_arithmetic_wraps(device):
    def wrap(arrays, out):
        for k, a in enumerate(arrays):
            put(out[k], (a[0] + a[0]) // 3, a[0] * a[0] // 3, -a[0] // 3, (a[0] << 3) // 3)

    kinds = (np.int8, np.uint8, np.int16, np.uint16, np.uint32, np.uint64)
    arrays = tuple(np.array([np.iinfo(kind).max - 2], kind) for kind in kinds)
    same_as_python(wrap, arrays, np.zeros((6, 4), np.int64), device=device)


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ("x[0] + x[0]", "overflow"),
        ("np.int64(x[0]) * x[0] * x[0]", "overflow"),
        ("1 << x[0]", "shift"),
        ("x[1] >> -x[0]", "negative"),
        ("np.int32(x[0] * 4.0)", "fit"),
        ("x[0] // x[1]", "zero"),
        ("x[0] % x[1]", "zero"),
    ],
)
def test_sim_reports_unspecified_values(value, fault):
    with pytest.raises(pk.KernelError, match=fault):
        kernel_of(f"x[1] = {value}")(np.array([2**31 - 1, 0], np.int32), ndrange=1, device="sim")


def test_integer_division_never_kills_the_process():
    x = np.array([-(2**31), -1, 0, 0], np.int32)
    divide = kernel_of("x[2] = x[0] // x[1] ^ x[0] % x[1] ^ x[0] // x[2] ^ len(x) % x[2]; x[3] = 1")
    with pytest.raises(pk.KernelError, match="integer division by zero"):
        divide(x, ndrange=1)
    pk.kernel(divide, check=False)(x, ndrange=1)
    assert x[3] == 1


@on_both
def test_floats_are_ieee_and_extremes_propagate_nan(device):
    def compute(x, out):
        nan, big, zero = x[0], x[1], x[2]
        put(out, nan != nan, big / zero, (big + 1) - big, big * big * 0, 1 / -zero, nan * 0)
        put(out[6:], np.minimum(nan, 1), np.fmin(nan, 1), np.fmax(1, nan), x[3] / 2)

    x, out = np.array([math.nan, 1e30, 0, 1e-40], np.float32), floats(10)
    same_as_python(compute, x, out, device=device)
    extremes = "y[0], y[1], y[2], y[3] = min(x[0], 1), min(1, x[0]), max(x[0], 1), max(1, x[0])"
    kernel_of(extremes, "x, y")(x, out, ndrange=1, device=device)
    assert np.isnan(out[:4]).all()


@pytest.mark.parametrize("fast", [False, True])
def test_only_fast_math_lifts_that(fast):
    @pk.kernel(fast_math=fast)
    def root(x):
        x[0] = math.sqrt(x[0])

    assert ("precise::sqrt" in root.source("metal", floats(1))) != fast
    assert ("prec-sqrt=false" in root.source("cuda", floats(1))) == fast


@on_both
def test_a_negative_literal_index_counts_from_the_end(device):
    def ends(a):
        a[-1, -2] = a[0][-1] + a.shape[-1] + a[-2, 1:][-1]

    same_as_python(ends, np.arange(6).reshape(2, 3), device=device)


@pytest.mark.parametrize("index", [-4, 3])
def test_an_index_must_be_in_range(index, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    store = kernel_of("x[0, n] = 1", "x, n")
    for device in ("sim", "cpu"):
        with pytest.raises(pk.KernelError, match="bounds"):
            store(ints(2, 3), index, ndrange=1, device=device)


@pytest.mark.parametrize(
    ("line", "x"),
    [("x[0] = np.float64(x[0]) / 3", floats(1)), ("pk.atomic_add(x, 0, 1)", np.zeros(1, np.int64))],
)
def test_what_a_target_lacks_is_refused_at_its_line(line, x):
    error = refusal(f"x[1] = 2\n{line}", x, target="metal")
    assert isinstance(error, pk.UnsupportedError) and line in str(error)


@pk.kernel
def copy_doubled(a, out):
    i, j = pk.global_id()
    out[i, j] = 2 * a[i, j]


@on_both
def test_arrays_may_be_any_view(device):
    base = np.arange(48).reshape(6, 8)
    for a in (
        base.T,
        base[::2, 1::3],
        base[::-1, ::-1],
        np.broadcast_to(base[0], (3, 8)),
        base[:0],
    ):
        out = np.zeros(a.shape[::-1], a.dtype).T
        copy_doubled(a, out, ndrange=a.shape, device=device)
        assert (out == 2 * a).all()


@on_both
def test_arguments_may_overlap(device):
    x = ints(4)
    kernel_of("a[1] = 1; b[0] = 2; a[3] = a[1]", "a, b")(x, x[1:], ndrange=1, device=device)
    assert x.tolist() == [0, 2, 0, 2]


def test_const_is_inferred_and_restrict_needs_no_overlap():
    a = floats(2, 2)
    assert "const float* __restrict__ a" in copy_doubled.source("cuda", a, a.copy())
    assert "restrict" not in copy_doubled.source("cuda", a, a)


@on_both
def test_a_read_only_array_cannot_be_written(device):
    with pytest.raises(pk.LaunchError, match="read-only"):
        copy_doubled(ints(2, 2), np.broadcast_to(ints(2), (2, 2)), ndrange=(2, 2), device=device)
