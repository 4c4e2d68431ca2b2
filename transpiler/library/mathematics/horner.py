"""Evaluating a polynomial."""

from typing import Any

from polykern.transpiler.language import constexpr, fma, unroll


def polynomial(x: Any, coefficients: constexpr) -> Any:
    """The coefficients start at the highest power."""
    p = fma(coefficients[0], x, coefficients[1])
    for coefficient in unroll(coefficients[2:]):
        p = fma(p, x, coefficient)
    return p
