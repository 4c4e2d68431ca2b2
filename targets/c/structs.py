"""Prints structs, with the exact layout of their dtypes. A complex number is one too."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from polykern.targets.c.dialect import Code, Precedence
from polykern.targets.c.halves import is_half
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import (
    Buffer,
    Member,
    Pointer,
    Scalar,
    Struct,
    Type,
    Vector,
    as_struct,
)
from polykern.transpiler.library import generators

if TYPE_CHECKING:
    from polykern.targets.c.expressions import Printer


class Padding(NamedTuple):
    offset: int
    size: int


def is_packed(struct: Struct) -> bool:
    return any(member.type.alignment > struct.alignment for member in struct.members)


def layout(struct: Struct) -> list[Member | Padding]:
    """The members by offset, and the gaps that C would not leave by itself."""
    slots: list[Member | Padding] = []
    end = 0

    def reach(offset: int, alignment: int) -> None:
        if offset != end + -end % min(alignment, struct.alignment):
            slots.append(Padding(end, offset - end))

    for member in sorted(struct.members, key=lambda member: member.offset):
        reach(member.offset, member.type.alignment)
        slots.append(member)
        end = member.offset + member.type.itemsize
    reach(struct.itemsize, struct.alignment)
    return slots


def is_plain(type: Type) -> bool:
    """Whether it is a struct whose text has just its members, in their order."""
    return isinstance(type, Struct) and layout(type) == list(type.members)


def types_within(type: Type) -> Iterator[Type]:
    """A type, its elements' and its members', at any depth."""
    yield type
    if isinstance(type, Pointer | Buffer):
        yield from types_within(type.element)
    for member in {member.type for member in type.members} if isinstance(type, Struct) else ():
        yield from types_within(member)


def own_structs(root: ir.Function) -> set[Type]:
    """The structs that no global array holds and no vendor code can fill. A vector may be a copy
    of any array's elements."""
    own: set[Type] = set()
    foreign: set[Type] = set()
    for function in traversal.functions(root):
        for var in (*function.parameters, *function.results, *traversal.mentions(function.body)):
            is_foreign = function.is_native or accesses.is_global(var)
            (foreign if is_foreign else own).add(var.type)
    own, foreign = (
        {each for type in types for each in types_within(type)} for types in (own, foreign)
    )
    return {type for type in own - foreign if not isinstance(type, Vector)}


class Structs:
    def __init__(self, printer: Printer) -> None:
        self.printer = printer
        self.dialect = printer.dialect
        self.names = printer.names

    def name(self, struct: Struct) -> str:
        """Defines it too, after the structs that it holds."""
        if struct not in self.printer.definitions:
            self.printer.definitions[struct] = self._definition(struct)
        return self.names[struct]

    def _definition(self, struct: Struct) -> str:
        slots = layout(struct)
        members = []
        for type, run in itertools.groupby(slots, lambda s: isinstance(s, Member) and s.type):
            names = ", ".join(self._declarator(struct, slot) for slot in run)
            members.append(f"{self.printer.stored_type(type) if type else 'char'} {names}")
        unusual = is_packed(struct) or len(slots) > len(struct.members)
        return self.printer.macros(
            "structure",
            name=self.names[struct],
            members=members,
            cpp=self.dialect.references,
            packed=is_packed(struct),
            static_assert=unusual and self.dialect.static_assert,
            size=struct.itemsize,
        )

    def _declarator(self, struct: Struct, slot: Member | Padding) -> str:
        if isinstance(slot, Member):
            return self.names.member(struct, slot.name)
        return f"{self.names.member(struct, f'padding_{slot.offset}', ours=True)}[{slot.size}]"

    def field(self, field: ir.Field | ir.Item) -> Code:
        code = self.place(field)
        native = is_half(field.type) and not self.printer.halves.is_stored(field.type)
        if native and self.dialect.references and lies_in_packed(field):
            # A class's operators would take a misaligned reference to it.
            return Code(f"{self.printer.type(field.type)}({code.text})")
        return code

    def place(self, field: ir.Field | ir.Item) -> Code:
        if isinstance(field, ir.Item) or isinstance(field.owner.type, Vector):
            return self.printer.vectors.item(field)
        struct = as_struct(field.owner.type)
        assert struct
        self.printer.type(field.owner.type)
        owner, dot = field.owner, "."
        match owner:
            case ir.Element(array, [ir.Literal(0)]) if generators.is_state(array.type):
                owner, dot = array, "->"
        code = self.printer.code(owner).within(Precedence.POSTFIX)
        return Code(f"{code}{dot}{self.names.member(struct, field.name)}")

    def construct(self, construct: ir.Construct) -> Code:
        struct = as_struct(construct.type)
        assert struct
        name, slots = self.printer.type(construct.type), layout(struct)
        items = dict(zip(struct.members, map(self.initialiser, construct.items), strict=True))
        if self.dialect.references:
            listed = [items[slot] if isinstance(slot, Member) else "{}" for slot in slots]
            return Code(f"{name}{{{', '.join(listed)}}}")
        listed = list(items.values())
        if slots != list(struct.members):
            members = [slot for slot in slots if isinstance(slot, Member)]
            listed = [f".{self.names.member(struct, m.name)} = {items[m]}" for m in members]
        return Code(f"({name}){{{', '.join(listed)}}}")

    def initialiser(self, item: ir.Expr) -> str:
        """In its own type, since C++ narrows nothing between braces."""
        code = self.printer.exact(item)
        chooses_bits = isinstance(item, ir.Select) and self.printer.halves.is_stored(item.type)
        if chooses_bits or (item.type is Scalar.BOOL and _may_be_int(item)):
            assert isinstance(item.type, Scalar)
            return self.printer.cast(code, item.type).text
        return code.text


def lies_in_packed(value: ir.Expr) -> bool:
    if not isinstance(value, ir.Field | ir.Item):
        return False
    owner = value.owner
    return (isinstance(owner.type, Struct) and is_packed(owner.type)) or lies_in_packed(owner)


def _may_be_int(truth: ir.Expr) -> bool:
    match truth:
        case ir.Select():  # of a stored byte and a bool, perhaps
            return True
        case ir.Op("uniform", [operand]):
            return _may_be_int(operand)
    return isinstance(truth, ir.Op) and truth.name.startswith("bit_")
