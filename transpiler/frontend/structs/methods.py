"""What its class gives a struct, a named tuple or a dataclass:
a constructor, methods, properties and operators."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from polykern.transpiler import structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import (
    bind_call,
    call_bound,
    call_function,
    helper_for,
)
from polykern.transpiler.frontend.core.values import (
    NONE,
    Method,
    MismatchError,
    Number,
    Record,
    Static,
    Tuple,
    Value,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import columns, sequences
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Struct
from polykern.transpiler.specialisation import Step

BINARY = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "@": "matmul",
    "/": "truediv",
    "//": "floordiv",
    "%": "mod",
    "**": "pow",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "lshift",
    ">>": "rshift",
}
UNARY = {"-": "neg", "+": "pos", "~": "invert"}
COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
_MIRRORED = str.maketrans("<>", "><")


def _follow(frame: Frame, owner: Value, kind: Any, key: object) -> Value:
    assert isinstance(owner, Static)
    return frame.program.captures.follow(owner, Step(kind, key), frame.receive)


def with_class(frame: Frame, record: Record) -> Record:
    """An element of an array whose dtype has no class takes one that the function can see."""
    struct = frame.program.classes.adopt(record.type, frame.home)
    if struct == record.type:
        return record
    source = record.source
    adopted = (
        struct_values.load(source, struct) if source else struct_values.convert(record, struct)
    )
    assert isinstance(adopted, Record)
    return adopted


def class_of(frame: Frame, record: Record, subject: str) -> Static:
    origin = with_class(frame, record).type.origin
    if origin is None:
        raise frame.program.classes.missing(record.type, frame.home, subject)
    return frame.program.classes.find(origin)


def has_class(value: Value) -> bool:
    """Whether it may have methods and operators of the user's."""
    if isinstance(value, Static):
        return value.reference is not None and structs.is_users_dataclass(value.value)
    return isinstance(value, Record) or (isinstance(value, Tuple) and value.origin is not None)


def own_class(frame: Frame, value: Value) -> Static | None:
    if not has_class(value):
        return None
    if isinstance(value, Static):
        cls = _follow(frame, value, "attribute", "__class__")
        assert isinstance(cls, Static)
        return dataclasses.replace(cls, hides=False)
    assert isinstance(value, Record | Tuple)
    origin = value.origin if isinstance(value, Tuple) else with_class(frame, value).type.origin
    return frame.program.classes.find(origin) if origin else None


def of_named_tuple(frame: Frame, owner: Tuple, name: str) -> Value:
    cls = own_class(frame, owner)
    assert cls
    if name == "__class__":
        return cls
    return _bound(frame, _follow(frame, cls, "member", name), name, owner, cls)


def compiled_property(frame: Frame, owner: Static, name: str) -> Value | None:
    """A dataclass's property that reads a few elements, which the kernel may have changed. Any
    other is None, and is left to the host, which computes it once for a launch."""
    if not (has_class(owner) and type(structs.member_of(type(owner.value), name)) is property):
        return None
    cls = own_class(frame, owner)
    assert cls
    getter = _follow(frame, _follow(frame, cls, "member", name), "attribute", "fget")
    if not (isinstance(getter, Static) and isinstance(getter.value, FunctionType)):
        return None
    with contextlib.suppress(CompileError):
        bound = bind_call(frame, getter, [owner], {})
        bodies = [each.body for each in traversal.functions(helper_for(frame, bound).function)]
        reads = any(isinstance(e, ir.Element) for b in bodies for e in traversal.all_expressions(b))
        if reads and not any(traversal.contains(body, ir.For, ir.While) for body in bodies):
            return call_bound(frame, bound)
    return None


def attribute(frame: Frame, record: Record, name: str) -> Value:
    if name in record.fields:
        return columns.of_record(record, name)
    if name == "_fields":
        return Tuple(tuple(map(Static, record.fields)))
    if name == "_replace":
        return Method(name, (record,))
    record = with_class(frame, record)
    origin = record.type.origin
    if name in ("dtype", "itemsize") and not hasattr(origin, name):
        dtype = structs.to_dtype(record.type)
        return Static(dtype) if name == "dtype" else frame.weak(dtype.itemsize)
    close = difflib.get_close_matches(name, dir(origin) if origin else record.fields, n=1)
    if not hasattr(origin, name) and (origin or close):
        raise MismatchError(
            f"{describe(record)} has no field or method `{name}`",
            hint=f"did you mean `{close[0]}`?" if close else _listed(record),
        )
    cls = class_of(frame, record, f"`.{name}`")
    if name == "__class__":
        return cls
    return _bound(frame, _follow(frame, cls, "member", name), name, record, cls)


def inherited(frame: Frame, instance: Value, classes: Sequence[Value], name: str) -> Value:
    """An attribute of `super()`, given the instance's class and then those to search."""
    cls, *bases = classes
    for base in bases:
        member = _follow(frame, base, "member", name)  # so a launch sees if it gains one
        if isinstance(base, Static) and name in vars(base.value):
            return _bound(frame, member, name, instance, cls)
    raise CompileError(f"no class after this one has `{name}`", hint="check the name")


def _bound(frame: Frame, member: Value, name: str, instance: Value, cls: Value) -> Value:
    match member:
        case Static(FunctionType()):
            return member if instance is cls else Method(name, (instance, member))
        case Static(property()):
            return invoke(frame, _follow(frame, member, "attribute", "fget"), [instance])
        case Static(staticmethod()):
            return _follow(frame, member, "attribute", "__func__")
        case Static(classmethod()):
            return Method(name, (cls, _follow(frame, member, "attribute", "__func__")))
    return member


def _listed(record: Record) -> str:
    return f"its fields are {', '.join(record.fields)}"


def invoke(
    frame: Frame,
    function: Value,
    arguments: Sequence[Value],
    keywords: dict[str, Value] | None = None,
) -> Value:
    if not (
        isinstance(function, Static)
        and isinstance(function.value, FunctionType)
        and function.value.__module__ != "collections"  # as `_asdict` is
    ):
        raise CompileError(
            f"{describe(function)} cannot be called in a kernel",
            hint="write the method with `def`, and no decorator but property, "
            "staticmethod or classmethod",
        )
    return call_function(frame, function, arguments, keywords or {})


def defines(frame: Frame, value: Value, name: str) -> Value | None:
    """The `__name__` of the value's class, unless it has none, or only a built-in one."""
    cls = own_class(frame, value)
    member = _follow(frame, cls, "member", f"__{name}__") if cls else NONE
    is_built_in = isinstance(member, Static) and hasattr(member.value, "__objclass__")
    return None if is_none(member) or is_built_in else member


def special(
    frame: Frame, value: Value, name: str, /, *others: Value, **keywords: Value
) -> Value | None:
    """Calls `__name__`, if the value's class has it and it takes these operands."""
    if (member := defines(frame, value, name)) is None:
        return None
    instance = with_class(frame, value) if isinstance(value, Record) else value
    result = invoke(frame, member, [instance, *others], keywords)
    return None if isinstance(result, Static) and result.value is NotImplemented else result


def binary(frame: Frame, symbol: str, a: Value, b: Value) -> Value | None:
    name = BINARY[symbol]
    return special(frame, a, name, b) or special(frame, b, f"r{name}", a)


def compare(frame: Frame, symbol: str, a: Value, b: Value) -> Value | None:
    """None leaves it to the comparison of tuples, which a struct has before it asks the other."""
    if own := special(frame, a, COMPARISONS[symbol], b):
        return own
    if has_class(a) and has_class(b):
        return None
    return special(frame, b, COMPARISONS[symbol.translate(_MIRRORED)], a)


def lacks(frame: Frame, record: Record, operation: str, name: str) -> CompileError:
    origin = with_class(frame, record).type.origin
    if origin is None:
        return frame.program.classes.missing(record.type, frame.home, operation)
    return MismatchError(
        f"{origin.__name__} does not define {operation}",
        hint=f"give the class a method `__{name}__` that takes this, or work on its fields",
    )


def construct(
    frame: Frame, cls: Static, arguments: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    held: Any = cls.value
    declaring = next(base for base in held.__mro__ if "_fields" in vars(base))
    if held.__new__ is not declaring.__new__ or held.__init__ is not declaring.__init__:
        raise CompileError(
            f"{held.__name__} has its own constructor, which a kernel cannot call",
            hint="make that a static method or a class method",
        )
    try:
        given = inspect.signature(held).bind(*arguments, **keywords).arguments
    except TypeError as error:
        hint = f"it takes ({', '.join(held._fields)})"
        raise CompileError(f"{held.__name__}(): {error}", hint=hint) from None

    def default(name: str) -> Value:
        defaults = _follow(frame, _follow(frame, cls, "attribute", "__new__"), "default", name)
        is_constant = isinstance(defaults, Number) and defaults.value is not None
        return frame.program.captures.fixed(held._field_defaults[name]) if is_constant else defaults

    items = tuple(given[name] if name in given else default(name) for name in held._fields)
    holds_others = not all(isinstance(item, Number | Record | Tuple) for item in items)
    if not structs.is_struct_class(held) or (holds_others and not structs.is_struct(held)):
        return Tuple(items, fields=held._fields, origin=held if cls.reference else None)
    return _of_fields(frame, struct_values.class_type(held, frame.widths), items)


def _of_fields(frame: Frame, struct: Struct, items: Sequence[Value]) -> Value:
    items = [sequences.for_fields(frame, item, struct) for item in items]
    for item, member in zip(items, struct.members, strict=True):
        if isinstance(item, Number) and type(member.type) is Struct:
            raise MismatchError(
                f"`{struct}.{member.name}` needs a {member.type}, not {describe(item)}",
                hint=f"write {member.type}(...)",
            )
    return struct_values.by_class(Tuple(tuple(items)), struct)


def replaced(frame: Frame, owner: Record | Tuple, changes: dict[str, Value]) -> Value:
    for name in changes:
        if name not in owner.fields:
            raise CompileError(
                f"_replace(): {describe(owner)} has no field `{name}`",
                hint=f"its fields are {', '.join(owner.fields)}",
            )
    old = frame.items_of(owner)
    items = tuple(changes.get(name, item) for name, item in zip(owner.fields, old, strict=True))
    if isinstance(owner, Tuple):
        return Tuple(items, fields=owner.fields, origin=owner.origin)
    return _of_fields(frame, owner.type, items)
