"""The assignment statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders, zero_d
from polykern.transpiler.frontend.aliasing import lists as sharing
from polykern.transpiler.frontend.builtins import datatypes
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.containers import lists
from polykern.transpiler.frontend.core import conversions, kinds, name_uses, numbers, scope
from polykern.transpiler.frontend.core.expressions import (
    binary,
    evaluate,
    operands_of,
    subscript_parts,
    unpack,
)
from polykern.transpiler.frontend.core.frame import Frame, reads_memory, reads_names
from polykern.transpiler.frontend.core.values import (
    Column,
    Generator,
    Lazy,
    List,
    Maybe,
    MismatchError,
    Number,
    Record,
    Small,
    Static,
    Tuple,
    Value,
    View,
    arrays_in,
    computed_now,
    describe,
    leaves,
)
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.operators import arrays, columns, maybes, members, sequences
from polykern.transpiler.frontend.structs import methods, struct_values
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.source import syntax

if TYPE_CHECKING:
    from polykern.transpiler.frontend.small_arrays.updates import Target


def assignment(frame: Frame, node: syntax.Assign) -> None:
    _suggest_names(frame, node.targets[0], node.value)
    value = evaluate(frame, node.value)
    if len(node.targets) > 1 and isinstance(value, Number | Record):
        value = frame.reusable(value, "value")
    own = frame.accumulators.get(node.value) if len(node.targets) == 1 else None
    if len(node.targets) > 1 and any(arrays_in(value := computed_now(value, "this array"))):
        _assign_shared(frame, node.targets, value)
    else:
        assign_all(frame, node.targets, value, [own] if own else [])


@lowers(Lazy)
def _kept(frame: Frame, value: Lazy, name: str, user: str) -> Value:
    from polykern.transpiler.frontend.rows import stores

    return stores.kept(frame, value, name, user)


def _assign_shared(frame: Frame, targets: Sequence[syntax.Expr], value: Value) -> None:
    """`a = b = np.zeros(3)` makes one array."""
    first, *rest = targets
    if isinstance(first, syntax.Name):
        assign_all(frame, [first], value)
        assign_all(frame, rest, evaluate(frame, first))
    else:
        assign_all(frame, targets, holders.identified(frame, value))


def _suggest_names(frame: Frame, target: syntax.Expr, value: syntax.Expr | None) -> None:
    """Names for the arrays and tables that evaluating the value may make."""
    match target, value:
        case syntax.Tuple(targets), syntax.Tuple(values):
            for pair in zip(targets, values, strict=False):
                _suggest_names(frame, *pair)
        case syntax.Name(name), syntax.Call():
            # A name that is rebound is a pointer, beside the array that it first points to.
            alone = frame.variables.definition(frame.place(target), name).web.single
            frame.array_names[value] = name if alone else f"{name}_storage"
            frame.lone_names |= {value: name} if alone else {}
    frame.target_name = next(iter(name_uses.target_names(target)), None)


def _flat(frame: Frame, target: syntax.Expr, value: Value) -> Iterator[tuple[syntax.Expr, Value]]:
    if isinstance(target, syntax.Tuple):
        for part, item in unpack(frame, target, value):
            yield from _flat(frame, part, item)
    else:
        yield target, value


def assign_all(
    frame: Frame, targets: Sequence[syntax.Expr], value: Value, counters: Sequence[ir.Var] = ()
) -> None:
    """Assigns from left to right, keeping each value from the assignments before it.

    A name that gets one of a loop's `counters`, or its accumulator, may be that very variable.
    """
    pairs = [pair for target in targets for pair in _flat(frame, target, value)]
    rebound: set[str | None] = set()
    stored = False

    def fragile(expr: ir.Expr) -> bool:
        return reads_names(expr, rebound) or (stored and reads_memory(expr))

    for k, (target, item) in enumerate(pairs):
        name = target.name if isinstance(target, syntax.Name) else None
        if k:
            item = scope.in_storage(
                frame, item, name or "next", "an array that is assigned beside another"
            )
            kept = frame.snapshot(item, f"next_{name}" if name else "next", fragile)
            pairs[k] = target, sharing.held(frame, frame.held(kinds.portable(kept)))
        if name:
            rebound.add(name)
        rebound.update(name_uses.named(target), {name_uses.root(target)} & frame.lists.changed)
        stored |= not name

    for k, (target, item) in enumerate(pairs):
        if isinstance(target, syntax.Name):
            varies = counters and isinstance(item, Number) and item.value is None
            own = [var for var in counters if varies and next(leaves(item)).expr is var]
            scope.assign(frame, frame.place(target), target.name, item, own or None)
        else:
            effects = frame.effects
            with frame.nested() as locating:
                place = _place(frame, target)
            if frame.effects != effects:
                item = frame.kept(item, "value")
            frame.block += locating
            if k:  # it is read after the stores before it
                holders.note_reads(frame, item, frame.span)
                frame.note()
            if isinstance(place, arrays.Place) or place.is_elements:
                item = maybes.stored(frame, item)
            if isinstance(place, arrays.Place):
                arrays.write(frame, place, sequences.for_fields(frame, item, place.type))
            else:
                place.write(item)


def _place(frame: Frame, target: syntax.Expr) -> arrays.Place | Target:
    try:
        match target:
            case syntax.Subscript():
                return _item_place(frame, target, *subscript_parts(frame, target))
            case syntax.Attribute(written, name):
                [owner] = operands_of(frame, target, [written])
                if isinstance(owner, Record):
                    return _field_place(frame, owner, name, written)
                if isinstance(owner, View | Column) and name in members.fields_of(owner):
                    return _in_memory(frame, columns.column(owner, name), [])
                if isinstance(owner, Static | Tuple) and (held := _array_field(frame, owner, name)):
                    return held
                if isinstance(owner, Number) and name in ("real", "imag"):
                    raise CompileError(
                        f"`.{name}` of a number cannot be assigned",
                        hint=f"assign the whole of it, complex(re, im), or write a.{name}[i]",
                    )
            case syntax.Unsupported():
                evaluate(frame, target)
        raise CompileError(
            "a kernel assigns only to variables and array elements",
            hint="keep the result in an array that the kernel is passed",
        )
    except CompileError as error:
        error.span = error.span or target.span
        raise


def _array_field(frame: Frame, owner: Static | Tuple, name: str) -> Target | None:
    """`c.a += 1` changes the array in place, and then gives the field what it already has."""
    from polykern.transpiler.frontend.small_arrays.updates import Target

    is_field = name in (owner.fields if isinstance(owner, Tuple) else dir(owner.value))
    if not (is_field and isinstance(array := members.attribute(frame, owner, name), View)):
        return None

    def refuse(*_: object) -> NoReturn:
        raise CompileError(
            f"the field `{name}` cannot be assigned", hint=f"change its elements: `.{name}[...]`"
        )

    whole = _in_memory(frame, array, [Static(...)])
    assert isinstance(whole, Target)
    held = owner.value if isinstance(owner, Static) else ()
    is_frozen = getattr(getattr(held, "__dataclass_params__", None), "frozen", False)
    is_computed = isinstance(getattr(type(held), name, None), property)
    may_update = isinstance(owner, Static) and not (is_frozen or is_computed)
    return Target(whole.read, refuse, whole.update if may_update else refuse)


def _item_place(
    frame: Frame, target: syntax.Subscript, owner: Value, indices: Sequence[arrays.Index]
) -> arrays.Place | Target:
    match owner, indices:
        case List(), [arrays.Slice()]:
            raise CompileError(
                "a slice of a list cannot be assigned",
                hint="assign its items, or make a new list: `items = [*items[:k], *others]`",
            )
        case List(), [index] if not isinstance(index, arrays.Slice):
            return _list_item(frame, target, owner, index)
        case Small(), _:
            from polykern.transpiler.frontend.small_arrays import updates

            return updates.target(frame, owner, indices)
        case View() | Column(), [Static(str() as name)]:
            name = members.field_named(owner, members.fields_of(owner), name)
            return _in_memory(frame, columns.column(owner, name), [])
        case View() | Column(), _:
            return _in_memory(frame, owner, indices)
        case Record(), [Static(str() as name)]:
            return _field_place(frame, owner, name, target.value)
        case Record(fields=fields), [Number() as index]:
            numbers.constant_integer(index, "the position of a field that is assigned")
            chosen = members.subscript(frame, Tuple(tuple(map(Static, fields))), indices)
            assert isinstance(chosen, Static)
            return _field_place(frame, owner, str(chosen.value), target.value)
        case Tuple() | Static(), _ if methods.defines(frame, owner, "setitem"):
            if key := members.key_of(indices):
                return _own_item(frame, owner, key)
    raise MismatchError(
        f"an item of {describe(owner)} cannot be assigned",
        hint="use a list or an array for items that change",
    )


def _own_item(frame: Frame, owner: Value, key: Value) -> Target:
    from polykern.transpiler.frontend.small_arrays.updates import Target

    def write(value: Value) -> None:
        methods.special(frame, owner, "setitem", key, value)

    def refuse(*_: object) -> NoReturn:
        raise CompileError(
            "an update through `__setitem__` could lose another work-item's",
            hint="update the array itself, or for a plain store, write a[i] = a[i] + v",
        )

    return Target(refuse, write, refuse, is_elements=False)


def _list_item(frame: Frame, target: syntax.Subscript, owner: List, index: Value) -> Target:
    from polykern.transpiler.frontend.small_arrays import updates

    read, write = lists.item_place(frame, target, owner, index)

    def update(symbol: str, old: Value, operand: Value) -> None:
        if value := _updated(frame, target, symbol, old, operand):
            write(value)

    return updates.Target(read, write, update, is_elements=False)


def _in_memory(
    frame: Frame, array: View | Column, indices: Sequence[arrays.Index]
) -> arrays.Place | Target:
    if arrays.has_one_place(array, indices):
        return arrays.place(frame, array, indices)
    from polykern.transpiler.frontend.rows import stores  # only some kernels need it

    return stores.target(frame, array, indices)


def _field_place(
    frame: Frame, owner: Record, name: str, written: syntax.Expr
) -> arrays.Place | Target:
    member = owner.type.member(members.field_named(owner, owner.fields, name))
    if not (found := columns.in_memory(owner)):
        text = written.span.text[written.span.column : written.span.end_column]
        raise CompileError(
            f"`{text}` is a copy, and a struct's fields can be assigned only in an array",
            hint=f"make a new struct with `{text}._replace({name}=...)`, "
            f"or assign to the element: `a[i].{name} = ...`",
        )
    if isinstance(array := columns.of_record(owner, name), Column):
        return _in_memory(frame, array, [])
    return arrays.Place(found[0], (*found[1], name), member.type)


def _updated(
    frame: Frame, target: syntax.Expr, symbol: str, old: Value, operand: Value
) -> Value | None:
    """`+=` or its like. It changes an array or a list, and gives a new value for anything else."""
    if isinstance(old, Maybe) and old.or_number:
        value = binary(frame, symbol, old, operand)
        maybes.note_update(frame, old)
        return value
    old = maybes.required(frame, old)
    if isinstance(old, Small | View | Column):
        operand = _for_elements(frame, symbol, operand)
    if isinstance(old, Small):
        from polykern.transpiler.frontend.small_arrays import updates

        updates.in_place(frame, symbol, old, operand)
    elif isinstance(old, View | Column):
        from polykern.transpiler.frontend.rows import stores

        stores.in_place(frame, symbol, old, operand)
    elif isinstance(old, List):
        lists.in_place(frame, target, symbol, old, operand)
    elif isinstance(old, Number):
        return zero_d.updated(frame, old, binary(frame, symbol, old, operand))
    else:
        return members.in_place(frame, symbol, old, maybes.required(frame, operand))
    return None


def _for_elements(frame: Frame, symbol: str, operand: Value) -> Value:
    return (maybes.required if symbol == "@" else maybes.stored)(frame, operand)


def augmented(frame: Frame, node: syntax.AugmentedAssign) -> None:
    target = node.target
    if isinstance(target, syntax.Name):
        old, operand = frame.in_order(
            [lambda: evaluate(frame, target), lambda: evaluate(frame, node.value)]
        )
        frame.call = node
        if (value := _updated(frame, target, node.operator, old, operand)) is None:
            return
        if node.span in frame.program.updates:
            value = typing_rules.in_own_type(value, old, target.name)
        frame.unrolling.note(node, value)
        scope.assign(frame, frame.place(target), target.name, value)
        return
    place = _place(frame, target)
    if not isinstance(place, arrays.Place):
        old, operand = frame.in_order([place.read, lambda: evaluate(frame, node.value)])
        frame.call = node
        if place.is_elements:
            operand = _for_elements(frame, node.operator, operand)
        place.update(node.operator, old, operand)
        return
    effects = frame.effects
    with frame.nested() as computing:
        operand = maybes.required(frame, evaluate(frame, node.value))
    changed = frame.effects != effects

    def fragile(expr: ir.Expr) -> bool:
        return changed and (reads_memory(expr) or reads_names(expr, frame.rebound))

    place = place._replace(element=arrays.settled(frame, place.element, fragile))
    before = frame.snapshot(struct_values.load(place.expr, place.type), "before", fragile)
    frame.block += computing
    frame.call = node
    value = members.in_place(frame, node.operator, before, operand)
    arrays.update(frame, place, node.operator, value)


def _is_numpys_array(annotation: syntax.Expr) -> bool:
    match annotation:
        case syntax.Subscript(generic):
            return _is_numpys_array(generic)
        case syntax.Name(name) | syntax.Attribute(name=name):
            return name in ("ndarray", "NDArray")
    return False


def annotated(frame: Frame, node: syntax.AnnotatedAssign) -> None:
    _suggest_names(frame, node.target, node.value)
    value = evaluate(frame, node.value) if node.value else None
    match node.annotation:
        case syntax.Name("tuple" | "list") | syntax.Subscript(syntax.Name("tuple" | "list")):
            pass  # for a type checker: a tuple's items bring their own types
        case written if _is_numpys_array(written):
            pass  # and so do an array's
        case _ if frame.program.captures.is_fusing and frame.home.reference:
            pass  # likewise in code that is written for whole arrays
        case written:
            annotation = evaluate(frame, written)
            held = annotation.value if isinstance(annotation, Static) else None
            if held is language.constexpr or isinstance(held, language.ArrayAnnotation):
                value = value and conversions.apply(frame, held, value, "the variable")
            elif isinstance(node.target, syntax.Name) and not isinstance(value, Generator):
                hint = next((kind for kind in conversions.PYTHON_TYPES if kind is held), None)
                pin = hint or datatypes.as_data_type(frame, annotation, "an annotation")
                frame.pins[node.target.name] = pin
    if value:
        assign_all(frame, [node.target], value)
