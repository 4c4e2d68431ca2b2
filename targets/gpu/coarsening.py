"""Gives each thread several work-items of a short plain kernel, for a large range.

With one each, too few loads are in flight to use the memory's bandwidth, and the GPU cannot start
groups as fast as they end. The kernel's body becomes a helper, which the compiler inlines several
times with no test between, and so can start the later work-items' loads early.
"""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.emitted import grid_axes
from polykern.targets.gpu.launches import COARSE_ITEMS, USUAL_GROUP
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar

MAX_EXPRESSIONS = 400  # a longer kernel has enough work for a thread


def is_short(kernel: ir.Kernel) -> bool:
    """Vendor code may read the thread's own ids, so a kernel that has any is left alone."""
    functions = traversal.functions(kernel.function)
    if kernel.cooperative or any(function.is_native for function in functions):
        return False
    body = tuple(statement for function in functions for statement in function.body)
    if traversal.contains(body, ir.For, ir.While, ir.Print):
        return False
    return sum(1 for _ in traversal.all_expressions(body)) <= MAX_EXPRESSIONS


def coarsen(kernel: ir.Kernel, sizes: tuple[ir.Var, ...]) -> tuple[ir.Kernel, tuple[ir.Var, ...]]:
    """Takes and gives what `guard` gives. Groups lie along x, so only that needs a test."""
    function, type, span = kernel.function, kernel.index_type, kernel.function.span
    along_x = ir.Id("global_id", len(grid_axes(kernel.rank)) - 1, type)
    item = _one_item(function, along_x)
    twins = {var: builder.twin(var) for var in function.parameters}
    length = twins[sizes[-1]]
    first, k, rest = (builder.temporary(name, type) for name in ("first", "k", "rest"))
    zero, step, width = (
        builder.number(n, type) for n in (0, USUAL_GROUP, USUAL_GROUP * COARSE_ITEMS)
    )

    def run(position: ir.Expr) -> ir.Block:
        arguments = position, *(twins[var] for var in item.parameters[1:])
        return (ir.Invoke(item, arguments, span=span),)

    group, thread = (replace(along_x, kind=kind) for kind in ("group_id", "local_id"))
    start = builder.op("add", builder.op("mul", group, width), thread)
    last = builder.op("add", first, USUAL_GROUP * (COARSE_ITEMS - 1))
    every = ir.For(k, zero, width, step, 1, run(builder.op("add", first, k)), span=span)
    some = ir.For(rest, first, length, step, 1, run(rest), span=span)
    choice = ir.If(ir.Op("lt", (last, length), Scalar.BOOL), (every,), (some,), span=span)
    body = builder.define(first, start, span), choice
    entry = replace(function, parameters=tuple(twins.values()), body=body)
    return replace(kernel, function=entry), tuple(twins[size] for size in sizes)


def _one_item(function: ir.Function, along_x: ir.Id) -> ir.Function:
    """The kernel without its guard, which is its first branch. It first takes its id along x."""
    guard = next(statement for statement in function.body if isinstance(statement, ir.If))
    position = builder.temporary("position", along_x.type)
    body = [statement for statement in function.body if statement is not guard]
    for statement in body:
        match statement:
            case ir.Assign(var, value, "const") if value == along_x:
                position = var
                body.remove(statement)
                break
    block = traversal.rewrite_block(tuple(body), lambda e: position if e == along_x else e)
    used = traversal.mentions(block)
    parameters = position, *(var for var in function.parameters if var in used)
    return ir.Function(f"{function.name}_item", parameters, (), block, function.span, pure=False)
