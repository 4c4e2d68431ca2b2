"""Copies helpers' bodies to where they are called.

A `return` becomes assignments and branches, by `jumps`. A call inside an expression is first moved
to a statement of its own, which is possible only where it is evaluated exactly once: one in a
loop's header, or in an operand that may be skipped, stays a call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename, substitute_all
from polykern.transpiler.ir.types import Pointer
from polykern.transpiler.passes.declare import undeclared
from polykern.transpiler.passes.folding import through_view
from polykern.transpiler.passes.jumps import remove_jumps


def inline(block: ir.Block, takes: Callable[[ir.Function], bool]) -> ir.Block:
    """`takes` is asked once for each call, those in the copies included. The result has dead code,
    and no declarations."""
    inliner = _Inliner(takes)
    body = map_statements(block, inliner.statement)
    return undeclared((*inliner.allocations, *body))


def _viewed(argument: ir.Expr, call: ir.Invoke) -> ir.Element | None:
    """The element that an argument points at, if its array is flat and outlasts the call."""
    match argument:
        case ir.Address(ir.Element(ir.Var() as array, (_,)) as element):
            return None if array in call.results else element
    return None


class _Inliner:
    def __init__(self, takes: Callable[[ir.Function], bool]) -> None:
        self.allocations: list[ir.Stmt] = []
        self._takes = takes

    def statement(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        before: list[ir.Stmt] = []
        statement = self._extract_calls(statement, statement, before)
        yield from before
        if isinstance(statement, ir.Invoke) and self._takes(statement.function):
            yield from self._copy(statement)
        else:
            yield statement

    def _extract_calls(
        self, node: traversal.Node, statement: ir.Stmt, before: list[ir.Stmt]
    ) -> traversal.Node:
        certain = {id(operand) for operand in accesses.certain_operands(node)}

        def extract(operand: ir.Expr) -> ir.Expr:
            if id(operand) not in certain:
                return operand
            operand = self._extract_calls(operand, statement, before)
            if not (isinstance(operand, ir.Call) and self._takes(operand.function)):
                return operand
            result = ir.Var(f"{operand.function.name}_result", operand.type, generated=True)
            call = ir.Invoke(operand.function, operand.arguments, (result,), span=statement.span)
            before.extend(self._copy(call))
            return result

        return traversal.map_operands(node, extract)

    def _copy(self, call: ir.Invoke) -> Iterator[ir.Stmt]:
        function = call.function
        if not isinstance(function.meaning, ir.Operator):
            yield ir.Comment(f" {function.name}, inlined", span=call.span)
        twins = {
            v: builder.twin(v) for v in (*function.parameters, *traversal.mentions(function.body))
        }
        given: dict[ir.Var, ir.Expr] = {}  # the arguments that need no variable of their own
        changed = set(traversal.writes(function.body))
        for parameter, argument in zip(function.parameters, call.arguments, strict=True):
            is_plain = isinstance(argument, ir.Var | ir.Literal | ir.Constant)
            if is_plain and parameter not in changed and argument not in call.results:
                given[twins[parameter]] = argument
            elif parameter not in changed and (element := _viewed(argument, call)):
                (start,) = element.indices
                if not isinstance(start, ir.Literal):
                    start = builder.temporary(f"{parameter.name}_start", builder.scalar(start))
                    yield ir.Assign(start, element.indices[0], span=call.span)
                assert isinstance(argument.type, Pointer)
                given[twins[parameter]] = ir.Address(
                    ir.Element(element.array, (start,)), argument.type
                )
            else:
                yield ir.Assign(twins[parameter], argument, span=call.span)
        body = substitute_all(rename(function.body, twins), given)
        body = traversal.rewrite_block(body, through_view)
        if function.prelude:  # a user knows only the line that calls it
            body = map_statements(body, lambda s: (replace(s, span=call.span),))
        body = map_statements(body, self.statement)
        self.allocations += (s for s in body if isinstance(s, ir.Allocate))
        body = tuple(s for s in body if not isinstance(s, ir.Allocate))
        yield from remove_jumps(body, call.results)
