"""Calling the prelude."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import call_function, call_prelude
from polykern.transpiler.frontend.core.values import Number, Static, Strength, Value, map_leaves
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library.prelude import STAND_INS, floats

Routine = Callable[..., Any]


def compiled(frame: Frame, function: Routine, operands: Sequence[Number]) -> Number:
    """Calls a function at run time, on each operand in its own type."""
    typed = [numbers.runtime(operand.expr) for operand in operands]
    return numbers.as_number(call_function(frame, Static(function), typed, {}), function.__name__)


def call(frame: Frame, function: Routine, operands: Sequence[Number], common: Number) -> Value:
    """Calls or folds a function of real numbers in the type of `common`, a half in `float32`."""
    if not common.type.is_half:
        return call_prelude(frame, function, operands, common)
    wide = [primitives.widened(operand, common) for operand in operands]
    result = call_prelude(frame, function, wide, wide[0])
    return map_leaves(result, lambda leaf: primitives.narrowed(numbers.as_number(leaf, ""), common))


def number(frame: Frame, function: Routine, operands: Sequence[Number], common: Number) -> Number:
    return numbers.as_number(call(frame, function, operands, common), function.__name__)


def float_operation(frame: Frame, name: str, *operands: Number) -> Number:
    """An operation of the IR on floats, or the prelude's where the target or the type has none."""
    common = numbers.floating(frame.widths, *operands)
    if name == "nextafter" and common.type.is_half:
        return compiled(frame, floats.next_after, [_held(x, common) for x in operands])
    is_emulated = name in frame.program.profile.emulated and common.type.bits <= 32
    if not is_emulated or primitives.folds(name, operands):
        return primitives.operate(name, operands, common)
    singles = [numbers.convert(_held(x, common), Scalar.FLOAT32) for x in operands]
    result = compiled(frame, STAND_INS[name], singles)
    return numbers.convert(result, common.type, common.strength)


def _held(operand: Number, common: Number) -> Number:
    return numbers.convert(operand, common.type)


def on_complex(
    frame: Frame, function: Routine, fold: Routine, operands: Sequence[Number], common: Number
) -> Number:
    """Calls a function of complex numbers in the type of `common`. `fold` serves constants."""
    if any(operand.value is None for operand in operands):
        return as_strong_as(compiled(frame, function, [_held(x, common) for x in operands]), common)
    with np.errstate(all="ignore"):
        value = fold(*(primitives.fold_operand(operand, common) for operand in operands)).item()
    if isinstance(value, bool):
        return numbers.boolean(value)
    scalar = common.type if isinstance(value, complex) else common.type.real
    return numbers.constant(value, scalar, common.strength)


def as_strong_as(result: Number, common: Number) -> Number:
    """Weak operands give a weak result."""
    strength = Strength.TYPED if result.type is Scalar.BOOL else common.strength
    return numbers.runtime(result.expr, strength)
