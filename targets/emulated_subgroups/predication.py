"""Makes every work-item of a group reach every barrier, where control would differ among them.

A branch that holds a barrier becomes straight code, and a loop that holds one goes round until the
whole group is done. A mask, which is a bool variable, says whether a work-item is really there;
the work between barriers is guarded by it. A jump that would skip a barrier clears masks instead.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from polykern.targets.emulated_subgroups.routines import Routines
from polykern.transpiler.analysis.flow import variables_assigned
from polykern.transpiler.analysis.uniformity import Level, uniformity
from polykern.transpiler.ir import builder, traversal
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.operations import OPERATIONS
from polykern.transpiler.ir.rebuilding import rename
from polykern.transpiler.ir.types import Scalar, Type

_JUMPS = frozenset({ir.Break, ir.Continue, ir.Return})

_Pieces = list[tuple[ir.Var | None, ir.Stmt]]  # statements, each with the mask that guards it


def predicate(kernel: ir.Kernel, routines: Routines) -> ir.Kernel:
    return replace(kernel, function=_Versions(kernel, routines).of(kernel.function, (), False))


class _Versions:
    """The versions of functions, by which arguments vary and whether all of a group means to call.
    A masked version takes the caller's mask as its last parameter."""

    def __init__(self, kernel: ir.Kernel, routines: Routines) -> None:
        self.group_size = kernel.group_size
        self.routines = routines
        self._root = kernel.function
        self.of = functools.cache(self._build)
        self.variable = functools.cache(self._new_variable)
        self._distinct: dict[tuple[ir.Function, ir.Block], ir.Function] = {}
        self._guarded = functools.cache(_under_a_mask)

    def _new_variable(self, name: str, type: Type, *owner: int) -> ir.Var:
        """One for each name and owner, so that versions that come out alike compare equal."""
        return ir.Var(name, type, generated=True)

    def _build(self, function: ir.Function, levels: tuple[Level, ...], masked: bool) -> ir.Function:
        if masked:
            function, levels = self._guarded(function), (*levels, Level.LANE)
        predicator = _Predicator(function, levels, self)
        body = predicator.body()
        if (function, body) not in self._distinct:
            version = replace(function, body=body)
            kept = function.parameters if function is self._root else ()  # targets know these
            version = _with_own_variables(version, kept, guarded=bool(predicator.partial))
            self._distinct[function, body] = version
        return self._distinct[function, body]


def _under_a_mask(function: ir.Function) -> ir.Function:
    called = ir.Var("called", Scalar.BOOL, generated=True)
    body, end = function.body, function.body[-1:]
    returns = [each for each in traversal.statements(body) if isinstance(each, ir.Return)]
    if not (tuple(returns) == end and all(map(_is_harmless, returns[0].values))):
        end = ()  # otherwise all may take the only `return`, and the caller ignores what they get
    return replace(
        function,
        name=f"{function.name}_masked",
        parameters=(*function.parameters, called),
        body=(ir.If(called, body[: len(body) - len(end)], span=function.span), *end),
        meaning=None,
    )


def _with_own_variables(
    function: ir.Function, kept: tuple[ir.Var, ...], guarded: bool
) -> ir.Function:
    """A guarded assignment ends no variable's life, so after it none may share a slot."""
    arrays = (statement.var for statement in function.body if isinstance(statement, ir.Allocate))
    old = {*function.parameters, *function.results, *arrays, *variables_assigned(function.body)}
    new = {var: replace(var, slot=None if guarded else var.slot) for var in old}
    new.update(zip(kept, kept, strict=True))
    return replace(
        function,
        parameters=tuple(new[var] for var in function.parameters),
        results=tuple(new[var] for var in function.results),
        body=rename(function.body, new),
    )


class _Place(NamedTuple):
    masks: tuple[ir.Var, ...]  # outermost first: the function's, then each branch's and loop's
    loop: int  # the position of the innermost loop's mask, which that of its round follows
    deferred: frozenset[type]  # the jumps that would skip a barrier from here


class _Predicator:
    def __init__(
        self, function: ir.Function, arguments: tuple[Level, ...], versions: _Versions
    ) -> None:
        self._function = function
        self._versions = versions
        self._levels = uniformity(function, versions.group_size, arguments)
        self._results = tuple(
            versions.variable(var.name, var.type, id(var)) for var in function.results
        )
        self.partial: set[ir.Var] = set()  # the masks that may be false by now

    def body(self) -> ir.Block:
        function = self._function
        active = self._versions.variable("active", Scalar.BOOL, id(function))
        body = self._block(function.body, _Place((active,), 0, frozenset()))
        end = (ir.Return(self._results, span=function.span),) if self._results else ()
        return (ir.Assign(active, builder.TRUE, span=function.span), *body, *end)

    def _guard(self, statement: ir.Stmt, place: _Place) -> ir.Var | None:
        mask = place.masks[-1]
        return mask if mask in self.partial and self._levels.control(statement) else None

    def _block(self, block: ir.Block, place: _Place) -> ir.Block:
        waiting = [i for i, statement in enumerate(block) if _waits((statement,))]
        pieces: _Pieces = []
        for position, statement in enumerate(block):
            here = place._replace(deferred=_JUMPS) if waiting and position < waiting[-1] else place
            guard = self._guard(statement, here)
            if position in waiting or self._defers(statement, here.deferred):
                pieces += self._statement(statement, guard, here)
            else:
                pieces.append((None if isinstance(statement, ir.Allocate) else guard, statement))
        jump = self._levels.common_jump(block)
        if jump and self._levels.control(block[0]) is Level.GROUP:
            # All have jumped by now, and what follows counts on that.
            if isinstance(jump, ir.Return):
                jump = replace(jump, values=self._results)
            pieces.append((None, replace(jump, comment=None)))
        return tuple(_joined(pieces))

    def _defers(self, statement: ir.Stmt, deferred: frozenset[type]) -> bool:
        """Whether only some work-items may leave a statement by one of these jumps."""
        if type(statement) in deferred:
            return self._levels.control(statement) > Level.GROUP
        if isinstance(statement, ir.While | ir.For):
            deferred &= {ir.Return}
        inner = (each for block in traversal.blocks(statement) for each in block)
        return bool(deferred) and any(self._defers(each, deferred) for each in inner)

    def _statement(self, statement: ir.Stmt, guard: ir.Var | None, place: _Place) -> _Pieces:
        match statement:
            case ir.If():
                return self._branch(statement, guard, place)
            case ir.While() | ir.For():
                return self._loop(statement, guard, place)
            case ir.Invoke():
                return self._call(statement, guard)
            case ir.Barrier():
                return [(None, statement)]
        return self._jump(statement, guard, place)

    def _jump(self, jump: ir.Stmt, guard: ir.Var | None, place: _Place) -> _Pieces:
        first = {ir.Return: 0, ir.Break: place.loop, ir.Continue: place.loop + 1}[type(jump)]
        self.partial.update(place.masks[first:])
        changes = [
            *zip(self._results, traversal.operands(jump), strict=False),
            *((mask, builder.FALSE) for mask in place.masks[first:]),
        ]
        return [(guard, ir.Assign(var, value, span=jump.span)) for var, value in changes]

    def _branch(self, branch: ir.If, guard: ir.Var | None, place: _Place) -> _Pieces:
        if self._operands(branch) == (Level.GROUP,):
            return [(None, traversal.map_blocks(branch, lambda block: self._block(block, place)))]
        taken, passed = (self._variable(name, branch) for name in ("taken", "not_taken"))
        self.partial.update((taken, passed))
        pieces: list[ir.Stmt] = [
            ir.Assign(taken, _both(guard, branch.condition), span=branch.span),
            ir.Assign(passed, _both(guard, builder.negation(taken)), span=branch.span),
        ]
        deferred = _JUMPS if _waits(branch.otherwise) else place.deferred
        pieces += self._block(branch.then, _Place((*place.masks, taken), place.loop, deferred))
        pieces += self._block(branch.otherwise, place._replace(masks=(*place.masks, passed)))
        return [(None, piece) for piece in pieces]

    def _loop(self, loop: ir.While | ir.For, guard: ir.Var | None, place: _Place) -> _Pieces:
        span, waits, in_step = loop.span, _waits(loop.body), self._stays_in_step(loop)
        looping, running = (self._variable(name, loop) for name in ("looping", "running"))
        if guard or not in_step:
            self.partial.update((looping, running))
        deferred = frozenset({ir.Break, ir.Return}) if waits else place.deferred & {ir.Return}
        inside = _Place((*place.masks, looping, running), len(place.masks), deferred)
        body = (ir.Assign(running, looping, span=span), *self._block(loop.body, inside))
        enter: _Pieces = [(None, ir.Assign(looping, guard or builder.TRUE, span=span))]
        if in_step:
            return [*enter, (None, replace(loop, body=body))]

        if isinstance(loop, ir.For):
            counter = self._variable(loop.counter.name, loop, loop.counter.type)
            upcoming = self._variable(f"next_{counter.name}", loop, counter.type)
            enter.append((guard, ir.Assign(upcoming, loop.start, span=span)))
            advance = (
                ir.Assign(counter, upcoming, span=span),
                ir.Assign(upcoming, builder.op("add", upcoming, loop.step), span=span),
            )
            body = (ir.If(looping, advance, span=span), *rename(body, {loop.counter: counter}))
        condition = loop.condition if isinstance(loop, ir.While) else _in_range(upcoming, loop)
        test: list[ir.Stmt] = [ir.Assign(looping, _both(looping, condition), span=span)]
        anyone = self._variable("anyone", loop) if waits else looping
        if waits:
            test.append(ir.Invoke(self._versions.routines.vote, (looping,), (anyone,), span=span))
        test.append(ir.If(builder.negation(anyone), (ir.Break(span=span),), span=span))
        return [
            *enter,
            (None, ir.While(builder.TRUE, (*test, *body), span=span, comment=loop.comment)),
        ]

    def _stays_in_step(self, loop: ir.While | ir.For) -> bool:
        """Whether the whole group can follow the loop as it is written, really there or not."""
        if self._levels.iterations(loop) is Level.GROUP:
            return True
        leaves = any(isinstance(s, ir.Break | ir.Return) for s in traversal.statements(loop.body))
        counted = isinstance(loop, ir.For) and isinstance(loop.step, ir.Literal | ir.Constant)
        return counted and not leaves and not any(self._operands(loop))

    def _call(self, call: ir.Invoke, guard: ir.Var | None) -> _Pieces:
        version = self._versions.of(call.function, self._operands(call), guard is not None)
        if guard is None:
            return [(None, replace(call, function=version))]
        before: _Pieces = []
        arguments = list(call.arguments)
        for position, argument in enumerate(call.arguments):
            if not _is_harmless(argument):
                name = call.function.parameters[position].name
                held = self._versions.variable(name, argument.type, id(call), position)
                before.append((guard, ir.Assign(held, argument, span=call.span)))
                arguments[position] = held
        # Unless the call declares it, a variable keeps its value for those who are not there.
        results = {
            var: self._versions.variable(f"new_{var.name}", var.type, id(call), id(var))
            for var in (() if call.declares else call.results)
        }
        after = [(guard, ir.Assign(var, new, span=call.span)) for var, new in results.items()]
        received = tuple(results.values()) or call.results
        masked = replace(call, function=version, arguments=(*arguments, guard), results=received)
        return [*before, (None, masked), *after]

    def _operands(self, statement: ir.Stmt) -> tuple[Level, ...]:
        """How a statement's operands vary if the whole group evaluates them, there or not."""
        if self._levels.control(statement) is Level.GROUP:
            return self._levels.operands(statement)
        return tuple(
            self._levels.level(operand) if _is_harmless(operand) else Level.LANE
            for operand in traversal.operands(statement)
        )

    def _variable(self, name: str, owner: ir.Stmt, type: Type = Scalar.BOOL) -> ir.Var:
        return self._versions.variable(name, type, id(owner))


def _waits(block: ir.Block) -> bool:
    return bool(effects_of(block) & Effect.WAITS)


def _joined(pieces: _Pieces) -> Iterator[ir.Stmt]:
    for guard, run in groupby(pieces, key=lambda piece: piece[0]):
        statements = tuple(statement for _, statement in run)
        yield from [ir.If(guard, statements, span=statements[0].span)] if guard else statements


def _both(mask: ir.Var | None, condition: ir.Expr) -> ir.Expr:
    if mask is None or condition == builder.TRUE:
        return mask or condition
    return builder.op("logical_and", mask, condition)


def _in_range(counter: ir.Var, loop: ir.For) -> ir.Expr:
    below, above = builder.op("lt", counter, loop.stop), builder.op("gt", counter, loop.stop)
    if loop.direction:
        return below if loop.direction > 0 else above
    falls = builder.op("logical_and", builder.op("lt", loop.step, 0), above)
    return ir.Select(builder.op("gt", loop.step, 0), below, falls, Scalar.BOOL)


def _is_harmless(expression: ir.Expr) -> bool:
    """Whether a work-item that is not really there may evaluate it, on whatever it holds."""
    match expression:
        case ir.Address(element):
            return all(map(_is_harmless, traversal.operands(element)))
        case ir.Element() | ir.Lookup() | ir.Call():
            return False
        case ir.Op(name, (*_, last)):
            effect = OPERATIONS[name].effect
            if effect == "promise" or (effect == "division" and not isinstance(last, ir.Literal)):
                return False
    return all(map(_is_harmless, traversal.operands(expression)))
