"""Shuffles and ballots, which pass values among the lanes of a subgroup."""

from __future__ import annotations

from collections.abc import Callable

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Column,
    Lazy,
    Number,
    Record,
    Small,
    Tuple,
    Value,
    View,
    describe,
    is_known,
)
from polykern.transpiler.frontend.operators import arithmetic
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH


def require_data(value: Value, user: str) -> None:
    if isinstance(value, Tuple):
        for item in value.items:
            require_data(item, user)
    elif not isinstance(value, Number | Record):
        raise CompileError(
            f"{user} takes numbers, tuples, structs and small arrays, not {describe(value)}",
            hint="pass one element, or its index",
        )


def has_arrays(value: Value) -> bool:
    if isinstance(value, Tuple):
        return any(map(has_arrays, value.items))
    return isinstance(value, Small | Lazy) or (
        isinstance(value, View | Column) and isinstance(value.element, Scalar)
    )


def by_elements(frame: Frame, v: Value, move: Callable[[Value], Value]) -> Value:
    """`move` gets a tuple in place of each array."""
    from polykern.transpiler.frontend.small_arrays import flat

    layout = flat.layout_of(frame, v)
    return flat.restored(frame, move(flat.flattened(frame, v, layout)), layout)


def _exchange(
    frame: Frame, kind: ir.ExchangeKind, operands: tuple[ir.Expr, ...], result: ir.Var
) -> None:
    frame.program.group_size()
    frame.block.append(ir.Exchange(kind, operands, result, span=frame.call.span))
    frame.effects += 1


def _as_lane(frame: Frame, value: Value, user: str) -> Number:
    """An `int32`. One that is wider is clamped, or it could wrap onto a lane that exists."""
    lane = numbers.counted(numbers.as_integer(value, user), frame.widths)
    if lane.type is Scalar.INT and lane.value is None:
        lane = numbers.fitted(lane, Scalar.INT32)
    elif lane.value is not None or not all(map(Scalar.INT32.holds, lane.type.bounds)):
        _, widest = ANY_SUBGROUP_WIDTH
        if lane.type.is_signed:
            lane = arithmetic.extreme(frame, "max", lane, frame.weak(-widest))
        lane = arithmetic.extreme(frame, "min", lane, frame.weak(widest))
    return numbers.convert(lane, Scalar.INT32)


def _shuffle(frame: Frame, kind: ir.ExchangeKind, v: Value, source: Value) -> Value:
    if has_arrays(v):
        return by_elements(frame, v, lambda items: _shuffle(frame, kind, items, source))
    user = f"pk.{kind}()"
    frame.program.group_size()
    require_data(v, user)
    lane = _as_lane(frame, source, user)
    if not isinstance(v, Number) or v.type.is_complex:
        v, lane = frame.reusable(v, "value"), frame.reusable(lane, "source")

    def moved(leaf: Number) -> Number:
        if is_known(leaf):
            return leaf
        result = ir.Var("shuffled", leaf.type, generated=True)
        _exchange(frame, kind, (leaf.expr, lane.expr), result)
        return numbers.runtime(result, leaf.strength)

    return struct_values.map_scalars(v, moved)


lowers(language.shuffle)(lambda frame, v, lane: _shuffle(frame, "shuffle", v, lane))
lowers(language.shuffle_up)(lambda frame, v, delta: _shuffle(frame, "shuffle_up", v, delta))
lowers(language.shuffle_down)(lambda frame, v, delta: _shuffle(frame, "shuffle_down", v, delta))
lowers(language.shuffle_xor)(lambda frame, v, mask: _shuffle(frame, "shuffle_xor", v, mask))


@lowers(language.ballot)
def _ballot(frame: Frame, p: Value) -> Value:
    votes = ir.Var("votes", Scalar.UINT64, generated=True)
    truth = primitives.truth(numbers.as_number(p, "pk.ballot()"))
    _exchange(frame, "ballot", (truth.expr,), votes)
    return numbers.runtime(votes)
