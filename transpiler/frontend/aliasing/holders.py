"""The holders of a function's variables: reading, binding and changing them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.aliasing import events, zero_d
from polykern.transpiler.frontend.aliasing.events import Holders
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.frame import CHANGING, AnyValue, Frame
from polykern.transpiler.frontend.core.values import (
    Closure,
    Column,
    Holder,
    Maybe,
    Method,
    Number,
    Place,
    Small,
    Tuple,
    Value,
    View,
    arrays_in,
    children,
    has_maybe,
    is_known,
    map_arrays,
    rebuild,
)
from polykern.transpiler.frontend.core.variables import Web
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

COPY_HINT = "write `.copy()` where one is taken from the other, or keep one name for the array"


def read(frame: Frame, name: str, web: Web, stored: Value, span: Span) -> Value:
    """A variable's value, in which each array knows where it is held."""
    positions = itertools.count()

    def held(small: Small) -> Small:
        holder = Holder(name, web, next(positions))
        if holder.position in web.changed:
            exprs = (part.expr for part in small.parts if not is_known(part))
            CHANGING.update(expr for expr in exprs if isinstance(expr, ir.Var))
        frame.reads.setdefault(holder, span)
        if holder.position not in web.references:
            place = Place(holder, forms.copied(small))
            return replace(small, place=place, shares=frozenset([holder]))
        if holder not in frame.references:
            raise CompileError(
                f"`{name}` shares an array that changes, so it cannot keep it from an earlier "
                "round of its loop",
                hint=COPY_HINT,
            )
        return note_reads(frame, frame.references[holder], span)

    return map_arrays(stored, held)


def note_reads(frame: Frame, value: AnyValue, span: Span) -> AnyValue:
    for small in arrays_in(value):
        for holder in small.shares:
            frame.reads.setdefault(holder, span)
    for holder in zero_d.shares_of(value):
        frame.reads.setdefault(holder, span)
    return value


def conformed(frame: Frame, value: Value, kind: Value, *, is_bound: bool = False) -> Value:
    """A view of memory is copied where its kind is a small array, as it is on some other path.
    If that `is_bound` to a name just as it is, its holder gets its size, for `writing_back`."""
    if isinstance(kind, Small) and isinstance(value, View | Column):
        rule = rule_for(Small)
        assert rule
        copy = rule(frame, value)
        assert isinstance(copy, Small)
        kinds.join(copy, kind, frame.widths)  # now that its lengths are known
        if is_bound and isinstance(value, View) and value.strides is None:
            size = math.prod(kind.shape)
            return replace(copy, shares=frozenset(h._replace(position=size) for h in copy.shares))
        return copy
    if isinstance(kind, Number) and isinstance(value, View):
        return zero_d.sharing(numbers.held_by(value), events.of_memory(value.memory.expr))
    if isinstance(kind, Tuple | Closure | Method | Maybe) and (
        any(arrays_in(kind)) or zero_d.shares_of(value, with_views=True)
    ):
        value = kinds.as_maybe(value, kind) if isinstance(kind, Maybe) else value
        pairs = zip(children(value), children(kind), strict=True)
        return rebuild(value, [conformed(frame, *pair) for pair in pairs])
    return value


def changeable(web: Web, value: Value) -> Value:
    """The value, with a type for each weak array that its variable will change."""
    positions = itertools.count()

    def typed(small: Small) -> Small:
        is_wide = web.changed.get(next(positions))
        if is_wide is None or forms.can_pack(small) or (small.type is Scalar.INT and not is_wide):
            return small
        wide = {"i": Scalar.INT64, "f": Scalar.FLOAT64, "c": Scalar.COMPLEX128}
        scalar = wide.get(small.type.kind, small.type) if is_wide else small.type
        return forms.converted(small, numbers.placeholder(scalar, numbers.holding_strength(scalar)))

    return map_arrays(value, typed)


def bind(frame: Frame, name: str, web: Web, value: Value) -> None:
    """After a variable has been assigned this value."""
    zero_d.bind(frame, name, web, value)
    sources: dict[Holder, Holders] = {}
    noted: list[events.Event] = []
    if has_maybe(value):  # which of its cases a name has cannot follow another name's changes
        value = map_arrays(value, lambda small: replace(small, place=None))
    for position, small in enumerate(arrays_in(value)):
        holder = Holder(name, web, position)
        if position in web.references and small.place:
            frame.references[holder] = small
            noted.append(events.Refer(holder, small.place.holder))
            continue
        sources[holder] = small.shares
        if small.place:
            frame.referable.add(holder)
    if sources or noted:
        noted[:0] = [events.Bind(sources, frame.span)]
    if noted or any(each.name == name for each in _roots(frame)):
        frame.note(*noted, events.Rebind(name, web, frame.span))


def _roots(frame: Frame) -> list[Holder]:
    referred = [small.place.holder for small in frame.references.values() if small.place]
    return [*referred, *(parameter.own for parameter in frame.borrowed)]


def identified(frame: Frame, value: Value) -> Value:
    """For a value that is about to be in several places, though no name may hold it yet."""
    return map_arrays(value, functools.partial(_identified, frame))


def _identified(frame: Frame, small: Small) -> Small:
    return small if small.shares else replace(small, shares=frozenset([frame.hold(small.shares)]))


def one_of(result: Value, candidates: Iterable[Value]) -> Value:
    """For a copy that in Python is one of these itself."""
    shares = frozenset().union(*(small.shares for each in candidates for small in arrays_in(each)))
    return map_arrays(result, lambda small: replace(small, shares=shares))


def change(frame: Frame, small: Small) -> None:
    """After an array has been changed, in its variable if it has one."""
    frame.effects += 1
    if small.place:
        frame.note(events.Change(small.place.holder, frame.span))
    elif small.shares:
        holder = Holder("", object())
        frame.note(
            events.Bind({holder: small.shares}, frame.span), events.Change(holder, frame.span)
        )


@contextlib.contextmanager
def writing_back(frame: Frame, array: Value, value: Value) -> Iterator[None]:
    """Around the stores of `array[...] = value`."""
    match array, value:
        case View(memory, shape, None), Small(place=Place(holder, _, None)) if (
            tuple(n.value for n in shape) == value.shape and array.element is value.type
        ):
            frame.note(events.WriteBack(holder, memory.expr))
            yield
            frame.note(events.WriteBack(None))
        case _:
            yield
