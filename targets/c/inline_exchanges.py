"""Writes an exchange or a call where its result is used: `v += shuffle(v, 1);`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from polykern.transpiler.analysis.accesses import loads
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.temporaries import move_to_users

if TYPE_CHECKING:
    from polykern.targets.c.statements import Writer

# Every vendor shuffles these by a plain call, in their own type, which can be an operand as it is.
# Any other result needs an assignment's conversion.
_UNCONVERTED = (Scalar.INT32, Scalar.UINT32, Scalar.FLOAT32)


def inline_exchanges(writer: Writer, block: ir.Block) -> ir.Block:
    """An exchange has effects, so it becomes an expression only as it is written out."""
    if not any(isinstance(statement, ir.Exchange | ir.Invoke) for statement in block):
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
        return None

    return move_to_users(block, value_for)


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
