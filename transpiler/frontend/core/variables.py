"""A function's local names, split into webs.

Python lets one name hold unrelated things: `v = 1` and later `v = x[i]`. A *web*, as in register
allocation, is a set of a name's assignments that are tied together because they reach a common
read. Each web has its own kind and its own IR variables. So a name may change its type between
uses, and the two arms of an `if` share a variable only when something after them reads it.

Definitions and webs last from one pass over the body to the next. A pass is final if no web
changed after something in that pass had used its variables.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.containers import packing
from polykern.transpiler.frontend.core import kinds, numbers
from polykern.transpiler.frontend.core.values import (
    Leaf,
    Number,
    Packed,
    Value,
    Widths,
    arrays_in,
    leaves,
    map_leaves,
)
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar


@dataclass(eq=False)
class Definition:
    """An assignment of a name, or a place where paths meet (`sources` are what they bring)."""

    name: str
    web: Web
    sources: set[Definition] = field(default_factory=set)
    read: bool = False
    partial: bool = False  # some path goes around it with the name unassigned
    signature: Hashable = None  # of its latest kind
    inputs: Sequence[Definition] = ()  # what its statement read
    sizes: set[int] = field(default_factory=set)  # of the values that passes have given it


@dataclass
class Storage:
    """A web's variables in this pass, and the value that a read gives."""

    value: Value
    variables: list[ir.Var]
    signature: Hashable

    @functools.cached_property
    def has_arrays(self) -> bool:
        return any(arrays_in(self.value))


@dataclass(eq=False)
class Web:
    members: list[Definition] = field(default_factory=list)
    counts: Counter[Hashable] = field(default_factory=Counter)
    assigned: dict[Hashable, tuple[Value, Span]] = field(default_factory=dict)
    accumulates: Scalar | None = None  # the type that its weak start is given
    pins: dict[Scalar, Span] = field(default_factory=dict)  # dtypes that annotate some members
    # Of its small arrays, by position: those that change, and whether they then need 64 bits;
    changed: dict[int, bool] = field(default_factory=dict)
    references: set[int] = field(default_factory=set)  # and those in another name's variable
    own_slot: bool = False  # a view of it outlasts its name, whose later webs need other storage
    has_zero_d: bool = False  # one of its numbers may be an array in Python
    packs: bool = False  # it holds a list as one vector
    marker: ir.Var | None = None  # stands for it in the test that it has been assigned

    @property
    def single(self) -> bool:
        return len(self.members) == 1

    def starts_weak(self, to: Scalar) -> bool:
        parts = (leaf for kind, _ in self.assigned.values() for leaf in leaves(kind))
        return any(_started_as(to, leaf) is not leaf for leaf in parts)


def _is_weak(leaf: Leaf) -> bool:
    return isinstance(leaf, Number) and leaf.weak


def _started_as(scalar: Scalar, leaf: Leaf) -> Leaf:
    held = "biuf" if scalar.is_float else "biu"
    starts = isinstance(leaf, Number) and leaf.weak and leaf.type.kind in held
    return numbers.placeholder(scalar, numbers.holding_strength(scalar)) if starts else leaf


def _is_small(leaf: Leaf) -> bool:
    type = _element_of(leaf)
    return isinstance(type, Scalar) and type is not Scalar.BOOL and type.bits < 32


def _element_of(leaf: Leaf) -> object:
    return leaf.type.element if isinstance(leaf, Packed) else leaf.type


def _is_partial(definition: Definition | None) -> bool:
    return definition is None or definition.partial


Reaching = dict[str, Definition | None]


class Variables:
    def __init__(self, widths: Widths, widens: bool) -> None:
        self._widths = widths
        self._widens = widens  # accumulators
        self._definitions: dict[Hashable, Definition] = {}
        self._weak_names: set[str] = set()
        self.restart()

    def restart(self) -> None:
        self.reaching: Reaching = {}
        self.storage: dict[Web, Storage] = {}
        self.inputs: list[Definition] = []
        self.stale = False
        self._failed: list[Web] = []  # that a statement with an error reads and assigns

    def note_failure(self, assigned: Container[str]) -> None:
        self._failed += (each.web for each in self.inputs if each.name in assigned)

    def widen_failures(self) -> bool:
        """Whether another pass may mend an error. In `h = (h * 31 + byte) % 1000000007`, the
        constant is refused before `h` can be seen to accumulate."""
        webs = [web for web in self._failed if not web.accumulates and web.starts_weak(Scalar.INT)]
        for web in webs:
            web.accumulates = Scalar.INT
        return bool(webs)

    def definition(self, place: Hashable, name: str) -> Definition:
        if (place, name) not in self._definitions:
            made = self._definitions[place, name] = Definition(name, Web())
            made.web.members.append(made)
        return self._definitions[place, name]

    def define(self, place: Hashable, name: str, value: Value, span: Span) -> Web:
        definition = self.reaching[name] = self.definition(place, name)
        definition.inputs, definition.partial = self.inputs, False
        web, kind = definition.web, kinds.runtime_kind(value)
        signature = kinds.signature(kind)
        if signature != definition.signature:
            definition.sizes.add(sum(1 for _ in leaves(kind)))
            if len(definition.sizes) > limits.TUPLE_SIZES:
                raise CompileError(
                    f"`{name}` grows with each round of its loop",
                    span,
                    "a tuple's length is fixed: keep the items in pk.private(...)",
                )
            if definition.signature is not None:
                web.counts[definition.signature] -= 1
                if not web.counts[definition.signature]:
                    del web.counts[definition.signature], web.assigned[definition.signature]
            definition.signature = signature
            web.counts[signature] += 1
            web.assigned.setdefault(signature, (kind, span))
            self._retire_if_changed(web)
        if any(map(_is_weak, leaves(kind))):
            self._weak_names.add(name)
        small = [
            _element_of(leaf)
            for leaf in leaves(kind)
            if name in self._weak_names and _is_small(leaf)
        ]
        if small and self._widens:
            half = any(isinstance(type, Scalar) and type.is_half for type in small)
            self._widen_accumulators(definition, Scalar.FLOAT32 if half else Scalar.INT)
        return web

    def pack(self, web: Web) -> None:
        self.stale |= not web.packs
        web.packs = True

    def read(self, name: str) -> Web | None:
        definition = self.reaching.get(name)
        if definition is None:
            return None
        self.inputs.append(definition)
        self._mark_read(definition)
        return definition.web

    def kind(self, web: Web) -> Value | None:
        """The join of a web's assignments; None if this pass is the first to look for one."""
        joined: Value | None = None
        for kind, span in sorted(web.assigned.values(), key=lambda entry: entry[1].line):
            if web.packs:  # as its assignment will give, once a pass has been there again
                kind = packing.packed(self._widths, web.members[0].name, kind)
            if web.accumulates:
                kind = map_leaves(kind, functools.partial(_started_as, web.accumulates))
            try:
                joined = kind if joined is None else kinds.join(joined, kind, self._widths)
            except CompileError as error:
                name = web.members[0].name
                first = min((s for _, s in web.assigned.values()), key=lambda s: s.line)
                related = [(f"`{name}` is also assigned here:", first)]
                raise CompileError(
                    f"`{name}`: {error.message}", span, error.hint, related
                ) from None
        return joined

    def joined_leaves(self, name: str) -> Iterator[Leaf]:
        """What a name is assigned, where several of its assignments reach one read."""
        for definition in self._definitions.values():
            if definition.name == name and not definition.web.single:
                for kind, _ in definition.web.assigned.values():
                    yield from leaves(kind)

    def snapshot(self, names: Iterable[str]) -> Reaching:
        return {name: self.reaching.get(name) for name in names}

    def meet(self, place: Hashable, paths: Sequence[Reaching]) -> None:
        """Continues from where these paths, each a snapshot of the same names, come together."""
        for name in paths[0]:
            arriving = {found for path in paths if (found := path[name])}
            if len(arriving) > 1:
                self.reaching[name] = self.definition(place, name)
                self.feed(self.definition(place, name), arriving)
                self.definition(place, name).partial = any(_is_partial(p[name]) for p in paths)
            else:
                only = self.reaching[name] = next(iter(arriving), None)
                if only:
                    only.partial |= not all(path[name] for path in paths)

    def loop_heads(self, place: Hashable, names: Iterable[str]) -> dict[str, Definition]:
        """Continues from the top of a loop, which its later rounds are yet to `feed`."""
        heads = {name: self.definition(place, name) for name in names}
        for name, head in heads.items():
            self.feed(head, [self.reaching.get(name)])
            head.partial = _is_partial(self.reaching.get(name))
        self.reaching |= heads
        return heads

    def feed(self, meeting: Definition, sources: Iterable[Definition | None]) -> None:
        for source in sources:
            if source and source is not meeting and source not in meeting.sources:
                meeting.sources.add(source)
                if meeting.read:
                    self._unite(meeting.web, source.web)
                    self._mark_read(source)

    def _mark_read(self, definition: Definition) -> None:
        pending = [definition]
        while pending:
            current = pending.pop()
            if not current.read:
                current.read = True
                for source in current.sources:
                    self._unite(current.web, source.web)
                    pending.append(source)

    def _unite(self, a: Web, b: Web) -> None:
        if a is b:
            return
        small, large = sorted((a, b), key=lambda web: len(web.members))
        for member in small.members:
            member.web = large
        large.members += small.members
        large.counts.update(small.counts)
        large.assigned |= small.assigned
        large.pins |= small.pins
        large.changed |= {
            k: wide or large.changed.get(k, False) for k, wide in small.changed.items()
        }
        large.references.clear()
        large.packs |= small.packs
        large.has_zero_d |= small.has_zero_d
        large.marker = large.marker or small.marker
        large.accumulates = large.accumulates or small.accumulates
        self._retire(small)
        self._retire(large)

    def _retire(self, web: Web) -> None:
        self.stale |= self.storage.pop(web, None) is not None

    def _retire_if_changed(self, web: Web) -> None:
        if web in self.storage:
            stored = self.storage.pop(web)
            stale, self.stale = self.stale, True  # stays so if the kinds do not join
            kind = self.kind(web)
            if kind is not None and kinds.signature(kind) == stored.signature:
                self.storage[web], self.stale = stored, stale

    def _widen_accumulators(self, definition: Definition, to: Scalar) -> None:
        """A small number computed from the name's own weak start would wrap or stall: widen it."""
        pending, seen = list(definition.inputs), set(definition.inputs)
        while pending:
            current = pending.pop()
            web = current.web
            if current.name == definition.name and web.starts_weak(to):
                self.stale |= not web.accumulates
                web.accumulates = web.accumulates or to
                return
            further = {*current.inputs, *current.sources} - seen
            seen |= further
            pending += further
