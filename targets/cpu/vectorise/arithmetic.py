"""Operations and casts in registers. Each gives just what its scalar form in `printer` does.

Most are first *expanded* into simpler ones, still in scalar IR.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace

from polykern.targets.c.expressions import known_value
from polykern.targets.c.halves import bits_of
from polykern.targets.c.implicit_casts import is_small, may_leave_type
from polykern.targets.cpu.contraction import Contracted
from polykern.targets.cpu.vectorise.emitter import COMPARISONS, Emitter, each, reinterpret
from polykern.targets.cpu.vectorise.registers import (
    DOUBLES,
    FLOATS,
    INTS,
    LONGS,
    NOWHERE,
    ULONGS,
    Register,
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
    *("sqrt", "rsqrt", "fma", "floor", "ceil", "trunc", "rint", *COMPARISONS),
}

_Share = Callable[
    [ir.Expr], ir.Expr
]  # gives an expression that is computed once, however mentioned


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
        if _fits(node.operand, type):
            return code.convert(operands[0], register_for(type))
        return _convert(code, operands[0], builder.scalar(node.operand), type)
    first = register_of(operands[0][0])
    match node.name:
        case "bitcast":
            value = reinterpret(operands[0], register_for(type))
            has_sign = type.is_signed or builder.scalar(node.operands[0]).is_signed
            return _wrapped(code, value, type) if has_sign else value
        case "mul" if narrow := _narrow_factors(node):
            factors = (reinterpret(operand, narrow) for operand in operands)
            return reinterpret(each("narrow_product", *factors), first)
        case "div" | "rem" if first.bits == 64 and (divisor := _awkward_divisor(node)):
            return tuple(
                primitive(f"long_{node.name}", first, part, divisor=divisor) for part in operands[0]
            )
        case "fma" if isinstance(node, Contracted):
            return each("mul_add", *operands)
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
        return _wrapped(code, _truncated(code, value, to), type)
    return _wrapped(code, code.convert(value, to), type)


def _truncated(code: Emitter, value: Wide, to: Register) -> Wide:
    """Floats as integers, of which those that do not fit give the lowest."""
    source = register_of(value[0]).lane
    if source.bits < to.bits:
        return _truncated(code, code.convert(value, DOUBLES), to)
    if not to.lane.is_signed:
        value = code.named(value)
        zero, one, limit = (code.splat(number(k, source)) for k in (0, 1, 2**to.bits))
        fits = each("bit_and", each("ge", value, one), each("lt", value, limit))
        value = code.select(fits, value, zero)
        if source.bits > to.bits:  # the last bit of this sum is worth 1
            shifted = each("add", each("trunc", value), code.splat(_double(2**52)))
            value = reinterpret(shifted, ULONGS)
        return code.convert(value, to)
    if source.bits > to.bits:
        pairs = zip(value[::2], value[1::2], strict=True)
        return tuple(primitive("truncate_pair", to, *pair) for pair in pairs)
    return tuple(primitive("truncate", to, part) for part in value)


def _awkward_divisor(division: ir.Op) -> int | None:
    """A positive constant, unless a shift can stand for it."""
    divisor = integer_value(division.operands[1]) or 0
    return divisor if divisor > 0 and divisor.bit_count() > 1 else None


def _narrow_factors(product: ir.Op) -> Register | None:
    """The register in which a product of 64 bits is one of two 32-bit integers, if there is any."""
    for register, half in ((ULONGS, UINT), (LONGS, Scalar.INT32)):
        if product.type.bits == 64 and all(_fits(factor, half) for factor in product.operands):
            return register
    return None


def _fits(value: ir.Expr, type: Scalar) -> bool:
    """Whether it is an integer, and its form shows that an integer type holds it."""
    own = builder.scalar(value)
    if not (own.is_integer and type.is_integer):
        return False
    bounds = own.bounds
    match value:
        case _ if (known := integer_value(value)) is not None:
            bounds = known, known
        case ir.Cast(operand) if _fits(operand, own) and _fits(operand, type):
            return True
        case ir.Op("shr", (_, count)) if (places := integer_value(count) or 0) in range(own.bits):
            bounds = bounds[0] >> places, bounds[1] >> places
        case ir.Op("bit_and", (_, mask)) if (most := integer_value(mask) or -1) > 0:
            bounds = 0, most
    return all(map(type.holds, bounds))


def _wrapped(code: Emitter, value: Wide, type: Scalar) -> Wide:
    """Drops the bits that a narrow type lacks."""
    if type.bits >= 32:
        return value
    if is_small(type) and type.is_signed:
        spare = code.splat(integer(32 - type.bits))
        return each("shr", each("shl", value, spare), spare)
    return each("bit_and", value, code.splat(integer((1 << type.bits) - 1)))


def expand(node: ir.Op | ir.Cast | ir.Call, share: _Share, fast_math: bool) -> ir.Expr | None:
    if isinstance(node, ir.Call):
        return _expand_extreme(node, share)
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
    if type is Scalar.BOOL and node.name in ("eq", "ne"):
        differ = ir.Op("bit_xor", node.operands, type)
        return differ if node.name == "ne" else ir.Op("logical_not", (differ,), type)
    if type is Scalar.BOOL and node.name in COMPARISONS:
        return replace(node, operands=tuple(cast(each, Scalar.INT32) for each in node.operands))
    divides = type.is_integer and node.name in ("div", "rem")
    if divides and integer_value(node.operands[1]) in (None, 0, -1):
        return ir.Call(_division(node.name, type), node.operands)
    return _expand_float(node, share, fast_math) if type.is_float else None


def _expand_extreme(call: ir.Call, share: _Share) -> ir.Expr | None:
    """The prelude's `minimum` is `a` if that is NaN, and else `min`: `b`, unless a < b."""
    name = call.function.name.removesuffix("imum")
    if not (call.function.prelude and name in ("min", "max") and call.type in (FLOAT, DOUBLE)):
        return None
    a, b = call.arguments
    first, second = (known_value(operand) for operand in (a, b))
    if first is not None and not math.isnan(first):
        return op(name, a, b)
    if second and not math.isnan(second):  # only of zeros does it matter which is taken
        return op(name, b, a)
    a, b, type = share(a), share(b), builder.scalar(call)
    if second == 0:
        return ir.Select(op("ge" if name == "min" else "le", a, b), b, a, type)
    return ir.Select(op("isnan", a), a, op(name, a, b), type)


def _expand_float(node: ir.Op, share: _Share, fast_math: bool) -> ir.Expr | None:
    x, type = node.operands[0], builder.scalar(node.operands[0])
    bits = Scalar(f"int{type.bits}")
    magnitude, infinity = bits.bounds[1], ir.Literal(float("inf"), type)
    estimates = fast_math and type is FLOAT  # the primitive `rsqrt` does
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
        case "rsqrt" if not estimates:
            return op("div", number(1, type), op("sqrt", x))
        case "div" if estimates and isinstance(root := node.operands[1], ir.Op):
            return op("mul", x, op("rsqrt", *root.operands)) if root.name == "sqrt" else None
    return None


def _expand_cast(value: ir.Expr, type: Scalar, share: _Share) -> ir.Expr | None:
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


@functools.cache
def _division(name: str, type: Scalar, is_last: bool = False) -> ir.Function:
    """A helper for `div` or `rem` of integers, of which no processor divides vectors."""
    a, b, result = (ir.Var(each, type) for each in ("a", "b", "result"))
    body: list[ir.Stmt] = []

    def named(name: str, value: ir.Expr) -> ir.Var:
        body.append(builder.define(var := ir.Var(name, value.type), value, NOWHERE))
        return var

    if name == "rem":
        why = None
        value = op("sub", a, op("mul", ir.Call(_division("div", type), (a, b)), b))
    else:
        why = "With `a` half a unit further from 0, no quotient is near enough to a whole number\n"
        why += "for rounding to matter."
        dividend = named("dividend", cast(a, DOUBLE))
        moved = named("moved", op("add", dividend, op("copysign", _double(0.5), dividend)))
        value = cast(op("mul", moved, op("div", _double(1), cast(b, DOUBLE))), type)
        if type.bits == 64:
            is_exact = op("lt", op("fabs", dividend), _double(EXACT_IN_DOUBLE))
            longer = Unexpanded(name, (a, b), type) if is_last else ir.Call(_in_steps(type), (a, b))
            value = ir.Select(is_exact, value, longer, type)
    value = ir.Select(op("eq", b, 0), builder.zero(type), named("found", value), type)
    body.append(ir.Return((value,), span=NOWHERE))
    name = f"{name}_{'rest_' * is_last}{type}"
    return ir.Function(name, (a, b), (result,), tuple(body), NOWHERE, why, True, True)


@functools.cache
def _in_steps(type: Scalar) -> ir.Function:
    a, b, rough, result = (ir.Var(each, type) for each in ("a", "b", "rough", "result"))
    why = "A first quotient is a little too small, and leaves a rest that is hardly more than `b`."
    ratio = op("div", op("mul", cast(a, DOUBLE), _double(1 - 2**-50)), cast(b, DOUBLE))
    rest = ir.Call(_division("div", type, True), (op("sub", a, op("mul", rough, b)), b))
    first = builder.define(rough, cast(ratio, type), NOWHERE)
    body = first, ir.Return((op("add", rough, rest),), span=NOWHERE)
    return ir.Function(f"div_in_steps_{type}", (a, b), (result,), body, NOWHERE, why, True, True)


def _double(value: float) -> ir.Expr:
    return ir.Literal(float(value), DOUBLE)


def _as(value: ir.Expr, type: Scalar) -> ir.Expr:
    return ir.Op("bitcast", (value,), type)
