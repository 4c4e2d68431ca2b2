"""The `op` of a reduction or a scan: the type that it works in, and what it is known to be."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.exchanges import require_data
from polykern.transpiler.frontend.core import calls, kinds, numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Closure,
    Leaf,
    Method,
    Number,
    Static,
    Tuple,
    Value,
    describe,
    has_maybe,
    leaves,
    map_leaves,
)
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

# By the IR's operation: the name in `ir.Collective`, and a function that does it.
_OPERATORS: dict[str, tuple[Any, Callable[..., Any]]] = {
    "add": ("add", operator.add),
    "mul": ("mul", operator.mul),
    "min": ("min", min),
    "max": ("max", max),
    "bit_and": ("and", operator.and_),
    "bit_or": ("or", operator.or_),
    "bit_xor": ("xor", operator.xor),
}
_EXTREMES = (min, max, np.minimum, np.maximum, np.fmin, np.fmax)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


class Combiner(NamedTuple):
    op: Value
    name: str  # for the functions that use it; empty for a lambda
    kind: Value  # of its operands and its result
    operator: Any = None  # as in `ir.Collective`
    commutes: bool = False  # but for which NaN, or which zero, it gives


def combiner(frame: Frame, op: Value, operands: list[Value], user: str) -> Combiner:
    if not (isinstance(op, Closure | Method) or (isinstance(op, Static) and callable(op.value))):
        raise CompileError(
            f"the `op` of {user} must be a function, not {describe(op)}",
            _written(frame).span,
            "pass it first, as in (operator.add, v), (max, v) or (lambda a, b: a * b, v)",
        )
    for each in operands:
        require_data(each, user)
    kind = _settled(frame, op, _joined(frame, operands, user), user)
    held = op.value if isinstance(op, Static) else None
    name = op.node.name if isinstance(op, Closure) else getattr(held, "__name__", "")
    name = "" if name in ("lambda", "<lambda>") else name.strip("_")
    if isinstance(kind, Number) and kind.type.kind in "iuf":
        operation = _operation(frame, op, kind, through_call=not name)
        if operation in _OPERATORS:
            name, function = _OPERATORS[operation]
            return Combiner(Static(function), name, kind, name, commutes=True)
    extreme = isinstance(kind, Number) and kind.type.is_float and _is_one_of(op, _EXTREMES)
    return Combiner(op, name, kind, commutes=extreme)


def apply(frame: Frame, op: Value, a: Value, b: Value) -> Value:
    """Calls `op` as if from where the user wrote it, which names a lambda and places an error."""
    call, written = frame.call, _written(frame)
    name = written.name if isinstance(written, syntax.Name | syntax.Attribute) else "op"
    frame.call = syntax.Call(syntax.Name(name, span=written.span), (), (), span=written.span)
    try:
        return calls.call(frame, op, [a, b], {})
    except CompileError as error:
        error.span = error.span or written.span
        raise
    finally:
        frame.call = call


def held_as(value: Value, kind: Value) -> Value:
    """A run-time value of the kind's own types, with nothing weak in it."""
    if isinstance(kind, Tuple):
        value = struct_values.as_tuple(value)
        assert isinstance(value, Tuple)
        return Tuple(tuple(map(held_as, value.items, kind.items)), fields=kind.fields)
    return struct_values.load(
        struct_values.spell(value, struct_values.type_of(kind, "a collective"))
    )


def as_strong_as(value: Value, kind: Value) -> Value:
    """Weak operands give a weak result."""
    parts = iter(leaves(value))

    def restored(like: Leaf) -> Value:
        part = next(parts)
        if isinstance(part, Number) and like.type is Scalar.INT:
            return kinds.holding(part.spell(Scalar.INT), like)
        same = isinstance(part, Number) and isinstance(like, Number) and part.type is like.type
        return kinds.holding(part.expr, like) if same else part

    return map_leaves(kind, restored)


def _is_one_of(op: Value, functions: tuple[object, ...]) -> bool:
    return isinstance(op, Static) and any(op.value is each for each in functions)


def _written(frame: Frame) -> syntax.Node:
    call = frame.call
    assert isinstance(call, syntax.Call)
    return next(iter(call.arguments), None) or dict(call.keywords).get("op", call)


def _joined(frame: Frame, operands: list[Value], user: str) -> Value:
    v, *init = map(kinds.runtime_kind, operands)
    try:
        return kinds.join(v, init[0], frame.widths) if init else v
    except CompileError as error:
        raise CompileError(
            f"`v` and `init` of {user} need one type, but {error.message}",
            hint="give `init` the structure of `v`",
        ) from None


def _settled(frame: Frame, op: Value, kind: Value, user: str) -> Value:
    """The least kind that also holds what `op` makes of two such values."""
    for _ in range(limits.TYPING_PASSES):
        with frame.nested():
            result = apply(frame, op, kind, kind)
        wider = None
        with contextlib.suppress(CompileError):
            wider = kinds.join(kind, kinds.runtime_kind(result), frame.widths)
        if wider is None or has_maybe(wider):
            raise CompileError(
                f"the `op` of {user} is given {describe(kind)}, but returns {describe(result)}",
                _written(frame).span,
                "return a value like each argument; combine tuples item by item, as in "
                "lambda a, b: (a[0] + b[0], a[1] + b[1])",
            )
        if kinds.signature(wider) == kinds.signature(kind):
            break
        kind = wider
    return kind


def _operation(frame: Frame, op: Value, kind: Number, *, through_call: bool) -> str | None:
    """The one operation that `op` is, or that a lambda's whole body is."""
    operands: tuple[ir.Expr, ...] = ir.Var("a", kind.type), ir.Var("b", kind.type)
    with frame.nested() as effects:
        result = apply(frame, op, *map(numbers.runtime, operands))
    if effects or not isinstance(result, Number):
        return None
    expr = result.expr
    if through_call and isinstance(expr, ir.Call) and expr.arguments == operands:
        match expr.function:
            case ir.Function(parameters=parameters, body=[ir.Return([returned])]):
                expr, operands = returned, parameters
    plain = isinstance(expr, ir.Op) and expr.operands in (operands, operands[::-1])
    return expr.name if plain and isinstance(expr, ir.Op) else None


def operand(op: Value, value: Value) -> Value:
    """NumPy's logical functions give bools, even of one value."""
    logical = _is_one_of(op, _LOGICAL)
    return numbers.convert(value, Scalar.BOOL) if logical and isinstance(value, Number) else value
