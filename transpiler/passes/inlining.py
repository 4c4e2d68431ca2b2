"""Copies helpers into the kernel: those that wait for others, which must be split with it,
and those whose loops, accesses and index arithmetic the other rewrites need to see."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.rebuilding import map_statements, rename, substitute_all
from polykern.transpiler.ir.types import Pointer, Scalar, Struct, Type
from polykern.transpiler.passes.jumps import remove_jumps

OPTIONAL_STATEMENTS = 400  # in all, copied for speed alone

_Node = TypeVar("_Node", bound=ir.Expr | ir.Stmt)


def inline(function: ir.Function, optimise: bool) -> ir.Block:
    """The function's body. It needs pruning and declaring afterwards."""
    inliner = _Inliner(function, OPTIONAL_STATEMENTS if optimise else 0)
    body = map_statements(function.body, inliner.statement)
    return (*inliner.allocations, *body)


def _is_revealing(function: ir.Function) -> bool:
    if isinstance(function.meaning, ir.WideAccess):
        return True
    if function.prelude or function.is_native or traversal.contains(function.body, ir.Allocate):
        return False
    types = [var.type for var in (*function.parameters, *function.results)]
    return (
        traversal.contains(function.body, ir.For, ir.While)
        or len(function.results) > 1
        or any(isinstance(type, Pointer) for type in types)
        or all(map(_may_index, types))
    )


def _may_index(type: Type) -> bool:
    if isinstance(type, Struct):
        return all(_may_index(member.type) for member in type.members)
    return isinstance(type, Scalar) and (type.is_signed or type is Scalar.BOOL)


def _through_view(expression: ir.Expr) -> ir.Expr:
    """`(&a[i])[k]` is `a[i + k]`, whose steps from lane to lane can be seen."""
    match expression:
        case ir.Element(ir.Address(ir.Element(array, (start,))), (offset,)):
            type = max(builder.scalar(start), builder.scalar(offset), key=lambda each: each.bits)
            index = builder.op("add", builder.cast(start, type), builder.cast(offset, type))
            return ir.Element(array, (index,))
    return expression


def _viewed(argument: ir.Expr, call: ir.Invoke) -> ir.Element | None:
    """The element that an argument points at, if its array is flat and outlasts the call."""
    match argument:
        case ir.Address(ir.Element(ir.Var() as array, (_,)) as element):
            return None if array in call.results else element
    return None


class _Inliner:
    def __init__(self, root: ir.Function, budget: int) -> None:
        self.allocations: list[ir.Stmt] = []
        self._budget = budget
        self._sizes: dict[ir.Function, int] = {}
        for function in traversal.functions(root):
            if not function.effects & Effect.WAITS and _is_revealing(function):
                self._sizes[function] = sum(1 for _ in traversal.statements(function.body))

    def statement(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        before: list[ir.Stmt] = []
        statement = self._extract_calls(statement, statement, before)
        yield from before
        if isinstance(statement, ir.Invoke) and self._takes(statement.function):
            yield from self._copy(statement)
        else:
            yield statement

    def _takes(self, function: ir.Function) -> bool:
        if function in self._sizes and self._sizes[function] < self._budget:
            self._budget -= self._sizes[function]
            return True
        return bool(function.effects & Effect.WAITS)

    def _extract_calls(self, node: _Node, statement: ir.Stmt, before: list[ir.Stmt]) -> _Node:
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

        return traversal.map_operands(node, extract) if self._sizes else node

    def _copy(self, call: ir.Invoke) -> Iterator[ir.Stmt]:
        function = call.function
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
        body = traversal.rewrite_block(body, _through_view)
        body = map_statements(body, self.statement)
        self.allocations += (s for s in body if isinstance(s, ir.Allocate))
        body = tuple(s for s in body if not isinstance(s, ir.Allocate))
        yield from remove_jumps(body, call.results)
