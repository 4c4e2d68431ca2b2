"""Where an access goes: an array as a flat one of scalars, and how the index varies by lane."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from polykern.targets.cpu.vectorise.registers import as_pointer, has_register
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, as_struct


class Index(NamedTuple):
    """A part of a valid index cannot wrap within a pack, so it keeps its slope in a wider type."""

    value: ir.Expr
    slope: ir.Expr | None

    @staticmethod
    def of(value: ir.Expr, shapes: Shapes) -> Index:
        match value:
            case ir.Cast(operand, Scalar.INT64) if operand.type is Scalar.INT32:
                return Index.of(operand, shapes)
        return Index(value, shapes.slope(value))

    @property
    def constant_slope(self) -> int | None:
        return integer_value(self.slope) if self.slope else None

    def cast(self, type: Scalar) -> Index:
        return Index(builder.cast(self.value, type), self.slope and builder.cast(self.slope, type))

    def plus(self, other: Index) -> Index:
        type = max(builder.scalar(self.value), builder.scalar(other.value), key=lambda t: t.bits)
        a, b = self.cast(type), other.cast(type)
        slope = a.slope and b.slope and builder.op("add", a.slope, b.slope)
        return Index(builder.op("add", a.value, b.value), slope)

    def times(self, factor: int) -> Index:
        slope = self.slope and builder.op("mul", self.slope, factor)
        return Index(builder.op("mul", self.value, factor), slope)

    def terms(self) -> tuple[frozenset[tuple[ir.Expr, int]], int]:
        """Its `coefficients`, to compare with another's."""
        coefficients, constant = self.coefficients()
        return frozenset(coefficients.items()), constant

    def coefficients(self) -> tuple[dict[ir.Expr, int], int]:
        """As a sum: what it multiplies by each number, and the constant."""
        found: Counter[ir.Expr | None] = Counter()

        def add(term: ir.Expr, factor: int) -> None:
            match term:
                case _ if (known := integer_value(term)) is not None:
                    found[None] += known * factor
                case ir.Op("add" | "sub" as name, (left, right)):
                    add(left, factor)
                    add(right, factor if name == "add" else -factor)
                case ir.Op("mul", (left, right)) if (known := integer_value(right)) is not None:
                    add(left, factor * known)
                case ir.Op("mul", (left, right)) if (known := integer_value(left)) is not None:
                    add(right, factor * known)
                case _:
                    found[term] += factor

        add(self.value, 1)
        return {term: n for term, n in found.items() if term}, found[None]


class Place(NamedTuple):
    array: ir.Expr
    at: Index
    type: Scalar

    @property
    def pointer(self) -> ir.Expr:
        return as_pointer(self.array, Scalar.UINT8 if self.type is Scalar.BOOL else self.type)

    @property
    def length(self) -> int | None:
        """Of an array that the kernel allocates, in these scalars."""
        if not isinstance(buffer := self.array.type, Buffer):
            return None
        return math.prod(buffer.shape) * buffer.element.itemsize // self.type.itemsize


def locate(access: ir.Expr, shapes: Shapes) -> Place | None:
    """Of an element, or a member of one. None if it is no scalar, or may not be aligned."""
    type, offset = access.type, 0
    while isinstance(access, ir.Field):
        struct = as_struct(access.owner.type)
        assert struct
        offset += struct.member(access.name).offset
        access = access.owner
    if not (isinstance(access, ir.Element) and isinstance(type, Scalar) and has_register(type)):
        return None
    if access.type.alignment < type.itemsize:
        return None
    array, index = _flat(access, shapes)
    if access.type is not type:
        member = Index.of(builder.number(offset // type.itemsize, Scalar.INT64), shapes)
        index = index.cast(Scalar.INT64).times(access.type.itemsize // type.itemsize).plus(member)
    return Place(array, index, type) if _has_elements(array, access) else None


def _has_elements(array: ir.Expr, element: ir.Element) -> bool:
    """A view of a struct's members counts in them, and its array in structs."""
    return isinstance(array.type, Pointer | Buffer) and array.type.element == element.type


def _flat(element: ir.Element, shapes: Shapes) -> tuple[ir.Expr, Index]:
    array = element.array
    index, *others = (Index.of(each, shapes) for each in element.indices)
    if isinstance(array.type, Buffer):
        for length, other in zip(array.type.shape[1:], others, strict=True):
            index = index.times(length).plus(other)
    elif isinstance(array, ir.Address) and array.element.type == element.type:
        array, start = _flat(array.element, shapes)
        index = start.plus(index)
    return array, index


def root(array: ir.Expr) -> ir.Expr:
    """The array that a view is of."""
    match array:
        case ir.Address(ir.Element(viewed)):
            return root(viewed)
    return array


def named(array: ir.Expr) -> str:
    """For a remark."""
    var = root(array)
    return f"`{var.name}`" if isinstance(var, ir.Var) and not var.generated else "an array"


def may_overlap(first: ir.Expr, second: ir.Expr, apart: Container[ir.Expr]) -> bool:
    """`apart` has the parameters that overlap no other."""
    a, b = root(first), root(second)
    if getattr(a.type, "space", None) is not getattr(b.type, "space", None):
        return False
    return a is b or not all(isinstance(e.type, Buffer) or e in apart for e in (a, b))
