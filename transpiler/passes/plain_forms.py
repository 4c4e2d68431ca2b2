"""Lowers Python's `//`, `%` and shifts to the plainest form that the operands' ranges allow. The
same ranges give loops their directions, and spare slices the case of a negative bound."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.analysis.ranges import Ranges
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import is_shift_count
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Scalar

# Compiles the prelude function of this name for these operand types.
Prelude = Callable[[str, tuple[Scalar, ...]], ir.Function]


def apply_ranges(kernel: ir.Kernel, prelude: Prelude) -> ir.Kernel:
    if not any(map(_needs_ranges, traversal.functions(kernel.function))):
        return kernel
    ranges = Ranges(kernel)
    compiled = functools.cache(prelude)

    def expression(old: ir.Expr) -> ir.Expr:
        new = traversal.map_operands(old, expression)
        if isinstance(old, ir.Op) and isinstance(new, ir.Op) and (plain := _plain(old)):
            first, second = ranges.operands(old)
            if plain in ("shl", "shr"):
                if is_shift_count(second, old.type.bits):
                    return replace(new, name=plain)
            elif first.low >= 0 and second.low >= 0:
                return replace(new, name=plain)
            elif on_bits := _on_bits(new):
                return on_bits
            types = tuple(map(builder.scalar, new.operands))
            return ir.Call(compiled(old.name, types), new.operands)
        return new

    def statement(old: ir.Stmt) -> ir.Stmt:
        if (bound := _slice_bound(old)) and ranges.operands(bound[0])[0].low >= 0:
            old = traversal.map_operands(old, lambda _: bound[1])
        new = traversal.map_blocks(traversal.map_operands(old, expression), block)
        if isinstance(old, ir.For) and isinstance(new, ir.For) and old.direction == 0:
            _, _, step = ranges.operands(old)
            return replace(new, direction=(step.low > 0) - (step.high < 0))
        return new

    def block(old: ir.Block) -> ir.Block:
        return tuple(map(statement, old))

    return map_functions(kernel, lambda function: replace(function, body=block(function.body)))


def _plain(expression: ir.Expr) -> str | None:
    return OPERATIONS[expression.name].plain if isinstance(expression, ir.Op) else None


def _needs_ranges(function: ir.Function) -> bool:
    return any(
        (isinstance(statement, ir.For) and statement.direction == 0)
        or _slice_bound(statement)
        or any(map(_plain, traversal.expressions(statement)))
        for statement in traversal.statements(function.body)
    )


def _slice_bound(statement: ir.Stmt) -> tuple[ir.Op, ir.Expr] | None:
    """The test and the `else` of a temporary that is `... if bound < 0 else ...`."""
    match statement:
        case ir.Assign(var, ir.Select(ir.Op("lt", (_, ir.Literal(0))) as test, _, otherwise)):
            return (test, otherwise) if var.generated else None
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
