"""Builds the launch plan of a kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from polykern.targets.emitted import ArgumentPart, GridPart, LaunchPlan, PlannedParameter
from polykern.targets.names import Names
from polykern.transpiler.checks import FAULT
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.types import Buffer, Pointer, Space
from polykern.transpiler.passes.shared_buffers import launch_length
from polykern.transpiler.specialisation import Reference


class Role(NamedTuple):
    """What a launch passes for a parameter that a target has added."""

    part: ArgumentPart | GridPart
    axis: int = 0
    reference: Reference | None = None


def build_plan(
    kernel: ir.Kernel, names: Names, added: Mapping[ir.Var, Role] | None = None
) -> LaunchPlan:
    added, own = added or {}, iter(kernel.bindings)
    parameters = [
        _parameter(names[var], var, added[var] if var in added else next(own))
        for var in kernel.function.parameters
    ]
    functions = traversal.functions(kernel.function)
    statements = [each for function in functions for each in traversal.statements(function.body)]
    prints = any(isinstance(statement, ir.Print) for statement in statements)
    acts = (
        prints
        or any(parameter.written and parameter.reference != FAULT for parameter in parameters)
        or any(check.kind == "assert" for check in kernel.checks)
        or any(isinstance(statement, ir.Assert) for statement in statements)
        or any(function.is_native for function in functions)
    )
    return LaunchPlan(
        entry=names[kernel.function],
        parameters=tuple(parameters),
        rank=kernel.rank,
        group_size=kernel.group_size,
        index_type=kernel.index_type,
        shared_bytes=total_shared_bytes(kernel),
        fits=kernel.fits,
        fast_math=kernel.fast_math,
        fma=kernel.fma,
        checks=kernel.checks,
        conditions=kernel.conditions,
        sure_bounds=kernel.sure_bounds,
        formulas=kernel.formulas,
        shared_arrays=kernel.shared_arrays,
        inputs=tuple(_parameter(var.name, var, binding) for var, binding in kernel.inputs),
        prints=prints,
        is_idle=not acts,
    )


def total_shared_bytes(kernel: ir.Kernel) -> int:
    return sum(map(constant_shared_bytes, kernel.function.body))


def constant_shared_bytes(statement: ir.Stmt) -> int:
    return 0 if launch_length(statement) else shared_bytes(statement)


def shared_bytes(statement: ir.Stmt) -> int:
    """The most shared memory that a statement allocates."""
    match statement:
        case ir.Allocate(ir.Var(type=Buffer(element, Space.SHARED, shape))):
            return math.prod(shape) * element.itemsize
    return 0


def _parameter(name: str, var: ir.Var, binding: ir.Binding | Role) -> PlannedParameter:
    type = var.type.element if isinstance(var.type, Pointer | Buffer) else var.type
    written = isinstance(var.type, Pointer) and var.type.writable
    return PlannedParameter(name, binding.part, type, binding.reference, binding.axis, written)
