"""The expressions of the IR, none of which has an effect."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, get_args
from typing import Literal as OneOf

from polykern.transpiler.checks import Check, Requirement
from polykern.transpiler.errors import Span
from polykern.transpiler.ir.types import (
    Buffer,
    Data,
    Pointer,
    Scalar,
    Struct,
    Type,
    Vector,
    as_struct,
)

if TYPE_CHECKING:
    from polykern.transpiler.ir.functions import Function


class Node:
    """An expression or a statement. Each keyword of a subclass names some of its fields.

    `operands` hold the expressions that it evaluates, singly or in a tuple. `blocks` hold nested
    statements. `assigns` holds the variables that it assigns: one, a tuple, or None.
    """

    operand_fields: ClassVar[tuple[str, ...]]
    block_fields: ClassVar[tuple[str, ...]]
    assigned_field: ClassVar[str]

    def __init_subclass__(cls, *, operands: str, blocks: str = "", assigns: str = "") -> None:
        cls.operand_fields = tuple(operands.split())
        cls.block_fields = tuple(blocks.split())
        cls.assigned_field = assigns


@dataclass(frozen=True, eq=False)
class Whole:
    """A tuple whose items have a variable each, known by identity. A target may write it as one
    variable again, of this name, slot and origin."""

    name: str
    length: int
    slot: str | None
    generated: bool
    within: Within | None


class Within(NamedTuple):
    whole: Whole
    position: int


@dataclass(frozen=True, eq=False)
class Var(Node, operands=""):
    """A variable or parameter of one function, known by identity: names may repeat.

    Variables with the same `slot` and type are one Python name at different times. They are
    never live at once, so they may share storage.
    """

    name: str
    type: Type
    slot: str | None = None
    generated: bool = False  # the user never wrote this name, so a pass may remove it
    within: Within | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Literal(Node, operands=""):
    value: bool | int | float  # exact in its type; may be negative, infinite or NaN
    type: Scalar
    origin: str | None = None  # the Python that was folded into it, if that named constants
    hexadecimal: bool = False
    exact: float | None = field(default=None, compare=False)  # of a Python number, before rounding


@dataclass(frozen=True, eq=False)
class Constant(Node, operands=""):
    """A named number at file scope, known by identity."""

    name: str
    value: Literal

    @property
    def type(self) -> Scalar:
        return self.value.type


@dataclass(frozen=True, eq=False)
class Table:
    """Named numbers at file scope, known by identity, for a `Lookup` to index."""

    name: str
    items: tuple[Literal, ...]


@dataclass(frozen=True)
class Lookup(Node, operands="index"):
    table: Table
    index: Expr

    @property
    def type(self) -> Scalar:
        return self.table.items[0].type


IdKind = OneOf["global_id", "global_size", "local_id", "group_id", "num_groups"]
# These have only axis 0. Subgroups are consecutive runs of a group's work-items in row-major
# order, and `subgroup_size` is the width of a full one.
SubgroupIdKind = OneOf["subgroup_size", "subgroup_id", "lane_id"]


@dataclass(frozen=True)
class Id(Node, operands=""):
    """Only in the kernel's own body; helpers are passed theirs. The last axis is the fastest."""

    kind: IdKind | SubgroupIdKind
    axis: int
    type: Scalar

    @property
    def is_of_subgroup(self) -> bool:
        return self.kind in get_args(SubgroupIdKind)


@dataclass(frozen=True)
class Op(Node, operands="operands"):
    """A row of `operations.OPERATIONS`, applied."""

    name: str
    operands: tuple[Expr, ...]
    type: Scalar


@dataclass(frozen=True)
class Cast(Node, operands="operand"):
    """Converts as `astype` does: to bool is `!= 0`, and between integers wraps."""

    operand: Expr
    type: Scalar


@dataclass(frozen=True)
class Select(Node, operands="condition if_true if_false"):
    condition: Expr
    if_true: Expr
    if_false: Expr
    type: Data | Pointer
    # The condition is true in nearly every launch, so it is worth a specialisation to drop it.
    is_usual: bool = False


@dataclass(frozen=True)
class Element(Node, operands="array indices"):
    """An array element; as an expression, its value.

    A `Buffer` has an index for each axis. A `Pointer` has one, which counts elements: for an array
    with several axes or a stride, that is an `Offset` until the passes flatten it. Indices have
    the index type or are `int64`.
    """

    array: Expr
    indices: tuple[Expr, ...]

    @property
    def type(self) -> Data:
        assert isinstance(self.array.type, Pointer | Buffer)
        return self.array.type.element


@dataclass(frozen=True)
class Offset(Node, operands="indices lengths strides"):
    """How many elements after an array's first is the one with these indices, one for each axis.

    A contiguous array gives the `lengths` of its axes after the first, and any other its `strides`.
    """

    indices: tuple[Expr, ...]
    lengths: tuple[Expr, ...]
    strides: tuple[Expr, ...]
    type: Scalar


@dataclass(frozen=True)
class Field(Node, operands="owner"):
    """A member of a struct. Of an `Element`, only that member is read."""

    owner: Expr
    name: str

    @property
    def type(self) -> Data:
        struct = as_struct(self.owner.type)
        assert struct
        return struct.member(self.name).type


@dataclass(frozen=True)
class Construct(Node, operands="items"):
    """A struct, from a value of each member's type."""

    items: tuple[Expr, ...]
    type: Data


@dataclass(frozen=True)
class Item(Node, operands="owner index"):
    """A vector's item at an index from 0, which is typed and bounded as an `Element`'s is. At a
    literal index it is a `Field` instead."""

    owner: Expr
    index: Expr

    @property
    def type(self) -> Data:
        assert isinstance(self.owner.type, Vector)
        return self.owner.type.item


@dataclass(frozen=True)
class Replaced(Node, operands="owner indices value"):
    """A vector with another value at these indices, each as in an `Item`. `v[i][j] = x` assigns
    `Replaced(v, (i, j), x)` to `v`, and is printed as it was written. Any other struct may
    stand for the vector, with a literal for its member's position."""

    owner: Expr
    indices: tuple[Expr, ...]
    value: Expr

    @property
    def type(self) -> Struct:
        assert isinstance(self.owner.type, Struct)
        return self.owner.type


@dataclass(frozen=True)
class Bounded(Node, operands="index extent"):
    """An index on one axis, of any integer type, that must be in `[-extent, extent)`; as an
    expression, its position from the start, in the extent's type.

    `sign`, `tested` and `nonempty` say what is left to do, once the analysis of integers has had
    its say.
    """

    index: Expr
    extent: Expr
    array: str  # as the user wrote it
    axis: int
    span: Span
    sign: int = 0  # 1 if the index is never negative, and -1 if it always is
    tested: bool = True  # it may be out of bounds, and the kernel must find out
    nonempty: bool = False  # the extent is at least 1, so position 0 can stand in for a bad one
    # For the error's words: so many further elements are accessed too. They have been taken off
    # the extent, which may thus be negative, and the index is already a position.
    further: int = 0

    @property
    def type(self) -> Type:
        return self.extent.type

    @property
    def check(self) -> Check:
        signed = isinstance(self.index.type, Scalar) and not self.index.type.is_unsigned
        return Check(self.span, "index", self.array, signed, self.axis, self.further)


@dataclass(frozen=True)
class Valid(Node, operands="operand"):
    """An integer that the kernel tests. Only in a checked specialisation.

    A divisor or a step must not be zero, a shift's count or an exponent must not be negative, and
    a Python int must `fit` the `holder` that it is about to meet. One that fails is reported, and
    counts as 1 from then on, so that what has been proven of the rest of the kernel still holds.
    """

    operand: Expr
    requirement: Requirement
    holder: Scalar | None = None
    span: Span | None = None  # by default, its statement's

    @property
    def type(self) -> Type:
        return self.operand.type

    def check(self, statement: Span) -> Check:
        signed = self.type is not Scalar.UINT64
        return Check(self.span or statement, self.requirement, str(self.holder or ""), signed)


@dataclass(frozen=True)
class Address(Node, operands="element"):
    """A pointer to an element, which is not read: the start of a view."""

    element: Element
    type: Pointer


@dataclass(frozen=True)
class Call(Node, operands="arguments"):
    """A call of a pure function with one result."""

    function: Function
    arguments: tuple[Expr, ...]

    @property
    def type(self) -> Type:
        return self.function.results[0].type


Expr = (
    Var
    | Literal
    | Constant
    | Lookup
    | Id
    | Op
    | Cast
    | Select
    | Element
    | Offset
    | Field
    | Construct
    | Item
    | Replaced
    | Bounded
    | Valid
    | Address
    | Call
)
