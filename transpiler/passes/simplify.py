"""Removes the front end's scaffolding where the code turns out not to need it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, remains, tidy
from polykern.transpiler.ir.types import Pointer, Scalar
from polykern.transpiler.passes.copy_propagation import propagate_copies
from polykern.transpiler.passes.dead_code import remove_dead_code
from polykern.transpiler.passes.folding import fold_constants, through_view
from polykern.transpiler.passes.struct_splitting import without_repacking
from polykern.transpiler.passes.temporaries import remove_temporaries
from polykern.transpiler.passes.wrappers import inline_wrappers

_OPPOSITE = {"eq": "ne", "ne": "eq"}  # unlike `<` and `>=`, these are opposites for NaN too


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    kernel = _simplified(kernel)
    while (inlined := inline_wrappers(kernel)) is not kernel:  # which may make more of them
        kernel = _simplified(remove_dead_code(fold_constants(propagate_copies(inlined))))
    return kernel


def _simplified(kernel: ir.Kernel) -> ir.Kernel:
    root = kernel.function
    return map_functions(kernel, lambda function: _simplify(function, function is root))


def _simplify(function: ir.Function, is_kernel: bool) -> ir.Function:
    reads: Counter[ir.Var] = Counter()
    writes = Counter(function.parameters)
    for statement in traversal.statements(function.body):
        reads.update(variables_read(statement))
        writes.update(traversal.assigned(statement))
    single_use = {var for var in reads if var.generated and reads[var] == writes[var] == 1}
    temporaries = {var for var in single_use if var.slot is None}
    body = remove_temporaries(function.body, temporaries)
    body = traversal.rewrite_block(
        body, lambda e: _without_negation(without_repacking(through_view(e)))
    )
    function = replace(function, body=body)
    return _adopt_parameters(function, single_use, is_kernel)


def _without_negation(expression: ir.Expr) -> ir.Expr:
    match expression:
        case ir.Op("logical_not", (ir.Op(name) as comparison,)) if name in _OPPOSITE:
            return replace(comparison, name=_OPPOSITE[name])
        case ir.Op("logical_not", (ir.Cast(number),)) if isinstance(number.type, Scalar):
            return builder.op("eq", number, 0)
    return expression


def _adopt_parameters(
    function: ir.Function, single_use: set[ir.Var], is_kernel: bool
) -> ir.Function:
    """A helper's shared array, id or length arrives as a parameter, which can be the user's own
    variable. A kernel's lengths keep the names that tell its caller what to pass."""
    adopted: dict[ir.Var, ir.Var] = {}
    takes_numbers = not (is_kernel or function.meaning)
    passed = {
        var
        for var in function.parameters
        if var in single_use
        and ((takes_numbers and not var.within) or isinstance(var.type, Pointer))
    }
    if not passed:
        return function
    seen = {var.slot or var for var in function.parameters}
    body: list[ir.Stmt] = []
    for statement in function.body:
        match statement:
            case ir.Assign(var, ir.Var() as source) if (
                source in passed and (var.slot or var) not in seen
            ):
                adopted[source] = var
                body += remains(statement)
            case _:
                body.append(statement)
        for inner in traversal.statements((statement,)):
            seen.update(var.slot or var for var in traversal.assigned(inner))
    parameters = tuple(adopted.get(var, var) for var in function.parameters)
    return replace(function, parameters=parameters, body=tidy(body))
