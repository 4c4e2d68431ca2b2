"""What an expression evaluates to while compiling.

A value is a tree. Its shape, such as a tuple's length, a view's rank or a closure's function, is
known now. Its leaves (numbers, structs and addresses) are each a constant or an IR expression.
Only the leaves exist at run time: a view of a matrix is an address and a few integers.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntFlag
from types import FunctionType
from typing import Literal, NamedTuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Struct, Vector, as_struct
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Reference

PythonNumber = bool | int | float | complex
Flags = type[IntFlag]  # an int's class in Python; `IntFlag` itself where that varies


class MismatchError(CompileError):
    """A value has another structure than its use needs, which may be the launch's doing."""


class Widths(NamedTuple):
    """The types that hold a specialisation's weak values."""

    index_type: Scalar  # which an id has beside an `int32`, and `int` means in a struct
    default_float: Scalar
    widest_float: Scalar  # the device's, in which a 64-bit integer meets a weak float

    @property
    def defaults(self) -> tuple[Scalar, Scalar]:
        """What `int` and `float` stand for."""
        return self.index_type, self.default_float


class Strength(Enum):
    WEAK = "weak"  # takes the type of the operand that it meets
    INDEX = "index"  # an id, shape or counter: yields to uint32 and uint64
    WIDENED = "widened"  # typed, but it has 64 bits only to hold an index or a Python int
    TYPED = "typed"


class Quotient(NamedTuple):
    """The integers that a float is the quotient of, so that rounding it can be exact."""

    dividend: Number
    divisor: Number
    rounding: str | None = None  # what `np.floor` or its like has already done to it

    @property
    def signature(self) -> Hashable:
        return tuple((n.type, n.strength) for n in (self.dividend, self.divisor)), self.rounding


@dataclass(frozen=True, eq=False)
class Number:
    """A scalar. It is spelled on demand, since a weak one is best written in the type it meets."""

    type: Scalar  # of a weak number, the type that holds it when it meets no other
    strength: Strength
    spell: Callable[[Scalar], ir.Expr]
    value: PythonNumber | None = None  # of a constant
    named: bool = False  # a constant made from one that has a name
    shifted: bool = False  # a weak shift, which has the sign bit too if it meets a `uint64`
    must_fit: Callable[[Scalar], None] | None = None  # tells an argument what it is narrowed to
    flags: Flags | None = None
    quotient: Quotient | None = None
    shares: frozenset[Holder] = frozenset()  # in Python, it may be the 0-D array that these have

    @property
    def expr(self) -> ir.Expr:
        return self.spell(self.type)

    @property
    def weak(self) -> bool:
        return self.strength is Strength.WEAK

    @property
    def typed(self) -> bool:
        return self.strength in (Strength.WIDENED, Strength.TYPED)

    @property
    def has_64_bits(self) -> bool:
        """By its own type, and not by how it happens to be held."""
        is_own = self.strength is Strength.TYPED and self.type is not Scalar.INT
        return (is_own and self.type.bits == 64) or self.is_unsigned_int

    @property
    def is_unsigned_int(self) -> bool:
        """Python's `int` of a `uint64`, which only that type holds."""
        return self.type is Scalar.UINT64 and self.strength is Strength.WIDENED


@dataclass(frozen=True, eq=False)
class Record:
    """A struct. It moves as a whole, and `items` are what reading its fields gives."""

    type: Struct
    items: tuple[Value, ...]
    spell: Callable[[], ir.Expr]
    source: ir.Expr | None = None  # what its fields are read from, unless it is made of them

    @property
    def expr(self) -> ir.Expr:
        return self.spell()

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.type.members)


@dataclass(frozen=True, eq=False)
class Memory:
    """Where a view starts: a pointer, or the whole of a buffer."""

    expr: ir.Expr

    @property
    def type(self) -> Pointer | Buffer:
        assert isinstance(self.expr.type, Pointer | Buffer)
        return self.expr.type

    @property
    def name(self) -> str:
        """That of the array, for the temporaries of its views."""
        start = self.expr
        while isinstance(start, ir.Address):
            start = start.element.array
        return start.name if isinstance(start, ir.Var) else "array"

    def decayed(self) -> Memory:
        if isinstance(self.type, Pointer):
            return self
        first = ir.Element(self.expr, (ir.Literal(0, Scalar.INT32),) * len(self.type.shape))
        return Memory(ir.Address(first, Pointer(self.type.element, self.type.space)))


@dataclass(frozen=True, eq=False)
class View:
    memory: Memory
    shape: tuple[Number, ...]
    strides: tuple[Number, ...] | None = None  # None if contiguous
    # Its elements' struct, with the class that an annotation gave it; `INT` for the dtype `int`.
    seen_as: Data | None = None

    @property
    def element(self) -> Data:
        return self.seen_as if isinstance(self.seen_as, Struct) else self.memory.type.element


class FieldAxis(NamedTuple):
    """What is left of an axis of a field that is an array."""

    taken: range
    place: int  # among the field's axes that are left
    is_new: bool = False  # an index of None has added it


PICKED = None  # in a path, an item that a run-time index chooses
FieldPath = tuple[str | FieldAxis | None, ...]


@dataclass(frozen=True, eq=False)
class Column:
    """One member of every element of an array of structs or complex numbers: `p["x"]`.
    `operators.fields` makes those of members that are arrays."""

    view: View
    path: FieldPath
    picks: tuple[Number, ...] = ()  # the index for each `PICKED`
    field_shape: tuple[Number, ...] = ()

    @property
    def shape(self) -> tuple[Number, ...]:
        return self.view.shape + self.field_shape

    @property
    def element(self) -> Data:
        return self._types[-1]

    @property
    def field(self) -> str:
        """Its name, as in `position.x`."""
        pairs = zip(self._steps, self._types, strict=False)
        return ".".join(str(name) for name, owner in pairs if not isinstance(owner, Vector))

    @property
    def _steps(self) -> FieldPath:
        return tuple(e for e in self.path if not (isinstance(e, FieldAxis) and e.is_new))

    @property
    def _types(self) -> list[Data]:
        types = [self.view.element]
        for step in self._steps:
            struct = as_struct(types[-1])
            assert struct is not None
            types.append(struct.member(step if isinstance(step, str) else "f0").type)
        return types


@dataclass(frozen=True, eq=False)
class Packed:
    """All of a small array's elements, as one vector of the IR."""

    expr: ir.Expr
    strength: Strength

    @property
    def type(self) -> Vector:
        assert isinstance(self.expr.type, Vector)
        return self.expr.type


Position = tuple[Number, ...]  # an index for each axis


class Holder(NamedTuple):
    """What keeps a copy of a mutable value: a variable, or a temporary, which has no name."""

    name: str
    web: object
    position: int = 0  # among the variable's mutable values, if it is a tuple of them
    memory: ir.Expr | None = None  # it stands for a view at this address, of `position` elements


CAPTURED = Holder("", "captured")  # stands for the lists that a kernel has not made


class Place(NamedTuple):
    """Where a small array is in a variable, so that it can be written."""

    holder: Holder
    stored: Small
    positions: tuple[Position, ...] | None = None  # of a view's elements, in `stored`


@dataclass(frozen=True, eq=False)
class Small:
    """An array of constant shape. `small_arrays.forms` makes and reads its `parts`."""

    shape: tuple[int, ...]
    parts: tuple[Number | Packed, ...]
    type: Scalar
    strength: Strength
    is_ordered: bool = True  # NumPy is sure to have it contiguous, in row-major order
    place: Place | None = None
    shares: frozenset[Holder] = frozenset()  # in Python, it may be a view of what these have
    name: str | None = None  # of constants, for the table that a run-time index needs
    spell: Callable[[Scalar], ir.Expr] | None = None  # if it has a neater way to be one vector
    narrower: Scalar | None = None  # an integer type that it has in Python on some path


@dataclass(frozen=True, eq=False)
class Lazy:
    """An expression of arrays that is not small. Whatever stores or reduces it makes the loop."""

    shape: tuple[Number, ...]
    items: tuple[Value, ...]  # its operands
    type: Scalar
    strength: Strength
    element: Callable[[Sequence[Value], Position], Number]
    as_small: Callable[[Lazy, str], Small]  # for a use that needs one, if the lengths allow


@dataclass(frozen=True, eq=False)
class Tuple:
    items: tuple[Value, ...]
    name: str | None = None  # for the table that a run-time index needs
    fields: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # what the user calls its items, for the variables that hold them
    origin: type | None = None  # of a named tuple that is no struct: the class that has its methods


@dataclass(frozen=True, eq=False)
class List(Tuple):
    """Its length is a constant, so it is read as a tuple is."""

    shares: frozenset[Holder] = frozenset()  # in Python, it may be the list that these have


@dataclass(frozen=True, eq=False)
class Static:
    """A Python object that exists only while compiling: a function, module, dtype or string."""

    value: object
    reference: Reference | None = None  # None if it cannot change between launches
    hides: bool = False  # whether the numbers among its attributes are hidden arguments


@dataclass(frozen=True, eq=False, kw_only=True)
class Dict(Static):
    """A captured dict. Its values are looked up only when they are used."""

    keys: Tuple


class Home(NamedTuple):
    """The Python function whose globals and cells a body sees."""

    function: FunctionType
    reference: Reference | None  # None in the prelude


@dataclass(frozen=True, eq=False)
class Closure:
    """A lambda or `def` made in a kernel, with its defaults and the variables that it sees.

    It is `open` while it is still in the function that made it, whose variables may yet change.
    """

    node: syntax.Function
    home: Home
    names: tuple[str, ...]
    items: tuple[Value, ...]
    owners: tuple[object, ...]  # the frame whose variable each name is; None for a default
    open: bool = True


@dataclass(frozen=True, eq=False)
class Iteration:
    """A call of one of Python's iterators, with its arguments. Or a row of a ragged table, as a
    "prefix": that row padded to the longest, and its own length. "map" has its results."""

    how: Literal["range", "enumerate", "zip", "reversed", "product", "unroll", "prefix", "map"]
    items: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Method:
    """A bound method: its owner, then its function unless the compiler knows it by name."""

    name: str
    items: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string, which only `print` takes."""

    items: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Generator:
    """A `pk.random.Generator`: the private memory of its state, which all its names share."""

    items: tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Maybe:
    """A value that on some paths is None. `operators.maybes` has what can be done with one."""

    items: tuple[Value, ...]  # `has_value` and `held`
    or_number: bool = False  # it is an array, or else the number that is in all its elements

    @property
    def has_value(self) -> Number:
        assert isinstance(self.items[0], Number)
        return self.items[0]

    @property
    def held(self) -> Value:
        return self.items[1]


Array = View | Column | Small | Lazy
Leaf = Number | Record | Memory | Packed  # what one IR variable holds
Value = Leaf | Array | Tuple | Static | Closure | Iteration | Method | Text | Generator | Maybe
NONE = Static(None)


def children(value: Value) -> tuple[Value, ...]:
    match value:
        case View(memory, shape, strides):
            return (memory, *shape, *(strides or ()))
        case Column(view, _, picks):
            return (view, *picks)
        case Small():
            return value.parts
        case Lazy() | Tuple() | Closure() | Iteration() | Method() | Text() | Generator() | Maybe():
            return value.items
    return ()


def rebuild(value: Value, parts: Sequence[Value]) -> Value:
    """The same kind of value with other children."""
    match value:
        case View(shape=shape, strides=strides):
            memory, rank = parts[0], len(shape)
            numbers = tuple(part for part in parts if isinstance(part, Number))
            assert isinstance(memory, Memory)
            steps = None if strides is None else numbers[rank:]
            return View(memory, numbers[:rank], steps, value.seen_as)
        case Column():
            assert isinstance(parts[0], View)
            picks = tuple(part for part in parts if isinstance(part, Number))
            return replace(value, view=parts[0], picks=picks)
        case Small() if not all(new is old for new, old in zip(parts, value.parts, strict=True)):
            held = tuple(part for part in parts if isinstance(part, Number | Packed))
            type = held[0].type.element if isinstance(held[0], Packed) else held[0].type
            assert isinstance(type, Scalar)
            return replace(value, parts=held, type=type, strength=held[0].strength, spell=None)
        case Lazy() | Tuple() | Closure() | Iteration() | Method() | Text() | Generator() | Maybe():
            return replace(value, items=tuple(parts))
    return value


def leaves(value: Value) -> Iterator[Leaf]:
    if isinstance(value, Leaf):
        yield value
    for child in children(value):
        yield from leaves(child)


def map_leaves(
    value: Value, change: Callable[[Leaf], Value], of_array: Callable[[Small], Value] | None = None
) -> Value:
    """If `of_array` is given, it takes each small array, in place of that array's leaves."""
    if isinstance(value, Leaf):
        return change(value)
    if of_array and isinstance(value, Small):
        return of_array(value)
    return rebuild(value, [map_leaves(child, change, of_array) for child in children(value)])


def map_arrays(value: Value, change: Callable[[Small], Value]) -> Value:
    return map_leaves(value, lambda leaf: leaf, change)


def arrays_in(value: Value) -> Iterator[Small]:
    if isinstance(value, Small):
        yield value
    elif not isinstance(value, Leaf):
        for child in children(value):
            yield from arrays_in(child)


def has_maybe(value: Value) -> bool:
    return isinstance(value, Maybe) or any(map(has_maybe, children(value)))


def computed_now(value: Value, user: str) -> Value:
    """With a small array for each lazy one, since the value is to be kept."""
    if isinstance(value, Lazy):
        return value.as_small(value, user)
    if isinstance(value, Leaf | Array):
        return value
    return rebuild(value, [computed_now(child, user) for child in children(value)])


def is_known(leaf: Leaf) -> bool:
    """Whether a leaf needs no storage."""
    if isinstance(leaf, Record):
        return all(is_known(part) for item in leaf.items for part in leaves(item))
    return leaf.value is not None if isinstance(leaf, Number) else isinstance(leaf.type, Buffer)


def is_none(value: Value) -> bool:
    return isinstance(value, Static) and value.value is None


def describe(value: Value) -> str:
    """The value's type for an error message, with its article."""
    match value:
        case Number(type=scalar):
            name = str(scalar).rstrip("0123456789") if value.weak else str(scalar)
            return f"{'an' if name[0] == 'i' else 'a'} {name}"
        case View(memory, shape):
            return f"a {len(shape)}-D {memory.type.space.value} array of {value.element}"
        case Small(shape, type=scalar, strength=strength):
            name = str(scalar).rstrip("0123456789") if strength is Strength.WEAK else str(scalar)
            return f"an array of {name} with shape {shape}"
        case Lazy(shape, type=scalar):
            return f"a {len(shape)}-D array of {scalar}"
        case Record(type=struct):
            return f"a {struct}" if struct.origin else f"a struct of ({', '.join(value.fields)})"
        case Column(view):
            return f"the field `{value.field}` of {describe(view)}"
        case List(items):
            return f"a list of {len(items)}"
        case Tuple(items):
            return f"a tuple of {len(items)}"
        case Iteration("prefix"):
            return "a row whose length varies"
        case Iteration(how):
            return f"the result of {how}()"
        case Text():
            return "an f-string"
        case Generator():
            return "a Generator"
        case Maybe(or_number=or_number):
            return f"{describe(value.held)} that may be {'a number' if or_number else 'None'}"
        case Static(None):
            return "None"
        case Static(Enum() as member):
            return f"`{type(member).__name__}.{member.name}`"
        case Static(held) if hasattr(held, "__name__"):
            return f"`{held.__name__}`"
        case Static(held):
            return f"a Python {type(held).__name__}"
    return "a function"
