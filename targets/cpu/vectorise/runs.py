"""Splits a loop over lanes into *runs*, in each of which an index is linear and a guard is uniform.

`min(j + 1, n - 1)`, `(j - 1) % n`, `i // n` and `j < n` are each linear or constant while their
operand stays in some *piece* of the integers. Each run finds those pieces at its first lane, and
ends where an operand would leave one. So an array's interior is one run, and its edges are others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.cpu.groups.fission import map_regions
from polykern.targets.cpu.groups.variance import Variance
from polykern.targets.cpu.remarks import Usually
from polykern.targets.cpu.vectorise.emitter import COMPARISONS
from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.guards import MIRRORED, as_bounds, unswitched
from polykern.targets.cpu.vectorise.memory.records import MAX_PERMUTED, MAX_STRIDE
from polykern.targets.cpu.vectorise.registers import MAX_LANES, primitive
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import cast, number, op
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import substitute
from polykern.transpiler.ir.types import Buffer, Scalar, Space
from polykern.transpiler.passes.dead_code import prune

MAX_PIECES = 48  # and the values that describe them
_DIVISIONS = ("div", "rem", "floor_div", "floor_mod", "shr", "bit_and")
_QUOTIENTS = ("div", "floor_div", "shr")


class _Operand(NamedTuple):
    """A linear value, from outside the loop, at a run's first lane."""

    lowest: ir.Expr  # as an inner loop's counter changes
    highest: ir.Expr
    slope: int


def in_runs(region: ir.For, width: int, only_guards: bool = False) -> ir.Block:
    """`region` loops over at most `width` lanes."""
    if bounded := as_bounds(region):
        return (
            bounded
            if only_guards
            else map_regions(bounded, region.counter, lambda r: in_runs(r, width))
        )
    runs = _Runs(region, only_guards or width > 2 * MAX_LANES, has_indices=not only_guards)
    body = runs.block(region.body)
    if not runs.opening:
        return unswitched(region)
    span, start, end = region.span, runs.start, runs.end
    run = unswitched(replace(region, start=start, stop=end, body=prune(body)))
    one_more = op("add", start, 1)
    if runs.may_be_empty:
        edge = (
            builder.define(region.counter, start, span),
            *region.body,
            ir.Assign(end, one_more, span=span),
        )
        run = (Usually(op("gt", end, start), run, edge, span=span),)
    else:  # whatever the pieces, the values at the first lane are right
        run = (ir.Assign(end, op("max", end, one_more), span=span), *run)
    each = (
        ir.Assign(end, region.stop, "variable", span=span),
        *runs.opening,
        *run,
        ir.Assign(start, end, span=span),
    )
    block: ir.Block = (
        ir.Assign(start, region.start, "variable", span=span),
        ir.While(op("lt", start, region.stop), each, span=span),
    )
    if runs.periods:
        is_long = builder.all_of(op("ge", period, MAX_LANES) for period in runs.periods)
        block = (Usually(is_long, block, (region,), span=span),)
    return block


class _Runs:
    def __init__(self, region: ir.For, has_guards: bool, has_indices: bool) -> None:
        self.start, self.end = (
            builder.temporary(name, region.counter.type) for name in ("start", "end")
        )
        self.opening: list[ir.Stmt] = []  # finds the pieces, and lowers `end`
        self.may_be_empty = False
        self.periods: dict[ir.Expr, None] = {}  # which a launch may make too short for runs
        self._lane, self._span = region.counter, region.span
        self._outside = Outside(region, also=[region.counter], learns=False)
        self._loops: dict[ir.Var, ir.For] = {}
        self._found: dict[ir.Expr, ir.Var] = {}
        self._guards = (
            {id(s) for s in _guards(region.body, weight(region.body))} if has_guards else set()
        )
        self._has_indices = has_indices
        self._indices, self._tests = self._wanted(region.body)
        loops = [s for s in traversal.statements(region.body) if isinstance(s, ir.For | ir.While)]
        self._has_ragged_loops = bool(loops) and any(
            map(Variance(region.body, [region.counter]).diverges, loops)
        )

    def _wanted(self, body: ir.Block) -> tuple[set[ir.Var], set[ir.Var]]:
        """The variables that an index is made of, and those that a guard is."""
        indices: set[ir.Var] = set()
        tests: set[ir.Var] = set()
        for statement in reversed(list(traversal.statements(body))):
            for element in filter(_has_long_rows, traversal.expressions(statement)):
                indices.update(variables_read(element))
            if self._is_index(statement, indices):
                indices.update(variables_read(statement))
            if id(statement) in self._guards or tests.intersection(traversal.assigned(statement)):
                tests.update(variables_read(statement))
        return indices, tests

    def _is_index(self, statement: ir.Stmt, indices: set[ir.Var]) -> bool:
        is_choice = isinstance(statement, ir.If) and not statement.effects
        written = traversal.writes((statement,)) if is_choice else traversal.assigned(statement)
        return not indices.isdisjoint(written)

    def block(self, block: ir.Block) -> ir.Block:
        return tuple(map(self._statement, block))

    def _statement(self, statement: ir.Stmt) -> ir.Stmt:
        is_index, assigned = self._is_index(statement, self._indices), traversal.assigned(statement)
        is_test = id(statement) in self._guards or not self._tests.isdisjoint(assigned)
        statement = traversal.map_operands(statement, lambda e: self._value(e, is_index, is_test))
        self._outside.learn(statement)
        if isinstance(statement, ir.For) and statement.direction:
            self._learn_range(statement)
        return traversal.map_blocks(statement, self.block)

    def _learn_range(self, loop: ir.For) -> None:
        start, stop = (self._outside.value(bound) for bound in (loop.start, loop.stop))
        if (
            start
            and stop
            and {self._lane, *self._loops}.isdisjoint(variables_read(start) + variables_read(stop))
        ):
            self._loops[loop.counter] = replace(loop, start=start, stop=stop)
            self._outside.admit(loop.counter)

    def _value(self, value: ir.Expr, is_index: bool, is_test: bool) -> ir.Expr:
        if isinstance(value, ir.Element):
            is_index, is_test = _has_long_rows(value), False
        is_index &= self._has_indices
        value = traversal.map_operands(value, lambda e: self._value(e, is_index, is_test))
        match value:
            case _ if len(self._found) >= MAX_PIECES:
                pass
            case ir.Op(name, (left, right)) if name in COMPARISONS and (is_index or is_test):
                return (
                    self._compared(name, left, right)
                    or self._compared(MIRRORED[name], right, left)
                    or value
                )
            case ir.Op("min" | "max" as name, (left, right)) if is_index:
                return (
                    self._piecewise(value, name, left, right)
                    or self._piecewise(value, name, right, left)
                    or value
                )
            case ir.Op(name, (left, right)) | ir.Call(
                ir.Function(name, prelude=True), (left, right)
            ) if is_index:
                if name in (*_DIVISIONS, "from_end"):
                    return self._piecewise(value, name, left, right) or value
            case ir.Cast(operand, Scalar.INT64) if operand.type is Scalar.INT32 and (
                is_index or is_test
            ):
                return self._widened(operand) or value
        return value

    def _operand(self, value: ir.Expr, may_count: bool = False) -> _Operand | None:
        if value.type not in (Scalar.INT32, Scalar.INT64) or not (
            known := self._outside.value(value)
        ):
            return None
        slope = Shapes((), self._lane).constant_slope(known)
        if not slope or abs(slope) > MAX_STRIDE:
            return None
        known = substitute(known, {self._lane: self.start})
        counters = self._loops.keys() & variables_read(known)
        if not counters:
            return _Operand(first := self._define("first", known), first, slope)
        counter = counters.pop()
        rise, loop = Shapes((), counter).constant_slope(known), self._loops[counter]
        if counters or not may_count or rise not in (1, -1):
            return None
        ends = [
            substitute(known, {counter: end})
            for end in (loop.start, op("sub", loop.stop, loop.direction))
        ]
        lowest, highest = ends if rise == loop.direction else ends[::-1]
        return _Operand(lowest, highest, slope)

    def _uniform(self, value: ir.Expr) -> ir.Expr | None:
        known = self._outside.value(value)
        return (
            known
            if known and {self._lane, *self._loops}.isdisjoint(variables_read(known))
            else None
        )

    def _define(self, name: str, value: ir.Expr) -> ir.Var:
        if value not in self._found:
            self._found[value] = builder.temporary(name, value.type)
            self.opening.append(builder.define(self._found[value], value, self._span))
        return self._found[value]

    def _stay_within(self, operand: _Operand, least: ir.Expr, most: ir.Expr) -> None:
        self.may_be_empty |= operand.lowest is not operand.highest
        bounds = (
            cast(each, Scalar.INT64) for each in (*operand[:2], least, most, self.start, self.end)
        )
        end = primitive("end_of_run", Scalar.INT64, *bounds, slope=operand.slope)
        shorten = ir.Assign(self.end, cast(end, builder.scalar(self.end)), span=self._span)
        self.opening += [shorten] * (shorten not in self.opening)

    def _compared(self, name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr | None:
        if not ((operand := self._operand(left)) and (level := self._uniform(right))):
            return None
        first, type = operand.lowest, builder.scalar(left)
        least, most = _limits(type)
        below, above = op("sub", level, 1), op("add", level, 1)
        if name in ("eq", "ne"):
            is_below, is_above = op("lt", first, level), op("gt", first, level)
            least = ir.Select(is_below, least, ir.Select(is_above, above, level, type), type)
            most = ir.Select(is_above, most, ir.Select(is_below, below, level, type), type)
        else:
            below, above = (below, level) if name in ("lt", "ge") else (level, above)
            is_below = op("lt" if name in ("lt", "ge") else "le", first, level)
            least, most = ir.Select(is_below, least, above, type), ir.Select(
                is_below, below, most, type
            )
        self._stay_within(operand, least, most)
        return self._define("holds", op(name, first, level))

    def _widened(self, value: ir.Expr) -> ir.Expr | None:
        if value is self._lane or not (operand := self._operand(value)):
            return None
        self._stay_within(operand, *_limits(Scalar.INT32))

        def rise(lane: ir.Expr) -> ir.Expr:
            return op("mul", cast(lane, Scalar.INT64), operand.slope)

        offset = op("sub", cast(operand.lowest, Scalar.INT64), rise(self.start))
        return op("add", self._define("offset", offset), rise(self._lane))

    def _piecewise(
        self, whole: ir.Expr, name: str, value: ir.Expr, other: ir.Expr
    ) -> ir.Expr | None:
        operand, level = self._operand(value, may_count=True), self._uniform(other)
        if not (operand and level):
            return None
        first, type = operand.lowest, builder.scalar(value)
        least, most = _limits(type)
        at_first = traversal.map_operands(whole, lambda each: first if each is value else level)
        if name in ("min", "max"):
            least, most = (least, level) if name == "min" else (level, most)
        elif name == "from_end":
            is_negative = op("lt", first, 0)
            least = ir.Select(is_negative, least, number(0, type), type)
            most = ir.Select(is_negative, number(-1, type), most, type)
        elif period := _period(name, cast(level, type), operand.slope):
            if integer_value(period) is None and isinstance(value, ir.Var):
                self.periods[period] = None
            least, most = self._one_period(first, period, name)
        else:
            return None
        self._stay_within(operand, least, most)
        if name in _QUOTIENTS:
            return self._define("quotient", at_first)
        if self._has_ragged_loops:  # whose bounds may be summed in 64 bits, so no term may wrap
            return op("add", self._define("at_first", at_first), op("sub", value, first))
        return op("add", value, self._define("offset", op("sub", at_first, first)))

    def _one_period(self, first: ir.Expr, period: ir.Expr, name: str) -> tuple[ir.Expr, ir.Expr]:
        """Where the signs or the bits make it anything else, the piece is one number."""
        type = builder.scalar(first)
        tests = [op("ge", first, 0), op("gt", period, 0)]
        if name == "bit_and":
            tests.append(op("eq", op("bit_and", period, op("sub", period, 1)), 0))
        is_plain = self._define("is_plain", builder.all_of(tests))
        least = self._define(
            "least", ir.Select(is_plain, op("sub", first, op("rem", first, period)), first, type)
        )
        room = op("min", op("sub", period, 1), op("sub", number(type.bounds[1], type), least))
        return least, ir.Select(is_plain, op("add", least, room), first, type)


def _limits(type: Scalar) -> tuple[ir.Expr, ir.Expr]:
    return number(type.bounds[0], type), number(type.bounds[1], type)


def _period(name: str, level: ir.Expr, slope: int) -> ir.Expr | None:
    """None if it is known to be short, or a mask does not look like one less than a period."""
    known, type = integer_value(level), builder.scalar(level)
    match name, level:
        case "shr", _ if known in range(type.bits - 1):
            level = number(1 << (known or 0), type)
        case "bit_and", ir.Op("sub", (period, ir.Literal(1))):
            level = period
        case "bit_and", _ if known and known & (known + 1) == 0 and type.holds(known + 1):
            level = number(known + 1, type)
        case "shr" | "bit_and", _:
            return None
    known = integer_value(level)
    return level if known is None or known >= MAX_LANES * abs(slope) else None


def _guards(block: ir.Block, whole: int) -> Iterator[ir.If]:
    """The branches, outside any loop, that hold most of the work."""
    for statement in block:
        if isinstance(statement, ir.If) and 2 * weight((statement,)) >= whole:
            inside = statement.then + statement.otherwise
            if accesses.touches_memory(inside) or traversal.contains(inside, ir.For, ir.While):
                yield statement
                yield from _guards(inside, whole)


def _has_long_rows(element: ir.Expr) -> bool:
    """Whether it is an element that it pays to find contiguous."""
    if not isinstance(element, ir.Element):
        return False
    type = element.array.type
    is_short = isinstance(type, Buffer) and len(type.shape) == 1 and type.shape[0] <= MAX_PERMUTED
    return not is_short and getattr(type, "space", None) is not Space.PRIVATE
