"""Complex numbers, against NumPy."""

import cmath
import itertools

import numpy as np
import pytest

import polykern as pk
from tests.transpiler.frontend.harness import evaluated, load

DTYPES = [np.complex64, np.complex128]
FUNCTIONS = [
    *["sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sign", "abs", "angle"],
    *["sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"],
    *["atanh", "square", "reciprocal", "conj", "real", "imag", "rint", "negative", "positive"],
    *["isnan", "isinf", "isfinite", "iscomplex", "isreal", "logical_not"],
]
WITH_C_SPECIAL_VALUES = [*FUNCTIONS[:2], "log", *FUNCTIONS[9:23], "isnan", "isinf", "isfinite"]


def grid(parts, dtype):
    return np.array([complex(x, y) for x, y in itertools.product(parts, parts)], dtype)


def points(dtype, seed=0):
    real, imag = np.random.default_rng(seed).uniform(-3, 3, (2, 200))
    return (real + 1j * imag).astype(dtype)


def assert_close(got, expected, label, epsilons=8):
    """Relative to the whole number's size; infinities and NaNs must match part by part."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        expected = np.asarray(expected).astype(got.dtype)
        parts = np.nan_to_num([expected.real, expected.imag], posinf=0, neginf=0)
        allowed = epsilons * info.eps * abs(parts).max(axis=0) + 2 * info.smallest_subnormal
        for a, b in ((got.real, expected.real), (got.imag, expected.imag)):
            wrong = ~((abs(a - b) <= allowed) | (a == b) | (np.isnan(a) & np.isnan(b)))
            assert not wrong.any(), (label, np.flatnonzero(wrong), got[wrong], expected[wrong])


@pytest.mark.parametrize("dtype", DTYPES)
def test_ufuncs_with_branch_cuts_and_special_values(tmp_path, dtype):
    info = np.finfo(dtype)
    sizes = [0.0, info.tiny / 64, 1e-12, 0.5, 1, 2, 88.9, 1e12, info.max, np.inf]
    z = np.append(points(dtype), grid([*sizes, *(-size for size in sizes), np.nan], dtype))
    results = evaluated(tmp_path, [f"np.{name}(z)" for name in FUNCTIONS], dtype, z=z)
    for name, got in zip(FUNCTIONS, results.values(), strict=True):
        count = len(z) if name in WITH_C_SPECIAL_VALUES else 200
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(z[:count].astype(np.complex128)).astype(dtype)
        got = got[:count]
        # C leaves open the sign of an infinity that comes with a NaN.
        for values in (got, expected):
            unsigned = np.isnan(values)
            values.real[unsigned], values.imag[unsigned] = (
                abs(values.real[unsigned]),
                abs(values.imag[unsigned]),
            )
        assert_close(got, expected, name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators(tmp_path, dtype):
    z, w = points(dtype), points(dtype, seed=1)
    z[:3], w[:6:2] = (0, 0, 2 + 1j), (0, 2 + 1j, -3)
    x, n = w.imag + 4, np.arange(200, dtype=np.int32) % 9 - 4
    expressions = [
        *(f"{a} {op} {b}" for op in "+-*/" for a, b in ["zw", "zx", "xz", "zn", ("z", "2.5j")]),
        *(f"z ** {power}" for power in ["w", "n", "x", 0, 1, 2, 3, 7, -1, -2, 0.5, "1j"]),
        *["x ** w", "-z", "+z", "z == w", "z != w", "z == 0", "x == w", "z.conjugate()"],
        *["z.real", "z.imag", "x.imag", "x.conjugate()", "abs(z)", "np.where(n, z, x)"],
        *["1j * x", "(1 + 2j) * (3 - 1j) / 2j + z", "np.round(z, 1)", "sum((z, w, x))"],
        *["np.angle(z, deg=True)", "np.angle(x - 4)", "np.logical_and(z, n)"],
    ]
    results = evaluated(tmp_path, expressions, dtype, z=z, w=w, x=x, n=n)
    names = {"z": z.astype(complex), "w": w.astype(complex), "x": x.astype(float), "n": n, "np": np}
    for text, got in results.items():
        with np.errstate(all="ignore"):
            assert_close(got, eval(text, names), text, epsilons=32)


def test_division_does_not_overflow_and_products_keep_the_side_of_a_cut(tmp_path):
    z = np.array([3e30 + 4e30j, 3e-30 - 4e-30j, 4], np.complex64)
    results = evaluated(tmp_path, ["z / (2 * z)", "np.sqrt(-1.0 * z)"], np.complex64, z=z)
    assert_close(results["z / (2 * z)"], [0.5] * 3, "quotient")
    assert results["np.sqrt(-1.0 * z)"][2] == 2j


def test_the_sign_of_a_number_whose_size_is_out_of_range(tmp_path):
    z = np.array([3e38 + 3e38j, 1e-44 + 1e-44j, 0, complex(2, -np.inf)], np.complex64)
    signs = evaluated(tmp_path, ["np.sign(z)"], z.dtype, z=z)["np.sign(z)"]
    assert_close(signs, [1j**0.5, 1j**0.5, 0, -1j], "sign")


def test_cmath_and_the_built_ins(tmp_path):
    z = points(np.complex128)[:20]
    expressions = [
        *["cmath.sqrt(-abs(z))", "cmath.exp(z)", "cmath.log(z)", "cmath.log(z, 3)"],
        *["cmath.log10(z.real)", "cmath.acosh(z)", "cmath.phase(z)", "cmath.sqrt(-4)"],
        *["cmath.rect(*cmath.polar(z))", "cmath.isclose(z, z + 1e-12)", "cmath.isclose(z, 1)"],
        *["cmath.isinf(z + cmath.infj)", "cmath.exp(cmath.pi * 0.5j)", "complex('1-2j')"],
        *["complex()", "complex(z.imag)", "complex(z)", "complex(z, z)", "complex(imag=z.real)"],
        *["bool(z)", "bool(0 * z)", "z if z.real > 0 else 1", "0 * z or 2j", "pow(z, 2)"],
        *["max((z, 2 + 0j, 1j), key=abs)", "(1j, 2, 3 + 1j)[int(abs(z)) % 3]", "ROOT * z"],
    ]
    prologue = "import cmath\nROOT = 0.1 + 0.7j"
    for text, got in evaluated(tmp_path, expressions, z.dtype, prologue, z=z).items():
        names = {"cmath": cmath, "ROOT": 0.1 + 0.7j}
        assert_close(got, [eval(text, names | {"z": complex(each)}) for each in z], text)


def test_promotion(tmp_path):
    types = {
        "c * 2.0": "complex64",
        "c * n": "complex64",
        "c * d": "complex128",
        "c * h": "complex64",
        "f * 1j": "complex64",
        "h * 1j": "complex64",
        "d * 1j": "complex128",
        "n * 1j": "complex128",  # the default float is float64 here
        "complex(f, 1)": "complex64",
        "complex(f, d)": "complex128",
        "abs(c)": "float32",
        "c.imag": "float32",
        "(1j).imag * f": "float32",
        "c if n else d": "complex128",
    }
    dtypes = {"c": "c8", "f": "f4", "d": "f8", "h": "f2", "n": "i8"}
    tests = [f"({text}).dtype == np.{name}" for text, name in types.items()]
    results = evaluated(tmp_path, tests, bool, **{k: np.ones(1, v) for k, v in dtypes.items()})
    assert [text for text, holds in results.items() if not holds] == []


def test_weak_arguments_are_rounded_once_to_what_they_meet(tmp_path):
    module = load(
        tmp_path,
        """
        def scaled(z, factor: complex):
            return z * factor

        @pk.kernel
        def kernel(out, c, x):
            narrow = np.complex128(out[0])
            out[1] = (narrow + c - (0.1 + 0.2j)) * 1e9
            out[2] = (narrow + x - 0.1) * 1e9
            out[3] = scaled(np.complex64(c * c), x)
        """,
    )
    out = np.zeros(4, np.complex64)
    module.kernel(out, 0.1 + 0.2j, 0.1, ndrange=1)
    assert_close(out, [0, 0, 0, (0.1 + 0.2j) ** 2 * 0.1], "out")


def test_complex64_brings_no_double():
    @pk.kernel
    def kernel(z, c):
        z[1] = z[0] * z[0]
        z[0] = np.exp(z[0] + c) ** z[1] / 3j + np.arctanh(z[2]) + np.arcsin(z[2])

    text = kernel.source("cuda", np.zeros(3, np.complex64), 1j, ndrange=1)
    assert "complex_mul(z[0], z[0])" in text and "double" not in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x[0] = z[0]", "cannot become float32"),
        ("x[0] = 1j", "cannot become float32"),
        ("x[0] += z[0]", "cannot become float32"),
        ("x[0] = np.int32(z[0])", "cannot become int32"),
        ("x[0] = int(z[0])", r"int\(\) does not work on complex"),
        ("x[0] = float(z[0])", "needs a real number"),
        ("x[0] = z[0] < 1", "complex numbers have none"),
        ("z[0] = max(z[0], 1)", "complex numbers have none"),
        ("z[0] = np.clip(z[0], 0, 1)", "needs a real number"),
        ("z[0] = z[0] // 2", "`//` does not work on complex"),
        ("z[0] = 1j % 2", "`%` does not work on complex"),
        ("z[0] = z[0] & 1", "`&` does not work on complex"),
        ("z[0] = z[0] @ z[0]", "`@` needs arrays"),
        ("z[0] = ~z[0]", "`~` does not work on complex"),
        ("z[0] = math.sqrt(z[0])", "NumPy or cmath"),
        ("z[0] = math.sqrt(1j)", "NumPy or cmath"),
        ("z[0] = round(1j)", "does not work on complex"),
        ("z[0] = np.floor(z[0])", "does not work on complex"),
        ("z[0] = math.fsum((z[0], 1))", "needs a real number"),
        ("x[0] = x[z[0]]", "needs a real number"),
        ("x[0] = pk.bitcast(z[0], np.int64)", "bitcast"),
        ("z[0] = 1e300j", "does not fit float32"),
    ],
)
def test_misuse(tmp_path, line, message):
    kernel = load(tmp_path, f"@pk.kernel\ndef kernel(z, x):\n    {line}").kernel
    with pytest.raises(pk.CompileError, match=message) as raised:
        kernel.source("cpu", np.zeros(1, np.complex64), np.zeros(1, np.float32), ndrange=1)
    assert raised.value.span.text.strip() == line and raised.value.hint
