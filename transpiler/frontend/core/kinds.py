"""The types of whole values, and how values move in and out of variables.

A *kind* is to a value what a type is to a number. It is itself a value, with a placeholder for
each leaf that is known only at run time: "a tuple of a `float32` and the function `f`". What it
holds of constants, functions and buffers needs no storage, and each placeholder becomes one IR
variable. Where paths meet, `join` finds the kind that holds both values, or fails. A helper is
compiled once for each `signature` of its arguments' kinds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.primitives import times
from polykern.transpiler.frontend.core.values import (
    Closure,
    Column,
    Generator,
    Iteration,
    Lazy,
    Leaf,
    List,
    Maybe,
    Memory,
    Method,
    Number,
    Packed,
    Record,
    Small,
    Static,
    Strength,
    Text,
    Tuple,
    Value,
    View,
    Widths,
    children,
    describe,
    is_known,
    is_none,
    map_leaves,
    rebuild,
)
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Data, Scalar, Struct

_LABEL = ":"  # in a suffix, starts a name that replaces all before it
_BOTH_ARRAYS = "make both arrays: start a sum from np.zeros(n), and not from 0"


def signature(value: Value) -> Hashable:
    """Equal for values of one kind."""
    tag: Hashable
    match value:
        case Number():
            return value.type, value.strength, repr(value.value), value.flags
        case Memory():
            return value.expr if is_known(value) else value.type
        case Packed():
            return value.type, value.strength
        case Small():
            tag = value.shape, value.type, value.is_ordered, value.narrower
        case Lazy():
            tag = value.type, len(value.shape)
        case Record():
            return value.type, tuple(map(signature, value.items)) if is_known(value) else None
        case Static(np.dtype(names=tuple()) as dtype):  # equal dtypes may differ in their classes
            return np.dtype, structs.of_dtype(dtype)
        case Static(held) if held is None or isinstance(held, str | np.dtype | type):
            return type(held), held, value.reference if _has_attributes(held) else None
        case Static(held, reference):
            return id(held), reference
        case View(shape=shape):
            tag = len(shape), value.seen_as
        case Column(path=path):
            tag = Column, path
        case Method(name):
            tag = Method, name
        case Tuple(fields=fields):
            tag = type(value).__name__, fields, value.origin
        case Closure():
            tag = value.node, value.home, value.names, value.open, value.owners
        case Iteration(how):
            tag = how
        case Maybe():
            tag = Maybe, value.or_number
        case Text() | Generator():
            tag = type(value).__name__
    return tag, tuple(map(signature, children(value)))


def _has_attributes(held: object) -> bool:
    return isinstance(held, type) and not issubclass(held, np.generic)


def portable(value: Value) -> Value:
    """The value with its constants written so that they mean the same anywhere."""
    return map_leaves(value, _closed, lambda small: map_leaves(forms.packed(small), _closed))


def _closed(leaf: Leaf) -> Value:
    if isinstance(leaf, Memory | Packed) or not is_known(leaf):
        return leaf
    if isinstance(leaf, Record):
        return struct_values.of_items(leaf.type, [portable(item) for item in leaf.items])
    return numbers.closed(leaf)


def decayed(value: Value) -> Value:
    """The value with pointers for its buffers, which only one function can name."""
    return map_leaves(value, lambda leaf: leaf.decayed() if isinstance(leaf, Memory) else leaf)


def runtime_kind(value: Value) -> Value:
    """The kind of a value once its constants are forgotten. A view keeps those of its layout."""
    match value:
        case Number():
            return numbers.flagged_like(numbers.placeholder(value.type, value.strength), value)
        case Record():
            return struct_values.placeholder(value.type)
        case Small(shape, is_ordered=is_ordered, narrower=narrower):
            kind = forms.placeholder(shape, forms.like(value))
            return replace(kind, is_ordered=is_ordered, narrower=narrower)
        case View():
            return portable(value)
    return rebuild(value, [runtime_kind(child) for child in children(value)])


def strides_of(view: View, widths: Widths) -> tuple[Number, ...]:
    if view.strides is not None:
        return view.strides
    strides = [numbers.constant(1, Scalar.INT, Strength.INDEX)]
    for extent in view.shape[:0:-1]:
        strides.append(times(widths, extent, strides[-1]))
    return tuple(strides[::-1])[: len(view.shape)]


def _strided(view: View, widths: Widths) -> View:
    return replace(view, strides=strides_of(view, widths))


def join(a: Value, b: Value, widths: Widths) -> Value:
    """The kind that holds either value."""
    if not (isinstance(a, View) and isinstance(b, View) and _layout(a) == _layout(b)):
        a, b = numbers.held_by(a), numbers.held_by(b)
    match a, b:
        case Number(), Number():
            if is_known(a) and signature(a) == signature(b):
                return numbers.closed(a)
            return numbers.flagged_like(numbers.promote(widths, a, b), a, b)
        case Small(), Small() if a.shape == b.shape:
            if forms.is_constant(a) and signature(a) == signature(b):
                return portable(forms.copied(a))
            common = numbers.promote(widths, forms.like(a), forms.like(b))
            is_ordered = a.is_ordered and b.is_ordered
            narrower = _narrower(common.type, a, b)
            kind = forms.placeholder(a.shape, common)
            return replace(kind, is_ordered=is_ordered, narrower=narrower)
        case Small(), View(element=Scalar()) | Column(element=Scalar()) if _may_match(a, b):
            is_int = isinstance(b, View) and b.seen_as is Scalar.INT
            element = struct_values.load(
                ir.Var("placeholder", b.element), Scalar.INT if is_int else None
            )
            assert isinstance(element, Number)
            copy = forms.placeholder(a.shape, element)
            return join(a, replace(copy, is_ordered=isinstance(b, View) and not b.strides), widths)
        case View() | Column(), Small() if _may_match(b, a):
            return join(b, a, widths)
        case (Maybe(), _) | (_, Maybe()) | (Small(), Number()) | (Number(), Small()):
            return _maybe(a, b, widths)
        case _ if is_none(a) != is_none(b):
            return _maybe(a, b, widths)
        case Memory(), Memory():
            return a if signature(a) == signature(b) else a.decayed()
        case Record(), Record() if _one_class(a, b):
            return (
                portable(a)
                if is_known(a) and signature(a) == signature(b)
                else _common(a, b, widths)
            )
        case (Record(type=Struct(origin=None)), Tuple()) | (
            Tuple(),
            Record(type=Struct(origin=None)),
        ):
            return join(struct_values.as_tuple(a), struct_values.as_tuple(b), widths)
        case Generator(), Generator():
            pass
        case Column(), Column() if a.path == b.path:
            pass
        case Method(), Method() if a.name == b.name and len(a.items) == len(b.items):
            pass
        case View(), View() if _layout(a) == _layout(b):
            a = replace(a, seen_as=a.seen_as or b.seen_as)
            if a.strides is not None or b.strides is not None:
                a, b = _strided(a, widths), _strided(b, widths)
        case Tuple(), Tuple() if type(a) is type(b) and len(a.items) == len(b.items):
            a = a if a.origin is b.origin else replace(a, origin=None)
            a = a if a.fields == b.fields else replace(a, fields=())
            if isinstance(a, List) and isinstance(b, List):
                a = replace(a, shares=a.shares | b.shares)
        case List(), List():
            raise _conflict(
                a,
                b,
                "a list's length is a constant, so only constants may decide it, and a loop that"
                " changes it must be unrolled, as `for _ in pk.unroll(range(3))` is;"
                " otherwise count the items, and keep them in an array from pk.private",
            )
        case Closure(), Closure() if a.node is b.node and a.names == b.names:
            pass
        case Static(), Static() if signature(a) == signature(b):
            return a
        case (Small() | View(), Tuple()) | (Tuple(), Small() | View()):
            raise _conflict(
                a, b, "make both arrays, as in np.array([0.0, 0.0, 0.0]) or np.zeros(3)"
            )
        case (View(), Number()) | (Number(), View()):
            raise _conflict(a, b, _BOTH_ARRAYS)
        case _:
            hint = "give each its own name, or choose between them with an `if` on a constant"
            raise _conflict(a, b, hint)
    return rebuild(a, [join(x, y, widths) for x, y in zip(children(a), children(b), strict=True)])


def _conflict(a: Value, b: Value, hint: str) -> CompileError:
    return CompileError(f"one value cannot be both {describe(a)} and {describe(b)}", hint=hint)


def _maybe(a: Value, b: Value, widths: Widths) -> Maybe:
    cases = [each.held if isinstance(each, Maybe) else each for each in (a, b) if not is_none(each)]
    has_none = any(is_none(v) or (isinstance(v, Maybe) and not v.or_number) for v in (a, b))
    if has_none:
        held = join(cases[0], cases[-1], widths)
        is_sum = any(isinstance(each, Maybe) and each.or_number for each in (a, b, held))
        if is_sum or not _is_data(held):
            hint = (
                "only numbers, structs, small arrays and tuples of them can be None on some paths: "
                "take a row's `.copy()` and a list's tuple(), and start a sum from np.zeros(n)"
            )
            raise _conflict(a, b, hint)
    else:
        shape = next(each.shape for each in cases if isinstance(each, Small))
        arrays = [_filled(shape, each) for each in cases]
        held = join(arrays[0], arrays[1], widths)
        assert isinstance(held, Small)
        held = replace(held, narrower=_narrower(held.type, *cases))  # a number is no array of ints
        # A narrow sum of numbers is widened, and one of arrays is not.
        if not all(shape) or any(isinstance(v, Small) and v.type.bits < 32 for v in cases):
            raise _conflict(a, b, _BOTH_ARRAYS)
    return Maybe((numbers.placeholder(Scalar.BOOL, Strength.WEAK), held), or_number=not has_none)


def _is_data(kind: Value) -> bool:
    if type(kind) is Tuple or isinstance(kind, Maybe):
        return all(map(_is_data, children(kind)))
    return isinstance(kind, Number | Record | Small)


def _filled(shape: forms.Shape, value: Value) -> Value:
    if not isinstance(value, Number):
        return value
    return Small(shape, (value,) * math.prod(shape), value.type, value.strength)


def as_maybe(value: Value, kind: Maybe) -> Maybe:
    """One of the values that the kind holds, in its form."""
    if isinstance(value, Maybe):
        return value
    if is_none(value):
        return replace(kind, items=(numbers.boolean(False), refill(kind.held, _zero)))
    number = numbers.held_by(value)
    if kind.or_number and isinstance(kind.held, Small) and isinstance(number, Number):
        return replace(kind, items=(numbers.boolean(False), _filled(kind.held.shape, number)))
    return replace(kind, items=(numbers.boolean(True), value))


def _zero(leaf: Leaf, _: str) -> Value:
    if isinstance(leaf, Number):
        return numbers.constant(
            numbers.converted(0, leaf.type, wrap=True), leaf.type, leaf.strength
        )
    assert isinstance(leaf.type, Struct)
    return holding(_zeros(leaf.type), leaf)


def _zeros(type: Data) -> ir.Expr:
    if isinstance(type, Scalar):
        return numbers.constant(numbers.converted(0, type, wrap=True), type, Strength.TYPED).expr
    return ir.Construct(tuple(_zeros(member.type) for member in type.members), type)


def _narrower(common: Scalar, *given: Value) -> Scalar | None:
    types = (v.narrower or numbers.in_numpy(v.type) for v in given if isinstance(v, Small))
    return next((t for t in types if t.kind in "biu" and t is not numbers.in_numpy(common)), None)


def _may_match(small: Small, view: View | Column) -> bool:
    """`holders.conformed` will make a copy of the view, and see to its other lengths."""
    lengths = [extent.value for extent in view.shape]
    pairs = zip(lengths, small.shape, strict=False)
    is_plain = isinstance(view.element, Scalar) and len(lengths) == len(small.shape)
    return is_plain and all(length in (None, own) for length, own in pairs)


def _layout(view: View) -> Hashable:
    return len(view.shape), view.memory.type.space, view.memory.type.element


def _one_class(a: Record, b: Record) -> bool:
    return a.fields == b.fields and len({a.type.origin, b.type.origin} - {None}) <= 1


def _common(a: Record, b: Record, widths: Widths) -> Value:
    """Two layouts of one struct meet in the usual one, with fields that hold those of both."""
    if a.type == b.type:
        return struct_values.placeholder(a.type)
    types: list[Data] = [
        struct_values.type_of(join(x, y, widths), "a field")
        for x, y in zip(children(_typed(a)), children(_typed(b)), strict=True)
    ]
    origin = a.type.origin or b.type.origin
    name = origin.__name__ if origin else a.type.name
    return struct_values.placeholder(
        structs.laid_out(name, zip(a.fields, types, strict=True), origin)
    )


def _typed(record: Record) -> Value:
    kind = runtime_kind(record)
    assert isinstance(kind, Record)
    return Tuple(struct_values.held_items(kind))


def pairs(value: Value, kind: Value, widths: Widths) -> Iterator[tuple[Value, Leaf]]:
    """Each part of the kind that needs storage, after the part of the value that goes there."""
    if isinstance(kind, Maybe):
        value = as_maybe(value, kind)
    if isinstance(kind, Number):
        value = numbers.held_by(value)
    if isinstance(kind, Leaf) and not is_known(kind):
        yield value, kind
    if isinstance(kind, View) and isinstance(value, View) and kind.strides is not None:
        value = _strided(value, widths)
    if isinstance(kind, Tuple):
        value = struct_values.as_tuple(value)
    if isinstance(kind, Small) and isinstance(value, Small):
        value = forms.in_form_of(value, kind)
    for part, kind_part in zip(children(value), children(kind), strict=True):
        yield from pairs(part, kind_part, widths)


def spelled_as(value: Value, kind: Leaf) -> ir.Expr:
    if isinstance(value, Memory):
        return value.decayed().expr
    if isinstance(value, Packed):
        return value.expr
    assert isinstance(kind.type, Scalar | Struct)
    if isinstance(value, Number) and isinstance(kind, Number):
        value = numbers.fitted(value, kind.type)
    return struct_values.spell(value, kind.type)


def flatten(value: Value, kind: Value, widths: Widths) -> list[ir.Expr]:
    return [spelled_as(part, leaf) for part, leaf in pairs(value, kind, widths)]


def refill(kind: Value, fill: Callable[[Leaf, str], Value], suffix: str = "") -> Value:
    """The kind with each run-time leaf replaced, given the suffix that names its part."""
    if isinstance(kind, Leaf):
        return kind if is_known(kind) else fill(kind, suffix)
    kind = forms.copied(kind) if isinstance(kind, Small) else kind
    return rebuild(kind, [refill(part, fill, suffix + more) for part, more in _suffixed(kind)])


def _suffixed(kind: Value) -> Iterator[tuple[Value, str]]:
    if isinstance(kind, View):
        axes = range(len(kind.shape))
        suffixes = ["", *(f"_shape{k}" for k in axes), *(f"_stride{k}" for k in axes)]
    elif isinstance(kind, Small):
        each = np.ndindex(() if forms.vector_in(kind) else kind.shape)
        suffixes = ["".join(f"_{k}" for k in position) for position in each]
    elif isinstance(kind, Closure):
        suffixes = [f"_{name}" for name in kind.names]
    elif isinstance(kind, Column):
        suffixes = ["", *(f"_index{k}" for k in range(len(kind.picks)))]
    elif isinstance(kind, Maybe):
        suffixes = ["_is_array" if kind.or_number else "_has_value", ""]
    elif isinstance(kind, Method | Generator):
        suffixes = ["", "_function"]
    elif isinstance(kind, Tuple) and kind.labels:
        suffixes = [f"{_LABEL}{label}" for label in kind.labels]
    elif isinstance(kind, Tuple) and kind.fields:
        suffixes = [f"_{name}" for name in kind.fields]
    else:
        suffixes = [f"_{k}" for k in range(len(children(kind)))]
    return zip(children(kind), suffixes, strict=False)


def holding(expr: ir.Expr, like: Leaf) -> Leaf:
    if isinstance(like, Record):
        held = struct_values.load(expr)
        assert isinstance(held, Record)
        return held
    if isinstance(like, Memory):
        return Memory(expr)
    if isinstance(like, Packed):
        return Packed(expr, like.strength)
    return numbers.flagged_like(numbers.runtime(expr, like.strength), like)


def new_var(leaf: Leaf, name: str, suffix: str, *, user: bool) -> ir.Var:
    """A variable for one part of a Python name (`user`) or of a temporary."""
    slot = f"{name}.{suffix}" if user else None
    called = (name + suffix).rpartition(_LABEL)[2]
    return ir.Var(called, leaf.type, slot, generated=bool(suffix) or not user)


def new_variables(
    kind: Value, name: str, user: bool, suffix: str = "", within: ir.Within | None = None
) -> Iterator[ir.Var]:
    """One for each leaf that `refill` replaces, in its order."""
    if isinstance(kind, Leaf):
        if not is_known(kind):
            yield replace(new_var(kind, name, suffix, user=user), within=within)
        return
    whole = None
    is_plain = isinstance(kind, Tuple) and not (kind.labels or kind.fields)
    if (is_plain or isinstance(kind, Small)) and len(children(kind)) > 1:
        called, slot = (name + suffix).rpartition(_LABEL)[2], f"{name}.{suffix}()" if user else None
        whole = ir.Whole(called, len(children(kind)), slot, bool(suffix) or not user, within)
    for k, (part, more) in enumerate(_suffixed(kind)):
        place = ir.Within(whole, k) if whole else None
        yield from new_variables(part, name, user, suffix + more, place)


def instantiate(kind: Value, name: str, *, user: bool = False) -> tuple[Value, list[ir.Var]]:
    """New variables for a kind, and the value that they hold."""
    variables = list(new_variables(kind, name, user))
    remaining = iter(variables)
    return refill(kind, lambda leaf, _: holding(next(remaining), leaf)), variables


def python_name(var: ir.Var) -> str | None:
    return var.slot and var.slot.partition(".")[0]
