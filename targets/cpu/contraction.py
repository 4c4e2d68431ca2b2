"""Fuses each product with the sum that it is a term of.

A C compiler would do so only within a basic block. A work-item's result would then depend on which
copy of the code runs it: that for a whole pack, a masked one or an edge.
"""

from __future__ import annotations

from collections import Counter

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar


class Contracted(ir.Op, operands="operands"):
    """An `fma` that is a product and a sum on a processor without that instruction."""


def contract_block(block: ir.Block) -> ir.Block:
    """Also where the product has a temporary, as each of a small array's has. The block has
    declarations."""
    assignments = [s for s in traversal.statements(block) if isinstance(s, ir.Assign)]
    constants = {s.var for s in assignments if s.declares == "const"}
    changing = set(traversal.writes(block)) - constants
    reads = Counter(e for e in traversal.all_expressions(block) if isinstance(e, ir.Var))
    products: dict[ir.Expr, ir.Expr] = {
        s.var: s.value
        for s in assignments
        if s.var in constants and s.var.generated and reads[s.var] == 1
        if isinstance(s.value, ir.Op) and s.value.name == "mul" and not accesses.loads(s.value)
        if changing.isdisjoint(variables_read(s.value))
    }

    def written_out(term: ir.Expr) -> ir.Expr:
        return products.get(term, term) if isinstance(term, ir.Var) else term

    def change(value: ir.Expr) -> ir.Expr:
        fused = contract(traversal.map_operands(value, written_out))
        return fused if isinstance(fused, Contracted) else value

    return traversal.rewrite_block(block, change if products else contract)


def contract(value: ir.Expr) -> ir.Expr:
    match value:
        case ir.Op("add" | "sub" as name, (left, right), Scalar.FLOAT32 | Scalar.FLOAT64 as type):

            def signed(term: ir.Expr) -> ir.Expr:
                return term if name == "add" else builder.op("neg", term)

            match left, right:
                case _, ir.Op("mul", (first, second)):
                    return Contracted("fma", (signed(first), second, left), type)
                case ir.Op("mul", factors), _:
                    return Contracted("fma", (*factors, signed(right)), type)
    return value
