"""float16 and bfloat16, bit for bit against NumPy and ml_dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest

import polykern as pk
from tests.transpiler.frontend.harness import evaluated, every_pair, load

HALVES = [np.float16, ml_dtypes.bfloat16]
VALUES = [0.0, -0.0, 6e-8, 0.1, 1 / 3, -1, 2.5, -7.3, 255, 2049, 65504, np.inf, -np.inf, np.nan]


def assert_same(got, expected, label):
    with np.errstate(all="ignore"):
        expected = np.asarray(expected).astype(got.dtype)
    np.testing.assert_array_equal(got.astype(np.float64), expected.astype(np.float64), label)


@pytest.mark.parametrize("half", HALVES)
def test_each_operation_rounds(tmp_path, half):
    a, b = every_pair(VALUES, half)
    expressions = [
        *["a + b - a", "a * b + a", "a / b * b", "-a", "abs(a)", "a // b", "a % b", "a ** 2"],
        *["a < b", "a == b", "np.maximum(a, b)", "np.fmin(a, b)", "np.sign(a)", "np.sqrt(a)"],
        *["np.floor(a)", "np.rint(a)", "np.copysign(a, b)", "np.nextafter(a, b)", "np.fmod(a, b)"],
        *["np.isnan(a)", "np.signbit(a)", "np.modf(a)[0]", "np.frexp(a)[0]", "np.frexp(a)[1]"],
        *["np.ldexp(a, 3)", "np.reciprocal(a)", "np.where(a, a, b)", "np.logical_not(a)"],
    ]
    # A wider output shows a result that was not rounded.
    for text, got in evaluated(tmp_path, expressions, np.float32, a=a, b=b).items():
        with np.errstate(all="ignore"):
            assert_same(got, eval(text), text)


@pytest.mark.parametrize("half", HALVES)
def test_functions_go_through_float32_and_round_once(tmp_path, half):
    a, b = np.random.default_rng(0).uniform(0.1, 4, (2, 50)).astype(half)
    expressions = [
        *["np.exp(a)", "math.tanh(a)", "math.erf(a)", "a ** 3", "a ** b", "math.log(a, b + b)"],
        *["math.hypot(a, b, a)", "np.degrees(a)", "np.logaddexp(a, b)", "round(a, 1)"],
        *["math.fsum((a, b, a))", "math.floor(a)", "math.isclose(a, b, rel_tol=0.5)"],
    ]
    for text, got in evaluated(tmp_path, expressions, np.float32, a=a, b=b).items():
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        exact = [eval(text, {"math": math, "np": np, "a": x, "b": y}) for x, y in pairs]
        assert_same(got, np.array(exact, np.float64).astype(half), text)


@pytest.mark.parametrize("half", HALVES)
def test_weak_values_and_constants_take_the_half(tmp_path, half):
    a, n = np.array(VALUES, half), np.arange(len(VALUES), dtype=np.int32) * 259
    info = ml_dtypes.finfo(half)
    with np.errstate(all="ignore"):
        expected = {
            "a * 0.1": a * half(0.1),
            "a * TENTH": a * half(0.1),
            "a + THIRD": a + half(1 / 3),
            "a == 0.1": a == half(0.1),
            "a + n": a + n.astype(half),
            "a.dtype.type(2049) + 1": half(2049) + half(1),
            "a.dtype.type(1 + 2**-11 + 2**-40)": half(1 + 2**-11 + 2**-40),
            "(0.1, 0.2)[n % 2] + a": np.array([0.1, 0.2], half)[n % 2] + a,
            "sum((a, a, a))": a + a + a,
            "np.finfo(a.dtype).eps": info.eps,
            "ml_dtypes.finfo(a.dtype).max": info.max,
            "math.ulp(a.dtype.type(1))": info.eps,
            "np.issubdtype(a.dtype, np.floating)": True,
            "np.issubdtype(a.dtype, np.integer)": False,
            "pk.bitcast(a, np.int16)": a.view(np.int16),
        }
    prologue = f"import ml_dtypes\nTENTH = 0.1\nTHIRD = pk.{half.__name__}(1 / 3)"
    for text, got in evaluated(tmp_path, list(expected), np.float32, prologue, a=a, n=n).items():
        assert_same(got, expected[text], text)


def test_promotion(tmp_path):
    types = {
        "h + b": "float32",
        "h + f": "float32",
        "b + d": "float64",
        "b * n": "bfloat16",
        "n / h": "float16",
        "h * 2.5": "float16",
        "math.sin(b)": "bfloat16",
        "h if n else b": "float32",
        "float(h)": "float64",
    }
    dtypes = {"h": "f2", "b": ml_dtypes.bfloat16, "f": "f4", "d": "f8", "n": "i8"}
    tests = [f"({text}).dtype == pk.{name}" for text, name in types.items()]
    results = evaluated(tmp_path, tests, bool, **{k: np.ones(1, v) for k, v in dtypes.items()})
    assert [text for text, holds in results.items() if not holds] == []


def test_a_sum_that_starts_weak_is_wide_unless_pinned_and_an_argument_rounds_once():
    @pk.kernel
    def kernel(x, near_tie, out):
        wide, whole = 0.0, 0
        pinned: pk.float16 = 0
        for v in x:
            wide += v
            whole += v
            pinned += v
        out[0], out[1], out[2], out[3] = wide, whole, pinned, x[0] * near_tie

    out = np.zeros(4, np.float32)
    kernel(np.ones(3001, np.float16), 1 + 2**-11 + 2**-40, out, ndrange=1)
    assert out.tolist() == [3001, 3001, 2048, 1 + 2**-10]


def test_a_constant_must_fit(tmp_path):
    kernel = load(tmp_path, "@pk.kernel\ndef kernel(x):\n    x[0] *= 1e5").kernel
    with pytest.raises(pk.CompileError, match="does not fit float16"):
        kernel.source("cpu", np.zeros(1, np.float16), ndrange=1)
