"""A list of numbers as one vector, in a variable whose items are assigned at a run-time index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from polykern.transpiler import limits
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.values import (
    List,
    Number,
    Small,
    Strength,
    Tuple,
    Value,
    Widths,
    is_known,
)
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar, Vector

_MOST_CHOICES = 4  # more of Python's ints than this are quicker to index than to choose among


@dataclass(frozen=True, eq=False)
class Packing(List):
    """What such a variable holds. Its one item is a small array of the list's numbers."""


def packed(widths: Widths, name: str, value: Value) -> Value:
    small = None if isinstance(value, Packing) else _as_small(widths, value)
    return Packing((small,), labels=(name,)) if small else value


def unpacked(stored: Value) -> Value:
    if not isinstance(stored, Packing):
        return stored
    [small] = stored.items
    assert isinstance(small, Small)
    is_pythons = small.type is Scalar.INT64 and small.strength is Strength.WIDENED
    items: list[Value] = [numbers.loaded_int(n) if is_pythons else n for n in forms.elements(small)]
    for length in reversed(small.shape):
        items = [List(tuple(items[k : k + length])) for k in range(0, len(items), length)]
    return items[0]


def replaced(
    widths: Widths, name: str, whole: Value, path: Sequence[Number], item: Value
) -> Packing | None:
    """The list with another number at this place, if one vector can hold them all."""
    small = _as_small(widths, whole)
    if not (small and isinstance(item, Number) and len(path) == len(small.shape)):
        return None
    common = numbers.promote(widths, forms.like(small), _unyielding(item))
    if common.type is Scalar.INT and math.prod(small.shape) > _MOST_CHOICES:
        common = numbers.held_in(common, Scalar.INT64)
    if not forms.can_pack(forms.placeholder(small.shape, common)):
        return None
    indices = tuple(
        index.expr if index.value is None else ir.Literal(int(index.value.real) % n, Scalar.INT)
        for index, n in zip(path, small.shape, strict=True)
    )
    old = vector_behind(whole)
    if old is None or vectors.scalar_of(old) is not common.type:
        old = forms.spelled(small, common.type)
    vector = ir.Replaced(old, indices, item.spell(common.type))
    return Packing((forms.of_vector(vector, common.strength),), labels=(name,))


def _as_small(widths: Widths, value: Value) -> Small | None:
    """None unless it is a list of numbers, or of such lists of one shape."""
    shape, items = [], [value]
    while rows := [item.items for item in items if type(item) is List]:
        if len(rows) < len(items) or len({len(row) for row in rows}) > 1:
            return None
        shape.append(len(rows[0]))
        items = [item for row in rows for item in row]
    given = [_unyielding(item) for item in items if isinstance(item, Number)]
    if not (shape and 0 < len(given) == len(items) <= limits.SMALL_ELEMENTS):
        return None
    common = numbers.promote(widths, *given)
    if common.weak and all(map(is_known, given)):
        return Small(tuple(shape), tuple(given), common.type, common.strength)
    parts = (numbers.convert(number, common.type, common.strength) for number in given)
    return Small(tuple(shape), tuple(parts), common.type, common.strength)


def _unyielding(number: Number) -> Number:
    """One of Python's ints that varies may not fit the type of the others."""
    varies = number.type is Scalar.INT and number.value is None
    return numbers.convert(number, Scalar.INT, Strength.WIDENED) if varies else number


def vector_behind(value: Value) -> ir.Expr | None:
    """Of a list or a tuple, the vector whose items it has. Of a number, that number."""
    if isinstance(value, Number) and value.typed and value.value is None:
        expr = value.expr
        return expr.operand if isinstance(expr, ir.Cast) and expr.type is Scalar.INT else expr
    parts = [vector_behind(item) for item in value.items] if isinstance(value, Tuple) else []
    match parts:
        case [ir.Field(owner), *_] if isinstance(owner.type, Vector):
            return owner if vectors.items(owner) == parts else None
    return None
