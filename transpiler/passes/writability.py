"""Makes each pointer read-only unless something may write through it.

A helper that returns a pointer is copied for each way that its callers use that, so that
writing through one call's result does not make the arguments of another call writable.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import replace

from polykern.transpiler.analysis.implications import Implications
from polykern.transpiler.analysis.pointers import origins
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import retarget
from polykern.transpiler.ir.types import Pointer

_Positions = frozenset[int]


def infer_writability(kernel: ir.Kernel) -> ir.Kernel:
    return replace(kernel, function=_Versions().of(kernel.function, frozenset()))


def written_parameters(function: ir.Function) -> set[ir.Var]:
    """The pointers that a call of this function may write through."""
    parameters = _Versions().of(function, frozenset()).parameters
    return {
        old for old, new in zip(function.parameters, parameters, strict=True) if _is_writable(new)
    }


class _Versions:
    """The versions of functions, by which of their results are written through."""

    def __init__(self) -> None:
        self.of = functools.cache(self._build)
        self._written = functools.cache(self._find_written)

    def _build(self, function: ir.Function, results: _Positions) -> ir.Function:
        return _Retyper(function, self._written(function, results), self).function()

    def _find_written(self, function: ir.Function, results: _Positions) -> Implications:
        """The pointer variables that may be written through."""
        written = Implications()

        def through(pointer: ir.Expr, *premises: ir.Var) -> None:
            for origin in origins(pointer):
                if isinstance(origin, ir.Var):
                    written.add(origin, *premises)
                else:
                    arguments(origin, [0], *premises)

        def arguments(call: ir.Call | ir.Invoke, results: Iterable[int], *premises: ir.Var) -> None:
            inside = self._written(call.function, frozenset(results))
            for parameter, argument in zip(call.function.parameters, call.arguments, strict=True):
                if parameter in inside:
                    through(argument, *premises)

        for position in results:
            written.add(function.results[position])
        if isinstance(function.meaning, ir.Native):
            for parameter in filter(_is_writable, function.parameters):
                written.add(parameter)
        for statement in traversal.statements(function.body):
            match statement:
                case ir.Atomic("load"):
                    pass
                case ir.Store(element) | ir.Atomic(element=element):
                    through(element.array)
                case ir.Assign(var, value) if isinstance(var.type, Pointer):
                    through(value, var)
                case ir.Return(values):
                    for result, value in zip(function.results, values, strict=True):
                        through(value, result)
                case ir.Invoke():
                    arguments(statement, [])
                    for position, var in enumerate(statement.results):
                        if isinstance(var.type, Pointer):
                            arguments(statement, [position], var)
        return written


class _Retyper:
    def __init__(self, function: ir.Function, written: Implications, versions: _Versions) -> None:
        self._function = function
        self._versions = versions
        assigned = (v for s in traversal.statements(function.body) for v in traversal.assigned(s))
        self._variables = {
            var: replace(var, type=replace(var.type, writable=var in written))
            for var in (*function.parameters, *function.results, *assigned)
            if isinstance(var.type, Pointer)
        }
        self._results = tuple(map(self._var, function.results))

    def function(self) -> ir.Function:
        if isinstance(self._function.meaning, ir.Native):
            return self._function  # its types are given, and its code names its parameters
        return replace(
            self._function,
            parameters=tuple(map(self._var, self._function.parameters)),
            results=self._results,
            body=self._block(self._function.body),
        )

    def _var(self, var: ir.Var) -> ir.Var:
        return self._variables.get(var, var)

    def _block(self, block: ir.Block) -> ir.Block:
        return tuple(self._statement(retarget(s, self._variables)) for s in block)

    def _statement(self, statement: ir.Stmt) -> ir.Stmt:
        match statement:
            case ir.Assign(var, value):
                return replace(statement, value=self._expression(value, _is_writable(var)))
            case ir.Store(element, value):
                element = self._element(element, True)
                return replace(statement, element=element, value=self._expression(value))
            case ir.Atomic(kind, element, operands) if kind != "load":
                operands = tuple(map(self._expression, operands))
                return replace(statement, element=self._element(element, True), operands=operands)
            case ir.Return(values):
                return replace(statement, values=self._passed(values, self._results))
            case ir.Invoke(function, arguments, results):
                written = frozenset(i for i, var in enumerate(results) if _is_writable(var))
                function = self._versions.of(function, written)
                arguments = self._passed(arguments, function.parameters)
                return replace(statement, function=function, arguments=arguments)
        return traversal.map_blocks(
            traversal.map_operands(statement, self._expression), self._block
        )

    def _passed(self, values: tuple[ir.Expr, ...], to: tuple[ir.Var, ...]) -> tuple[ir.Expr, ...]:
        return tuple(map(self._expression, values, map(_is_writable, to)))

    def _element(self, element: ir.Element, writable: bool) -> ir.Element:
        array = self._expression(element.array, writable)
        return ir.Element(array, tuple(map(self._expression, element.indices)))

    def _expression(self, expression: ir.Expr, writable: bool = False) -> ir.Expr:
        """`writable` says whether the expression is a pointer that is written through."""
        match expression:
            case ir.Var():
                return self._var(expression)
            case ir.Address(element, type):
                return ir.Address(
                    self._element(element, writable), replace(type, writable=writable)
                )
            case ir.Select(condition, if_true, if_false, Pointer() as type):
                first, second = (self._expression(e, writable) for e in (if_true, if_false))
                type = replace(type, writable=writable)
                return ir.Select(self._expression(condition), first, second, type)
            case ir.Call(function, arguments):
                function = self._versions.of(function, frozenset([0] if writable else []))
                return ir.Call(function, self._passed(arguments, function.parameters))
        return traversal.map_operands(expression, self._expression)


def _is_writable(var: ir.Var) -> bool:
    return isinstance(var.type, Pointer) and var.type.writable
