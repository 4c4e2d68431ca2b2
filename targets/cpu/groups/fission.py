"""Cuts a block that every lane runs into loops over the lanes, with uniform code between them.

Work-items of a race-free kernel cannot tell in which order they run between two barriers, so a
cut is right anywhere. The loops over lanes are called regions.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

from polykern.targets.cpu.groups.keep import keep
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.groups.settle import capture_uniform_parts
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import effects_of
from polykern.transpiler.ir.rebuilding import map_statements

MAX_REGION_WEIGHT = 250  # the C compiler takes too long over a heavier loop


class Lanes(NamedTuple):
    """The lanes that run some code. There is at least one."""

    start: ir.Expr
    stop: ir.Expr


def map_regions(block: ir.Block, lane: ir.Var, change: Callable[[ir.For], ir.Block]) -> ir.Block:
    return map_statements(
        block, lambda s: change(s) if isinstance(s, ir.For) and s.counter is lane else (s,)
    )


@dataclasses.dataclass
class _Region:
    statements: list[ir.Stmt] = dataclasses.field(default_factory=list)
    mentions: dict[ir.Var, None] = dataclasses.field(default_factory=dict)
    has_effects: bool = False
    weight: int = 0

    def add(self, block: ir.Block) -> None:
        self.statements += block
        self.weight += weight(block)
        self.mentions |= traversal.mentions(block)
        self.has_effects |= bool(effects_of(block))

    def commutes(self, uniform: ir.Block) -> bool:
        """Whether uniform code that follows these statements may run before them."""
        return not (
            traversal.breaks_out(uniform)
            or (self.has_effects and accesses.touches_memory(uniform))
            or any(var in self.mentions for var in traversal.writes(uniform))
        )


class Fission(ABC):
    def __init__(self, block: ir.Block, extents: Mapping[ir.Var, int], share: bool = True) -> None:
        """`extents` has the counters of the lanes, the fastest last, and their most values.
        Without `share`, each lane computes even uniform values for itself."""
        self._extents = extents
        self._body = capture_uniform_parts(block, list(extents)) if share else block
        self._in_loops: dict[ir.Var, None] = {}  # what the lifted loops mention
        self.formulas = Formulas(self._body, list(extents))
        if not share:
            simple = tuple(s for s in traversal.statements(block) if not traversal.blocks(s))
            self.formulas.assume_varying(traversal.writes(simple))

    @abstractmethod
    def cut_at(self, statement: ir.Stmt, lanes: Lanes) -> ir.Block | None:
        """What replaces a statement that should stand outside the regions, if this one should."""

    @abstractmethod
    def wants(self, statement: ir.Stmt) -> bool:
        """Whether `cut_at` would take a loop."""

    def is_apart(self, statement: ir.Stmt, region: ir.Block) -> bool:
        """Whether a statement had better start a region than join the one before it."""
        return False

    def split(self, lanes: Lanes) -> ir.Block:
        self._leave_loops_whole(self._body)
        private = [s for s in self._body if isinstance(s, ir.Allocate)]
        block = self.block(tuple(s for s in self._body if not isinstance(s, ir.Allocate)), lanes)
        return keep(block, self.formulas, self._extents, private, self._in_loops)

    def block(self, block: ir.Block, lanes: Lanes) -> ir.Block:
        result: list[ir.Stmt] = []
        region = _Region()
        comments: list[ir.Stmt] = []  # they go wherever the next statement does
        for statement in block:
            if isinstance(statement, ir.Comment | ir.Blank):
                comments.append(statement)
                continue
            if isinstance(statement, ir.Assign) and statement.var in self.formulas.definitions:
                continue
            if self._is_uniform(statement):
                outside: ir.Block | None = (statement,)
                cuts = not region.commutes((statement,))
            else:
                outside, cuts = self.cut_at(statement, lanes), True
                if outside is None and self._steers_uniform_code(statement):
                    outside = (self.lift(statement, lanes),)
            if outside is None:
                is_full = region.weight > MAX_REGION_WEIGHT
                cuts = is_full or self.is_apart(statement, tuple(region.statements))
            if cuts:
                result += self.region(tuple(region.statements), lanes)
                region = _Region()
            if outside is None:
                region.add((*comments, statement))
            else:
                result += (*comments, *outside)
            comments = []
        return (*result, *self.region(tuple(region.statements), lanes), *comments)

    def lift(self, statement: ir.Stmt, lanes: Lanes) -> ir.Stmt:
        """A branch or a loop that all lanes agree on, with the regions inside it."""
        statement = traversal.map_operands(statement, self.formulas.written_out)
        statement = traversal.map_blocks(statement, lambda inner: self.block(inner, lanes))
        if not isinstance(statement, ir.If):
            self._in_loops |= traversal.mentions((statement,))
        return statement

    def region(self, block: ir.Block, lanes: Lanes) -> ir.Block:
        """A loop over the lanes, which starts by computing the formulas that it reads."""
        if not block:
            return ()
        present = {var for s in traversal.statements(block) for var in traversal.declared(s)}
        needed: list[ir.Stmt] = []

        def need(var: ir.Var) -> None:
            if var not in present and var in self.formulas.definitions:
                present.add(var)
                for source in variables_read(self.formulas.definitions[var]):
                    need(source)
                needed.append(self.formulas.definitions[var])

        for var in traversal.mentions(block):
            need(var)
        return (builder.count_up(self.formulas.lane, *lanes, (*needed, *block), block[0].span),)

    def _is_uniform(self, statement: ir.Stmt) -> bool:
        """Whether running a statement once does the work of every lane."""
        block = (statement,)
        return not effects_of(block) and not any(
            map(self.formulas.varies, traversal.mentions(block))
        )

    def _uniform_results(self, statement: ir.Stmt) -> list[ir.Var]:
        block = (statement,)
        own = {var for s in traversal.statements(block) for var in traversal.declared(s)}
        return [v for v in traversal.writes(block) if v not in own and not self.formulas.varies(v)]

    def _steers_uniform_code(self, statement: ir.Stmt) -> bool:
        return traversal.breaks_out((statement,)) or bool(self._uniform_results(statement))

    def _leave_loops_whole(self, block: ir.Block) -> None:
        """Gives each lane its own copy of what a loop that stays inside a region assigns."""
        self.formulas.assume_varying(
            [
                var
                for statement in traversal.statements(block)
                if isinstance(statement, ir.While | ir.For)
                and not (self.wants(statement) or self._is_uniform(statement))
                for var in self._uniform_results(statement)
            ]
        )
