"""Removes the front end's scaffolding where the code turns out not to need it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import islice

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, remains, retarget, tidy
from polykern.transpiler.ir.types import Pointer, Scalar
from polykern.transpiler.passes.unpacking import without_repacking

_INLINED_NODES = 16  # a longer expression reads better on a line of its own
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
    body = _inline(_land_results(function.body, temporaries), temporaries)
    body = traversal.rewrite_block(body, lambda e: _without_negation(without_repacking(e)))
    return _adopt_parameters(replace(function, body=body), single_use)


def _land_results(block: ir.Block, temporaries: set[ir.Var]) -> ir.Block:
    """Puts a statement's result straight into the variable that it is then copied to."""
    done: list[ir.Stmt] = []
    for statement in block:
        match statement:
            case ir.Assign(var, ir.Var() as result) if (
                result in temporaries and (at := _producer(done, statement)) is not None
            ):
                comment = done[at].comment or statement.comment
                done[at] = retarget(replace(done[at], comment=comment), {result: var})
            case _:
                done.append(
                    traversal.map_blocks(statement, lambda b: _land_results(b, temporaries))
                )
    return tuple(done)


def _producer(before: list[ir.Stmt], copy: ir.Assign) -> int | None:
    """The position of the statement whose result is copied, if that may assign the copy itself."""
    storage = copy.var.slot or copy.var
    for at in reversed(range(len(before))):
        statement, results = before[at], traversal.assigned(before[at])
        if not isinstance(statement, ir.Invoke | ir.Exchange | ir.Atomic):
            break
        if any((var.slot or var) == storage for var in results):
            break
        if copy.value in results:
            fits = copy.value.type == copy.var.type and None in (statement.comment, copy.comment)
            return at if fits else None
        if any((var.slot or var) == storage for var in variables_read(statement)):
            break
    return None


def _inline(block: ir.Block, temporaries: set[ir.Var]) -> ir.Block:
    """Moves a temporary's value into the next statement, if that is what reads it."""
    done: list[ir.Stmt] = []
    for statement in block:
        while done and isinstance(last := done[-1], ir.Assign) and last.var in temporaries:
            if not _fits(last, statement):
                break
            statement = _absorb(last, statement)
            done.pop()
        done.append(traversal.map_blocks(statement, lambda b: _inline(b, temporaries)))
    return tuple(done)


def _fits(temporary: ir.Assign, statement: ir.Stmt) -> bool:
    # A loop evaluates its condition, its stop and its step in every round.
    reader = statement.start if isinstance(statement, ir.For) else statement
    return (
        not isinstance(statement, ir.While)
        and None in (temporary.comment, statement.comment)
        and not any(islice(traversal.expressions(temporary.value), _INLINED_NODES, None))
        and temporary.var in variables_read(reader)
    )


def _absorb(temporary: ir.Assign, statement: ir.Stmt) -> ir.Stmt:
    def change(expression: ir.Expr) -> ir.Expr:
        return temporary.value if expression is temporary.var else expression

    statement = traversal.map_operands(statement, lambda each: traversal.rewrite(each, change))
    return statement if temporary.comment is None else replace(statement, comment=temporary.comment)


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
