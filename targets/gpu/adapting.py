"""Rewrites a guarded kernel for the rare needs of a launch."""

from __future__ import annotations

from dataclasses import replace

from polykern.targets.emitted import Adaptations, GridPart, grid_axes
from polykern.targets.plan import Role
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Pointer, Scalar, Space
from polykern.transpiler.specialisation import Reference

Added = dict[ir.Var, Role]


def adapt(kernel: ir.Kernel, adaptations: Adaptations) -> tuple[ir.Kernel, Added]:
    """The adapted kernel, and the parameters that it has gained."""
    added: Added = {}
    if adaptations.offsets:
        kernel = replace(kernel, function=_with_offsets(kernel, added))
    if adaptations.split:
        kernel = replace(kernel, function=_in_pieces(kernel, added))
    return kernel, added


def _with_offsets(kernel: ir.Kernel, added: Added) -> ir.Function:
    function = kernel.function
    bindings = dict(zip(function.parameters, kernel.bindings, strict=False))
    parameters: list[ir.Var] = []
    moves: list[ir.Stmt] = []
    for var in function.parameters:
        parameters.append(var)
        if isinstance(var.type, Pointer):
            # A view that narrow indices serve may still lie far into its buffer.
            offset = ir.Var(f"{var.name}_offset", Scalar.INT64, generated=True)
            added[offset] = Role("offset", reference=bindings[var].reference)
            parameters.append(offset)
            start = ir.Address(ir.Element(var, (offset,)), var.type)
            moves.append(ir.Assign(var, start, span=function.span))
    return replace(function, parameters=tuple(parameters), body=(*moves, *function.body))


def join_arrays(kernel: ir.Kernel, references: tuple[Reference, ...], added: Added) -> ir.Kernel:
    """These arrays become variables, which point into one parameter in the place of the first."""
    function, span = kernel.function, kernel.function.span
    bindings = dict(
        zip((var for var in function.parameters if var not in added), kernel.bindings, strict=False)
    )
    arrays = {
        var: var.type
        for var, binding in bindings.items()
        if isinstance(var.type, Pointer) and binding.reference in references
    }
    writable = any(type.writable for type in arrays.values())
    storage = ir.Var("storage", Pointer(Scalar.UINT8, Space.GLOBAL, writable), generated=True)
    parameters: list[ir.Var] = []
    starts: list[ir.Stmt] = []
    for var in function.parameters:
        if var not in arrays:
            parameters.append(var)
            continue
        reference = bindings.pop(var).reference
        if not starts:
            added[storage] = Role("pointer", reference=reference)
            parameters.append(storage)
        offset = ir.Var(f"{var.name}_offset", Scalar.INT64, generated=True)
        added[offset] = Role("byte_offset", reference=reference)
        parameters.append(offset)
        start = ir.Address(ir.Element(storage, (offset,)), arrays[var])
        starts.append(ir.Assign(var, start, "variable", span=span))
    function = replace(function, parameters=tuple(parameters), body=(*starts, *function.body))
    return replace(kernel, function=function, bindings=tuple(bindings.values()))


def _in_pieces(kernel: ir.Kernel, added: Added) -> ir.Function:
    """The vendor's ids count within one piece; these count within the whole launch."""
    dimensions = grid_axes(kernel.rank)[::-1]
    parameters: dict[Role, ir.Var] = {}

    def parameter(part: GridPart, id: ir.Id) -> ir.Expr:
        role = Role(part, dimensions[id.axis].start)
        name = f"{part}{role.axis}" if kernel.rank > 1 else part
        var = parameters.setdefault(role, ir.Var(name, kernel.index_type, generated=True))
        return var if var.type is id.type else ir.Cast(var, id.type)

    def in_items(groups: ir.Expr, id: ir.Id) -> ir.Expr:
        assert kernel.group_size
        size = kernel.group_size[id.axis]
        return ir.Op("mul", (groups, ir.Literal(size, id.type)), id.type) if size > 1 else groups

    def change(node: ir.Expr) -> ir.Expr:
        match node:
            case ir.Id("global_id") if not kernel.cooperative:
                first = parameter("first_item", node)
            case ir.Id("global_id"):
                first = in_items(parameter("first_group", node), node)
            case ir.Id("group_id"):
                first = parameter("first_group", node)
            case ir.Id("global_size"):
                return in_items(parameter("num_groups", node), node)
            case ir.Id("num_groups"):
                return parameter("num_groups", node)
            case _:
                return node
        return ir.Op("add", (first, node), node.type)

    function = kernel.function
    body = traversal.rewrite_block(function.body, change)
    gained = {parameters[role]: role for role in sorted(parameters)}
    added |= gained
    return replace(function, parameters=(*function.parameters, *gained), body=body)
