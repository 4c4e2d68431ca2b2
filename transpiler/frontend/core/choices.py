"""Choosing between values at run time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.frontend.aliasing import holders, zero_d
from polykern.transpiler.frontend.core import kinds, numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Leaf,
    Number,
    Value,
    arrays_in,
    computed_now,
    map_arrays,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Scalar


def select(frame: Frame, condition: Number, if_true: Number, if_false: Number) -> Number:
    """Weak operands stay open to the type that the result meets."""
    common = numbers.promote(frame.widths, if_true, if_false)
    if condition.value is not None:
        chosen = if_true if condition.value else if_false
        return chosen if common.weak else numbers.convert(chosen, common.type, common.strength)
    test = condition.expr
    if_true, if_false = (numbers.fitted(side, common.type) for side in (if_true, if_false))

    def spell(to: Scalar) -> ir.Expr:
        alike = (to.is_float, to.is_complex) == (common.type.is_float, common.type.is_complex)
        direct = common.weak and alike and to is not Scalar.BOOL
        scalar = to if direct else common.type
        return numbers.cast(
            ir.Select(test, if_true.spell(scalar), if_false.spell(scalar), scalar), to
        )

    if common.weak:
        either = replace(common, spell=spell, shifted=if_true.shifted or if_false.shifted)
        return numbers.flagged_like(either, if_true, if_false)
    return numbers.runtime(spell(common.type), common.strength)


def choose(
    frame: Frame, condition: Number, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    """Evaluates only the side that the condition picks."""
    if condition.value is not None:
        return if_true() if condition.value else if_false()
    with frame.nested() as then:
        a = computed_now(if_true(), "a choice between arrays")
    with frame.nested() as otherwise:
        b = computed_now(if_false(), "a choice between arrays")
    kind = kinds.join(a, b, frame.widths)
    a, b = _conformed(frame, then, a, kind), _conformed(frame, otherwise, b, kind)
    chosen = _chosen(frame, condition, kind, (then, a), (otherwise, b))
    chosen = zero_d.sharing(chosen, zero_d.shares_of(a) | zero_d.shares_of(b))
    shares = (x.shares | y.shares for x, y in zip(arrays_in(a), arrays_in(b), strict=True))
    return map_arrays(chosen, lambda small: replace(small, shares=next(shares)))


def _conformed(frame: Frame, block: list[ir.Stmt], value: Value, kind: Value) -> Value:
    with frame.nested() as copying:
        value = holders.conformed(frame, value, kind)
    block += copying
    return value


def _chosen(
    frame: Frame, condition: Number, kind: Value, *paths: tuple[list[ir.Stmt], Value]
) -> Value:
    (then, a), (otherwise, b) = paths
    if frame.is_fused:
        typing_rules.check_alike(frame, (a, b))
    if then or otherwise:
        result, variables = kinds.instantiate(kind, "chosen")
        for block, value in paths:
            for var, expr in zip(variables, kinds.flatten(value, kind, frame.widths), strict=True):
                block.append(ir.Assign(var, expr, span=frame.span))
        frame.emit(ir.If, condition.expr, tuple(then), tuple(otherwise))
        return result

    sides = [[part for part, _ in kinds.pairs(value, kind, frame.widths)] for value in (a, b)]
    if len(sides[0]) > 1:
        condition = frame.reusable(condition, "condition")
    remaining = zip(*sides, strict=True)

    def fill(leaf: Leaf, _: str) -> Value:
        x, y = next(remaining)
        if isinstance(x, Number) and isinstance(y, Number):
            return select(frame, condition, x, y)
        assert not isinstance(leaf.type, Buffer)
        both = kinds.spelled_as(x, leaf), kinds.spelled_as(y, leaf)
        return kinds.holding(ir.Select(condition.expr, *both, leaf.type), leaf)

    return kinds.refill(kind, fill)


def short_circuit(frame: Frame, operator: str, left: Number, right: Callable[[], Number]) -> Number:
    """`and` or `or` of two bools."""
    undecided = operator == "and"
    if left.value is not None:
        return right() if bool(left.value) == undecided else left
    with frame.nested() as block:
        second = right()
    if not block:
        return primitives.both(f"logical_{operator}", left, second)
    var = ir.Var("condition", Scalar.BOOL, generated=True)
    result = numbers.runtime(var)
    frame.emit(ir.Assign, var, left.expr)
    block.append(ir.Assign(var, second.expr, span=frame.span))
    frame.emit(ir.If, var if undecided else primitives.negation(result).expr, tuple(block))
    return result
