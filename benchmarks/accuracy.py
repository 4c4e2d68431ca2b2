"""Each mathematical function's worst error on some devices, in ulps, against mpmath.

python -m benchmarks.accuracy cpu opencl [--samples 2000] [--dtype float32]
"""

import argparse
import functools
import importlib
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import polykern as pk

BITS = 160
WRONG = math.inf  # the error of a NaN, an infinity or a sign of zero that should not be


class Function(NamedTuple):
    compiled: Callable
    exact: Callable  # for finite operands that are not zero
    limit: Callable  # for the others: IEEE's answer, in float64
    usual: tuple[float, float] = (-10, 10)  # half of the samples; the rest are of any size
    arity: int = 1
    keeps: Callable = lambda x: True
    unit: float = 0  # a result below this is measured in this number's ulps


def _pole_or_nan(function, at_zero):
    def limit(x):
        try:
            return function(x)
        except ValueError:
            return at_zero(x) if x == 0 else math.nan

    return limit


def _remainder(x, y):
    return math.nan if y == 0 or math.isinf(x) else math.remainder(x, y)


def _gamma(x):
    if x < 0 and mpmath.isint(x):
        return mpmath.nan
    return mpmath.gamma(min(x, 200))


def _lgamma(x):
    return mpmath.inf if x < 0 and mpmath.isint(x) else mpmath.loggamma(x).real


def _power(x, y):
    if abs(y * mpmath.log(abs(x))) < 2000:
        return mpmath.power(x, y)
    with np.errstate(all="ignore"):  # it is far out of range
        return np.float_power(float(x), float(y))


def _clamped(function, reach=2000):
    """Far enough out, the result has overflowed or settled, and mpmath would only be slow."""
    return lambda x: function(max(min(x, reach), -reach))


def _exact_in_float64(function):
    return lambda *operands: function(*map(float, operands))


def _ufunc(name, exact=None, usual=(-10, 10)):
    ufunc = getattr(np, name)
    exact = exact or getattr(mpmath, name)
    return name, Function(getattr(math, name), exact, ufunc, usual, ufunc.nin)


_LGAMMA = Function(math.lgamma, _lgamma, _pole_or_nan(math.lgamma, lambda _: math.inf))
FUNCTIONS = dict(
    [
        _ufunc("sqrt", usual=(0, 10)),
        _ufunc("cbrt", lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))),
        _ufunc("hypot"),
        _ufunc("exp", _clamped(mpmath.exp), (-104, 89)),
        _ufunc("exp2", _clamped(lambda x: 2**x), (-150, 128)),
        _ufunc("expm1", _clamped(mpmath.expm1), (-3, 3)),
        _ufunc("log", usual=(0, 3)),
        _ufunc("log2", lambda x: mpmath.log(x, 2), (0, 3)),
        _ufunc("log10", usual=(0, 3)),
        _ufunc("log1p", usual=(-1, 2)),
        ("pow", Function(math.pow, _power, np.float_power, (0, 20), arity=2)),
        *map(_ufunc, ["sin", "cos", "tan", "atan", "atan2", "asinh"]),
        *(_ufunc(name, usual=(-1, 1)) for name in ["asin", "acos", "atanh"]),
        *(_ufunc(name, _clamped(getattr(mpmath, name))) for name in ["sinh", "cosh", "tanh"]),
        _ufunc("acosh", usual=(1, 5)),
        _ufunc("fmod", _exact_in_float64(math.fmod)),
    ]
) | {
    "remainder": Function(math.remainder, _exact_in_float64(_remainder), _remainder, arity=2),
    "erf": Function(math.erf, _clamped(mpmath.erf, 30), math.erf, (-4, 4)),
    "erfc": Function(math.erfc, _clamped(mpmath.erfc, 30), math.erfc, (-2, 11)),
    "gamma": Function(
        math.gamma,
        _gamma,
        _pole_or_nan(math.gamma, lambda x: math.copysign(math.inf, x)),
        (-44, 37),
    ),
    "lgamma, x > 0": _LGAMMA._replace(usual=(0, 14), keeps=lambda x: not x < 0),
    # It crosses zero between each two poles, and no library keeps its relative error there.
    "lgamma, x < 0": _LGAMMA._replace(usual=(-16, 0), keeps=lambda x: not x > 0, unit=1),
}


@pk.kernel
def evaluate(functions: pk.constexpr, arities: pk.constexpr, x, y, out):
    i = pk.global_id()
    for k in pk.unroll(range(len(functions))):
        if arities[k] == 1:
            out[k, i] = functions[k](x[k, i])
        else:
            out[k, i] = functions[k](x[k, i], y[k, i])


def _operands(function, dtype, samples):
    """Every pair of special values, then numbers of the usual sizes, then ones of any size."""
    info, random = np.finfo(dtype), np.random.default_rng(0)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, info.max, np.inf]
    special = [np.nan, *sizes, *(-float(size) for size in sizes)]
    pairs = np.array(list(itertools.product(special, special)), dtype).T
    usual = random.uniform(*function.usual, (2, samples // 2)).astype(dtype)
    anything = np.frombuffer(random.bytes(usual.nbytes), dtype).reshape(usual.shape)
    return np.hstack([pairs, usual, np.where(np.isnan(anything), dtype(1), anything)])


@functools.cache
def _reference(function, *operands):
    if not all(math.isfinite(float(x)) and float(x) != 0 for x in operands):
        with np.errstate(all="ignore"):
            return float(function.limit(*map(float, operands)))
    exact = function.exact(*(mpmath.mpf(float(x)) for x in operands))
    return math.nan if isinstance(exact, mpmath.mpc) else exact


def _error(got, exact, dtype, unit):
    """In units of the exact result's last place. Infinity stands one place past the largest."""
    info = np.finfo(dtype)
    if mpmath.isnan(exact) or math.isnan(got):
        return 0 if mpmath.isnan(exact) and math.isnan(got) else WRONG
    if isinstance(exact, float) and exact == 0 == got:
        return 0 if np.signbit(got) == np.signbit(exact) else WRONG
    top = mpmath.ldexp(1, int(info.maxexp))
    if mpmath.isinf(exact) and got != exact:
        return WRONG
    got, exact = (max(min(mpmath.mpf(x), top), -top) for x in (got, exact))
    size = min(max(abs(exact), unit, float(info.tiny)), float(info.max))
    return float(abs(got - exact) / mpmath.ldexp(1, mpmath.frexp(size)[1] - int(info.nmant) - 1))


def measure(device, dtype, samples, functions=FUNCTIONS):
    """For each function, its worst error and the operands that have it."""
    rows = list(functions.values())
    x, y = np.stack([_operands(function, dtype, samples) for function in rows], axis=1)
    out = np.empty_like(x)
    compiled, arities = (tuple(getattr(f, part) for f in rows) for part in ("compiled", "arity"))
    evaluate(compiled, arities, x, y, out, ndrange=x.shape[1], device=device)
    worst = {}
    with mpmath.workprec(BITS):
        for k, (name, function) in enumerate(functions.items()):
            errors = []
            for got, *pair in zip(out[k].tolist(), x[k].tolist(), y[k].tolist(), strict=True):
                operands = pair[: function.arity]
                if function.keeps(pair[0]):
                    exact = _reference(function, *map(repr, operands))  # -0.0 is not 0.0 here
                    errors.append((_error(got, exact, dtype, function.unit), operands))
            worst[name] = max(errors, key=lambda entry: entry[0])
    return worst


def fitted_polynomials():
    """The coefficients of transpiler/library/prelude/special.py, from the highest power down."""

    def erfc_tail(t):
        x = 2 * (1 + t) / (1 - t)
        return (x + 0.5) * mpmath.exp(x * x) * mpmath.erfc(x)

    fits = {
        "expm1": (lambda x: (mpmath.expm1(x) / x - 1) / x, [-1, 1], 8),
        "erf_near_zero": (lambda s: mpmath.erf(s**0.5) / s**0.5 - 1, [0, 1], 7),
        "erfc_tail": (erfc_tail, [-0.6, 0.673], 10),
        "inverse_gamma_excess": (lambda r: (mpmath.rgamma(1 + r) - 1) / r, [-0.5, 0.5], 8),
        "lgamma": (lambda r: mpmath.loggamma(2 + r) / r, [-0.5, 1], 10),
    }
    with mpmath.workprec(BITS):
        return {name: _interpolated(*fit) for name, fit in fits.items()}


def _interpolated(function, interval, count):
    low, high = map(mpmath.mpf, interval)
    cosines = (mpmath.cospi(mpmath.mpf(k + 0.5) / count) for k in range(count))
    nodes = [(high + low + (high - low) * cosine) / 2 for cosine in cosines]
    powers = [[x**k for k in reversed(range(count))] for x in nodes]
    return [str(np.float32(float(c))) for c in mpmath.lu_solve(powers, [*map(function, nodes)])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("devices", nargs="*", default=["cpu"])
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--samples", type=int, default=2000, help="for each function")
    parser.add_argument("--where", action="store_true", help="show the worst operands")
    parser.add_argument("--fit", action="store_true", help="derive the prelude's polynomials")
    options = parser.parse_args()
    if options.fit:
        for name, coefficients in fitted_polynomials().items():
            print(f"{name}: {', '.join(coefficients)}")
        return
    if any("-emu" in device or "-ptx" in device for device in options.devices):
        importlib.import_module("tests.emulators")
    dtype = np.dtype(options.dtype).type
    columns = [measure(device, dtype, options.samples) for device in options.devices]
    print(f"| {options.dtype} | {' | '.join(options.devices)} |\n|---|{'--:|' * len(columns)}")
    for name in FUNCTIONS:
        cells = [
            f"{error:.1f}" + (f" at {operands}" if options.where else "")
            for error, operands in (column[name] for column in columns)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
