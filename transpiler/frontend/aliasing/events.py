"""What happens to the holders of mutable values."""

from __future__ import annotations

from typing import NamedTuple

from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core.values import Holder
from polykern.transpiler.ir import nodes as ir

Holders = frozenset[Holder]


def of_memory(pointer: ir.Expr) -> Holders:
    """What an array shares that is a view of this memory in Python, but is a copy here."""
    return frozenset([Holder("", object(), memory=pointer)])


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
    """Variables of one name may share storage, even if they are of different webs."""

    name: str
    web: object
    span: Span


class Change(NamedTuple):
    """Only this holder's own copy gets the change."""

    holder: Holder
    span: Span


class Apart(NamedTuple):
    """A helper that is called here is right only if these point into different arrays."""

    first: ir.Expr
    second: ir.Expr
    error: CompileError


class WriteBack(NamedTuple):
    """Until the next of these, stores are of all of this holder's array, into one view."""

    holder: Holder | None
    address: ir.Expr | None = None


class Leave(NamedTuple):
    """The function returns, and each mutable value in its result may be one that these have."""

    results: tuple[Holders, ...]
    span: Span
    lists: tuple[Holders, ...] = ()  # in its result, which has small arrays in `results`
    zero_d: Holders = frozenset()  # what its numbers may be


Event = Read | Bind | Refer | Rebind | Change | Apart | WriteBack | Leave
