"""Small arrays across a call. They pass by value, and one that the helper changes comes back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import events, holders, lists
from polykern.transpiler.frontend.core import kinds
from polykern.transpiler.frontend.core.frame import Borrowed, Frame
from polykern.transpiler.frontend.core.values import (
    Holder,
    Small,
    Value,
    arrays_in,
    map_arrays,
)
from polykern.transpiler.frontend.small_arrays import forms, places
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

_ANY_MEMORY = ir.Var("memory", Scalar.BOOL)  # as it is no pointer, any store may reach it


def borrow(frame: Frame, parameter: Value) -> None:
    """At the start of a helper, for what reading one of its parameters gives."""
    for small in arrays_in(parameter):
        assert small.place
        own = small.place.holder
        borrowed = Borrowed(own, Holder("", object()), Holder("", object()), small.place.stored)
        frame.borrowed.append(borrowed)
        bound = events.Bind({borrowed.callers: small.shares}, frame.span)
        frame.note(bound, events.Refer(borrowed.kept, own))


def leave(frame: Frame, result: Value) -> None:
    if frame.notes or frame.reads or frame.lists.are_followed:
        results = tuple(small.shares for small in arrays_in(result))
        holders.note_reads(frame, result, frame.span)
        listed = tuple(each.shares for _, each in lists.found_in(result))
        frame.note(events.Leave(results, frame.span, listed))


def handed_back(helper: Frame) -> list[ir.Expr]:
    """The variables that a helper returns after its result."""
    kept = (parameter.stored for parameter in helper.sharing.changed.values() if parameter)
    return [part.expr for small in kept for part in small.parts]


def receivers(helper: Frame) -> tuple[dict[int, Small], list[ir.Var]]:
    """Temporaries for those, and the arrays that they hold, by their arguments' positions."""
    received: dict[int, Small] = {}
    variables: list[ir.Var] = []
    for k, parameter in helper.sharing.changed.items():
        if parameter:
            small, own = kinds.instantiate(parameter.stored, f"{parameter.own.name}_out")
            assert isinstance(small, Small)
            received[k] = small
            variables += own
    return received, variables


def before(frame: Frame, helper: Frame, given: Iterable[Value]) -> list[Small]:
    """The arrays among the arguments. The helper holds a copy of each throughout the call, so one
    counts as read after any change that the helper makes to another."""
    lists.lend(frame, helper, given := list(given))
    arrays = [small for value in given for small in arrays_in(value)]
    changed = helper.sharing.changed
    for k, small in enumerate(arrays):
        for other in (arrays[j] for j in changed if j != k):
            if small.shares & other.shares and not places.are_apart(small, other):
                raise CompileError(
                    f"`{helper.name}` changes an array that may share its elements with another "
                    "of its arguments",
                    hint="pass a `.copy()` for one of them, or have it return the new values",
                )
        if changed or not helper.function.pure:
            holders.note_reads(frame, small, frame.span)
    return arrays


def after(frame: Frame, helper: Frame, arrays: Sequence[Small], received: dict[int, Small]) -> None:
    received = {k: small for k, small in received.items() if arrays[k].place}
    spoilt = [arrays[k] for k in helper.sharing.changed if k not in received]
    lost = frozenset().union(*(small.shares for small in spoilt))
    reads = {holder: span for holder, span in frame.reads.items() if holder not in lost}
    for k, small in received.items():
        places.write(frame, arrays[k], small)
    for small in spoilt:
        holders.change(frame, replace(small, place=None))
    frame.reads |= reads


def shared(frame: Frame, helper: Frame, arrays: Sequence[Small], result: Value) -> Value:
    """The result, in which each array knows what it may be the same as."""
    sharing, result = helper.sharing, lists.returned(frame, helper, result)
    shares: list[set[Holder]] = [set() for _ in arrays_in(result)]
    if not shares:
        return result
    common: dict[tuple[int, int], Holder] = {pair: frame.hold() for pair in sharing.results}
    for pair, holder in common.items():
        for k in pair:
            shares[k].add(holder)
    for k, argument in sharing.arguments:
        shares[k] |= arrays[argument].shares
    for k in sharing.views:
        shares[k] |= holders.of_memory(_ANY_MEMORY)
    remaining = iter(shares)
    return map_arrays(
        result, lambda small: replace(forms.copied(small), shares=frozenset(next(remaining)))
    )
