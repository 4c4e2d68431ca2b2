"""Turns `Bounded` indices and asserts into plain statements, which any target can write.

A work-item that fails a check skips the access, tells the launch through one more array, and goes
on, since others may be waiting for it at a barrier. A skipped read gives zero.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from polykern.transpiler.checks import FAULT, Check, Word
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.builder import zero
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import remains
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space
from polykern.transpiler.passes.positions import position

_BOOL, _WORD, _WIDE = Scalar.BOOL, Scalar.UINT32, Scalar.UINT64
_FIRST = (ir.Literal(0, Scalar.INT32),)


class _Reporter(NamedTuple):
    """What a function needs to tell of a fault, and to learn of one."""

    fault: ir.Var
    item: tuple[ir.Expr, ...]
    stop: ir.Var  # a shared word, through which a group agrees to leave a loop

    @staticmethod
    def parameters(kernel: ir.Kernel) -> tuple[ir.Var, tuple[ir.Var, ...], ir.Var]:
        item = (ir.Var(f"item{k}", kernel.index_type, generated=True) for k in range(kernel.rank))
        fault = ir.Var("fault", Pointer(_WORD, Space.GLOBAL), generated=True)
        return fault, tuple(item), ir.Var("stop", Pointer(_WORD, Space.SHARED), generated=True)

    def word(self, position: int) -> ir.Element:
        return ir.Element(self.fault, (ir.Literal(int(position), Scalar.INT32),))

    def is_clear(self, word: Word) -> ir.Expr:
        return builder.op("eq", self.word(word), 0)


def insert_checks(kernel: ir.Kernel) -> ir.Kernel:
    if not any(map(_has_checks, traversal.functions(kernel.function))):
        return kernel
    program = _Program(kernel)
    fault, _, stop = _Reporter.parameters(kernel)
    item = tuple(ir.Id("global_id", axis, kernel.index_type) for axis in range(kernel.rank))
    function = kernel.function
    body = _Lowering(program, function, _Reporter(fault, item, stop)).block(function.body)
    if _uses(body, stop):
        body = (*_allocating(stop, function.span, kernel.index_type), *body)
    return replace(
        kernel,
        function=replace(function, parameters=(*function.parameters, fault), body=body),
        bindings=(*kernel.bindings, ir.Binding(FAULT, "pointer")),
        checks=tuple(program.checks),
    )


def _allocating(stop: ir.Var, span: Span, index_type: Scalar) -> ir.Block:
    assert isinstance(stop.type, Pointer)
    buffer = ir.Var("stop_word", Buffer(_WORD, Space.SHARED, (1,)), generated=True)
    word = ir.Element(buffer, (ir.Literal(0, index_type),))
    return (
        ir.Allocate(buffer, (ir.Literal(1, index_type),), span=span),
        ir.Store(word, ir.Literal(0, _WORD), span=span),
        ir.Assign(stop, ir.Address(word, stop.type), span=span),
    )


def _nodes(block: ir.Block) -> list[ir.Stmt | ir.Expr]:
    statements = list(traversal.statements(block))
    return [*statements, *(e for s in statements for e in traversal.expressions(s))]


def _uses(block: ir.Block, var: ir.Var) -> bool:
    return any(node is var for node in _nodes(block))


def _has_checks(function: ir.Function) -> bool:
    return any(
        isinstance(node, ir.Bounded | ir.Valid | ir.Assert) for node in _nodes(function.body)
    )


class _Program:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.checks: dict[Check, int] = {}
        self.report = _report(kernel)
        self.checked = functools.cache(self._checked)
        self.has_checked_views = any(
            isinstance(part, ir.Bounded)
            for function in traversal.functions(kernel.function)
            for node in _nodes(function.body)
            if isinstance(node, ir.Address)
            for part in traversal.expressions(node)
        )

    def _checked(self, function: ir.Function) -> ir.Function:
        """The function itself, if it has nothing to check."""
        fault, item, stop = _Reporter.parameters(self.kernel)
        body = _Lowering(self, function, _Reporter(fault, item, stop)).block(function.body)
        if not _uses(body, fault):
            return function
        meaning = None if isinstance(function.meaning, ir.WideAccess) else function.meaning
        parameters = (*function.parameters, fault, *item, *[stop] * _uses(body, stop))
        return replace(function, parameters=parameters, body=body, pure=False, meaning=meaning)


class _Lowering:
    def __init__(self, program: _Program, function: ir.Function, reporter: _Reporter) -> None:
        self._program = program
        self._function = function
        self._reporter = reporter
        self._emitted: list[ir.Stmt] = []
        self._guards: list[ir.Expr] = []  # of the access whose indices are being lowered
        self._span = function.span
        assigned = {v for s in traversal.statements(function.body) for v in traversal.assigned(s)}
        is_kernel = function is program.kernel.function
        self._whole_arrays = set(function.parameters) - assigned if is_kernel else set()

    def block(self, block: ir.Block) -> ir.Block:
        def each() -> None:
            for statement in block:
                self._span = statement.span
                self._statement(statement)

        return self._nested(each)

    def _nested(self, lower: Callable[[], object]) -> ir.Block:
        outer, self._emitted = (self._emitted, self._span), []
        lower()
        emitted, (self._emitted, self._span) = self._emitted, outer
        return tuple(emitted)

    def _emit(self, statement: Callable[..., ir.Stmt], *fields: Any) -> None:
        self._emitted.append(statement(*fields, span=self._span))

    def _statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Assert(ir.Literal(True)):
                self._emitted += remains(statement)
            case ir.Assert(condition, message):
                check = Check(statement.span, "assert", message)
                self._emit(
                    ir.If, builder.negation(self._value(condition)), self._reporting(check, None)
                )
            case ir.While():
                self._while(statement)
            case ir.Invoke():
                self._emitted.append(self._call(statement))
            case ir.Store(element) | ir.Atomic(element=element):
                others = traversal.map_operands(
                    statement,
                    lambda operand: operand if operand is element else self._value(operand),
                )
                element, guard = self._element(element)
                access: ir.Stmt = replace(others, element=element)
                self._emitted.append(ir.If(guard, (access,), span=self._span) if guard else access)
            case _:
                lowered = traversal.map_operands(statement, self._value)
                self._emitted.append(traversal.map_blocks(lowered, self.block))

    def _while(self, loop: ir.While) -> None:
        """After a skipped access a loop might never end, so any fault ends it."""

        def test() -> None:
            if not self._function.prelude:
                self._leave_unless(self._all_is_well(loop))
            self._leave_unless(self._value(loop.condition))

        match head := self._nested(test):
            case [ir.If(ir.Op("logical_not", (condition,)))]:
                head = ()
            case _:
                condition = builder.TRUE
        body = (*head, *self.block(loop.body))
        self._emitted.append(replace(loop, condition=condition, body=body))

    def _leave_unless(self, condition: ir.Expr) -> None:
        self._emit(ir.If, builder.negation(condition), (ir.Break(span=self._span),))

    def _all_is_well(self, loop: ir.While) -> ir.Expr:
        """Work-items that wait for one another in this loop get the same answer."""
        clear = self._reporter.is_clear(Word.FAILED)
        if Effect.WAITS_FOR_GROUP in loop.effects:
            stop = ir.Element(self._reporter.stop, _FIRST)
            self._emit(ir.Barrier)
            self._emit(
                ir.If,
                builder.negation(clear),
                (ir.Store(stop, ir.Literal(1, _WORD), span=self._span),),
            )
            self._emit(ir.Barrier)
            return builder.op("eq", stop, 0)
        if Effect.WAITS_FOR_SUBGROUP in loop.effects:
            votes = ir.Var("faults_seen", _WIDE, generated=True)
            self._emit(ir.Exchange, "ballot", (builder.negation(clear),), votes)
            return builder.op("eq", votes, 0)
        return clear

    def _call(self, call: traversal.Node) -> traversal.Node:
        assert isinstance(call, ir.Call | ir.Invoke)
        function, (fault, item, stop) = self._program.checked(call.function), self._reporter
        arguments = (*map(self._value, call.arguments), fault, *item, stop)
        return replace(call, function=function, arguments=arguments[: len(function.parameters)])

    def _value(self, expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Bounded():
                return self._bounded(expression)
            case ir.Valid():
                return self._valid(expression)
            case ir.Address(element):
                return replace(expression, element=self._start_of_view(element))
            case ir.Element() | ir.Field() | ir.Lookup():
                return self._read(expression)
            case ir.Call(original):
                call = self._call(expression)
                if call.function is original:
                    return call
                result = ir.Var(f"{original.name}_result", call.type, generated=True)
                self._emit(ir.Invoke, call.function, call.arguments, (result,))
                return result
            case ir.Select(condition, if_true, if_false):
                return self._choice(expression, condition, if_true, if_false)
            case ir.Op("logical_and", (first, second)):
                return self._choice(expression, first, second, builder.FALSE)
            case ir.Op("logical_or", (first, second)):
                return self._choice(expression, first, builder.TRUE, second)
        return traversal.map_operands(expression, self._value)

    def _choice(self, whole: ir.Expr, condition: ir.Expr, *choices: ir.Expr) -> ir.Expr:
        """A check belongs to the branch that makes the access."""
        condition = self._value(condition)
        chosen = ir.Var("chosen", whole.type, generated=True)
        blocks = [self._nested(functools.partial(self._assign, chosen, c)) for c in choices]
        match blocks:
            case [[ir.Assign(value=if_true)], [ir.Assign(value=if_false)]]:
                if isinstance(whole, ir.Op):
                    second = if_true if whole.name == "logical_and" else if_false
                    return replace(whole, operands=(condition, second))
                assert not isinstance(whole.type, Buffer)
                return ir.Select(condition, if_true, if_false, whole.type)
        self._emit(ir.If, condition, *blocks)
        return chosen

    def _assign(self, var: ir.Var, value: ir.Expr) -> None:
        self._emit(ir.Assign, var, self._value(value))

    def _read(self, read: ir.Expr) -> ir.Expr:
        guard = None

        def access(part: ir.Expr) -> ir.Expr:
            nonlocal guard
            match part:
                case ir.Field(owner):
                    return replace(part, owner=access(owner))
                case ir.Element():
                    part, guard = self._element(part)
                    return part
                case ir.Lookup():
                    part, guards = self._indexed(part)
                    guard = _all(guards)
                    return part
            return self._value(part)

        read = access(read)
        assert not isinstance(read.type, Pointer | Buffer)
        return ir.Select(guard, read, zero(read.type), read.type) if guard else read

    def _indexed(self, access: traversal.Node) -> tuple[traversal.Node, list[ir.Expr]]:
        outer, self._guards = self._guards, []
        lowered = traversal.map_operands(access, self._value)
        guards, self._guards = self._guards, outer
        return lowered, guards

    def _element(self, element: ir.Element) -> tuple[ir.Element, ir.Expr | None]:
        element, guards = self._indexed(element)
        array = element.array
        whole = isinstance(array.type, Buffer) or array in self._whole_arrays
        scratch = self._function.prelude and not isinstance(self._function.meaning, ir.WideAccess)
        if self._program.has_checked_views and not (whole or scratch):
            guards.append(self._reporter.is_clear(Word.BAD_VIEW))
        return element, _all(guards)

    def _start_of_view(self, element: ir.Element) -> ir.Element:
        element, guards = self._indexed(element)
        if guard := _all(guards):
            bad_view = self._reporter.word(Word.BAD_VIEW), ir.Literal(1, _WORD)
            self._emit(ir.If, builder.negation(guard), (ir.Store(*bad_view, span=self._span),))
        return element

    def _bounded(self, bounded: ir.Bounded) -> ir.Expr:
        index, extent = self._value(bounded.index), self._value(bounded.extent)
        index, length = self._kept(index, "index"), builder.scalar(extent)
        wide = 64 in (index.type.bits, length.bits)
        signed, unsigned = (Scalar.INT64, _WIDE) if wide else (Scalar.INT32, _WORD)
        limit = builder.op("max", extent, 0) if bounded.further else extent
        at = position(replace(bounded, index=index, extent=builder.cast(limit, signed)))
        at = self._kept(at, "position")
        # A negative position becomes a huge one.
        within = builder.op("lt", builder.cast(at, unsigned), builder.cast(limit, unsigned))
        self._guards.append(self._kept(within, "in_bounds"))
        report = self._reporting(bounded.check, (index, extent))
        self._emit(ir.If, builder.negation(self._guards[-1]), report)
        return builder.cast(at, length)

    def _valid(self, valid: ir.Valid) -> ir.Expr:
        type = builder.scalar(valid)
        value = builder.temporary(valid.requirement, type)
        self._assign(value, valid.operand)
        report = self._reporting(valid.check(self._span), (value, value))
        one = ir.Assign(value, builder.number(1, type), span=self._span)
        self._emit(ir.If, _breaks(valid, value), (*report, one))
        return value

    def _kept(self, value: ir.Expr, name: str) -> Any:
        if isinstance(value, ir.Var | ir.Literal):
            return value
        var = ir.Var(name, value.type, generated=True)
        self._emit(ir.Assign, var, value)
        return var

    def _reporting(self, check: Check, numbers: Sequence[ir.Expr] | None) -> ir.Block:
        checks = self._program.checks
        number = ir.Literal(checks.setdefault(check, len(checks) + 1), _WORD)
        wide = [builder.cast(n, _WIDE) for n in numbers] if numbers else [ir.Literal(0, _WIDE)] * 2
        arguments = (self._reporter.fault, *self._reporter.item, number, *wide)
        return (ir.Invoke(self._program.report, arguments, span=self._span),)


def _report(kernel: ir.Kernel) -> ir.Function:
    span: Span = kernel.function.span
    fault, item, stop = _Reporter.parameters(kernel)
    reporter = _Reporter(fault, item, stop)
    word = reporter.word
    check, earlier = ir.Var("check", _WORD), ir.Var("earlier", _WORD)
    index, extent = ir.Var("index", _WIDE), ir.Var("extent", _WIDE)
    details = []
    for k, number in enumerate([index, extent, *item]):
        high = ir.Op("shr", (builder.cast(number, _WIDE), ir.Literal(32, Scalar.INT32)), _WIDE)
        for at, half in enumerate[ir.Expr]((number, high), Word.INDEX + 2 * k):
            details.append(ir.Store(word(at), builder.cast(half, _WORD), span=span))
    none = ir.Literal(0, _WORD)
    body = (
        ir.If(builder.negation(reporter.is_clear(Word.FAILED)), (ir.Return(span=span),), span=span),
        ir.Store(word(Word.FAILED), ir.Literal(1, _WORD), span=span),
        ir.Atomic("cas", word(Word.CHECK), (none, check), earlier, span=span),
        ir.If(builder.op("eq", earlier, none), tuple(details), span=span),
    )
    parameters = (fault, *item, check, index, extent)
    docstring = "Tells the launch of its first fault."
    return ir.Function("report", parameters, (), body, span, docstring, pure=False, prelude=True)


def _breaks(valid: ir.Valid, value: ir.Expr) -> ir.Expr:
    if valid.holder is None:
        return builder.op("eq" if valid.requirement in ("divisor", "step") else "lt", value, 0)
    (lowest, highest), type = valid.holder.bounds, builder.scalar(value)
    tests = [builder.op("lt", value, lowest)] if type.holds(lowest - 1) else []
    tests += [builder.op("gt", value, highest)] if type.holds(highest + 1) else []
    return builder.any_of(tests or [builder.FALSE])


def _all(conditions: Sequence[ir.Expr]) -> ir.Expr | None:
    if not conditions:
        return None
    return builder.all_of(conditions)
