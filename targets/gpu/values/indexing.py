"""Indexes vectors by the counters of unrolled loops, which leaves them in registers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.intervals import Interval, whole, wrap
from polykern.transpiler.ir.operations import bounds_of
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Scalar, Vector

# For a loop that the user has not asked to unroll.
_MOST_ROUNDS = 64
_MOST_UNROLLED = 512  # statements


class Counters:
    """The integers of a function that are constants once its short loops are unrolled."""

    def __init__(self, body: ir.Block) -> None:
        self._ranges: dict[ir.Var, Interval] = {}
        self._loops: dict[ir.Var, set[ir.Var]] = {}  # the counters that each depends on
        self.rounds: dict[ir.Var, int] = {}
        for statement in traversal.statements(body):
            match statement:
                case ir.For(counter) if values := _unrolled_values(statement):
                    self._ranges[counter] = Interval(min(values), max(values))
                    self._loops[counter], self.rounds[counter] = {counter}, len(values)
                case ir.Assign(var, value, "const") if (reach := self.range(value)) is not None:
                    self._ranges[var], self._loops[var] = reach, self.loops(value)

    def range(self, value: ir.Expr) -> Interval | None:
        """None if it is not such an integer."""
        if not (isinstance(value.type, Scalar) and value.type.is_integer):
            return None
        if isinstance(value, ir.Var):
            return self._ranges.get(value)
        if (known := integer_value(value)) is not None:
            return Interval(known, known)
        if not isinstance(value, ir.Op | ir.Cast):
            return None
        ranges = [self.range(operand) for operand in traversal.operands(value)]
        operands = [each for each in ranges if each is not None]
        if len(operands) < len(ranges):
            return None
        if isinstance(value, ir.Cast):
            return wrap(operands[0], value.type)
        return bounds_of(value.name, operands, value.type)

    def loops(self, value: ir.Expr) -> set[ir.Var]:
        return {counter for var in variables_read(value) for counter in self._loops[var]}


def _unrolled_values(loop: ir.For) -> range | None:
    start, stop, step = map(integer_value, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or not step or loop.hint == ir.Unroll(1):
        return None
    values = range(start, stop, step)
    is_short = not values[_MOST_ROUNDS:] and len(values) * _size(loop.body) <= _MOST_UNROLLED
    return values if loop.hint or is_short else None


def _size(block: ir.Block) -> int:
    """In statements, once the loops in it are unrolled too."""
    total = len(block)
    for statement in block:
        values = _unrolled_values(statement) if isinstance(statement, ir.For) else None
        total += sum(map(_size, traversal.blocks(statement))) * len(values or [0])
    return total


class Choice(NamedTuple):
    """A value for each value of the index `by`, from `first` on."""

    by: ir.Expr
    first: int
    options: list[ir.Expr]


def choices(value: ir.Expr, counters: Counters) -> Choice | None:
    """Of the comparisons with one index that the front end makes of `items[index]`."""
    match value:
        case ir.Select(ir.Op("eq" | "lt", (index, ir.Literal()))):
            reach = counters.range(index)
            if reach is not None and 0 < reach.high - reach.low < _MOST_UNROLLED:
                positions = range(reach.low, reach.high + 1)
                return Choice(index, reach.low, [_option(value, index, k) for k in positions])
    return None


def _option(value: ir.Expr, index: ir.Expr, position: int) -> ir.Expr:
    match value:
        case ir.Select(ir.Op("eq" | "lt" as test, (tested, ir.Literal(k)))) if tested == index:
            holds = position == k if test == "eq" else position < k
            return _option(value.if_true if holds else value.if_false, index, position)
    return value


def index_by_counters(body: ir.Block) -> ir.Block:
    """Writes such a choice among one vector's items as `v[k]`, and has each loop whose counter
    indexes a vector unrolled. The body has declarations."""
    if not traversal.contains(body, ir.For):
        return body
    counters = Counters(body)
    unrolled: set[ir.Var] = set()

    def indexed(value: ir.Expr) -> ir.Expr:
        if choice := choices(value, counters):
            options = [indexed(option) for option in choice.options]
            value = in_general(options, choice.by, choice.first, of_items=True) or value
        value = traversal.map_operands(value, indexed)
        if isinstance(value, ir.Item | ir.Replaced):
            for index in [value.index] if isinstance(value, ir.Item) else value.indices:
                unrolled.update(counters.loops(index) if counters.range(index) is not None else ())
        return value

    def hinted(loop: ir.Stmt) -> ir.Block:
        if isinstance(loop, ir.For) and loop.counter in unrolled and not loop.hint:
            return (replace(loop, hint=ir.Unroll(counters.rounds[loop.counter])),)
        return (loop,)

    return map_statements(body, lambda s: hinted(traversal.map_operands(s, indexed)))


def in_general(
    values: Sequence[ir.Expr], index: ir.Expr, first: int = 0, of_items: bool = False
) -> ir.Expr | None:
    """One expression of an index, that gives these values for `first`, `first + 1`, and so on.
    They may differ in the item of a vector that they read, and unless `of_items`, in integers."""
    head, *others = values
    if all(are_alike(value, head) for value in others):
        return head
    if any(type(value) is not type(head) or value.type != head.type for value in others):
        return None
    match head:
        case ir.Literal(type=Scalar(is_signed=True) as scalar) if not of_items:
            return _progression([integer_value(v) or 0 for v in values], index, first, scalar)
        case ir.Field(owner) if isinstance(owner.type, Vector) and _same_owner(values):
            positions = [owner.type.positions[v.name] for v in values if isinstance(v, ir.Field)]
            position = _progression(positions, index, first, builder.scalar(index))
            return position and ir.Item(owner, position)
    columns = [list(traversal.operands(value)) for value in values]
    if not columns[0] or any(len(column) != len(columns[0]) for column in columns):
        return None
    operands = []
    for alike in zip(*columns, strict=True):
        if (general := in_general(alike, index, first, of_items)) is None:
            return None
        operands.append(general)
    filled = [_with_operands(value, operands) for value in values]
    return filled[0] if all(value == filled[0] for value in filled) else None


def are_alike(a: ir.Expr, b: ir.Expr) -> bool:
    """Equal, and in the signs of their zeros too."""
    pairs = zip(traversal.expressions(a), traversal.expressions(b), strict=False)
    literals = ((x, y) for x, y in pairs if isinstance(x, ir.Literal) and isinstance(y, ir.Literal))
    return a == b and all(str(x.value) == str(y.value) for x, y in literals)


def _same_owner(fields: Sequence[ir.Expr]) -> bool:
    first, *others = (field.owner for field in fields if isinstance(field, ir.Field))
    return all(are_alike(owner, first) for owner in others)


def _with_operands(value: ir.Expr, operands: Sequence[ir.Expr]) -> ir.Expr:
    remaining = iter(operands)
    return traversal.map_operands(value, lambda _: next(remaining))


def _progression(values: list[int], index: ir.Expr, first: int, type: Scalar) -> ir.Expr | None:
    step = values[1] - values[0]
    start = values[0] - first * step
    # The product alone must not overflow either.
    terms = step, abs(start), abs(step) * (first + len(values)), abs(step * first)
    if type.bits < 32 or not all(whole(type).high >= abs(term) for term in terms):
        return None
    if values != [values[0] + k * step for k in range(len(values))]:
        return None
    scaled = builder.op("mul", builder.cast(index, type), abs(step))
    if step < 0:
        return builder.op("sub", builder.number(start, type), scaled)
    return builder.op("add" if start >= 0 else "sub", scaled, abs(start))
