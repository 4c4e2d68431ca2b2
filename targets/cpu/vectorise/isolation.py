"""Chooses the stretches of a block that run lane by lane as a whole.

They are those in which a variable lives that no register can hold, and the loops that a work-item
runs better alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from polykern.targets.cpu.vectorise.departures import with_own_counters
from polykern.targets.cpu.vectorise.lane_by_lane import Serial
from polykern.targets.cpu.vectorise.memory.places import root
from polykern.targets.cpu.vectorise.registers import has_register, register_for
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, substitute_all
from polykern.transpiler.ir.types import Buffer, Pointer, Space
from polykern.transpiler.passes.declare import Declaring, declarations

MAX_PRIVATE_BYTES = 4096  # of one lane's arrays, if they are to have a copy for each lane
_EXTENT = "this holds up to its last use"

Chooser = Callable[[ir.For, Shapes], str | None]


def isolate(
    block: ir.Block, lane: ir.Var | None, varying: Iterable[ir.Var], alone: Chooser
) -> tuple[ir.Block, Shapes]:
    """`alone` gives a reason for each loop that is better run so."""
    seeds = set(varying)
    block = map_statements(_without_views(block), _without_else)
    block = with_own_counters(block, lambda each: Shapes(each, lane, seeds))
    while True:
        shapes = Shapes(block, lane, seeds)
        isolator = _Isolator(
            shapes, _own_vectors(block, shapes, alone) | _unfit_arrays(block), alone
        )
        isolated = isolator.block(block)
        if not isolator.found:
            return block, shapes
        block = isolated
        seeds.update(traversal.writes(tuple(isolator.found)))


def _without_else(branch: ir.Stmt) -> ir.Block:
    """What follows a `break` needs no mask but the loop's own."""
    match branch:
        case ir.If(_, (*_, ir.Break()), otherwise) if type(branch) is ir.If:
            return replace(branch, otherwise=()), *otherwise
    return (branch,)


def _without_views(block: ir.Block) -> ir.Block:
    """Writes each view that is taken once in its place, which leaves an index to vary."""
    views: dict[ir.Var, ir.Expr] = {}

    def change(statement: ir.Stmt) -> ir.Block:
        match statement:
            case ir.Assign(
                var, ir.Address(ir.Element(ir.Var() as array, indices)) as view, "const"
            ):
                if array in views or array not in written:
                    starts = tuple(builder.temporary(f"{var.name}_start", i.type) for i in indices)
                    views[var] = replace(view, element=ir.Element(views.get(array, array), starts))
                    pairs = zip(starts, indices, strict=True)
                    return tuple(builder.define(*pair, statement.span) for pair in pairs)
            case ir.Assign(var, ir.Var(type=Pointer()) as array, "const") if var.type == array.type:
                if array in views or array not in written:
                    views[var] = views.get(array, array)
                    return ()
        return (statement,)

    written = set(traversal.writes(block))
    if not any(isinstance(var.type, Pointer) for var in written):
        return block
    return substitute_all(map_statements(block, change), views)


def private_bytes(block: ir.Block) -> dict[ir.Var, int]:
    """What each array of a block takes for a lane, if registers can hold its elements."""
    arrays = (s.var for s in block if isinstance(s, ir.Allocate))
    return {
        var: math.prod(var.type.shape) * register_for(var.type.element).lane.itemsize
        for var in arrays
        if isinstance(var.type, Buffer) and has_register(var.type.element)
    }


def _unfit_arrays(block: ir.Block) -> dict[ir.Var, str]:
    sizes = private_bytes(block)
    arrays = [s.var for s in block if isinstance(s, ir.Allocate)]
    unfit = {var: "holds structs" for var in arrays if var not in sizes}
    while sum(sizes.values()) > MAX_PRIVATE_BYTES:
        del sizes[largest := max(sizes, key=sizes.__getitem__)]
        unfit[largest] = f"takes private memory past {MAX_PRIVATE_BYTES} bytes"
    expressions = list(traversal.all_expressions(block)) if arrays else []
    indexed = {id(e.array) for e in expressions if isinstance(e, ir.Element)}
    for view in expressions:
        if isinstance(view, ir.Address) and id(view) not in indexed:
            unfit |= {
                array: "is passed to a helper, or has a view taken"
                for array in arrays
                if array is root(view)
            }
    return unfit


def _own_vectors(block: ir.Block, shapes: Shapes, alone: Chooser) -> dict[ir.Var, str]:
    """The private arrays whose deepest loops are best vectorised along them."""
    arrays = [s.var for s in block if isinstance(s, ir.Allocate)]
    deepest: dict[ir.Var, tuple[int, bool]] = {}

    def visit(block: ir.Block, depth: int) -> None:
        for statement in block:
            is_loop = isinstance(statement, ir.For | ir.While)
            for inner in traversal.blocks(statement):
                visit(inner, depth + is_loop)
            for array in filter(
                traversal.mentions((statement,)).__contains__, arrays if is_loop else ()
            ):
                is_along = isinstance(statement, ir.For) and alone(statement, shapes) == ""
                deepest[array] = max(deepest.get(array, (0, False)), (depth, is_along))

    visit(block if arrays else (), 0)
    return {array: "" for array, (_, is_along) in deepest.items() if is_along}


class _Isolator:
    def __init__(self, shapes: Shapes, unfit: dict[ir.Var, str], alone: Chooser) -> None:
        self.found: list[ir.Stmt] = []
        self._shapes, self._unfit, self._alone = shapes, unfit, alone

    def block(self, block: ir.Block) -> ir.Block:
        # An array is allocated where it is first needed, so that what comes before is not held up.
        waiting = {s.var: s for s in block if isinstance(s, ir.Allocate) and s.var in self._unfit}
        statements: list[ir.Stmt] = []
        for statement in block:
            if not (isinstance(statement, ir.Allocate) and statement.var in waiting):
                mentioned = traversal.mentions((statement,)) if waiting else ()
                statements += [waiting.pop(var) for var in mentioned if var in waiting]
                statements.append(statement)
        last: dict[ir.Var, int] = {}
        done: list[ir.Stmt] = []
        position = 0
        while position < len(statements):
            if (reason := self._lacks_registers(statements[position])) is None:
                done.append(self._statement(statements[position]))
                position += 1
                continue
            last = last or {
                v: k for k, s in enumerate(statements) for v in traversal.mentions((s,))
            }
            start = end = position
            while position <= end:
                if self._lacks_registers(statements[position]) is not None:
                    end = max(end, *(last[v] for v in traversal.declared(statements[position])))
                position += 1
            escaping = {var for var, place in last.items() if place > end}
            done += self._serial(statements[start:position], escaping, reason)
        return tuple(done)

    def _lacks_registers(self, statement: ir.Stmt) -> str | None:
        if isinstance(statement, ir.Allocate):
            why = self._unfit.get(statement.var)
            return why and f"`{statement.var.name}` {why}; {_EXTENT}"
        for var in declarations(statement):
            if self._shapes.varies(var) and not has_register(var.type):
                kind = "a view" if isinstance(var.type, Pointer) else "a struct"
                return f"`{var.name}` is {kind} that differs between work-items; {_EXTENT}"
        return None

    def _statement(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, Serial):
            return statement
        if isinstance(statement, ir.For) and not any(
            map(_is_private, traversal.mentions(statement.body))
        ):
            reason = self._alone(statement, self._shapes)
            if reason is not None:
                return self._serial([statement], set(), reason)[-1]
        statement = traversal.map_blocks(statement, self.block)
        if isinstance(statement, ir.For | ir.While) and (part := _leaving(statement.body)):
            return self._serial([statement], set(), part.reason)[-1]
        return statement

    def _serial(self, statements: list[ir.Stmt], escaping: set[ir.Var], reason: str) -> ir.Block:
        """What later statements read is declared before it."""
        before: list[ir.Stmt] = []
        inside: list[ir.Stmt] = []
        for statement in statements:
            if escaping.isdisjoint(traversal.declared(statement)):
                inside.append(statement)
            elif isinstance(statement, Declaring):
                before += (ir.Declare(var, span=statement.span) for var in declarations(statement))
                inside.append(replace(statement, declares=None))
            else:
                before.append(statement)
        span = next(s.span for s in statements if not isinstance(s, ir.Allocate))
        self.found.append(Serial(builder.TRUE, tuple(inside), reason=reason, span=span))
        return (*before, self.found[-1])


def _is_private(var: ir.Var) -> bool:
    return isinstance(var.type, Buffer) and var.type.space is Space.PRIVATE


def _leaving(body: ir.Block) -> Serial | None:
    """A part that would leave the loop over lanes, where it means to leave this one."""
    for statement in body:
        if isinstance(statement, Serial):
            if traversal.breaks_out(statement.then):
                return statement
        elif isinstance(statement, ir.If) and (
            part := _leaving(statement.then + statement.otherwise)
        ):
            return part
    return None
