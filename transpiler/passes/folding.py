"""Folds the constants that earlier steps have left, and propagates those that variables hold."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from polykern.transpiler.conditions import Given, between
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_functions, substitute, substitute_all
from polykern.transpiler.ir.types import Buffer, Scalar

_OTHER_SIGN = {"add": "sub", "sub": "add"}


def fold_constants(kernel: ir.Kernel) -> ir.Kernel:
    """Tidies what unrolled loops and tables leave, such as `i - 0`, `j - -1` and `n + 1 - 2`."""
    return map_functions(kernel, lambda f: replace(f, body=traversal.rewrite_block(f.body, _tidy)))


def fix_short_lengths(kernel: ir.Kernel) -> ir.Kernel:
    """Puts each of them in place of its parameter, and makes it a condition."""
    if not (lengths := dict(kernel.short_lengths)):
        return kernel
    function = kernel.function
    assigned = set(traversal.writes(function.body))
    values: dict[ir.Var, ir.Expr] = {
        var: builder.number(lengths[axis], builder.scalar(var))
        for var, bound in zip(function.parameters, kernel.bindings, strict=True)
        if bound.part == "shape" and var not in assigned
        if (axis := Given("shape", bound.reference, bound.axis)) in lengths
    }
    fixed = (each for axis, n in lengths.items() for each in between(axis, n, n))
    return replace(
        kernel,
        function=replace(function, body=substitute_all(function.body, values)),
        conditions=(*kernel.conditions, *fixed),
    )


def propagate_constants(block: ir.Block, named: Container[ir.Var]) -> ir.Block:
    """Writes out the integer of each `const` variable that has one, unless it is to stay `named`.
    It takes a block with declarations, and leaves dead code."""
    values: dict[ir.Var, ir.Expr] = {}
    for statement in traversal.statements(block):
        match statement:
            case ir.Assign(var, value, "const") if var not in named:
                if (known := integer_value(substitute(value, values))) is not None:
                    values[var] = builder.number(known, builder.scalar(var))
    return substitute_all(block, values) if values else block


def through_view(expression: ir.Expr) -> ir.Expr:
    """`(&a[i])[k]` is `a[i + k]`, whose steps from lane to lane can be seen."""
    match expression:
        case ir.Element(ir.Address(ir.Element(array, (start,)) as first), (offset,)) if (
            first.type == expression.type
        ):
            type = max(builder.scalar(start), builder.scalar(offset), key=lambda each: each.bits)
            index = builder.op("add", builder.cast(start, type), builder.cast(offset, type))
            return ir.Element(array, (index,))
        case ir.Element(
            ir.Address(
                ir.Element(ir.Var(type=Buffer(shape=shape)), (*row, ir.Literal(at))) as first
            ),
            (ir.Literal(step) as last,),
        ) if (
            first.type == expression.type and 0 <= at + step < shape[-1]
        ):
            return replace(first, indices=(*row, builder.number(int(at + step), last.type)))
    return expression


def _tidy(expression: ir.Expr) -> ir.Expr:
    match expression := fold(expression, _anonymous_value):
        case ir.Op("add" | "sub" as name, (left, right), type) if term := _negated(right):
            return _tidy(ir.Op(_OTHER_SIGN[name], (left, term), type))
        case ir.Op("add" | "sub", (ir.Op("add" | "sub", (start, _)) as inner, _), type):
            first, second = _step(inner), _step(expression)
            if first and second and type.holds(step := abs(first + second)):
                name = "add" if first + second > 0 else "sub"
                return fold(ir.Op(name, (start, ir.Literal(step, type)), type))
        case ir.Op("div" | "rem", (left, right), type) if type.is_integer:
            if _anonymous_value(left) == 0 and integer_value(right) != 0:
                return left
        case ir.Cast(ir.Cast(operand) as inner, type) if _is_needless(inner, type):
            return builder.cast(operand, type)
    return through_view(expression)


def _step(op: ir.Op) -> int:
    """What a sum or a difference of integers adds, if that is a plain number; otherwise 0."""
    value = int(_anonymous_value(op.operands[1]) or 0) if op.type.is_integer else 0
    return value if op.name == "add" else -value


def _is_needless(cast: ir.Cast, then: Scalar) -> bool:
    """Whether it makes no difference to a cast that follows it."""
    source, middle = builder.scalar(cast.operand), cast.type
    if not (source.is_integer and middle.is_integer and then.is_integer):
        return False
    return all(map(middle.holds, source.bounds)) or then.bits <= middle.bits


def _anonymous_value(expression: ir.Expr) -> float | None:
    """A number that came from named constants stays, with the comment that names them."""
    if isinstance(expression, ir.Literal) and not expression.origin:
        return expression.value
    return None


def _negated(term: ir.Expr) -> ir.Expr | None:
    """`-term`, if `term` starts with a minus sign that can go."""
    match term:
        case ir.Literal(value, type, None) if value < 0:
            if type.is_float or -value <= np.iinfo(type.dtype).max:
                return replace(term, value=-value)
        # An integer product may fit its type with one sign only.
        case ir.Op("mul", (ir.Literal() as factor, other), type) if type.is_float:
            if positive := _negated(factor):
                return _tidy(replace(term, operands=(positive, other)))
    return None
