"""Operators and ufuncs on arrays. Each is the rule for numbers, broadcast."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number, Position, Small, Strength, Tuple, Value
from polykern.transpiler.frontend.fusion import bools
from polykern.transpiler.frontend.small_arrays import broadcasting, forms, operands
from polykern.transpiler.frontend.small_arrays.operands import Operand
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Scalar

OnNumbers = Callable[..., Value]

# For others, such as `//`, the passes do better where they see the operands.
_WHOLE_FOR_INTEGERS = ("add", "sub", "mul", "neg", "abs", "min", "max")
_PAIRS = (divmod, np.divmod, np.modf, np.frexp)


def on_numbers(frame: Frame, function: Any, *given: Number) -> Value:
    """One of NumPy's functions or Python's operators, as it treats the elements of arrays."""
    if bools.is_shift(function):
        common = numbers.promote(frame.widths, *given)
        if common.typed and common.type.is_integer:
            given = numbers.convert(given[0], common.type, common.strength), *given[1:]
    if all(number.type is Scalar.BOOL for number in given):
        function, _ = bools.adapted(function, [number.type.dtype for number in given])
    rule = rule_for(function)
    assert rule
    made = rule(frame, *given)
    if (
        isinstance(made, Number)
        and made.weak
        and made.value is None
        and any(n.typed for n in given)
    ):
        return numbers.held_in(made, made.type)  # a bool has counted as a weak 0 or 1
    return made


def of_two(frame: Frame, symbol: str, a: Number, b: Number) -> Number:
    return numbers.as_number(on_numbers(frame, SYMBOLS[symbol], a, b), f"`{symbol}`")


def apply(frame: Frame, function: Any, given: Sequence[Value], user: str) -> Value:
    rule = functools.partial(on_numbers, frame, function)
    if not any(function is each for each in _PAIRS):
        return mapped(frame, rule, given, user)

    def part(k: int, *items: Number) -> Value:
        pair = rule(*items)
        assert isinstance(pair, Tuple)
        return pair.items[k]

    given = [operands.reusable(frame, operands.as_operand(frame, each, user)) for each in given]
    return Tuple(tuple(mapped(frame, functools.partial(part, k), given, user) for k in range(2)))


def mapped(frame: Frame, rule: OnNumbers, given: Sequence[Value], user: str) -> Operand:
    """`rule` takes a number for each operand, and gives one."""
    arguments = [operands.as_operand(frame, each, user) for each in given]
    made = _mapped(frame, rule, arguments, user)
    if not (isinstance(made, Small) and any(map(_narrower, arguments))):
        return made
    narrow = (
        (
            numbers.placeholder(narrower, Strength.TYPED)
            if (narrower := _narrower(each))
            else _any_element(frame, each)
        )
        for each in arguments
    )
    with frame.nested():  # what the rule gives on the path that has the narrower type
        own = numbers.in_numpy(numbers.as_number(rule(*narrow), user).type)
    is_narrower = own.kind in "biu" and own is not numbers.in_numpy(made.type)
    return replace(made, narrower=own) if is_narrower else made


def _any_element(frame: Frame, operand: Operand) -> Number:
    return operand if isinstance(operand, Number) else operands.like(frame, operand)


def _narrower(operand: Operand) -> Scalar | None:
    return operand.narrower if isinstance(operand, Small) else None


def _mapped(frame: Frame, rule: OnNumbers, arguments: Sequence[Operand], user: str) -> Operand:
    extents, arguments = broadcasting.together(frame, arguments)
    if not extents:
        return numbers.as_number(rule(*arguments), user)
    shape = operands.constant_shape(extents)
    loops = bool(shape and vectors.is_large(shape) and operands.takes_loops(extents, *arguments))
    is_lazy = loops and not all(isinstance(each, Number | Small) for each in arguments)
    if shape and not is_lazy:
        is_ordered = all(map(operands.is_ordered, arguments))
        held = [
            v if isinstance(v, Number) else operands.as_small(frame, v, user) for v in arguments
        ]
        # Only of floats can the CPU's compiler make a loop again.
        is_whole = not loops or all(v.type.is_float for v in held if isinstance(v, Small))
        if is_whole and (whole := _as_one_vector(frame, rule, held, shape)):
            return replace(whole, is_ordered=is_ordered)
        arguments = [_to_read(frame, each, shape) for each in held]
        arguments = [
            replace(v, is_ordered=is_ordered) if isinstance(v, Small) else v for v in arguments
        ]
    else:
        arguments = [operands.reusable(frame, each) for each in arguments]
    if loops:
        arguments = [operands.for_loops(frame, each) for each in arguments]

    def element(items: Sequence[Operand], position: Position) -> Number:
        each = (operands.broadcast_at(frame, item, position) for item in items)
        return numbers.as_number(rule(*each), user)

    if is_lazy:  # so that it joins the loop that stores or reduces it
        return operands.lazy(frame, extents, arguments, element)
    return operands.tabulated(frame, extents, arguments, element, loops=loops)


def _to_read(frame: Frame, operand: Number | Small, shape: forms.Shape) -> Operand:
    if isinstance(operand, Small) and operand.shape == shape:
        return operands.indexable(frame, operand)
    return operands.reusable(frame, operand)


class _NotWholeError(Exception):
    pass


def _as_one_vector(
    frame: Frame, rule: OnNumbers, given: Sequence[Number | Small], shape: forms.Shape
) -> Small | None:
    """The rule's expression for any one element, with each operation made that of vectors."""
    arrays = [each for each in given if isinstance(each, Small)]
    if any(not small.parts or small.shape != shape[-len(small.shape) :] for small in arrays):
        return None
    if not any(_varies_with_a_type(each) for each in given):
        return None
    stand_ins: dict[ir.Expr, Small] = {}

    def stand_in(small: Small) -> Number:
        def spell(to: Scalar) -> ir.Expr:
            var = ir.Var("element", to)
            stand_ins[var] = small
            return var

        quotient = first.quotient if isinstance(first := small.parts[0], Number) else None
        return Number(small.type, small.strength, spell, quotient=quotient)

    with frame.nested() as emitted:
        made = rule(*(stand_in(each) if isinstance(each, Small) else each for each in given))
    if emitted or not (isinstance(made, Number) and made.typed and made.value is None):
        return None
    if made.quotient:  # each element must keep its integers, to be rounded exactly
        return None
    expr = made.expr
    variables = (part for part in traversal.expressions(expr) if isinstance(part, ir.Var))
    uses = Counter(stand_ins[var] for var in variables if var in stand_ins)
    if all(small.shape != shape for small in uses):
        return None
    with frame.nested() as emitted:
        kept = {
            s: frame.reusable(forms.copied(s), "value") if n > 1 else s for s, n in uses.items()
        }
    try:
        whole = _lifted(expr, {var: kept[s] for var, s in stand_ins.items() if s in kept})
    except _NotWholeError:
        return None
    frame.block += emitted
    return forms.of_vector(whole, made.strength)


def _varies_with_a_type(operand: Number | Small) -> bool:
    """Without such an operand, the elements may be constants or be fixed for a launch."""
    if isinstance(operand, Small):
        return forms.can_pack(operand) and not forms.is_constant(operand)
    return operand.typed and operand.type is not Scalar.INT and operand.value is None


def _lifted(expr: ir.Expr, arrays: dict[ir.Expr, Small]) -> ir.Expr:
    if not any(isinstance(part, ir.Var) and part in arrays for part in traversal.expressions(expr)):
        if expr.type is Scalar.INT:
            raise _NotWholeError
        return expr
    type = expr.type
    if not isinstance(type, Scalar) or type is Scalar.INT or type.kind not in "iuf":
        raise _NotWholeError
    match expr:
        case ir.Var():
            return forms.spelled(arrays[expr], type)
        case ir.Cast(operand):
            return vectors.cast(_lifted(operand, arrays), type)
        case ir.Op(name, parts) if type.is_float or name in _WHOLE_FOR_INTEGERS:
            return vectors.itemwise(name, *(_lifted(part, arrays) for part in parts))
        case ir.Call(function, parts) if type.is_float:
            return vectors.mapped(function, *(_lifted(part, arrays) for part in parts))
    raise _NotWholeError


SYMBOLS: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
UNARY: dict[str, Any] = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
