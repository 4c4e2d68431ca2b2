"""The IR: frozen, typed and structured, and close enough to C to print directly.

Tuples and array views are gone: each is its scalar and pointer parts. Nothing is weak, and
every conversion is a `Cast`. Expressions have no effects, so their order of evaluation never
matters; `Select`, `logical_and` and `logical_or` evaluate only the operands that they need.

A struct is a whole value that never changes in a variable. A complex number is one too, of `real`
and `imag`: no `Literal`, `Op` or `Cast` takes or gives either.

Each node says in its own definition which of its fields are operands, nested blocks and assigned
variables, and each statement what effects it has. `traversal` and the passes go by those, so a new
node is walked and rebuilt at once, and one that leaves them out cannot be defined.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import ClassVar, get_args
from typing import Literal as OneOf

from polykern.transpiler.checks import Check, Requirement
from polykern.transpiler.conditions import Condition
from polykern.transpiler.errors import InternalError, Span
from polykern.transpiler.formulas import Formula
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Space, Type, as_struct
from polykern.transpiler.specialisation import Joined, Reference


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


# Expressions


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
    | Bounded
    | Valid
    | Address
    | Call
)

# Statements


@dataclass(frozen=True, kw_only=True)
class Statement(Node, operands=""):
    span: Span
    comment: str | None = None  # the user's, from the end of the (first) line

    @property
    def effects(self) -> Effect:
        raise InternalError(f"`{type(self).__name__}` does not declare its effects")


@dataclass(frozen=True)
class Comment(Statement, operands=""):
    """One line of the user's comments, without its `#`."""

    text: str

    effects = Effect.NONE


@dataclass(frozen=True)
class Blank(Statement, operands=""):
    """An empty line of the user's."""

    effects = Effect.NONE


@dataclass(frozen=True)
class Allocate(Statement, operands="extents"):
    """Declares an uninitialised `Buffer`, in a function's outermost block; a shared one only
    in the kernel's. `extents` spells its shape in literals, constants and plain arithmetic."""

    var: Var
    extents: tuple[Expr, ...]

    effects = Effect.NONE


@dataclass(frozen=True)
class Declare(Statement, operands=""):
    """Declares a variable that a later statement assigns."""

    var: Var
    zeroed: bool = False  # some path may read it unassigned

    effects = Effect.NONE


# How a statement declares the variable that it assigns: "const" if nothing else assigns it.
Declares = OneOf["const", "variable"] | None


@dataclass(frozen=True)
class Assign(Statement, operands="value", assigns="var"):
    var: Var
    value: Expr
    declares: Declares = None

    effects = Effect.NONE


@dataclass(frozen=True)
class Store(Statement, operands="element value"):
    element: Element
    value: Expr
    members: tuple[str, ...] = ()  # the way into a struct, whose other members stay as they are
    # It is the user's `+=`, `-=`, `|=`, `&=` or `^=`, and other work-items may update that place.
    is_update: bool = False

    @property
    def place(self) -> Expr:
        return _member_of(self.element, self.members)

    @property
    def effects(self) -> Effect:
        array = self.element.array.type
        is_own = isinstance(array, Buffer) and array.space is Space.PRIVATE
        return Effect.OWN_STORE if is_own else Effect.STORE


AtomicKind = OneOf[
    "add", "sub", "min", "max", "and", "or", "xor", "exchange", "cas", "load", "store"
]
UPDATE_OPERATIONS: dict[AtomicKind, str] = {
    "add": "add",
    "sub": "sub",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
}


def _member_of(element: Expr, members: tuple[str, ...]) -> Expr:
    return functools.reduce(Field, members, element)


@dataclass(frozen=True)
class Atomic(Statement, operands="element operands", assigns="result"):
    """A relaxed update of a global or shared integer or float of 32 or 64 bits.

    `cas` has the operands (expected, value) and compares bits; `load` has none, and writes
    nothing. Float `min` and `max` propagate NaN. `result` gets the old value, but not of a `store`.

    An `augmented` one is the user's `+=` or its like, and has no result. Its element may be of any
    real type, and its operand of another, in which the operation is then done.
    """

    kind: AtomicKind
    element: Element
    operands: tuple[Expr, ...]
    result: Var | None = None
    declares: Declares = None
    members: tuple[str, ...] = ()  # as in a `Store`
    augmented: bool = False

    effects = Effect.ATOMIC

    @property
    def place(self) -> Expr:
        return _member_of(self.element, self.members)

    @property
    def is_ordinary(self) -> bool:
        """Whether `pk.atomic_add` or one of its like could have made it."""
        return self.type.bits >= 32 and all(each.type is self.type for each in self.operands)

    @property
    def type(self) -> Scalar:
        type = self.place.type
        assert isinstance(type, Scalar)
        return type


@dataclass(frozen=True)
class Invoke(Statement, operands="arguments", assigns="results"):
    """A call with effects, or with other than one result.

    `results` has a distinct variable for each of the function's, or is empty to discard a
    single one. Only a single result is ever declared here.
    """

    function: Function
    arguments: tuple[Expr, ...]
    results: tuple[Var, ...] = ()
    declares: Declares = None

    @property
    def effects(self) -> Effect:
        return self.function.effects


Scope = OneOf["group", "subgroup"]


@dataclass(frozen=True)
class Barrier(Statement, operands=""):
    """Waits for the group or the subgroup, and orders its shared and global accesses."""

    scope: Scope = "group"

    @property
    def effects(self) -> Effect:
        waits = Effect.WAITS_FOR_GROUP if self.scope == "group" else Effect.WAITS_FOR_SUBGROUP
        return waits | Effect.ORDERS_MEMORY


@dataclass(frozen=True)
class Fence(Statement, operands=""):
    """Keeps this work-item's earlier accesses before its later ones, for the whole device."""

    effects = Effect.FENCE


ExchangeKind = OneOf["shuffle", "shuffle_up", "shuffle_down", "shuffle_xor", "ballot"]


@dataclass(frozen=True)
class Exchange(Statement, operands="operands", assigns="result"):
    """Passes values among the lanes of a subgroup, which all reach it. It orders no memory.

    A shuffle has the operands (value, `int32` lane, delta or mask), and its value is any scalar
    that is not complex. A lane whose source does not exist keeps its own value, whatever the
    second operand is, and in a partial subgroup too. `ballot` takes a bool and gives a `uint64`.
    """

    kind: ExchangeKind
    operands: tuple[Expr, ...]
    result: Var
    declares: Declares = None

    effects = Effect.WAITS_FOR_SUBGROUP


@dataclass(frozen=True)
class Print(Statement, operands="values"):
    """Writes its parts with nothing between them. Each is text, or a scalar that is not complex."""

    text: tuple[str, ...]  # before, between and after the values
    values: tuple[Expr, ...]
    complex_parts: frozenset[int] = frozenset()  # the values that need no ".0" when whole

    effects = Effect.PRINT


@dataclass(frozen=True)
class Assert(Statement, operands="condition"):
    """Only in a checked specialisation. A pass writes it out for all but `sim`."""

    condition: Expr
    message: str  # the error's whole first line
    survivable: bool = True  # as in a `Check`

    effects = Effect.ASSERT


@dataclass(frozen=True)
class If(Statement, operands="condition", blocks="then otherwise"):
    condition: Expr
    then: Block
    otherwise: Block = ()

    @functools.cached_property
    def effects(self) -> Effect:
        return effects_of(self.then + self.otherwise)


@dataclass(frozen=True)
class Unroll:
    """Asks the target's compiler to unroll a loop."""

    count: int


@dataclass(frozen=True)
class Vectorise:
    """Promises that a loop's rounds are independent, but for `bits = bits | x` in its outermost
    block, which gathers into a variable from outside."""


Hint = Unroll | Vectorise | None  # only targets give these


@dataclass(frozen=True)
class While(Statement, operands="condition", blocks="body"):
    condition: Expr
    body: Block
    hint: Hint = None

    @functools.cached_property
    def effects(self) -> Effect:
        return effects_of(self.body)


@dataclass(frozen=True)
class For(Statement, operands="start stop step", blocks="body", assigns="counter"):
    """Python's `range`. It declares `counter` (`int32` or `int64`, like the bounds), which
    only the body reads and nothing assigns. The body cannot change `stop` or `step`.

    `direction` is the sign of `step`, or 0 if that is known only at run time.
    """

    counter: Var
    start: Expr
    stop: Expr
    step: Expr
    direction: int
    body: Block
    hint: Hint = None

    @functools.cached_property
    def effects(self) -> Effect:
        return effects_of(self.body)


@dataclass(frozen=True)
class Break(Statement, operands=""):
    effects = Effect.NONE


@dataclass(frozen=True)
class Continue(Statement, operands=""):
    effects = Effect.NONE


@dataclass(frozen=True)
class Return(Statement, operands="values"):
    values: tuple[Expr, ...] = ()

    effects = Effect.NONE


Stmt = (
    Comment
    | Blank
    | Allocate
    | Declare
    | Assign
    | Store
    | Atomic
    | Invoke
    | Barrier
    | Fence
    | Exchange
    | Print
    | Assert
    | If
    | While
    | For
    | Break
    | Continue
    | Return
)
Block = tuple[Stmt, ...]

# Functions


@dataclass(frozen=True)
class Collective:
    """A reduction, scan or broadcast. All of its scope must reach it, and only a scan's result
    varies there. The barriers in it order nothing of the user's.

    `operator` is given where the function's first parameter and only result are one scalar, and
    it computes just what a vendor's primitive of that name may. An exclusive scan has none.
    """

    scope: Scope
    kind: OneOf["reduce", "scan", "broadcast"]
    operator: OneOf["add", "mul", "min", "max", "and", "or", "xor"] | None = None


@dataclass(frozen=True)
class WideAccess:
    """Moves `count` consecutive scalars, from its first parameter on, which points at them and may
    not be aligned. They are a load's results, and a store's other parameters."""

    kind: OneOf["load", "store"]
    count: int


@dataclass(frozen=True)
class Native:
    """The user's own code for the target being compiled for, in place of a body.

    `code` is text and the parameters that go between. It is an expression for the only result, or
    else statements. It writes through the pointers whose types are writable.
    """

    code: tuple[str | Var, ...]
    is_expression: bool
    includes: tuple[str, ...] = ()  # each with its <> or ""
    varies: bool = False  # its result may differ among work-items that pass the same arguments


@dataclass(frozen=True, eq=False)
class Function:
    """One specialisation of a Python function, known by identity: names may repeat.

    Parameters are scalars, structs and pointers, passed by value; the body may assign them.
    `results` only name and type what `Return` gives, and never appear in the body.

    `meaning` lets a target use its vendor's own way instead of the body, so passes keep the
    parameters and results that it speaks of.
    """

    name: str
    parameters: tuple[Var, ...]
    results: tuple[Var, ...]
    body: Block = field(repr=False)
    span: Span = field(repr=False)
    docstring: str | None = None
    pure: bool = True  # it writes only its own private arrays, and has no other effect
    prelude: bool = False  # polykern's own, so its spans are not the user's
    meaning: Collective | WideAccess | Native | None = None
    symbol: str | None = None  # of a kernel whose text is to have another name than its Python

    @property
    def is_native(self) -> bool:
        return isinstance(self.meaning, Native)

    @functools.cached_property
    def effects(self) -> Effect:
        """Those of a call of it."""
        effects = effects_of(self.body) & ~Effect.OWN_STORE
        if self.is_native:
            effects = Effect.VENDOR_CODE | Effect.ORDERS_MEMORY  # it may hold a barrier
        elif isinstance(self.meaning, Collective):
            effects &= ~Effect.ORDERS_MEMORY
        # A pure function stores only to its own arrays, even if through pointers.
        return effects & ~Effect.STORE if self.pure else effects | Effect.IMPURE_CALL


@dataclass(frozen=True)
class Binding:
    """What a launch passes for one parameter of the kernel, converted to the parameter's type.

    No parameter of a kernel is a struct or a complex number: each member is bound apart.
    """

    reference: Reference
    part: OneOf["value", "pointer", "shape", "stride"]  # strides count elements
    axis: int = 0
    weak: bool = field(default=False, compare=False)  # the value is one of Python's numbers


@dataclass(frozen=True)
class Kernel:
    function: Function
    bindings: tuple[Binding, ...]  # one for each of the function's parameters
    signature: str  # for the header: "saxpy(a: float, x: float32[:], y: float32[:])"
    rank: int
    group_size: tuple[int, ...] | None  # None for a plain kernel, whose guard a target writes
    index_type: Scalar
    fast_math: bool
    disjoint: bool  # no written array overlaps another, so pointers may be `restrict`
    fits: tuple[tuple[Reference, Scalar], ...] = ()  # weak arguments, and types they must fit
    checks: tuple[Check, ...] = ()  # what a checked build may report
    fma: bool = True  # a multiply and an add may be fused
    joined: Joined = ()  # for a target whose buffers may not overlap
    conditions: tuple[Condition, ...] = ()  # it is right only for launches that meet them all
    sure_bounds: tuple[Condition, ...] = ()  # a launch that fails one is out of bounds
    formulas: tuple[Formula, ...] = ()  # for the bindings whose values the host computes
    inputs: tuple[tuple[Var, Binding], ...] = ()  # with formulas: its parameters without them

    @property
    def cooperative(self) -> bool:
        return self.group_size is not None
