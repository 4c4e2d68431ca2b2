"""Operations and casts in registers. Each gives just what its scalar form in `printer` does.

Most are first *expanded* into simpler ones, still in scalar IR.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polykern.targets.c.halves import bits_of
from polykern.targets.c.implicit_casts import is_small, may_leave_type
from polykern.targets.cpu.vectorise.emitter import COMPARISONS, Emitter, each, reinterpret
from polykern.targets.cpu.vectorise.registers import (
    FLOATS,
    INTS,
    Wide,
    integer,
    primitive,
    register_for,
    register_of,
)
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import cast, number, op
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Scalar

FLOAT, DOUBLE, UINT = Scalar.FLOAT32, Scalar.FLOAT64, Scalar.UINT32
EXACT_IN_DOUBLE = 1 << 48  # integers whose quotient is found with bits to spare

_DIRECT = {
    *("add", "sub", "mul", "div", "rem", "neg", "bit_and", "bit_or", "bit_xor", "bit_not"),
    *("shl", "shr", "min", "max", "abs", "popcount", "clz", "bitcast", "logical_not"),
    *("sqrt", "fma", "floor", "ceil", "trunc", "rint", *COMPARISONS),
}


class Unexpanded(ir.Op, operands="operands"):
    """An operation that is to run lane by lane, as it is."""


def is_direct(node: ir.Op | ir.Cast) -> bool:
    """Whether `compute` takes it, once `expand` has nothing more to do."""
    if isinstance(node, ir.Op):
        return node.name in _DIRECT and not isinstance(node, Unexpanded)
    types = {builder.scalar(node.operand), node.type}
    return types == {FLOAT, Scalar.FLOAT16} or not any(type.is_half for type in types)


def compute(code: Emitter, node: ir.Op | ir.Cast, operands: list[Wide]) -> Wide:
    type = node.type
    if isinstance(node, ir.Cast):
        return _convert(code, operands[0], builder.scalar(node.operand), type)
    first = register_of(operands[0][0])
    match node.name:
        case "bitcast":
            return _wrapped(code, reinterpret(operands[0], register_for(type)), type)
        case "logical_not":
            return each("bit_not", *operands)
        case "popcount" | "clz":
            return code.convert(each(node.name, *operands), INTS)
        case "shl" | "shr" if (count := integer_value(node.operands[1])) in range(first.bits):
            operands[1] = code.splat(integer(count or 0), first)
        case "shl" | "shr":
            widest = code.splat(integer(first.bits - 1), first)
            operands[1] = each("bit_and", code.convert(operands[1], first), widest)
        case _:  # masks may differ in width
            operands = [code.convert(operand, first) for operand in operands]
    value = each(node.name, *operands)
    return _wrapped(code, value, type) if may_leave_type(node) else value


def _convert(code: Emitter, value: Wide, source: Scalar, type: Scalar) -> Wide:
    to = register_for(type)
    if source is Scalar.FLOAT16:
        return tuple(primitive("from_float16", FLOATS, part) for part in value)
    if type is Scalar.FLOAT16:
        return tuple(primitive("to_float16", INTS, part) for part in value)
    if source is Scalar.BOOL:
        one = reinterpret(code.splat(number(1, type)), to.mask)
        return reinterpret(each("bit_and", code.convert(value, to.mask), one), to)
    if source.is_float and type.is_integer:
        through = to.lane
        value = code.named(value)
        limit = code.splat(number(2 ** (through.bits - through.is_signed), source))
        lowest = each("neg", limit) if through.is_signed else code.splat(number(0, source))
        least = lowest if through.is_signed else code.splat(number(1, source))
        fits = each("bit_and", each("ge", value, least), each("lt", value, limit))
        return _wrapped(code, code.convert(code.select(fits, value, lowest), to), type)
    value = code.convert(value, to)
    fits_already = type.is_integer and source.is_integer and all(map(type.holds, source.bounds))
    return value if fits_already else _wrapped(code, value, type)


def _wrapped(code: Emitter, value: Wide, type: Scalar) -> Wide:
    """Drops the bits that a narrow type lacks."""
    if type.bits >= 32:
        return value
    if is_small(type) and type.is_signed:
        spare = code.splat(integer(32 - type.bits))
        return each("shr", each("shl", value, spare), spare)
    return each("bit_and", value, code.splat(integer((1 << type.bits) - 1)))


def expand(node: ir.Op | ir.Cast, share: Callable[[ir.Expr], ir.Expr]) -> ir.Expr | None:
    """`share` gives an expression that can be mentioned twice, and is computed once."""
    if isinstance(node, ir.Cast):
        return _expand_cast(node.operand, node.type, share)
    first, type = node.operands[0], builder.scalar(node.operands[0])
    if isinstance(node, Unexpanded) or node.name == "bitcast":
        return None
    if node.name == "uniform":
        return first
    if type.is_half:
        operands = tuple(cast(operand, FLOAT) for operand in node.operands)
        wide = ir.Op(node.name, operands, FLOAT if node.type.is_half else node.type)
        return cast(wide, node.type)
    if type is Scalar.BOOL and node.name in COMPARISONS:
        return replace(node, operands=tuple(cast(each, Scalar.INT32) for each in node.operands))
    divides = type.is_integer and node.name in ("div", "rem")
    if divides and integer_value(node.operands[1]) in (None, 0, -1):
        return _divided(node.name, *map(share, node.operands))
    return _expand_float(node, share) if type.is_float else None


def _expand_float(node: ir.Op, share: Callable[[ir.Expr], ir.Expr]) -> ir.Expr | None:
    x, type = node.operands[0], builder.scalar(node.operands[0])
    bits = Scalar(f"int{type.bits}")
    magnitude, infinity = bits.bounds[1], ir.Literal(float("inf"), type)
    match node.name:
        case "fabs":
            return _as(op("bit_and", _as(x, bits), magnitude), type)
        case "copysign":
            sign = op("bit_and", _as(node.operands[1], bits), ~magnitude)
            return _as(op("bit_or", op("bit_and", _as(x, bits), magnitude), sign), type)
        case "signbit":
            return op("lt", _as(x, bits), 0)
        case "isnan":
            return op("ne", x := share(x), x)
        case "isinf" | "isfinite":
            return op("eq" if node.name == "isinf" else "lt", op("fabs", x), infinity)
        case "rsqrt":
            return op("div", number(1, type), op("sqrt", x))
    return None


def _expand_cast(
    value: ir.Expr, type: Scalar, share: Callable[[ir.Expr], ir.Expr]
) -> ir.Expr | None:
    source = builder.scalar(value)
    if source.is_half and type is not FLOAT:
        return cast(cast(value, FLOAT), type)
    if type is Scalar.BOOL:
        return op("ne", value, 0)
    if source is Scalar.BFLOAT16:
        return _as(op("shl", cast(_as(value, bits_of(source)), UINT), 16), FLOAT)
    if type.is_half and source is not FLOAT:
        # Any other might be rounded twice.
        is_exact = source.bits < 32 or (source.is_integer and type is Scalar.FLOAT16)
        return cast(cast(value, FLOAT), type) if is_exact else None
    if type is Scalar.BFLOAT16:
        bits = _as(value := share(value), UINT)
        to_even = op("add", op("bit_and", op("shr", bits, 16), 1), 0x7FFF)
        quiet = op("bit_or", bits, 0x400000)
        rounded = ir.Select(op("isnan", value), quiet, op("add", bits, to_even), UINT)
        return _as(cast(op("shr", rounded, 16), Scalar.UINT16), type)
    return None


def _divided(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """No processor divides vectors of integers. With the dividend moved half a unit from zero, a
    quotient of doubles is never so near a whole number that its rounding matters."""
    type = builder.scalar(a)
    dividend = cast(a, DOUBLE)
    moved = op("add", dividend, op("copysign", ir.Literal(0.5, DOUBLE), dividend))
    quotient = op("mul", moved, op("div", ir.Literal(1.0, DOUBLE), cast(b, DOUBLE)))
    result = cast(quotient, type)
    if name == "rem":
        result = op("sub", a, op("mul", result, b))
    result = ir.Select(op("eq", b, 0), builder.zero(type), result, type)
    if type.bits < 64:
        return result
    is_exact = op("lt", op("fabs", dividend), ir.Literal(float(EXACT_IN_DOUBLE), DOUBLE))
    return ir.Select(is_exact, result, Unexpanded(name, (a, b), type), type)


def _as(value: ir.Expr, type: Scalar) -> ir.Expr:
    return ir.Op("bitcast", (value,), type)
