"""The statements of the IR."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING
from typing import Literal as OneOf

from polykern.transpiler.errors import InternalError, Span
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.expressions import (
    Element,
    Expr,
    Field,
    Node,
    Var,
)
from polykern.transpiler.ir.types import (
    Buffer,
    Scalar,
    Space,
)

if TYPE_CHECKING:
    from polykern.transpiler.ir.functions import Function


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
    in the kernel's. `extents` spells its shape in literals, constants and plain arithmetic,
    or is the one parameter that has the length of a shared array that the launch sizes."""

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
    """A relaxed update of a global or shared integer or float of 32 or 64 bits, or for
    `add` and `sub`, of a float of 16.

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
    # By position, those of Python's format specifications that a `printf` has too:
    # [<][+ ][#][0][width][.precision]type. Only floats have `#`, and `x`, `X` and `o` no sign.
    specifications: tuple[tuple[int, str], ...] = ()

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
    """Promises that a loop's rounds are work-items, of which there are at least 1, and `most`."""

    most: int


Hint = Unroll | Vectorise | None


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
