"""Broadcasting, also of lengths that are known only as the kernel runs.

Such a length nearly always equals the one that it meets, but it may be 1. So each choice between
the two is marked as usual, and the analysis of integers leaves it to a rarer specialisation.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import MismatchError, Number, Position
from polykern.transpiler.frontend.operators import arithmetic
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import operands
from polykern.transpiler.frontend.small_arrays.operands import Extents, Operand
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.ir import nodes as ir


def together(frame: Frame, given: Sequence[Operand]) -> tuple[Extents, list[Operand]]:
    """The shape of their result, and operands that `broadcast_at` can read anywhere in it."""
    shapes = [operands.shape_of(each) for each in given]
    rank, listed = max(map(len, shapes)), " and ".join(map(operands.shown, filter(None, shapes)))
    padded = ((index(1),) * (rank - len(shape)) + shape for shape in shapes)
    columns = zip(*padded, strict=True)
    extents = tuple(functools.reduce(functools.partial(_longer, frame), each) for each in columns)
    problem = f"the shapes {listed} cannot be broadcast"
    return extents, [_stretched(frame, each, extents, problem) for each in given]


def into(frame: Frame, source: Operand, extents: Extents) -> tuple[Extents, Operand]:
    """Likewise for what is assigned to an array of this shape, which never stretches. The source's
    constant lengths take the place of those that they must equal."""
    given = operands.shape_of(source)
    problem = f"an array of shape {operands.shown(given)} cannot be assigned to " + (
        f"one of shape {operands.shown(extents)}" if extents else "one element"
    )
    if (extra := len(given) - len(extents)) > 0:  # NumPy drops leading axes of length 1
        if not extents:
            raise MismatchError(problem, hint="check the shapes")
        for length in given[:extra]:
            operands.same_length(frame, [length, index(1)], problem)

        def element(items: Sequence[Operand], position: Position) -> Number:
            return operands.at(frame, items[0], (index(0),) * extra + position)

        held = operands.reusable(frame, source)
        source, given = operands.tabulated(frame, given[extra:], [held], element), given[extra:]
    padded = (index(1),) * (len(extents) - len(given)) + given
    extents = tuple(
        extent if own.value in (None, 1) else operands.same_length(frame, [extent, own], problem)
        for own, extent in zip(padded, extents, strict=True)
    )
    return extents, _stretched(frame, source, extents, problem)


def _longer(frame: Frame, a: Number, b: Number) -> Number:
    if a.value == 1 or (a.value is None and b.value not in (None, 1)):
        return b
    if a.value is not None or b.value == 1 or a.expr == b.expr:
        return a
    either = select(frame, _equal(frame, a, index(1)), b, a)
    return frame.computed(_usually(_equal(frame, a, b), a, either), "length")


def _stretched(frame: Frame, operand: Operand, extents: Extents, problem: str) -> Operand:
    shape = list(operands.shape_of(operand))
    is_full: dict[int, Number] = {}
    for axis, extent in enumerate(extents[len(extents) - len(shape) :]):
        own = shape[axis]
        if own.value not in (None, 1):
            operands.same_length(frame, [own, extent], problem)
        elif own.value is None and own.expr != extent.expr:
            if extent.value is not None:
                lengths.fix_if_possible(frame, own)
            is_full[axis], shape[axis] = _equal(frame, own, extent), extent
            fits = _usually(is_full[axis], numbers.boolean(True), _equal(frame, own, index(1)))
            lengths.require(frame, fits, problem, own, extent)
    if not is_full:
        return operand
    lengths.prefer_constant(frame, *operands.shape_of(operand))

    def element(items: Sequence[Operand], position: Position) -> Number:
        source, *tests = items
        moved = list(position)
        for axis, test in zip(is_full, tests, strict=True):
            assert isinstance(test, Number)
            moved[axis] = _usually(test, moved[axis], index(0))
        return operands.at(frame, source, tuple(moved))

    held = [operands.reusable(frame, operand), *is_full.values()]
    return operands.tabulated(frame, tuple(shape), held, element)


def _equal(frame: Frame, a: Number, b: Number) -> Number:
    return arithmetic.compare(frame, "==", a, b)


def _usually(condition: Number, usual: Number, otherwise: Number) -> Number:
    sides = usual.expr, otherwise.spell(usual.type)
    test = condition.expr
    test = replace(test) if isinstance(test, ir.Op) else test  # the analysis goes by identity
    return numbers.runtime(ir.Select(test, *sides, usual.type, True), usual.strength)
