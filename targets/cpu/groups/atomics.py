"""One thread runs a whole group, so an atomic on shared memory is a plain update."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Scalar


def relax_shared_atomics(block: ir.Block) -> ir.Block:
    return map_statements(block, _relax_shared)


def _relax_shared(statement: ir.Stmt) -> Iterable[ir.Stmt]:
    if isinstance(statement, ir.Atomic) and not accesses.is_global(statement.element.array):
        return relax(statement)
    return (statement,)


def relax(atomic: ir.Atomic) -> Iterator[ir.Stmt]:
    place, span = atomic.place, atomic.span
    if atomic.kind == "load":
        if atomic.result:
            yield ir.Assign(
                atomic.result, place, atomic.declares, span=span, comment=atomic.comment
            )
        return
    old = place
    if atomic.result:
        old = builder.temporary("old", atomic.type)
        yield builder.define(old, place, span)
    new = updated(atomic, old)
    yield ir.Store(atomic.element, new, atomic.members, span=span, comment=atomic.comment)
    if atomic.result:
        yield ir.Assign(atomic.result, old, atomic.declares, span=span)


def updated(atomic: ir.Atomic, old: ir.Expr) -> ir.Expr:
    type, value = atomic.type, atomic.operands[-1]
    match atomic.kind:
        case "exchange" | "store":
            return value
        case "cas":
            compared = (old, atomic.operands[0])
            unsigned = Scalar(f"uint{type.bits}")
            bits = [ir.Op("bitcast", (e,), unsigned) if type.is_float else e for e in compared]
            return ir.Select(builder.op("eq", *bits), value, old, type)
        case "min" | "max" if type.is_float:
            better = builder.op("lt" if atomic.kind == "min" else "gt", value, old)
            return ir.Select(builder.any_of([better, builder.op("isnan", value)]), value, old, type)
        case "min" | "max":
            return builder.op(atomic.kind, old, value)
    return builder.updated(atomic, old)
