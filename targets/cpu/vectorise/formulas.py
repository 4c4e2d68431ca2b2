"""Writes a loop's values in terms of what is outside it, so that they can be computed there."""

from __future__ import annotations

from collections.abc import Iterable

from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import substitute

MAX_NODES = 64


class Outside:
    def __init__(
        self, loop: ir.For | ir.While, also: Iterable[ir.Var] = (), learns: bool = True
    ) -> None:
        """The values may `also` have these variables. Unless it `learns` the loop's statements by
        itself, it must be shown them in order."""
        declared = (v for s in traversal.statements(loop.body) for v in traversal.declared(s))
        self._inside = {*traversal.writes((loop,)), *declared}.difference(also)
        self._values: dict[ir.Var, ir.Expr] = {}
        for statement in traversal.statements(loop.body) if learns else ():
            self.learn(statement)

    def admit(self, var: ir.Var) -> None:
        self._inside.discard(var)

    def learn(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.Assign) and statement.declares == "const":
            known = self.value(statement.value)
            if known and len(list(traversal.expressions(known))) <= MAX_NODES:
                self._values[statement.var] = known

    def value(self, expression: ir.Expr) -> ir.Expr | None:
        """None if it changes in the loop, or might not be safe to compute before it."""
        if any(
            var in self._inside and var not in self._values for var in variables_read(expression)
        ):
            return None
        if accesses.loads(expression) or not all(map(_is_total, traversal.expressions(expression))):
            return None
        return substitute(expression, self._values)


def _is_total(node: ir.Expr) -> bool:
    """Whether it gives a value, and soon, whatever its operands."""
    if isinstance(node, ir.Call):
        body = node.function.body
        return (
            not node.function.is_native
            and not traversal.contains(body, ir.For, ir.While, ir.Allocate, ir.Invoke)
            and all(map(_is_total, traversal.all_expressions(body)))
        )
    return not isinstance(node, ir.Lookup | ir.Item | ir.Replaced)
