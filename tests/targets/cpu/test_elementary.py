"""The cpu target's own mathematical functions, in vectors and alone."""

import ctypes.util
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np
import pytest

import polykern as pk
from benchmarks import fitting
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.library import mathematics
from polykern.transpiler.library.mathematics.formats import FORMATS
from tests.targets.cpu.harness import build, call, emit, run

COMPILERS = ["cc", pytest.param("clang", marks=pytest.mark.needs("clang"))]
WIDER = {np.float32: np.float64, np.float64: np.longdouble}


class Row(NamedTuple):
    function: Callable
    exact: Callable  # of arrays of a wider type
    bound: float  # in ulps
    keeps_zeros_sign: bool = True


def of_one(name, bound, exact=None, of=operator.pos):
    function, exact = getattr(math, name), exact or getattr(np, name)
    return name, Row(lambda x, y: function(of(x)), lambda x, y: exact(of(x)), bound)


def of_two(name, bound):
    return name, Row(getattr(math, name), getattr(np, name), bound)


def from_libm(name, arity=1):
    """The C library's function of long doubles, which NumPy lacks."""

    class LongDouble(ctypes.c_longdouble):  # ctypes would round its own class to a float
        pass

    function = ctypes.CDLL(ctypes.util.find_library("m"))[f"{name}l"]
    function.argtypes, function.restype = [ctypes.c_longdouble] * arity, LongDouble

    def exact(*operands):
        results = map(function, *(each.astype(float).tolist() for each in operands))
        return np.frombuffer(b"".join(map(bytes, results)), np.longdouble)

    return exact


def constant_power(exponent, function, bound):
    def exact(x, y):
        return np.power(x, np.full_like(x, exponent))

    return f"pow {exponent}", Row(function, exact, bound)


def whole(y):
    return np.where(abs(y) < 5000, y, 0).astype(np.int32)


ROWS = dict(
    [
        *(of_one(name, 1) for name in ["exp", "exp2", "log", "log1p"]),
        *(of_one(name, 1.3) for name in ["log2", "log10", "expm1", "asin", "acos"]),
        *(of_one(name, 1.7) for name in ["sin", "cos", "atan", "asinh", "atanh"]),
        # Their worst errors are the C library's, near overflow.
        *(of_one(name, 2) for name in ["sinh", "cosh"]),
        of_one("cbrt", 0.8),
        of_one("acosh", 2.3),
        of_one("tanh", 2.7),
        of_one("tan", 3.5),
        of_one("erf", 1.2, from_libm("erf")),
        of_one("erfc", 4, from_libm("erfc")),
        # Below zero they are the C library's.
        of_one("gamma", 3, from_libm("tgamma"), of=abs),
        of_one("lgamma", 3, from_libm("lgamma"), of=abs),
        of_two("pow", 1),
        of_two("hypot", 1.3),
        of_two("atan2", 1.7),
        of_two("fmod", 0),
        ("remainder", Row(math.remainder, from_libm("remainder", 2), 0)),
        ("fmin", Row(np.fmin, np.fmin, 0, keeps_zeros_sign=False)),
        ("fmax", Row(np.fmax, np.fmax, 0, keeps_zeros_sign=False)),
        (
            "ldexp",
            Row(
                lambda x, y: math.ldexp(x, np.int32(y if abs(y) < 5000 else 0)),
                lambda x, y: np.ldexp(x, whole(y)),
                0.5,
            ),
        ),
        constant_power(2, lambda x, y: math.pow(x, 2), 0.5),
        constant_power(0.5, lambda x, y: math.pow(x, 0.5), 0.5),
        constant_power(-0.5, lambda x, y: math.pow(x, -0.5), 1.5),
        constant_power(1.5, lambda x, y: math.pow(x, 1.5), 1.5),
        constant_power(-1.5, lambda x, y: math.pow(x, -1.5), 2.5),
    ]
)


def operands(dtype, count):
    info, random = np.finfo(dtype), np.random.default_rng(0)
    special = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2**24 + 2, info.max, np.inf]
    special += [np.pi, np.pi / 2, np.log(info.max), -np.log(info.smallest_subnormal), np.nan]
    pairs = np.array([*itertools.product([*special, *(-x for x in special)], repeat=2)], dtype).T
    bits = np.frombuffer(random.bytes(2 * count * info.bits // 8), dtype).reshape(2, -1)
    usual = [random.uniform(-size, size, (2, count)) for size in (2, 12, 30, info.maxexp * 1.2)]
    usual[1][1] = usual[1][1].round()
    sizes = random.choice([-1, 1], (2, count)) * 2 ** random.uniform(-60, 60, (2, count))
    # Here a power magnifies the error of its logarithm the most, and a sine that of pi.
    near_one = 1 + random.uniform(-0.3, 0.42, count) ** random.choice([1, 1, 5], count)
    with np.errstate(all="ignore"):
        steep = near_one, random.uniform(-1.1, 1.1, count) * np.log(info.max) / np.log(near_one)
        turns = np.rint(2 ** random.uniform(0, info.nmant, (2, count))) * (np.pi / 2)
        return np.concatenate([pairs, bits * 1, *usual, sizes, steep, turns], axis=1).astype(dtype)


def ulps(got, exact, keeps_zeros_sign=True):
    """Infinite for a wrong NaN or sign."""
    info = np.finfo(got.dtype)
    top = np.ldexp(exact.dtype.type(1), info.maxexp)
    size = np.clip(abs(exact), info.tiny, info.max)
    unit = np.ldexp(np.ones_like(exact), np.frexp(size)[1] - info.nmant - 1)
    error = abs(np.clip(got.astype(exact.dtype), -top, top) - np.clip(exact, -top, top)) / unit
    is_wrong = np.isnan(got) | (np.signbit(got) != np.signbit(exact)) & (
        keeps_zeros_sign | (got != 0)
    )
    return np.where(
        np.isnan(exact), np.where(np.isnan(got), 0, np.inf), np.where(is_wrong, np.inf, error)
    )


def each_of(functions):
    functions = tuple(functions)

    def evaluate(x, y, out):
        i = pk.global_id()
        for k, function in enumerate(functions):
            out[k, i] = function(x[i], y[i])

    return evaluate


@functools.cache
def evaluator(dtype, compiler, fast_math):
    """A function of two arrays, which gives each row's results by its name."""
    kernel, x = each_of(row.function for row in ROWS.values()), np.zeros(1, dtype)
    emitted = emit(kernel, x, x, np.zeros((len(ROWS), 100), dtype), rank=1, fast_math=fast_math)
    entry = build(emitted, compiler)

    def evaluate(x, y=1):
        x, y = (np.array(each, dtype) for each in np.broadcast_arrays(x, y))
        out = np.zeros((len(ROWS), len(x)), dtype)
        call(entry, emitted.plan, kernel, (x, y, out), x.shape)
        return dict(zip(ROWS, out, strict=True))

    return evaluate


def worst_errors(dtype, count, compiler="cc", fast_math=False):
    """For each row, the error and its operands."""
    if np.finfo(WIDER[dtype]).eps == np.finfo(dtype).eps:
        pytest.skip("there is no wider type to compare with")
    x, y = operands(dtype, count)
    worst = {}
    for name, got in evaluator(dtype, compiler, fast_math)(x, y).items():
        with np.errstate(all="ignore"):
            exact = ROWS[name].exact(x.astype(WIDER[dtype]), y.astype(WIDER[dtype]))
            errors = ulps(got, exact, ROWS[name].keeps_zeros_sign and not fast_math)
        if fast_math:  # a reciprocal may underflow first
            errors[(abs(exact) < np.finfo(dtype).tiny) & (got == 0)] = 0
        at = errors.argmax()
        worst[name] = float(errors[at]), float(x[at]), float(y[at])
    return worst


@pytest.mark.parametrize("count", [3000, pytest.param(300_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", WIDER)
def test_accuracy(dtype, count):
    worst = worst_errors(dtype, count)
    assert {name: at for name, at in worst.items() if at[0] > ROWS[name].bound} == {}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("dtype", WIDER)
def test_fast_math_undoes_no_rounding_or_compensation(dtype, compiler):
    worst = worst_errors(dtype, 1000, compiler, fast_math=True)
    assert {name: at for name, at in worst.items() if at[0] > 2 * ROWS[name].bound + 1} == {}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("dtype", WIDER)
def test_the_bits_are_the_same_alone_and_with_either_compiler(dtype, compiler):
    x, y = operands(dtype, 1000)
    expected, evaluate = evaluator(dtype, "cc", False)(x, y), evaluator(dtype, compiler, False)
    np.testing.assert_equal(evaluate(x, y), expected)
    for i in range(0, len(x), 61):
        alone = evaluate(x[i : i + 1], y[i : i + 1])
        np.testing.assert_equal(alone, {name: row[i : i + 1] for name, row in expected.items()})


@pytest.mark.parametrize("dtype", WIDER)
def test_results_that_a_float_holds_are_exact(dtype):
    info, evaluate = np.finfo(dtype), evaluator(dtype, "cc", False)
    top = 2 ** (info.nmant + 1)
    powers = [(x, n, x**n) for x in range(-40, 3000) for n in range(54) if abs(x**n) < top]
    base, exponent, power = np.array(powers, float).T
    np.testing.assert_array_equal(evaluate(base, exponent)["pow"], power)
    is_square, is_cube = exponent == 2, exponent == 3
    np.testing.assert_array_equal(evaluate(power, 0.5)["pow"][is_square], abs(base[is_square]))
    np.testing.assert_array_equal(evaluate(power)["cbrt"][is_cube], base[is_cube])

    n = np.arange(info.minexp - info.nmant, info.maxexp)
    np.testing.assert_array_equal(evaluate(n)["exp2"], np.ldexp(1.0, n))
    np.testing.assert_array_equal(evaluate(2, n)["pow"], np.ldexp(1.0, n))
    np.testing.assert_array_equal(evaluate(np.ldexp(1.0, n))["log2"], n)
    n = np.arange(14 if dtype is np.float32 else 23)
    np.testing.assert_array_equal(evaluate(n + 1)["gamma"], [float(math.factorial(k)) for k in n])
    n = range(-30, 31)
    np.testing.assert_array_equal(evaluate([float(f"1e{k}") for k in n])["log10"], n)


@pytest.mark.parametrize("dtype", WIDER)
def test_plain_angles_and_limits_are_correctly_rounded(dtype):
    x, y = np.array([*itertools.product([-np.inf, -1, -0.0, 0, 1, np.inf], repeat=2)]).T
    for name, got in evaluator(dtype, "cc", False)(x, y).items():
        with np.errstate(all="ignore"):
            exact = ROWS[name].exact(x.astype(WIDER[dtype]), y.astype(WIDER[dtype])).astype(dtype)
        kept = (abs(x) != 1) | (name in ("asin", "acos", "atan", "atan2", "pow", "log", "acosh"))
        np.testing.assert_array_equal(got[kept], exact[kept], name)


def step(x, y, out):
    i = pk.global_id()
    out[i] = math.nextafter(x[i], y[i])


@pytest.mark.parametrize("dtype", WIDER)
def test_nextafter(dtype):
    x, y = operands(dtype, 100)
    run(step, x, y, out := np.zeros_like(x), extent=x.shape)
    with np.errstate(all="ignore"):
        assert ulps(out, np.nextafter(x, y).astype(WIDER[dtype])).max() == 0


def test_every_function_is_supplied_and_tested():
    calls = {name for name, row in OPERATIONS.items() if row.cost == "call"}
    assert calls <= set(mathematics.HOMES)
    assert calls - set(ROWS) == {"nextafter", "tgamma"}  # which `math` calls gamma


@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_c_library_stands_in_where_fma_is_off(compiler):
    def kernel(x, out):
        i = pk.global_id()
        out[i] = math.sin(x[i]) * math.exp(x[i]) + x[i] ** 2.5

    x = np.linspace(0, 9, 100)
    run(kernel, x, out := np.zeros_like(x), extent=x.shape, compiler=compiler, fma=False)
    np.testing.assert_allclose(out, np.sin(x) * np.exp(x) + x**2.5, rtol=1e-12)


def gammas(x, out):
    i = pk.global_id()
    out[0, i], out[1, i] = math.gamma(x[i]), math.lgamma(x[i])


def test_gamma_below_zero():
    x, out = np.linspace(-20.3, -0.3, 41), np.zeros((2, 41))
    run(gammas, x, out, extent=x.shape)
    np.testing.assert_allclose(out.T, [(math.gamma(v), math.lgamma(v)) for v in x], rtol=1e-12)


@pytest.mark.parametrize("dtype", WIDER)
def test_the_polynomials_are_the_fitted_ones(dtype):
    """Their last digits depend on the machine's LAPACK, so it is their values that are compared."""
    stored, info = FORMATS[np.finfo(dtype).bits].polynomials, np.finfo(dtype)
    with mpmath.workprec(200):
        fits = fitting.fits(dtype)
        assert fits.keys() == vars(stored).keys()
        for name, fit in fits.items():
            held = [float(dtype(each)) for each in getattr(stored, name)]
            points = mpmath.linspace(fit.low, fit.high, 24)[1:-1]
            values = zip(points, np.polyval(held, np.array(points)), strict=True)
            errors = [abs((value - fit.exact(x)) * fit.weight(x)) for x, value in values]
            assert len(held) == fit.terms
            assert max(errors) < (3e-4 if name == "cbrt" else info.eps / 4), name
        derived, _ = fitting.derive(fits["sin"], dtype)
    np.testing.assert_allclose(derived, stored.sin, rtol=1e-3)


def test_a_rare_branch_adds_nothing_to_a_kernels_cost():
    x = np.zeros(4)
    assert 40 <= emit(gammas, x, np.zeros((2, 40)), rank=1).plan.cost < 60


def test_the_array_library_uses_them_and_sim_does_not():
    x = np.linspace(-9, 9, 1000, dtype=np.float32)
    own = evaluator(np.float32, "cc", False)(x)["exp"]
    np.testing.assert_array_equal(np.asarray(pk.exp(pk.asarray(x, device="cpu"))), own)
    rounded = np.exp(x.astype(float)).astype(np.float32)
    np.testing.assert_array_equal(np.asarray(pk.exp(pk.asarray(x, device="sim"))), rounded)


def test_every_function_gets_a_vector_form():
    x = np.zeros(1, np.float32)
    kernel = each_of([*(row.function for row in ROWS.values()), math.nextafter])
    text = emit(kernel, x, x, np.zeros((len(ROWS) + 1, 100), np.float32), rank=1).text
    assert [name for name in mathematics.HOMES if f" {name}_float32_lanes(" not in text] == []
