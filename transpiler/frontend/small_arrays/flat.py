"""Arrays as tuples of their elements, which is how shuffles and collectives move them."""

from __future__ import annotations

import math
from dataclasses import replace

from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Array,
    MismatchError,
    Number,
    Small,
    Tuple,
    Value,
    describe,
)
from polykern.transpiler.frontend.small_arrays import forms, operands

_USER = "an array that passes between work-items"


def layout_of(frame: Frame, value: Value) -> Value:
    """Its tuples and shapes, with nothing in them. An empty first axis marks each array."""
    if isinstance(value, Tuple):
        return replace(value, items=tuple(layout_of(frame, item) for item in value.items))
    if not isinstance(value, Array):
        return Tuple(())
    with frame.nested():
        shape = operands.as_small(frame, value, _USER).shape
    return forms.of_elements(frame.widths, (0, *shape), [])


def flattened(frame: Frame, value: Value, layout: Value) -> Value:
    """A number may stand for a whole array, as the start of a scan does."""
    match layout, value:
        case Small(shape=(_, *shape)), Number():
            return Tuple((frame.reusable(value, "value"),) * math.prod(shape))
        case Small(shape=(_, *shape)), _:
            small = operands.as_small(frame, value, _USER)
            if list(small.shape) != shape:
                raise MismatchError(
                    f"{_USER} has the shape {tuple(shape)}, and cannot meet {describe(small)}",
                    hint="give `init`, and the result of `op`, the shape of `v`",
                )
            return Tuple(tuple(operands.elements(frame, small)))
        case Tuple(layouts), Tuple(items) if len(layouts) == len(items):
            pairs = zip(items, layouts, strict=True)
            return replace(value, items=tuple(flattened(frame, *pair) for pair in pairs))
    return value


def restored(frame: Frame, value: Value, layout: Value) -> Value:
    match layout, value:
        case Small(shape=(_, *shape)), Tuple(items):
            elements = [numbers.as_number(item, _USER) for item in items]
            return operands.result(forms.of_elements(frame.widths, tuple(shape), elements))
        case Tuple(layouts), Tuple(items) if layouts:
            pairs = zip(items, layouts, strict=True)
            return replace(value, items=tuple(restored(frame, *pair) for pair in pairs))
    return value
