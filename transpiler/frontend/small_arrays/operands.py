"""What every operand of NumPy's functions has: a shape, a type, and an element at each position.

An operand is a number, a small array, a view of memory, or a `Lazy` expression of those. A result
is defined by its element at a position: `tabulated` computes each now if the shape is a small
constant, and otherwise leaves that to whatever stores or reduces it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import events
from polykern.transpiler.frontend.core import kinds, numbers, primitives
from polykern.transpiler.frontend.core.choices import choose
from polykern.transpiler.frontend.core.frame import Frame, reads_memory
from polykern.transpiler.frontend.core.values import (
    Column,
    Holder,
    Iteration,
    Lazy,
    Leaf,
    Memory,
    MismatchError,
    Number,
    Position,
    Record,
    Small,
    Strength,
    Tuple,
    Value,
    View,
    describe,
    leaves,
    map_leaves,
)
from polykern.transpiler.frontend.operators import arithmetic, arrays, picking
from polykern.transpiler.frontend.operators.requirements import keep_tests
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import forms, places
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal, vectors
from polykern.transpiler.ir.types import Scalar, vector_of

Operand = Number | Small | View | Column | Lazy
InMemory = TypeVar("InMemory", bound=View | Column)
Extents = tuple[Number, ...]
Element = Callable[[Sequence[Operand], Position], Number]  # of a result, from its operands


def as_operand(frame: Frame, value: Value, user: str) -> Operand:
    """As `np.asarray` takes it."""
    frame.program.captures.axes.has_operands = True
    match value:
        case View(element=Scalar()) | Column(element=Scalar()):
            return value if value.shape else replace(at(frame, value, ()), shares=shared_by(value))
        case Number() | Small() | Lazy():
            return value
        case Tuple() | Record():
            return stacked(frame, frame.items_of(value), user)
        case Iteration("range", bounds):
            counted = range(
                *lengths.constant(frame, user, *(numbers.as_number(n, user) for n in bounds))
            )
            forms.check_size([len(counted)])
            items = [index(k) for k in counted]
            return forms.of_elements(frame.widths, (len(items),), items, index(0))
    raise MismatchError(
        f"{user} needs numbers or arrays of them, not {describe(value)}",
        hint="pass a number, an array, or a list of those",
    )


def stacked(frame: Frame, items: Sequence[Value], user: str) -> Small:
    rows = [as_small(frame, item, user) for item in items]
    shapes = list(dict.fromkeys(row.shape for row in rows)) or [()]
    if len(shapes) > 1:
        raise MismatchError(
            f"{user} needs items of one shape, not {shapes[0]} and {shapes[1]}",
            hint="give each row the same length; np.concatenate joins arrays end to end",
        )
    shape = len(rows), *shapes[0]
    forms.check_size(shape)
    if any(map(forms.vector_in, rows)):
        common = numbers.promote(frame.widths, *map(forms.like, rows))
        if common.type is not Scalar.INT:
            whole = vectors.of_items([forms.spelled(row, common.type) for row in rows])
            return forms.of_vector(whole, common.strength)
    items = [number for row in rows for number in elements(frame, row)]
    return forms.of_elements(frame.widths, shape, items, forms.like(rows[0]) if rows else None)


def shape_of(operand: Operand) -> Extents:
    if isinstance(operand, Small):
        return tuple(map(index, operand.shape))
    return () if isinstance(operand, Number) else operand.shape


def constant_shape(extents: Sequence[Number]) -> forms.Shape | None:
    """None unless a small array can have it."""
    shape = tuple(int(extent.value.real) for extent in extents if extent.value is not None)
    is_small = len(shape) == len(extents) and math.prod(shape) <= limits.SMALL_ELEMENTS
    return shape if is_small else None


def shown(extents: Sequence[Number]) -> str:
    lengths = ["?" if extent.value is None else str(extent.value) for extent in extents]
    return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"


def like(frame: Frame, operand: Operand) -> Number:
    """A placeholder for any of its elements."""
    if isinstance(operand, View | Column):
        with frame.nested():
            operand = at(frame, operand, anywhere(operand.shape))
    return numbers.placeholder(operand.type, operand.strength)


def anywhere(extents: Extents) -> Position:
    return (numbers.placeholder(Scalar.INT, Strength.INDEX),) * len(extents)


def as_small(frame: Frame, value: Value, user: str) -> Small:
    """Its values as they are now. A number gives an array with no axes, which is only for the
    compiler's own use: see `result`."""
    operand = as_operand(frame, value, user)
    if isinstance(operand, Small):
        return operand
    if isinstance(operand, Number):
        return Small((), (operand,), operand.type, operand.strength, shares=operand.shares)
    shape = lengths.constant(frame, user, *operand.shape)
    if math.prod(shape) > limits.SMALL_ELEMENTS:
        raise CompileError(
            f"{user} may have at most {limits.SMALL_ELEMENTS} elements, "
            f"and this one has the shape {shape}",
            hint="only operators, ufuncs and reductions take any length, if the result is stored "
            "or reduced at once; otherwise store it in a row of an array, or write a loop",
        )
    operand = reusable(frame, operand)
    is_worth_loops = vectors.is_long if isinstance(operand, Lazy) else vectors.is_large
    if is_worth_loops(shape) and (
        made := _filled(frame, shape, functools.partial(at, frame, operand))
    ):
        return replace(made, is_ordered=not isinstance(operand, Lazy) or is_ordered(operand))
    items = [at(frame, operand, position) for position in places.all_positions(shape)]
    return forms.of_elements(frame.widths, shape, items, like(frame, operand))


def result(small: Small) -> Small | Number:
    """What the user gets: a number if it has no axes."""
    return small if small.shape else forms.elements(small)[0]


def as_view(small: Small) -> Small | Number:
    """The same for a view, which still shares its array if it has no axes."""
    return small if small.shape else replace(forms.elements(small)[0], shares=small.shares)


def reusable(frame: Frame, operand: Operand, name: str = "value") -> Operand:
    """An operand whose elements may each be read more than once."""
    if isinstance(operand, View | Column):
        return steadied(frame, operand)
    if isinstance(operand, Lazy):  # its own operands are
        return operand
    if isinstance(operand, Small) and not operand.place:
        operand = forms.copied(operand)
    return frame.reusable(operand, name)


def steadied(frame: Frame, array: InMemory) -> InMemory:
    """A view whose indices are computed now if that takes a load, a call or a long expression.
    It gets no pointer of its own: its elements read best as those of its array."""

    def kept(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Address):
            return replace(expr, element=traversal.map_operands(expr.element, kept))
        if isinstance(expr, ir.Offset) or (isinstance(expr, ir.Op) and expr.name == "add"):
            return traversal.map_operands(expr, kept)
        held = numbers.runtime(expr) if isinstance(expr.type, Scalar) else Memory(expr)
        return frame.reusable(frame.snapshot(held, "index", reads_memory), "index").expr

    def steady(leaf: Leaf) -> Value:
        if isinstance(leaf, Memory):
            return Memory(kept(leaf.expr))
        return frame.snapshot(leaf, "length", reads_memory)

    array = cast(InMemory, map_leaves(array, steady))
    if not all(length.value for length in array.shape):  # no element may be there to test its row
        keep_tests(frame, *(leaf for leaf in leaves(array) if isinstance(leaf, Memory)))
    return array


def indexable(frame: Frame, small: Small) -> Small:
    """An array whose elements may each be read once."""
    vector = forms.vector_in(small)
    if vector is None or isinstance(vector, ir.Construct) or small.place:
        return small
    return frame.reusable(forms.copied(small), "value")


def takes_loops(extents: Extents, *given: Operand) -> bool:
    """Whether work of these extents on these operands is not to be written out. Constants alone
    are better folded, and arrays of Python's numbers have no vector to index."""
    shape = constant_shape(extents)
    if shape is not None and not vectors.is_long(shape):
        return False
    varying = [v for v in given if not (isinstance(v, Small) and forms.is_constant(v))]
    return any(not isinstance(v, Number) for v in varying) and all(
        forms.can_pack(v) for v in varying if isinstance(v, Small)
    )


def for_loops(frame: Frame, operand: Operand) -> Operand:
    """With nothing left to compute in each round but an element."""
    if isinstance(operand, Small) and not operand.place:
        operand = forms.packed(operand)
    return reusable(frame, operand)


def _filled(
    frame: Frame, shape: forms.Shape, element: Callable[[Position], Number]
) -> Small | None:
    """A vector that loops fill, if one can hold such elements."""
    extents = tuple(map(index, shape))
    with frame.nested():
        sample = forms.as_element(element(anywhere(extents)))
    if sample.value is not None or not forms.can_pack(forms.placeholder(shape, sample)):
        return None
    type = vector_of(sample.type, shape)
    var = ir.Var("items", type, generated=True)

    def fill(position: Position) -> None:
        value = forms.as_element(element(position)).spell(sample.type)
        frame.emit(ir.Assign, var, ir.Replaced(var, tuple(places.spelled(position)), value))

    zeros = [numbers.starting_value(0, sample).expr] * math.prod(shape)
    frame.emit(ir.Assign, var, vectors.of_elements(zeros, shape))
    each_position(frame, extents, fill)
    return forms.of_vector(var, sample.strength)


def elements(frame: Frame, small: Small) -> list[Number]:
    return forms.elements(indexable(frame, small))


def at(frame: Frame, operand: Operand, position: Position) -> Number:
    """The element at indices that are in bounds, and count from the start."""
    match operand:
        case Number():
            return operand
        case Lazy(items=items):
            return operand.element(items, position)
        case View() | Column():
            return numbers.as_number(arrays.read(frame, operand, position, check=False), "this")
    if not operand.parts:  # this is never read, so only its type matters
        return numbers.constant(operand.type.dtype.type(0).item(), operand.type, operand.strength)
    is_constant = all(number.value is not None for number in position)
    if not is_constant and operand.place and operand.place.positions is not None:
        return at(frame, operand.place.stored, located(frame, operand, position))
    vector = forms.vector_in(operand if is_constant else forms.packed(operand))
    if vector is None and not is_constant and _is_large_and_zero(operand):
        vector = forms.spelled(operand, operand.type)  # it gets no table, only many choices
    if vector is None:
        offset = offset_of(frame, shape_of(operand), position)
        item = picking.tuple_item(frame, Tuple(operand.parts, operand.name), offset)
        return numbers.as_number(item, "this")
    if not is_constant:
        vector = forms.spelled(frame.reusable(forms.of_vector(vector), "items"), operand.type)
    return numbers.runtime(vectors.at(vector, places.spelled(position)), operand.strength)


def _is_large_and_zero(small: Small) -> bool:
    is_vector = vectors.is_large(small.shape) and forms.can_pack(small)
    return is_vector and all(number.value == 0 for number in forms.elements(small))


def offset_of(frame: Frame, extents: Extents, position: Position) -> Number:
    """How many elements come before one, in row-major order."""
    offset = index(0)
    for extent, number in zip(extents, position, strict=True):
        offset = primitives.plus(
            frame.widths, primitives.times(frame.widths, offset, extent), number
        )
    return offset


def shared_by(operand: Operand) -> frozenset[Holder]:
    """What any view of it shares."""
    if isinstance(operand, View | Column):
        return events.of_memory(
            (operand.view if isinstance(operand, Column) else operand).memory.expr
        )
    return operand.shares if isinstance(operand, Small | Number) else frozenset()


def located(frame: Frame, view: Small, position: Position) -> Position:
    """Where an element of a view is in the array that its variable holds."""
    assert view.place
    if view.place.positions is None:
        return position
    found: Sequence[Position] = view.place.positions
    if not found:  # any index of it has failed its test
        return (index(0),) * len(view.place.stored.shape)
    for length, number in zip(view.shape, position, strict=True):
        step = len(found) // length
        if number.value is not None:
            found = found[int(number.value.real) * step :][:step]
        else:
            choices = (zip(*found[k::step], strict=True) for k in range(step))
            picked = functools.cache(functools.partial(_picked, frame, number))
            found = [tuple(map(picked, columns)) for columns in choices]
    return found[0]


def _picked(frame: Frame, number: Number, choices: tuple[Number, ...]) -> Number:
    first = choices[0]
    if all(choice is first for choice in choices):
        return first
    values = [int(choice.value.real) for choice in choices if choice.value is not None]
    if len(values) == len(choices) and (digit := _digit(values)):
        run, count, step = digit
        number = arithmetic.binary(frame, "//", number, frame.weak(run)) if run > 1 else number
        if run * count < len(values):
            number = arithmetic.binary(frame, "%", number, frame.weak(count))
        moved = primitives.times(frame.widths, number, frame.weak(step))
        return primitives.plus(frame.widths, first, moved)
    return numbers.as_number(picking.tuple_item(frame, Tuple(choices, "order"), number), "this")


def _digit(values: Sequence[int]) -> tuple[int, int, int] | None:
    """If the k-th is `values[0] + k // run % count * step`, as after a reshape: those three."""
    count = len(set(values))
    run = next((k for k, value in enumerate(values) if value != values[0]), 0)
    step = values[run] - values[0]
    if run and all(value == values[0] + k // run % count * step for k, value in enumerate(values)):
        return run, count, step
    return None


def broadcast(frame: Frame, shapes: Sequence[Extents]) -> Extents:
    rank = max(map(len, shapes))
    problem = f"the shapes {' and '.join(map(shown, filter(None, shapes)))} cannot be broadcast"
    padded = ((index(1),) * (rank - len(shape)) + shape for shape in shapes)
    return tuple(
        same_length(frame, column, problem, stretches=True) for column in zip(*padded, strict=True)
    )


def same_length(
    frame: Frame, extents: Sequence[Number], problem: str, *, stretches: bool = False
) -> Number:
    """The length of axes that meet. If it `stretches`, one of length 1 may meet any."""
    given = [extent for extent in extents if not (stretches and extent.value == 1)] or [index(1)]
    found = {int(extent.value.real) for extent in given if extent.value is not None}
    if len(found) > 1:
        raise lengths.LengthError(problem, hint="check the lengths; `v[:, None]` makes a column")
    length = index(found.pop()) if found else given[0]
    for other in given:
        if other.value is None and other.expr != length.expr:
            lengths.require(
                frame, arithmetic.compare(frame, "==", length, other), problem, length, other
            )
            if length.value is not None:
                lengths.fix_if_possible(frame, other)
    return length


def broadcast_at(frame: Frame, operand: Operand, position: Position) -> Number:
    """The element that broadcasting puts at a position in a larger shape."""
    return at(frame, operand, within(shape_of(operand), position))


def within(extents: Extents, position: Position) -> Position:
    own = zip(extents, position[len(position) - len(extents) :], strict=True)
    return tuple(index(0) if n.value == 1 else k for n, k in own)


def tabulated(
    frame: Frame,
    extents: Extents,
    operands: Sequence[Operand],
    element: Element,
    *,
    loops: bool = False,
) -> Operand:
    """The array that has these elements. `element` must read only the operands that it is given.
    With `loops`, they are `for_loops`, and a long small array is not written out."""
    shape = constant_shape(extents)
    if shape is not None and all(shape):
        each = functools.partial(element, operands)
        made = _filled(frame, shape, each) if loops and vectors.is_long(shape) else None
        if loops and not made and vectors.is_large(shape):
            return lazy(frame, extents, operands, element)
        made = made or forms.of_elements(
            frame.widths, shape, [*map(each, places.all_positions(shape))]
        )
        return result(replace(made, is_ordered=len(shape) < 2 or all(map(is_ordered, operands))))
    lengths.prefer_constant(frame, *extents)
    later = lazy(frame, extents, operands, element)
    return (
        later if shape is None else forms.of_elements(frame.widths, shape, [], like(frame, later))
    )


def lazy(frame: Frame, extents: Extents, operands: Sequence[Operand], element: Element) -> Lazy:
    with frame.nested():
        sample = forms.as_element(element(operands, anywhere(extents)))

    def later(items: Sequence[Value], position: Position) -> Number:
        return forms.as_element(element([as_operand(frame, v, "this") for v in items], position))

    kept = functools.partial(as_small, frame)
    return Lazy(extents, tuple(operands), sample.type, sample.strength, later, kept)


def is_ordered(operand: Operand) -> bool:
    """Whether NumPy is sure to lay out what is computed from it in row-major order."""
    if isinstance(operand, Small):
        return operand.is_ordered or len(operand.shape) < 2
    if isinstance(operand, Lazy) and constant_shape(operand.shape):
        return all(is_ordered(each) for each in operand.items if isinstance(each, Operand))
    return len(shape_of(operand)) < 2 or (isinstance(operand, View) and operand.strides is None)


def folded(
    frame: Frame,
    extents: Extents,
    term: Callable[[Position], Value],
    combine: Callable[[Value, Value], Value],
    neutral: Value | None,
    user: str,
    *,
    loops: bool = False,
    mask: Callable[[Position], Number] | None = None,
) -> Value:
    """Combines the terms at every position, or where a `mask` is true. With no `neutral` value
    there must be some, and no mask, and combining the first with itself must change nothing.
    `loops` is as for `tabulated`."""
    shape = constant_shape(extents)
    if loops and shape and vectors.is_long(shape):
        shape = None
    if shape is not None and all(shape):
        first, *rest = places.all_positions(shape)

        def counted(position: Position) -> Value:
            if not (mask and neutral):
                return term(position)
            return choose(
                frame, mask(position), lambda: term(position), lambda: cast(Value, neutral)
            )

        def link(position: Position, total: Value) -> Value:
            return combine(total, counted(position))

        return frame.chain(counted(first), (functools.partial(link, each) for each in rest))
    lengths.prefer_constant(frame, *extents)
    starts_neutral = neutral is not None
    if neutral is None:
        problem = f"{user} of an empty array has no value"
        if shape is not None:
            raise CompileError(problem, hint="give it an element")
        for extent in extents:
            lengths.require(frame, primitives.truth(extent), problem)
        neutral = term((index(0),) * len(extents))
    if shape is not None:
        return neutral
    with frame.nested():
        kind = kinds.runtime_kind(combine(neutral, term(anywhere(extents))))
    total, variables = kinds.instantiate(kind, "total" if starts_neutral else "best")

    def assign(value: Value) -> None:
        for var, expr in zip(variables, kinds.flatten(value, kind, frame.widths), strict=True):
            frame.emit(ir.Assign, var, expr)

    def visit(position: Position) -> None:
        with frame.nested() as step:
            assign(combine(total, term(position)))
        if mask:
            frame.emit(ir.If, mask(position).expr, tuple(step))
        else:
            frame.block += step

    assign(neutral)
    each_position(frame, extents, visit)
    return total


def each_position(
    frame: Frame,
    extents: Extents,
    visit: Callable[[Position], None],
    backwards: Sequence[bool] = (),
    outer: Position = (),
) -> None:
    """Emits a loop for each axis, around what `visit` emits."""
    if (axis := len(outer)) == len(extents):
        visit(outer)
        return
    if extents[axis].value == 1:
        each_position(frame, extents, visit, backwards, (*outer, index(0)))
        return
    counter = ir.Var("k" if len(extents) == 1 else f"k{axis}", Scalar.INT, generated=True)
    count = frame.reusable(extents[axis], "length")
    with frame.nested() as body:
        inner = (*outer, numbers.runtime(counter, Strength.INDEX))
        each_position(frame, extents, visit, backwards, inner)
    bounds = index(0), count, index(1)
    if is_backwards := any(backwards[axis : axis + 1]):
        bounds = primitives.minus(frame.widths, count, index(1)), index(-1), index(-1)
    spelled = (bound.spell(Scalar.INT) for bound in bounds)
    frame.emit(ir.For, counter, *spelled, -1 if is_backwards else 1, tuple(body))
