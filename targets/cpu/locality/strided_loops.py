"""Makes the lanes agree on a loop that each starts at its own place, such as a grid-stride loop.

The new loop counts for lane 0. Each lane adds its own offset, and a guard leaves out the lanes
that have passed the end.

Lane 0 may never have entered the loop, and it goes on after its own end, so its counter can leave
the counter's type where no work-item's does. It therefore has 64 bits. A loop that already counts
in 64 bits is shared only when its bounds are far from their limits.
"""

from __future__ import annotations

import dataclasses
import math

from polykern.targets.cpu.groups.lane_formulas import Formulas
from polykern.targets.cpu.weights import weight
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Scalar

ROUNDS = 3  # an inner loop's start may be a formula only once the outer loop has been changed
MAX_SLOPE = 16  # the elements that a work-item takes at once, as with `load_vec`
STREAMS = 4  # rounds that are read side by side: a processor fetches several runs faster than one
MAX_STREAMED_WEIGHT = 12
MAX_BOUND = 1 << 61  # a step or a lane more than this still fits 64 bits


def share_strided_loops(block: ir.Block, lane: ir.Var, count: ir.Expr) -> ir.Block:
    """`block` is run for each `lane` below `count`."""
    for _ in range(ROUNDS if traversal.contains(block, ir.For, ir.While) else 0):
        sharer = _Sharer(Formulas(block, [lane]), count)
        block = sharer.block(block)
        if not sharer.changed:
            break
    return block


def _only_gathers(counter: ir.Var, body: ir.Block) -> bool:
    """Whether a loop's body is a few statements that read global memory and do not write it."""
    return (
        counter.type is Scalar.INT32
        and weight(body) <= MAX_STREAMED_WEIGHT
        and any(map(accesses.is_global, traversal.mentions(body)))
        and all(
            isinstance(s, ir.Assign | ir.Comment | ir.Blank)
            or (isinstance(s, ir.Atomic | ir.Store) and not accesses.is_global(s.element.array))
            for s in body
        )
    )


def _wide(value: int) -> ir.Expr:
    return builder.number(value, Scalar.INT64)


def _magnitude(value: ir.Expr) -> int:
    """No less than its absolute value."""
    match value:
        case ir.Literal(known):
            return abs(int(known))
        case ir.Cast(operand) if builder.scalar(operand).is_integer:
            return 1 << builder.scalar(operand).bits
        case ir.Op("add" | "sub" | "neg" | "mul" as name, operands):
            return (math.prod if name == "mul" else sum)(map(_magnitude, operands))
    return 1 << 64


def _ending_in_range(loop: ir.For) -> ir.For:
    """The loop, left before a last step that might overflow."""
    counter, stop, step = (
        builder.cast(e, Scalar.UINT64) for e in (loop.counter, loop.stop, loop.step)
    )
    rising = builder.op("le", builder.op("sub", stop, counter), step)
    falling = builder.op("le", builder.op("sub", counter, stop), builder.op("neg", step))
    rises = builder.op("gt", loop.step, builder.number(0, builder.scalar(loop.step)))
    is_last = {1: rising, -1: falling, 0: ir.Select(rises, rising, falling, Scalar.BOOL)}
    leave = ir.If(is_last[loop.direction], (ir.Break(span=loop.span),), span=loop.span)
    return dataclasses.replace(loop, body=(*loop.body, leave))


def _with_own_variables(block: ir.Block) -> ir.Block:
    own = {
        var: builder.twin(var) for s in traversal.statements(block) for var in traversal.declared(s)
    }
    return rename(block, own)


@dataclasses.dataclass
class _Sharer:
    formulas: Formulas
    count: ir.Expr
    changed: bool = False

    def block(self, block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for position, statement in enumerate(block):
            statement = traversal.map_blocks(statement, self.block)
            if isinstance(statement, ir.For) and not traversal.breaks_out(statement.body):
                statement = self._for(statement)
            elif isinstance(statement, ir.While) and not traversal.breaks_out(statement.body):
                statement = self._while(statement, result, block[position + 1 :])
            result.append(statement)
        return tuple(result)

    def _for(self, loop: ir.For) -> ir.Stmt:
        slopes = [self.formulas.slope(bound) for bound in traversal.operands(loop)]
        is_window = slopes == [1, 1, 0]
        slope = slopes[0] or 0
        is_near = slope == 1 or (1 < slope <= MAX_SLOPE and loop.direction > 0)
        strides = is_near and slopes[1:] == [0, 0] and integer_value(loop.step) not in (1, -1)
        if not (is_window or strides):
            return loop
        start, stop, step = map(self._of_lane_0, traversal.operands(loop))
        first = dataclasses.replace(loop, start=start, stop=stop, step=step)
        shared = self._shared(first, slope) if strides else self._based(first, slope)
        return self._unless_extreme(first, shared, loop)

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
        changed = traversal.writes(loop.body)
        is_steady = not any(
            self.formulas.varies(e) or accesses.loads(e) or set(variables_read(e)) & set(changed)
            for e in (stop, step)
        )
        places = [n for n, s in enumerate(before) if counter in traversal.writes((s,))]
        if not is_steady or changed.count(counter) > 1 or len(places) != 1:
            return loop
        start = before[places[0]]
        if not (isinstance(start, ir.Assign) and start.declares):
            return loop
        slope = self.formulas.slope(start.value) or 0
        is_near = slope == 1 or (1 < slope <= MAX_SLOPE and integer_value(step) != 1)
        if not is_near or counter in traversal.mentions(after):
            return loop
        origin = builder.temporary(f"{counter.name}_first", Scalar.INT64)
        before.insert(places[0], builder.define(origin, self._of_lane_0(start.value), start.span))
        own = builder.twin(counter)
        work = rename(tuple(s for s in loop.body if s is not advance), {counter: own})
        counted = ir.For(own, counter, stop, step, 1, work, span=loop.span, comment=loop.comment)
        stop, step = self._of_lane_0(stop), self._of_lane_0(step)
        first = dataclasses.replace(counted, start=origin, stop=stop, step=step)
        shared = self._shared(first, slope)
        return shared if own.type is Scalar.INT32 else self._unless_extreme(first, shared, counted)

    def _of_lane_0(self, bound: ir.Expr) -> ir.Expr:
        """In 64 bits, as is each step that leads to it from the lane."""
        if not self.formulas.varies(bound):
            return builder.cast(bound, Scalar.INT64)
        match self.formulas.resolve(bound):
            case ir.Op(name, operands):
                return builder.op(name, *map(self._of_lane_0, operands))
            case ir.Cast(operand):
                return self._of_lane_0(operand)
        return _wide(0)

    def _unless_extreme(self, first: ir.For, shared: ir.For, loop: ir.For) -> ir.Stmt:
        tests = [
            builder.op(name, bound, _wide(limit))
            for bound in traversal.operands(first)
            if _magnitude(bound) >= MAX_BOUND
            for name, limit in (("gt", -MAX_BOUND), ("lt", MAX_BOUND))
        ]
        if not tests:
            return shared
        own = _with_own_variables((_ending_in_range(loop),))
        return ir.If(builder.all_of(tests), (shared,), own, span=loop.span)

    def _based(self, first: ir.For, slope: int) -> ir.For:
        """`first` has the bounds of lane 0. Each lane runs all of its rounds."""
        self.changed = True
        base = builder.temporary(f"{first.counter.name}_base", Scalar.INT64)
        own = self._own(builder.cast(base, builder.scalar(first.counter)), slope)
        body = (builder.define(first.counter, own, first.span), *first.body)
        return dataclasses.replace(first, counter=base, body=body)

    def _shared(self, first: ir.For, slope: int) -> ir.For:
        """Likewise, but each lane runs only the rounds before the stop."""
        is_far = integer_value(first.step) is None
        if is_far and first.direction > 0 and _only_gathers(first.counter, first.body):
            return self._in_streams(first, slope)
        loop, stop = self._based(first, slope), first.stop
        rising, falling = (
            builder.op(n, self._own(loop.counter, slope), stop) for n in ("lt", "gt")
        )
        # Going down, the last lane is the last to finish.
        lower = builder.op("sub", stop, builder.cast(self.count, Scalar.INT64))
        if loop.direction > 0:
            live = rising
        elif loop.direction < 0:
            live, stop = falling, lower
        else:
            rises = builder.op("gt", loop.step, _wide(0))
            falls = builder.negation(rises)
            live = builder.any_of(
                [builder.all_of([rises, rising]), builder.all_of([falls, falling])]
            )
            stop = ir.Select(rises, stop, lower, Scalar.INT64)
        return dataclasses.replace(loop, stop=stop, body=(ir.If(live, loop.body, span=loop.span),))

    def _in_streams(self, first: ir.For, slope: int) -> ir.For:
        """Takes several rounds at a time."""
        span, name = first.span, first.counter.name
        base = builder.temporary(f"{name}_base", Scalar.INT64)

        def place(round: ir.Expr) -> ir.Expr:
            return builder.op("add", base, builder.op("mul", round, first.step))

        def is_live(round: ir.Expr) -> ir.Expr:
            return builder.op("lt", self._own(place(round), slope), first.stop)

        def each_round(is_tested: bool) -> ir.Block:
            round = builder.temporary(f"{name}_round", Scalar.INT64)
            own = self._own(builder.cast(place(round), Scalar.INT32), slope)
            body = _with_own_variables((builder.define(first.counter, own, span), *first.body))
            if is_tested:
                body = (ir.If(is_live(round), body, span=span),)
            return (builder.count_up(round, _wide(0), _wide(STREAMS), body, span),)

        has_all = is_live(_wide(STREAMS - 1))
        body = (ir.If(has_all, each_round(False), each_round(True), span=span),)
        self.changed = True
        step = builder.op("mul", _wide(STREAMS), first.step)
        return dataclasses.replace(first, counter=base, step=step, body=body)

    def _own(self, base: ir.Expr, slope: int) -> ir.Expr:
        type = builder.scalar(base)
        offset = builder.op(
            "mul", builder.number(slope, type), builder.cast(self.formulas.lane, type)
        )
        return builder.op("add", base, offset)
