"""Attributes, subscripts, and the operators of values that are not numbers."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, Flag
from types import BuiltinFunctionType, FunctionType

import numpy as np

from polykern.transpiler import language, limits, structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.builtins import datatypes
from polykern.transpiler.frontend.containers import dicts
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.captures import too_many_items
from polykern.transpiler.frontend.core.choices import short_circuit
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.primitives import both, negation, truth
from polykern.transpiler.frontend.core.values import (
    Array,
    Closure,
    Column,
    Dict,
    Generator,
    Iteration,
    Lazy,
    List,
    Maybe,
    Method,
    MismatchError,
    Number,
    Record,
    Small,
    Static,
    Tuple,
    Value,
    View,
    children,
    computed_now,
    describe,
    is_none,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.operators import arithmetic, arrays, columns, picking, sequences
from polykern.transpiler.frontend.operators.requirements import keep_tests
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.structs import methods, struct_values
from polykern.transpiler.ir.types import Scalar, Struct, as_struct
from polykern.transpiler.library import generators
from polykern.transpiler.source import syntax
from polykern.transpiler.specialisation import Step

_LIKELY_SLIP = 0.75  # of the letters are shared. Among a module's many names, fewer are by chance.
_INSTEAD = {
    "view": "take each number's bits with pk.bitcast(v, dtype)",
    "mT": "write .T, or .swapaxes(-1, -2)",
    "flat": "write .ravel()",
}
_KNOWN_BY_VALUE = (str, np.dtype, np.ufunc, type, FunctionType, BuiltinFunctionType)


def attribute(frame: Frame, owner: Value, name: str) -> Value:
    match owner, name:
        case Record(), _:
            return methods.attribute(frame, owner, name)
        case Generator(), _:
            if name in generators.METHODS:
                return Method(name, (owner, Static(generators.METHODS[name])))
            hint = f"its methods are {', '.join(generators.METHODS)}"
        case View() | Column(), "shape":
            return Tuple(owner.shape)
        case View() | Column(), "size":
            keep_tests(frame, owner)
            return arrays.size(frame, owner)
        case View() | Column(), "ndim":
            return frame.weak(len(owner.shape))
        case View(), "T":
            return arrays.transposed(frame, owner)
        case Column(), "T":
            return arrays.transposed_column(frame, owner)
        case (View(element=held) | Column(element=held) | Number(type=held)), "dtype":
            return datatypes.static(held)
        case (View(element=held) | Column(element=held) | Number(type=held)), "itemsize":
            return frame.weak(held.itemsize)
        case View() | Column(), _ if name in fields_of(owner):
            return columns.column(owner, name)
        case Number(), "real" | "imag":
            return struct_values.field(owner, [name])
        case Number(), "conjugate" | "conj" | "astype" | "clip" | "round" | "copy" | "item":
            return Method(name, (owner,))
        case View(shape=(), element=Scalar(is_complex=False)), "real":
            return owner
        case View(shape=()), "item" | "real" | "imag" if numbers.held_by(owner) is not owner:
            return attribute(frame, numbers.held_by(owner), name)
        case Number(type=kind), "bit_length" | "bit_count" if kind.is_integer:
            return Method(name, (owner,))
        case Number(weak=True), "value":  # an enum's member that is a number is passed as one
            return replace(owner, flags=None)
        case Tuple(fields=(_, *_)), "_replace":
            return Method(name, (owner,))
        case Tuple(items, fields=fields), _ if name in fields:
            return items[fields.index(name)]
        case Tuple(fields=(_, *_) as fields), "_fields":
            return Tuple(tuple(map(Static, fields)))
        case Tuple(origin=type() as cls), _ if hasattr(cls, name) and name not in vars(tuple):
            return methods.of_named_tuple(frame, owner, name)
        case List(), "append" | "extend" | "insert" | "pop" | "reverse" | "sort" | "copy":
            return Method(name, (owner,))
        case Dict(), _ if name in dicts.METHODS:
            return Method(name, (owner,))
        case Method("masked", (_, mask)), _:
            from polykern.transpiler.frontend.small_arrays import functions

            return functions.count_of(frame, mask) if name == "size" else Method(name, (owner,))
        case Method("super", (instance, Tuple(bases))), _:
            return methods.inherited(frame, instance, bases, name)
        case Static(np.dtype(names=tuple())), "type":
            return owner
        case Static(np.ufunc()), "at":
            return Method(name, (owner,))
        case Tuple(), "index" | "count":
            raise _absent(
                owner, name, "compare its items: np.array(t) == v has .argmax() and .sum()"
            )
        case Number() | View() | Small() | Lazy(), "view" | "mT" | "flat":
            raise _absent(owner, name, _INSTEAD[name])
        case Static(cls), "_make" if structs.is_struct_class(cls):
            return Method(name, (owner,))
        case Static(found), _:
            if computed := methods.compiled_property(frame, owner, name):
                return computed
            try:
                return frame.program.captures.follow(owner, Step("attribute", name), frame.receive)
            except AttributeError:
                close = difflib.get_close_matches(name, dir(found), n=1, cutoff=_LIKELY_SLIP)
                hint = f"did you mean `{close[0]}`?" if close else "check the name"
        case View(element=Struct()) | Column(element=Struct()), _:
            hint = f"its fields are {', '.join(fields_of(owner))}; methods need one element: a[i]"
        case View() | Column() | Small() | Lazy(), _:
            from polykern.transpiler.frontend.small_arrays import functions

            return functions.attribute(frame, owner, name)
        case Number(), _:
            hint = "cast by calling a dtype, as in np.float32(v); use functions such as abs(v)"
        case Tuple(fields=(_, *_) as fields), _:
            hint = f"use its fields ({', '.join(fields)})"
        case _:
            hint = "index a tuple with [...]"
    raise MismatchError(f"{describe(owner)} has no attribute `{name}` in a kernel", hint=hint)


def _absent(owner: Value, name: str, hint: str) -> CompileError:
    """No other arguments would mend it."""
    return CompileError(f"{describe(owner)} has no attribute `{name}` in a kernel", hint=hint)


def fields_of(array: View | Column) -> tuple[str, ...]:
    struct = as_struct(array.element)
    return structs.names(struct) if struct else ()


def field_named(owner: Value, fields: Sequence[str], name: str) -> str:
    if name not in fields:
        raise MismatchError(
            f"{describe(owner)} has no field `{name}`",
            hint=f"its fields are {', '.join(fields)}" if fields else "index it with integers",
        )
    return name


def key_of(indices: Sequence[arrays.Index]) -> Value | None:
    """What `__getitem__` is passed, unless there is a slice."""
    items = tuple(index for index in indices if not isinstance(index, arrays.Slice))
    return None if len(items) < len(indices) else items[0] if len(items) == 1 else Tuple(items)


def subscript(frame: Frame, owner: Value, indices: Sequence[arrays.Index]) -> Value:
    frame.lists.positions.pop(frame.call, None)
    key = key_of(indices) if isinstance(owner, Tuple | Static) else None
    if key and (own := methods.special(frame, owner, "getitem", key)):
        return own
    match owner, indices:
        case View() | Column(), [Static(str() as name)]:
            return columns.column(owner, field_named(owner, fields_of(owner), name))
        case View() | Column(), _ if not any(isinstance(i, Array | List) for i in indices):
            return arrays.read(frame, owner, indices)
        case View() | Column() | Small() | Lazy(), _:
            from polykern.transpiler.frontend.small_arrays import indexing

            return indexing.subscript(frame, owner, indices)
        case Record(), [Static(str() as name)]:
            return columns.of_record(owner, field_named(owner, owner.fields, name))
        case Record(), [arrays.Slice()]:
            return subscript(frame, Tuple(frame.items_of(owner)), indices)
        case Record(), [Number() as index]:
            if own := methods.special(frame, owner, "getitem", index):
                return own
            items = owner.items if index.value is not None else frame.items_of(owner)
            return subscript(frame, Tuple(items), indices)
        case Static(np.dtype(names=tuple() as names) as dtype), [Static(str() as name)]:
            return Static(dtype[field_named(owner, names, name)])
        case Dict(), _ if keys := [i for i in indices if not isinstance(i, arrays.Slice)]:
            if len(keys) == len(indices):
                is_tuple = isinstance(getattr(frame.call, "index", None), syntax.Tuple)
                return dicts.item(frame, owner, Tuple(tuple(keys)) if is_tuple else keys[0])
        case Tuple(items), [arrays.Slice() as bounds]:
            user = "a slice of a tuple"
            chosen = slice(
                *(numbers.constant_integer(end, user) if end else None for end in bounds)
            )
            if chosen.step == 0:
                raise arrays.zero_step()
            return type(owner)(items[chosen])
        case Tuple(), [index] if not isinstance(index, arrays.Slice):
            position = frame.lists.positions[frame.call] = position_in(frame, owner, index)
            return picking.row_at(frame, owner, position)
        case Iteration("prefix", (Tuple() as row, Number() as count)), [Number() as index]:
            position = arrays.bounded(frame, numbers.as_integer(index, "a row's index"), count)
            return picking.tuple_item(frame, row, position)
        case Static(held), _ if held is np.r_ or held is np.c_:
            raise CompileError(
                "np.r_ and np.c_ cannot be used in a kernel",
                hint="write np.array([*v, 1]), np.concatenate or np.column_stack",
            )
        case Static(language.ArrayAnnotation() as array), [Static() as element]:
            held = datatypes.as_data_type(frame, element, "an array")
            return Static(replace(array, element=held))
    raise MismatchError(
        f"{describe(owner)} cannot be indexed this way",
        hint="index an array with one integer for each axis, and a tuple with one: t[i][j]",
    )


def position_in(frame: Frame, owner: Tuple, index: Value) -> Number:
    position = numbers.as_integer(index, f"the index of {describe(owner)}")
    if position.value is not None:
        return position
    return arrays.bounded(frame, position, frame.weak(len(owner.items)))


def truth_of(frame: Frame, value: Value) -> Number:
    if isinstance(value, Maybe) and not value.or_number:
        return short_circuit(frame, "and", value.has_value, lambda: truth_of(frame, value.held))
    if isinstance(value, Array):
        from polykern.transpiler.frontend.small_arrays import functions

        return functions.truth(frame, value)
    if isinstance(value, Record) and value.type.origin is None:
        methods.class_of(frame, value, "a condition")  # NumPy's records differ from tuples here
    own = methods.special(frame, value, "bool") or methods.special(frame, value, "len")
    return condition(own or value)


def condition(value: Value) -> Number:
    match value:
        case Tuple(items) | Record(items=items) | Dict(keys=Tuple(items)):
            return numbers.boolean(bool(items))
        case Static(held):
            if held is None or isinstance(
                held, str | np.ufunc | type | FunctionType | BuiltinFunctionType
            ):
                return numbers.boolean(held is not None and held != "")
            if isinstance(held, Enum) or structs.is_users_dataclass(held):
                return numbers.boolean(not isinstance(held, Enum) or bool(held))
        case Iteration("prefix", (_, Number() as count)):
            return truth(count)
        case Closure() | Method() | Generator():
            return numbers.boolean(True)
    return truth(numbers.as_number(value, "a condition"))


def _on_arrays(frame: Frame, symbol: str, *given: Value) -> Value | None:
    if not any(isinstance(numbers.held_by(value), Array) for value in given):
        return None
    from polykern.transpiler.frontend.small_arrays import functions  # only some kernels need it

    return functions.operate(frame, symbol, *given)


def unary(frame: Frame, symbol: str, operand: Value) -> Value:
    if made := _on_arrays(frame, symbol, operand):
        return made
    if not isinstance(operand, Record):
        if own := methods.special(frame, operand, methods.UNARY[symbol]):
            return own
        number = numbers.as_number(operand, f"`{symbol}`")
        if frame.is_fused:
            return typing_rules.operate(frame, methods.UNARY[symbol], number)
        return arithmetic.unary(frame, symbol, number)
    result = methods.special(frame, operand, name := methods.UNARY[symbol])
    if result is None:
        raise methods.lacks(frame, operand, f"unary `{symbol}`", name)
    return result


def in_place(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    return methods.special(frame, a, f"i{methods.BINARY[symbol]}", b) or binary(frame, symbol, a, b)


def binary(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    if own := methods.binary(frame, symbol, a, b) or _on_arrays(frame, symbol, a, b):
        return own
    match a, symbol, b:
        case Static(Flag() as x), "&" | "|" | "^", Static(Flag() as y) if type(x) is type(y):
            return Static(getattr(x, f"__{methods.BINARY[symbol]}__")(y))
        case List(), "+", List():
            return List(sequences.make_tuple(a.items + b.items).items)
        case (List(), "+", Tuple() | Record()) | (Tuple() | Record(), "+", List()):
            raise MismatchError(
                f"`+` cannot join {describe(a)} and {describe(b)}", hint="write `[*a, *b]`"
            )
        case (Tuple() as x, "+", Tuple() | Record() as y) | (Record() as x, "+", Tuple() as y):
            return sequences.make_tuple(frame.items_of(x) + frame.items_of(y))
        case Record(), _, _:
            raise methods.lacks(frame, a, f"`{symbol}` with {describe(b)}", methods.BINARY[symbol])
        case _, _, Record():
            operation = f"`{symbol}` with {describe(a)} on its left"
            raise methods.lacks(frame, b, operation, f"r{methods.BINARY[symbol]}")
        case _, "@", _:
            raise CompileError(
                f"`@` needs arrays, not {describe(a)} and {describe(b)}",
                hint="make them with np.array(...)",
            )
        case (Tuple() as x, "*", Number() as count) | (Number() as count, "*", Tuple() as x):
            if count.type.kind in "fc":
                raise MismatchError(
                    f"`*` repeats {describe(x)}, so it cannot take {describe(count)}",
                    hint="make it an array first, as in `np.array(v) * 2.0`",
                )
            items = children(
                holders.identified(frame, computed_now(x, "an array that is repeated"))
            )
            (repeats,) = lengths.constant(frame, f"repeating {describe(x)}", count)
            if repeats * len(items) > limits.TUPLE_ITEMS:
                raise too_many_items()
            return type(x)(sequences.make_tuple(items * max(repeats, 0) if items else ()).items)
    left, right = (numbers.as_number(side, f"`{symbol}`") for side in (a, b))
    if frame.is_fused:
        return typing_rules.operate(frame, methods.BINARY[symbol], left, right)
    return arithmetic.binary(frame, symbol, left, right)


def compared(frame: Frame, symbol: str, a: Value, b: Value) -> Value:
    """Arrays compare element by element."""
    if symbol in arithmetic.COMPARISONS and not any(isinstance(v, Record) for v in (a, b)):
        return _on_arrays(frame, symbol, a, b) or compare(frame, symbol, a, b)
    return compare(frame, symbol, a, b)


def compare(frame: Frame, symbol: str, a: Value, b: Value) -> Number:
    if symbol in ("is not", "not in"):
        return negation(compare(frame, symbol.replace("not", "").strip(), a, b))
    if symbol == "is":
        if is_none(a) or is_none(b):
            return _are_none(a, b)
        if pair := _comparable(frame, a, b):
            return numbers.boolean(pair[0] is pair[1])
        raise CompileError(
            "`is` compares only with None, dtypes, enum members, and functions of different code",
            hint="compare numbers with ==, and so also the members of an IntEnum",
        )
    if symbol == "in":
        match a, b:
            case Static(Flag() as flag), Static(Flag() as flags) if type(flag) is type(flags):
                return numbers.boolean(flag in flags)
        if isinstance(b, Dict):
            return dicts.find(frame, b, a).found
        if contained := methods.special(frame, b, "contains", a):
            return truth_of(frame, contained)
        if isinstance(b, Array) and isinstance(found := _on_arrays(frame, symbol, a, b), Number):
            return found
        a = frame.reusable(a, "wanted") if isinstance(a, Number | Record) else a
        tests = [compare(frame, "==", a, item) for item in sequences.all_items(frame, b, "`in`")]
        return _combined(frame, "logical_or", tests)
    if own := methods.compare(frame, symbol, a, b):
        return truth(numbers.as_number(own, f"the result of `{symbol}`"))
    a, b = (Tuple(frame.items_of(v)) if isinstance(v, Record) else v for v in (a, b))
    if symbol in ("==", "!=") and (equal := _equal(frame, a, b)):
        return equal if symbol == "==" else negation(equal)
    if isinstance(a, Tuple) and isinstance(b, Tuple) and type(a) is type(b):
        return _ordered(frame, symbol, a, b)
    user = f"`{symbol}`"
    return arithmetic.compare(frame, symbol, numbers.as_number(a, user), numbers.as_number(b, user))


def _are_none(*sides: Value) -> Number:
    a, b = (
        (
            negation(v.has_value)
            if isinstance(v, Maybe) and not v.or_number
            else numbers.boolean(is_none(v))
        )
        for v in sides
    )
    return both("logical_and", a, b)


def _ordered(frame: Frame, symbol: str, a: Tuple, b: Tuple) -> Number:
    """The first items that differ decide, or else the lengths."""
    result = compare(frame, symbol, frame.weak(len(a.items)), frame.weak(len(b.items)))
    for pair in reversed(list(zip(a.items, b.items, strict=False))):
        x, y = (frame.reusable(v, "item") if isinstance(v, Number | Record) else v for v in pair)
        tied = both("logical_and", compare(frame, "==", x, y), result)
        result = both("logical_or", compare(frame, symbol[0], x, y), tied)
    return result


def _combined(frame: Frame, name: str, tests: Sequence[Number]) -> Number:
    start = numbers.boolean(name == "logical_and")
    return frame.chain(start, (functools.partial(both, name, b=test) for test in tests))


def _equal(frame: Frame, a: Value, b: Value) -> Number | None:
    """Equality of what is not a number; None where kernels have none."""
    if isinstance(a, Tuple) and isinstance(b, Tuple):
        if type(a) is not type(b) or len(a.items) != len(b.items):
            return numbers.boolean(False)
        pairs = zip(a.items, b.items, strict=True)
        return _combined(frame, "logical_and", [compare(frame, "==", x, y) for x, y in pairs])
    if is_none(a) or is_none(b):
        return _are_none(a, b)
    pair = _comparable(frame, a, b)
    if pair and any(isinstance(side, np.dtype) for side in pair):
        types = [structs.of_type(side) for side in pair]
        if types[0] and types[1]:
            return numbers.boolean(types[0].dtype == types[1].dtype)
    return numbers.boolean(bool(pair[0] == pair[1])) if pair else None


def _comparable(frame: Frame, a: Value, b: Value) -> tuple[object, object] | None:
    """Two objects whose comparison cannot change without the kernel being compiled again."""
    if not (isinstance(a, Static) and isinstance(b, Static)):
        return None
    x, y = a.value, b.value
    for side in (a, b):
        if isinstance(side.value, Enum):
            attribute(frame, side, "name")  # records which member it is
        elif not isinstance(side.value, _KNOWN_BY_VALUE):
            return None
    if isinstance(x, FunctionType) and isinstance(y, FunctionType) and x.__code__ == y.__code__:
        # A launch tells functions apart by their code, so it needs more to go on.
        if x is not y:
            return None
        frame.program.captures.record_same(a, b)
    return x, y
