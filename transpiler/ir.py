"""The IR: frozen, typed and structured, and close enough to C to print directly.

Tuples and array views are gone: each is its scalar and pointer parts. Nothing is weak, and
every conversion is a `Cast`. Expressions have no effects, so their order of evaluation never
matters; `Select`, `logical_and` and `logical_or` evaluate only the operands that they need.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal as OneOf

from polykern.transpiler.errors import Span
from polykern.transpiler.specialisation import Reference
from polykern.transpiler.types import Buffer, Pointer, Scalar, Type

# Expressions


@dataclass(frozen=True, eq=False)
class Var:
    """A variable or parameter of one function, known by identity: names may repeat.

    Variables with the same `slot` and type are one Python name at different times. They are
    never live at once, so they may share storage.
    """

    name: str
    type: Type
    slot: str | None = None
    generated: bool = False  # the user never wrote this name, so a pass may remove it


@dataclass(frozen=True)
class Literal:
    value: bool | int | float  # exact in its type; may be negative, infinite or NaN
    type: Scalar
    origin: str | None = None  # the Python that was folded into it, if that named constants
    hexadecimal: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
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
class Lookup:
    table: Table
    index: Expr

    @property
    def type(self) -> Scalar:
        return self.table.items[0].type


IdKind = OneOf["global_id", "global_size", "local_id", "group_id", "num_groups"]


@dataclass(frozen=True)
class Id:
    """Only in the kernel's own body; helpers are passed theirs. The last axis is the fastest."""

    kind: IdKind
    axis: int
    type: Scalar


@dataclass(frozen=True)
class Op:
    """A row of `operations.OPERATIONS`, applied."""

    name: str
    operands: tuple[Expr, ...]
    type: Scalar


@dataclass(frozen=True)
class Cast:
    """Converts as `astype` does: to bool is `!= 0`, and between integers wraps."""

    operand: Expr
    type: Scalar


@dataclass(frozen=True)
class Select:
    condition: Expr
    if_true: Expr
    if_false: Expr
    type: Scalar | Pointer


@dataclass(frozen=True)
class Element:
    """An array element; as an expression, its value.

    A `Pointer` has one index, a flat offset, and a `Buffer` one for each axis. Indices have
    the index type or are `int64`.
    """

    array: Expr
    indices: tuple[Expr, ...]

    @property
    def type(self) -> Scalar:
        assert isinstance(self.array.type, Pointer | Buffer)
        return self.array.type.element


@dataclass(frozen=True)
class Address:
    """A pointer to an element, which is not read: the start of a view."""

    element: Element
    type: Pointer


@dataclass(frozen=True)
class Call:
    """A call of a pure function with one result."""

    function: Function
    arguments: tuple[Expr, ...]

    @property
    def type(self) -> Type:
        return self.function.results[0].type


Expr = Var | Literal | Constant | Lookup | Id | Op | Cast | Select | Element | Address | Call

# Statements


@dataclass(frozen=True, kw_only=True)
class Statement:
    span: Span
    comment: str | None = None  # the user's, from the end of the (first) line


@dataclass(frozen=True)
class Comment(Statement):
    """One line of the user's comments, without its `#`."""

    text: str


@dataclass(frozen=True)
class Blank(Statement):
    """An empty line of the user's."""


@dataclass(frozen=True)
class Allocate(Statement):
    """Declares an uninitialised `Buffer`, in a function's outermost block; a shared one only
    in the kernel's. `extents` spells its shape in literals, constants and plain arithmetic."""

    var: Var
    extents: tuple[Expr, ...]


@dataclass(frozen=True)
class Declare(Statement):
    """Declares a variable that a later statement assigns."""

    var: Var
    zeroed: bool = False  # some path may read it unassigned


# How a statement declares the variable that it assigns: "const" if nothing else assigns it.
Declares = OneOf["const", "variable"] | None


@dataclass(frozen=True)
class Assign(Statement):
    var: Var
    value: Expr
    declares: Declares = None


@dataclass(frozen=True)
class Store(Statement):
    element: Element
    value: Expr


AtomicKind = OneOf["add", "sub", "min", "max", "and", "or", "xor", "exchange", "cas"]


@dataclass(frozen=True)
class Atomic(Statement):
    """A relaxed update of a global or shared `int32`, `uint32` or `float32`.

    `cas` has the operands (expected, value) and compares bits. Float `min` and `max` propagate
    NaN. `result` gets the old value.
    """

    kind: AtomicKind
    element: Element
    operands: tuple[Expr, ...]
    result: Var | None = None
    declares: Declares = None


@dataclass(frozen=True)
class Invoke(Statement):
    """A call with effects, or with other than one result.

    `results` has a distinct variable for each of the function's, or is empty to discard a
    single one. Only a single result is ever declared here.
    """

    function: Function
    arguments: tuple[Expr, ...]
    results: tuple[Var, ...] = ()
    declares: Declares = None


@dataclass(frozen=True)
class Barrier(Statement):
    """Waits for the group, and orders its shared and global accesses."""


@dataclass(frozen=True)
class Assert(Statement):
    """Only in a checked specialisation."""

    condition: Expr
    message: str


@dataclass(frozen=True)
class If(Statement):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class While(Statement):
    condition: Expr
    body: Block


@dataclass(frozen=True)
class For(Statement):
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


@dataclass(frozen=True)
class Break(Statement):
    pass


@dataclass(frozen=True)
class Continue(Statement):
    pass


@dataclass(frozen=True)
class Return(Statement):
    values: tuple[Expr, ...] = ()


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


@dataclass(frozen=True, eq=False)
class Function:
    """One specialisation of a Python function, known by identity: names may repeat.

    Parameters are scalars and pointers, passed by value; the body may assign them. `results`
    only name and type what `Return` gives, and never appear in the body.
    """

    name: str
    parameters: tuple[Var, ...]
    results: tuple[Var, ...]
    body: Block = field(repr=False)
    span: Span = field(repr=False)
    docstring: str | None = None
    pure: bool = True  # it writes only its own private arrays, and has no barrier or assert
    prelude: bool = False  # polykern's own, so its spans are not the user's


@dataclass(frozen=True)
class Binding:
    """What a launch passes for one parameter of the kernel, converted to the parameter's type."""

    reference: Reference
    part: OneOf["value", "pointer", "shape", "stride"]  # strides count elements
    axis: int = 0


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

    @property
    def cooperative(self) -> bool:
        return self.group_size is not None
