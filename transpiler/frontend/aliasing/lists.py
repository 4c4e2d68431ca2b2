"""The holders of lists. A change to one gives its variable a new value, and nothing hands that
to another name or to a caller. So whatever else may hold the list cannot be read afterwards.

Only a function that changes or returns a list notes any of this.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import cast

from polykern.transpiler.errors import Span
from polykern.transpiler.frontend.aliasing import events
from polykern.transpiler.frontend.aliasing.events import Holders
from polykern.transpiler.frontend.core.frame import AnyValue, Frame
from polykern.transpiler.frontend.core.values import (
    CAPTURED,
    Array,
    Holder,
    List,
    Value,
    children,
    rebuild,
)

Path = tuple[int, ...]  # of positions, from a value down to a list in it


def found_in(value: Value, path: Path = ()) -> Iterator[tuple[Path, List]]:
    if isinstance(value, List):
        yield path, value
    for k, child in enumerate(() if isinstance(value, Array) else children(value)):
        yield from found_in(child, (*path, k))


def _sharing(frame: Frame, value: AnyValue, shares: Callable[[Path, List], Holders]) -> AnyValue:
    """With new `shares` for each list, taken in the order of `found_in`."""

    def visit(part: Value, path: Path) -> Value:
        if isinstance(part, List):
            part = replace(part, shares=shares(path, part))
        if isinstance(part, Array):
            return part
        return rebuild(part, [visit(each, (*path, k)) for k, each in enumerate(children(part))])

    return cast(AnyValue, visit(value, ())) if frame.lists.are_followed else value


def identified(frame: Frame, value: Value) -> Value:
    """Each new list gets a holder, since `[[0]] * 2` has one list twice, with no name for it."""
    return _sharing(frame, value, lambda _, each: each.shares or frozenset([frame.hold()]))


def held(frame: Frame, value: AnyValue) -> AnyValue:
    """For a value that is used after a list may have changed, or its name been rebound."""
    return _sharing(frame, value, lambda _, each: frozenset([frame.hold(each.shares)]))


def read(frame: Frame, name: str, stored: Value, span: Span) -> Value:
    value = _sharing(frame, stored, lambda path, _: frozenset([Holder(name, path)]))
    note_reads(frame, value, span)
    return value


def note_reads(frame: Frame, value: Value, span: Span) -> None:
    for _, each in found_in(value) if frame.lists.are_followed else ():
        for holder in each.shares:
            frame.reads.setdefault(holder, span)


def bind(frame: Frame, name: str, value: Value) -> None:
    if frame.lists.are_followed:
        sources = {Holder(name, path): each.shares for path, each in found_in(value)}
        frame.note(*[events.Bind(sources, frame.span)] * bool(sources))


def change(frame: Frame, name: str, paths: Iterable[Path]) -> None:
    frame.note(*(events.Change(Holder(name, path), frame.span) for path in paths))


def borrowed(frame: Frame, parameter: Value) -> Value:
    def callers(path: Path, each: List) -> Holders:
        frame.lists.arguments.append(Holder("", object()))
        return frozenset(frame.lists.arguments[-1:])

    return _sharing(frame, parameter, callers)


def lend(frame: Frame, helper: Frame, given: Iterable[Value]) -> None:
    """Before a call, so that `returned` can tell what its result shares."""
    if frame.lists.are_followed and helper.lists.results:
        shares = (each.shares for value in given for _, each in found_in(value))
        frame.note(events.Bind(dict(zip(helper.lists.arguments, shares, strict=True)), frame.span))


def returned(frame: Frame, helper: Frame, result: Value) -> Value:
    if not (frame.lists.are_followed and helper.lists.results):
        return result
    outside = {CAPTURED, *helper.lists.arguments}
    own = {
        holder: holder if holder in outside else frame.hold()
        for holder in dict.fromkeys(itertools.chain(*helper.lists.results))
    }
    groups = (frozenset(map(own.__getitem__, group)) for group in helper.lists.results)
    return _sharing(frame, result, lambda *_: frozenset([frame.hold(next(groups))]))
