"""Struct values: making them, converting to them, and holding any value as one IR expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from polykern.transpiler import language, structs
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.values import (
    Column,
    Holder,
    MismatchError,
    Number,
    Record,
    Small,
    Static,
    Strength,
    Tuple,
    Value,
    View,
    Widths,
    describe,
)
from polykern.transpiler.frontend.small_arrays import forms
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import (
    Buffer,
    Data,
    Member,
    Scalar,
    Space,
    Struct,
    Vector,
    vector_of,
)

Held = Number | Record | Tuple | Small  # what a member of a struct gives

_UNWRITTEN = ir.Var("record", Buffer(Scalar.UINT8, Space.PRIVATE, (1,)))  # has those in variables


def load(expr: ir.Expr, seen_as: Data | None = None) -> Held:
    """The value of an expression. `seen_as` is as in a `View`."""
    if isinstance(expr.type, Scalar):
        number = numbers.runtime(expr)
        return numbers.loaded_int(number) if seen_as is Scalar.INT else number
    if isinstance(expr.type, Vector):
        return _array_field(expr, expr.type)
    struct = seen_as or expr.type
    assert isinstance(struct, Struct)
    items = tuple(load(ir.Field(expr, m.name), _seen_as(expr, struct, m)) for m in struct.members)
    if struct.origin is tuple:
        return Tuple(items)
    if struct != expr.type:
        return replace(of_items(struct, items), source=expr)
    return Record(struct, items, lambda: expr, expr)


def _array_field(expr: ir.Expr, vector: Vector) -> Small | Tuple:
    """It is a view in NumPy, and a copy here, so that it must not be changed."""
    if isinstance(vector.element, Struct):
        return Tuple(tuple(map(load, vectors.items(expr))))
    owner = expr
    while isinstance(owner, ir.Field | ir.Item):
        owner = owner.owner
    memory = owner.array if isinstance(owner, ir.Element) else _UNWRITTEN
    return replace(forms.of_vector(expr), shares=frozenset([Holder("", object(), memory=memory)]))


def _seen_as(owner: ir.Expr, struct: Struct, member: Member) -> Data:
    """An `int` field gives Python's int, but in an array's element it is NumPy's, of its dtype."""
    while isinstance(owner, ir.Field):
        owner = owner.owner
    is_int = member.type is Scalar.INT32 and structs.pythons_fields(struct).get(member.name) is int
    return Scalar.INT if is_int and not isinstance(owner, ir.Element) else member.type


def held_items(record: Record) -> tuple[Value, ...]:
    """Its items, with each of Python's ints in the type of its field."""
    return tuple(
        (
            numbers.convert(item, member.type)
            if isinstance(item, Number)
            and item.type is Scalar.INT
            and isinstance(member.type, Scalar)
            else item
        )
        for item, member in zip(record.items, record.type.members, strict=True)
    )


def placeholder(struct: Struct) -> Value:
    return load(ir.Var("placeholder", struct))


def of_items(struct: Struct, items: Sequence[Value]) -> Record:
    """From values that have their members' types, or are weak."""
    return Record(struct, tuple(items), lambda: _constructed(struct, items))


def _constructed(struct: Struct, items: Sequence[Value]) -> ir.Expr:
    pairs = zip(items, struct.members, strict=True)
    return ir.Construct(tuple(spell(item, member.type) for item, member in pairs), struct)


def convert(value: Value, to: Data, user: str = "") -> Held:
    """As NumPy assigns: field by field in order, and one number to every field."""
    if isinstance(to, Scalar):
        return numbers.typed(numbers.as_number(value, user or f"a cast to {to}"), to)
    if isinstance(value, Record) and value.type == to:
        return value
    if isinstance(to, Vector):
        return _as_array_field(value, to, user)
    items = [
        convert(item, member.type, f"`{to}.{member.name}`")
        for item, member in zip(_items_for(value, to, user), to.members, strict=True)
    ]
    return Tuple(tuple(items)) if to.origin is tuple else of_items(to, items)


def _as_array_field(value: Value, to: Vector, user: str) -> Small | Tuple:
    """A number or a row is broadcast."""
    if isinstance(value, Small) and value.shape == to.shape and isinstance(to.element, Scalar):
        return forms.of_vector(forms.spelled(value, to.element))
    value = _rows(value) if isinstance(value, Small) else value
    is_list = isinstance(value, Tuple) and _depth(value) >= len(to.shape)
    given = value.items if isinstance(value, Tuple) and is_list else (value,)
    if len(given) not in (1, count := len(to.members)) or isinstance(value, View | Column):
        raise MismatchError(
            f"{user or 'this field'} has the shape {to.shape}, and cannot take {describe(value)}",
            hint="give it an array or a tuple of that shape, or one number",
        )
    items = [convert(item, to.item, user) for item in given * (count // len(given))]
    if isinstance(to.element, Struct):
        return Tuple(tuple(items))
    return forms.of_vector(vectors.of_items([spell(item, to.item) for item in items]))


def _rows(small: Small) -> Tuple:
    items: Sequence[Value] = forms.elements(small)
    for length in reversed(small.shape[1:]):
        items = [Tuple(tuple(items[k : k + length])) for k in range(0, len(items), length)]
    return Tuple(tuple(items))


def _depth(value: Value) -> int:
    if isinstance(value, Tuple):
        return 1 + max(map(_depth, value.items), default=0)
    return len(value.shape) if isinstance(value, Small) else 0


def by_class(value: Value, to: Struct, user: str = "") -> Held:
    """As its class makes a struct, where `int` and `float` are hints and no dtypes."""
    is_made = structs.is_struct_class(to.origin) and isinstance(value, Record | Tuple)
    if not is_made or (isinstance(value, Record) and value.type == to):
        return convert(value, to, user)
    pairs = zip(_items_for(value, to, user), to.members, strict=True)
    return of_items(to, [_field_by_class(item, to, member) for item, member in pairs])


def _field_by_class(item: Value, struct: Struct, member: Member) -> Value:
    user, to = f"`{struct}.{member.name}`", member.type
    if isinstance(to, Struct):
        return by_class(item, to, user)
    number, hint = numbers.as_number(item, user), structs.pythons_fields(struct).get(member.name)
    if hint is int:
        numbers.refuse_fraction(number, user)
    if hint is int and to.is_integer:
        held = numbers.stored_int(number, to)
        return numbers.loaded_int(held) if to is Scalar.INT32 else held
    if hint is None or not (to.is_float or to.is_complex) or to.is_half:
        return numbers.typed(number, to)
    held = numbers.convert(number, to)
    if number.weak and number.value is not None and to.is_float:  # so that it stays exact
        exact = float(number.value.real)
        return numbers.constant(exact, to, Strength.WEAK, number.spell, named=number.named)
    return held


def _items_for(value: Value, to: Struct, user: str) -> Sequence[Value]:
    if isinstance(value, Number):
        return [value] * len(to.members)
    listed = ", ".join(to_names := structs.names(to))
    if not isinstance(value, Record | Tuple) or len(value.items) != len(to_names):
        wanted = f"a tuple of {len(to_names)}" if to.origin is tuple else f"a {to}"
        raise MismatchError(
            f"{user or 'a cast'} needs {wanted}, not {describe(value)}",
            hint=f"give one value for each of ({listed})",
        )
    if value.fields != to_names and set(value.fields) == set(to_names):
        raise CompileError(
            f"{describe(value)} has the fields of {to} in another order",
            hint=f"write them out in a tuple, in the order ({listed})",
        )
    return value.items


def spell(value: Value, to: Data, user: str = "") -> ir.Expr:
    if isinstance(to, Scalar):
        return numbers.as_number(value, user or f"a cast to {to}").spell(to)
    converted = convert(value, to, user)
    if isinstance(converted, Record):
        return converted.expr
    if isinstance(converted, Small):
        return forms.spelled(converted, converted.type)
    assert isinstance(converted, Tuple)
    made = _constructed(to, converted.items)
    return _whole(made) or made


def _whole(made: ir.Expr) -> ir.Expr | None:
    """The struct whose members, in their order, are all that this is made of."""
    assert isinstance(made, ir.Construct) and isinstance(made.type, Struct)
    first = made.items[0]
    if isinstance(first, ir.Field) and first.owner.type == made.type:
        members = tuple(ir.Field(first.owner, name) for name in structs.names(made.type))
        return first.owner if made.items == members else None
    return None


def type_of(value: Value, user: str) -> Data:
    """The type that holds a value in memory."""
    if isinstance(value, Number | Record):
        return Scalar.INT64 if value.type is Scalar.INT else value.type
    if isinstance(value, Small) and forms.can_pack(value):
        return vector_of(value.type, value.shape)
    if isinstance(value, Tuple) and value.items:
        return structs.of_tuple([type_of(item, user) for item in value.items])
    raise MismatchError(
        f"{user} needs a number, a struct or a tuple of those, not {describe(value)}",
        hint="take an element first, as in a[i]; an array's own type is a.dtype",
    )


def map_scalars(value: Value, change: Callable[[Number], Number]) -> Value:
    """Changes each real number in a value, without changing its type."""
    if isinstance(value, Record | Tuple):
        given = held_items(value) if isinstance(value, Record) else value.items
        items = tuple(map_scalars(item, change) for item in given)
        if isinstance(value, Record):
            return of_items(value.type, items)
        return Tuple(items, fields=value.fields)
    number = numbers.as_number(value, "this operation")
    if number.type.is_complex:
        return numbers.from_parts(*map(change, numbers.parts(number)))
    return change(number)


def field(value: Value, path: Sequence[str]) -> Value:
    """A member at any depth, of a struct, a tuple from memory or a complex number."""
    for name in path:
        if isinstance(value, Number):
            value = numbers.parts(value)[name == "imag"]
        else:
            assert isinstance(value, Record | Tuple)
            value = value.items[value.fields.index(name) if value.fields else int(name[1:])]
    return value


def as_tuple(value: Value) -> Value:
    """A struct as the tuple of its fields; anything else as it is."""
    return Tuple(value.items, fields=value.fields) if isinstance(value, Record) else value


def class_type(cls: type, widths: Widths) -> Struct:
    return structs.of_class(cls, *widths.defaults)


def annotated(widths: Widths, annotation: object, value: Value, subject: str) -> Value | None:
    """What an annotation that names a struct makes of a value; None for any other annotation."""
    if isinstance(annotation, language.ArrayAnnotation):
        wanted = annotation.element
        if not (isinstance(wanted, Struct) and isinstance(value, View)):
            return None
        found = value.element
        if len(value.shape) != annotation.ndim or not structs.matches(wanted, found):
            return None
        return replace(value, seen_as=structs.adopted(found, wanted))
    struct = structs.of_type(annotation, *widths.defaults)
    if struct is None:
        return None
    if isinstance(value, Static) and (value.value is None or value.value is NotImplemented):
        return value
    if isinstance(value, Number):
        raise CompileError(
            f"{subject} is annotated {struct}, but is {describe(value)}",
            hint=f"pass a {struct}, or remove the annotation",
        )
    if isinstance(value, Record) and struct.origin in getattr(value.type.origin, "__mro__", ())[1:]:
        return value  # of a subclass, whose methods it keeps
    return by_class(value, struct, f"{subject}, by its annotation,")
