"""Which code checks an index, and so matters even where its value does not."""

from __future__ import annotations

from polykern.transpiler import ir, traversal


class Checks:
    """`node in checks`: an expression or a statement, but not its blocks, may check an index."""

    def __init__(self, root: ir.Function) -> None:
        self._checking: set[ir.Function] = set()
        for function in traversal.functions(root):
            if any(statement in self for statement in traversal.statements(function.body)):
                self._checking.add(function)

    def __contains__(self, node: ir.Expr | ir.Stmt) -> bool:
        return (isinstance(node, ir.Invoke) and node.function in self._checking) or any(
            isinstance(e, ir.Bounded) or (isinstance(e, ir.Call) and e.function in self._checking)
            for e in traversal.expressions(node)
        )
