"""Reads the source of a generated copy in place of the copy, while neither has changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.analysis.flow import variables_assigned
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions
from polykern.transpiler.ir.types import Scalar

_Plain = ir.Var | ir.Literal | ir.Constant | ir.Id


def propagate_copies(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, lambda f: replace(f, body=_propagated(f.body)))


def _propagated(body: ir.Block) -> ir.Block:
    """A user's tuple of which some float is still needed keeps all its numbers, so that a target
    can write it as one variable."""
    new = _Copies(set()).block(body)
    needed = {
        e.within.whole
        for e in traversal.all_expressions(new)
        if isinstance(e, ir.Var) and e.within and e.slot
        if isinstance(e.type, Scalar) and e.type.is_float
    }
    return _Copies(needed).block(body) if needed else new


class _Copy(NamedTuple):
    source: ir.Expr
    versions: tuple[int, int]  # of the copy's storage and the source's, when it was made


def _storage(expression: ir.Expr) -> Hashable:
    """Variables with one slot may come to share storage, so assigning one changes them all."""
    if isinstance(expression, ir.Var):
        return expression if expression.slot is None else expression.slot
    return None


class _Copies:
    def __init__(self, tuples: set[ir.Whole]) -> None:
        self._tuples = tuples
        self._copies: dict[ir.Var, _Copy] = {}
        self._versions: Counter[Hashable] = Counter()
        self._results: set[ir.Var] = set()

    def block(self, block: ir.Block) -> ir.Block:
        result = tuple(map(self._statement, block))
        for statement in block:  # what follows a block may be reached without running it
            if isinstance(statement, ir.Assign):
                self._copies.pop(statement.var, None)
        return result

    def _statement(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, ir.For):
            statement = replace(statement, start=self._expression(statement.start))
        if isinstance(statement, ir.For | ir.While):
            self._change(variables_assigned((statement,)))  # the tests run again after the body
        statement = traversal.map_operands(statement, self._expression)
        self._change(traversal.assigned(statement))
        match statement:
            case ir.Invoke() | ir.Exchange() | ir.Atomic():
                self._results.update(v for v in traversal.assigned(statement) if v.slot is None)
            case ir.Assign(var, ir.Var() as source) if var.slot and source in self._results:
                pass  # the copy has the better name, and `simplify` puts the result into it
            case ir.Assign(ir.Var(type=Scalar(), within=ir.Within(whole))) if whole in self._tuples:
                pass
            case ir.Assign(var, source) if (
                isinstance(source, _Plain)
                and var.generated
                and source.type == var.type
                and _storage(var) != _storage(source)
            ):
                self._copies[var] = _Copy(source, self._now(var, source))
        return traversal.map_blocks(statement, self.block)

    def _expression(self, expression: ir.Expr) -> ir.Expr:
        if not isinstance(expression, ir.Var):
            return traversal.map_operands(expression, self._expression)
        copy = self._copies.get(expression)
        if copy and copy.versions == self._now(expression, copy.source):
            return copy.source
        return expression

    def _change(self, variables: Iterable[ir.Var]) -> None:
        self._versions.update(map(_storage, variables))

    def _now(self, var: ir.Var, source: ir.Expr) -> tuple[int, int]:
        return self._versions[_storage(var)], self._versions[_storage(source)]
