"""Tests a counted loop's indices once, before the loop.

An index that is the counter plus a fixed offset is in bounds in every round if it is in the first
and the last. Where all such indices are, a copy of the loop runs without their tests, and can be
unrolled and vectorised. Otherwise the loop runs as it was, and finds the fault or counts from the
end.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from polykern.transpiler.analysis.flow import Flow, variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.checks.lowering import is_outside

MAX_STATEMENTS = 40  # in a loop that is copied

_FIXED = (ir.Var, ir.Literal, ir.Constant, ir.Id, ir.Op, ir.Cast, ir.Select)


def with_untested_loops(function: ir.Function) -> ir.Block:
    carried = functools.cache(lambda: Flow(function).read_unassigned())

    def own_variables(loop: ir.For) -> set[ir.Var]:
        """Those that matter only during one run of the loop."""
        rest = map_statements(function.body, lambda s: () if s == loop else (s,))
        outside = {*function.parameters, *traversal.mentions(rest), *carried()}
        return set(traversal.writes((loop,))) - outside

    def change(statement: ir.Stmt) -> ir.Block:
        if not (isinstance(statement, ir.For) and _is_worth_copying(statement)):
            return (statement,)
        loop, span = statement, statement.span
        before: ir.Block = ()
        if not _is_plain(loop.start):
            start = builder.temporary(f"{loop.counter.name}_start", loop.start.type)
            loop, before = replace(loop, start=start), (ir.Assign(start, loop.start, span=span),)
        rounds = _Rounds(loop)
        quick = replace(loop, body=traversal.rewrite_block(loop.body, rounds.untested))
        if not rounds.conditions:
            return (statement,)
        careful = rename((loop,), {var: builder.twin(var) for var in own_variables(statement)})
        return (*before, ir.If(builder.all_of(rounds.conditions), (quick,), careful, span=span))

    return map_statements(function.body, change)


def _is_worth_copying(loop: ir.For) -> bool:
    return (
        loop.direction != 0
        and integer_value(loop.step) is not None  # a stride by the grid has its own rewrites
        and not loop.effects & (Effect.WAITS | Effect.VENDOR_CODE)
        and not traversal.contains(loop.body, ir.For, ir.While)
        and len(list(traversal.statements(loop.body))) <= MAX_STATEMENTS
        and _is_plain(loop.stop)
    )


def _is_plain(expression: ir.Expr) -> bool:
    """Whether it reads no memory, and cannot fail."""
    return all(isinstance(part, _FIXED) for part in traversal.expressions(expression))


def _unwidened(expression: ir.Expr) -> ir.Expr:
    match expression:
        case ir.Cast(operand, Scalar.INT64) if operand.type is Scalar.INT32:
            return operand
    return expression


class _Rounds:
    def __init__(self, loop: ir.For) -> None:
        self.conditions: dict[ir.Expr, None] = {}
        self._loop = loop
        self._changing = set(traversal.writes((loop,)))

    def untested(self, bounded: ir.Expr) -> ir.Expr:
        """The position, if `conditions` can be made to show that the index is one."""
        if not isinstance(bounded, ir.Bounded) or bounded.sign < 0 or bounded.further:
            return bounded
        if not (self._is_fixed(bounded.extent) and (needed := self._needs(bounded))):
            return bounded
        self.conditions.update(dict.fromkeys(needed))
        return builder.cast(bounded.index, builder.scalar(bounded))

    def _is_fixed(self, expression: ir.Expr) -> bool:
        return _is_plain(expression) and self._changing.isdisjoint(variables_read(expression))

    def _is_counter(self, expression: ir.Expr) -> bool:
        return _unwidened(expression) is self._loop.counter

    def _needs(self, bounded: ir.Bounded) -> list[ir.Expr]:
        index, extent = bounded.index, bounded.extent
        if self._is_fixed(index):
            return [builder.negation(is_outside(index, extent))]
        if self._is_counter(index):
            return self._range_within(extent)
        match index:
            case ir.Op("add" | "sub" as name, (first, second), type) if type.is_signed:
                if name == "add" and self._is_counter(second):
                    first, second = second, first
                fits = type.bits >= builder.scalar(extent).bits
                if fits and self._is_counter(first) and self._is_fixed(second):
                    return self._shifted_within(name, second, extent)
        return []

    def _range_within(self, extent: ir.Expr) -> list[ir.Expr]:
        loop = self._loop
        type = max(builder.scalar(loop.counter), builder.scalar(extent), key=lambda t: t.bits)
        start, stop, extent = (builder.cast(each, type) for each in (loop.start, loop.stop, extent))
        if loop.direction < 0:
            return [builder.op("ge", stop, -1), builder.op("lt", start, extent)]
        is_natural = isinstance(start, ir.Literal) and start.value >= 0
        return [*[builder.op("ge", start, 0)] * (not is_natural), builder.op("le", stop, extent)]

    def _shifted_within(self, name: str, offset: ir.Expr, extent: ir.Expr) -> list[ir.Expr]:
        """Unsigned numbers wrap, and ends that are still in order have not wrapped apart."""
        loop = self._loop
        type = Scalar.UINT64 if builder.scalar(offset).bits == 64 else Scalar.UINT32
        start, stop, offset = (builder.cast(each, type) for each in (loop.start, loop.stop, offset))
        last = builder.op("sub" if loop.direction > 0 else "add", stop, 1)
        low, high = (builder.op(name, end, offset) for end in (start, last)[:: loop.direction])
        return [builder.op("le", low, high), builder.negation(is_outside(high, extent))]
