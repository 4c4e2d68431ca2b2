"""Loads a lane's own scattered elements once, ahead of a loop that moves outside the lanes.

Otherwise each round would gather `bodies[i, 0]` again. A copy of the loop, cut down to its tests,
runs up to the first round that would load them, so nothing is read that the loop would skip.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from polykern.targets.cpu.locality.interchange import should_interchange
from polykern.targets.cpu.vectorise import guards
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.costs import is_cheap
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Scalar

_Loop = ir.For | ir.While


def hoist_gathers(block: ir.Block, lane: ir.Var) -> ir.Block:
    if not traversal.contains(block, ir.For, ir.While):
        return block
    formulas = Formulas(block, [lane])

    def visit(block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for statement in block:
            rebuilt = traversal.map_blocks(statement, visit)
            if isinstance(statement, _Loop) and _is_chosen(statement, formulas):
                assert isinstance(rebuilt, _Loop)
                result += _hoist(rebuilt, formulas)
            else:
                result.append(rebuilt)
        return tuple(result)

    return visit(block)


def _is_chosen(loop: _Loop, formulas: Formulas) -> bool:
    return _only_reads(loop) and should_interchange(loop, formulas)


def _only_reads(loop: _Loop) -> bool:
    """Of global memory, and in every round."""
    return not traversal.breaks_out(loop.body) and not any(
        accesses.is_global(s.element.array) if isinstance(s, ir.Store) else s.effects
        for s in traversal.statements(loop.body)
        if not traversal.blocks(s)
    )


def _hoist(loop: _Loop, formulas: Formulas) -> ir.Block:
    hoister = _Hoister(loop, formulas, set(traversal.writes((loop,))))
    body = hoister.block(loop.body, [], {})
    return (*hoister.before, dataclasses.replace(loop, body=body))


@dataclasses.dataclass
class _Hoister:
    loop: _Loop
    formulas: Formulas
    changing: set[ir.Var]
    before: list[ir.Stmt] = dataclasses.field(default_factory=list)

    def block(self, block: ir.Block, path: list[ir.Expr], known: dict[ir.Expr, ir.Var]) -> ir.Block:
        """A lane gets here in the rounds in which all of `path` holds."""
        new = {
            load: builder.temporary(f"{variables_read(load)[0].name}_own", builder.scalar(load))
            for statement in block
            for load in accesses.certain_loads(statement)
            if load not in known and self._is_gather(load)
        }
        if new:
            self.before += self._probe(path, new)
        known = known | new

        def change(e: ir.Expr) -> ir.Expr:
            if isinstance(e, ir.Address):
                return e
            is_known = accesses.is_load(e) and e in known
            return known[e] if is_known else traversal.map_operands(e, change)

        result = []
        for statement in block:
            if isinstance(statement, ir.If) and (test := self._foreseen(statement.condition)):
                opposite = builder.negation(test)
                statement = dataclasses.replace(
                    statement,
                    then=self.block(statement.then, [*path, test], known),
                    otherwise=self.block(statement.otherwise, [*path, opposite], known),
                )
            elif known:
                (statement,) = map_statements(
                    (statement,), lambda s: (traversal.map_operands(s, change),)
                )
            result.append(statement)
        return tuple(result)

    def _is_gather(self, load: ir.Expr) -> bool:
        elements = [e for e in traversal.expressions(load) if isinstance(e, ir.Element)]
        slope = self.formulas.element_slope(elements[0])
        return (
            isinstance(load.type, Scalar)
            and slope not in ((0, 1) if isinstance(load, ir.Element) else (0,))
            and all(accesses.is_global(element.array) for element in elements)
            and not any(isinstance(e, ir.Call) for e in traversal.expressions(load))
            and self.changing.isdisjoint(variables_read(self.formulas.written_out(load)))
        )

    def _foreseen(self, condition: ir.Expr) -> ir.Expr | None:
        """A guard, if it can be tested ahead of the loop for any round."""
        test = self.formulas.written_out(condition)
        is_steady = self.changing.intersection(variables_read(test)) <= set(
            traversal.declared(self.loop)
        )
        is_plain = all(map(is_cheap, traversal.expressions(test)))
        return test if is_steady and is_plain and guards.is_guard(test, self.formulas) else None

    def _probe(self, path: list[ir.Expr], loads: dict[ir.Expr, ir.Var]) -> Iterator[ir.Stmt]:
        loop, span = self.loop, self.loop.span
        yield from (ir.Declare(var, zeroed=True, span=span) for var in loads.values())
        body: ir.Block = tuple(
            ir.Assign(var, self.formulas.written_out(e), span=span) for e, var in loads.items()
        )
        if isinstance(loop, ir.While):  # its guards are alike in every round; a copy would not end
            yield ir.If(builder.all_of([loop.condition, *path]), body, span=span)
            return
        body = (*body, ir.Break(span=span))
        body = (ir.If(builder.all_of(path), body, span=span),) if path else body
        probe = dataclasses.replace(loop, body=body, comment=None)
        yield from rename((probe,), {var: builder.twin(var) for var in traversal.declared(loop)})
