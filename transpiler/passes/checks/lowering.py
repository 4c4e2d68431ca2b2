"""Turns each tested index, tested operand and assert into a branch that reports.

A bad index or operand also gets a harmless value in that branch. What uses it then depends on the
branch, so no later rewrite can move an access above its test.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.checks import FAULT, STAMP, Check, Word
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import remains
from polykern.transpiler.ir.types import Buffer, Scalar
from polykern.transpiler.passes.checks.reports import WORD, Reporter, is_report, report_function
from polykern.transpiler.passes.positions import position

_ROUNDS_BETWEEN_POLLS = 64  # a power of two


def lower_tests(kernel: ir.Kernel, has_atomics: bool) -> ir.Kernel:
    program, function = _Program(kernel, has_atomics), kernel.function
    fault, stamp, *_ = Reporter.parameters(kernel)
    item = tuple(ir.Id("global_id", axis, kernel.index_type) for axis in range(kernel.rank))
    body = _Lowering(program, function, Reporter(fault, stamp, item)).block(function.body)
    return replace(
        kernel,
        function=replace(function, parameters=(*function.parameters, fault, stamp), body=body),
        bindings=(*kernel.bindings, ir.Binding(FAULT, "pointer"), ir.Binding(STAMP, "value")),
        checks=tuple(program.checks),
    )


def is_outside(index: ir.Expr, extent: ir.Expr) -> ir.Expr:
    """Whether an index is outside `[0, extent)`, in one comparison: a negative one becomes huge."""
    if integer_value(extent) == 0:  # compilers would warn of the comparison
        return builder.TRUE
    is_wide = 64 in (builder.scalar(index).bits, builder.scalar(extent).bits)
    unsigned = Scalar.UINT64 if is_wide else Scalar.UINT32
    return builder.op("ge", builder.cast(index, unsigned), builder.cast(extent, unsigned))


class _Program:
    def __init__(self, kernel: ir.Kernel, has_atomics: bool) -> None:
        self.checks: dict[Check, int] = {}
        self.checked = functools.cache(self._checked)
        self._kernel = kernel
        statements = [
            statement
            for function in traversal.functions(kernel.function)
            for statement in traversal.statements(function.body)
        ]
        self._polls = has_atomics and any(map(_is_tested, statements))
        self.report = report_function(kernel, any(map(self.may_spin, statements)), has_atomics)

    def _checked(self, function: ir.Function) -> ir.Function:
        """The function itself, if it has nothing to test."""
        added = Reporter.parameters(self._kernel)
        body = _Lowering(self, function, Reporter.of(added)).block(function.body)
        if added[0] not in traversal.mentions(body):
            return function if body == function.body else replace(function, body=body)
        return replace(function, parameters=(*function.parameters, *added), body=body, pure=False)

    def may_spin(self, loop: ir.Stmt) -> bool:
        """Whether it is a loop that may wait for a work-item that has stopped."""
        return self._polls and isinstance(loop, ir.While) and watches_memory((loop,))


def _is_tested(statement: ir.Stmt) -> bool:
    if isinstance(statement, ir.Assert) and not _is_true(statement.condition):
        return True
    return any(isinstance(e, ir.Bounded | ir.Valid) for e in traversal.expressions(statement))


def _is_true(condition: ir.Expr) -> bool:
    return isinstance(condition, ir.Literal) and bool(condition.value)


def watches_memory(block: ir.Block) -> bool:
    """Whether a block can see what another work-item writes meanwhile."""
    read = {var for statement in traversal.statements(block) for var in variables_read(statement)}
    return any(
        isinstance(s, ir.Fence)
        or (isinstance(s, ir.Atomic) and s.result in read)
        or (isinstance(s, ir.Invoke) and (s.function.is_native or watches_memory(s.function.body)))
        for s in traversal.statements(block)
        if not is_report(s)
    )


class _Passed(NamedTuple):
    """A test that need not be made again, until what it has read changes."""

    result: ir.Var
    variables: frozenset[ir.Var]
    loads: bool


class _Lowering:
    def __init__(self, program: _Program, function: ir.Function, reporter: Reporter) -> None:
        self._program = program
        self._reporter = reporter
        self._emitted: list[ir.Stmt] = []
        self._passed: dict[Hashable, _Passed] = {}
        self._span = function.span

    def block(self, block: ir.Block) -> ir.Block:
        return self._nested(lambda: self._statements(block))

    def _nested(self, lower: Callable[[], object]) -> ir.Block:
        outer = self._emitted, self._passed, self._span
        self._emitted, self._passed = [], {**self._passed}
        lower()
        emitted = tuple(self._emitted)
        self._emitted, self._passed, self._span = outer
        return emitted

    def _emit(self, statement: Callable[..., ir.Stmt], *fields: Any) -> None:
        self._emitted.append(statement(*fields, span=self._span))

    def _statements(self, block: ir.Block) -> None:
        for statement in block:
            self._span = statement.span
            self._statement(statement)
            self._forget(statement)

    def _forget(self, statement: ir.Stmt) -> None:
        if self._passed:
            changed, acts = set(traversal.writes((statement,))), bool(statement.effects)
            self._passed = {
                key: passed
                for key, passed in self._passed.items()
                if passed.variables.isdisjoint(changed) and not (acts and passed.loads)
            }

    # Statements

    def _statement(self, statement: ir.Stmt) -> None:
        match statement:
            case ir.Assert(condition) if _is_true(condition):
                self._emitted += remains(statement)
            case ir.Assert(condition, message, survivable):
                fails = builder.negation(self._value(condition))
                report = self._report(
                    Check(statement.span, "assert", message, survivable=survivable)
                )
                self._emit(ir.If, fails, (report,))
            case ir.While():
                self._while(statement)
            case ir.Invoke():
                self._emitted.append(self._call(statement))
            case ir.Store(element, value):
                value = self._value(value)  # first, as in Python
                element = traversal.map_operands(element, self._value)
                self._emitted.append(replace(statement, element=element, value=value))
            case _:
                lowered = traversal.map_operands(statement, self._value)
                if isinstance(statement, ir.For):
                    self._forget(statement)
                self._emitted.append(traversal.map_blocks(lowered, self.block))

    def _while(self, loop: ir.While) -> None:
        """A condition that needs statements moves inside."""
        self._forget(loop)
        condition = loop.condition
        poll = self._poll() if self._program.may_spin(loop) else ()

        def round() -> None:
            nonlocal condition
            condition = self._value(condition)
            if self._emitted:
                self._emit(ir.If, builder.negation(condition), (ir.Break(span=self._span),))
                condition = builder.TRUE
            self._emitted += poll
            self._statements(loop.body)

        body = self._nested(round)
        self._emitted.append(replace(loop, condition=condition, body=body))

    def _poll(self) -> ir.Block:
        """Makes a round of a loop look, now and then, whether another work-item has failed."""
        span, reporter = self._span, self._reporter
        rounds, seen = builder.temporary("rounds", WORD), builder.temporary("last_failed", WORD)
        self._emit(ir.Assign, rounds, builder.zero(WORD))
        give_up = reporter.call(self._program.report, 0, (), span)
        look = (
            # More targets have this than have an atomic load.
            ir.Atomic("or", reporter.word(Word.FAILED), (builder.zero(WORD),), seen, span=span),
            ir.If(builder.op("eq", seen, reporter.stamp), (give_up,), span=span),
        )
        is_due = builder.op("eq", builder.op("bit_and", rounds, _ROUNDS_BETWEEN_POLLS - 1), 0)
        count = ir.Assign(rounds, builder.op("add", rounds, 1), span=span)
        return count, ir.If(is_due, look, span=span)

    # Expressions

    def _call(self, call: traversal.Node) -> traversal.Node:
        assert isinstance(call, ir.Call | ir.Invoke)
        function = self._program.checked(call.function)
        arguments = (*map(self._value, call.arguments), *self._reporter.arguments)
        return replace(call, function=function, arguments=arguments[: len(function.parameters)])

    def _value(self, expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Bounded():
                bounded = traversal.map_operands(expression, self._value)
                parts = bounded.index, bounded.extent
                return self._once("index", parts, lambda: self._position(bounded))
            case ir.Valid():
                valid = traversal.map_operands(expression, self._value)
                kind = valid.requirement, valid.holder
                return self._once(kind, (valid.operand,), lambda: self._valid(valid))
            case ir.Call():
                call = self._call(expression)
                if call.function.pure:
                    return call
                result = builder.temporary(f"{call.function.name}_result", call.type)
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
        """A test belongs to the branch that needs it."""
        condition = self._value(condition)
        chosen = builder.temporary("chosen", whole.type)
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

    # Tests

    def _once(self, kind: Hashable, parts: Sequence[ir.Expr], test: Callable[[], ir.Var]) -> ir.Var:
        key = kind, *parts
        if key not in self._passed:
            variables = frozenset(var for part in parts for var in variables_read(part))
            self._passed[key] = _Passed(test(), variables, any(map(accesses.loads, parts)))
        return self._passed[key].result

    def _position(self, bounded: ir.Bounded) -> ir.Var:
        index, extent = self._kept(bounded.index, "index"), self._kept(bounded.extent, "extent")
        span, type = self._span, builder.scalar(extent)
        at = builder.temporary("position", type)
        check = bounded.check._replace(survivable=bounded.nonempty)
        fail: ir.Block = (
            self._report(check, index, extent),
            ir.Assign(at, builder.zero(type), span=span),
        )
        if bounded.sign > 0 or builder.scalar(index).is_unsigned:
            exact = index
        else:
            wide = max(type, builder.scalar(index), key=lambda each: each.bits)
            exact = position(replace(bounded, index=index, extent=builder.cast(extent, wide)))
        self._emit(ir.Assign, at, builder.cast(exact, type))
        if bounded.further or (isinstance(exact, ir.Literal) and exact.type is type):
            self._emit(ir.If, builder.op("le", extent, at), fail)  # the position is not negative
        else:
            fits = builder.scalar(exact).bits <= type.bits
            self._emit(ir.If, is_outside(at if fits else exact, extent), fail)
        return at

    def _valid(self, valid: ir.Valid) -> ir.Var:
        type = builder.scalar(valid)
        name = "fitting" if valid.holder else valid.requirement
        value = builder.temporary(name, type)
        self._emit(ir.Assign, value, valid.operand)
        if tests := list(_objections(valid, value)):
            report = self._report(valid.check(self._span)._replace(survivable=True), value)
            one = ir.Assign(value, builder.number(1, type), span=self._span)
            self._emit(ir.If, builder.any_of(tests), (report, one))
        return value

    def _kept(self, value: ir.Expr, name: str) -> ir.Expr:
        if isinstance(value, ir.Var | ir.Literal | ir.Constant):
            return value
        var = builder.temporary(name, value.type)
        self._emit(ir.Assign, var, value)
        return var

    def _report(self, check: Check, *found: ir.Expr) -> ir.Invoke:
        checks = self._program.checks
        number = checks.setdefault(check, len(checks) + 1)
        return self._reporter.call(self._program.report, number, found, self._span)


def _objections(valid: ir.Valid, value: ir.Var) -> Iterable[ir.Expr]:
    type = builder.scalar(value)
    if valid.requirement in ("divisor", "step"):
        yield builder.op("eq", value, 0)
        return
    lowest, highest = valid.holder.bounds if valid.holder else (0, type.bounds[1])
    if type.holds(lowest - 1):
        yield builder.op("lt", value, lowest)
    if type.holds(highest + 1):
        yield builder.op("gt", value, highest)
