"""Runs a row of work-items one subgroup at a time, wherever it has to do with subgroups.

What a subgroup agrees on is then uniform, and its barriers are cut at as a group's are. Rows must
be whole subgroups; those of any other group are emulated beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from polykern.targets.cpu.groups.ids import subgroup_part
from polykern.targets.cpu.groups.regions import split_at_barriers
from polykern.targets.cpu.profile import SUBGROUP
from polykern.targets.cpu.vectorise.lane_formulas import Formulas
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar, Space


def by_subgroups(
    region: ir.For, width: int, share: bool, finish: Callable[[ir.For, int], ir.Block]
) -> ir.Block:
    """`finish` takes each loop over lanes that results, and its length."""
    lane, span = region.counter, region.span
    formulas, type = Formulas(region.body, [lane]), builder.scalar(lane)
    parts = (subgroup_part(e, formulas) for e in traversal.all_expressions(region.body))
    if not (region.effects & Effect.WAITS or any(parts)):
        return finish(region, width)
    counter, zero = builder.temporary("subgroup", type), builder.number(0, type)
    subgroup = counter if width > SUBGROUP else zero
    place = builder.op("add", builder.op("mul", subgroup, builder.number(SUBGROUP, type)), lane)

    def respell(expression: ir.Expr) -> ir.Expr:
        if part := subgroup_part(expression, formulas):
            return builder.cast(lane if part == "lane" else subgroup, builder.scalar(expression))
        if expression is lane:
            return place
        return fold(traversal.map_operands(expression, respell))

    exchanges = _Exchanges(lane)
    body = map_statements(
        region.body, lambda s: exchanges.statement(traversal.map_operands(s, respell))
    )
    body = map_statements(
        split_at_barriers(body, {lane: SUBGROUP}, share),
        lambda s: finish(s, SUBGROUP) if isinstance(s, ir.For) and s.counter is lane else (s,),
    )
    body = (*exchanges.arrays, *body)
    if subgroup is zero:
        return body
    return (builder.count_up(counter, zero, builder.number(width // SUBGROUP, type), body, span),)


class _Exchanges:
    """Each goes through an array of its own, so it needs only the barrier before the reads."""

    def __init__(self, lane: ir.Var) -> None:
        self.arrays: list[ir.Stmt] = []
        self._lane = builder.cast(lane, Scalar.INT32)

    def statement(self, statement: ir.Stmt) -> Iterator[ir.Stmt]:
        match statement:
            case ir.Barrier():
                yield ir.Barrier(span=statement.span, comment=statement.comment)
            case ir.Exchange("ballot"):
                yield from self._ballot(statement)
            case ir.Exchange():
                yield from self._shuffle(statement)
            case _:
                yield statement

    def _array(self, name: str, type: Scalar, length: int, span: Span) -> ir.Var:
        var = ir.Var(name, Buffer(type, Space.SHARED, (length,)), generated=True)
        self.arrays.append(ir.Allocate(var, (_int(length),), span=span))
        return var

    def _ballot(self, ballot: ir.Exchange) -> Iterator[ir.Stmt]:
        span, votes = ballot.span, self._array("votes", Scalar.UINT32, SUBGROUP, ballot.span)
        vote = builder.op("shl", builder.cast(ballot.operands[0], Scalar.UINT32), self._lane)
        bits, voter = builder.temporary("bits", Scalar.UINT32), builder.temporary(
            "voter", Scalar.INT32
        )
        count = ir.Assign(bits, builder.op("bit_or", bits, ir.Element(votes, (voter,))), span=span)
        yield ir.Store(ir.Element(votes, (self._lane,)), vote, span=span, comment=ballot.comment)
        yield ir.Barrier(span=span)
        yield ir.Assign(bits, builder.zero(Scalar.UINT32), "variable", span=span)
        yield builder.count_up(voter, _int(0), _int(SUBGROUP), (count,), span)
        yield ir.Assign(
            ballot.result, builder.cast(bits, Scalar.UINT64), ballot.declares, span=span
        )

    def _shuffle(self, shuffle: ir.Exchange) -> Iterator[ir.Stmt]:
        (value, operand), span, lane = shuffle.operands, shuffle.span, self._lane
        type, known = builder.scalar(value), integer_value(operand)
        if known is None:
            operand = builder.temporary("by", Scalar.INT32)
            yield builder.define(operand, shuffle.operands[1], span)
        # With a second copy after the first, a shift reads consecutive elements in every lane.
        copies = 2 if shuffle.kind in ("shuffle_up", "shuffle_down") else 1
        offered = self._array("offered", type, copies * SUBGROUP, span)
        own = ir.Element(offered, (lane,))
        yield ir.Store(own, value, span=span, comment=shuffle.comment)
        if copies == 2:
            again = ir.Element(offered, (builder.op("add", lane, _int(SUBGROUP)),))
            yield ir.Store(again, own, span=span)
            step = operand if shuffle.kind == "shuffle_down" else builder.op("neg", operand)
            source, index = builder.op("add", lane, step), builder.op("add", lane, _wrapped(step))
        else:
            source = operand if shuffle.kind == "shuffle" else builder.op("bit_xor", lane, operand)
            index = _wrapped(source)
        yield ir.Barrier(span=span)
        result: ir.Expr = ir.Element(offered, (index,))
        if copies == 2 or known not in range(SUBGROUP):
            other, kept = builder.temporary("other", type), builder.temporary("own", type)
            yield from (builder.define(other, result, span), builder.define(kept, own, span))
            limit = builder.number(SUBGROUP, Scalar.UINT32)
            exists = builder.op("lt", builder.cast(source, Scalar.UINT32), limit)
            result = ir.Select(exists, other, kept, type)
        yield ir.Assign(shuffle.result, result, shuffle.declares, span=span)


def _int(value: int) -> ir.Literal:
    return builder.number(value, Scalar.INT32)


def _wrapped(lane: ir.Expr) -> ir.Expr:
    known = integer_value(lane)
    return (
        builder.op("bit_and", lane, _int(SUBGROUP - 1)) if known is None else _int(known % SUBGROUP)
    )
