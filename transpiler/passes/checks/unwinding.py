"""Makes a work-item stop once it has reported a fault.

It returns, and a helper gives its caller one more result, `failed`, so that the caller returns too.

Where work-items wait for one another, one that left alone would hang the others. So it skips to the
next statement that waits. There all who would wait learn of the fault, and skip on together: a
group leaves the function, and a subgroup goes on to where its group next waits. No work-item passes
a barrier to read what a failed one should have written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from itertools import groupby

from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar
from polykern.transpiler.passes.checks.reports import Report, is_report
from polykern.transpiler.passes.checks.signals import Signal, signal_of
from polykern.transpiler.passes.jumps import remove_jumps


def unwind(kernel: ir.Kernel, declared: bool = False) -> ir.Kernel:
    """In a kernel whose variables are `declared` already, so are the new ones. It cannot wait."""
    if not kernel.checks:
        return kernel
    root, failing = kernel.function, dict[ir.Function, ir.Function]()
    for function in traversal.functions(root):
        if any(isinstance(f, Report) or f in failing for f in traversal.callees(function)):
            parts = function, function is root, failing, declared
            if function.effects & Effect.WAITS:
                failing[function] = _Together(*parts).agreeing(signal_of(root))
            else:
                failing[function] = _Alone(*parts).unwound()
    return replace(kernel, function=failing.get(root, root))


class _Alone:
    """For a function that waits for nobody."""

    def __init__(
        self,
        function: ir.Function,
        is_kernel: bool,
        failing: dict[ir.Function, ir.Function],
        declared: bool,
    ) -> None:
        self._function = function
        self._is_kernel = is_kernel
        self._failing = failing
        self._declared = declared
        self._results = tuple(builder.temporary(var.name, var.type) for var in function.results)

    def unwound(self) -> ir.Function:
        def succeed(statement: ir.Stmt) -> ir.Block:
            if isinstance(statement, ir.Return):
                return (replace(statement, values=(*statement.values, builder.FALSE)),)
            return (statement,)

        function, body = self._function, self._function.body
        if not self._is_kernel:
            if not (function.results or traversal.always_jumps(body, ir.Return)):
                body = (*body, ir.Return(span=function.span))
            body = map_statements(body, succeed)
        return self._with_body(self._leaving_at_faults(body))

    def _with_body(self, body: ir.Block) -> ir.Function:
        """No vendor's primitive could give `failed`, so a helper loses its meaning."""
        failed = () if self._is_kernel else (builder.temporary("failed", Scalar.BOOL),)
        results = (*self._function.results, *failed)
        return replace(self._function, results=results, body=body, meaning=None)

    def _leaving_at_faults(self, block: ir.Block) -> ir.Block:
        lowered: list[ir.Stmt] = []
        for statement in block:
            if is_report(statement):
                return (*lowered, statement, *self._leave(statement.span))
            if isinstance(statement, ir.Invoke) and statement.function in self._failing:
                failed = builder.temporary("failed", Scalar.BOOL)
                lowered += self._call(statement, failed)
                lowered.append(ir.If(failed, self._leave(statement.span), span=statement.span))
            else:
                lowered.append(traversal.map_blocks(statement, self._leaving_at_faults))
        return tuple(lowered)

    def _leave(self, span: Span) -> ir.Block:
        """Nothing reads the other results, but they need values."""
        if self._is_kernel:
            return (ir.Return(span=span),)
        values: list[ir.Expr] = []
        before: list[ir.Stmt] = []
        for var in self._results:
            if isinstance(var.type, Pointer | Buffer):
                values.append(unset := builder.twin(var))
                before += [ir.Declare(unset, zeroed=True, span=span)] * self._declared
            else:
                values.append(builder.zero(var.type))
        return (*before, ir.Return((*values, builder.TRUE), span=span))

    def _call(self, call: ir.Invoke, failed: ir.Var) -> Iterator[ir.Stmt]:
        callee = self._failing[call.function]
        given = call.results or tuple(map(builder.twin, call.function.results))
        if self._declared:
            new = (*given, failed) if call.declares or not call.results else (failed,)
            yield from (ir.Declare(var, span=call.span) for var in new)
        yield replace(call, function=callee, results=(*given, failed), declares=None)


class _Known(IntEnum):
    """How far the work-items at some point agree on `failed`."""

    NONE_FAILED = 0
    BY_SUBGROUP = 1
    BY_EACH = 2


class _Together(_Alone):
    """For a function that waits. Its jumps go first, as a failed work-item could take none."""

    def agreeing(self, signal: Signal) -> ir.Function:
        function, span = self._function, self._function.span
        self._signal = signal
        self._failed = builder.temporary("failed", Scalar.BOOL)
        self._stop = builder.temporary("stop", signal.type)
        self._known = _Known.NONE_FAILED
        # An assignment that may be skipped ends no variable's life, so none may share a slot.
        assigned = set(traversal.writes(function.body)).difference(function.parameters)
        body = rename(function.body, {var: builder.twin(var) for var in assigned})
        body = remove_jumps(body, self._results)
        arrays = [s for s in body if isinstance(s, ir.Allocate)]
        body = self._block(body[len(arrays) :])
        start = ir.Assign(self._failed, builder.FALSE, span=span)
        agrees = self._stop in traversal.mentions(body)
        if self._is_kernel:
            return self._with_body(
                (*arrays, *signal.start(self._stop, span) * agrees, start, *body)
            )
        end = ir.Return((*self._results, self._failed), span=span)
        parameters = (*function.parameters, *[self._stop] * agrees)
        return replace(self._with_body((*arrays, start, *body, end)), parameters=parameters)

    def _leave(self, span: Span) -> ir.Block:
        """This `return` leaves only the statements between two that wait."""
        return ir.Assign(self._failed, builder.TRUE, span=span), ir.Return(span=span)

    def _block(self, block: ir.Block) -> ir.Block:
        lowered: list[ir.Stmt] = []
        for waits, run in groupby(block, lambda statement: bool(statement.effects & Effect.WAITS)):
            if waits:
                lowered += (each for statement in run for each in self._waiting(statement))
                continue
            known, statements = self._known, self._leaving_at_faults(tuple(run))
            if traversal.contains(statements, ir.Return):
                statements, self._known = remove_jumps(statements), _Known.BY_EACH
            lowered += self._unless_failed(statements, known)
        return tuple(lowered)

    def _unless_failed(self, block: ir.Block, known: _Known) -> ir.Block:
        if known is _Known.NONE_FAILED:
            return block
        return (ir.If(builder.negation(self._failed), block, span=block[0].span),)

    def _waiting(self, statement: ir.Stmt) -> ir.Block:
        agreement = self._agree(statement)
        if agreement and isinstance(statement, ir.Barrier) and statement.scope == "group":
            return (*agreement[:-1], statement)
        before, self._known = self._known, _Known.NONE_FAILED
        match statement:
            case ir.If(_, then, otherwise):
                then, after_then = self._block(then), self._known
                self._known = _Known.NONE_FAILED
                statement = replace(statement, then=then, otherwise=self._block(otherwise))
                self._known = max(self._known, after_then)
            case ir.While() | ir.For():
                statement = replace(statement, body=self._round(statement))
            case ir.Invoke(function) if function in self._failing:
                [call] = self._call(statement, self._failed)
                assert isinstance(call, ir.Invoke)
                arguments = (*call.arguments, self._stop)[: len(call.function.parameters)]
                statement, self._known = replace(call, arguments=arguments), _Known.BY_EACH
        self._known = max(self._known, before)
        return (*agreement, *self._unless_failed((statement,), before))

    def _round(self, loop: ir.While | ir.For) -> ir.Block:
        """A failed work-item cannot tell whether the loop goes on, so each round ends agreed."""
        body, span = loop.body, loop.span
        exit = body[-1:] if traversal.breaks_out(body[-1:]) else ()
        body = self._block(body[: len(body) - len(exit)])
        body += self._agree(loop)
        if self._known:
            body += (ir.If(self._failed, (ir.Break(span=span),), span=span),)
        return (*body, *exit)

    def _agree(self, statement: ir.Stmt) -> ir.Block:
        """Tells of a fault to all who wait for one another in a statement."""
        span, failed = statement.span, self._failed
        if Effect.WAITS_FOR_GROUP in statement.effects and self._known:
            self._known = _Known.NONE_FAILED
            return self._signal.agreement(self._stop, failed, super()._leave(span), span)
        if self._known is _Known.BY_EACH:
            self._known, votes = _Known.BY_SUBGROUP, builder.temporary("failures", Scalar.UINT64)
            return (
                ir.Exchange("ballot", (failed,), votes, span=span),
                ir.Assign(failed, builder.op("ne", votes, 0), span=span),
            )
        return ()
