"""Lowering one function, pass after pass, until the types of its variables settle.

In `total = 0` and then `total += x[k]` in a loop, the first assignment's type depends on the
second. So a pass lowers the whole body with what earlier passes have learnt of each variable, and
is thrown away if it learns more. Errors are collected rather than raised: one may come only from
a type that has yet to settle, so only those of the last pass count.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import calls as sharing
from polykern.transpiler.frontend.aliasing import lists, zero_d
from polykern.transpiler.frontend.builtins import all_rules as all_rules
from polykern.transpiler.frontend.core import jumps, kinds, scope
from polykern.transpiler.frontend.core.frame import Deferred, Frame
from polykern.transpiler.frontend.core.parameters import Parameter
from polykern.transpiler.frontend.core.statements import leave, lower_block
from polykern.transpiler.frontend.core.values import (
    NONE,
    Memory,
    Number,
    Value,
    arrays_in,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.core.variables import Variables
from polykern.transpiler.frontend.doubles.shared_shapes import Sizing
from polykern.transpiler.frontend.fusion import typing_rules
from polykern.transpiler.frontend.operators import quotients
from polykern.transpiler.frontend.unrolling import Unrolling
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.effects import Effect, effects_of
from polykern.transpiler.ir.traversal import (
    all_expressions,
    callees,
    map_blocks,
    rewrite_block,
    statements,
)
from polykern.transpiler.ir.types import Space
from polykern.transpiler.passes.checks.unassigned import assert_assigned
from polykern.transpiler.source import syntax


def lower_body(frame: Frame, parameters: dict[str, Value]) -> ir.Function:
    """Lowers a function for parameters of these kinds."""
    frame.program.frames.append(frame)
    try:
        return _with_fewest_copies(frame, parameters)
    finally:
        frame.program.frames.pop()


def _with_fewest_copies(frame: Frame, parameters: dict[str, Value]) -> ir.Function:
    """Keeps each unrolled loop as a loop, if that means the same."""
    function, profile = _settled(frame, parameters), frame.program.profile
    if profile.interpreted or frame.is_fused or frame.unrolled <= profile.copies:
        return function
    copied = frame.unrolling

    def keeps(*loops: syntax.For) -> bool:
        """If not, the frame is left as it was."""
        nonlocal function
        before = copy.copy(frame)
        frame.unrolling = Unrolling(loops, copied)
        frame.variables = Variables(frame.widths, widens=True)
        with contextlib.suppress(CompileError):
            rolled = _settled(frame, parameters)
            assert frame.result and before.result
            same = kinds.signature(frame.result) == kinds.signature(before.result)
            if frame.program.sized_by_launch:  # a shape may use a counter only in the copies
                same = same and _sizings(rolled) == _sizings(function)
            if same and frame.failure is before.failure is None and frame.unrolling.agrees():
                function = rolled
                return True
        vars(frame).update(vars(before))
        return False

    loops = list(copied.candidates)
    if loops and not keeps(*loops) and len(loops) > 1:
        for loop in loops:
            keeps(*frame.unrolling.kept, loop)
    return function


def _sizings(function: ir.Function) -> int:
    own = sum(isinstance(each, Sizing) for each in statements(function.body))
    return own + sum(map(_sizings, callees(function)))


def _settled(frame: Frame, parameters: dict[str, Value]) -> ir.Function:
    for _ in range(limits.TYPING_PASSES):
        _lower_once(frame, parameters)
        if frame.lists.is_news:
            frame.variables = Variables(frame.widths, widens=True)
            continue
        if frame.variables.stale or (not frame.is_fused and frame.variables.widen_failures()):
            continue
        frame.failure = jumps.certain_failure(frame.block)
        if frame.errors or frame.unassigned or (frame.failure and frame.is_kernel):
            raise frame.failure or _first_error(frame)
        frame.result = _result_kind(frame)
        if _returns_views_for_copies(frame) or (frame.notes and not _shares_rightly(frame)):
            continue
        if not frame.lists.are_followed and any(lists.found_in(frame.result)):
            frame.lists.are_followed = True
            continue
        if frame.is_fused:
            typing_rules.check_paths(frame)
        if frame.returns_private or not _returns_private(frame):
            return _function(frame, frame.result)
        frame.returns_private = True
    raise CompileError(
        f"the types in `{frame.name}` have not settled after {limits.TYPING_PASSES} passes",
        frame.node.span,
        "pin the types of the variables that its loops carry: `total: pk.float32 = 0`",
    )


def _returns_views_for_copies(frame: Frame) -> bool:
    """Then the next pass, which knows the result's kind, will copy them."""
    counts = {
        sum(1 for _ in arrays_in(v)) for v in (frame.result or NONE, *(r[0] for r in frame.returns))
    }
    return len(counts) > 1


def _shares_rightly(frame: Frame) -> bool:
    from polykern.transpiler.frontend.aliasing import settling  # only mutable values need it

    return settling.settle(frame)


def _lower_once(frame: Frame, parameters: dict[str, Value]) -> None:
    frame.restart()
    for name, kind in parameters.items():
        parameter = frame.parameters[name] = Parameter(name, kind)
        own = [part.var for part in parameter.parts]
        try:
            value = lists.borrowed(frame, parameter.value)
            if zero_d.shares_of(kind):
                value = zero_d.sharing(value, frozenset([zero_d.LENT]))
            scope.assign(frame, frame.place(frame.node), name, value, own)
            if any(arrays_in(kind)):
                sharing.borrow(frame, scope.read(frame, name, frame.span), kind)
        except CompileError as error:
            error.span = error.span or frame.node.span
            frame.errors.append(error)
    lower_block(frame, frame.node.body, outermost=True)
    gives_value = any(not is_none(value) for value, _, _ in frame.returns)
    if frame.reachable and not (gives_value and jumps.ends_in_failure(frame.block)):
        frame.span = frame.node.span
        leave(frame, NONE)


def _first_error(frame: Frame) -> CompileError:
    """One mistake causes others: a failed assignment leaves its name unassigned, and an
    unassigned name has no proper type."""
    causes = [error for name, error in frame.unassigned if name not in frame.failed_names]
    first = [*causes[:1], *frame.errors[:1]] or [frame.unassigned[0][1]]
    return min(first, key=lambda error: error.span.line if error.span else 0)


def _result_kind(frame: Frame) -> Value:
    kind: Value | None = None
    for value, span, _ in frame.returns:
        try:
            kind = kinds.portable(value) if kind is None else kinds.join(kind, value, frame.widths)
        except CompileError as error:
            related = [("it also returns here:", frame.returns[0][1])]
            message = f"the result of `{frame.name}`: {error.message}"
            raise CompileError(message, span, error.hint, related) from None
    return kind or NONE


def _returns_private(frame: Frame) -> bool:
    assert frame.result is not None
    return bool(frame.allocations) and any(
        isinstance(leaf, Memory) and leaf.type.space is Space.PRIVATE
        for leaf in leaves(frame.result)
    )


def _function(frame: Frame, result: Value) -> ir.Function:
    like = quotients.common([value for value, _, _ in frame.returns])
    if like is None or frame.sharing.changed or frame.reachable or frame.home.reference is None:
        return _returning(frame, result, lambda value: kinds.flatten(value, result, frame.widths))

    def with_integers(value: Value) -> list[ir.Expr]:
        assert isinstance(value, Number) and value.quotient
        dividend, divisor, _ = value.quotient
        integers = dividend.spell(like.dividend.type), divisor.spell(like.divisor.type)
        return [*kinds.flatten(value, result, frame.widths), *integers]

    function = _returning(frame, result, with_integers)
    frame.quotient = functools.partial(quotients.returned, function, like)
    return quotients.only_result(function, 0)


def _returning(frame: Frame, result: Value, spell: Callable[[Value], list[ir.Expr]]) -> ir.Function:
    handed_back = sharing.handed_back(frame)
    for value, span, deferred in frame.returns:
        try:
            values = (*spell(value), *handed_back)
        except CompileError as error:
            error.span = error.span or span
            raise
        deferred.statements.append(ir.Return(values, span=span))
    if frame.reachable and not is_none(result):  # past an `assert False`, so any value will do
        frame.emit(ir.Return, (*kinds.instantiate(result, "unreached")[1], *handed_back))
    body = _resolved(tuple(frame.block))
    if not frame.is_checked and any(_untested(e) is not e for e in all_expressions(body)):
        body = rewrite_block(body, _untested)
    parameters = [*frame.parameters.values(), *frame.needs.values()]
    function = ir.Function(
        frame.name,
        tuple(var for parameter in parameters for var in parameter.variables),
        _results(result, sharing.receivers(frame)[1], body),
        body,
        frame.node.span,
        frame.node.docstring,
        prelude=frame.home.reference is None,
    )
    if frame.is_checked and not (function.prelude or frame.program.profile.interpreted):
        body = assert_assigned(function)
    return replace(function, body=body, pure=effects_of(body) in Effect.PURE)


def _untested(expression: ir.Expr) -> ir.Expr:
    """`numbers.fitted` cannot tell whether its function is checked."""
    match expression:
        case ir.Valid(operand, "fit"):
            return operand
    return expression


def _results(kind: Value, handed_back: list[ir.Var], body: ir.Block) -> tuple[ir.Var, ...]:
    """Of several results, one that is always the same variable is named after it."""
    results = kinds.instantiate(kind, "result")[1] + handed_back
    returned = [s.values for s in statements(body) if isinstance(s, ir.Return)]
    for k, values in enumerate(zip(*returned, strict=True)):
        called = {v.name if isinstance(v, ir.Var) and _is_named(v) else None for v in values}
        if len(results) > 1 and len(called) == 1 and None not in called:
            results[k] = replace(results[k], name=f"{called.pop()}_out")
    return tuple(results)


def _is_named(var: ir.Var) -> bool:
    """Whether its name is the user's, or that of a part of the user's variable."""
    return not var.generated or var.slot is not None


def _resolved(block: ir.Block) -> ir.Block:
    return tuple(statement for written in block for statement in _expanded(written))


def _expanded(statement: ir.Stmt) -> Iterator[ir.Stmt]:
    if not isinstance(statement, Deferred):
        yield map_blocks(statement, _resolved)
    elif statement.statements:
        first, *rest = statement.statements
        yield from _resolved((replace(first, comment=statement.comment), *rest))
    elif statement.comment is not None:
        yield ir.Comment(statement.comment, span=statement.span)
