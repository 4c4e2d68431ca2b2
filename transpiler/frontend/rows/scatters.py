"""`np.add.at` and its like: an update in place, in which every repeat of an index counts."""

from __future__ import annotations

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Column,
    Number,
    Small,
    Static,
    Tuple,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.operators import sequences
from polykern.transpiler.frontend.rows import stores
from polykern.transpiler.frontend.small_arrays import forms, operands, updates
from polykern.transpiler.ir.types import Scalar

_SYMBOLS: dict[object, str] = {
    np.add: "+",
    np.subtract: "-",
    np.bitwise_or: "|",
    np.bitwise_and: "&",
    np.bitwise_xor: "^",
}


def at(ufunc: Static, frame: Frame, a: Value, indices: Value, b: Value, /) -> Value:
    user = f"np.{getattr(ufunc.value, '__name__', '')}.at()"
    if ufunc.value not in _SYMBOLS:
        raise CompileError(
            f"{user} cannot be called in a kernel",
            hint="use pk.atomic_max(a, i, v) or pk.atomic_min, or if no other work-item "
            "updates the element, assign it",
        )
    if not isinstance(a, View | Column | Small):
        raise CompileError(f"{user} changes an array, not {describe(a)}", hint="pass an array")
    for position, operand in _updates(frame, len(a.shape), indices, b, user):
        if not all(isinstance(k, Number) and k.type is not Scalar.BOOL for k in position):
            raise CompileError(
                f"{user} takes an integer, a tuple of integers or a 1-D array of integers",
                hint="loop over the indices, and write a[i, j] += v",
            )
        if isinstance(a, Small):
            place = updates.target(frame, a, position)
        else:
            place = stores.target(frame, a, position)
        place.update(_SYMBOLS[ufunc.value], place.read(), operand)
    frame.effects += 1
    return NONE


def _updates(
    frame: Frame, rank: int, indices: Value, b: Value, user: str
) -> list[tuple[tuple[Value, ...], Value]]:
    """Each position with its operand. All are read before any is written."""
    if isinstance(indices, Number) or type(indices) is Tuple:
        return [(indices.items if isinstance(indices, Tuple) else (indices,), b)]

    def kept(value: Value) -> Value:
        return frame.kept(forms.copied(operands.as_small(frame, value, user)), "value")

    positions = sequences.all_items(frame, kept(indices), user)
    b = frame.kept(b, "value") if isinstance(b, Number) else kept(b)
    if not (isinstance(b, Small) and len(b.shape) == rank):
        return [((k,), b) for k in positions]
    if b.shape[0] not in (1, len(positions)):
        raise CompileError(
            f"{user} has {len(positions)} indices and {b.shape[0]} values",
            hint="pass one value, or one for each index",
        )
    values = sequences.all_items(frame, b, user)
    return [((k,), values[j % len(values)]) for j, k in enumerate(positions)]
