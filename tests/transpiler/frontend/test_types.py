"""The type that an expression or a variable gets."""

import numpy as np
import pytest

from polykern.targets.cpu.profile import PROFILE
from polykern.transpiler.frontend.kernel import lower_kernel
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import statements
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.specialisation import ArrayArgument, ScalarArgument, Specialisation
from tests.transpiler.frontend.harness import evaluated, load

TYPED = {
    "b": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i16": "int16",
    "i32": "int32",
    "u32": "uint32",
    "i64": "int64",
    "u64": "uint64",
    "f32": "float32",
}


def type_of_v(tmp_path, body, other=Scalar.FLOAT32, **options):
    """The type of the last `v` that the body assigns. `n` and `w` are Python's int and float."""
    lines = "\n".join(f"    {line}" for line in ["i = pk.global_id()", *body.split("; ")])
    module = load(tmp_path, f"def kernel({', '.join(TYPED)}, n, w, a):\n{lines}")
    arguments = (
        *(ScalarArgument(Scalar(name)) for name in TYPED.values()),
        ScalarArgument(Scalar.INT64, weak=True),
        ScalarArgument(Scalar.FLOAT64, weak=True),
        ArrayArgument(other, 1),
    )
    kernel = lower_kernel(
        module.kernel, Specialisation(arguments, rank=1, **options), PROFILE
    ).kernel
    assigned = [s.var for s in statements(kernel.function.body) if isinstance(s, ir.Assign)]
    return [var.type.value for var in assigned if var.name == "v"][-1]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("f32 * 0.1", "float32"),
        ("u8 + 1", "uint8"),
        ("u8 + n", "uint8"),
        ("u8 * 0.5", "float32"),
        ("n * 2", "int"),
        ("w * n", "float32"),
        ("i8 + u8", "int16"),
        ("i32 + u32", "int64"),
        ("i64 * f32", "float32"),
        ("i64 / i64", "float64"),
        ("math.sqrt(i64)", "float64"),
        ("i + u8", "int"),
        ("i * u32", "uint32"),
        ("(i * 2 + len(a)) ^ u64", "uint64"),
        ("u8 << i64", "uint8"),
        ("u64 & ((1 << i) - 1)", "uint64"),
        ("b + b", "int"),
        ("b + u8", "uint8"),
        ("b & b", "bool"),
        ("~b", "bool"),
        ("i16 ** 2", "int16"),
        ("i16 ** -1", "float32"),
        ("int(u8)", "int"),
        ("int(u32)", "int64"),
        ("int(u64)", "uint64"),
        ("round(f32)", "int"),
        ("round(np.float64(f32))", "int64"),
        ("float(i64)", "float64"),
        ("float(i)", "float32"),
        ("math.floor(f32)", "int"),
        ("np.floor(i32)", "int32"),
        ("u8 if b else 0", "uint8"),
        ("i8 or f32", "float32"),
        ("min(u8, 3)", "uint8"),
        ("a.dtype.type(i)", "float32"),
        ("pk.popcount(u64)", "int32"),
    ],
)
def test_type_of_expression(tmp_path, expression, expected):
    assert type_of_v(tmp_path, f"v = {expression}") == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v = 0; for k in range(n): v += f32", "float32"),
        ("v = 0; for k in range(n): v += i64", "int64"),
        ("v = 0; for k in range(n): v += u8", "int"),
        ("v = 0; v += u8; v += u8", "int"),
        ("v = False; for k in range(n): v += u8", "int"),
        ("v = 0; while b:;     t = v + i8;     v = t", "int"),
        ("v = 0; for k in range(n): v = u8", "uint8"),
        ("v = u8; for k in range(n): v += u8", "uint8"),
        ("v: pk.uint8 = 0; for k in range(n): v += i64", "uint8"),
        ("v = i8; if b: v = u8; a[0] = v", "int16"),
        ("v = i64; v = np.uint32(v)", "uint32"),
        ("v = t = s = 0; while b:;     v = t;     t = s;     s = i64; a[0] = v", "int64"),
    ],
)
def test_type_of_variable(tmp_path, body, expected):
    assert type_of_v(tmp_path, body) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("i / 2", "float64"), ("w * 2", "float64"), ("f32 * w", "float32"), ("float(f32)", "float64")],
)
def test_a_float64_array_makes_the_default_float_64_bits(tmp_path, expression, expected):
    assert type_of_v(tmp_path, f"v = {expression}", other=Scalar.FLOAT64) == expected


def test_ids_and_counters_are_pythons_ints(tmp_path):
    assert type_of_v(tmp_path, "for k in range(n): v = k + i") == "int"
    assert type_of_v(tmp_path, "for k in range(i32): v = k") == "int"
    assert type_of_v(tmp_path, "v = i + i32") == "int32"
    assert type_of_v(tmp_path, "v = i + i32", index_type=Scalar.INT64) == "int"


def test_a_captured_float64_array_sets_the_default_float(tmp_path):
    values = evaluated(
        tmp_path,
        ["(1 / x + A[0] - 1 / 3 == 0)", "1 / x == 1 / 3"],
        bool,
        "A = np.zeros(1)",
        x=np.int32([3]),
    )
    assert all(value.all() for value in values.values())


def test_weak_floats_are_rounded_once(tmp_path):
    module = load(
        tmp_path,
        """
        THIRD = 1 / 3

        def widened(v):
            return np.float64(v)

        @pk.kernel
        def kernel(out, w):
            tenth = 0.1
            out[0] = pk.bitcast(np.float64(w), np.int64)
            out[1] = pk.bitcast(widened(w), np.int64)
            out[2] = pk.bitcast(np.float64(tenth * 3), np.int64)
            out[3] = pk.bitcast(np.float64(THIRD), np.int64)
            out[4] = pk.bitcast(np.float64(np.float32(THIRD + 1e8 - 1e8)), np.int64)
            out[5] = pk.bitcast(np.float64(0.1 if w > 0 else 0.2), np.int64)
        """,
    )
    out = np.zeros(6, np.int64)
    module.kernel(out, 0.7, ndrange=1)
    folded = float(np.float32(1 / 3 + 1e8 - 1e8))
    assert out.view(np.float64).tolist() == [0.7, 0.7, 0.1 * 3, 1 / 3, folded, 0.1]


def test_a_weak_shift_is_computed_in_the_type_that_it_meets(tmp_path):
    texts = ["x & ((1 << k) - 1)", "x & ~(1 << k)", "x % (1 << k)", "x ^ (1 << k) // 2", "1 << k"]
    x, k = np.uint64([2**64 - 3] * 3), np.int32([5, 40, 63])
    for text, got in evaluated(tmp_path, texts, np.uint64, x=x, k=k).items():
        assert got.tolist() == [eval(text, {"x": 2**64 - 3, "k": int(n)}) for n in k], text


def test_weak_integers_wait_for_the_type_that_they_meet(tmp_path):
    module = load(
        tmp_path,
        """
        KEYS = (0x428A2F98, 0xB5C0FBCF)

        def scaled(v, k):
            return v * (k * k)

        def low_bits(v, n):
            mask = (1 << n) - 1
            return v & mask

        def outer(v, k):
            return scaled(v, k)

        @pk.kernel
        def kernel(out, x, w):
            i = pk.global_id()
            key = KEYS[i + 1]
            bit = 1 << (i + 35)
            large = 5_000_000_000 if i == 0 else -1
            out[0], out[1] = outer(np.int64(3), 100_000 + 0), low_bits(x, 40)
            out[2] = x & bit
            out[3] = np.uint32(7) + key
            out[4] = large
            out[5] = int(w)
            out[6] = 96 * 2 ** -(i + 2)
        """,
    )
    out = np.zeros(7, np.int64)
    module.kernel(out, np.int64(-1), np.float32(2.0**40), ndrange=1)
    assert out.tolist() == [3 * 10**10, 2**40 - 1, 2**35, 0xB5C0FBD6, 5 * 10**9, 2**40, 24]


def test_max_of_an_index_and_an_unsigned_value_is_by_value(tmp_path):
    for dtype in (np.uint32, np.uint64):
        got = evaluated(tmp_path, ["max(x, i - 1)"], int, x=np.array([3, 3, 0], dtype))
        assert got["max(x, i - 1)"].tolist() == [3, 3, 1]


def test_accumulators_in_a_tuple_are_widened(tmp_path):
    module = load(
        tmp_path,
        """
        @pk.kernel
        def kernel(out, x):
            totals = (0, 0.0)
            for v in x:
                totals = (totals[0] + v, totals[1] + v)
            out[0], out[1] = totals
        """,
    )
    out = np.zeros(2, np.int32)
    module.kernel(out, np.uint8([200, 100, 250]), ndrange=1)
    assert out.tolist() == [550, 550]


def test_integers_compare_by_value(tmp_path):
    operands = {
        "s": np.int64([-1, -(2**63), 5, 2**63 - 1]),
        "u": np.uint64([2**64 - 1, 2**63, 5, 0]),
        "t": np.int32([-1, 0, 5, 7]),
        "w": np.uint32([2**32 - 1, 0, 5, 6]),
        "c": np.uint8([255, 0, 5, 44]),
    }
    pairs = ["s?u", "u?s", "t?w", "t?u", "c?300", "c?-1", "u?-1", "t?2**40", "s?2**63", "c?i-1"]
    texts = [p.replace("?", symbol) for p in pairs for symbol in ("<", "<=", ">", ">=", "==", "!=")]
    for text, got in evaluated(tmp_path, texts, bool, **operands).items():
        rows = [{"i": i} | {n: int(v[i]) for n, v in operands.items()} for i in range(4)]
        assert got.tolist() == [eval(text, row) for row in rows], text
