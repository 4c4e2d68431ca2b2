"""Lays all of a group's work-items along x, so that subgroups are consecutive runs of them.

SYCL and OpenCL leave the subgroups of any other group to the device, and Intel's CPU runtime
starts a new one on every row.
"""

from __future__ import annotations

import math
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal


def flatten(kernel: ir.Kernel) -> ir.Kernel:
    """The only `local_id` left is that of the last axis, which counts through the whole group."""
    sizes = kernel.group_size
    assert sizes
    if math.prod(sizes) == sizes[-1]:
        return kernel

    def apply(name: str, value: ir.Expr, number: int, id: ir.Id) -> ir.Expr:
        if number == 1:
            return ir.Literal(0, id.type) if name == "rem" else value
        return ir.Op(name, (value, ir.Literal(number, id.type)), id.type)

    def local(id: ir.Id) -> ir.Expr:
        position: ir.Expr = replace(id, kind="local_id", axis=len(sizes) - 1)
        for size in reversed(sizes[id.axis + 1 :]):
            position = apply("div", position, size, id)
        wraps = math.prod(sizes[: id.axis]) > 1 or sizes[id.axis] == 1
        return apply("rem", position, sizes[id.axis], id) if wraps else position

    def change(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Id("local_id"):
                return local(node)
            case ir.Id("global_id", axis, type):
                first = apply("mul", replace(node, kind="group_id"), sizes[axis], node)
                return ir.Op("add", (first, local(node)), type) if sizes[axis] > 1 else first
            case ir.Id("global_size", axis):
                return apply("mul", replace(node, kind="num_groups"), sizes[axis], node)
        return _rejoined(node)

    body = traversal.rewrite_block(kernel.function.body, change)
    return replace(kernel, function=replace(kernel.function, body=body))


def _rejoined(node: ir.Expr) -> ir.Expr:
    """`n / 12 * 12 + n % 12`, which is what becomes of a linear id, as `n`."""
    match node:
        case ir.Op("add", [ir.Op("mul", [ir.Op("div", parts), factor]), ir.Op("rem", same)]) if (
            parts == same and isinstance(factor, ir.Literal) and factor == parts[1]
        ):
            return parts[0]
    return node
