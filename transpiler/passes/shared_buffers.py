"""Allocates the shared arrays that a launch sizes, which until now were the kernel's parameters."""

from __future__ import annotations

from dataclasses import replace

from polykern.transpiler import limits
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space


def allocate_shared(kernel: ir.Kernel) -> ir.Kernel:
    """Each becomes a flat buffer, of a type that holds the longest that any launch may ask for.
    Its extent is a parameter, which takes the pointer's place."""
    if not kernel.shared_arrays:
        return kernel
    function = kernel.function
    parameters, bindings = list(function.parameters), list(kernel.bindings)
    buffers: dict[ir.Expr, ir.Var] = {}
    allocations = []
    for k, var in enumerate(function.parameters):
        if isinstance(var.type, Pointer) and var.type.space is Space.SHARED:
            element, reference = var.type.element, bindings[k].reference
            type = Buffer(element, Space.SHARED, (limits.SHARED_BYTES // element.itemsize,))
            buffers[var] = ir.Var(var.name, type)
            parameters[k] = ir.Var(str(reference), Scalar.INT32)
            bindings[k] = ir.Binding(reference, "value")
            allocations.append(ir.Allocate(buffers[var], (parameters[k],), span=function.span))

    def of_buffers(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Element(ir.Var() as array, indices) if array in buffers:
                return ir.Element(buffers[array], tuple(map(of_buffers, indices)))
            case ir.Var(type=Pointer() as type) if node in buffers:
                return ir.Address(ir.Element(buffers[node], (builder.zero(Scalar.INT32),)), type)
        return traversal.map_operands(node, of_buffers)

    body = map_statements(function.body, lambda s: (traversal.map_operands(s, of_buffers),))
    function = replace(function, parameters=tuple(parameters), body=(*allocations, *body))
    return replace(kernel, function=function, bindings=tuple(bindings))


def launch_length(statement: ir.Stmt) -> ir.Var | None:
    """The parameter that has the length of the array, if this allocates one of those."""
    match statement:
        case ir.Allocate(extents=[ir.Var() as length]):
            return length
    return None


def by_length(function: ir.Function) -> dict[ir.Var, ir.Var]:
    """Each such array of a kernel, by that parameter."""
    allocations = (s for s in function.body if isinstance(s, ir.Allocate))
    return {length: s.var for s in allocations if (length := launch_length(s))}
