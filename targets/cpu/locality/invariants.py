"""Gathers a lane's own elements, such as `bodies[i, 0]`, once for all the rounds of a loop.

Each lane keeps what it loads the first time that it gets there, so nothing is read that the loop
would have skipped.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from functools import partial

from polykern.targets.cpu.vectorise.formulas import Outside
from polykern.targets.cpu.vectorise.memory.places import locate, may_overlap
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.passes.checks.reports import is_report


def keep_gathers(region: ir.For, apart: Container[ir.Expr]) -> ir.For:
    if not traversal.contains(region.body, ir.For, ir.While):
        return region
    shapes = Shapes(region.body, region.counter)

    def visit(block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.For | ir.While):
                keeper = _Keeper(statement, shapes, apart)
                statement = replace(statement, body=keeper.block(statement.body, {}))
                done += keeper.before
            done.append(traversal.map_blocks(statement, visit))
        return tuple(done)

    return replace(region, body=visit(region.body))


class _Keeper:
    def __init__(self, loop: ir.For | ir.While, shapes: Shapes, apart: Container[ir.Expr]) -> None:
        self.before: list[ir.Stmt] = []
        self._shapes, self._apart, self._outside = shapes, apart, Outside(loop)
        self._acts = [
            s for s in traversal.statements(loop.body) if s.effects and not traversal.blocks(s)
        ]

    def block(self, block: ir.Block, known: dict[ir.Expr, ir.Var]) -> ir.Block:
        done: list[ir.Stmt] = []

        def change(value: ir.Expr) -> ir.Expr:
            if isinstance(value, ir.Address):
                return value
            is_known = accesses.is_load(value) and value in known
            return known[value] if is_known else traversal.map_operands(value, change)

        for position, statement in enumerate(block):
            if any(load not in known for load in self._gathers(statement)):
                loads = [load for load in self._certain(block[position:]) if load not in known]
                known = known | self._keep(loads, statement, done)
            statement = traversal.map_operands(statement, change) if known else statement
            done.append(traversal.map_blocks(statement, partial(self.block, known=known)))
        return tuple(done)

    def _certain(self, block: ir.Block) -> dict[ir.Expr, None]:
        """The gathers that a lane goes on to make, whatever it finds."""
        loads: dict[ir.Expr, None] = {}
        for statement in block:
            loads |= dict.fromkeys(self._gathers(statement))
            if traversal.blocks(statement) or isinstance(statement, ir.Invoke):
                break
        return loads

    def _gathers(self, statement: ir.Stmt) -> list[ir.Expr]:
        return [load for load in accesses.certain_loads(statement) if self._is_steady(load)]

    def _is_steady(self, load: ir.Expr) -> bool:
        place = locate(load, self._shapes)
        return bool(
            place
            and accesses.is_global(place.array)
            and place.at.constant_slope not in (0, 1)
            and self._outside.value(place.array)
            and self._outside.value(place.at.value)
            and all(
                (
                    not may_overlap(s.element.array, place.array, self._apart)
                    if isinstance(s, ir.Store | ir.Atomic)
                    else is_report(s)
                )
                for s in self._acts
            )
        )

    def _keep(
        self, loads: list[ir.Expr], at: ir.Stmt, done: list[ir.Stmt]
    ) -> dict[ir.Expr, ir.Var]:
        span, is_kept = at.span, builder.temporary("is_kept", builder.FALSE.type)
        kept = {
            load: builder.temporary(f"own_{variables_read(load)[0].name}", load.type)
            for load in loads
        }
        self.before += (
            ir.Declare(var, zeroed=True, span=span) for var in (is_kept, *kept.values())
        )
        first = (ir.Assign(var, self._written_out(load), span=span) for load, var in kept.items())
        done.append(
            ir.If(
                builder.negation(is_kept),
                (*first, ir.Assign(is_kept, builder.TRUE, span=span)),
                span=span,
            )
        )
        return kept

    def _written_out(self, load: ir.Expr) -> ir.Expr:
        if accesses.is_load(load):
            return traversal.map_operands(load, self._written_out)
        return self._outside.value(load) or load
