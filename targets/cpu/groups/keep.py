"""Gives each lane its own element of an array for every variable that outlives a region."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence

from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.plan import shared_bytes
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename, retarget, substitute
from polykern.transpiler.ir.types import Buffer, Pointer, Scalar, Space, Struct

# A private array up to this size has the lane as its last axis, so that lanes are neighbours.
MAX_INTERLEAVED = 64


def keep(
    block: ir.Block,
    formulas: Formulas,
    extents: Mapping[ir.Var, int],
    private: Sequence[ir.Allocate],
    in_loops: Container[ir.Var],
) -> ir.Block:
    """Finishes a split block, which does not yet allocate its `private` arrays."""
    census = _Census(formulas)
    census.visit(block)
    addressed = {
        e.element.array for e in traversal.all_expressions(block) if isinstance(e, ir.Address)
    }
    points = any(isinstance(v.type, Pointer) and v.type.space is Space.PRIVATE for v in census.kept)
    local = {}
    for allocation in private:
        var = allocation.var
        # Only the private arrays of one run of one region can do without a copy for each lane.
        escapes = var in in_loops or (points and var in addressed) or shared_bytes(allocation)
        if census.uses[var] == 1 and not escapes:
            local[var] = allocation
        elif census.uses[var]:
            census.kept[var] = None
    arrays = {var: _Array(var, extents, var in addressed) for var in census.kept}
    body = _Keeper(formulas.lane, extents, arrays, local).outside(block)
    return (*(array.allocate(block[0]) for array in arrays.values()), *body)


class _Census:
    def __init__(self, formulas: Formulas) -> None:
        self.kept: dict[ir.Var, None] = {}
        self.uses: Counter[ir.Var] = Counter()  # of an array: 1 if only one region mentions it
        self._formulas = formulas

    def visit(self, block: ir.Block) -> None:
        for statement in block:
            if isinstance(statement, ir.For) and statement.counter is self._formulas.lane:
                inner = traversal.statements((statement,))
                own = {var for s in inner for var in traversal.declared(s)}
                self._count([v for v in traversal.mentions(statement.body) if v not in own], 1)
            else:
                self._count(variables_read(statement), 2)
                for nested in traversal.blocks(statement):
                    self.visit(nested)

    def _count(self, variables: list[ir.Var], uses: int) -> None:
        for var in variables:
            if isinstance(var.type, Buffer):
                self.uses[var] += uses
            elif self._formulas.varies(var) and var not in self._formulas.lanes:
                self.kept[var] = None


class _Array:
    """Every lane's copy of a variable or a private array. A pointer is kept as its bits."""

    def __init__(self, var: ir.Var, extents: Mapping[ir.Var, int], addressed: bool) -> None:
        own = var.type.shape if isinstance(var.type, Buffer) else ()
        self._lanes = tuple(extents)
        is_private = isinstance(var.type, Buffer) and var.type.space is Space.PRIVATE
        self._interleaved = is_private and not addressed and math.prod(own) <= MAX_INTERLEAVED
        shape = (*own, *extents.values()) if self._interleaved else (*extents.values(), *own)
        match var.type:
            case Buffer(element) | (Scalar() | Struct() as element):
                # Vectors load and store bools as bytes.
                element = Scalar.UINT8 if var.type is Scalar.BOOL else element
            case Pointer():
                element = Scalar.UINT64
        self.type = Buffer(element, Space.SHARED, shape)
        self.var = ir.Var(var.name, self.type, generated=var.generated)

    def allocate(self, near: ir.Stmt) -> ir.Allocate:
        extents = tuple(ir.Literal(n, Scalar.INT32) for n in self.type.shape)
        return ir.Allocate(self.var, extents, span=near.span)

    def element(self, indices: tuple[ir.Expr, ...] = ()) -> ir.Element:
        order = (*indices, *self._lanes) if self._interleaved else (*self._lanes, *indices)
        return ir.Element(self.var, order)

    def store(self, value: ir.Expr, origin: ir.Stmt) -> ir.Store:
        if value.type != self.type.element:
            value = builder.cast(value, builder.scalar(self.element()))
        return ir.Store(self.element(), value, span=origin.span, comment=origin.comment)


@dataclasses.dataclass
class _Keeper:
    lane: ir.Var
    extents: Mapping[ir.Var, int]
    arrays: Mapping[ir.Var, _Array]
    local: Mapping[ir.Var, ir.Allocate]

    def outside(self, block: ir.Block) -> ir.Block:
        return tuple(map(self._statement, block))

    def _statement(self, statement: ir.Stmt) -> ir.Stmt:
        if isinstance(statement, ir.For) and statement.counter is self.lane:
            own = [self.local[v] for v in traversal.mentions(statement.body) if v in self.local]
            body = self._with_copies(statement.body)
            body = map_statements(traversal.rewrite_block(body, self._read), self._write)
            return dataclasses.replace(statement, body=(*own, *body))
        # What a branch around a barrier tests is the same for all, so the first lane's will do.
        first = {lane: builder.number(0, builder.scalar(lane)) for lane in self.extents}
        statement = traversal.map_operands(
            statement, lambda e: substitute(traversal.rewrite(e, self._read), first)
        )
        return traversal.map_blocks(statement, self.outside)

    def _with_copies(self, body: ir.Block) -> ir.Block:
        """A branch or a loop assigns a copy of a variable, which can stay in a register."""
        nested = tuple(s for s in body if traversal.blocks(s))
        copies = {
            var: builder.twin(var)
            for var in traversal.writes(nested)
            if var in self.arrays and isinstance(var.type, Scalar)
        }
        declared = {var for s in traversal.statements(body) for var in traversal.declared(s)}
        span = body[0].span
        loads = (
            ir.Assign(c, v, "variable", span=span) for v, c in copies.items() if v not in declared
        )
        stores = (ir.Assign(var, copy, span=span) for var, copy in copies.items())
        return (*loads, *rename(body, copies), *stores) if copies else body

    def _read(self, expression: ir.Expr) -> ir.Expr:
        match expression:
            case ir.Element(ir.Var(type=Buffer()) as var, indices) if var in self.arrays:
                return self.arrays[var].element(indices)
            case ir.Var(type=Struct()) if expression in self.arrays:
                return self.arrays[expression].element()
            case ir.Var(type=Scalar() | Pointer() as type) if expression in self.arrays:
                return builder.cast(self.arrays[expression].element(), type)  # type: ignore[arg-type]
        return expression

    def _write(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        match statement:
            case ir.Declare(var, zeroed) if var in self.arrays:
                if zeroed:
                    array = self.arrays[var]
                    yield array.store(builder.zero(array.type.element), statement)
            case ir.Assign(var, value) if var in self.arrays:
                yield self.arrays[var].store(value, statement)
            case ir.Atomic() | ir.Invoke() | ir.Exchange():
                new = {
                    v: builder.twin(v) for v in traversal.assigned(statement) if v in self.arrays
                }
                if new:
                    yield from (ir.Declare(var, span=statement.span) for var in new.values())
                    statement = dataclasses.replace(statement, declares=None)
                yield retarget(statement, new)
                yield from (self.arrays[old].store(var, statement) for old, var in new.items())
            case _:
                yield statement
