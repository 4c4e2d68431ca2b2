"""Removes the temporaries that are assigned once and read once.

The front end gives each intermediate result a variable, since it cannot know yet what will come
between the result and its use. Where nothing does, the value goes to where it is read, or else the
statement that makes it assigns the final variable itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import retarget

_INLINED_NODES = 16  # a longer expression reads better on a line of its own


def remove_temporaries(block: ir.Block, temporaries: set[ir.Var]) -> ir.Block:
    def value_for(maker: ir.Stmt, user: ir.Stmt) -> ir.Expr | None:
        if isinstance(maker, ir.Assign) and maker.var in temporaries and _fits(maker, user):
            return maker.value
        return None

    def everywhere(block: ir.Block) -> ir.Block:
        return tuple(traversal.map_blocks(s, everywhere) for s in move_to_users(block, value_for))

    return everywhere(_land_results(block, temporaries))


def move_to_users(
    block: ir.Block, value_for: Callable[[ir.Stmt, ir.Stmt], ir.Expr | None]
) -> ir.Block:
    """Wherever `value_for` a statement and the next gives an expression, drops the first, and puts
    that for its variable in the second. Nested blocks are left as they are."""
    done: list[ir.Stmt] = []
    for statement in block:
        while done and (value := value_for(done[-1], statement)):
            statement = _absorb(done.pop(), value, statement)
        done.append(statement)
    return tuple(done)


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


def _fits(temporary: ir.Assign, statement: ir.Stmt) -> bool:
    # A loop evaluates its condition, its stop and its step in every round.
    reader = statement.start if isinstance(statement, ir.For) else statement
    return (
        not isinstance(statement, ir.While)
        and not isinstance(temporary.value, ir.Replaced)  # which C writes as a statement
        and None in (temporary.comment, statement.comment)
        and not any(islice(traversal.expressions(temporary.value), _INLINED_NODES, None))
        and temporary.var in variables_read(reader)
    )


def _absorb(maker: ir.Stmt, value: ir.Expr, user: ir.Stmt) -> ir.Stmt:
    (temporary,) = traversal.assigned(maker)

    def change(expression: ir.Expr) -> ir.Expr:
        return value if expression is temporary else expression

    user = traversal.map_operands(user, lambda each: traversal.rewrite(each, change))
    return user if maker.comment is None else replace(user, comment=maker.comment)
