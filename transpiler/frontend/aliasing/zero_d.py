"""Numbers that in Python may be arrays with no axes, which can change.

`np.array(2.0)` is held as a number, and so is a 0-D view where it meets one. Such a number has
`shares`, as a small array does, and all those of one variable have one holder.
"""

from __future__ import annotations

from dataclasses import replace

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.aliasing import events
from polykern.transpiler.frontend.aliasing.events import Holders
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Array,
    Holder,
    Number,
    Value,
    View,
    children,
    rebuild,
)
from polykern.transpiler.frontend.core.variables import Web

LENT = Holder("", "lent")  # stands for what a helper's caller has
_NONE: Holders = frozenset()


def shares_of(value: Value, *, with_views: bool = False) -> Holders:
    match value:
        case Number():
            return value.shares
        case View(memory, ()) if with_views:
            return events.of_memory(memory.expr)
    parts = () if isinstance(value, Array) else children(value)
    return _NONE.union(*(shares_of(part, with_views=with_views) for part in parts))


def sharing(value: Value, shares: Holders) -> Value:
    if not shares or isinstance(value, Array):
        return value
    if isinstance(value, Number):
        return replace(value, shares=shares)
    return rebuild(value, [sharing(part, shares) for part in children(value)])


def read(frame: Frame, name: str, web: Web, stored: Value, span: Span) -> Value:
    if not web.has_zero_d:
        return stored
    frame.reads.setdefault(holder := Holder(name, web, -1), span)
    return sharing(stored, frozenset([holder]))


def bind(frame: Frame, name: str, web: Web, value: Value) -> None:
    if (shares := shares_of(value)) or web.has_zero_d:
        frame.variables.stale |= not (web.has_zero_d or web.single)
        web.has_zero_d = True
        frame.note(events.Bind({Holder(name, web, -1): shares}, frame.span))


def updated(frame: Frame, old: Number, new: Value) -> Value:
    """The result of `+=` or its like, which changes an array where it would replace a number."""
    if not (isinstance(new, Number) and old.shares):
        return new
    own = numbers.in_numpy(old.type)
    if old.typed and own.is_integer and own is not numbers.in_numpy(new.type):
        raise CompileError(
            f"this may be a 0-D array of {own}, which would keep that dtype",
            hint="write the operation out, as in `v = v + w`",
        )
    for holder in old.shares:
        changed = frame.hold(frozenset([holder])) if holder.memory else holder
        frame.note(events.Change(changed, frame.span))
    return sharing(new, old.shares)
