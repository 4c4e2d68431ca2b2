"""Whether a kernel depends on how its group is divided into subgroups."""

from __future__ import annotations

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect


def uses_subgroups(root: ir.Function) -> bool:
    return Effect.WAITS_FOR_SUBGROUP in root.effects or any(
        isinstance(expression, ir.Id) and expression.is_of_subgroup
        for function in traversal.functions(root)
        for expression in traversal.all_expressions(function.body)
    )
