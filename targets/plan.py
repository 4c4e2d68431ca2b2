"""Builds the launch plan of a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence

from polykern.targets.emitted import LaunchPlan, PlannedParameter
from polykern.targets.names import Names
from polykern.transpiler import ir
from polykern.transpiler.types import Buffer, Pointer, Scalar, Space


def build_plan(kernel: ir.Kernel, names: Names, global_sizes: Sequence[ir.Var] = ()) -> LaunchPlan:
    """`global_sizes` are parameters that the target has put after the kernel's own."""
    own = zip(kernel.function.parameters, kernel.bindings, strict=False)
    parameters = [_parameter(names[var], var, binding) for var, binding in own] + [
        PlannedParameter(names[var], "global_size", kernel.index_type, None, axis)
        for axis, var in enumerate(global_sizes)
    ]
    return LaunchPlan(
        entry=names[kernel.function],
        parameters=tuple(parameters),
        rank=kernel.rank,
        group_size=kernel.group_size,
        index_type=kernel.index_type,
        shared_bytes=sum(shared_bytes(statement) for statement in kernel.function.body),
        fits=kernel.fits,
        fast_math=kernel.fast_math,
    )


def shared_bytes(statement: ir.Stmt) -> int:
    """The shared memory that a statement allocates."""
    match statement:
        case ir.Allocate(ir.Var(type=Buffer(element, Space.SHARED, shape))):
            return math.prod(shape) * element.dtype.itemsize
    return 0


def _parameter(name: str, var: ir.Var, binding: ir.Binding) -> PlannedParameter:
    scalar = var.type if isinstance(var.type, Scalar) else var.type.element
    written = isinstance(var.type, Pointer) and var.type.writable
    return PlannedParameter(name, binding.part, scalar, binding.reference, binding.axis, written)
