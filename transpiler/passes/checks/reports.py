"""How a kernel tells its launch of a fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from polykern.transpiler.checks import Word
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Pointer, Scalar, Space

WORD, _WIDE = Scalar.UINT32, Scalar.UINT64


class Report(ir.Function):
    """Tells of a fault. The work-item must not go on from a call of it."""


class Reporter(NamedTuple):
    """What a function needs to tell of a fault."""

    fault: ir.Var
    stamp: ir.Var
    item: tuple[ir.Expr, ...]

    @staticmethod
    def parameters(kernel: ir.Kernel) -> tuple[ir.Var, ...]:
        fault = builder.temporary("fault", Pointer(WORD, Space.GLOBAL))
        item = (builder.temporary(f"item{k}", kernel.index_type) for k in range(kernel.rank))
        return fault, builder.temporary("stamp", WORD), *item

    @staticmethod
    def of(parameters: Sequence[ir.Var]) -> Reporter:
        fault, stamp, *item = parameters
        return Reporter(fault, stamp, tuple(item))

    @property
    def arguments(self) -> tuple[ir.Expr, ...]:
        return self.fault, self.stamp, *self.item

    def word(self, position: int) -> ir.Element:
        return ir.Element(self.fault, (ir.Literal(int(position), Scalar.INT32),))

    def call(self, report: Report, check: int, found: Sequence[ir.Expr], span: Span) -> ir.Invoke:
        """`found` may have the value that is wrong, and then the extent that it is outside."""
        zeros = [ir.Literal(0, _WIDE)] * (2 - len(found))
        numbers = (*(builder.cast(each, _WIDE) for each in found), *zeros)
        return ir.Invoke(report, (ir.Literal(check, WORD), *numbers, *self.arguments), span=span)


def is_report(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Invoke) and isinstance(statement.function, Report)


def check_number(call: ir.Invoke) -> int:
    """Counts from 1 among the kernel's checks. It is 0 for a stop at another work-item's fault."""
    number = call.arguments[0]
    assert isinstance(number, ir.Literal)
    return int(number.value)


def report_function(kernel: ir.Kernel, spins: bool, has_atomics: bool) -> Report:
    """If some loop `spins`, it also leaves the launch's stamp for that loop to find."""
    span, shared = kernel.function.span, Reporter.parameters(kernel)
    reporter = Reporter.of(shared)
    check, earlier = ir.Var("check", WORD), ir.Var("earlier", WORD)
    value, extent = ir.Var("value", _WIDE), ir.Var("extent", _WIDE)
    details = []
    for k, number in enumerate([value, extent, *reporter.item]):
        high = ir.Op("shr", (builder.cast(number, _WIDE), ir.Literal(32, Scalar.INT32)), _WIDE)
        for at, half in enumerate[ir.Expr]((number, high), Word.VALUE + 2 * k):
            details.append(ir.Store(reporter.word(at), builder.cast(half, WORD), span=span))
    none, first = ir.Literal(0, WORD), reporter.word(Word.CHECK)
    claim: ir.Stmt = ir.Atomic("cas", first, (none, check), earlier, span=span)
    if not has_atomics:  # two faults at once may then mix their details
        claim = ir.Assign(earlier, first, span=span)
        details.append(ir.Store(first, check, span=span))
    body: ir.Block = (
        claim,
        ir.If(builder.op("eq", earlier, none), tuple(details), span=span),
    )
    if spins:
        stamping = ir.Atomic("exchange", reporter.word(Word.FAILED), (reporter.stamp,), span=span)
        body = (ir.If(builder.op("ne", check, none), (stamping, *body), span=span),)
    docstring = "Tells the launch of its first fault."
    parameters = (check, value, extent, *shared)
    return Report("report", parameters, (), body, span, docstring, pure=False, prelude=True)
