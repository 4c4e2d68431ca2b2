"""What happens to the holders of mutable values."""

from __future__ import annotations

from typing import NamedTuple

from polykern.transpiler.errors import Span
from polykern.transpiler.frontend.core.values import Holder

Holders = frozenset[Holder]


class Read(NamedTuple):
    holder: Holder
    span: Span


class Bind(NamedTuple):
    """At once, each holder gets a copy of what one of its sources has, or else of a new object."""

    sources: dict[Holder, Holders]
    span: Span


class Refer(NamedTuple):
    """A holder comes to use the variable of `root`, which is good until that name is rebound."""

    holder: Holder
    root: Holder


class Rebind(NamedTuple):
    name: str
    span: Span


class Change(NamedTuple):
    """Only this holder's own copy gets the change."""

    holder: Holder
    span: Span


class Leave(NamedTuple):
    """The function returns, and each mutable value in its result may be one that these have."""

    results: tuple[Holders, ...]
    span: Span
    lists: tuple[Holders, ...] = ()  # in its result, which has small arrays in `results`


Event = Read | Bind | Refer | Rebind | Change | Leave
