"""Python's operators, where an operand is complex."""

from __future__ import annotations

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number
from polykern.transpiler.library.prelude import complex_arithmetic, complex_functions

_BINARY: dict[str, tuple[prelude_calls.Routine, prelude_calls.Routine]] = {
    "+": (complex_arithmetic.complex_add, np.add),
    "-": (complex_arithmetic.complex_sub, np.subtract),
    "*": (complex_arithmetic.complex_mul, np.multiply),
    "/": (complex_arithmetic.complex_div, np.divide),
    "**": (complex_arithmetic.complex_pow, np.power),
}


def binary(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    if symbol not in _BINARY:
        raise CompileError(
            f"`{symbol}` does not work on complex numbers",
            hint="apply it to the parts, z.real and z.imag",
        )
    common = numbers.promote(frame.widths, a, b)
    if symbol == "**" and a.value is None and b.value in (1, 2, 3, 0.5):
        return _simple_power(frame, numbers.convert(a, common.type, common.strength), b)
    if symbol == "*" and None in (a.value, b.value) and a.type.is_complex != b.type.is_complex:
        z, x = (a, b) if a.type.is_complex else (b, a)
        factors = numbers.convert(z, common.type), numbers.convert(x, common.type.real)
        product = prelude_calls.compiled(frame, complex_arithmetic.complex_scale, factors)
        return prelude_calls.as_strong_as(product, common)
    return prelude_calls.on_complex(frame, *_BINARY[symbol], (a, b), common)


def _simple_power(frame: Frame, z: Number, exponent: Number) -> Number:
    if exponent.value == 0.5:
        return prelude_calls.on_complex(frame, complex_functions.complex_sqrt, np.sqrt, (z,), z)
    if exponent.value == 1:
        return z
    z = frame.reusable(z, "base")
    square = binary(frame, "*", z, z)
    return square if exponent.value == 2 else binary(frame, "*", square, z)


def unary(frame: Frame, symbol: str, z: Number) -> Number:
    if symbol == "~":
        raise CompileError("`~` does not work on complex numbers", hint="write z.conjugate()")
    if symbol == "+":
        return z
    return prelude_calls.on_complex(frame, complex_arithmetic.complex_neg, np.negative, (z,), z)


def conjugate(frame: Frame, z: Number) -> Number:
    return prelude_calls.on_complex(frame, complex_arithmetic.complex_conj, np.conj, (z,), z)


def absolute(frame: Frame, z: Number) -> Number:
    return prelude_calls.on_complex(frame, complex_arithmetic.complex_abs, np.abs, (z,), z)


def compare(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    if symbol not in ("==", "!="):
        raise unordered(f"`{symbol}`")
    common = numbers.promote(frame.widths, a, b)
    equal = prelude_calls.on_complex(
        frame, complex_arithmetic.complex_equal, np.equal, (a, b), common
    )
    return equal if symbol == "==" else primitives.negation(equal)


def unordered(user: str) -> CompileError:
    return CompileError(
        f"{user} needs an order, and complex numbers have none",
        hint="compare abs(z), z.real or z.imag",
    )
