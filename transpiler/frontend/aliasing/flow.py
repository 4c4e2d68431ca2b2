"""Follows the events of a function's body, to find the reads of copies that are out of date."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from polykern.transpiler.errors import Span
from polykern.transpiler.frontend.aliasing import events
from polykern.transpiler.frontend.aliasing.events import Holders
from polykern.transpiler.frontend.aliasing.memory import Overlaps
from polykern.transpiler.frontend.core.frame import Noted
from polykern.transpiler.frontend.core.values import Holder
from polykern.transpiler.frontend.core.variables import Web
from polykern.transpiler.ir import nodes as ir

_NONE: Holders = frozenset()


class Cause(NamedTuple):
    """Why a holder is out of date: what has happened to `other`."""

    how: Literal["changed", "rebound", "reused", "stored"]
    other: Holder
    span: Span


@dataclass
class State:
    partners: dict[Holder, Holders] = field(default_factory=dict)  # may hold the same object
    stale: dict[Holder, Cause] = field(default_factory=dict)

    def copy(self) -> State:
        return State({**self.partners}, {**self.stale})

    def group(self, holders: Holders) -> Holders:
        return holders.union(*(self.partners.get(holder, _NONE) for holder in holders))

    def link(self, holder: Holder, others: Holders) -> None:
        if others:
            self.partners[holder] = self.partners.get(holder, _NONE) | others
        for other in others:
            self.partners[other] = self.partners.get(other, _NONE) | {holder}

    def forget(self, holder: Holder) -> None:
        self.stale.pop(holder, None)
        for other in self.partners.pop(holder, _NONE):
            self.partners[other] -= {holder}
            if not self.partners[other]:
                del self.partners[other]


def _met(states: Iterable[State | None]) -> State | None:
    """None stands for a place that is not reached."""
    arriving = [state for state in states if state]
    if not arriving:
        return None
    met = arriving[0].copy()
    for state in arriving[1:]:
        met.stale = state.stale | met.stale
        for holder, others in state.partners.items():
            met.partners[holder] = met.partners.get(holder, _NONE) | others
    return met


class Flow:
    def __init__(self, body: Sequence[ir.Stmt], overlaps: Overlaps) -> None:
        self.stale_reads: dict[events.Read, Cause] = {}
        self.lost_changes: dict[events.Change, Holder] = {}  # to a copy of this memory
        self.exits: dict[int, tuple[events.Leave, State]] = {}
        self.hopes: dict[events.Apart, None] = {}
        self.sources: dict[Holder, Holders] = {}  # of every binding of each
        self._overlaps = overlaps
        self._writing_back = events.WriteBack(None)
        self._memory: set[Holder] = set()
        self._references: dict[str, set[events.Refer]] = {}  # by the name of their root
        self._heads: dict[int, State | None] = {}  # of loops, so that nested ones settle quickly
        self._breaks: list[State] = []
        self._continues: list[State] = []
        self._block(body, State())

    def _block(self, block: Sequence[ir.Stmt], state: State | None) -> State | None:
        for statement in block:
            state = state and self._statement(statement, state)
        return state

    def _statement(self, statement: ir.Stmt, state: State) -> State | None:
        match statement:
            case Noted():
                for event in statement.events:
                    self._event(event, state)
                return None if isinstance(statement.events[-1], events.Leave) else state
            case ir.If(_, then, otherwise):
                return _met([self._block(then, state.copy()), self._block(otherwise, state)])
            case ir.While() | ir.For():
                return self._loop(statement, state)
            case ir.Break() | ir.Continue():
                (self._breaks if isinstance(statement, ir.Break) else self._continues).append(state)
                return None
        for memory in self._memory:
            if memory in state.partners and self._overlaps.may_write(statement, memory):
                for holder in state.partners[memory] - self._memory - self._spared(memory):
                    state.stale.setdefault(holder, Cause("stored", memory, statement.span))
        return state

    def _spared(self, memory: Holder) -> Holders:
        """`x[i] = v` leaves `v` as it is if that is `x[j]`, whether or not `i` is `j`."""
        holder, address = self._writing_back
        if not (holder and address and self.sources.get(holder, _NONE) <= self._memory):
            return _NONE
        return frozenset([holder] * self._overlaps.are_rows(memory, address))

    def _loop(self, loop: ir.While | ir.For, entry: State) -> State | None:
        outer = self._breaks, self._continues
        head = _met([entry, self._heads.get(id(loop))])
        while True:
            assert head
            self._breaks, self._continues = [], []
            end = _met([self._block(loop.body, head.copy()), *self._continues])
            before, head = head, _met([head, end])
            if head == before:
                break
        self._heads[id(loop)] = head
        breaks, (self._breaks, self._continues) = self._breaks, outer
        match loop:
            case ir.While(ir.Literal(True)):
                return _met(breaks)
            case ir.For(_, ir.Literal(start), ir.Literal(stop), _, 1) if start < stop:
                return _met([end, *breaks])
        return _met([head, *breaks])

    def _event(self, event: events.Event, state: State) -> None:
        match event:
            case events.Read(holder) if holder in state.stale:
                self.stale_reads.setdefault(event, state.stale[holder])
            case events.Bind():
                self._bind(event, state)
            case events.Refer(holder, root):
                state.forget(holder)
                self._references.setdefault(root.name, set()).add(event)
            case events.Rebind(name, web, span):
                for holder, root in self._references.get(name, ()):
                    if root.web is web:
                        state.stale.setdefault(holder, Cause("rebound", root, span))
                    elif not (isinstance(root.web, Web) and root.web.own_slot):
                        state.stale.setdefault(holder, Cause("reused", root, span))
            case events.Change(holder, span):
                for other in state.partners.get(holder, _NONE):
                    if other.memory:
                        self.lost_changes[event] = other
                    else:
                        state.stale.setdefault(other, Cause("changed", holder, span))
            case events.Apart():
                self.hopes[event] = None
            case events.WriteBack():
                self._writing_back = event
            case events.Leave():
                self.exits[id(event)] = event, state

    def _bind(self, bind: events.Bind, state: State) -> None:
        groups = {holder: state.group(sources) for holder, sources in bind.sources.items()}
        for holder, sources in bind.sources.items():
            self.sources[holder] = self.sources.get(holder, _NONE) | sources
            for source in sources:
                self._event(events.Read(source, bind.span), state)
                if source.memory:
                    self._memory.add(source)
        for holder in groups:
            state.forget(holder)
        for holder, group in groups.items():
            state.link(holder, group.difference(groups))
        for a, b in itertools.combinations([holder for holder in groups if groups[holder]], 2):
            if groups[a] & groups[b]:
                state.link(a, frozenset([b]))
