"""Writing to a small array, or to a view of one, in the variable that holds it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import Number, Place, Position, Small, Strength
from polykern.transpiler.frontend.core.variables import Web
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.traversal import expressions
from polykern.transpiler.ir.types import Scalar

_MOST_CHOICES = 4  # more ints than this are quicker to index in a vector than to choose among


@functools.lru_cache(maxsize=512)
def index(value: int) -> Number:
    return numbers.constant(value, Scalar.INT, Strength.INDEX)


@functools.lru_cache(maxsize=128)
def all_positions(shape: forms.Shape) -> tuple[Position, ...]:
    return tuple(tuple(map(index, position)) for position in np.ndindex(shape))


def positions_of(place: Place) -> tuple[Position, ...]:
    return all_positions(place.stored.shape) if place.positions is None else place.positions


def spelled(position: Position) -> list[ir.Expr]:
    return [number.spell(Scalar.INT) for number in position]


def row_of(
    whole: forms.Shape, positions: Sequence[Position], shape: forms.Shape
) -> Position | None:
    """The leading indices of a view that is all of the remaining axes, as `m[k]` is."""
    leading = len(whole) - len(shape)
    if not (shape and positions and whole[max(leading, 0) :] == shape):
        return None
    row = positions[0][:leading]
    wanted = (row + rest for rest in all_positions(shape))
    return row if all(map(_is_same, positions, wanted)) else None


def rows_of(
    whole: forms.Shape, positions: Sequence[Position], shape: forms.Shape
) -> list[Position]:
    """The same for each of a view's rows, as in `m[[i, j]]`; none unless all are such."""
    if len(shape) < 2 or not positions:
        return []
    step = len(positions) // shape[0]
    rows = [
        row_of(whole, positions[k : k + step], shape[1:]) for k in range(0, len(positions), step)
    ]
    return [row for row in rows if row is not None] if None not in rows else []


def _is_same(a: Position, b: Position) -> bool:
    return all(
        x is y or (x.value is not None and x.value == y.value) for x, y in zip(a, b, strict=True)
    )


def are_apart(a: Small, b: Small) -> bool:
    """Whether two views of one array are sure to have no element in common."""
    if not (a.place and b.place and a.place.holder == b.place.holder):
        return False
    return all(
        any(
            None not in (x.value, y.value) and x.value != y.value for x, y in zip(p, q, strict=True)
        )
        for p in positions_of(a.place)
        for q in positions_of(b.place)
    )


def write(frame: Frame, target: Small, source: Small) -> None:
    """They have one shape. All of `source` is read before anything is written."""
    if target.place and target.parts and is_ready(frame, target.place, source):
        store(frame, target.place, source)
    holders.change(frame, target)


def is_ready(frame: Frame, place: Place, source: Small) -> bool:
    """Whether the array has variables that can take this, as it will in the next pass if not."""
    web, stored = place.holder.web, place.stored
    assert isinstance(web, Web)
    if stored.narrower:
        raise CompileError(
            f"`{place.holder.name}` has {stored.narrower} elements on some paths, but is held as "
            f"{numbers.in_numpy(stored.type)}, so a change to it would not convert as NumPy's does",
            hint="give it one dtype on all paths, with `.astype` or `dtype=`",
        )
    if stored.type.is_integer:
        varies = any(n.value is None for position in place.positions or () for n in position)
        is_wide = varies and len(stored.parts) > _MOST_CHOICES
    else:
        is_wide = stored.type.real is Scalar.FLOAT32 and source.type.real is Scalar.FLOAT64
    was_wide = web.changed.get(place.holder.position)
    if was_wide is None or is_wide > was_wide:
        web.changed[place.holder.position] = is_wide
        frame.variables.stale = True
    return not frame.variables.stale


def store(frame: Frame, place: Place, source: Small) -> None:
    stored = place.stored
    variables = [part.expr for part in stored.parts if isinstance(part.expr, ir.Var)]
    is_vector = forms.vector_in(stored) is not None
    positions = positions_of(place)
    row = row_of(stored.shape, positions, source.shape)
    if is_vector and row is not None and source.type is not Scalar.INT:
        _assign(frame, variables[0], row, forms.spelled(source, stored.type))
        return

    def is_overwritten(expr: ir.Expr) -> bool:
        return any(part in variables for part in expressions(expr) if isinstance(part, ir.Var))

    if len(positions) > 1:
        source = forms.copied(source)
        source = frame.reusable(source, "value") if forms.vector_in(source) else source
        source = frame.snapshot(source, "value", is_overwritten)
    vector, rows = forms.vector_in(source), rows_of(stored.shape, positions, source.shape)
    if is_vector and vector and rows and source.type is stored.type:
        for row, item in zip(rows, vectors.items(vector), strict=True):
            _assign(frame, variables[0], row, item)
        return
    for position, value in zip(positions, forms.elements(source), strict=True):
        value = numbers.stored(value, stored.type)
        if is_vector:
            _assign(frame, variables[0], position, value.spell(stored.type))
        else:
            _assign_among(frame, stored, position, numbers.held_in(value, stored.type))


def _assign(frame: Frame, var: ir.Var, position: Position, value: ir.Expr) -> None:
    changed = ir.Replaced(var, tuple(spelled(position)), value) if position else value
    frame.emit(ir.Assign, var, changed)


def _assign_among(frame: Frame, stored: Small, position: Position, value: Number) -> None:
    """Where each element has a variable, a run-time index picks one by comparisons."""
    if any(number.value is None for number in position):
        kept = [frame.computed(number, "index") for number in position]
        position, value = tuple(kept), frame.computed(value, "value")
    for old, own in zip(forms.elements(stored), all_positions(stored.shape), strict=True):
        is_chosen = _matches(position, own)
        if is_chosen.value is not False:
            frame.emit(ir.Assign, old.expr, select(frame, is_chosen, value, old).spell(old.type))


def _matches(a: Sequence[Number], b: Sequence[Number]) -> Number:
    result = numbers.boolean(True)
    for x, y in zip(a, b, strict=True):
        result = primitives.both("logical_and", result, primitives.operate("eq", (x, y), y))
    return result
