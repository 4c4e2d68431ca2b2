"""Writes an exchange or a call where its result is used: `v += shuffle(v, 1);`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

from polykern.targets.c.vendor_collectives import Primitive
from polykern.transpiler.analysis.accesses import certain_operands, loads
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import substitute
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.temporaries import move_to_users

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer

# Every vendor shuffles these by a plain call, in their own type, which can be an operand as it is.
# Any other result needs an assignment's conversion.
_UNCONVERTED = (Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32)


def inline_exchanges(writer: Writer, block: ir.Block) -> ir.Block:
    """An exchange has effects, so it becomes an expression only as it is written out."""
    branches = (inner for s in block if isinstance(s, ir.If) for inner in s.then[:1])
    if not any(isinstance(each, ir.Exchange | ir.Invoke) for each in (*block, *branches)):
        return block
    reads = Counter(var for s in traversal.statements(block) for var in variables_read(s))
    # By identity. A user gets one exchange at most, since C does not order a call's arguments.
    untouched = set(map(id, block))

    def value_for(maker: ir.Stmt, user: ir.Stmt) -> ir.Expr | None:
        match maker:
            case ir.Exchange(result=ir.Var(generated=True) as var, declares="const", comment=None):
                if id(user) in untouched and reads[var] == 1 and _may_take(user, var):
                    return writer.printer.verbatim(writer.exchange(maker), var.type)
            case ir.Invoke(
                results=(ir.Var(generated=True) as var,), declares="const", comment=None
            ):
                if reads[var] == 1 and (_is_item(user, var) or _only_stores(user, var)):
                    return writer.printer.verbatim(writer.call(maker), var.type)
                if (
                    reads[var] == 1
                    and id(user) in untouched
                    and _computes_with(writer, user, maker)
                ):
                    return writer.printer.verbatim(writer.call(maker), var.type)
        return None

    return _short_circuited(writer, move_to_users(block, value_for), reads)


def _short_circuited(writer: Writer, block: ir.Block, reads: Counter[ir.Var]) -> ir.Block:
    """`if (a && f() > 0)`, which the front end has written as a flag and a branch that sets it."""
    done: list[ir.Stmt] = []
    for statement in block:
        match done[-2:], statement:
            case [
                ir.Assign(ir.Var(generated=True) as flag, first, "variable", comment=None),
                ir.If(test, [ir.Invoke() as call, ir.Assign() as second], (), comment=None),
            ], ir.If(condition) if (
                condition is flag is second.var
                and test in (flag, builder.negation(flag))
                and reads[flag] == 2
                and _computes_with(writer, second, call)
                and reads[call.results[0]] == 1
                and call.comment is second.comment is None
            ):
                (result,) = call.results
                code = writer.printer.verbatim(writer.call(call), result.type)
                name = "logical_and" if test is flag else "logical_or"
                both = (first, substitute(second.value, {result: code}))
                done[-2:] = [replace(statement, condition=ir.Op(name, both, Scalar.BOOL))]
            case _:
                done.append(statement)
    return tuple(done)


def _computes_with(writer: Writer, user: ir.Stmt, call: ir.Invoke) -> bool:
    """Whether it is sure to evaluate the call's result once, and reads no memory meanwhile."""
    match call:
        case ir.Invoke(
            function, _, (ir.Var(generated=True) as result,), declares="const"
        ) if result.type in _UNCONVERTED and not isinstance(function, Primitive):
            pass
        case _:
            return False

    def reaches(value: ir.Expr) -> bool:
        if isinstance(value, ir.Op) and writer.printer.is_infix(value):
            return any(map(reaches, certain_operands(value)))
        return value is result

    match user:
        case ir.Store(element, value):
            others = list(traversal.operands(element))
        case ir.Assign(value=value) | ir.Return([value]) | ir.If(value):
            others = []
        case _:
            return False
    return reaches(value) and not any(map(loads, (value, *others)))


def _may_take(user: ir.Stmt, result: ir.Var) -> bool:
    """Only where every lane is sure to evaluate it, once."""
    match user:
        case ir.Assign(value=value) | ir.Store(value=value) | ir.Return([value]):
            pass
        case _:
            return False
    match value:
        case ir.Replaced():
            return _is_item(user, result)
        case ir.Op("add" | "sub" | "mul", operands) | ir.Call(arguments=operands):
            return result in operands and result.type in _UNCONVERTED
    return value is result


def _only_stores(user: ir.Stmt, result: ir.Var) -> bool:
    """Whether it only stores the result, at a place that the call cannot change."""
    match user:
        case ir.Store(element, value) if value is result:
            return not any(map(loads, traversal.operands(element)))
    return False


def _is_item(user: ir.Stmt, result: ir.Var) -> bool:
    """Whether it only puts the result into a tuple."""
    match user:
        case ir.Assign(var, ir.Replaced(owner, indices, value)) if owner is var and value is result:
            return all(isinstance(index, ir.Literal) for index in indices)
    return False
