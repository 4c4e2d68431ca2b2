"""Which variables may differ between the lanes of a loop over work-items.

Unlike the language's uniformity, this is relative to where a variable is declared: one that
lives inside a divergent branch is uniform if the lanes that take the branch agree on it. That is
what lets a loop under a guard move outside the lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.effects import Effect


class Variance:
    """The block has declarations, and no `return` or `continue`."""

    def __init__(
        self,
        block: ir.Block,
        seeds: Iterable[ir.Var],
        outlives: Callable[[ir.Var, ir.Block], bool] = lambda var, block: True,
    ) -> None:
        """A branch or a loop makes a variable vary only if that `outlives` its block."""
        self._outlives = outlives
        self._controls: dict[ir.Var, list[int]] = defaultdict(list)
        # Nodes are variables, the `id`s of branches and loops, and None, which always varies.
        self._users: dict[object, list[object]] = defaultdict(list)
        self._varying: set[object] = set()
        self._depths: dict[ir.Var, int] = {}
        self._block(block, [])
        self.add(seeds)

    def add(self, seeds: Iterable[ir.Var]) -> None:
        pending: list[object] = [*seeds, *self._users.pop(None, ())]
        while pending:
            if (node := pending.pop()) not in self._varying:
                self._varying.add(node)
                pending += self._users.get(node, ())

    def varies(self, expression: ir.Expr) -> bool:
        return any(var in self._varying for var in variables_read(expression))

    def diverges(self, statement: ir.Stmt) -> bool:
        """Whether lanes may take different branches, or go round a different number of times."""
        return id(statement) in self._varying

    def is_masked(self, var: ir.Var) -> bool:
        """Whether some lanes may skip an assignment, and then read the older value."""
        return not self._varying.isdisjoint(self._controls[var])

    def _depend(self, node: object, sources: Iterable[object]) -> None:
        for source in sources:
            self._users[source].append(node)

    def _block(self, block: ir.Block, around: list[tuple[ir.Stmt, ir.Block]]) -> None:
        for statement in block:
            self._depths.update(dict.fromkeys(traversal.declared(statement), len(around)))
            sources: list[object] = [*variables_read(statement)]
            match statement:
                case ir.If() | ir.While() | ir.For():
                    if not waits(statement):  # the barrier check has shown that the group agrees
                        self._depend(id(statement), sources)
                        if isinstance(statement, ir.For):
                            bounds = variables_read(statement.start) + variables_read(
                                statement.step
                            )
                            self._depend(statement.counter, bounds)
                    for inner in traversal.blocks(statement):
                        self._block(inner, [*around, (statement, inner)])
                    continue
                case ir.Break() if not all(isinstance(s, ir.If) for s, _ in around):
                    depth = max(i for i, (s, _) in enumerate(around) if not isinstance(s, ir.If))
                    loop, *branches = (s for s, _ in around[depth:])
                    if not waits(loop):
                        self._depend(id(loop), map(id, branches))
                case ir.Allocate(var):
                    self._depend(var, [None])
                case _ if statement.effects:
                    sources.append(None)
            for var in traversal.assigned(statement):
                within = around[self._depths.get(var, 0) :]
                controls = [id(s) for s, inner in within if self._outlives(var, inner)]
                self._controls[var] += controls
                self._depend(var, [*sources, *controls])


def waits(statement: ir.Stmt) -> bool:
    """For all the lanes, and not just a subgroup of them."""
    return Effect.WAITS_FOR_GROUP in statement.effects
