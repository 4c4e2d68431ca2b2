"""Makes the lanes agree on a loop that each starts at its own place, such as a grid-stride loop.

The new loop counts for lane 0. Each lane adds its own offset, and a guard leaves out the lanes
that have passed the end.
"""

from __future__ import annotations

import dataclasses

from polykern.targets.cpu import nodes
from polykern.targets.cpu.formulas import Formulas
from polykern.targets.names import declared
from polykern.transpiler import ir, traversal
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.types import Scalar

ROUNDS = 3  # an inner loop's start may be a formula only once the outer loop has been changed
MAX_SLOPE = 16  # the elements that a work-item takes at once, as with `load_vec`
STREAMS = 4  # rounds that are read side by side: a processor fetches several runs faster than one
MAX_STREAMED_WEIGHT = 12


def share_strided_loops(block: ir.Block, lane: ir.Var, count: ir.Expr) -> ir.Block:
    """`block` is run for each `lane` below `count`."""
    for _ in range(ROUNDS if nodes.contains(block, ir.For, ir.While) else 0):
        sharer = _Sharer(Formulas(block, [lane]), count)
        block = sharer.block(block)
        if not sharer.changed:
            break
    return block


def _only_gathers(counter: ir.Var, body: ir.Block) -> bool:
    """Whether a loop's body is a few statements that read global memory and do not write it."""
    return (
        counter.type is Scalar.INT32
        and nodes.weight(body) <= MAX_STREAMED_WEIGHT
        and any(map(nodes.is_global, nodes.mentions(body)))
        and all(
            isinstance(s, ir.Assign | ir.Comment | ir.Blank)
            or (isinstance(s, ir.Atomic | ir.Store) and not nodes.is_global(s.element.array))
            for s in body
        )
    )


@dataclasses.dataclass
class _Sharer:
    formulas: Formulas
    count: ir.Expr
    changed: bool = False

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for position, statement in enumerate(block):
            statement = traversal.map_blocks(statement, self.block)
            if isinstance(statement, ir.For) and not nodes.breaks_out(statement.body):
                statement = self._for(statement)
            elif isinstance(statement, ir.While) and not nodes.breaks_out(statement.body):
                statement = self._while(statement, result, block[position + 1 :])
            result.append(statement)
        return tuple(result)

    def _for(self, loop: ir.For) -> ir.For:
        formulas = self.formulas
        slopes = [formulas.slope(bound) for bound in (loop.start, loop.stop, loop.step)]
        is_window = slopes == [1, 1, 0]
        slope = slopes[0] or 0
        is_near = slope == 1 or (1 < slope <= MAX_SLOPE and loop.direction > 0)
        strides = is_near and slopes[1:] == [0, 0] and nodes.integer_value(loop.step) not in (1, -1)
        if not (is_window or strides):
            return loop
        base = nodes.temporary(f"{loop.counter.name}_base", nodes.scalar(loop.counter))
        start, stop, step = (formulas.at(e, 0) for e in (loop.start, loop.stop, loop.step))
        body = (self._offset(loop.counter, base, slope, loop), *loop.body)
        if not is_window:
            rising, falling = (self._compare(name, base, slope, stop) for name in ("lt", "gt"))
            # Going down, the last lane is the last to finish.
            lower = nodes.op("sub", stop, nodes.cast(self.count, nodes.scalar(stop)))
            if loop.direction > 0:
                live = rising
            elif loop.direction < 0:
                live, stop = falling, lower
            else:
                rises = nodes.op("gt", step, nodes.number(0, nodes.scalar(step)))
                falls = nodes.op("logical_not", rises)
                live = nodes.any_of([nodes.all_of([rises, rising]), nodes.all_of([falls, falling])])
                stop = ir.Select(rises, stop, lower, nodes.scalar(stop))
            if loop.direction > 0 and _only_gathers(loop.counter, loop.body):
                shared = dataclasses.replace(loop, start=start, stop=stop, step=step)
                return self._in_streams(shared, slope)
            body = (ir.If(live, body, span=loop.span),)
        self.changed = True
        return dataclasses.replace(loop, counter=base, start=start, stop=stop, step=step, body=body)

    def _while(self, loop: ir.While, before: list[ir.Stmt], after: ir.Block) -> ir.Stmt:
        """Takes `i = start`, `while i < stop:`, ..., `i += step`. Adds to `before`."""
        code = [s for s in loop.body if not isinstance(s, ir.Comment | ir.Blank)]
        match loop.condition, code[-1:]:
            case ir.Op("lt", (ir.Var() as counter, stop)), [
                ir.Assign(var, ir.Op("add", (left, step))) as advance
            ] if (var is counter and left is counter):
                pass
            case _:
                return loop
        changed = nodes.writes(loop.body)
        is_steady = not any(
            self.formulas.varies(e) or nodes.loads(e) or set(variables_read(e)) & set(changed)
            for e in (stop, step)
        )
        first = [n for n, s in enumerate(before) if counter in nodes.writes((s,))]
        if not is_steady or changed.count(counter) > 1 or len(first) != 1:
            return loop
        start = before[first[0]]
        if not (isinstance(start, ir.Assign) and start.declares):
            return loop
        slope = self.formulas.slope(start.value) or 0
        is_near = slope == 1 or (1 < slope <= MAX_SLOPE and nodes.integer_value(step) != 1)
        if not is_near or counter in nodes.mentions(after):
            return loop
        base = nodes.temporary(f"{counter.name}_base", nodes.scalar(counter))
        origin = nodes.temporary(f"{counter.name}_first", nodes.scalar(counter))
        before.insert(first[0], nodes.define(origin, self.formulas.at(start.value, 0), start.span))
        own = nodes.twin(counter)
        work = nodes.rename(tuple(s for s in loop.body if s is not advance), {counter: own})
        if _only_gathers(own, work):
            shared = ir.For(own, origin, stop, step, 1, work, span=loop.span, comment=loop.comment)
            return self._in_streams(shared, slope)
        live = self._compare("lt", base, slope, stop)
        body = (ir.If(live, (self._offset(own, base, slope, loop), *work), span=loop.span),)
        self.changed = True
        return ir.For(base, origin, stop, step, 1, body, span=loop.span, comment=loop.comment)

    def _in_streams(self, loop: ir.For, slope: int) -> ir.For:
        """Takes several rounds at a time. The loop's bounds are those of lane 0."""
        span, name = loop.span, loop.counter.name
        base = nodes.temporary(f"{name}_base", Scalar.INT64)  # so that no stride overflows
        start, stop, step = (nodes.cast(e, Scalar.INT64) for e in traversal.operands(loop))
        zero, last, streams = (nodes.number(n, Scalar.INT64) for n in (0, STREAMS - 1, STREAMS))

        def place(round: ir.Expr) -> ir.Expr:
            return nodes.op("add", base, nodes.op("mul", round, step))

        def each_round(is_tested: bool) -> ir.Block:
            round = nodes.temporary(f"{name}_round", Scalar.INT64)
            first = nodes.cast(place(round), Scalar.INT32)
            body = (nodes.define(loop.counter, self._own(first, slope), span), *loop.body)
            own = {v: nodes.twin(v) for s in body for v in declared(s)}
            body = nodes.rename(body, own)
            if is_tested:
                body = (ir.If(self._compare("lt", place(round), slope, stop), body, span=span),)
            return (nodes.count_up(round, zero, streams, body, span),)

        has_all = self._compare("lt", place(last), slope, stop)
        body = (ir.If(has_all, each_round(False), each_round(True), span=span),)
        self.changed = True
        step = nodes.op("mul", streams, step)
        return dataclasses.replace(loop, counter=base, start=start, stop=stop, step=step, body=body)

    def _offset(self, counter: ir.Var, base: ir.Var, slope: int, loop: ir.Stmt) -> ir.Assign:
        return nodes.define(counter, self._own(base, slope), loop.span)

    def _own(self, base: ir.Expr, slope: int) -> ir.Expr:
        type = nodes.scalar(base)
        offset = nodes.op("mul", nodes.number(slope, type), nodes.cast(self.formulas.lane, type))
        return nodes.op("add", base, offset)

    def _compare(self, name: str, base: ir.Expr, slope: int, stop: ir.Expr) -> ir.Expr:
        """A lane's counter with `stop`, in 64 bits, since a lane past the end may overflow."""
        base, stop = (nodes.cast(e, Scalar.INT64) for e in (base, stop))
        return nodes.op(name, self._own(base, slope), stop)
