"""The two forms of a small array: its numbers, or one vector of the IR.

A variable holds a typed array as a vector, so that the text has one name for it. Python's numbers
stay apart: ints so that the analysis of integers sees them, and floats so that they stay weak.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.values import (
    Number,
    Packed,
    Small,
    Strength,
    Widths,
    is_known,
)
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar, Vector, vector_of

Shape = tuple[int, ...]


def like(small: Small) -> Number:
    """A placeholder for any of its elements."""
    return numbers.placeholder(small.type, small.strength)


def check_size(shape: Sequence[int]) -> None:
    if math.prod(shape) > limits.SMALL_ELEMENTS:
        raise CompileError(
            f"a small array has at most {limits.SMALL_ELEMENTS} elements, "
            f"and one of shape {tuple(shape)} has {math.prod(shape)}",
            hint="use pk.private(shape, dtype) or pk.shared(shape, dtype), or pass an array in",
        )


def as_element(number: Number) -> Number:
    """Python's ints become NumPy's, which yield to no narrower type, and its bools likewise."""
    if number.type is Scalar.BOOL:
        return replace(number, strength=Strength.TYPED)
    if number.type.is_integer and not number.typed:
        return numbers.held_in(number, number.type)
    return number


def _as(number: Number, common: Number) -> Number:
    if number.type is common.type and number.strength is common.strength:
        return number
    if common.weak and number.value is not None:
        value = complex(number.value) if common.type.is_complex else float(number.value.real)
        return numbers.constant(value, common.type, Strength.WEAK)
    return numbers.convert(number, common.type, common.strength)


def of_elements(
    widths: Widths, shape: Shape, given: Sequence[Number], empty: Number | None = None
) -> Small:
    """From numbers in row-major order, in their common type, or else in that of `empty`."""
    items = [as_element(number) for number in given]
    if not items:
        common = as_element(empty or numbers.weak(0.0, widths))
        return Small(shape, (), common.type, common.strength)
    kinds = {(n.type, n.strength): numbers.placeholder(n.type, n.strength) for n in items}
    common = numbers.promote(widths, *kinds.values())
    if common.type.kind in "fc" and all(_is_pythons(number) for number in items):
        common = replace(common, strength=Strength.WEAK)
    return Small(shape, tuple(_as(item, common) for item in items), common.type, common.strength)


def _is_pythons(number: Number) -> bool:
    return number.weak or (number.value is not None and number.type in (Scalar.INT, Scalar.BOOL))


def of_vector(expr: ir.Expr, strength: Strength = Strength.TYPED) -> Small:
    return Small(
        vectors.shape_of(expr), (Packed(expr, strength),), vectors.scalar_of(expr), strength
    )


def vector_in(small: Small) -> ir.Expr | None:
    """None if it is in the form of numbers."""
    return small.parts[0].expr if small.parts and isinstance(small.parts[0], Packed) else None


def elements(small: Small) -> list[Number]:
    """In row-major order. Each mentions the whole of a vector: see `Frame.reusable`."""
    if (vector := vector_in(small)) is None:
        return [part for part in small.parts if isinstance(part, Number)]
    return [numbers.runtime(expr, small.strength) for expr in vectors.elements(vector)]


def is_constant(small: Small) -> bool:
    return all(map(is_known, small.parts))


def spelled(small: Small, to: Scalar) -> ir.Expr:
    """As one vector of this type."""
    if small.spell:
        return small.spell(to)
    vector = vector_in(small)
    is_complex = to.is_complex or small.type.is_complex
    if vector is None or isinstance(vector, ir.Construct) or (is_complex and to is not small.type):
        return vectors.of_elements([number.spell(to) for number in elements(small)], small.shape)
    return vectors.cast(vector, to)


def can_pack(small: Small) -> bool:
    """Whether a variable holds it as a vector."""
    is_typed = small.type is not Scalar.INT and small.strength is not Strength.WEAK
    return is_typed and bool(small.shape and small.parts)


def packed(small: Small) -> Small:
    """In the form that a variable holds, unless it needs none."""
    if not can_pack(small) or vector_in(small) or is_constant(small):
        return small
    return replace(small, parts=(Packed(spelled(small, small.type), small.strength),))


def placeholder(shape: Shape, element: Number) -> Small:
    """The kind of any array of this shape with such elements."""
    element = numbers.placeholder(element.type, element.strength)
    small = Small(shape, (element,) * math.prod(shape), element.type, element.strength)
    if not can_pack(small):
        return small
    return of_vector(ir.Var("placeholder", vector_of(small.type, shape)), small.strength)


def in_form_of(small: Small, kind: Small) -> Small:
    """With a part for each of the kind's."""
    if (vector := vector_in(kind)) is None:
        return replace(small, parts=tuple(elements(small)))
    assert isinstance(vector.type, Vector)
    return of_vector(spelled(small, kind.type), kind.strength)


def converted(small: Small, element: Number) -> Small:
    """The same array, with elements that can hold more."""
    if vector_in(small) and can_pack(placeholder(small.shape, element)):
        parts = of_vector(spelled(small, element.type), element.strength).parts
    else:
        parts = tuple(numbers.convert(n, element.type, element.strength) for n in elements(small))
    return replace(small, parts=parts, type=element.type, strength=element.strength, spell=None)


def copied(small: Small) -> Small:
    """The same values, in an array that nothing else sees."""
    return replace(small, place=None, shares=frozenset())
