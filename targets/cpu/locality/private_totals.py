"""Gathers a block's `a[index] += v` in memory of its own, and makes the atomic updates at its end.

An element that the whole block shares gets a variable. Otherwise the array's first elements get
bins, which hold all of a small histogram. Nothing else in the kernel may touch such an array.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.analysis import accesses
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import map_statements
from polykern.transpiler.ir.types import Buffer, Scalar, Space

MAX_BINS = 4096
ITEMS_PER_BIN = 4  # so that clearing and emptying the bins is a small part of a block's work


def gatherable(kernel: ir.Kernel, body: ir.Block) -> set[ir.Expr]:
    """The arrays for which that gives the same result. `body` is still one work-item's."""
    if not kernel.disjoint or kernel.function.effects & Effect.FENCE:
        return set()
    updates: dict[ir.Expr, list[ir.Atomic]] = defaultdict(list)
    for statement in traversal.statements(body):
        if isinstance(statement, ir.Atomic) and statement.augmented:
            updates[statement.element.array].append(statement)
    if not updates:
        return set()
    mentions = Counter(e for e in traversal.all_expressions(body) if isinstance(e, ir.Var))
    loops = tuple(s for s in traversal.statements(body) if isinstance(s, ir.For | ir.While))
    repeated = {id(statement) for statement in traversal.statements(loops)}

    def is_exact(own: list[ir.Atomic]) -> bool:
        """One work-item's additions to a float must still be rounded one by one."""
        floats = [each for each in own if each.type.is_float and not kernel.fast_math]
        places = Counter((each.members, integer_value(each.element.indices[0])) for each in floats)
        members = Counter(each.members for each in floats)
        return not any(id(each) in repeated for each in floats) and all(
            count == 1 and (index is not None or members[path] == 1)
            for (path, index), count in places.items()
        )

    return {
        array
        for array, own in updates.items()
        if array in kernel.function.parameters and mentions[array] == len(own)
        if len(set(map(_total_kind, own))) == 1 and all(map(_has_totals, own)) and is_exact(own)
    }


def _total_kind(atomic: ir.Atomic) -> ir.AtomicKind:
    return "add" if atomic.kind == "sub" else atomic.kind


def _has_totals(atomic: ir.Atomic) -> bool:
    type = atomic.type
    return atomic.is_ordinary or (type.is_integer and atomic.operands[0].type is type)


def gather_updates(body: ir.Block, arrays: set[ir.Expr], count: ir.Var | None) -> ir.Block:
    """`count` is the number of work-items in the block. With None there are no bins."""
    if not arrays:
        return body
    totals = _Totals(body, count)

    def gathered(statement: ir.Stmt) -> ir.Block:
        if isinstance(statement, ir.Atomic) and statement.element.array in arrays:
            return tuple(totals.gather(statement))
        return (statement,)

    body = map_statements(body, gathered)
    return (*totals.start, *body, *totals.end)


class _Totals:
    def __init__(self, body: ir.Block, count: ir.Var | None) -> None:
        self.start: list[ir.Stmt] = []
        self.end: list[ir.Stmt] = []
        self._count = count
        self._made: dict[ir.Expr, ir.Var] = {}
        self._bins: ir.Var | None = None  # how many are in use
        self._written = Counter(traversal.writes(body))
        self._definitions = {
            s.var: s.value
            for s in traversal.statements(body)
            if isinstance(s, ir.Assign) and s.declares and self._written[s.var] == 1
        }

    def gather(self, atomic: ir.Atomic) -> Iterator[ir.Stmt]:
        (index,), span = atomic.element.indices, atomic.span
        shared = self._for_whole_block(index)
        if self._is_fixed(shared):
            total = self._variable(_at(atomic, shared))
            yield ir.Assign(
                total, builder.updated(atomic, total), span=span, comment=atomic.comment
            )
        elif self._count:
            position = builder.temporary("position", index.type)
            bins, limit = self._array(atomic, self._count)
            own = ir.Element(bins, (position,))
            unsigned = Scalar(f"uint{builder.scalar(index).bits}")
            has_bin = builder.op("lt", *(builder.cast(e, unsigned) for e in (position, limit)))
            yield builder.define(position, index, span)
            in_bin = ir.Store(own, builder.updated(atomic, own), span=span)
            yield ir.If(has_bin, (in_bin,), (_at(atomic, position),), span=span)
        else:
            yield atomic

    def _for_whole_block(self, index: ir.Expr) -> ir.Expr:
        """With no variable that is only a name for another expression."""
        if isinstance(index, ir.Var) and index in self._definitions:
            value = self._definitions[index] = self._for_whole_block(self._definitions[index])
            return value if self._is_fixed(value) else index
        return traversal.map_operands(index, self._for_whole_block)

    def _is_fixed(self, index: ir.Expr) -> bool:
        read = (each for each in traversal.expressions(index) if isinstance(each, ir.Var))
        return self._written.keys().isdisjoint(read) and not accesses.loads(index)

    def _variable(self, atomic: ir.Atomic) -> ir.Var:
        if atomic.place not in self._made:
            total = self._made[atomic.place] = builder.temporary("subtotal", atomic.type)
            self.start.append(ir.Assign(total, _identity(atomic), "variable", span=atomic.span))
            self.end.append(_emptied(atomic, total))
        return self._made[atomic.place]

    def _array(self, atomic: ir.Atomic, count: ir.Var) -> tuple[ir.Var, ir.Var]:
        span, type = atomic.span, builder.scalar(count)
        if not self._bins:
            self._bins = builder.temporary("bins_used", type)
            share = builder.op("min", builder.op("div", count, ITEMS_PER_BIN), MAX_BINS)
            self.start.append(builder.define(self._bins, share, span))
        key = _at(atomic, self._bins).place
        if key not in self._made:
            storage = Buffer(atomic.type, Space.SHARED, (MAX_BINS,))
            bins = self._made[key] = builder.temporary("bins", storage)
            zero, k, j = builder.number(0, type), *(builder.temporary("bin", type) for _ in "kj")
            clear = ir.Store(ir.Element(bins, (k,)), _identity(atomic), span=span)
            empty = _emptied(_at(atomic, j), ir.Element(bins, (j,)))
            self.start.append(ir.Allocate(bins, (builder.number(MAX_BINS, type),), span=span))
            self.start.append(builder.count_up(k, zero, self._bins, (clear,), span))
            self.end.append(builder.count_up(j, zero, self._bins, (empty,), span))
        return self._made[key], self._bins


def _at(atomic: ir.Atomic, index: ir.Expr) -> ir.Atomic:
    return replace(atomic, element=ir.Element(atomic.element.array, (index,)))


def _identity(atomic: ir.Atomic) -> ir.Literal:
    type = atomic.type
    if type.is_float:
        return ir.Literal(-0.0, type)
    return ir.Literal((-1 if type.is_signed else type.bounds[1]) * (atomic.kind == "and"), type)


def _emptied(atomic: ir.Atomic, total: ir.Expr) -> ir.If:
    """An element that nothing was added to may not exist."""
    compared = total, _identity(atomic)
    if atomic.type.is_float:
        bits = Scalar(f"uint{atomic.type.bits}")
        sign = ir.Literal(1 << bits.bits - 1, bits, hexadecimal=True)
        compared = ir.Op("bitcast", (total,), bits), sign
    update = replace(atomic, kind=_total_kind(atomic), operands=(total,), comment=None)
    return ir.If(builder.op("ne", *compared), (update,), span=atomic.span)
