"""Using a value that on some paths is None, or is the number that a sum of arrays starts from.

Only what is here takes a `Maybe` apart. Anything else moves it whole, or refuses it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.core import primitives
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Column,
    Lazy,
    Maybe,
    Number,
    Small,
    Value,
    View,
    arrays_in,
    computed_now,
)
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir

Operation = Callable[..., Value]


def required(frame: Frame, value: Value) -> Value:
    """For a use that in Python raises on None or a number, as a checked launch then does."""
    if not isinstance(value, Maybe):
        return value
    if frame.is_checked:
        problem = (
            "this needs an array, but the value is still a number: start it from np.zeros(n)"
            if value.or_number
            else "this uses a value that is None: test it with `is None` first"
        )
        frame.emit(ir.Assert, value.has_value.expr, problem)
    return value.held


def stored(frame: Frame, value: Value) -> Value:
    """For what is assigned to elements, which broadcasts a number."""
    return value.held if isinstance(value, Maybe) and value.or_number else required(frame, value)


def each_case(frame: Frame, operation: Operation, *operands: Value) -> Value:
    """Chooses at run time between the operation's results, if it takes both cases."""
    maybe = next((each for each in operands if isinstance(each, Maybe)), None)
    if maybe is None:
        return operation(*operands)
    call, reads, flag = frame.call, {**frame.reads}, maybe.has_value.expr

    def given(case: Callable[[Maybe], Value]) -> Value:
        """Operands with one flag have one case, as in `np.dot(f, f)`."""
        frame.call, frame.reads = call, frame.reads | reads
        cases = (
            case(v) if isinstance(v, Maybe) and v.has_value.expr == flag else v for v in operands
        )
        return each_case(frame, operation, *cases)

    try:
        with frame.nested():
            given(_other_case)
    except CompileError:
        required(frame, maybe)
        return given(_held)
    return choose(frame, maybe.has_value, lambda: given(_held), lambda: given(_other_case))


def _held(maybe: Maybe) -> Value:
    return maybe.held


def _other_case(maybe: Maybe) -> Value:
    held = maybe.held
    return forms.elements(held)[0] if maybe.or_number and isinstance(held, Small) else NONE


def elementwise(frame: Frame, operation: Operation, *operands: Value) -> Value:
    """An operator that broadcasts needs no choice: a number is already in all the elements."""
    sums = [each for each in operands if isinstance(each, Maybe) and each.or_number]
    others = [each for each in operands if each not in sums]
    if not sums or not all(isinstance(each, Number | Array) for each in others):
        return each_case(frame, operation, *operands)
    result = operation(*(each.held if isinstance(each, Maybe) else each for each in operands))
    result = computed_now(result, "an array that may be a number")
    arrays = [each for each in others if isinstance(each, Array)]
    if any(_shape(frame, each) != _shape(frame, result) for each in arrays or sums):
        return each_case(frame, operation, *operands)
    either = functools.partial(primitives.both, "logical_or")
    is_array = functools.reduce(either, (each.has_value for each in sums))
    return result if arrays else Maybe((is_array, result), or_number=True)


def _shape(frame: Frame, value: Value) -> tuple[int, ...]:
    if isinstance(value, Maybe):
        return _shape(frame, value.held)
    if isinstance(value, View | Column | Lazy):
        return lengths.constant(frame, "an array that meets a small one", *value.shape)
    return value.shape if isinstance(value, Small) else ()


def note_update(frame: Frame, old: Maybe) -> None:
    """For `+=` and its like. They change an array but not a number, so whatever else may hold
    the old value cannot be read afterwards."""
    for small in arrays_in(old):
        holders.change(frame, replace(small, place=None))
