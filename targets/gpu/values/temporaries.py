"""Removes the temporaries that were needed only while a value was in parts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import remains, retarget
from polykern.transpiler.ir.types import Struct
from polykern.transpiler.passes.declare import declare, undeclared
from polykern.transpiler.passes.temporaries import move_to_users, remove_temporaries


def without_temporaries(function: ir.Function) -> ir.Function:
    """Also declares the variables afresh, in a function that has any struct."""
    expressions = list(traversal.all_expressions(function.body))
    writes = Counter((*function.parameters, *traversal.writes(function.body)))
    if not any(isinstance(value.type, Struct) for value in (*writes, *expressions)):
        return function
    reads = Counter(e for e in expressions if isinstance(e, ir.Var))
    temporaries = {v for v in reads if v.generated and not v.slot and reads[v] == writes[v] == 1}

    def handed_on(maker: ir.Stmt, user: ir.Stmt) -> ir.Expr | None:
        """However long it is."""
        if isinstance(maker, ir.Assign) and maker.var in temporaries:
            return maker.value if maker.var is _whole_value(user) else None
        return None

    # Moved earlier, an assignment could clobber another variable of its slot.
    slots = Counter((var.slot, var.type) for var in writes)
    alone = {v for v in writes if writes[v] == 1 and (not v.slot or slots[v.slot, v.type] == 1)}

    def tidied(block: ir.Block) -> ir.Block:
        block = _named_at_once(move_to_users(block, handed_on), temporaries, alone)
        return tuple(traversal.map_blocks(statement, tidied) for statement in block)

    body = remove_temporaries(tidied(undeclared(function.body)), temporaries)
    return declare(replace(function, body=body))


def _whole_value(statement: ir.Stmt) -> ir.Expr | None:
    """The struct that it only puts somewhere."""
    match statement:
        case (
            ir.Assign(value=ir.Replaced(value=value) | value)
            | ir.Store(value=value)
            | ir.Return((value,))
            | ir.Invoke(ir.Function(meaning=ir.Operator() | ir.WideAccess()), (_, value))
        ):
            return value if isinstance(value.type, Struct) else None
    return None


def _named_at_once(
    block: ir.Block, temporaries: Container[ir.Expr], alone: Container[ir.Var]
) -> ir.Block:
    """Makes a struct in the variable that it is copied to some statements later."""
    done: list[ir.Stmt] = []
    makers: dict[ir.Expr, int] = {}
    for statement in block:
        match statement:
            case ir.Assign(var, ir.Var(type=Struct()) as made) if made in makers and var in alone:
                at = makers[made]
                if var not in traversal.mentions(tuple(done[at:])):
                    done[at] = retarget(done[at], {made: var})
                    done += remains(statement)
                    continue
        makers |= {var: len(done) for var in traversal.assigned(statement) if var in temporaries}
        done.append(statement)
    return tuple(done)
