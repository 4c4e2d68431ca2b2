"""Assigning to the elements of small arrays, and the in-place operators."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.choices import select
from polykern.transpiler.frontend.core.frame import Frame, reads_memory
from polykern.transpiler.frontend.core.values import (
    Lazy,
    MismatchError,
    Number,
    Place,
    Position,
    Small,
    Strength,
    Value,
    describe,
)
from polykern.transpiler.frontend.operators import quotients
from polykern.transpiler.frontend.operators.arrays import Index
from polykern.transpiler.frontend.small_arrays import (
    broadcasting,
    elementwise,
    forms,
    indexing,
    operands,
    places,
    products,
)
from polykern.transpiler.frontend.small_arrays.operands import Operand
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Scalar

_KINDS = "buifc"  # an in-place result may be of its array's kind, or of an earlier one


class Target(NamedTuple):
    """A subscript that is assigned."""

    read: Callable[[], Value]
    write: Callable[[Value], None]
    update: Callable[[str, Value, Value], None]  # by an operator, what it read, and an operand
    is_elements: bool = True  # or else it holds any value, as a list does


def _target(frame: Frame, read: Callable[[], Value], write: Callable[[Value], None]) -> Target:
    return Target(read, write, lambda *given: write(combined(frame, *given)))


def target(frame: Frame, small: Small, indices: Sequence[Index]) -> Target:
    match indices:
        case [Small(type=Scalar.BOOL) as mask] if not forms.is_constant(mask):
            return _masked(frame, small, mask)
        case [Lazy(type=Scalar.BOOL) as later]:
            return _masked(frame, small, operands.as_small(frame, later, "a mask"))
    if indexing.has_varying_slice(indices):
        return _windowed(frame, small, indexing.window(frame, small, indices))
    if indexing.is_element(small, indices):
        position = indexing.element_position(frame, small, indices)
        kept = (frame.snapshot(number, "index", reads_memory) for number in position)
        selection = indexing.Selection((), (tuple(numbers.as_number(n, "") for n in kept),))
    else:
        selection = indexing.selected(frame, operands.shape_of(small), indices)

    def read() -> Value:
        made = indexing.view(frame, small, selection)
        return operands.result(made if selection.is_view else forms.copied(made))

    def write(value: Value) -> None:
        with frame.nested():  # only its place is needed, and not its elements
            part = indexing.view(frame, small, selection)
        assign(frame, part, value)

    return _target(frame, read, write)


def assign(frame: Frame, small: Small, value: Value) -> None:
    """`small[...] = value`"""
    user = "an array that is assigned to"
    source = for_type(frame, operands.as_operand(frame, value, user), small.type)
    _, source = broadcasting.into(frame, source, operands.shape_of(small))
    held = operands.as_small(frame, source, user)
    if held.shape != small.shape:
        kept = operands.reusable(frame, held)
        items = (operands.broadcast_at(frame, kept, p) for p in places.all_positions(small.shape))
        held = replace(forms.copied(held), shape=small.shape, parts=tuple(items), spell=None)
    places.write(frame, small, held)


def for_type(frame: Frame, source: Operand, to: Data) -> Operand:
    """With exact quotients, if it is to be stored in an array of integers."""
    if not (isinstance(to, Scalar) and to.is_integer and isinstance(source, Number | Small | Lazy)):
        return source
    with frame.nested():
        sample = (
            source.parts[0]
            if isinstance(source, Small) and source.parts
            else operands.at(frame, source, operands.anywhere(operands.shape_of(source)))
        )
    if not (isinstance(sample, Number) and sample.quotient):
        return source
    return elementwise.mapped(frame, lambda n: quotients.for_type(frame, n, to), [source], "this")


def _masked(frame: Frame, small: Small, mask: Small) -> Target:
    """`v[mask]` stands for all of `v`, so that only a number may meet it."""
    if mask.shape != small.shape:
        raise MismatchError(
            f"a mask of shape {mask.shape} cannot index an array of shape {small.shape}",
            hint="give it the array's shape",
        )
    chosen = frame.snapshot(forms.copied(mask), "mask", reads_memory)

    def pick(is_chosen: Number, new: Number, old: Number) -> Number:
        new = new if old.weak else numbers.convert(new, old.type, old.strength)
        return select(frame, is_chosen, new, old)

    def write(value: Value) -> None:
        assign(frame, small, elementwise.mapped(frame, pick, [chosen, value, small], "this"))

    def update(symbol: str, old: Value, operand: Value) -> None:
        write(combined(frame, symbol, old, only_number(operand)))

    return Target(lambda: forms.copied(small), lambda value: write(only_number(value)), update)


def only_number(value: Value) -> Number:
    if not isinstance(value, Number):
        raise CompileError(
            f"what a run-time mask selects can meet only a number, not {describe(value)}",
            hint="write `v[:] = np.where(mask, w, v)`",
        )
    return value


def _windowed(frame: Frame, small: Small, window: indexing.Window) -> Target:
    extents, locate, _ = window

    def element(given: Sequence[Operand], position: Position) -> Number:
        return operands.at(frame, given[0], locate(position))

    def write(value: Value) -> None:
        source = operands.as_operand(frame, value, "a slice that is assigned to")
        source = operands.reusable(frame, broadcasting.into(frame, source, extents)[1])
        if small.place and small.parts:
            _write_in_loop(frame, small, window, source)
        holders.change(frame, small)

    return _target(frame, lambda: operands.tabulated(frame, extents, [small], element), write)


def _write_in_loop(frame: Frame, small: Small, window: indexing.Window, source: Operand) -> None:
    place, unknown = small.place, numbers.placeholder(Scalar.INT, Strength.INDEX)
    assert place

    def store(to: Place, position: Position, value: Number) -> None:
        places.store(frame, to._replace(positions=(position,)), operands.as_small(frame, value, ""))

    sample = operands.as_small(frame, operands.like(frame, source), "")
    if not places.is_ready(frame, place._replace(positions=((unknown,),)), sample):
        return
    if isinstance(source, Number):
        source = frame.snapshot(source, "value", reads_memory)
    else:  # it may read the array, so all of it is computed first
        given, stored = source, place.stored
        room = tuple(small.shape[axis] if axis is not None else 1 for axis in window.axes)
        zeros = (numbers.constant(0, stored.type, stored.strength),) * math.prod(room)
        source = _variable(frame, Small(room, zeros, stored.type, stored.strength), "part")
        copy = place._replace(stored=source)
        operands.each_position(
            frame, window.extents, lambda k: store(copy, k, operands.broadcast_at(frame, given, k))
        )

    def visit(position: Position) -> None:
        where = operands.located(frame, small, window.locate(position))
        store(place, where, operands.at(frame, source, position))

    operands.each_position(frame, window.extents, visit)


def _variable(frame: Frame, small: Small, name: str) -> Small:
    held, variables = kinds.instantiate(kinds.runtime_kind(small), name)
    assert isinstance(held, Small)
    for var, expr in zip(variables, kinds.flatten(small, held, frame.widths), strict=True):
        frame.emit(ir.Assign, var, expr)
    return held


def in_place(frame: Frame, symbol: str, small: Small, operand: Value) -> None:
    assign(frame, small, combined(frame, symbol, small, operand))


def combined(frame: Frame, symbol: str, old: Value, operand: Value) -> Operand:
    """What an in-place operator is about to store, if NumPy's rules for casting let it."""
    user = f"`{symbol}=`"
    before, other = (operands.as_operand(frame, each, user) for each in (old, operand))
    new = binary(frame, symbol, before, other)
    if isinstance(before, Number):
        return new
    own, made = operands.like(frame, before).type, operands.like(frame, new).type
    is_pythons = isinstance(other, Number) and (not other.typed or other.type is Scalar.INT)
    order = _KINDS.replace("ui", "i") if is_pythons else _KINDS
    kind, own_kind = (t.kind if t.kind in order else "i" for t in (made, own))
    if order.index(kind) > order.index(own_kind):
        raise CompileError(
            f"{user} cannot put a {made} result into an array of {own}",
            hint="make the array of floats, as in np.array([1.0, 2.0]) or with `.astype`; "
            f"or write the operation out: `v = v {symbol} w`",
        )
    if len(operands.shape_of(new)) != len(operands.shape_of(before)):
        shapes = (operands.shown(operands.shape_of(each)) for each in (new, before))
        problem = "{} gives an array of shape {}, and not {}".format(user, *shapes)
        raise MismatchError(problem, hint=f"write the operation out: `v = v {symbol} w`")
    return new


def binary(frame: Frame, symbol: str, a: Value, b: Value) -> Operand:
    if symbol == "@":
        return products.matmul(frame, a, b)
    rule = functools.partial(elementwise.of_two, frame, symbol)
    return elementwise.mapped(frame, rule, [a, b], f"`{symbol}`")


def changeable(value: Value, user: str) -> Small:
    if not isinstance(value, Small):
        raise MismatchError(
            f"{user} changes an array, not {describe(value)}",
            hint="keep it in a variable first",
        )
    return value
