"""Which expressions are cheaper to compute again than to keep in a variable."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar


def is_cheap(node: ir.Expr) -> bool:
    """Of the node itself. Floats are left out: two copies might be contracted differently."""
    if isinstance(node.type, Scalar) and node.type.is_float:
        return False
    match node:
        case ir.Op("div" | "rem", (_, divisor)):
            return integer_value(divisor) is not None
        case ir.Op(name):
            return OPERATIONS[name].cost == "trivial"
    return not isinstance(node, ir.Element | ir.Call | ir.Lookup | ir.Item | ir.Replaced)
