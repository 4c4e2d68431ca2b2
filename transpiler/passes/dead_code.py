"""Removes code that nothing needs.

`remove_dead_code` follows each value through the whole kernel, by `Liveness`. It drops parameters
and results too, and keeps the user's comments. `prune` is for a target's own rewrites, to run after
each: it goes by names within one block, so it is quick, keeps declarations where they are, and is
safe where a pointer has been cast to a number, which `Liveness` cannot follow.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

from polykern.transpiler.analysis.flow import Step, Steps, variables_read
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
                statement = replace(statement, then=then, otherwise=otherwise)
                if otherwise and not then:
                    statement = _turned_round(statement)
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


def _turned_round(branch: ir.If) -> ir.If:
    """For an `if` that has only an `else`."""
    condition = builder.negation(branch.condition)
    return replace(branch, condition=condition, then=branch.otherwise, otherwise=())


def prune(block: ir.Block) -> ir.Block:
    """Removes unread variables and arrays, and the branches and loops that are then empty."""
    size = 0
    while size != (size := len(statements := list(traversal.statements(block)))):
        own = {s.var for s in statements if isinstance(s, ir.Allocate)}
        block = _pruned(block, {var for s in statements for var in _needs(s, own)}, set())
    return block


def _needs(statement: ir.Stmt, own: set[ir.Var]) -> list[ir.Var]:
    """What must exist for a statement's sake. Only this block can read its `own` arrays."""
    match statement:
        case ir.Store(ir.Element(ir.Var() as array, indices), value) if array in own:
            return [var for operand in (*indices, value) for var in variables_read(operand)]
        case ir.Invoke() | ir.Atomic() | ir.Exchange():
            return [*variables_read(statement), *traversal.assigned(statement)]
    return variables_read(statement)


def _is_empty(block: ir.Block) -> bool:
    return all(isinstance(statement, ir.Comment | ir.Blank) for statement in block)


def _pruned(block: ir.Block, read: set[ir.Var], read_later: set[ir.Var]) -> ir.Block:
    """Goes backwards, since one constant may be declared in several scopes."""
    kept: list[ir.Stmt] = []
    for statement in reversed(block):
        statement = traversal.map_blocks(statement, lambda inner: _pruned(inner, read, read_later))
        match statement:
            case ir.Assign(var, declares="const") if var not in read_later:
                continue
            case ir.Assign(var) | ir.Declare(var) | ir.Allocate(var) if var not in read:
                continue
            case ir.Store(ir.Element(ir.Var() as array)) if array not in read:
                continue
            case ir.For(body=body) if _is_empty(body):
                continue
            case ir.If(_, then, otherwise) if _is_empty(then):
                if _is_empty(otherwise):
                    continue
                statement = _turned_round(statement)
        read_later.difference_update(traversal.declared(statement))
        read_later.update(variables_read(statement))
        kept.append(statement)
    return tuple(reversed(kept))
