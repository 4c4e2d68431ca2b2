"""Derives the polynomials of transpiler/library/mathematics, and prints their module.

python -m benchmarks.fitting > transpiler/library/mathematics/polynomials.py

Each is the minimax one for the error of the whole function. Its coefficients are rounded from the
lowest power up, and those that are left make up for each rounding.
"""

import sys
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np

NODES = 300


class Fit(NamedTuple):
    says: str
    exact: Callable
    weight: Callable  # turns the polynomial's error into the function's relative error
    low: float
    high: float
    terms: int


def _erfc_excess(centre):
    def excess(u):
        x = centre * (1 + u) / (1 - u)
        return (2 * x + 1) * mp.exp(x * x) * mp.erfc(x) - 1

    return excess


def _stirling(z):
    x = z**-0.5
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def fits(dtype):
    def either(single, double):
        return single if dtype is np.float32 else double

    def odd(name, function, high, terms):
        return Fit(
            f"({name}(x) - x) / x**3, in x * x",
            lambda z: (function(z**0.5) / z**0.5 - 1) / z,
            lambda z: z**1.5 / function(z**0.5),
            0,
            high**2,
            terms,
        )

    def even(name, function, high, terms):
        def weight(z):
            return z / function(z**0.5)

        says = f"({name}(x) - 1) / x**2, in x * x"
        return Fit(says, lambda z: (function(z**0.5) - 1) / z, weight, 0, high**2, terms)

    def exp(size, terms):
        def exact(r):
            return (mp.expm1(r) - r) / r**2

        return Fit("(exp(x) - 1 - x) / x**2", exact, lambda r: r * r / size(r), -half, half, terms)

    def log(low, high, terms):
        def exact(f):
            return (mp.log1p(f) - f) / f**2

        if dtype is np.float32:
            says = "(log(1 + x) - x) / x**2"
            return Fit(says, exact, lambda f: f * f / mp.log1p(f), low, high, terms)
        half = odd("atanh", mp.atanh, high / (2 + high), terms)
        return half._replace(
            says=f"2 * {half.says}",
            exact=lambda z: 2 * half.exact(z),
            weight=lambda z: half.weight(z) / 2,
        )

    half, eighth_turn = 0.3467, either(0.83, 0.81)
    centre, reach = either((2, 10.1), (4, 27.3))
    return {
        "exp": exp(mp.exp, either(5, 10)),
        "expm1": exp(mp.expm1, either(6, 11)),
        "exp2": Fit(
            "(2**x - 1) / x", lambda x: (2**x - 1) / x, lambda x: x / 2**x, -0.5, 0.5, either(6, 11)
        ),
        "sinh": odd("sinh", mp.sinh, half, either(3, 5)),
        "cosh": even("cosh", mp.cosh, half, either(3, 5)),
        "log": log(0.5**0.5 - 1, 2**0.5 - 1, either(9, 7)),
        "log1p": log(-0.25, 0.5, either(9, 8)),
        "pow": Fit(
            "2 * (atanh(x) - x - x**3 / 3) / x**5, in x * x",
            lambda z: 2 * (mp.atanh(z**0.5) / z**0.5 - 1 - z / 3) / z**2,
            lambda z: z * z * either(88, 709) / 2,
            0,
            0.02944,
            either(3, 7),
        ),
        "cbrt": Fit(
            "a first estimate of 1 / cbrt(1 + x)",
            lambda x: 1 / mp.cbrt(1 + x),
            lambda x: mp.cbrt(1 + x),
            0.5**0.5 - 1,
            2**0.5 - 1,
            either(5, 4),
        ),
        "sin": odd("sin", mp.sin, eighth_turn, either(3, 6)),
        "cos": even("cos", mp.cos, eighth_turn, either(4, 7)),
        "asin": odd("asin", mp.asin, 0.5, either(5, 12)),
        "atan": odd("atan", mp.atan, 1, either(9, 20)),
        "erf": Fit(
            "erf(x) / x - 1, in x * x",
            lambda z: mp.erf(z**0.5) / z**0.5 - 1,
            lambda z: z**0.5 / mp.erf(z**0.5),
            0,
            1,
            either(7, 12),
        ),
        "log_erfc": Fit(
            "log(erfc(1 + x))",
            lambda x: mp.log(mp.erfc(1 + x)),
            lambda x: mp.erfc(1 + x) + 100 * float(np.finfo(dtype).eps),
            0,
            either(3, 5),
            either(7, 18),
        ),
        "erfc": Fit(
            f"(2 * x + 1) * exp(x * x) * erfc(x) - 1, in (x - {centre}) / (x + {centre})",
            _erfc_excess(centre),
            lambda u: 1,
            -1,
            (reach - centre) / (reach + centre),
            either(11, 23),
        ),
        "lgamma": Fit(
            "lgamma(2 + x) / (x * (1 + x))",
            lambda x: mp.loggamma(2 + x) / (x * (1 + x)),
            lambda x: x * (1 + x) / mp.loggamma(2 + x),
            -1,
            1,
            either(12, 27),
        ),
        "inverse_gamma": Fit(
            "(1 / gamma(2 + x) - 1) / x",
            lambda x: (mp.rgamma(2 + x) - 1) / x,
            lambda x: x * mp.gamma(2 + x),
            -1,
            1,
            either(10, 18),
        ),
        "stirling": Fit(
            "x * (lgamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2), in 1 / x**2",
            _stirling,
            lambda z: z**0.5,
            0,
            1 / 9,
            either(3, 10),
        ),
    }


def _minimax(basis, target):
    """Lawson's method: least squares, with more and more stress on the worst nodes."""
    stress = np.ones(len(target))
    for _ in range(40):
        root = np.sqrt(stress)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        stress *= abs(basis @ solution - target) + 1e-300
        stress /= stress.max()
    return solution


def derive(fit, dtype):
    """The coefficients from the highest power down, and their worst error in epsilons."""
    low, high = mp.mpf(fit.low), mp.mpf(fit.high)
    cosines = [mp.cospi(mp.mpf(k + 0.5) / NODES) for k in range(NODES)]
    x = np.array([(high + low + (high - low) * cosine) / 2 for cosine in cosines])
    weights = np.array([float(abs(fit.weight(each))) for each in x])
    left = np.array([fit.exact(each) for each in x])  # what the rounded terms do not yet give
    free = np.array([mp.mpf(0)] * fit.terms)
    # Corrections are found in floats, and in Chebyshev's basis, which is well conditioned.
    chebyshev = np.polynomial.Chebyshev
    rounded = []
    for power in range(fit.terms):
        basis = np.polynomial.chebyshev.chebvander(np.array(cosines, float), len(free) - 1)
        basis *= (weights * x.astype(float) ** power)[:, None]
        for _ in range(1 if power else 3):
            error = (left - np.polyval(free[::-1], x) * x**power).astype(float)
            step = chebyshev(_minimax(basis, weights * error), [fit.low, fit.high])
            step = step.convert(kind=np.polynomial.Polynomial).coef
            free[: len(step)] += step
        rounded.append(dtype(float(free[0])))
        left, free = left - float(rounded[-1]) * x**power, free[1:]
    return rounded[::-1], max(abs(weights * left.astype(float))) / np.finfo(dtype).eps


def main():
    print(
        '"""Coefficients from the highest power down, as `python -m benchmarks.fitting` gives."""'
    )
    print("\nfrom types import SimpleNamespace\n\n# fmt: off")
    for name, dtype in [("SINGLE", np.float32), ("DOUBLE", np.float64)]:
        print(f"{name} = SimpleNamespace(")
        with mp.workprec(200):
            for key, fit in fits(dtype).items():
                coefficients, error = derive(fit, dtype)
                print(f"{key}, {dtype.__name__}: {error:.2g} epsilons", file=sys.stderr)
                text = f"{key}=({', '.join(map(str, coefficients))}),"
                print(f"    # {fit.says}")
                print(textwrap.fill(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 8))
        print(")")
    print("# fmt: on")


if __name__ == "__main__":
    main()
