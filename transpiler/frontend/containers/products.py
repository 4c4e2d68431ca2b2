"""`itertools.product` and `np.ndindex`, which a `for` makes into nested loops."""

from __future__ import annotations

import itertools

import numpy as np

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Column, Iteration, Tuple, Value, View
from polykern.transpiler.frontend.operators import arithmetic, sequences
from polykern.transpiler.ir import nodes as ir


@lowers(itertools.product)
def _product(frame: Frame, /, *iterables: Value, repeat: Value | None = None) -> Value:
    count = numbers.constant_integer(repeat, "`repeat`") if repeat else 1
    if not 0 <= count * max(len(iterables), 1) <= limits.BLOCK_DEPTH:
        raise CompileError(
            f"product() takes from 0 to {limits.BLOCK_DEPTH} factors", hint="check `repeat`"
        )
    return Iteration("product", tuple(_factor(frame, each) for each in iterables) * count)


def _factor(frame: Frame, iterable: Value) -> Value:
    """Python reads all of each factor before the first round, which may then store to it."""
    iterable = sequences.as_iterable(iterable)
    if not _has_elements(iterable):
        return iterable
    if not sequences.has_constant_length(frame, iterable):
        raise CompileError(
            "product() copies its factors, and this array's length is not a constant",
            hint="take the product of its indices: product(range(len(a)), ...)",
        )
    return Tuple(tuple(sequences.all_items(frame, iterable, "product()")))


def _has_elements(iterable: Value) -> bool:
    if isinstance(iterable, Iteration):
        return any(map(_has_elements, iterable.items))
    return isinstance(iterable, View | Column) and len(iterable.shape) == 1


@lowers(np.ndindex)
def _ndindex(frame: Frame, /, *shape: Value) -> Value:
    if len(shape) == 1 and isinstance(shape[0], Tuple):
        shape = shape[0].items
    ranges = []
    for given in shape:
        extent = frame.reusable(numbers.as_integer(given, "np.ndindex()"), "extent")
        is_valid = arithmetic.compare(frame, ">=", extent, frame.weak(0))
        problem = "np.ndindex() takes no negative length"
        if is_valid.value is False:
            raise CompileError(problem, hint="clamp it: max(n, 0)")
        if frame.is_checked and is_valid.value is None:
            frame.emit(ir.Assert, is_valid.expr, problem)
        ranges.append(sequences.make_range(frame, [extent]))
    return Iteration("product", tuple(ranges))
