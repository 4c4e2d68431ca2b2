"""Converting IR expressions. A complex number is a struct there, so it converts part by part."""

from __future__ import annotations

import functools

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

_NOWHERE = Span(__file__, 1, 0, 0, "")


def cast(expr: ir.Expr, to: Scalar) -> ir.Expr:
    source = expr.type
    assert isinstance(source, Scalar)
    if source is to:
        return expr
    if not source.is_complex:
        return widened_to_complex(cast(expr, to.real), to) if to.is_complex else ir.Cast(expr, to)
    if not (to.is_complex or to is Scalar.BOOL):
        raise loses_imaginary_part(to)
    if isinstance(expr, ir.Call | ir.Select):  # too long to write once for each part
        return ir.Call(_converter(source, to), (expr,))
    if to.is_complex:
        return ir.Construct(tuple(cast(part, to.real) for part in parts(expr)), to)
    zero = ir.Literal(0.0, source.real)
    return ir.Op("logical_or", tuple(ir.Op("ne", (part, zero), to) for part in parts(expr)), to)


@functools.cache
def _converter(source: Scalar, to: Scalar) -> ir.Function:
    z, result = ir.Var("z", source), ir.Var("result", to)
    body = (ir.Return((cast(z, to),), span=_NOWHERE),)
    return ir.Function(f"to_{to}", (z,), (result,), body, _NOWHERE, prelude=True)


def parts(z: ir.Expr) -> tuple[ir.Expr, ...]:
    return z.items if isinstance(z, ir.Construct) else (ir.Field(z, "real"), ir.Field(z, "imag"))


def widened_to_complex(real: ir.Expr, to: Scalar) -> ir.Expr:
    return ir.Construct((real, ir.Literal(0.0, to.real, exact=0.0)), to)


def loses_imaginary_part(to: Scalar) -> CompileError:
    return CompileError(
        f"a complex number cannot become {to}, which has no imaginary part",
        hint="take z.real, z.imag or abs(z); or keep it in a complex array or variable",
    )
