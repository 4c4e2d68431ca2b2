"""The fields of structs in memory, which may be arrays, as `("position", "f4", 3)` is.

Such a field is a `Column` with further axes. Its path has an entry for each of the field's own: the
item that is chosen, `PICKED` for one that is chosen at run time, or the `FieldAxis` that is left.
The IR stores only to members, so a store at a run-time index is a branch for each item.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    PICKED,
    Column,
    FieldAxis,
    FieldPath,
    Memory,
    Number,
    Record,
    Strength,
    Value,
    View,
)
from polykern.transpiler.frontend.structs import struct_values
from polykern.transpiler.ir import builder, vectors
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Vector

# Of one axis: a position, a slice of constants, or None for a new axis.
FieldIndex = Number | slice | None


def column(array: View | Column, name: str) -> Column:
    outer = array if isinstance(array, Column) else Column(array, ())
    named = replace(outer, path=(*outer.path, name))
    if not isinstance(vector := named.element, Vector):
        return named
    first = len(outer.field_shape)
    axes = (FieldAxis(range(n), first + k) for k, n in enumerate(vector.shape))
    return _with_path(named, (*named.path, *axes))


def of_record(record: Record, name: str) -> Value:
    """An array in a record that is still in memory is a view of it."""
    found = in_memory(record)
    if not (found and isinstance(record.type.member(name).type, Vector)):
        return struct_values.field(record, [name])
    element, path = found
    assert isinstance(element.array.type, Pointer | Buffer)
    start = ir.Address(element, Pointer(element.type, element.array.type.space))
    return column(Column(View(Memory(start), ()), path), name)


def in_memory(record: Record) -> tuple[ir.Element, tuple[str, ...]] | None:
    """The element that it is, or is a member of, unless it is a copy."""
    path: tuple[str, ...] = ()
    source = record.source
    while isinstance(source, ir.Field):
        path, source = (source.name, *path), source.owner
    return (source, path) if isinstance(source, ir.Element) else None


def _with_path(array: Column, path: FieldPath) -> Column:
    axes = sorted((each for each in path if isinstance(each, FieldAxis)), key=lambda a: a.place)
    lengths = (numbers.constant(len(axis.taken), Scalar.INT, Strength.INDEX) for axis in axes)
    return replace(array, path=path, field_shape=tuple(lengths))


def transposed(array: Column) -> Column:
    """Only its field's axes."""
    last = len(array.field_shape) - 1
    path = (e._replace(place=last - e.place) if isinstance(e, FieldAxis) else e for e in array.path)
    return _with_path(array, tuple(path))


def indexed(frame: Frame, array: Column, indices: Sequence[FieldIndex]) -> Column:
    """With one index for each of its field's axes, and those of positions in bounds."""
    path: list[str | FieldAxis | None] = []
    given: list[tuple[Number | slice, int]] = []  # and the place of the axis that it may leave
    added: list[FieldAxis] = []
    place = 0
    for index in indices:
        if index is None:
            added.append(FieldAxis(range(1), place, is_new=True))
        else:
            given.append((index, place))
        place += not isinstance(index, Number)
    earlier, picks = iter(array.picks), []
    for entry in array.path:
        if not isinstance(entry, FieldAxis):
            path.append(entry)
            picks += [next(earlier)] if entry is PICKED else []
            continue
        index, place = given[entry.place]
        if isinstance(index, slice):
            path.append(entry._replace(taken=entry.taken[index], place=place))
        elif entry.is_new:
            continue
        elif index.value is not None:
            path.append(f"f{entry.taken[int(index.value.real)]}")
        else:
            moved = primitives.times(frame.widths, index, frame.weak(entry.taken.step))
            picks.append(primitives.plus(frame.widths, frame.weak(entry.taken.start), moved))
            path.append(PICKED)
    return _with_path(replace(array, picks=tuple(picks)), (*path, *added))


def load(array: Column, element: ir.Element) -> Value:
    """The one item that its path leads to in an element."""
    found: ir.Expr = element
    picks = iter(array.picks)
    for entry in array.path:
        if isinstance(entry, str):
            found = ir.Field(found, entry)
        else:
            found = vectors.at(found, [next(picks).spell(Scalar.INT)])
    return struct_values.load(found, array.element)


def each_case(frame: Frame, array: Column, emit: Callable[[tuple[str, ...]], None]) -> None:
    """Emits code for each way to the one item that it has, under the test that leads there."""
    if not array.picks:
        emit(tuple(entry for entry in array.path if isinstance(entry, str)))
        return
    at = array.path.index(PICKED)
    vector = replace(array, path=array.path[:at]).element
    assert isinstance(vector, Vector)
    index = frame.reusable(array.picks[0], "index").spell(Scalar.INT)

    def cases() -> Iterator[ir.Block]:
        for item in vector.members:
            path = (*array.path[:at], item.name, *array.path[at + 1 :])
            with frame.nested() as block:
                each_case(frame, replace(array, path=path, picks=array.picks[1:]), emit)
            yield tuple(block)

    *others, chain = cases()
    for k, block in reversed(list(enumerate(others))):
        test = builder.op("eq", index, ir.Literal(k, Scalar.INT))
        chain = (ir.If(test, block, chain, span=frame.span),)
    frame.block += chain
