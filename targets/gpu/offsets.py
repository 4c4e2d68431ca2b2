"""Regroups the sum in an array's offset, so that neighbouring elements share most of theirs.

`a[(i - 1) * cols + j]` becomes `a[i * cols + j - cols]`, and `a[row + (j + 1)]` loses its brackets.
The vendors' compilers do neither. No new partial sum can overflow: it differs from the whole offset
by at most `MAX_NARROW_SPAN`, which also bounds that offset.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from polykern.transpiler.analysis.integers import Integers
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.specialisation import MAX_NARROW_SPAN


def regroup_offsets(kernel: ir.Kernel) -> ir.Kernel:
    function = kernel.function
    integers = functools.cache(lambda: Integers(kernel, is_final=True))  # few kernels need it
    pairs = zip(function.parameters, kernel.bindings, strict=True)
    lengths = {var for var, binding in pairs if binding.part == "shape"}

    def regrouped(offset: ir.Expr) -> ir.Expr:
        def op(name: str, left: ir.Expr, right: ir.Expr) -> ir.Op:
            return ir.Op(name, (left, right), kernel.index_type)

        if not isinstance(offset, ir.Op) or offset.type is not kernel.index_type:
            return offset
        match offset:
            case ir.Op("add", (ir.Op("mul", (ir.Op() as row, ir.Var() as length)), column)) if (
                length in lengths
                and _is_next(row)
                and integers().is_between(row, 0, 0)
                and integers().is_between(offset, 1, 0)
            ):
                return op(row.name, op("add", op("mul", row.operands[0], length), column), length)
            case ir.Op("add", (start, ir.Op("add" | "sub", (place, step)) as column)):
                if integers().is_between(column, 1, -MAX_NARROW_SPAN, MAX_NARROW_SPAN):
                    return op(column.name, op("add", start, place), step)
        return offset

    def expression(node: ir.Expr) -> ir.Expr:
        """From the top down, since the analysis knows only the kernel's own nodes."""
        if isinstance(node, ir.Element):
            node = replace(node, indices=tuple(map(regrouped, node.indices)))
        return traversal.map_operands(node, expression)

    def block(statements: ir.Block) -> ir.Block:
        return tuple(
            traversal.map_blocks(traversal.map_operands(statement, expression), block)
            for statement in statements
        )

    return replace(kernel, function=replace(function, body=block(function.body)))


def _is_next(row: ir.Op) -> bool:
    """Whether it is something plus or minus one."""
    return row.name in ("add", "sub") and row.operands[1] == ir.Literal(1, row.type)
