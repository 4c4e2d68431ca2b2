"""Declares each variable in the innermost block that can hold it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace

from polykern.transpiler.analysis.flow import Flow, variables_read
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import traversal
from polykern.transpiler.ir.rebuilding import map_functions, map_statements, remains
from polykern.transpiler.ir.types import Buffer

# The way to a statement: its position in a block, then which of its blocks, then a position in
# that, and so on.
_Path = tuple[int, ...]

Declaring = ir.Assign | ir.Atomic | ir.Invoke | ir.Exchange


def declare_variables(kernel: ir.Kernel) -> ir.Kernel:
    return map_functions(kernel, declare)


def declare(function: ir.Function) -> ir.Function:
    """Discards the declarations that a function has, and makes them afresh."""
    function = replace(function, body=undeclared(function.body))
    return replace(function, body=_Declarer(function).block(function.body, ()))


def undeclared(block: ir.Block) -> ir.Block:
    return map_statements(block, _undeclared)


def declarations(statement: ir.Stmt) -> tuple[ir.Var, ...]:
    """The variables that `declare` has made a statement declare."""
    if isinstance(statement, ir.Declare):
        return (statement.var,)
    if isinstance(statement, Declaring) and statement.declares:
        return traversal.assigned(statement)
    return ()


def _undeclared(statement: ir.Stmt) -> ir.Block:
    if isinstance(statement, ir.Declare):
        return remains(statement)
    if isinstance(statement, Declaring) and statement.declares:
        return (replace(statement, declares=None),)
    return (statement,)


@dataclass
class _Extent:
    """The first and the last statement that mention a variable."""

    first: _Path
    last: _Path
    outermost_loop: _Path | None  # around the first
    assignments: int = 0

    def start(self) -> _Path:
        """The first statement that holds a mention, in the innermost block that holds them all."""
        length = 1
        while (
            length < min(len(self.first), len(self.last))
            and self.first[length - 1 : length + 1] == self.last[length - 1 : length + 1]
        ):
            length += 2
        return self.first[:length]


class _Declarer:
    def __init__(self, function: ir.Function) -> None:
        self._extents: dict[ir.Var, _Extent] = {}
        self._declared = set(function.parameters)
        self._measure(function.body, (), None)
        self._zeroed = Flow(function).read_unassigned()
        self._starting: dict[_Path, list[ir.Var]] = defaultdict(list)
        for var, extent in self._extents.items():
            if var not in self._declared and not isinstance(var.type, Buffer):
                start = extent.start()
                if var in self._zeroed and extent.outermost_loop:
                    # It may be read in a later round of any loop around it.
                    start = min(start, extent.outermost_loop, key=len)
                self._starting[start].append(var)

    def _measure(self, block: ir.Block, path: _Path, loop: _Path | None) -> None:
        for position, statement in enumerate(block):
            here = (*path, position)
            assigned = traversal.assigned(statement)
            for var in (*assigned, *variables_read(statement)):
                self._extents.setdefault(var, _Extent(here, here, loop)).last = here
            for var in assigned:
                self._extents[var].assignments += 1
            if isinstance(statement, ir.For):
                self._declared.add(statement.counter)
            inner_loop = loop or (here if isinstance(statement, ir.For | ir.While) else None)
            for which, inner in enumerate(traversal.blocks(statement)):
                self._measure(inner, (*here, which), inner_loop)

    def block(self, block: ir.Block, path: _Path) -> ir.Block:
        declared: list[ir.Stmt] = []
        for position, statement in enumerate(block):
            here = (*path, position)
            for var in self._starting.get(here, ()):
                if (
                    isinstance(statement, Declaring)
                    and traversal.assigned(statement) == (var,)
                    and var not in self._zeroed
                ):
                    once = self._extents[var].assignments == 1
                    statement = replace(statement, declares="const" if once else "variable")
                else:
                    declared.append(ir.Declare(var, var in self._zeroed, span=statement.span))
            declared.append(self._inside(statement, here))
        return tuple(declared)

    def _inside(self, statement: ir.Stmt, path: _Path) -> ir.Stmt:
        paths = ((*path, which) for which in range(2))
        return traversal.map_blocks(statement, lambda inner: self.block(inner, next(paths)))
