"""The state of lowering: one `Program` for a kernel, and one `Frame` for each function in it."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast, get_args
from weakref import WeakSet

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError, SharedSizeError, Span
from polykern.transpiler.frontend.aliasing import events
from polykern.transpiler.frontend.core import kinds, name_uses, numbers
from polykern.transpiler.frontend.core.captures import Captures, name_of
from polykern.transpiler.frontend.core.parameters import Parameter
from polykern.transpiler.frontend.core.values import (
    Holder,
    Home,
    Leaf,
    Memory,
    MismatchError,
    Number,
    PythonNumber,
    Quotient,
    Record,
    Small,
    Strength,
    Tuple,
    Value,
    Widths,
    computed_now,
    is_known,
    map_leaves,
)
from polykern.transpiler.frontend.core.variables import Reaching, Variables
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.frontend.structs.classes import Classes
from polykern.transpiler.frontend.unrolling import Unrolling
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.traversal import expressions, operands
from polykern.transpiler.ir.types import Buffer, Data, Pointer, Scalar, Space
from polykern.transpiler.library import generators
from polykern.transpiler.profile import Profile
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import MAX_GROUP_RANK, Reference, Specialisation

AnyValue = TypeVar("AnyValue", bound=Value)

Pin = Data | type  # a variable's annotation: a dtype, a struct, or a number type of Python's

# The array library checks its kernels' arguments before it launches them.
_TRUSTED_MODULES = ("polykern._arrays.", "polykern.runtime.")
_LONGEST_CHAIN = 64
# The variables of small arrays whose elements are assigned. Reading one is like reading memory.
CHANGING: WeakSet[ir.Var] = WeakSet()
_USUAL_GROUP_SIZES = {1: (256,), 2: (16, 16), 3: (4, 8, 8)}


class VaryingShapeError(CompileError):
    """Of a shared array. If no captured number or helper's argument can make it a constant, the
    kernel is lowered again with this among those that are `sized_by_launch`."""


class Allocation(NamedTuple):
    """A shared or private array: one for each place, and path of calls to it."""

    place: Hashable
    name: str
    type: Buffer  # with no axes if the launch sizes it, and then the kernel is passed it too
    extents: tuple[ir.Expr, ...]
    span: Span
    is_fresh: bool = False  # in Python, each time that its place is reached makes another


# What only the kernel has, and passes down to the helpers that ask for it.
Need = ir.Id | Reference | Allocation


@dataclass
class Program:
    specialisation: Specialisation
    profile: Profile
    rank: int
    widths: Widths
    captures: Captures
    lower_body: Callable[[Frame, dict[str, Value]], ir.Function]
    sized_by_launch: Container[Span | None] = ()  # calls of `pk.shared`
    cooperative: bool = False
    helpers: dict[Hashable, Frame | CompileError] = field(default_factory=dict)
    calls: list[Hashable] = field(default_factory=list)  # those being lowered
    frames: list[Frame] = field(default_factory=list)  # likewise, from the kernel's on
    tables: dict[Hashable, ir.Table] = field(default_factory=dict)
    updates: set[Span] = field(default_factory=set)  # where fused code changes an array in place
    fused: set[Span] = field(default_factory=set)  # its functions, and its operations on arrays
    classes: Classes = field(init=False)

    def __post_init__(self) -> None:
        self.classes = Classes(self.captures)

    def group_size(self) -> tuple[int, ...]:
        """Asking for it makes the kernel cooperative."""
        self.cooperative = True
        if self.rank > MAX_GROUP_RANK:
            raise MismatchError(
                f"a kernel that knows of its group has at most {MAX_GROUP_RANK} axes",
                hint="fold the other axes into these, and take them apart with divmod",
            )
        return self.specialisation.group_size or _USUAL_GROUP_SIZES[self.rank]


@dataclass
class Loop:
    names: Sequence[str]
    breaks: list[Reaching] = field(default_factory=list)
    continues: list[Reaching] = field(default_factory=list)
    end: Reaching | None = None  # where it runs out of rounds, if it can
    broke: ir.Var | None = None  # what a `break` sets, for an `else` or for outer loops


@dataclass(frozen=True)
class Deferred(ir.Comment, operands=""):
    """Stands in a block for statements that are known only once later ones are lowered."""

    statements: list[ir.Stmt]


@dataclass(frozen=True)
class Noted(Deferred, operands=""):
    """What happens here to the holders of mutable values. It leaves nothing in the IR."""

    events: tuple[events.Event, ...]


class Borrowed(NamedTuple):
    """A small array among a helper's parameters."""

    own: Holder
    callers: Holder  # stands for the argument, which is out of date once `own` changes
    kept: Holder  # refers to `own`, so is out of date once its name is rebound
    stored: Small


class Sharing(NamedTuple):
    """What a helper does with small arrays, each known by its position among them."""

    changed: dict[int, Borrowed | None]  # arguments; None if it cannot hand the new values back
    arguments: set[tuple[int, int]]  # a result, and an argument that it may be a view of
    results: set[tuple[int, int]]  # two that may be views of one array
    views: set[tuple[int, ir.Var]]  # a result, and memory that it may be a view of
    hopes: dict[tuple[ir.Var, ir.Var], CompileError]  # parameters that must not overlap
    zero_d: frozenset[Holder] = frozenset()  # what its result's numbers may be; memory by its root


@dataclass
class Lists:
    """What a function does with lists, as its passes find it out."""

    are_followed: bool = False  # by the analysis of aliasing
    changed: set[str] = field(default_factory=set)  # the variables
    is_news: bool = False  # this pass has found another of those, so its webs are wrong
    positions: dict[syntax.Node, Number] = field(default_factory=dict)  # that subscripts have taken
    arguments: list[Holder] = field(default_factory=list)  # stand for its callers' lists
    results: list[frozenset[Holder]] = field(default_factory=list)  # what each may be the same as


class Frame:
    function: ir.Function  # once lowered

    def __init__(self, program: Program, node: syntax.Function, home: Home, name: str) -> None:
        self.program = program
        self.widths = program.widths
        self.node = node
        self.home = home
        self.name = name_uses.of_method(name, home.function.__qualname__)
        self.is_kernel = False
        module = getattr(home.function, "__globals__", {}).get("__name__", "")
        self.is_trusted = module.startswith(_TRUSTED_MODULES)
        wanted = program.specialisation
        self.is_checked = wanted.checked and (wanted.tests_all or not self.is_trusted)
        self.initialised = name_uses.initialised(node)
        self.is_fused = node.span in program.fused
        self.variables = Variables(program.widths, widens=not self.is_fused)
        self.result: Value | None = None  # the join of what the last pass returned
        self.result_annotation: object = None
        # If it returns a quotient of integers, those of a call with these arguments.
        self.quotient: Callable[[tuple[ir.Expr, ...]], Quotient] | None = None
        self.returns_private = False  # so its caller must own its private arrays
        self.folds_arguments = False  # it is compiled for constants that could have been passed
        self.failure: CompileError | None = None  # of an `assert` that every call fails
        self.unrolling = Unrolling()
        self.lists = Lists()
        self._buffers: dict[Hashable, ir.Var] = {}
        self.restart()

    def restart(self) -> None:
        """Begins a pass over the body."""
        self.variables.restart()
        self.unrolling.restart()
        self.lists = Lists(self.lists.are_followed, self.lists.changed)
        self.block: list[ir.Stmt] = []
        self._outer_blocks: list[list[ir.Stmt]] = []
        self.span = self.node.span
        self.reachable = True
        self.parameters: dict[str, Parameter] = {}
        self.needs: dict[Need, Parameter] = {}
        self.supplied: dict[Need, Value] = {}  # what it has for its helpers without asking
        self.allocations: dict[ir.Var, ir.Allocate] = {}
        self.returns: list[tuple[Value, Span, Deferred]] = []
        self.loops: list[Loop] = []
        self.reduced: set[syntax.Node] = set()  # what is reduced at once, and so may be masked
        self.pins: dict[str, Pin] = {}  # the annotations that every path to here has passed
        # The names that every path to here has given their `Maybe`'s value, with its `or_number`.
        self.sure: frozenset[tuple[str, bool]] = frozenset()
        self.has_maybes = False  # among its variables, so far
        self.bound: dict[str, Value] = {}  # a generator's own names
        self.counters: dict[str, Value] = {}  # those that are constants in this copy of a loop
        self.repetition: tuple[int, ...] = ()  # which copy of unrolled code this is
        self.unrolled = 0
        self.effects = 0
        self.rebound: set[str] = set()  # by `:=`, so far in this statement
        self.passed: dict[Hashable, Reaching] = {}  # after each side that a test may skip
        self.multiplies_weakly = False  # in the index type, where constants would be exact
        self.asserts = False  # on run-time values, which constant arguments might settle
        self.reads: dict[Holder, Span] = {}  # that are yet to be noted
        self.notes = 0
        self.references: dict[Holder, Small] = {}
        self.referable: set[Holder] = set()  # those that are bound to a place in a variable
        self.borrowed: list[Borrowed] = []
        self.sharing = Sharing({}, set(), set(), set(), {})
        self.errors: list[CompileError] = []
        self.unassigned: list[tuple[str, CompileError]] = []
        self.failed_names: set[str] = set()  # those that a statement with an error assigns
        self.target_name: str | None = None  # what the value being evaluated will be called
        self.label: str | None = None  # of the tuple's item that a generator is at
        self.array_names: dict[syntax.Node | None, str] = {}  # by the call that makes each
        self.lone_names: dict[syntax.Node | None, str] = {}  # likewise, if nothing else assigns it
        self.accumulators: dict[syntax.Node, ir.Var] = {}  # which have taken such a name
        self.call: syntax.Node = self.node  # or the operator or subscript being applied

    def weak(self, value: PythonNumber) -> Number:
        return numbers.weak(value, self.widths)

    def place(self, node: syntax.Node, role: str = "") -> Hashable:
        return node, role, self.repetition

    def assigned(self, node: syntax.Node) -> list[str]:
        """The variables that a statement may give new values, as changing a list does."""
        lists = name_uses.changed(node) if self.lists.changed else {}
        return [*name_uses.assigned(node) | {n: None for n in lists if n in self.lists.changed}]

    def doubt(self, names: Container[str]) -> None:
        self.sure = frozenset(fact for fact in self.sure if fact[0] not in names)

    def emit(self, statement: Callable[..., ir.Stmt], *fields: Any) -> None:
        self.block.append(statement(*fields, span=self.span))

    def defer(self) -> Deferred:
        deferred = Deferred("", [], span=self.span)
        self.block.append(deferred)
        return deferred

    def note(self, *happened: events.Event) -> None:
        """Notes these, after the reads since the last note."""
        if noted := (*(events.Read(*read) for read in self.reads.items()), *happened):
            self.block.append(Noted("", [], noted, span=self.span))
            self.reads, self.notes = {}, self.notes + 1

    def hold(self, shares: frozenset[Holder] = frozenset()) -> Holder:
        """A temporary holder, which the rest of the statement reads."""
        holder = Holder("", object())
        self.emit(Noted, "", [], (events.Bind({holder: shares}, self.span),))
        self.reads[holder], self.notes = self.span, self.notes + 1
        return holder

    @contextmanager
    def nested(self) -> Iterator[list[ir.Stmt]]:
        """Collects what is emitted meanwhile in a block of its own."""
        self._outer_blocks.append(self.block)
        self.block = []
        try:
            yield self.block
        finally:
            self.block = self._outer_blocks.pop()

    @property
    def open_blocks(self) -> list[list[ir.Stmt]]:
        """They have all that is emitted on the way to here."""
        return [*self._outer_blocks, self.block]

    @contextmanager
    def repeated(self, copy: int) -> Iterator[None]:
        self.unrolled += 1
        if self.unrolled > limits.UNROLLED_ITEMS:
            raise CompileError(
                f"a function may unroll at most {limits.UNROLLED_ITEMS} items",
                hint="use a `for` loop over a range, with an array from pk.private",
            )
        outer, self.repetition = self.repetition, (*self.repetition, copy)
        try:
            yield
        finally:
            self.repetition = outer

    def snapshot(self, value: AnyValue, name: str, fragile: Callable[[ir.Expr], bool]) -> AnyValue:
        """The value, with its `fragile` parts computed now, into temporaries."""

        def keep(leaf: Leaf) -> Value:
            if is_known(leaf) or not fragile(leaf.expr):
                return leaf
            called = f"{leaf.name}_view" if isinstance(leaf, Memory) else name
            var = ir.Var(called, leaf.type, generated=True)
            self.emit(ir.Assign, var, leaf.expr)
            held = kinds.holding(var, leaf)
            if isinstance(leaf, Number) and isinstance(held, Number):
                return replace(held, shares=leaf.shares)
            return held

        def keep_array(small: Small) -> Value:
            # A view is like a pointer: only rebinding its variable's name makes it fragile.
            own = small.place and small.place.holder.name
            if own and not fragile(ir.Var(own, small.type, f"{own}.")):
                return small
            if not any(fragile(part.expr) for part in small.parts if not is_known(part)):
                return small
            shares = frozenset([self.hold(small.shares)] if small.shares else [])
            return map_leaves(forms.packed(replace(small, place=None, shares=shares)), keep)

        return cast(AnyValue, map_leaves(value, keep, keep_array))

    def computed(self, number: Number, name: str) -> Number:
        """A number that nothing later can change, and that costs nothing to read again."""
        return self.snapshot(number, name, _is_no_temporary)

    def kept(self, value: Value, name: str, rebound: Collection[str] | None = None) -> Value:
        """The value, safe from stores, and from names being assigned in an expression."""
        names = self.rebound if rebound is None else rebound
        value = computed_now(value, "an array that is computed before a call with effects")
        value = self.snapshot(value, name, lambda e: reads_memory(e) or reads_names(e, names))
        return self.held(kinds.portable(value) if names else value)

    def held(self, value: Value) -> Value:
        """A copy that no variable has gets a holder, which sees the changes from here on."""

        def hold(part: Leaf | Small) -> Value:
            match part:
                case Number(shares=shares) | Small(place=None, shares=shares) if shares:
                    return replace(part, shares=frozenset([self.hold(shares)]))
            return part

        return map_leaves(value, hold, hold)

    def reusable(self, value: AnyValue, name: str) -> AnyValue:
        """A value that may be written more than once."""

        def keep(leaf: Leaf) -> Value:
            shifted = isinstance(leaf, Number) and leaf.shifted
            return leaf if shifted else self.snapshot(leaf, name, _is_long)

        return cast(AnyValue, map_leaves(value, keep, lambda v: self.snapshot(v, name, _is_long)))

    def shareable(self, value: Value) -> Value:
        """A value that is computed once, though each field of a struct reads it or a part of it."""
        if isinstance(value, Tuple):
            return value
        if isinstance(value, Record):
            if value.source is None or not _is_long(value.source):
                return value
            return self.reusable(value, value.type.name.lower())
        return self.reusable(value, "value")

    def items_of(self, value: Record | Tuple) -> tuple[Value, ...]:
        kept = self.shareable(value)
        assert isinstance(kept, Record | Tuple)
        return kept.items

    def chain(self, first: AnyValue, links: Iterable[Callable[[AnyValue], AnyValue]]) -> AnyValue:
        """Applies each link in turn, with a variable now and then to keep expressions shallow."""
        for count, link in enumerate(links, 1):
            first = link(first if count % _LONGEST_CHAIN else self.reusable(first, "so_far"))
        return first

    def in_order(self, steps: Sequence[Callable[[], Value]]) -> list[Value]:
        """Evaluates from left to right: what earlier steps read is kept from later effects."""
        values: list[Value] = []
        safe = 0
        for step in steps:
            effects = self.effects
            with self.nested() as emitted:
                value = step()
            if self.effects != effects:
                values[safe:] = [self.kept(v, "before") for v in values[safe:]]
                safe = len(values)
            self.block += emitted
            values.append(value)
        return values

    def receive(self, need: Need, kind: Value) -> Value:
        """The kernel's own id or array, or else a parameter that brings it."""
        if need in self.supplied:
            return self.supplied[need]
        if isinstance(need, ir.Id) and self.is_kernel:
            return numbers.runtime(need, Strength.INDEX)
        if isinstance(need, Allocation) and need.type.shape:
            if generators.is_state(need.type):
                need = self._for_new_generator(need)
            elif need.is_fresh:
                need = self._for_fresh_array(need)
            private = need.type.space is Space.PRIVATE
            if self.is_kernel or (private and not self.returns_private):
                return Memory(self._allocate(need))
        if need not in self.needs:
            self.needs[need] = Parameter(self._name_of(need), kind, user=False)
        return self.needs[need].value

    def _for_new_generator(self, need: Allocation) -> Allocation:
        """A loop's generators share one state, so none of them may outlast its round."""
        for name in (name for loop in self.loops for name in loop.names):
            if any(generators.is_state(leaf.type) for leaf in self.variables.joined_leaves(name)):
                raise CompileError(
                    f"`{name}` may keep a Generator while this loop makes another",
                    hint="make it before the loop, or give each round's a name of its own, "
                    "assigned once and not used after that round",
                )
        return need._replace(place=(need.place, self.repetition))

    def _for_fresh_array(self, need: Allocation) -> Allocation:
        """Likewise, a loop's rounds share the array that keeps a long expression."""
        if self.bound:
            raise CompileError(
                f"a generator cannot keep an array of more than {limits.SMALL_ELEMENTS} elements",
                hint="write a `for` statement",
            )
        names = (name for loop in self.loops for name in loop.names)
        held = (leaf for name in names for leaf in self.variables.joined_leaves(name))
        if any(isinstance(leaf, Memory) and leaf.type.space is Space.PRIVATE for leaf in held):
            raise CompileError(
                f"a variable may keep an array of more than {limits.SMALL_ELEMENTS} elements "
                "while this loop makes another",
                hint="make the array that outlasts a round before the loop, "
                "and change it in place: `v[:] = ...`",
            )
        return need._replace(place=(need.place, self.repetition))

    def _name_of(self, need: Need) -> str:
        if isinstance(need, ir.Id):
            has_axes = self.program.rank > 1 and need.kind in get_args(ir.IdKind)
            return need.kind + (str(need.axis) if has_axes else "")
        return need.name if isinstance(need, Allocation) else name_of(need)

    def _allocate(self, need: Allocation) -> ir.Var:
        var = self._buffers.setdefault(
            (need.place, need.name, need.type), ir.Var(need.name, need.type)
        )
        self.allocations[var] = ir.Allocate(var, need.extents, span=need.span)
        space = need.type.space
        limit = limits.SHARED_BYTES if space is Space.SHARED else limits.PRIVATE_BYTES
        total = sum(
            math.prod(other.type.shape) * other.type.element.itemsize
            for other in self.allocations
            if isinstance(other.type, Buffer) and other.type.space is space
        )
        if total > limit:
            message = f"the {space.value} arrays take {total:,} bytes, and the limit is {limit:,}"
            hint = "use smaller arrays, or pass a scratch array as an argument"
            if space is not Space.SHARED:
                raise CompileError(message, need.span, hint)
            error = SharedSizeError(message, need.span, hint)
            error.size = total
            raise error
        return var


def reads_memory(expr: ir.Expr) -> bool:
    return any(
        isinstance(part, ir.Element)
        or (isinstance(part, ir.Var) and part in CHANGING)
        or (
            isinstance(part, ir.Call)
            and any(isinstance(a.type, Pointer | Buffer) for a in part.arguments)
        )
        for part in expressions(expr)
    )


def reads_names(expr: ir.Expr, among: Container[str | None]) -> bool:
    return any(
        isinstance(part, ir.Var) and kinds.python_name(part) in among for part in expressions(expr)
    )


def as_written(expr: ir.Expr) -> Iterator[ir.Expr]:
    """Every expression in one, less the bounds, tests and casts that the user does not see."""
    pending = [expr]
    while pending:
        match expr := pending.pop():
            case ir.Bounded(inner, sign=0 | 1) | ir.Valid(inner):
                pending.append(inner)
            case ir.Cast(inner, to) if {inner.type, to} == {Scalar.INT, Scalar.INT32}:
                pending.append(inner)
            case _:
                yield expr
                pending += operands(expr)


def _is_no_temporary(expr: ir.Expr) -> bool:
    return not isinstance(expr, ir.Var) or expr.slot is not None


def _is_long(expr: ir.Expr) -> bool:
    while isinstance(expr, ir.Field):
        expr = expr.owner
    for count, part in enumerate(as_written(expr)):
        if count == 3 or isinstance(part, ir.Call):
            return True
    return False
