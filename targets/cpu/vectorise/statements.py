"""Rewrites a block for a pack of lanes.

A branch or a loop on which the lanes agree stays as it is. Any other runs under a *mask* of the
lanes that take it. Wherever a uniform value is loaded or an effect is had, some lane is active.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from polykern.targets.cpu.remarks import Remarks
from polykern.targets.cpu.shortcuts import RARELY
from polykern.targets.cpu.vectorise import arithmetic
from polykern.targets.cpu.vectorise.emitter import Emitter, each
from polykern.targets.cpu.vectorise.lane_by_lane import LaneByLane, Serial
from polykern.targets.cpu.vectorise.memory import atomics
from polykern.targets.cpu.vectorise.memory.gathers import Gathers
from polykern.targets.cpu.vectorise.memory.moves import Memory
from polykern.targets.cpu.vectorise.memory.private import PrivateArrays
from polykern.targets.cpu.vectorise.registers import (
    REGISTERS,
    Register,
    Wide,
    has_register,
    integer,
    register_of,
)
from polykern.targets.cpu.vectorise.shapes import Shapes
from polykern.targets.cpu.weights import weight
from polykern.targets.emitted import Slowness
from polykern.transpiler.analysis import accesses
from polykern.transpiler.analysis.flow import variables_read
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.folding import integer_value
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.checks.reports import is_report
from polykern.transpiler.specialisation import MAX_NARROW_SPAN

MAX_UNTESTED = 24  # operations in a branch that is cheaper to run than to skip
_WHY_WHOLE = "it reads a field that is not aligned, or through a view that differs between lanes"
MAX_TWICE = 60  # the weight of a branch that is also written with no mask

Way = Callable[[], Wide]  # emits code that gives a value


class Program(Protocol):
    """What the vectoriser of one block needs of the rest of the kernel."""

    apart: Container[ir.Expr]
    fast_math: bool
    remarks: Remarks

    def call(self, caller: Vectoriser, call: ir.Call | ir.Invoke) -> list[Wide] | None: ...

    def scalar_code(self, block: ir.Block) -> ir.Block: ...


@dataclasses.dataclass
class _Frame:
    """A branch or a loop that is being written."""

    block: ir.Block
    mask: Wide | None  # None if it has the lanes of the frame around it
    is_loop: bool = False
    has_lost_lanes: bool = False  # to a `break`, since it was last tested for any


class Vectoriser:
    def __init__(self, program: Program, code: Emitter, shapes: Shapes) -> None:
        self.code, self.shapes = code, shapes
        self.apart, self.scalar_code = program.apart, program.scalar_code
        self.values: dict[ir.Var, Wide] = {}
        self.private, self.gathers = PrivateArrays(self), Gathers(self)
        self.memory, self.lanes = Memory(self), LaneByLane(self)
        self.has_rare_branches = False  # those with no `else`
        self._program = program
        self._frames: list[_Frame] = []
        self._depths: dict[ir.Var, int] = {}  # the frames around each declaration
        self._unassigned: set[ir.Var] = set()

    @property
    def mask(self) -> Wide | None:
        return next((frame.mask for frame in reversed(self._frames) if frame.mask), None)

    def masks(self, register: Register) -> list[tuple[ir.Expr, ...]]:
        """For each part of a value, its mask as further operands."""
        if not self.mask:
            return [() for _ in self.code.parts(register)]
        return [(part,) for part in self.code.convert(self.mask, register.mask)]

    def remark(self, what: Slowness, reason: str) -> None:
        self._program.remarks.add(self.code.span, what, reason)

    def under(self, mask: Wide | None, block: ir.Block) -> None:
        self._within(_Frame(block, mask), lambda: self.block(block))

    def _within(self, frame: _Frame, write: Callable[[], object]) -> None:
        self._frames.append(frame)
        write()
        self._frames.pop()

    # Variables

    def register_of(self, var: ir.Var) -> Register:
        return register_of(self.values[var][0])

    def declare(self, var: ir.Var, value: Wide | None = None, declares: ir.Declares = None) -> None:
        register = self.code.register(var.type)
        if value and declares == "const":
            register = register_of(value[0])
        value = value or self.code.splat(builder.zero(register.lane))
        self.values[var] = self.code.variables(var.name, register, var.generated)
        self._depths[var] = len(self._frames)
        self.code.assign(
            self.values[var], self.code.convert(value, register), declares or "variable"
        )

    def holding(self, value: Wide, type: Scalar) -> ir.Var:
        """A variable that stands for these registers in scalar IR."""
        var = self.shapes.add_varying(builder.temporary("value", type))
        self.values[var] = self.code.named(value)
        return var

    def share(self, value: ir.Expr) -> ir.Expr:
        """The same value, computed here once."""
        if not self.shapes.varies(value):
            return self.code.scalar(value)
        return (
            value
            if isinstance(value, ir.Var)
            else self.holding(self.wide(value), builder.scalar(value))
        )

    def blended(self, var: ir.Var, new: Wide, old: Wide) -> Wide:
        """The lanes that are not active keep their values, if they can still read them."""
        new, mask = self.code.convert(new, register_of(old[0])), self._changing(var)
        self._unassigned.discard(var)
        return self.code.select(mask, new, old) if mask else new

    def _changing(self, var: ir.Var) -> Wide | None:
        """The lanes that an assignment is for. None if it may as well be for all."""
        frames, outlives = self._frames[self._depths.get(var, 0) :], self.shapes.lifetimes.outlives
        if var in self._unassigned and not any(frame.is_loop for frame in frames):
            return None
        return self.mask if any(f.mask and outlives(var, f.block) for f in frames) else None

    def _accumulate(self, var: ir.Var, update: ir.Op, mask: Wide) -> None:
        """The other lanes add nothing. Then the next round need not wait for a blend."""
        code, type, term = self.code, update.type, self.wide(update.operands[1])
        nothing = ir.Literal(-0.0, type) if type.is_float and update.name == "add" else None
        term = code.select(mask, term, code.splat(nothing or builder.zero(type)))
        code.assign(self.values[var], each(update.name, self.values[var], term))
        self._unassigned.discard(var)

    def _assign(self, var: ir.Var, value: Wide, declares: ir.Declares) -> None:
        if declares:
            self.declare(var, value, declares)
        else:
            self.code.assign(self.values[var], self.blended(var, value, self.values[var]))

    # Statements

    def block(self, block: ir.Block) -> None:
        code, rest = self.code, iter(block)
        self.memory.plan(block)
        for statement in rest:
            self.statement(statement)
            frame = next((f for f in reversed(self._frames) if f.mask or f.is_loop), None)
            if frame and frame.mask and frame.has_lost_lanes:
                frame.has_lost_lanes, is_any = False, code.any(frame.mask)
                if frame.is_loop:
                    code.emit(
                        ir.If(builder.negation(is_any), (ir.Break(span=code.span),), span=code.span)
                    )
                elif later := tuple(rest):
                    code.emit(ir.If(is_any, code.nested(lambda: self.block(later)), span=code.span))
                    frame.has_lost_lanes = True
                else:
                    frame.has_lost_lanes = True

    def statement(self, statement: ir.Stmt) -> None:
        self._statement(statement)
        self.gathers.forget(statement)

    def _statement(self, statement: ir.Stmt) -> None:
        code, shapes = self.code, self.shapes
        code.span, diverges = statement.span, shapes.variance.diverges(statement)  # not its copy
        if statement.comment and self._is_rewritten(statement):
            code.emit(ir.Comment(statement.comment, span=statement.span))
            statement = (
                statement if isinstance(statement, ir.Store) else replace(statement, comment=None)
            )
        match statement:
            case Serial(then=block, reason=reason):
                self._unassigned.difference_update(traversal.writes(block))
                self.lanes.run(block, reason)
            case ir.Assign(var, ir.Op() as update, None) if (
                _adds_to(var, update)
                and shapes.needs_registers(var)
                and (mask := self._changing(var))
            ):
                self._accumulate(var, update, mask)
            case ir.Assign(var, value, declares) if shapes.needs_registers(var):
                self._assign(var, self.wide(value), declares)
            case ir.Assign(var, value, declares):
                if isinstance(slope := shapes.slopes.get(var), ir.Var):
                    new = shapes.slope(value)
                    assert new
                    code.emit(
                        *[ir.Assign(slope, new, declares, span=code.span)] * (new is not slope)
                    )
                code.emit(statement)
            case ir.Declare(var, zeroed) if shapes.needs_registers(var):
                self.declare(var)
                self._unassigned.update([] if zeroed else [var])
            case ir.Declare(var) if isinstance(slope := shapes.slopes.get(var), ir.Var):
                code.emit(statement, replace(statement, var=slope))
            case ir.Allocate(var):
                self._depths[var] = len(self._frames)
                self.private.allocate(var)
            case ir.Store():
                self.memory.store(statement)
            case ir.Atomic():
                self._unassigned.difference_update(traversal.assigned(statement))
                atomics.atomic(self, statement)
            case ir.Invoke() if self._is_rewritten(statement):
                self._invoke(statement)
            case ir.If():
                self._branch(statement)
            case ir.While(condition, body) if diverges:
                self._masked_loop(statement, condition, body)
            case ir.For() if any(map(shapes.varies, traversal.operands(statement))):
                self._ragged_loop(statement)
            case ir.While() | ir.For():
                self._loop(statement, diverges)
            case ir.Break():
                self._break(statement)
            case _:
                code.emit(statement)

    def _is_rewritten(self, statement: ir.Stmt) -> bool:
        variables = *variables_read(statement), *traversal.assigned(statement)
        return bool(statement.effects) or any(map(self.shapes.needs_registers, variables))

    def _invoke(self, invoke: ir.Invoke) -> None:
        if is_report(invoke):
            self.lanes.run((invoke,), None)
        elif (results := self._program.call(self, invoke)) is None:
            self._unassigned.difference_update(invoke.results)
            self.lanes.act(invoke, _why_scalar(invoke.function))
        else:
            for var, value in zip(invoke.results, results, strict=False):
                self._assign(var, value, invoke.declares)

    def _branch(self, branch: ir.If) -> None:
        code = self.code
        if not self.shapes.varies(branch.condition):
            then, otherwise = (
                code.nested(lambda block=block: self.block(block))  # type: ignore[misc]
                for block in traversal.blocks(branch)
            )
            code.emit(replace(branch, then=then, otherwise=otherwise))
            return
        is_light = weight(branch.then) <= MAX_TWICE and not traversal.breaks_out(branch.then)
        if is_light and not self.mask and accesses.touches_memory(branch.then):
            holds_for_all = not any(map(is_report, branch.then)) and self.shapes.throughout(
                branch.condition, code.lanes
            )
            if holds_for_all:  # as it does away from an array's edges
                whole = code.nested(lambda: self.block(branch.then))
                code.emit(
                    ir.If(
                        holds_for_all,
                        whole,
                        code.nested(lambda: self._masked_branch(branch)),
                        span=branch.span,
                    )
                )
                return
        self._masked_branch(branch)

    def _masked_branch(self, branch: ir.If) -> None:
        code = self.code
        holds = code.convert(self.wide(branch.condition), code.masks)
        if branch.otherwise:
            holds = code.copy(holds, "holds")
        for block, condition in ((branch.then, holds), (branch.otherwise, each("bit_not", holds))):
            if block:
                code.span, leaves = branch.span, traversal.breaks_out(block)
                mask = code.copy(
                    code.both(self.mask, condition), "mask", "variable" if leaves else "const"
                )
                body = code.nested(lambda mask=mask, block=block: self.under(mask, block))  # type: ignore[misc]
                is_any = code.any(mask)
                if any(map(is_report, block)) or (self.has_rare_branches and not branch.otherwise):
                    is_any = ir.Call(RARELY, (is_any,))
                elif _is_cheap(traversal.statements(block)):
                    code.emit(*body)
                    continue
                code.emit(ir.If(is_any, body, span=branch.span))

    def _loop(self, loop: ir.While | ir.For, diverges: bool) -> None:
        """One whose header is uniform."""
        code = self.code
        if isinstance(loop, ir.For):
            loop = self.memory.plan_rows(loop)
        code.emit(replace(loop, body=self._rounds(loop, loop.body, diverges)))

    def _rounds(self, origin: ir.While | ir.For, body: ir.Block, diverges: bool) -> ir.Block:
        """What was gathered earlier, even for the loop's bounds, may be stale in a later round."""
        self.gathers.forget(origin)
        frame = _Frame(origin.body, self._live() if diverges else None, is_loop=True)
        return self.code.nested(lambda: self._within(frame, lambda: self.block(body)))

    def _live(self) -> Wide:
        return self.code.copy(self.mask or self.code.splat(builder.TRUE), "live", "variable")

    def _masked_loop(self, origin: ir.While | ir.For, condition: ir.Expr, body: ir.Block) -> None:
        code = self.code
        if self.shapes.varies(condition):
            leave = ir.If(builder.negation(condition), (ir.Break(span=code.span),), span=code.span)
            condition, body = builder.TRUE, (leave, *body)
        code.emit(ir.While(condition, self._rounds(origin, body, diverges=True), span=code.span))

    def _ragged_loop(self, loop: ir.For) -> None:
        counter, span, op = loop.counter, loop.span, builder.op
        stop, step = self.share(loop.stop), self.share(loop.step)
        self.statement(ir.Assign(counter, loop.start, "variable", span=span))
        rising, falling = op("lt", counter, stop), op("gt", counter, stop)
        falls = builder.all_of([op("lt", step, 0), falling])
        goes_on = {
            1: rising,
            -1: falling,
            0: ir.Select(op("gt", step, 0), rising, falls, Scalar.BOOL),
        }
        end: ir.Block = (ir.Assign(counter, op("add", counter, step), span=span),)
        stride, limit = integer_value(step) or loop.direction * MAX_NARROW_SPAN, integer_value(stop)
        if limit is not None and not builder.scalar(stop).holds(limit - loop.direction + stride):
            is_last = op("ge" if loop.direction > 0 else "le", counter, op("sub", stop, step))
            end = (ir.If(is_last, (ir.Break(span=span),), span=span), *end)  # or it would overflow
        self._masked_loop(loop, goes_on[loop.direction], (*loop.body, *end))

    def _break(self, statement: ir.Break) -> None:
        depth = max(k for k, frame in enumerate(self._frames) if frame.is_loop)
        *around, own = [frame for frame in self._frames[depth:] if frame.mask or frame.is_loop]
        if not around:
            self.code.emit(statement)
        assert own.mask or not around
        for frame in (*around, own) if around and own.mask else ():
            assert frame.mask and own.mask
            self.code.assign(frame.mask, each("bit_and", frame.mask, each("bit_not", own.mask)))
            frame.has_lost_lanes = True

    # Expressions

    def wide(self, value: ir.Expr) -> Wide:
        code, shapes = self.code, self.shapes
        if not shapes.varies(value):
            return code.splat(value)
        if slope := shapes.slope(value):
            return code.linear(value, slope)
        match value:
            case ir.Var():
                return self.values[value]
            case ir.Select(condition, if_true, if_false):
                return self._choice(condition, if_true, if_false)
            case ir.Op("logical_and" | "logical_or" as name, (first, second)):
                if _is_cheap([second]):
                    return self.wide(
                        ir.Op(name.replace("logical", "bit"), (first, second), Scalar.BOOL)
                    )
                arms = (second, builder.FALSE) if name == "logical_and" else (builder.TRUE, second)
                return self._choice(first, *arms)
            case ir.Cast(operand) if not has_register(operand.type):
                return self.lanes.value(
                    value, "it keeps a view across a barrier; take the view after the barrier"
                )
            case ir.Op() | ir.Cast() | ir.Call() if expanded := arithmetic.expand(
                value, self.share, self._program.fast_math
            ):
                return self.wide(expanded)
            case ir.Op() | ir.Cast():
                if arithmetic.is_direct(value):
                    operands = list(map(self.wide, traversal.operands(value)))
                    return arithmetic.compute(code, value, operands)
                return self.lanes.value(value, _why_indirect(value))
            case ir.Lookup():
                return self.gathers.lookup(value)
            case ir.Call(function):
                results = self._program.call(self, value)
                return results[0] if results else self.lanes.value(value, _why_scalar(function))
            case _ if accesses.is_load(value) and (place := self.memory.place(value)):
                return self.memory.load(value, place)
        return self.lanes.value(value, _WHY_WHOLE)

    def _choice(self, condition: ir.Expr, if_true: ir.Expr, if_false: ir.Expr) -> Wide:
        code, span = self.code, self.code.span
        if self.shapes.varies(condition) and _is_cheap([if_true, if_false]):
            holds, first = self.wide(condition), self.wide(if_true)
            return code.select(
                holds, first, code.convert(self.wide(if_false), register_of(first[0]))
            )
        chosen = self.shapes.add_varying(builder.temporary("chosen", if_true.type))
        self.statement(ir.Declare(chosen, span=span))
        arms = ((ir.Assign(chosen, arm, span=span),) for arm in (if_true, if_false))
        self._branch(ir.If(condition, *arms, span=span))
        return self.values[chosen]

    def either(
        self, ways: Sequence[tuple[ir.Expr, Way]], otherwise: Way, register: Register
    ) -> Wide:
        """The first way to a value whose uniform condition holds."""
        code = self.code
        zero = code.splat(builder.cast(integer(0), register.lane))
        chosen = code.copy(zero, "chosen", "variable")

        def taken(way: Way) -> ir.Block:
            return code.nested(lambda: code.assign(chosen, way()))

        block = taken(otherwise)
        for condition, way in reversed(ways):
            block = (ir.If(condition, taken(way), block, span=code.span),)
        code.emit(*block)
        return chosen


def _adds_to(var: ir.Var, update: ir.Op) -> bool:
    is_sum = update.name in ("add", "sub", "bit_or", "bit_xor") and update.operands[0] is var
    return is_sum and update.type in REGISTERS


def _why_scalar(function: ir.Function) -> str:
    if any(each.is_native for each in traversal.functions(function)):
        return f"`{function.name}` has vendor code, which takes one work-item at a time"
    what = f"`{function.name}` takes or gives a struct, a complex number or a view"
    return f"{what}, and is not inlined, as in a loop's condition or after `and` or `or`"


def _why_indirect(value: ir.Op | ir.Cast) -> str | None:
    """Nothing is said of what only rare operands need."""
    source = next(traversal.operands(value)).type
    if isinstance(value, ir.Cast):
        return f"no vector instruction converts {source} to {value.type}; go through float32"
    if not isinstance(value, arithmetic.Unexpanded):
        return f"`{value.name}` of {source} is the C library's"
    return None


def _is_cheap(nodes: Iterable[ir.Expr | ir.Stmt], budget: int = MAX_UNTESTED) -> bool:
    """Whether they do no harm, and take little time, with no lane active."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ir.Statement) and (
            node.effects or isinstance(node, ir.For | ir.While | Serial)
        ):
            return False
        for part in traversal.expressions(node):
            match part:
                case ir.Element() | ir.Lookup() | arithmetic.Unexpanded():
                    return False
                case ir.Op(name) if OPERATIONS[name].cost == "call":
                    return False
                case ir.Call(function):
                    if function.is_native:
                        return False
                    pending += traversal.statements(function.body)
                case ir.Op() | ir.Cast() | ir.Select():
                    budget -= 1
        if budget < 0 or isinstance(node, ir.Invoke):
            return False
    return True
