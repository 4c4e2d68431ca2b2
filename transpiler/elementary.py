"""Gives a target whose profile asks for them the functions of `library/mathematics`.

This comes after the passes, so that those see one operation where the user wrote one. A function
depends on nothing but its type, so it is lowered once in a process, and its helpers are inlined.
"""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import replace

from polykern.transpiler.frontend.bodies import lower_body
from polykern.transpiler.frontend.core import numbers
from polykern.transpiler.frontend.core.captures import Captures
from polykern.transpiler.frontend.core.frame import Program
from polykern.transpiler.frontend.core.helpers import prelude_function
from polykern.transpiler.frontend.core.values import Static, Strength, Widths
from polykern.transpiler.frontend.rows.axes import Axes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, rename, substitute_all
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.library import mathematics
from polykern.transpiler.passes.declare import declare
from polykern.transpiler.passes.inlining import inline
from polykern.transpiler.profile import Profile
from polykern.transpiler.specialisation import Specialisation

_PROFILE = Profile("mathematics", copies=128)


def supply_mathematics(kernel: ir.Kernel) -> ir.Kernel:
    def with_own(function: ir.Function) -> ir.Function:
        if isinstance(function.meaning, ir.Elementary):
            return function  # its operations are for rare operands, and stay the target's own
        return replace(function, body=traversal.rewrite_block(function.body, supplied))

    return map_functions(kernel, with_own)


def supplied(node: ir.Expr) -> ir.Expr:
    """A call in the place of an operation that the library has."""
    match node:
        case ir.Op("pow", (base, exponent), type) if quick := _quick_power(exponent):
            return ir.Call(_function(quick, (type,)), (base,))
        case ir.Op(name, operands) if name in mathematics.HOMES:
            return ir.Call(_function(name, tuple(each.type for each in operands)), operands)
    return node


def _quick_power(exponent: ir.Expr) -> str | None:
    literal = exponent.value if isinstance(exponent, ir.Constant) else exponent
    return mathematics.QUICK_POWERS.get(literal.value) if isinstance(literal, ir.Literal) else None


@functools.cache
def _function(name: str, types: tuple[Scalar, ...]) -> ir.Function:
    widths = Widths(Scalar.INT32, types[0], Scalar.FLOAT64)
    captures = Captures(widths, lambda _: True, Axes(short=0))
    program = Program(Specialisation(()), _PROFILE, 1, widths, captures, lower_body)
    operands = [numbers.placeholder(type, Strength.TYPED) for type in types]
    source, format = mathematics.function(name, types[0].bits)
    function = prelude_function(program, source, [Static(format), *operands])
    body = _flattened(function)
    operations = {e.name for e in traversal.all_expressions(body) if isinstance(e, ir.Op)}
    meaning = ir.Elementary(name, is_fused="fma" in operations)
    return declare(replace(function, name=f"{name}_{types[0]}", body=body, meaning=meaning))


def _flattened(function: ir.Function) -> ir.Block:
    """With its helpers inlined, and without the copies, flags and comments that this leaves."""
    own = traversal.writes(function.body)
    body = rename(function.body, {var: builder.twin(var) for var in own})  # with no shared slots
    body = inline(body, lambda _: True)
    writes = Counter(traversal.writes(body))
    copies: dict[ir.Var, ir.Expr] = {}
    for statement in traversal.statements(body):
        match statement:
            case ir.Assign(var, ir.Var() as source) if writes[var] == 1 >= writes[source]:
                copies[var] = copies.get(source, source)
    body = substitute_all(body, copies)
    read = {node for node in traversal.all_expressions(body) if isinstance(node, ir.Var)}

    def needed(statement: ir.Stmt) -> ir.Block:
        is_unread = isinstance(statement, ir.Assign) and statement.var not in read
        return () if is_unread or isinstance(statement, ir.Comment) else (statement,)

    return map_statements(body, needed)
