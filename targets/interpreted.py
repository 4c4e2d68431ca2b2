"""The target of `sim`, which has no text: it takes the front end's IR, and a launch plan."""

from __future__ import annotations

import dataclasses

from polykern.targets.emitted import Emitted, GridPart, PlannedParameter
from polykern.targets.names import Names
from polykern.targets.plan import build_plan
from polykern.transpiler.conditions import Given
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, map_statements
from polykern.transpiler.ir.types import Scalar


def emit(kernel: ir.Kernel) -> Emitted:
    """After the kernel's parameters, the plan has the shapes of the shared arrays that the launch
    sizes, and ends with the launch's extent on each axis."""
    kernel = map_functions(_without_unused_numbers(kernel), _without_unused_results)
    plan = build_plan(kernel, Names(kernel.function))
    part: GridPart = "num_groups" if kernel.cooperative else "global_size"
    extent = [PlannedParameter(part, part, Scalar.INT64, None, k) for k in range(kernel.rank)]
    lengths = (n for array in kernel.shared_arrays for n in array.shapes[0] if isinstance(n, Given))
    shapes = [PlannedParameter("length", "value", Scalar.INT64, n.reference) for n in lengths]
    plan = dataclasses.replace(plan, parameters=(*plan.parameters, *shapes, *extent))
    return Emitted("", (), plan, _kernel=kernel)


def _used(function: ir.Function) -> set[ir.Var]:
    return {
        expression
        for statement in traversal.statements(function.body)
        for expression in traversal.expressions(statement)
        if isinstance(expression, ir.Var)
    }


def _without_unused_results(function: ir.Function) -> ir.Function:
    """An exchange whose result is ignored may write to uninitialised memory."""
    used = _used(function)

    def trimmed(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Atomic) and statement.result not in used:
            statement = dataclasses.replace(statement, result=None)
        return (statement,)

    return dataclasses.replace(function, body=map_statements(function.body, trimmed))


def _without_unused_numbers(kernel: ir.Kernel) -> ir.Kernel:
    """A Python number comes in two widths, and need fit only those that are used."""
    function = kernel.function
    used = _used(function)
    kept = {
        var: binding
        for var, binding in zip(function.parameters, kernel.bindings, strict=True)
        if binding.part != "value" or var in used
    }
    function = dataclasses.replace(function, parameters=tuple(kept))
    return dataclasses.replace(kernel, function=function, bindings=tuple(kept.values()))
