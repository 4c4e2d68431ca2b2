"""What Metal does in its own way: SIMD-groups, vectors, atomics, mathematics and names."""

import math
import operator
import re
import subprocess

import numpy as np
import pytest
from ml_dtypes import bfloat16

import polykern as pk
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Member, Scalar, Struct
from tests.emulators import EMULATORS
from tests.emulators.languages import LANGUAGES
from tests.support.toolchains import TOOLCHAINS
from tests.support.vendors import HERE
from tests.targets import support
from tests.targets.support import assert_compiles

pytestmark = pytest.mark.needs("clang")

FLOATS, INTS = pk.Array1D[pk.float32], pk.Array1D[pk.int32]
ITEMS = 70


def below(value, delta):
    return pk.shuffle_up(value, delta), pk.ballot(value > 0)


@pk.kernel(group_size=ITEMS)
def exchange(x, delta, moved, votes, sums):
    i = pk.local_id()
    moved[0, i], votes[i] = below(x[i], delta)
    moved[1, i] = pk.shuffle_down(x[i], 2**31 - 1)
    moved[2, i] = pk.shuffle_xor(x[i], 8)
    sums[0, i] = pk.subgroup_reduce(operator.add, i)
    sums[1, i] = pk.subgroup_scan(operator.add, i)
    sums[2, i] = pk.subgroup_reduce(max, i)
    sums[3, i] = pk.subgroup_scan(min, i)


@pytest.mark.parametrize("width", [8, 32, 64])
def test_lanes_that_do_not_exist_take_no_part(width, monkeypatch):
    monkeypatch.setattr(EMULATORS["metal-emu"].gpus[0], "lanes", width)
    i = np.arange(ITEMS)
    x, first = (i % 7 - 3).astype(bfloat16), i - i % width
    moved, votes = np.empty((3, ITEMS), bfloat16), np.empty(ITEMS, np.uint64)
    sums = np.empty((4, ITEMS), np.int32)
    exchange(x, 3, moved, votes, sums, groups=1, device="metal-emu")
    lanes = [range(start, min(start + width, ITEMS)) for start in first.tolist()]
    for row, sources in zip(moved, (i - 3, i, i ^ 8), strict=True):
        assert row.tolist() == [x[s if s in lanes[k] else k] for k, s in enumerate(sources)]
    assert votes.tolist() == [sum(1 << k % width for k in own if x[k] > 0) for own in lanes]
    expected = [
        (sum(own), sum(range(own[0], k + 1)), own[-1], own[0]) for k, own in enumerate(lanes)
    ]
    np.testing.assert_array_equal(sums.T, expected)


@pytest.mark.parametrize(
    ("op", "array", "call"),
    [
        (operator.add, FLOATS, "simd_sum("),
        (min, INTS, "simd_min("),
        (min, FLOATS, "simd_shuffle_down(v, delta)"),  # simd_min would drop a NaN
        (operator.add, pk.Array1D[pk.int64], "simd_shuffle_xor("),
    ],
)
def test_a_primitive_serves_only_where_it_means_the_same(op, array, call):
    @pk.kernel(group_size=64)
    def combine(x, op):
        x[pk.local_id()] = pk.subgroup_reduce(op, x[pk.local_id()])

    text = combine.source("metal", array, op)
    assert call in text
    assert ("[[thread_index_in_simdgroup]]" in text) == ("down" in call)
    assert_compiles("metal", {"combine": text})


@pk.kernel(group_size=64)
def neighbours(x, out):
    i = pk.local_id()
    out[0, i], out[1, i] = pk.shuffle_up(x[i], 9), pk.shuffle_down(x[i], 9)
    out[2, i], out[3, i] = pk.shuffle_xor(x[i], 7), pk.shuffle(x[i], pk.subgroup_size() - 1)
    out[4, i] = pk.shuffle_xor(x[i], 16)  # which a narrow subgroup lacks


@pytest.mark.parametrize(("width", "dtype"), [(8, "f4"), (32, "i8"), (64, "?")])
def test_shuffles_of_whole_subgroups_are_metals_own(width, dtype, monkeypatch):
    monkeypatch.setattr(EMULATORS["metal-emu"].gpus[0], "lanes", width)
    i = np.arange(64)
    x, out = (i * i % 11).astype(dtype), np.empty((5, 64), dtype)
    neighbours(x, out, groups=1, device="metal-emu")
    for row, sources in zip(out, (i - 9, i + 9, i ^ 7, i | width - 1, i ^ 16), strict=True):
        assert row.tolist() == x[np.where(sources // width == i // width, sources, i)].tolist()
    assert neighbours.source("metal", x, out).count("shuffle_from(") == 2  # with its definition


@pk.kernel(group_size=4)
def publish(x, largest, out):
    staged = pk.shared(4, x.dtype)
    i = pk.local_id()
    pk.atomic_store(staged, i, x[i])
    pk.atomic_max(largest, 0, np.uint64(i) << 40)
    pk.atomic_min(x, i, 2)
    pk.fence()
    pk.atomic_store(out, i, pk.atomic_load(staged, i) + pk.atomic_load(x, i))


def test_a_fence_makes_the_buffers_coherent():
    x, largest, out = np.arange(4, dtype="f4"), np.zeros(1, "u8"), np.zeros(4, "f4")
    publish(x, largest, out, groups=1, device="metal-emu")
    assert (largest.tolist(), out.tolist()) == ([3 << 40], [0, 2, 4, 5])
    text = publish.source("metal", x, largest, out)
    assert "// Needs Metal 3.2.\n" in text
    assert "coherent(device) device float* out [[buffer(2)]]" in text
    assert_compiles("metal", {"publish": text})


@pk.kernel
def reverse_runs(x, out, N: pk.constexpr):
    i = pk.global_id() * N
    run = pk.load_vec(x, i, N)
    pk.store_vec(out, i, tuple(run[N - 1 - k] for k in range(N)))


@pytest.mark.parametrize(("dtype", "n", "vector"), [("f4", 4, "float4"), (bfloat16, 6, "bfloat2")])
def test_packed_vectors_need_no_alignment(dtype, n, vector):
    x, out = np.arange(3 * n + 1).astype(dtype)[1:], np.zeros(3 * n, dtype)
    reverse_runs(x, out, n, ndrange=3, device="metal-emu")
    assert out.tolist() == x.reshape(3, n)[:, ::-1].ravel().tolist()
    assert f"(device const packed_{vector}*)" in reverse_runs.source("metal", x, out, n)


def every_function(x, y):
    return (
        *(np.tanh(x), np.sinh(x), np.cosh(x), np.arcsinh(x), np.arccosh(x), np.arctanh(x)),
        *(np.log(x), np.log2(x), np.log10(x), np.arcsin(x), np.arccos(x), np.exp(x), np.sqrt(x)),
        *(np.power(x, y), np.arctan2(x, y), np.fmod(x, y), np.log1p(x), np.expm1(x)),
        0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x))),  # GELU
    )


@pk.kernel(fast_math=True)
def fast_functions(x, y, out):
    i = pk.global_id()
    for k, value in enumerate(every_function(x[i], y[i])):
        out[k, i] = value


def test_fast_functions_are_approximate_and_never_wrong():
    x = np.float32([0, 1e-6, -2, 12, 50, 89.2, -1e4, 1e30, 0, math.inf, math.nan])
    y = np.float32([0, 0, 2, 5, -1, 1, 3, 1, -1, 1, 1])
    with np.errstate(all="ignore"):
        expected = np.array(every_function(x, y))
    out = np.zeros_like(expected)
    fast_functions(x, y, out, ndrange=len(x), device="metal-emu")
    np.testing.assert_allclose(out, expected, rtol=1e-4)


def test_fast_math_keeps_infinities_and_the_corrections_of_our_own_functions():
    text = fast_functions.source("metal", FLOATS, FLOATS, pk.Array2D[pk.float32])
    assert "\n#pragma METAL fp math_mode(relaxed)\n" in text
    assert "// Compile with -fmetal-math-mode=relaxed" in text
    assert "float log1p(float x)\n{\n#pragma METAL fp math_mode(safe)\n" in text.replace("_(", "(")
    assert "precise::exp(" not in text
    assert_compiles("metal", {"fast_functions": text})


@pytest.mark.parametrize("fma", [True, False])
def test_multiplies_and_adds_stay_apart_if_asked(fma):
    @pk.kernel(fma=fma)
    def quadratic(x):
        x[0] = x[1] * x[2] + x[3]

    text = quadratic.source("metal", FLOATS)
    assert ("math_mode(safe)\n#pragma METAL fp contract(off)\n" in text) is not fma
    command = [TOOLCHAINS["clang"], *LANGUAGES["metal"].flags, "-S", "-emit-llvm", "-o", "-", "-"]
    code = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert ("llvm.fmuladd" in code) is fma


def remainders(a, b):
    return a % b, a // b, np.fmod(a, b), np.fmod(a - 1, b), np.gcd(a, b), -(-a // b), a % 7


@pk.kernel
def divide(x, y, out):
    i = pk.global_id()
    for k, value in enumerate(remainders(x[i], y[i])):
        out[k, i] = value


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_no_remainder_has_a_negative_operand(dtype):
    x, y = np.array([[7, -7, 7, -7, -6, 0, -127], [3, 3, -3, -3, 3, -5, -1]], dtype)
    expected = np.array(remainders(x, y))
    out = np.zeros_like(expected)
    divide(x, y, out, ndrange=len(x), device="metal-emu")
    np.testing.assert_array_equal(out, expected)


def test_a_remainder_of_numbers_that_cannot_be_negative_is_plain():
    @pk.kernel
    def neighbours(x, step):
        i, n = pk.global_id(), len(x)
        start = step % n
        x[i] = x[(i + n - 1) % n] + x[(start + 1) % n]

    text = neighbours.source("metal", INTS, int)
    assert "x[(i + n - 1) % n] + x[(start + 1) % n]" in text


def _value_named(name, role):
    one = ir.Literal(1, Scalar.INT32)
    match role:
        case "constant":
            return ir.Constant(name, one)
        case "table":
            return ir.Lookup(ir.Table(name, (one, one)), one)
        case "helper":
            body, result = [ir.Return((one,), span=support.SPAN)], ir.Var("result", Scalar.INT32)
            return ir.Call(support.function(name, [], body, [result]), ())
    struct = Struct(name, (Member("x", Scalar.INT32, 0),), 4)
    return ir.Field(ir.Construct((one,), struct), "x")


@pytest.mark.parametrize("role", ["constant", "table", "helper", "struct"])
def test_every_name_of_the_standard_library_is_free_to_use(role):
    header = "".join(path.read_text() for path in (HERE / "metal").iterdir())
    code = re.sub(r"//.*|#define (.*\\\n)*.*", "", header)
    names = {"coherent", *re.findall(r"\b[a-z]\w*", code)} - {"out"}
    assert {"bias", "level", "filter", "transpose", "decay"} <= names
    out, first = support.array("out", Scalar.INT32), ir.Literal(0, Scalar.INT32)
    body = [support.store(out, first, _value_named(name, role)) for name in sorted(names)]
    assert_compiles("metal", {role: support.text(support.kernel([out], body), "metal")})


level = 3


def test_a_parameter_keeps_a_name_that_a_constant_cannot():
    @pk.kernel
    def filter(x, bias):
        x[pk.global_id()] += bias * level

    x = np.arange(3, dtype=np.int32)
    filter(x, 2, ndrange=3, device="metal-emu")
    assert x.tolist() == [6, 7, 8]
    assert "args.bias * level_;" in filter.source("metal", x, 2)
