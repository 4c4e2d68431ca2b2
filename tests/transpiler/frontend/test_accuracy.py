"""Every function of `math` compiles, and is as accurate as docs/accuracy.md says."""

import importlib
import inspect
import math

import numpy as np
import pytest

import polykern as pk
from benchmarks import accuracy
from polykern.transpiler.library.prelude import special
from tests.transpiler.frontend.harness import evaluated, load

OWN_ULPS = {
    **{"cbrt": 0.6, "hypot": 1.5, "expm1": 2, "log1p": 2, "remainder": 0, "erf": 2, "erfc": 5},
    **{"gamma": 4, "lgamma, x > 0": 5, "lgamma, x < 0": 5},
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_functions_of_the_cpu(dtype):
    worst = accuracy.measure("cpu", dtype, samples=20)
    assert {name: entry for name, entry in worst.items() if entry[0] > 10} == {}


@pytest.mark.needs("clang")
def test_the_functions_that_metal_gets_from_the_prelude():
    importlib.import_module("tests.emulators")
    functions = {name: accuracy.FUNCTIONS[name] for name in OWN_ULPS}
    worst = accuracy.measure("metal-emu", np.float32, 600, functions)
    assert {name: entry for name, entry in worst.items() if entry[0] > OWN_ULPS[name]} == {}


@pytest.mark.needs("clang", "nvrtc")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_functions_of_cuda(dtype):
    importlib.import_module("tests.emulators")
    worst = accuracy.measure("cuda-ptx", dtype, samples=20)
    assert {name: entry for name, entry in worst.items() if entry[0] > 5} == {}


def test_the_measure_notices_errors():
    exp = accuracy.FUNCTIONS["exp"]
    faults = {
        "rounding": exp._replace(compiled=lambda x: math.exp(x) * (1 - 2**-20)),
        "special": exp._replace(compiled=lambda x: 0 if math.isnan(x) else math.exp(x)),
        "zero": accuracy.FUNCTIONS["sin"]._replace(compiled=lambda x: math.sin(x) + 0.0),
    }
    assert all(error > 8 for error, _ in accuracy.measure("cpu", np.float32, 20, faults).values())


def test_the_polynomials_are_the_fitted_ones():
    for name, coefficients in accuracy.fitted_polynomials().items():
        source = inspect.getsource(getattr(special, name))
        assert [c for c in coefficients if c.lstrip("-") not in source] == []


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl", "metal", "opencl", "cpu"])
def test_every_function_of_math_is_translated(tmp_path, target):
    operands = {
        **dict.fromkeys(["atan2", "copysign", "fmod", "hypot", "isclose"], "x[0], x[1]"),
        **dict.fromkeys(["nextafter", "pow", "remainder", "fmax", "fmin"], "x[0], x[1]"),
        **dict.fromkeys(["comb", "gcd", "lcm", "perm"], "n, n"),
        **dict.fromkeys(["factorial", "isqrt"], "n"),
        **dict.fromkeys(["fsum", "prod"], "(x[0], x[1])"),
        **dict.fromkeys(["dist", "sumprod"], "(x[0], 1), (2, x[1])"),
        **{"ldexp": "x[0], n", "fma": "x[0], x[1], 1"},
    }
    names = [name for name, value in vars(math).items() if inspect.isbuiltin(value)]
    calls = [f"math.{name}({operands.get(name, 'x[0]')})" for name in names]
    lines = [f"    x[2] *= {call}{'[0]' * ('frexp' in call or 'modf' in call)}" for call in calls]
    kernel = load(tmp_path, "\n".join(["@pk.kernel", "def kernel(x, n):", *lines])).kernel
    text = kernel.source(target, pk.Array1D[pk.float32], 3, ndrange=1)
    assert text.count("x[2] ") >= len(names) > 50 and ("erfc_tail" in text) == (target == "metal")


def test_sums_and_extremes_of_tuples(tmp_path):
    a, b = np.array([[1e8, -3, 2, np.inf], [1, 3, -2, 1]], np.float32)
    expressions = [
        *["math.fsum((a, b, -1e8))", "math.fsum((0.1,) * 10)", "math.fsum(())", "math.fsum((b,))"],
        *["max(a, b, key=abs)", "min((a, b, 2), key=lambda v: -v)", "max((), default=b)"],
        *["max((a, 1), (b, 2))[1]", "min(((a, 5), (b, 6)), key=lambda p: abs(p[0]))[1]"],
    ]
    for text, got in evaluated(tmp_path, expressions, np.float32, a=a, b=b).items():
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        expected = [eval(text, {"math": math, "a": x, "b": y}) for x, y in pairs]
        np.testing.assert_array_equal(got, np.float32(expected), text)
