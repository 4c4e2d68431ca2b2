"""Lowers Python's `//`, `%` and shifts to the plainest form that their operands allow. The same
proofs give loops their directions, and spare slices the case of a negative bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.analysis.integers import Integers, form
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar

# Compiles the prelude function of this name for these operand types.
Prelude = Callable[[str, tuple[Scalar, ...]], ir.Function]


def plainest(old: ir.Op, new: ir.Op, integers: Integers, prelude: Prelude) -> ir.Expr:
    """`new` is what has been made of `old`, which the analysis knows."""
    # A count that suits a Python int's 64 bits may not suit the width that it now has.
    shifts = {"shl": "shift_left", "shr": "shift_right"} if old.type is Scalar.INT else {}
    name = shifts.get(old.name, old.name)
    if not (plain := OPERATIONS[name].plain):
        return new
    if plain in ("shl", "shr"):
        most = new.type.bits - 1
        is_plain = integers.holds(old, lambda v: [n := form(v.operands[1]), -n + most])
    else:
        if on_bits := _on_bits(new):
            is_plain = integers.holds(old, lambda v: [form(v.operands[0])], may_assume=False)
            return replace(new, name=plain) if is_plain else on_bits
        divisor = integers.proofs(old, lambda v: [form(v.operands[1])])
        is_plain = (
            divisor is not None
            and integers.holds_for_any_arguments(old, lambda v: [form(v.operands[0])])
            and integers.rely_on(divisor)
        )
    if is_plain:
        return replace(new, name=plain)
    match new:
        case ir.Op("floor_div", (dividend, ir.Constant(size_name, size)), type):
            if _on_bits(replace(new, operands=(dividend, size))):
                count = ir.Literal(int(size.value).bit_length() - 1, type, f"log2({size_name})")
                return ir.Op("shr", (dividend, count), type)
    return call(name, new, prelude)


def call(name: str, op: ir.Op, prelude: Prelude) -> ir.Call:
    return ir.Call(prelude(name, tuple(map(builder.scalar, op.operands))), op.operands)


def must_wrap(op: ir.Expr, integers: Integers, decided: dict[int, bool]) -> bool:
    """A GPU's compiler takes it that signed arithmetic does not overflow. A product may, as in a
    hash, and so may a sum with it, or of two numbers that have no bound. A count, which never gets
    that far, stays plain. `decided` has the earlier answers, by id."""
    if not (isinstance(op, ir.Op) and op.name in ("add", "sub", "mul") and integers.may_wrap(op)):
        return False
    if id(op) not in decided:
        decided[id(op)] = (
            op.name == "mul"
            or integers.has_only_huge_operands(op)
            or any(must_wrap(operand, integers, decided) for operand in op.operands)
        )
    return decided[id(op)]


def direction(loop: ir.For, integers: Integers) -> int:
    def goes(sign: int) -> bool:
        return integers.holds_for_any_arguments(loop, lambda v: [form(v.operands[2]) * sign - 1])

    return loop.direction or (1 if goes(1) else -1 if goes(-1) else 0)


def slice_bound(assign: ir.Assign, integers: Integers) -> ir.Expr | None:
    """The `else` of a temporary that is `... if bound < 0 else ...`, if that is always taken."""
    match assign.value:
        case ir.Select(ir.Op("lt", (bound, ir.Literal(0))) as test, _, otherwise):
            is_ours = assign.var.generated and bound.type is Scalar.INT
            if is_ours and integers.holds_for_any_arguments(
                test, lambda visit: [form(visit.operands[0])]
            ):
                return otherwise
    return None


def _on_bits(op: ir.Op) -> ir.Expr | None:
    """A shift or a mask, which round down whatever the dividend's sign, if the divisor is a
    power of two."""
    dividend, divisor = op.operands
    literal = divisor.value if isinstance(divisor, ir.Constant) else divisor
    if not isinstance(literal, ir.Literal):
        return None
    size = int(literal.value)
    if size <= 0 or size.bit_count() != 1:
        return None
    mask: ir.Expr
    if op.name == "floor_div":
        if isinstance(divisor, ir.Constant):  # a shift would lose its name
            return None
        return ir.Op("shr", (dividend, ir.Literal(size.bit_length() - 1, op.type)), op.type)
    if isinstance(divisor, ir.Constant):
        mask = ir.Op("sub", (divisor, ir.Literal(1, op.type)), op.type)
    else:
        mask = ir.Literal(size - 1, op.type)
    return ir.Op("bit_and", (dividend, mask), op.type)
