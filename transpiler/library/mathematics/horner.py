"""Evaluating a polynomial."""

from typing import Any

from polykern.transpiler.language import constexpr, fma, unroll


def polynomial(x: Any, coefficients: constexpr) -> Any:
    """The coefficients start at the highest power."""
    # In a long one, taking terms in pairs halves the wait. The last, which matter most, go singly.
    paired = len(coefficients) // 2 * 2 - 2 if len(coefficients) > 11 else 2
    p = fma(coefficients[0], x, coefficients[1])
    for k in unroll(range(2, paired, 2)):
        p = fma(p, x * x, fma(coefficients[k], x, coefficients[k + 1]))
    for coefficient in unroll(coefficients[paired:]):
        p = fma(p, x, coefficient)
    return p
