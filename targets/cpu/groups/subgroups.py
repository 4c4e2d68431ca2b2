"""Runs a row of work-items one subgroup at a time, wherever it has to do with subgroups.

What a subgroup agrees on is then uniform, and its barriers are cut at as a group's are. Rows must
be whole subgroups; those of any other group are emulated beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from polykern.targets.cpu.groups.ids import subgroup_part
from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.groups.regions import split_at_barriers
from polykern.targets.cpu.profile import SUBGROUP
from polykern.transpiler.errors import Span
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import fold, integer_value
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar, Space

_SOURCES = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "bit_xor"}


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
        """The vectoriser makes a permute of a load from so short an array."""
        (value, operand), span, lane = shuffle.operands, shuffle.span, self._lane
        if integer_value(operand) is None:
            operand = builder.temporary("by", Scalar.INT32)
            yield builder.define(operand, shuffle.operands[1], span)
        offered = self._array("offered", builder.scalar(value), SUBGROUP, span)
        yield ir.Store(ir.Element(offered, (lane,)), value, span=span, comment=shuffle.comment)
        yield ir.Barrier(span=span)
        source = (
            builder.op(_SOURCES[shuffle.kind], lane, operand)
            if shuffle.kind in _SOURCES
            else operand
        )
        exists = builder.op("lt", builder.cast(source, Scalar.UINT32), SUBGROUP)
        index = ir.Select(exists, source, lane, Scalar.INT32)
        yield ir.Assign(shuffle.result, ir.Element(offered, (index,)), shuffle.declares, span=span)


def _int(value: int) -> ir.Literal:
    return builder.number(value, Scalar.INT32)
