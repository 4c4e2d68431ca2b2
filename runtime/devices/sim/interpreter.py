"""Runs a batch of work-items in step. A statement takes the lanes that reach it, and gives those
that go on to the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polykern.runtime import faults
from polykern.runtime.devices.sim import arithmetic, subgroups
from polykern.runtime.devices.sim.happens_before import Ordering
from polykern.runtime.devices.sim.lanes import Among, Fault, Lanes, Values, dtype_of, forbid, union
from polykern.runtime.devices.sim.memory import Array, Memory, Storage
from polykern.runtime.devices.sim.variables import Variables
from polykern.runtime.memory.windows import Window
from polykern.transpiler.errors import KernelError, Span
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Buffer, Scalar, Space, as_struct
from polykern.transpiler.showing import shown

_FIRST_STANDSTILL_CHECK = 64  # rounds of a `while`


@dataclass
class _Call:
    function: ir.Function
    variables: Variables
    results: list[Values]
    site: Span | None  # the user's line that makes it
    breaks: list[Lanes] = field(default_factory=list)  # of the innermost loop
    continues: list[Lanes] = field(default_factory=list)


class Interpreter:
    def __init__(self, ordering: Ordering, memory: Memory, tick: Callable[[], None]) -> None:
        self.printed: list[tuple[int, str]] = []  # with the number of each work-item
        self._ordering = ordering
        self._items = ordering.items
        self._numbers = ordering.numbers
        self._memory = memory
        self._tick = tick
        self._calls: list[_Call] = []
        self._buffers: dict[ir.Var, tuple[Array, Values]] = {}
        self._span: Span | None = None  # of the user's statement that is running
        self._promised: ir.Scope = "group"

    def run(self, function: ir.Function, arguments: Sequence[np.generic]) -> None:
        self._promised = subgroups.promised_scope(function)
        lanes = np.arange(len(self._numbers))
        self._call(function, [np.full(len(lanes), value) for value in arguments], lanes)

    @property
    def _here(self) -> Span:
        assert self._span
        return self._span

    def _call(
        self, function: ir.Function, arguments: Sequence[Values], lanes: Lanes
    ) -> list[Values]:
        count, memory = len(self._numbers), self._memory
        results = [np.zeros(count, dtype_of(result.type)) for result in function.results]
        call = _Call(function, Variables(count, len(lanes)), results, self._span)
        for parameter, values in zip(function.parameters, arguments, strict=True):
            call.variables.assign(parameter, values, lanes)
        outer = memory.in_collective, memory.counter
        memory.in_collective |= isinstance(function.meaning, ir.Collective)
        if isinstance(function.meaning, ir.WideAccess) and memory.counter:
            memory.count_wide(arguments[0], function.meaning.count, lanes, self._here)
            memory.counter = None
        self._calls.append(call)
        self._block(function.body, lanes)
        self._calls.pop()
        self._span = call.site
        memory.in_collective, memory.counter = outer
        return [result[lanes] for result in results]

    def _block(self, block: ir.Block, lanes: Lanes) -> Lanes:
        for statement in block:
            if not len(lanes):
                break
            if not isinstance(statement, ir.Comment | ir.Blank):
                self._arrive(statement, lanes)
                try:
                    lanes = self._statement(statement, lanes)
                except Fault as fault:
                    raise self._error(fault, lanes) from None
        return lanes

    def _arrive(self, statement: ir.Stmt, lanes: Lanes) -> None:
        if not self._calls[-1].function.prelude:
            self._span = statement.span
            if self._memory.counter and statement.span != self._calls[-1].function.span:
                self._memory.counter.step(lanes, statement.span)

    def _error(self, fault: Fault, lanes: Lanes) -> KernelError:
        own = [call for call in self._calls[:0:-1] if not call.function.prelude]
        sites = [(f"in `{c.function.name}`, called here:", c.site) for c in own if c.site]
        in_prelude = self._calls[-1].function.prelude
        return faults.kernel_error(
            fault.problem,
            self._calls[0].function.name,
            self._items.describe(int(self._numbers[lanes[fault.position]])),
            fault.check.span if fault.check and not in_prelude else self._here,
            [*sites, *fault.related],
            fault.hint,
            fault.check,
        )

    # Statements

    def _statement(self, statement: ir.Stmt, lanes: Lanes) -> Lanes:
        call = self._calls[-1]
        match statement:
            case ir.If(condition, then, otherwise):
                holds = self._value(condition, lanes)
                taking, others = lanes[holds], lanes[~holds]  # before a branch can change `holds`
                return union(self._block(then, taking), self._block(otherwise, others))
            case ir.While() | ir.For():
                return self._loop(statement, lanes)
            case ir.Break():
                call.breaks.append(lanes)
            case ir.Continue():
                call.continues.append(lanes)
            case ir.Return(values):
                for result, value in zip(call.results, values, strict=True):
                    result[lanes] = self._value(value, lanes)
            case _:
                self._simple(statement, lanes)
                return lanes
        return lanes[:0]

    def _simple(self, statement: ir.Stmt, lanes: Lanes) -> None:
        assign, memory = self._calls[-1].variables.assign, self._memory
        match statement:
            case ir.Assign(var, value):
                assign(var, self._value(value, lanes), lanes)
            case ir.Store(element, value, members):
                stored = self._value(value, lanes)
                memory.store(self._pointer(element, lanes), members, stored, lanes, self._here)
            case ir.Invoke(function, arguments, results):
                returned = self._call(function, self._values(arguments, lanes), lanes)
                for var, values in zip(results, returned, strict=False):
                    assign(var, values, lanes)
            case ir.Atomic(_, element, operands, result):
                pointers, given = self._pointer(element, lanes), self._values(operands, lanes)
                old = memory.atomic(statement, pointers, given, lanes, self._here)
                if result:
                    assign(result, old, lanes)
            case ir.Barrier(scope):
                subgroups.check_together(self._items, self._numbers, scope, lanes)
                self._ordering.barrier(scope, lanes, memory.in_collective)
            case ir.Exchange(how, operands, result):
                subgroups.check_together(self._items, self._numbers, "subgroup", lanes)
                given, numbers = self._values(operands, lanes), self._numbers[lanes]
                assign(result, subgroups.exchange(self._items, numbers, how, given), lanes)
            case ir.Fence():
                self._ordering.fence(lanes)
            case ir.Allocate(var):
                assign(var, self._allocate(var, lanes), lanes)
            case ir.Assert(condition, message):
                forbid(~self._value(condition, lanes), lambda _: message)
            case ir.Print(text, printed, complex_parts):
                specifications = dict(statement.specifications)
                for number, *row in zip(
                    self._numbers[lanes], *self._values(printed, lanes), strict=True
                ):
                    parts = (
                        shown(value, specifications.get(k), complex_part=k in complex_parts)
                        + text[k + 1]
                        for k, value in enumerate(row)
                    )
                    self.printed.append((number, text[0] + "".join(parts)))

    def _loop(self, loop: ir.While | ir.For, entering: Lanes) -> Lanes:
        call = self._calls[-1]
        outer, call.breaks = (call.breaks, call.continues), []
        goes_on = (
            self._counting(loop, entering) if isinstance(loop, ir.For) else self._testing(loop)
        )
        lanes = entering
        while len(lanes):
            self._tick()
            try:
                staying = goes_on(lanes)
            except Fault as fault:
                raise self._error(fault, lanes) from None
            if not staying.all():
                call.breaks.append(lanes[~staying])
                lanes = lanes[staying]
            call.continues = []
            lanes = union(self._block(loop.body, lanes), *call.continues)
            if len(lanes):
                self._arrive(loop, lanes)
        leaving = union(*call.breaks)
        call.breaks, call.continues = outer
        return leaving

    def _counting(self, loop: ir.For, entering: Lanes) -> Callable[[Lanes], Values]:
        start, stop, step = np.zeros((3, len(self._numbers)), np.int64)
        start[entering], stop[entering], step[entering] = self._values(
            (loop.start, loop.stop, loop.step), entering
        )
        forbid(step[entering] == 0, lambda _: "the step of range() is zero")
        # As unsigned numbers, the distances cannot overflow.
        distance = np.where(step > 0, stop - start, start - stop).view(np.uint64)
        count = (distance - 1) // np.abs(step).view(np.uint64).clip(1) + 1
        count[np.where(step > 0, stop <= start, stop >= start)] = 0
        done = 0

        def goes_on(lanes: Lanes) -> Values:
            nonlocal done
            self._calls[-1].variables.assign(loop.counter, start[lanes] + done * step[lanes], lanes)
            done += 1
            return count[lanes] >= done

        return goes_on

    def _testing(self, loop: ir.While) -> Callable[[Lanes], Values]:
        rounds, next_check = 0, _FIRST_STANDSTILL_CHECK
        before = None

        def goes_on(lanes: Lanes) -> Values:
            nonlocal rounds, next_check, before
            rounds += 1
            if rounds >= next_check:
                state = len(lanes), self._memory.changes, self._calls[-1].variables.contents()
                if state == before:
                    hint = "a work-item must never wait for another, except at a barrier"
                    raise Fault("this loop never ends: a round of it changes nothing", 0, hint)
                before, next_check = (None, 2 * rounds) if before else (state, rounds)
            return self._value(loop.condition, lanes)

        return goes_on

    def _allocate(self, var: ir.Var, lanes: Lanes) -> Values:
        assert isinstance(var.type, Buffer)
        element, space, shape = var.type.element, var.type.space, var.type.shape
        sharing = self._items.in_group if space is Space.SHARED else 1
        owners = len(self._numbers) // sharing
        if var not in self._buffers:
            storage = Storage(owners * math.prod(shape) * element.itemsize)
            array = Array(var.name, storage, element, space, shape, Window.packed(shape, 1).strides)
            if space is Space.SHARED:
                self._memory.watch([array])
            offsets = np.arange(len(self._numbers)) // sharing * math.prod(shape)
            self._buffers[var] = array, self._memory.add(array) + offsets
        array, pointers = self._buffers[var]
        array.storage.written.reshape(owners, -1)[lanes[::sharing] // sharing] = False
        return pointers[lanes]

    # Expressions

    def _values(self, expressions: Sequence[ir.Expr], lanes: Lanes) -> list[Values]:
        return [self._value(expression, lanes) for expression in expressions]

    def _value(self, expression: ir.Expr, lanes: Lanes) -> Values:
        match expression:
            case ir.Var():
                return self._calls[-1].variables.read(expression, lanes)
            case ir.Literal(value, type) | ir.Constant(value=ir.Literal(value, type)):
                return np.full(len(lanes), value, type.dtype)
            case ir.Op():
                return self._operation(expression, lanes)
            case ir.Element() | ir.Field():
                return self._member(expression, (), lanes)
            case ir.Item(owner, index):
                positions = self._value(index, lanes)
                result = np.empty(len(lanes), dtype_of(expression.type))
                for k in np.unique(positions):  # so that of memory, only that item is read
                    self._fill(result, positions == k, ir.Field(owner, f"f{k}"), lanes)
                return result
            case ir.Replaced():
                return self._replaced(expression, lanes)
            case ir.Bounded():
                return self._bounded(expression, lanes)
            case ir.Valid():
                return self._valid(expression, lanes)
            case ir.Cast(operand, type):
                assert isinstance(operand.type, Scalar)
                return arithmetic.cast(self._value(operand, lanes), operand.type, type)
            case ir.Id(kind, axis, type):
                return self._items.id(kind, axis, self._numbers[lanes]).astype(type.dtype)
            case ir.Select(condition, if_true, if_false):
                holds = self._value(condition, lanes)
                result = np.empty(len(lanes), dtype_of(expression.type))
                self._fill(result, holds, if_true, lanes)
                return self._fill(result, ~holds, if_false, lanes)
            case ir.Address(element):
                return self._pointer(element, lanes)
            case ir.Call(function, arguments):
                return self._call(function, self._values(arguments, lanes), lanes)[0]
            case ir.Lookup(table, index):
                items: Any = [item.value for item in table.items]
                return np.array(items, expression.type.dtype)[self._value(index, lanes)]
            case ir.Construct(parts, built):
                struct, result = as_struct(built), np.empty(len(lanes), dtype_of(built))
                assert struct
                for member, part in zip(struct.members, parts, strict=True):
                    result[member.name] = self._value(part, lanes)
                return result

    def _fill(self, result: Values, where: Values, expression: ir.Expr, lanes: Lanes) -> Values:
        chosen = np.flatnonzero(where)
        if len(chosen):
            with Among(chosen):
                result[chosen] = self._value(expression, lanes[chosen])
        return result

    def _operation(self, op: ir.Op, lanes: Lanes) -> Values:
        if op.name in ("logical_and", "logical_or"):
            first = self._value(op.operands[0], lanes)
            undecided = first if op.name == "logical_and" else ~first
            return self._fill(first.copy(), undecided, op.operands[1], lanes)
        operands = self._values(op.operands, lanes)
        if op.name == "bitcast":
            return operands[0].view(op.type.dtype)
        if op.name == "uniform":
            numbers = self._numbers[lanes]
            subgroups.check_uniform(self._items, numbers, self._promised, operands[0])
            return operands[0]
        return arithmetic.MEANINGS[op.name](*operands)

    def _member(self, owner: ir.Expr, path: tuple[str, ...], lanes: Lanes) -> Values:
        match owner:
            case ir.Field(outer, name):
                return self._member(outer, (name, *path), lanes)
            case ir.Element():
                return self._memory.load(self._pointer(owner, lanes), path, lanes, self._here)
        values = self._value(owner, lanes)
        for name in path:
            values = values[name]
        return values

    def _replaced(self, replaced: ir.Replaced, lanes: Lanes) -> Values:
        value = self._value(replaced.value, lanes)
        result = self._value(replaced.owner, lanes).copy()
        shape = vectors.shape_of(replaced)[: len(replaced.indices)]
        items = result.view(dtype_of(replaced.value.type)).reshape(len(lanes), *shape)
        items[(np.arange(len(lanes)), *self._values(replaced.indices, lanes))] = value
        return result

    def _bounded(self, bounded: ir.Bounded, lanes: Lanes) -> Values:
        index, extent = self._values((bounded.index, bounded.extent), lanes)
        for k in np.flatnonzero((index < -extent) | (index >= extent))[:1]:
            problem = faults.problem(bounded.check, int(index[k]), int(extent[k]))
            raise Fault(problem, int(k), check=bounded.check)
        return index.astype(extent.dtype) + extent * (index < 0)

    def _valid(self, valid: ir.Valid, lanes: Lanes) -> Values:
        values = self._value(valid.operand, lanes)
        if valid.holder:
            lowest, highest = valid.holder.bounds
            wrong = (values < lowest) | (values > highest)
        else:
            wrong = values == 0 if valid.requirement in ("divisor", "step") else values < 0
        for k in np.flatnonzero(wrong)[:1]:
            check = valid.check(self._here)
            raise Fault(faults.problem(check, int(values[k])), int(k), check=check)
        return values

    def _pointer(self, element: ir.Element, lanes: Lanes) -> Values:
        pointers, type = self._value(element.array, lanes), element.array.type
        strides = Window.packed(type.shape, 1).strides if isinstance(type, Buffer) else (1,)
        for index, stride in zip(element.indices, strides, strict=True):
            pointers = pointers + self._value(index, lanes).astype(np.int64) * stride
        return pointers
