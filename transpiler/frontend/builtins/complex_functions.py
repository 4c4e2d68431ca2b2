"""`complex()`, `cmath`, and what NumPy's ufuncs do with complex numbers."""

from __future__ import annotations

import cmath
import contextlib
import functools
from typing import Any

import numpy as np

from polykern.transpiler.frontend.builtins import prelude_calls
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.builtins.ufuncs import applying, numeric, on_complex, real
from polykern.transpiler.frontend.core import conversions, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number, Static, Tuple, Value
from polykern.transpiler.frontend.operators import arithmetic, complex_operators
from polykern.transpiler.library.prelude import complex_functions as prelude

_IN_CMATH_TOO = [
    *["sqrt", "exp", "log", "log10", "isnan", "isinf", "isfinite"],
    *["sin", "cos", "tan", "asin", "acos", "atan"],
    *["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"],
]


def _function(frame: Frame, name: str, z: Number) -> Number:
    z = conversions.to_complex(frame, z)
    function = getattr(prelude, f"complex_{name}")
    return prelude_calls.on_complex(frame, function, getattr(np, name), (z,), z)


for _name in [*_IN_CMATH_TOO, "exp2", "expm1", "log2", "log1p", "sign"]:
    on_complex(getattr(np, _name))(applying(1, _function, _name))
for _name in _IN_CMATH_TOO:
    if _name != "log":
        numeric(getattr(cmath, _name))(applying(1, _function, _name))
numeric(cmath.phase)(applying(1, _function, "angle"))
on_complex(np.float_power)(applying(2, arithmetic.binary, "**"))


@lowers(complex)
def _complex(frame: Frame, real: Value | None = None, imag: Value | None = None) -> Value:
    if isinstance(real, Static) and isinstance(real.value, str) and imag is None:
        with contextlib.suppress(ValueError):
            return frame.weak(complex(real.value))
    x = numbers.as_number(real or frame.weak(0), "complex()")
    if imag is None:
        return conversions.to_complex(frame, x)
    y = numbers.as_number(imag, "complex()")
    if x.type.is_complex or y.type.is_complex:
        return arithmetic.binary(frame, "+", x, arithmetic.binary(frame, "*", y, frame.weak(1j)))
    common = numbers.floating(frame.widths, x, y)
    return numbers.from_parts(x, y, common)


numeric(np.real)(lambda frame, val: numbers.parts(val)[0])
numeric(np.imag)(lambda frame, val: numbers.parts(val)[1])
numeric(np.iscomplex)(lambda frame, x: primitives.truth(numbers.parts(x)[1]))
numeric(np.isreal)(lambda frame, x: primitives.negation(numbers.parts(x)[1]))
real(np.conjugate)(applying(1, arithmetic.unary, "+"))
on_complex(np.conjugate)(complex_operators.conjugate)


@numeric(np.angle)
def _angle(frame: Frame, z: Number, deg: Number | None = None) -> Value:
    if z.type.is_complex:
        angle = _function(frame, "angle", z)
    else:
        angle = prelude_calls.float_operation(frame, "atan2", frame.weak(0), z)
    if deg and numbers.constant_integer(deg, "`deg`"):
        return arithmetic.binary(frame, "*", angle, frame.weak(180 / cmath.pi))
    return angle


@numeric(cmath.log)
def _log(frame: Frame, z: Number, base: Number | None = None, /) -> Value:
    log = _function(frame, "log", z)
    return arithmetic.binary(frame, "/", log, _function(frame, "log", base)) if base else log


@numeric(cmath.polar)
def _polar(frame: Frame, z: Number, /) -> Value:
    z = frame.reusable(conversions.to_complex(frame, z), "z")
    return Tuple((complex_operators.absolute(frame, z), _function(frame, "angle", z)))


@real(cmath.rect)
def _rect(frame: Frame, r: Number, phi: Number, /) -> Value:
    common = conversions.to_complex(frame, numbers.floating(frame.widths, r, phi))
    operands = [numbers.convert(x, common.type.real) for x in (r, phi)]
    return prelude_calls.as_strong_as(
        prelude_calls.compiled(frame, prelude.complex_rect, operands), common
    )


@numeric(cmath.isclose)
def _isclose(
    frame: Frame,
    a: Number,
    b: Number,
    *,
    rel_tol: Number | None = None,
    abs_tol: Number | None = None,
) -> Value:
    scalar = numbers.complex_of(numbers.floating(frame.widths, a, b).type)
    tolerances = rel_tol or frame.weak(1e-9), abs_tol or frame.weak(0.0)
    operands = [numbers.convert(z, scalar) for z in (a, b)]
    operands += [numbers.convert(tolerance, scalar.real) for tolerance in tolerances]
    return prelude_calls.compiled(frame, prelude.complex_isclose, operands)


def by_parts(rule: Any, frame: Frame, a: Number, *arguments: Any, **keywords: Any) -> Value:
    """A rule for real numbers, applied to each part of a complex one."""
    parts = numbers.parts(frame.reusable(a, "z") if a.type.is_complex else a)
    x, y = (rule(frame, part, *arguments, **keywords) for part in parts)
    return numbers.from_parts(x, y)


on_complex(np.rint)(functools.partial(by_parts, applying(1, prelude_calls.float_operation, "rint")))
