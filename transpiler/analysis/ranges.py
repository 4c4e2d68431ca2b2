"""The ranges of a kernel's integers, through loops, guards and calls.

A helper's parameters take the join of all its calls. A range may be too wide but never too
narrow, unless the kernel has used an unspecified value: an overflow of `int32` or `int64`, a
division by zero, or a shift out of range.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from polykern.transpiler.analysis.flow import Flow, Step, Steps, Value, completes
from polykern.transpiler.ir import intervals, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.intervals import ANY, EMPTY, Interval, whole
from polykern.transpiler.ir.operations import bounds_of
from polykern.transpiler.ir.types import Scalar, Type
from polykern.transpiler.profile import ANY_SUBGROUP_WIDTH

_EXACT_GROWTHS = 3  # of one range, before it is widened
_GUARDS_KEPT = 4  # the nearest, for each value

_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_WIDTHS = Interval(*ANY_SUBGROUP_WIDTH)
_ZERO = ir.Literal(0, Scalar.INT32)


class _Guard(NamedTuple):
    """A comparison that a value is known to pass. `reads` gives the variables of `other`."""

    comparison: str
    other: ir.Expr
    reads: Mapping[ir.Var, Value]


_Guards = dict[Value, tuple[_Guard, ...]]


class _Scope(NamedTuple):
    reads: Mapping[ir.Var, Value]
    guards: _Guards

    def assuming(self, condition: ir.Expr, truth: bool) -> _Scope:
        guards = dict(self.guards)
        _assume(guards, condition, truth, self.reads)
        return _Scope(self.reads, guards)


@dataclass(eq=False)
class _Cell:
    """The range found so far for a value or a result, and what to revisit when it grows."""

    type: Type
    range: Interval = EMPTY
    growths: int = 0
    merges: list[_Cell] = field(default_factory=list)
    readers: dict[Step, None] = field(default_factory=dict)


class Ranges:
    def __init__(self, kernel: ir.Kernel, subgroup_size: int | None = None) -> None:
        self._kernel = kernel
        self._widths = Interval(subgroup_size, subgroup_size) if subgroup_size else _WIDTHS
        self._cells: dict[Value, _Cell] = {}
        self._parameters: dict[ir.Function, list[_Cell]] = {}
        self._results: dict[ir.Function, list[_Cell]] = {}
        self._places: dict[Step, tuple[ir.Function, _Scope]] = {}
        self._operands: dict[int, list[Interval]] = {}
        self._queue: deque[Step] = deque()
        self._queued: set[Step] = set()

        for function in reversed(traversal.functions(kernel.function)):
            self._prepare(function)
        for cell, binding in zip(self._parameters[kernel.function], kernel.bindings, strict=True):
            self._grow(cell, Interval(0, ANY.high) if binding.part == "shape" else ANY)
        while self._queue:
            self._step = self._queue.popleft()
            self._queued.remove(self._step)
            self._run(self._step)

    def operands(self, node: ir.Op | ir.For | ir.Exchange) -> list[Interval]:
        """The ranges of a node's operands, wherever that very object stands in the kernel."""
        found = self._operands.get(id(node))
        if found is None or any(each.empty for each in found):  # it never runs
            return [whole(operand.type) for operand in traversal.operands(node)]
        return found

    def _prepare(self, function: ir.Function) -> None:
        flow = Flow(function)
        self._cells.update((value, _Cell(value.var.type)) for value in flow.values)
        self._parameters[function] = [self._cells[value] for value in flow.parameters]
        self._results[function] = [_Cell(result.type) for result in function.results]
        self._place(flow.body, function, defaultdict(tuple))
        for value in flow.values:
            for source in value.inputs:
                self._cells[source].merges.append(self._cells[value])
        for value in flow.unassigned():
            self._grow(self._cells[value], Interval(0, 0))  # it will be declared zeroed
        if isinstance(function.meaning, ir.Native):
            for cell in self._results[function]:
                self._grow(cell, ANY)

    def _place(self, block: Steps, function: ir.Function, guards: _Guards) -> None:
        """Finds the guards of each step. It leaves `guards` as it found them."""
        outer: _Guards = {}
        for step in block:
            relevant = {value: guards[value] for value in step.reads.values()}
            self._places[step] = function, _Scope(step.reads, relevant)
            self._schedule(step)
            statement = step.statement
            for inner, truth in zip(step.blocks, (True, False), strict=False):
                if isinstance(statement, ir.If | ir.While):
                    _assume(guards, statement.condition, truth, step.reads)
                self._place(inner, function, guards)
                guards.update(relevant)
            if isinstance(statement, ir.If):
                then, otherwise = map(completes, step.blocks)
                if then != otherwise:
                    outer.update({v: known for v, known in relevant.items() if v not in outer})
                    _assume(guards, statement.condition, then, step.reads)
        guards.update(outer)

    def _schedule(self, step: Step) -> None:
        if step not in self._queued:
            self._queued.add(step)
            self._queue.append(step)

    def _grow(self, cell: _Cell, values: Interval) -> None:
        pending = [(cell, values)]
        while pending:
            cell, values = pending.pop()
            larger = cell.range.join(values.meet(whole(cell.type)))
            if larger.empty or larger == cell.range:
                continue
            cell.growths += 1
            exact = cell.growths <= _EXACT_GROWTHS
            cell.range = larger if exact else cell.range.widen(larger, cell.type)
            pending += [(merge, cell.range) for merge in cell.merges]
            for step in cell.readers:
                self._schedule(step)

    def _read(self, cell: _Cell) -> Interval:
        cell.readers[self._step] = None
        return cell.range

    def _record(self, node: ir.Op | ir.For | ir.Exchange, operands: list[Interval]) -> None:
        known = self._operands.get(id(node), operands)
        self._operands[id(node)] = [a.join(b) for a, b in zip(known, operands, strict=True)]

    def _run(self, step: Step) -> None:
        function, scope = self._places[step]
        operands = [self._evaluate(e, scope) for e in traversal.operands(step.statement)]
        targets = [self._cells[value] for value in step.defines]
        match step.statement:
            case ir.Atomic() | ir.Exchange("ballot"):
                operands = [ANY]
            case ir.Exchange() as shuffle:  # it gives some lane's first operand
                self._record(shuffle, operands)
            case ir.Invoke(callee):
                operands = self._call(callee, operands)
            case ir.For() as loop:
                self._record(loop, operands)
                operands = [_counter(*operands)]
            case ir.Return():
                targets = self._results[function]
        for cell, values in zip(targets, operands, strict=False):
            self._grow(cell, values)

    def _call(self, function: ir.Function, arguments: list[Interval]) -> list[Interval]:
        for cell, values in zip(self._parameters[function], arguments, strict=True):
            self._grow(cell, values)
        return [self._read(cell) for cell in self._results[function]]

    def _evaluate(self, expression: ir.Expr, scope: _Scope, *, bound: bool = False) -> Interval:
        """A `bound` is another statement's expression, seen without its guards: it must leave
        no trace."""

        def evaluate(operand: ir.Expr, scope: _Scope = scope) -> Interval:
            return self._evaluate(operand, scope, bound=bound)

        match expression:
            case ir.Var():
                return self._guarded(scope.reads[expression], scope.guards)
            case ir.Literal(value, type) | ir.Constant(value=ir.Literal(value, type)):
                return ANY if type.is_float else Interval(int(value), int(value))
            case ir.Id():
                return self._id(expression)
            case ir.Select(condition, if_true, if_false):
                evaluate(condition)
                first = evaluate(if_true, scope.assuming(condition, True))
                return first.join(evaluate(if_false, scope.assuming(condition, False)))
            case ir.Op("logical_and" | "logical_or" as connective, (left, right)):
                evaluate(left)
                evaluate(right, scope.assuming(left, connective == "logical_and"))
                return whole(Scalar.BOOL)
            case ir.Op("floor_div" | "floor_mod" | "rem", (dividend, divisor)):
                # Only a divisor other than zero matters, which settles `(i + n - 1) % n`.
                nonzero = scope.assuming(ir.Op("ne", (divisor, _ZERO), Scalar.BOOL), True)
                operands = [evaluate(dividend, nonzero), evaluate(divisor)]
            case _:
                operands = [evaluate(operand) for operand in traversal.operands(expression)]

        match expression:
            case ir.Call(function) if not bound:
                result = self._call(function, operands)[0]
                if function.prelude and function.name == "floor_mod":  # its body hides its sign
                    assert isinstance(expression.type, Scalar)
                    return result.meet(bounds_of(function.name, operands, expression.type))
                return result
            case ir.Op(name, type=type):
                if not bound:
                    self._record(expression, operands)
                if type.is_integer:
                    return bounds_of(name, operands, type)
            case ir.Cast(type=type) if type.is_integer:
                return EMPTY if operands[0].empty else intervals.wrap(operands[0], type)
            case ir.Lookup(table) if expression.type.is_integer:
                items = [int(item.value) for item in table.items]
                return Interval(min(items), max(items))
        return whole(expression.type)

    def _guarded(self, value: Value, guards: _Guards) -> Interval:
        values = self._read(self._cells[value])
        for comparison, other, reads in guards.get(value, ()):
            limit = self._evaluate(other, _Scope(reads, {}), bound=True)
            if comparison == "ne":
                values = intervals.without(values, limit)
            else:
                values = values.meet(intervals.satisfying(comparison, limit))
        return values

    def _id(self, id: ir.Id) -> Interval:
        group_size = self._kernel.group_size or ()
        last = math.prod(group_size) - 1
        match id.kind:
            case "local_id" if group_size:
                return Interval(0, group_size[id.axis] - 1)
            case "subgroup_size":
                return self._widths
            case "subgroup_id":
                return Interval(0, last // self._widths.low)
            case "lane_id":
                return Interval(0, min(last, _WIDTHS.high - 1))
        return Interval(1 if id.kind in ("global_size", "num_groups") else 0, whole(id.type).high)


def _counter(start: Interval, stop: Interval, step: Interval) -> Interval:
    if start.empty or stop.empty or step.empty:
        return EMPTY
    upward = Interval(start.low, stop.high - 1) if step.high >= 0 else EMPTY
    return upward.join(Interval(stop.low + 1, start.high) if step.low < 0 else EMPTY)


def _assume(
    guards: _Guards, condition: ir.Expr, truth: bool, reads: Mapping[ir.Var, Value]
) -> None:
    for operand, comparison, other in _comparisons(condition, truth):
        while isinstance(operand, ir.Cast) and _keeps_value(operand):
            operand = operand.operand
        if isinstance(operand, ir.Var):
            known = (*guards.get(reads[operand], ()), _Guard(comparison, other, reads))
            guards[reads[operand]] = known[-_GUARDS_KEPT:]


def _comparisons(condition: ir.Expr, truth: bool) -> Iterator[tuple[ir.Expr, str, ir.Expr]]:
    """The comparisons of integers, each both ways round, that a condition's truth implies."""
    match condition:
        case ir.Op("logical_not", (operand,)):
            yield from _comparisons(operand, not truth)
        case ir.Op(name, operands) if name == ("logical_and" if truth else "logical_or"):
            for operand in operands:
                yield from _comparisons(operand, truth)
        case ir.Op(name, (left, right)) if name in _NEGATED and _is_integer(left):
            comparison = name if truth else _NEGATED[name]
            yield left, comparison, right
            yield right, _MIRRORED[comparison], left
        case ir.Cast(operand) if _is_integer(operand):
            yield operand, "ne" if truth else "eq", _ZERO


def _is_integer(expression: ir.Expr) -> bool:
    return isinstance(expression.type, Scalar) and expression.type.is_integer


def _keeps_value(cast: ir.Cast) -> bool:
    values = whole(cast.operand.type)
    return cast.type.is_integer and intervals.wrap(values, cast.type) == values
