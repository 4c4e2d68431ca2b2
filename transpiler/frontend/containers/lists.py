"""Changing a list, which gives its variable a new value. `aliasing.lists` sees that nothing else
could tell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import lists as sharing
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.containers import packing
from polykern.transpiler.frontend.core import name_uses, numbers, primitives, scope
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import NONE, Array, List, Number, Tuple, Value
from polykern.transpiler.frontend.operators import arithmetic, members, picking, sequences
from polykern.transpiler.source import syntax


class Place:
    """A list in a variable, at any depth, just after `written` has been evaluated to it."""

    def __init__(self, frame: Frame, written: syntax.Expr) -> None:
        self._frame, self._written = frame, written
        path: list[Number] = []
        while isinstance(written, syntax.Subscript) and written in frame.lists.positions:
            path.insert(0, frame.computed(frame.lists.positions[written], "index"))
            written = written.value
        if not (isinstance(written, syntax.Name) and scope.is_local(frame, written.name)):
            raise CompileError(
                "a kernel changes only a list that it has made, through the name of its variable",
                self._written.span,
                "assign a copy to a variable first: `items = list(...)`",
            )
        if frame.program.captures.is_fusing:
            raise CompileError("a fused function cannot change a list", hint="make a new one")
        self._name, self._path = written.name, path
        if self._name not in frame.lists.changed:
            frame.lists.changed.add(self._name)
            frame.lists.are_followed = frame.lists.is_news = True

    def _whole(self) -> Value:
        if self._name in self._frame.rebound:
            raise CompileError(
                f"`:=` cannot assign `{self._name}` where its list is changed",
                hint="assign on a line of its own",
            )
        return scope.read(self._frame, self._name, self._written.span)

    def item(self, position: Number) -> Value:
        found = self._whole()
        for index in (*self._path, position):
            assert isinstance(found, Tuple)
            found = picking.tuple_item(self._frame, found, index)
        return found

    def set_item(self, position: Number, item: Value) -> None:
        frame, path = self._frame, [*self._path, position]
        item, whole = sharing.held(frame, item), self._whole()
        before = frame.variables.read(self._name)
        assert before
        varies = any(index.value is None for index in path)
        packs = varies or before.packs
        if packs and (made := packing.replaced(frame.widths, self._name, whole, path, item)):
            frame.variables.pack(before)
            frame.variables.pack(frame.variables.definition(self._place, self._name).web)
            return self._assign(whole, made)
        item = frame.snapshot(item, "value", lambda _: varies)
        return self._assign(whole, _with(frame, whole, path, lambda _: item))

    def set_items(self, items: Sequence[Value]) -> None:
        frame, whole = self._frame, self._whole()
        for index in self._path:
            numbers.constant_integer(index, "the position of a list that is changed as a whole")
        given = sharing.held(frame, sequences.make_tuple(items)).items

        def refilled(old: Value) -> Value:
            assert isinstance(old, List)
            return List(given, shares=old.shares)

        self._assign(whole, _with(frame, whole, self._path, refilled))

    @property
    def _place(self) -> object:
        return self._frame.place(self._written, "changed")

    def _assign(self, whole: Value, new: Value) -> None:
        if self._frame.lists.is_news:  # no branch or loop around it has followed the name
            return
        sharing.change(self._frame, self._name, _paths(whole, self._path))
        scope.assign(self._frame, self._place, self._name, new)


def _positions(sequence: Tuple, index: Number) -> Sequence[int]:
    every = range(len(sequence.items))
    return every if index.value is None else [every[int(index.value.real)]]


def _paths(whole: Value, path: Sequence[Number]) -> Iterator[sharing.Path]:
    """All that it may be."""
    if not path:
        yield ()
        return
    assert isinstance(whole, Tuple)
    for k in _positions(whole, path[0]):
        yield from ((k, *rest) for rest in _paths(whole.items[k], path[1:]))


def _with(
    frame: Frame,
    whole: Value,
    path: Sequence[Number],
    change: Callable[[Value], Value],
    is_meant: Number | None = None,
) -> Value:
    """The value with what is at `path` changed, if this is the part of it that `is_meant`."""
    is_meant = is_meant or numbers.boolean(True)
    if not path:
        return choose(frame, is_meant, lambda: change(whole), lambda: whole)
    assert isinstance(whole, Tuple)
    index, items = path[0], list(whole.items)
    for k in _positions(whole, index):
        test = is_meant
        if index.value is None:
            is_here = arithmetic.compare(frame, "==", index, frame.weak(k))
            test = primitives.both("logical_and", is_meant, is_here)
        items[k] = _with(frame, items[k], path[1:], change, test)
    return replace(whole, items=tuple(items), name=None)


def item_place(
    frame: Frame, target: syntax.Subscript, owner: List, index: Value
) -> tuple[Callable[[], Value], Callable[[Value], None]]:
    """How to read and to assign `owner[index]`."""
    if name_uses.named(target):
        raise CompileError(
            "`:=` cannot be in the index of a list that is changed", hint="assign on a line before"
        )
    position = frame.computed(members.position_in(frame, owner, index), "index")
    place, frame.lists.positions[target] = Place(frame, target.value), position
    with frame.nested():
        place.item(position)  # which refuses a constant that is out of range
    return functools.partial(place.item, position), functools.partial(place.set_item, position)


def in_place(frame: Frame, written: syntax.Expr, symbol: str, old: List, operand: Value) -> None:
    if isinstance(operand, Array):  # NumPy's operator goes first, and makes a new array
        made = members.binary(frame, symbol, old, operand)
        if isinstance(written, syntax.Subscript):
            return Place(frame, written.value).set_item(frame.lists.positions[written], made)
        assert isinstance(written, syntax.Name)
        return scope.assign(frame, frame.place(written), written.name, made)
    if symbol == "+":
        operand = List(tuple(sequences.all_items(frame, operand, "`+=`")))
    result = members.binary(frame, symbol, old, operand)
    if not isinstance(result, List):
        raise CompileError(f"`{symbol}=` cannot change a list", hint="make it an array: np.array()")
    return Place(frame, written).set_items(result.items)


def _changing(
    new_items: Callable[..., Sequence[Value]],
) -> Callable[..., Value]:
    @functools.wraps(new_items)
    def method(owner: List, frame: Frame, /, *arguments: Value, **keywords: Value) -> Value:
        match call := frame.call:
            case syntax.Call(syntax.Attribute(written)) if call.span == frame.span:
                place = Place(frame, written)
                place.set_items(new_items(owner, frame, *arguments, **keywords))
                return NONE
        raise CompileError(
            "a call that changes a list must be a statement of its own",
            hint="write `items.append(v)` alone on its line; for `v = items.pop()`, "
            "write `*items, v = items`",
        )

    return method


def _insert(owner: List, frame: Frame, index: Value, item: Value, /) -> Sequence[Value]:
    at = numbers.constant_integer(index, "the position of insert()")
    return [*owner.items[:at], item, *owner.items[at:]]


def _pop(owner: List, frame: Frame, index: Value | None = None, /) -> Sequence[Value]:
    at = numbers.constant_integer(index, "the position of pop()") if index else -1
    picking.tuple_item(frame, owner, frame.weak(at))
    return [*owner.items[:at], *owner.items[at:][1:]]


def _sort(
    owner: List, frame: Frame, /, *, key: Value = NONE, reverse: Value | None = None
) -> Sequence[Value]:
    rule = rule_for(sorted)
    assert rule
    return sequences.all_items(frame, rule(frame, owner, key=key, reverse=reverse), "sort()")


METHODS: dict[str, Callable[..., Value]] = {
    "append": _changing(lambda owner, frame, item, /: [*owner.items, item]),
    "extend": _changing(
        lambda owner, frame, items, /: [
            *owner.items,
            *sequences.all_items(frame, items, "extend()"),
        ]
    ),
    "insert": _changing(_insert),
    "pop": _changing(_pop),
    "reverse": _changing(lambda owner, frame, /: owner.items[::-1]),
    "sort": _changing(_sort),
    "copy": lambda owner, frame, /: List(owner.items),
}
