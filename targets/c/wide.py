"""Gives `load_vec` and `store_vec` bodies that move vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from polykern.targets.c.dialect import Vectors
from polykern.targets.wrapping import indent
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.limits import WIDEST_ACCESS

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer


class _Wide(NamedTuple):
    """What one instruction moves."""

    type: str
    length: int  # in the array's elements
    punned: bool  # its lanes are not those elements


def reaches_shared(root: ir.Function) -> bool:
    return any(
        isinstance(function.meaning, ir.WideAccess) and _pointer(function).space is Space.SHARED
        for function in traversal.functions(root)
    )


def body(writer: Writer, function: ir.Function, access: ir.WideAccess) -> str | None:
    """None in a language that has no such accesses, where the portable body is as good."""
    if not (spelling := writer.dialect.vectors):
        return None
    moves, pointer = _Moves(writer, function, access, spelling), _pointer(function)
    assert isinstance(pointer.element, Scalar)
    wide = _choose(spelling, pointer.element, access.count)
    if not wide:
        return indent(moves.one_by_one())
    if not spelling.aligned:
        return indent(moves.at_once(wide))
    test = (pointer.space is Space.SHARED and spelling.aligned_shared) or spelling.aligned
    test = test.format(pointer=moves.start, bytes=wide.length * pointer.element.itemsize)
    clauses = [(test, indent(moves.at_once(wide)), "")]
    if access.kind == "store":
        otherwise = indent(_lines(moves.one_by_one(), spelling.apart))
        return indent(writer.macros("branch", clauses=clauses, otherwise=otherwise))
    branch = writer.macros("branch", clauses=clauses, otherwise="")
    return indent(_lines(branch, spelling.opaque.format(pointer=moves.start), moves.one_by_one()))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def _pointer(function: ir.Function) -> Pointer:
    pointer = function.parameters[0].type
    assert isinstance(pointer, Pointer)
    return pointer


def _choose(spelling: Vectors, element: Scalar, count: int) -> _Wide | None:
    """The widest vector that divides the access."""
    length = min(count & -count, WIDEST_ACCESS // element.itemsize)
    while length > 1:
        if type := spelling.types.get((element, length)):
            return _Wide(type, length, punned=False)
        for word in (Scalar.UINT32, Scalar.UINT16) if spelling.aligned else ():
            if type := spelling.types.get((word, length * element.itemsize // word.itemsize)):
                return _Wide(type, length, punned=True)
        length //= 2
    return None


class _Moves:
    """The function's value is one vector by now."""

    def __init__(
        self, writer: Writer, function: ir.Function, access: ir.WideAccess, spelling: Vectors
    ) -> None:
        self._printer, self._spelling, self._function = writer.printer, spelling, function
        self._loads, self._count = access.kind == "load", access.count
        (self._value,) = function.results if self._loads else function.parameters[1:]
        self._type = self._printer.type(self._value.type)
        self._is_native = self._printer.vectors.is_native(self._value.type)
        self._local = writer.names.fresh_in(function, "wide")
        self.start = writer.names[function.parameters[0]]

    def _places(self, type: str, count: int = 1) -> list[str]:
        """The memory, as so many values of a type."""
        space = self._printer.dialect.spaces.get(_pointer(self._function).space)
        words = " ".join(filter(None, (space, "const" * self._loads, type)))
        cast = f"({words}*){self.start}"
        return [f"({cast})[{k}]" for k in range(count)] if count > 1 else [f"*{cast}"]

    def _whole(self, type: str) -> str:
        (place,) = self._places(type)
        return f"return {place};" if self._loads else f"{place} = {self._text(self._value)};"

    def _text(self, value: ir.Expr) -> str:
        return self._printer.place(value).text

    def one_by_one(self) -> str:
        """Our own vectors are aligned only as their elements are."""
        if not self._is_native:
            return self._whole(self._type)
        places = [f"{self.start}[{k}]" for k in range(self._count)]
        if self._loads:
            return self._returned(places)
        items = map(self._text, vectors.items(self._value))
        return _lines(*(f"{place} = {item};" for place, item in zip(places, items, strict=True)))

    def _returned(self, items: list[str]) -> str:
        return f"return {self._printer.vectors.listed(vectors.type_of(self._value), items)};"

    def at_once(self, wide: _Wide) -> str:
        is_same = self._is_native and wide.type.removeprefix("packed_") == self._type
        if is_same and not self._spelling.by_lanes:
            return self._whole(wide.type)
        places = self._places(wide.type, self._count // wide.length)
        if wide.punned or (len(places) > 1 and self._spelling.aligned):
            return self._through_union(wide, places)
        return self._by_lanes(wide, places)

    def _through_union(self, wide: _Wide, places: list[str]) -> str:
        both, several = self._local, len(places) > 1
        parts = [f"parts[{k}]" for k in range(len(places))] if several else ["bits"]
        words = f"{wide.type} {f'parts[{len(places)}]' if several else 'bits'};"
        if self._loads:
            first = f"{{{', '.join(places)}}}" if several else places[0]
            union = f"const union {{ {words} {self._type} v; }} {both} = {{{first}}};"
            return _lines(union, f"return {both}.v;")
        union = f"const union {{ {self._type} v; {words} }} {both} = {{{self._text(self._value)}}};"
        pairs = zip(places, parts, strict=True)
        return _lines(union, *(f"{place} = {both}.{part};" for place, part in pairs))

    def _by_lanes(self, wide: _Wide, places: list[str]) -> str:
        spelling, length = self._spelling, wide.length
        if self._loads:
            names = [f"{self._local}{k if places[1:] else ''}" for k in range(len(places))]
            lanes = [spelling.lane.format(k=k, x="xyzw"[k]) for k in range(length)]
            pairs = zip(names, places, strict=True)
            loads = (f"const {wide.type} {name} = {place};" for name, place in pairs)
            return _lines(*loads, self._returned([name + lane for name in names for lane in lanes]))
        items = list(map(self._text, vectors.items(self._value)))
        runs = (", ".join(items[k : k + length]) for k in range(0, self._count, length))
        made = (spelling.make.format(type=wide.type, items=run) for run in runs)
        return _lines(*(f"{place} = {each};" for place, each in zip(places, made, strict=True)))
