"""Removes the statements that `Liveness` finds no need for.

`remove_dead_code` sweeps a whole kernel. It drops parameters and results too, and keeps the user's
comments. `prune` sweeps one block that is already declared, for a target to run after its rewrites.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, zip_longest

from polykern.transpiler.analysis.flow import Step, Steps
from polykern.transpiler.analysis.liveness import BlockLiveness, Liveness
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import remains, tidy


def remove_dead_code(kernel: ir.Kernel) -> ir.Kernel:
    liveness = Liveness(traversal.functions(kernel.function))
    swept: dict[ir.Function, ir.Function] = {}
    for function in liveness.flows:
        swept[function] = _FunctionSweeper(function, liveness, swept).function()
    bindings = tuple(compress(kernel.bindings, liveness.parameters(kernel.function)))
    return replace(kernel, function=swept[kernel.function], bindings=bindings)


def prune(block: ir.Block) -> ir.Block:
    if not block:
        return block
    liveness = BlockLiveness(block)
    return _Sweeper(liveness).block(block, liveness.steps)


class _Sweeper:
    def __init__(self, liveness: Liveness) -> None:
        self._liveness = liveness

    def block(self, block: ir.Block, steps: Steps) -> ir.Block:
        kept: list[ir.Stmt] = []
        for statement, step in zip_longest(block, steps):  # what cannot be reached has no step
            if step and self._liveness.needs(step):
                kept.append(self._statement(step))
            else:
                kept += self._remains(statement)
        return tuple(kept)

    def _statement(self, step: Step) -> ir.Stmt:
        match statement := step.statement:
            case ir.If(condition, then, otherwise):
                then, otherwise = map(self.block, (then, otherwise), step.blocks)
                if otherwise and self._is_empty(then):
                    condition, then, otherwise = builder.negation(condition), otherwise, ()
                return replace(statement, condition=condition, then=then, otherwise=otherwise)
            case ir.While(body=body) | ir.For(body=body):
                return replace(statement, body=self.block(body, step.blocks[0]))
        return statement

    def _remains(self, removed: ir.Stmt) -> Iterator[ir.Stmt]:
        if _is_prose(removed):
            yield removed

    def _is_empty(self, block: ir.Block) -> bool:
        return all(map(_is_prose, block))


class _FunctionSweeper(_Sweeper):
    def __init__(
        self, function: ir.Function, liveness: Liveness, swept: dict[ir.Function, ir.Function]
    ) -> None:
        super().__init__(liveness)
        self._function = function
        self._swept = swept

    def function(self) -> ir.Function:
        function, liveness = self._function, self._liveness
        return replace(
            function,
            parameters=tuple(compress(function.parameters, liveness.parameters(function))),
            results=tuple(compress(function.results, liveness.results(function))),
            body=self.block(function.body, liveness.flows[function].body),
            pure=liveness.is_pure(function),
        )

    def block(self, block: ir.Block, steps: Steps) -> ir.Block:
        return tidy(super().block(block, steps))

    def _remains(self, removed: ir.Stmt) -> Iterator[ir.Stmt]:
        for statement in traversal.statements((removed,)):
            yield from (statement,) if _is_prose(statement) else remains(statement)

    def _is_empty(self, block: ir.Block) -> bool:
        return not block

    def _statement(self, step: Step) -> ir.Stmt:
        match statement := super()._statement(step):
            case ir.Return(values):
                needed = self._liveness.results(self._function)
                statement = replace(statement, values=tuple(compress(values, needed)))
            case ir.Atomic() if not self._liveness.reads_results(step):
                statement = replace(statement, result=None)
            case ir.Invoke():
                return self._invoke(statement, step)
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


def _is_prose(statement: ir.Stmt) -> bool:
    return isinstance(statement, ir.Comment | ir.Blank)
