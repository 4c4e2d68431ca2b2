"""Removes the front end's scaffolding where the code turns out not to need it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, remains, tidy
from polykern.transpiler.ir.types import Pointer, Scalar
from polykern.transpiler.passes.struct_splitting import without_repacking
from polykern.transpiler.passes.temporaries import remove_temporaries

_OPPOSITE = {"eq": "ne", "ne": "eq"}  # unlike `<` and `>=`, these are opposites for NaN too


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, _simplify)


def _simplify(function: ir.Function) -> ir.Function:
    reads: Counter[ir.Var] = Counter()
    writes = Counter(function.parameters)
    for statement in traversal.statements(function.body):
        reads.update(variables_read(statement))
        writes.update(traversal.assigned(statement))
    single_use = {var for var in reads if var.generated and reads[var] == writes[var] == 1}
    temporaries = {var for var in single_use if var.slot is None}
    body = remove_temporaries(function.body, temporaries)
    body = traversal.rewrite_block(body, lambda e: _without_negation(without_repacking(e)))
    return _adopt_parameters(replace(function, body=body), single_use)


def _without_negation(expression: ir.Expr) -> ir.Expr:
    match expression:
        case ir.Op("logical_not", (ir.Op(name) as comparison,)) if name in _OPPOSITE:
            return replace(comparison, name=_OPPOSITE[name])
        case ir.Op("logical_not", (ir.Cast(number),)) if isinstance(number.type, Scalar):
            return builder.op("eq", number, 0)
    return expression


def _adopt_parameters(function: ir.Function, single_use: set[ir.Var]) -> ir.Function:
    """A helper's shared array arrives as a parameter, which can be the user's own variable."""
    adopted: dict[ir.Var, ir.Var] = {}
    pointers = {p for p in function.parameters if p in single_use and isinstance(p.type, Pointer)}
    if not pointers:
        return function
    seen = {var.slot or var for var in function.parameters}
    body: list[ir.Stmt] = []
    for statement in function.body:
        match statement:
            case ir.Assign(var, ir.Var() as source) if (
                source in pointers and (var.slot or var) not in seen
            ):
                adopted[source] = var
                body += remains(statement)
            case _:
                body.append(statement)
        for inner in traversal.statements((statement,)):
            seen.update(var.slot or var for var in traversal.assigned(inner))
    parameters = tuple(adopted.get(var, var) for var in function.parameters)
    return replace(function, parameters=parameters, body=tidy(body))
