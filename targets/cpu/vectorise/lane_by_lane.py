"""Runs what has no vector form for one active lane after another, in their order.

The registers that it reads are spilled to arrays, and those that it assigns are read back.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from polykern.targets.c.halves import bits_of
from polykern.targets.cpu.vectorise.memory.places import root
from polykern.targets.cpu.vectorise.registers import (
    Wide,
    as_pointer,
    has_register,
    integer,
    primitive,
)
from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.rebuilding import map_statements, rename
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.declare import Declaring

if TYPE_CHECKING:
    from polykern.targets.cpu.vectorise.statements import Vectoriser

UNROLLED = 4


@dataclass(frozen=True)
class Serial(ir.If, operands="condition", blocks="then otherwise"):
    """Statements that each lane runs to their end before the next lane starts."""

    reason: str = ""


def unwrapped(block: ir.Block) -> ir.Block:
    return map_statements(block, lambda s: s.then if isinstance(s, Serial) else (s,))


class LaneByLane:
    def __init__(self, vectoriser: Vectoriser) -> None:
        self._vectoriser, self._code, self._shapes = vectoriser, vectoriser.code, vectoriser.shapes

    def value(self, expression: ir.Expr, reason: str | None) -> Wide:
        result = self._shapes.add_varying(builder.temporary("result", expression.type))
        self._vectoriser.declare(result)
        self.run((ir.Assign(result, self._prepared(expression), span=self._code.span),), reason)
        return self._vectoriser.values[result]

    def act(self, statement: ir.Stmt, reason: str | None) -> None:
        """Only the statement itself: its operands are still computed in registers."""
        statement = self._prepared(statement)
        if isinstance(statement, Declaring) and statement.declares:
            for var in traversal.assigned(statement):
                self._vectoriser.declare(var)
            statement = replace(statement, declares=None)
        self.run((statement,), reason)

    def _prepared(self, whole: traversal.Node) -> traversal.Node:
        shapes, shared = self._shapes, dict[ir.Expr, ir.Expr]()
        # A lane may read what an earlier one has stored, as in `counts[j] = counts[j] + 1`.
        late = {root(whole.element.array)} if isinstance(whole, ir.Store) else set()

        def inside(node: Any) -> Any:
            certain = {id(operand) for operand in accesses.certain_operands(node)}
            target = getattr(node, "element", None)

            def operand(value: ir.Expr) -> ir.Expr:
                if id(value) not in certain or not shapes.varies(value) or shapes.slope(value):
                    return value
                parts = traversal.expressions(value)
                is_late = any(isinstance(part, ir.Var) and part in late for part in parts)
                if value is target or is_late or not has_register(value.type):
                    return cast(ir.Expr, inside(value))
                if value not in shared:
                    shared[value] = self._vectoriser.share(value)
                return shared[value]

            return traversal.map_operands(node, operand)

        return cast(traversal.Node, inside(whole))

    def run(self, block: ir.Block, reason: str | None) -> None:
        vectoriser, code, span = self._vectoriser, self._code, self._code.span
        if reason:
            vectoriser.remark("runs lane by lane", reason)
        lane = builder.temporary("l", Scalar.INT32)
        block = self._with_own_elements(unwrapped(block), lane)
        own = {var for s in traversal.statements(block) for var in traversal.declared(s)}
        outer = [v for v in traversal.mentions(block) if v not in own and self._shapes.varies(v)]
        twins, written = {var: builder.twin(var) for var in outer}, set(traversal.writes(block))
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        spilled: dict[ir.Var, Wide] = {}
        for var, twin in twins.items():
            type = builder.scalar(var)
            if slope := self._shapes.slopes.get(var):
                step = builder.op("mul", builder.cast(lane, type), slope)
                before.append(builder.define(twin, builder.op("add", var, step), span))
                continue
            spilled[var], element = self._spill(var, lane)
            before.append(ir.Assign(twin, _from_lane(element, type), "variable", span=span))
            if var in written:
                after.append(ir.Store(element, _to_lane(twin, builder.scalar(element)), span=span))
        self._for_each(lane, (*before, *vectoriser.scalar_code(rename(block, twins)), *after))
        for var in filter(written.__contains__, spilled):
            code.assign(vectoriser.values[var], spilled[var])

    def _spill(self, var: ir.Var, lane: ir.Var) -> tuple[Wide, ir.Element]:
        value = self._vectoriser.values[var]
        register = self._vectoriser.register_of(var)
        array = self._code.buffer(f"{var.name}_lanes", register, len(value))
        elements = tuple(ir.Element(array, (integer(k),)) for k in range(len(value)))
        for element, part in zip(elements, value, strict=True):
            self._code.emit(ir.Store(element, part, span=self._code.span))
        return elements, ir.Element(as_pointer(array, register.lane), (lane,))

    def _for_each(self, lane: ir.Var, body: ir.Block) -> None:
        code, span, mask = self._code, self._code.span, self._vectoriser.mask
        if not mask:
            loop = builder.count_up(lane, integer(0), code.lanes, body, span)
            is_small = len(body) <= 2 * UNROLLED and not any(map(traversal.blocks, body))
            code.emit(replace(loop, hint=ir.Unroll(UNROLLED if is_small else 1)))
            return
        active = builder.temporary("active", Scalar.UINT64)
        rest = builder.op("bit_and", active, builder.op("sub", active, 1))
        lowest = builder.define(lane, primitive("lowest_bit", Scalar.INT32, active), span)
        body = (lowest, ir.Assign(active, rest, span=span), *body)
        code.emit(ir.Assign(active, code.bits(mask), "variable", span=span))
        code.emit(ir.While(builder.op("ne", active, 0), body, span=span))

    def _with_own_elements(self, block: ir.Block, lane: ir.Var) -> ir.Block:
        memory, private = self._vectoriser.memory, self._vectoriser.private
        if private.registers.keys().isdisjoint(traversal.mentions(block)):
            return block

        def own(element: ir.Expr) -> ir.Element | None:
            if isinstance(element, ir.Element) and root(element.array) in private.registers:
                place = memory.place(element)
                assert place
                return traversal.map_operands(private.element(place, lane), read)
            return None

        def read(value: ir.Expr) -> ir.Expr:
            if element := own(value):
                return _from_lane(element, builder.scalar(value))
            return traversal.map_operands(value, read)

        def change(statement: ir.Stmt) -> Iterator[ir.Stmt]:
            if isinstance(statement, ir.Store) and (element := own(statement.element)):
                value = _to_lane(read(statement.value), builder.scalar(element))
                yield replace(statement, element=element, value=value)
            else:
                yield traversal.map_operands(statement, read)

        return map_statements(block, change)


def _from_lane(lane: ir.Expr, type: Scalar) -> ir.Expr:
    if type.is_half:
        return ir.Op("bitcast", (builder.cast(lane, bits_of(type)),), type)
    return builder.cast(lane, type)


def _to_lane(value: ir.Expr, lane: Scalar) -> ir.Expr:
    type = builder.scalar(value)
    if type.is_half:
        value = ir.Op("bitcast", (value,), bits_of(type))
    value = builder.cast(value, lane)
    return builder.op("neg", value) if type is Scalar.BOOL else value
