"""Removes what a kernel does not need, and keeps the user's comments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

from polykern.transpiler.analysis.flow import Step, Steps
from polykern.transpiler.analysis.liveness import Liveness
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import remains, tidy


def remove_dead_code(kernel: ir.Kernel) -> ir.Kernel:
    liveness = Liveness(kernel.function)
    swept: dict[ir.Function, ir.Function] = {}
    for function in liveness.flows:
        swept[function] = _Sweeper(function, liveness, swept).function()
    bindings = tuple(compress(kernel.bindings, liveness.parameters(kernel.function)))
    return replace(kernel, function=swept[kernel.function], bindings=bindings)


class _Sweeper:
    def __init__(
        self, function: ir.Function, liveness: Liveness, swept: dict[ir.Function, ir.Function]
    ) -> None:
        self._function = function
        self._liveness = liveness
        self._swept = swept

    def function(self) -> ir.Function:
        function, liveness = self._function, self._liveness
        return replace(
            function,
            parameters=tuple(compress(function.parameters, liveness.parameters(function))),
            results=tuple(compress(function.results, liveness.results(function))),
            body=self._block(function.body, liveness.flows[function].body),
            pure=liveness.is_pure(function),
        )

    def _block(self, block: ir.Block, steps: Steps) -> ir.Block:
        kept: list[ir.Stmt] = []
        for step in steps:
            kept += (
                [self._statement(step)] if self._liveness.needs(step) else _prose([step.statement])
            )
        return tidy([*kept, *_prose(block[len(steps) :])])

    def _statement(self, step: Step) -> ir.Stmt:
        statement = step.statement
        match statement:
            case ir.Return(values):
                needed = self._liveness.results(self._function)
                statement = replace(statement, values=tuple(compress(values, needed)))
            case ir.Atomic() if not self._liveness.reads_results(step):
                statement = replace(statement, result=None)
            case ir.Invoke():
                return self._invoke(statement, step)
            case ir.If(_, then, otherwise):
                then, otherwise = map(self._block, (then, otherwise), step.blocks)
                statement = _branch(replace(statement, then=then, otherwise=otherwise))
            case ir.While(body=body) | ir.For(body=body):
                statement = replace(statement, body=self._block(body, step.blocks[0]))
        return traversal.map_operands(statement, self._expression)

    def _invoke(self, invoke: ir.Invoke, step: Step) -> ir.Stmt:
        function, arguments = self._swept[invoke.function], self._arguments(invoke)
        results = tuple(compress(invoke.results, self._liveness.results(invoke.function)))
        if len(results) == 1 and not self._liveness.reads_results(step):
            results = ()
        if len(results) == 1 and function.pure:
            call = ir.Call(function, arguments)
            return ir.Assign(results[0], call, span=invoke.span, comment=invoke.comment)
        return replace(invoke, function=function, arguments=arguments, results=results)

    def _arguments(self, call: ir.Call | ir.Invoke) -> tuple[ir.Expr, ...]:
        needed = compress(call.arguments, self._liveness.parameters(call.function))
        return tuple(map(self._expression, needed))

    def _expression(self, expression: ir.Expr) -> ir.Expr:
        if isinstance(expression, ir.Call):
            return ir.Call(self._swept[expression.function], self._arguments(expression))
        return traversal.map_operands(expression, self._expression)


def _prose(removed: Iterable[ir.Stmt]) -> Iterator[ir.Stmt]:
    for statement in traversal.statements(tuple(removed)):
        if isinstance(statement, ir.Comment | ir.Blank):
            yield statement
        else:
            yield from remains(statement)


def _branch(branch: ir.If) -> ir.If:
    """Turns an `if` that has only an `else` round."""
    if branch.then or not branch.otherwise:
        return branch
    condition = builder.negation(branch.condition)
    return replace(branch, condition=condition, then=branch.otherwise, otherwise=())
