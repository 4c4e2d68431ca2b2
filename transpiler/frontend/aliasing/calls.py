"""Small arrays across a call. They pass by value, and one that the helper changes comes back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import events, holders, lists, zero_d
from polykern.transpiler.frontend.core import kinds
from polykern.transpiler.frontend.core.frame import Borrowed, Frame
from polykern.transpiler.frontend.core.values import (
    Holder,
    Small,
    Tuple,
    Value,
    arrays_in,
    children,
    map_arrays,
)
from polykern.transpiler.frontend.small_arrays import forms, places
from polykern.transpiler.ir import nodes as ir


def borrow(frame: Frame, parameter: Value, given: Value) -> None:
    """At the start of a helper, for what reading a parameter of the `given` kind gives."""
    if isinstance(given, Small):
        assert isinstance(parameter, Small) and parameter.place
        own, stored, _ = parameter.place
        borrowed = Borrowed(own, Holder("", object()), Holder("", object()), stored)
        frame.borrowed.append(borrowed)
        bound = events.Bind({borrowed.callers: parameter.shares}, frame.span)
        frame.note(bound, events.Refer(borrowed.kept, own))
    elif any(arrays_in(given)):
        for pair in zip(children(parameter), children(given), strict=True):
            borrow(frame, *pair)


def leave(frame: Frame, result: Value) -> None:
    results = tuple(small.shares for small in arrays_in(result))
    numbers = zero_d.shares_of(result, with_views=True)
    if frame.notes or frame.reads or any(results) or numbers or frame.lists.are_followed:
        holders.note_reads(frame, result, frame.span)
        listed = tuple(each.shares for _, each in lists.found_in(result))
        frame.note(events.Leave(results, frame.span, listed, numbers))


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


def call(
    frame: Frame,
    helper: Frame,
    given: Mapping[str, Value],
    arguments: Mapping[ir.Var, ir.Expr],
    emit: Callable[[list[ir.Var]], Value],
) -> Value:
    """`emit` makes the call itself, with these variables for what it hands back."""
    values = [given[name] for name in helper.parameters]
    lists.lend(frame, helper, values)
    arrays = [small for value in values for small in arrays_in(value)]
    _check_apart(helper, arrays)
    for pair, error in helper.sharing.hopes.items():
        frame.note(events.Apart(arguments[pair[0]], arguments[pair[1]], error))
    if helper.sharing.changed or not helper.function.pure:
        # The helper holds its copies throughout, so each counts as read after any change.
        for k, small in enumerate(arrays):
            if small.place:
                holders.note_reads(frame, small, frame.span)
            elif small.shares and k not in helper.sharing.changed:
                frame.hold(small.shares)
    lent = zero_d.shares_of(Tuple(tuple(values)))
    if lent and not helper.function.pure:
        frame.hold(lent)
    received, variables = receivers(helper)
    result = emit(variables)
    _write_back(frame, helper, arrays, received)
    if returned := helper.sharing.zero_d:
        roots = (h.memory for h in returned if isinstance(h.memory, ir.Var))
        viewed = (events.of_memory(arguments[root]) for root in roots if root in arguments)
        own = frozenset([frame.hold()]).union(*viewed, lent if zero_d.LENT in returned else ())
        result = zero_d.sharing(result, own)
    return _shared(frame, helper, arrays, arguments, result)


def _check_apart(helper: Frame, arrays: Sequence[Small]) -> None:
    for (k, small), j in itertools.product(enumerate(arrays), helper.sharing.changed):
        if j != k and small.shares & arrays[j].shares and not places.are_apart(small, arrays[j]):
            raise CompileError(
                f"`{helper.name}` changes an array that may share its elements with another of "
                "its arguments",
                hint="pass a `.copy()` for one of them, or have it return the new values",
            )


def _write_back(
    frame: Frame, helper: Frame, arrays: Sequence[Small], received: dict[int, Small]
) -> None:
    received = {k: small for k, small in received.items() if arrays[k].place}
    spoilt = [arrays[k] for k in helper.sharing.changed if k not in received]
    lost = frozenset().union(*(small.shares for small in spoilt))
    reads = {holder: span for holder, span in frame.reads.items() if holder not in lost}
    for k, small in received.items():
        places.write(frame, arrays[k], small)
    for small in spoilt:
        holders.change(frame, replace(small, place=None))
    frame.reads |= reads


def _shared(
    frame: Frame,
    helper: Frame,
    arrays: Sequence[Small],
    arguments: Mapping[ir.Var, ir.Expr],
    result: Value,
) -> Value:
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
    for k, root in sharing.views:  # the helper's own buffers are gone by now
        shares[k] |= events.of_memory(arguments[root]) if root in arguments else set()
    remaining = iter(shares)
    return map_arrays(
        result, lambda small: replace(forms.copied(small), shares=frozenset(next(remaining)))
    )
