"""What a loop's lanes add up: each keeps a partial total, and those are combined at its end."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from typing import NamedTuple

from polykern.targets.cpu.contraction import Contracted
from polykern.targets.cpu.groups.atomics import updated
from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import may_overlap
from polykern.targets.cpu.vectorise.memory.rows import carried
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_statements, substitute
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space

_ASSOCIATIVE = ("add", "sub", "min", "max", "bit_and", "bit_or", "bit_xor")
_EXTREMES = ("minimum", "maximum")  # the prelude's, for floats


class Total(NamedTuple):
    combine: Callable[[ir.Expr, ir.Expr], ir.Expr]
    is_idempotent: bool  # so every lane can start from the value so far, and not from zero


def zero(type: Scalar) -> ir.Literal:
    """What changes no sum."""
    return ir.Literal(-0.0 if type.is_float else 0, type)


def find_totals(loop: ir.For, fast_math: bool) -> dict[ir.Var, Total]:
    """Those of the carried variables whose updates may be made in any order."""
    outer, totals = carried(loop), {}
    for statement in traversal.statements(loop.body):
        if not (isinstance(statement, ir.Assign) and (var := statement.var) in outer):
            continue
        value, type = statement.value, var.type
        if not isinstance(type, Scalar) or type.is_half or (type.is_float and not fast_math):
            continue
        operands = list(traversal.operands(value))
        if variables_read(value).count(var) != 1 or not any(each is var for each in operands):
            continue
        match value:
            case ir.Op(name) if name in _ASSOCIATIVE and (name != "sub" or operands[0] is var):
                combine = functools.partial(builder.op, "add" if name == "sub" else name)
                totals[var] = Total(combine, name not in ("add", "sub", "bit_xor"))
            case Contracted(_, (_, _, term)) if term is var:
                totals[var] = Total(functools.partial(builder.op, "add"), is_idempotent=False)
            case ir.Call(ir.Function(name, prelude=True) as function) if name in _EXTREMES:
                totals[var] = Total(functools.partial(_call, function), is_idempotent=True)
    return totals


def _call(function: ir.Function, *arguments: ir.Expr) -> ir.Expr:
    return ir.Call(function, arguments)


def in_cells(loop: ir.For, variables: list[ir.Var]) -> tuple[ir.Block, ir.For, ir.Block]:
    """Keeps each variable in memory meanwhile, where the lanes update it in their order. Gives
    what comes before the loop, the loop, and what follows."""
    span, first = loop.span, (builder.number(0, Scalar.INT32),)
    before: list[ir.Stmt] = []
    cells: dict[ir.Var, ir.Element] = {}
    for var in variables:
        assert not isinstance(var.type, Pointer | Buffer)
        cell = builder.temporary(f"{var.name}_cell", Buffer(var.type, Space.SHARED, (1,)))
        cells[var] = ir.Element(cell, first)
        before.append(ir.Allocate(cell, (builder.number(1, Scalar.INT32),), span=span))
        before.append(ir.Store(cells[var], var, span=span))

    def change(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Assign) and statement.var in cells:
            value = substitute(statement.value, cells)
            return (ir.Store(cells[statement.var], value, span=statement.span),)
        return (statement,)

    after = tuple(ir.Assign(var, cell, span=span) for var, cell in cells.items())
    return tuple(before), replace(loop, body=map_statements(loop.body, change)), after


class Gathered(NamedTuple):
    before: ir.Block
    loop: ir.For
    after: ir.Block
    totals: dict[ir.Var, Total]


def gather_atomics(loop: ir.For, apart: Container[ir.Expr]) -> Gathered:
    """An atomic with no result, on an element that the loop has no other use for and that is the
    same for all lanes, becomes a total and one atomic after the loop."""
    if Effect.ATOMIC not in loop.effects or loop.effects & (Effect.FENCE | Effect.VENDOR_CODE):
        return Gathered((), loop, (), {})
    outside = Outside(loop)
    atomics = [s for s in traversal.statements(loop.body) if isinstance(s, ir.Atomic)]
    candidates = [
        s
        for s in atomics
        if _has_total(s) and all(map(outside.value, traversal.operands(s.element)))
    ]
    uses = Counter(e for e in traversal.all_expressions(loop.body) if isinstance(e, ir.Var))
    uses.subtract(s.element.array for s in candidates if isinstance(s.element.array, ir.Var))
    others = [v for v, count in uses.items() if count and isinstance(v.type, Pointer | Buffer)]
    chosen = {
        id(atomic)
        for atomic in candidates
        if not any(may_overlap(atomic.element.array, other, apart) for other in others)
    }
    # They keep their order after the loop, which will not do where a lane takes turns at two kinds.
    inner = tuple(s for s in traversal.statements(loop.body) if isinstance(s, ir.For | ir.While))
    if len({_kind(s) for s in traversal.statements(inner) if isinstance(s, ir.Atomic)}) > 1:
        chosen.clear()
    before: list[ir.Stmt] = []
    after: list[ir.Stmt] = []
    totals: dict[ir.Var, Total] = {}

    def change(atomic: ir.Stmt) -> Iterator[ir.Stmt]:
        if not (isinstance(atomic, ir.Atomic) and id(atomic) in chosen):
            yield atomic
            return
        span = atomic.span
        element = traversal.map_operands(atomic.element, lambda part: outside.value(part) or part)
        is_narrow = not inner and _is_small_count(atomic, loop)
        identity = zero(Scalar.INT32) if is_narrow else _identity(atomic)
        total = builder.temporary("subtotal", identity.type)
        last = replace(atomic, kind=_kind(atomic), element=element, comment=None)
        operand = builder.temporary("operand", total.type)
        before.append(ir.Assign(total, identity, "variable", span=span))
        totals[total] = Total(functools.partial(_applied, last), is_idempotent=True)
        value = builder.cast(atomic.operands[0], builder.scalar(total))
        yield ir.Assign(operand, value, "const", span=span, comment=atomic.comment)
        yield ir.Assign(total, _applied(atomic, total, operand), span=span)
        # The element may not exist unless a lane got here. A float's total may not show that.
        is_reached = builder.op("ne", total, identity)
        if atomic.type.is_float:
            flag = builder.temporary("reached", Scalar.INT32)
            before.append(ir.Assign(flag, builder.zero(Scalar.INT32), "variable", span=span))
            totals[flag] = Total(functools.partial(builder.op, "bit_or"), is_idempotent=True)
            yield ir.Assign(flag, builder.number(1, Scalar.INT32), span=span)
            is_reached = builder.op("ne", flag, 0)
        once = replace(last, operands=(builder.cast(total, atomic.type),))
        after.append(ir.If(is_reached, (once,), span=span))

    body = map_statements(loop.body, change)
    return Gathered(tuple(before), replace(loop, body=body), tuple(after), totals)


def _applied(atomic: ir.Atomic, total: ir.Expr, operand: ir.Expr) -> ir.Expr:
    if total.type is atomic.type:
        return updated(replace(atomic, operands=(operand,)), total)
    return builder.op(atomic.kind, total, operand)


def _has_total(atomic: ir.Atomic) -> bool:
    is_exact = atomic.is_ordinary or (
        atomic.type.is_integer and atomic.operands[0].type is atomic.type
    )
    return not atomic.result and atomic.kind in (*ir.UPDATE_OPERATIONS, "min", "max") and is_exact


def _is_small_count(atomic: ir.Atomic, loop: ir.For) -> bool:
    """Whether its total has 64 bits, but fits 32 if each lane comes to it at most once."""
    is_long_sum = _kind(atomic) == "add" and atomic.type.is_integer and atomic.type.bits == 64
    return (
        is_long_sum and integer_value(atomic.operands[0]) == 1 and loop.counter.type is Scalar.INT32
    )


def _kind(atomic: ir.Atomic) -> ir.AtomicKind:
    return "add" if atomic.kind == "sub" else atomic.kind


def _identity(atomic: ir.Atomic) -> ir.Literal:
    type = atomic.type
    lowest, highest = (-float("inf"), float("inf")) if type.is_float else type.bounds
    values = {"min": highest, "max": lowest, "and": -1 if type.is_signed else highest}
    return ir.Literal(values[atomic.kind], type) if atomic.kind in values else zero(type)
