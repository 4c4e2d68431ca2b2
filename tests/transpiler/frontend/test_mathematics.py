"""Operators and library functions, against NumPy and `math`, at run time and folded."""

import math
import operator
import re

import numpy as np
import pytest

from tests.transpiler.frontend.harness import evaluated, every_pair

NAMES = {"math": math, "np": np, "operator": operator}
FLOATS = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    -1.5,
    2.5,
    0.1,
    -7.0,
    3.0,
    1e-42,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]

UNARY = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh "
    "arcsinh arccosh arctanh floor ceil trunc rint fabs abs sign square reciprocal negative "
    "degrees radians isnan isinf isfinite signbit spacing round"
)
BINARY = (
    "add subtract multiply divide floor_divide mod fmod power arctan2 hypot copysign nextafter "
    "minimum maximum heaviside logaddexp logaddexp2 less logical_and logical_or logical_xor"
)
ON_FLOATS = [
    *(f"np.{name}(a)" for name in UNARY.split()),
    *(f"np.{name}(a, b)" for name in BINARY.split()),
    *(f"np.{name}(a)[{k}]" for name in ("modf", "frexp") for k in (0, 1)),
    *["a // b", "a % b", "a**2", "a**3", "a**-1", "a**0", "np.ldexp(a, 3)", "np.round(a, 1)"],
    *["np.clip(a, -1, b)", "np.clip(a, None, 2)", "np.where(a, b, 2)", "np.fmin(a, b + 9)"],
]


def assert_close(got, expected, text):
    rtol = 4 * np.finfo(got.dtype).eps
    np.testing.assert_allclose(got, expected.astype(got.dtype), rtol=rtol, atol=3e-45, err_msg=text)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_agree_with_numpy(tmp_path, dtype):
    a, b = every_pair(FLOATS, dtype)
    for text, got in evaluated(tmp_path, ON_FLOATS, dtype, a=a, b=b).items():
        with np.errstate(all="ignore"):
            expected = eval(text, NAMES | {"a": a, "b": b})
        assert_close(got, expected, text)
        if "//" in text or "%" in text:
            zeros = expected == 0
            assert (np.signbit(got) == np.signbit(expected))[zeros].all(), text


@pytest.mark.parametrize(("a", "b"), [("0.75", "-2.5"), ("np.float32(-7.5)", "np.float32(2)")])
def test_folded_floats_agree_with_numpy(tmp_path, a, b):
    texts = [re.sub(r"\bb\b", f"({b})", re.sub(r"\ba\b", f"({a})", text)) for text in ON_FLOATS]
    dtype = np.float32 if "32" in a else np.float64
    for text, got in evaluated(tmp_path, texts, dtype, unused=np.zeros(1)).items():
        with np.errstate(all="ignore"):
            assert_close(got, np.array([eval(text, NAMES)]), text)


def test_min_and_max_propagate_nan(tmp_path):
    a, b = every_pair(FLOATS, np.float32)
    got = evaluated(tmp_path, ["min(a, b)", "max(a, b, 1)"], np.float32, a=a, b=b)
    np.testing.assert_array_equal(got["min(a, b)"], np.minimum(a, b))
    np.testing.assert_array_equal(got["max(a, b, 1)"], np.maximum(np.maximum(a, b), 1))


def test_round_to_digits_is_pythons(tmp_path):
    a = np.array([2.675, 0.125, 0.375, -1.005, 1e300, 0.285, 1234.5, -0.0, 5e-324, 1.15])
    for text, got in evaluated(
        tmp_path, [f"round(a, {n})" for n in (0, 1, 2, 9)], float, a=a
    ).items():
        assert got.tolist() == [eval(text, {"a": v}) for v in a.tolist()], text
    n = np.int32([149, 150, 250, -150, -250, -251, 0])
    got = evaluated(tmp_path, ["round(n, -2)"], int, n=n)["round(n, -2)"]
    assert got.tolist() == [round(v, -2) for v in n.tolist()]


def test_a_bound_of_clip_may_lie_outside_the_type(tmp_path):
    got = evaluated(
        tmp_path, ["np.clip(a, -5, 300)", "np.clip(a, 7, 300)"], int, a=np.uint8([0, 255])
    )
    assert [row.tolist() for row in got.values()] == [[0, 255], [7, 255]]


def test_math_agrees_with_python(tmp_path):
    texts = [
        *(
            f"math.{name}(a)"
            for name in ["floor", "ceil", "trunc", "erf", "erfc", "gamma", "lgamma", "ulp", "fabs"]
        ),
        *(f"math.{name}(a, b)" for name in ["fmod", "remainder", "atan2", "hypot", "isclose"]),
        *["round(a)", "int(a)", "math.log(abs(a), 10)", "math.pow(abs(a), b)", "bool(a - b)"],
        *["math.dist((a, 1), (2, b))", "math.isclose(a, b, abs_tol=1)", "min(a, float('inf'))"],
        *["math.prod((a, b, 2))", "math.tau * a + math.e", "operator.truediv(a, b)"],
    ]
    a, b = every_pair([0.5, -0.5, 1.5, 2.5, -2.5, -7.25, 3.0, 11.1], np.float64)
    for text, got in evaluated(tmp_path, texts, np.float64, a=a, b=b).items():
        expected = [
            eval(text, NAMES | {"a": x, "b": y})
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ]
        np.testing.assert_allclose(got, expected, rtol=1e-14, atol=1e-15, err_msg=text)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "uint64"])
def test_integers_that_wrap_agree_with_numpy(tmp_path, dtype):
    info = np.iinfo(dtype)
    values = [v for v in (info.min, -7, -1, 1, 2, 3, 7, 100, info.max) if v >= info.min and v]
    a, b = every_pair(values, dtype)
    texts = [
        *(f"a {symbol} b" for symbol in ("+", "-", "*", "//", "%", "&", "|", "^")),
        *["-a", "~a", "abs(a)", "a << 3", "a >> 2", "a << 64", "a >> 64", "a**3", "a ** (b & 7)"],
        *["np.fmod(a, b)", "np.sign(a)", "np.maximum(a, b)", "np.bitwise_count(a)"],
    ]
    for text, got in evaluated(tmp_path, texts, np.int64, a=a, b=b).items():
        with np.errstate(all="ignore"):
            expected = eval(text, NAMES | {"a": a, "b": b})
        np.testing.assert_array_equal(got, expected.astype(np.int64), err_msg=text)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_functions_agree_with_python(tmp_path, dtype):
    texts = [
        *["a // b", "a % b", "divmod(a, b)[1]", "math.gcd(a, b)", "math.lcm(a, b, 4)", "a**5"],
        *["math.isqrt(abs(a) * 1000 + 24)", "math.comb(abs(a), abs(b))", "math.factorial(a % 21)"],
        *["math.perm(abs(a), abs(b) % 5)", "pow(a, abs(b), 1000003)", "pow(a, 77, b)", "round(a)"],
        *["pow(np.int64(a), 12345, 2**61 - 1)", "-7 // 2 + -7 % 2 + 2**40 // 3", "pk.cdiv(a, b)"],
    ]
    a, b = every_pair([-61, -7, -2, -1, 1, 2, 3, 12, 30, 60], dtype)
    names = NAMES | {"np": type("np", (), {"int64": int})}
    for text, got in evaluated(tmp_path, texts, np.int64, a=a, b=b).items():
        python = text.replace("pk.cdiv(a, b)", "math.ceil(a / b)")
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        assert got.tolist() == [eval(python, names | {"a": x, "b": y}) for x, y in pairs], text


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_bits_are_counted_in_the_width_of_the_type(tmp_path, dtype):
    a = np.array([0, 1, 100, -1, -128]).astype(dtype)
    got = evaluated(tmp_path, ["pk.popcount(a)", "pk.clz(a)"], np.int32, a=a)
    bits = [int(v) % (1 << 8 * a.itemsize) for v in a]
    assert got["pk.popcount(a)"].tolist() == [v.bit_count() for v in bits]
    assert got["pk.clz(a)"].tolist() == [8 * a.itemsize - v.bit_length() for v in bits]
