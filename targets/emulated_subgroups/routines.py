"""The functions that stand for subgroup operations. All of a group must call them.

They name shared arrays and the work-item's position freely, until `passing` makes parameters of
those. Each ends in a barrier, so that the next may use the same array.
"""

from __future__ import annotations

import functools
import math

from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Buffer, Scalar, Space

_SOURCES = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "bit_xor"}
_SELECTORS = {"shuffle": "wanted", "shuffle_xor": "mask"}
_BITWISE = {"and": "bit_and", "or": "bit_or", "xor": "bit_xor"}


class Routines:
    def __init__(self, kernel: ir.Kernel, width: int) -> None:
        assert kernel.group_size
        self._index_type = kernel.index_type
        self._span = kernel.function.span
        self._items = math.prod(kernel.group_size)
        self._width = width
        self._functions: set[ir.Function] = set()
        self.arrays: dict[ir.Var, None] = {}
        # The local linear id. It is spelled as a lane of one group-wide subgroup, so that
        # analyses see it vary.
        self.position = ir.Id("lane_id", 0, kernel.index_type)
        self._array = functools.cache(self._new_array)
        self._shuffle = functools.cache(self._new_shuffle)
        self._combine = functools.cache(self._new_combine)

    def __contains__(self, function: ir.Function) -> bool:
        return function in self._functions

    def id(self, kind: str) -> ir.Expr:
        if kind == "subgroup_size":
            return self._index(self._width)
        if self._items <= self._width:
            return self.position if kind == "lane_id" else self._index(0)
        return builder.op("rem" if kind == "lane_id" else "div", self.position, self._width)

    def exchange(self, exchange: ir.Exchange) -> tuple[ir.Function, tuple[ir.Expr, ...]]:
        """The function to call in its place, and the arguments."""
        type = exchange.result.type
        assert isinstance(type, Scalar)
        if exchange.kind != "ballot":
            return self._shuffle(exchange.kind, type), exchange.operands
        bit = builder.op("shl", ir.Cast(exchange.operands[0], type), self.id("lane_id"))
        return self._combine("reduce", "or", type), (bit,)

    def collective(self, function: ir.Function) -> ir.Function | None:
        """A function of the first argument alone, which needs one exchange in place of several."""
        match function.meaning, function.results:
            case ir.Collective("subgroup", kind, str(operator)), [ir.Var(type=Scalar() as type)]:
                takes = OPERATIONS[_BITWISE.get(operator, operator)].kinds
                if type.kind in takes and not type.is_half:  # a long sum of halves is too coarse
                    return self._combine(kind, operator, type)
        return None

    @functools.cached_property
    def vote(self) -> ir.Function:
        span, wanted, found = (
            self._span,
            ir.Var("wanted", Scalar.BOOL),
            ir.Var("found", Scalar.BOOL),
        )
        flag = ir.Element(self._array("vote", Scalar.INT32, 1), (self._index(0),))
        lowered, raised = (ir.Store(flag, ir.Literal(n, Scalar.INT32), span=span) for n in (0, 1))
        return self._function(
            "any_in_group",
            "Whether this is true for any work-item of the group.",
            (wanted,),
            found,
            ir.If(builder.op("eq", self.position, 0), (lowered,), span=span),
            ir.Barrier(span=span),
            ir.If(wanted, (raised,), span=span),
            ir.Barrier(span=span),
            ir.Assign(found, builder.op("ne", flag, 0), span=span),
        )

    def _new_shuffle(self, kind: str, type: Scalar) -> ir.Function:
        span, lanes = self._span, self._array(f"lanes_{type}", type, self._items)
        value, moved = ir.Var("value", type), ir.Var("moved", type)
        selector = ir.Var(_SELECTORS.get(kind, "delta"), Scalar.INT32)
        source = ir.Var("source", Scalar.UINT32)  # so that one below zero is past the last
        named: ir.Expr = ir.Cast(selector, Scalar.UINT32)
        if kind in _SOURCES:
            named = builder.op(_SOURCES[kind], ir.Cast(self.id("lane_id"), Scalar.UINT32), named)
        count = self._count()
        exists = builder.op(
            "lt", source, count if isinstance(count, int) else ir.Cast(count, Scalar.UINT32)
        )
        theirs = self._of_lane(lanes, ir.Cast(source, self._index_type))
        return self._function(
            f"{kind}_{type}",
            "A lane whose source does not exist keeps its own value.",
            (value, selector),
            moved,
            ir.Store(ir.Element(lanes, (self.position,)), value, span=span),
            ir.Barrier(span=span),
            ir.Assign(source, named, span=span),
            ir.Assign(moved, ir.Select(exists, theirs, value, type), span=span),
        )

    def _new_combine(self, kind: str, operator: str, type: Scalar) -> ir.Function:
        span, lanes = self._span, self._array(f"lanes_{type}", type, self._items)
        value, combined = ir.Var("value", type), ir.Var("combined", type)
        total, lane = ir.Var("total", type), ir.Var("lane", self._index_type)
        own = ir.Element(lanes, (self.position,))
        other = ir.Element(lanes, (builder.op("add", self.position, lane),))
        step = ir.Assign(
            total, builder.op(_BITWISE.get(operator, operator), total, other), span=span
        )
        each = (step, ir.Store(other, total, span=span)) if kind == "scan" else (step,)
        count, one = self._count(), self._index(1)
        stop = self._index(count) if isinstance(count, int) else count
        lead: ir.Block = (
            ir.Assign(total, value, span=span),
            ir.For(lane, one, stop, one, 1, each, span=span),
        )
        if kind == "reduce":
            lead += (ir.Store(own, total, span=span),)
        answer = own if kind == "scan" else ir.Element(lanes, (self._first(),))
        return self._function(
            f"subgroup_{kind}_{operator}_{type}",
            "The first lane of each subgroup combines the values of all its lanes.",
            (value,),
            combined,
            ir.Store(own, value, span=span),
            ir.Barrier(span=span),
            ir.If(builder.op("eq", self.id("lane_id"), 0), lead, span=span),
            ir.Barrier(span=span),
            ir.Assign(combined, answer, span=span),
        )

    def _function(
        self,
        name: str,
        docstring: str,
        parameters: tuple[ir.Var, ...],
        result: ir.Var,
        *body: ir.Stmt,
    ) -> ir.Function:
        span, results = self._span, (ir.Var("result", result.type),)
        body += (ir.Barrier(span=span), ir.Return((result,), span=span))
        function = ir.Function(
            name, parameters, results, body, span, docstring, pure=False, prelude=True
        )
        self._functions.add(function)
        return function

    def _new_array(self, name: str, element: Scalar, size: int) -> ir.Var:
        array = ir.Var(name, Buffer(element, Space.SHARED, (size,)), generated=True)
        self.arrays[array] = None
        return array

    def _index(self, value: int) -> ir.Literal:
        return ir.Literal(value, self._index_type)

    def _first(self) -> ir.Expr:
        """The position of this subgroup's first lane."""
        if self._items <= self._width:
            return self._index(0)
        return builder.op("mul", self.id("subgroup_id"), self._width)

    def _of_lane(self, lanes: ir.Var, lane: ir.Expr) -> ir.Element:
        alone = self._items <= self._width
        return ir.Element(lanes, (lane if alone else builder.op("add", self._first(), lane),))

    def _count(self) -> ir.Expr | int:
        """How many lanes this subgroup has."""
        if self._items < self._width or self._items % self._width == 0:
            return min(self._items, self._width)
        return builder.op(
            "min", builder.op("sub", self._index(self._items), self._first()), self._width
        )
