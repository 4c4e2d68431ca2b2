"""Removes the front end's scaffolding where the code turns out not to need it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import islice

from polykern.transpiler import ir, traversal
from polykern.transpiler.analysis.checks import Checks
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.passes.rebuilding import map_functions, remains, retarget, tidy, zero
from polykern.transpiler.types import Data, Pointer, Scalar, as_struct

_INLINED_NODES = 16  # a longer expression reads better on a line of its own
_OPPOSITE = {"eq": "ne", "ne": "eq"}  # unlike `<` and `>=`, these are opposites for NaN too


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    checks = Checks(kernel.function)
    return map_functions(kernel, lambda function: _simplify(function, checks))


def _simplify(function: ir.Function, checks: Checks) -> ir.Function:
    def plainer(expression: ir.Expr) -> ir.Expr:
        return _without_negation(_without_repacking(expression, checks))

    function = replace(function, body=traversal.rewrite_block(function.body, plainer))
    reads: Counter[ir.Var] = Counter()
    writes = Counter(function.parameters)
    for statement in traversal.statements(function.body):
        reads.update(variables_read(statement))
        writes.update(traversal.assigned(statement))
    single_use = {var for var in reads if var.generated and reads[var] == writes[var] == 1}
    temporaries = {var for var in single_use if var.slot is None}
    body = _inline(_land_results(function.body, temporaries), temporaries, checks)
    body = traversal.rewrite_block(body, plainer)
    return _adopt_parameters(replace(function, body=body), single_use)


def _land_results(block: ir.Block, temporaries: set[ir.Var]) -> ir.Block:
    """Puts a statement's result straight into the variable that it is copied to next."""
    done: list[ir.Stmt] = []
    for statement in block:
        match done[-1:], statement:
            case [ir.Invoke() | ir.Exchange() | ir.Atomic() as last], ir.Assign(
                var, ir.Var() as result
            ) if (
                result in temporaries
                and result in traversal.assigned(last)
                and result.type == var.type
                and (var.slot or var) not in [v.slot or v for v in traversal.assigned(last)]
                and None in (last.comment, statement.comment)
            ):
                comment = last.comment or statement.comment
                done[-1] = retarget(replace(last, comment=comment), {result: var})
            case _:
                done.append(
                    traversal.map_blocks(statement, lambda inner: _land_results(inner, temporaries))
                )
    return tuple(done)


def _inline(block: ir.Block, temporaries: set[ir.Var], checks: Checks) -> ir.Block:
    """Moves a temporary's value into the next statement, if that is what reads it."""
    done: list[ir.Stmt] = []
    for statement in block:
        while done and isinstance(last := done[-1], ir.Assign) and last.var in temporaries:
            if last in checks or not _fits(last, statement):  # it might then be skipped
                break
            statement = _absorb(last, statement)
            done.pop()
        done.append(traversal.map_blocks(statement, lambda b: _inline(b, temporaries, checks)))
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


def _without_repacking(expression: ir.Expr, checks: Checks) -> ir.Expr:
    """`Point(a, b).x` is `a`, and `Point(p.x, p.y)` is `p`."""
    match expression:
        case ir.Field(ir.Construct(items, type) as owner, name) if owner not in checks:
            return items[_member_names(type).index(name)]
        case ir.Construct((ir.Field(source), *_) as items, type) if source.type == type:
            if items == tuple(ir.Field(source, name) for name in _member_names(type)):
                return source
    return expression


def _member_names(type: Data) -> list[str]:
    struct = as_struct(type)
    assert struct
    return [member.name for member in struct.members]


def _without_negation(expression: ir.Expr) -> ir.Expr:
    match expression:
        case ir.Op("logical_not", (ir.Op(name) as comparison,)) if name in _OPPOSITE:
            return replace(comparison, name=_OPPOSITE[name])
        case ir.Op("logical_not", (ir.Cast(number),)) if isinstance(number.type, Scalar):
            return ir.Op("eq", (number, zero(number.type)), Scalar.BOOL)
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
