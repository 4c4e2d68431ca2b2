"""Lowering blocks, branches and loops."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.builtins import printing
from polykern.transpiler.frontend.core import (
    assignments,
    conversions,
    jumps,
    kinds,
    name_uses,
    numbers,
    primitives,
    scope,
)
from polykern.transpiler.frontend.core.expressions import condition, evaluate, unpack
from polykern.transpiler.frontend.core.frame import (
    Frame,
    Loop,
    Pin,
    as_written,
    reads_memory,
    reads_names,
)
from polykern.transpiler.frontend.core.values import (
    NONE,
    Iteration,
    Number,
    Strength,
    Tuple,
    Value,
    is_known,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.core.variables import Reaching
from polykern.transpiler.frontend.operators import sequences
from polykern.transpiler.frontend.operators.requirements import keep_tests
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.passes.jumps import remove_continues
from polykern.transpiler.source import syntax

_UNROLLED_FLOATS = 16  # as many as a captured tuple passes as arguments


def lower_block(frame: Frame, block: syntax.Block, *, outermost: bool = False) -> None:
    for node in block:
        if not (frame.reachable or isinstance(node, syntax.Comment)):
            continue
        allocated = len(frame.allocations)
        with frame.nested() as emitted, _deferring_errors(frame, node):
            _lower(frame, node)
        if outermost and len(frame.allocations) > allocated:
            emitted[:0] = list(frame.allocations.values())[allocated:]
        frame.block += _commented(emitted, node)


@contextlib.contextmanager
def _deferring_errors(frame: Frame, node: syntax.Stmt) -> Iterator[None]:
    """Until types settle an error may be false, so it counts only in the last pass."""
    frame.span, frame.target_name, frame.variables.inputs = node.span, None, []
    unassigned = len(frame.unassigned)
    try:
        yield
    except CompileError as error:
        error.span = error.span or node.span
        frame.errors.append(error)
        frame.variables.note_failure(name_uses.assigned(node))
        if all(name in frame.failed_names for name, _ in frame.unassigned[unassigned:]):
            frame.failed_names.update(name_uses.assigned(node))


def _commented(emitted: list[ir.Stmt], node: syntax.Stmt) -> list[ir.Stmt]:
    """Puts the user's comment on the statement that is most like the one they wrote."""
    if node.comment is None:
        return emitted
    for k, statement in enumerate(emitted):
        temporary = isinstance(statement, ir.Assign) and statement.var.generated
        same_line = statement.span.line == node.span.line
        if not temporary and same_line and type(statement) not in (ir.Comment, ir.Blank):
            emitted[k] = replace(statement, comment=node.comment)
            return emitted
    return [ir.Comment(node.comment, span=node.span), *emitted]


def _lower(frame: Frame, node: syntax.Stmt) -> None:
    match node:
        case syntax.Comment(text):
            frame.emit(ir.Comment, text)
        case syntax.Blank():
            frame.emit(ir.Blank)
        case syntax.Evaluate(value):
            keep_tests(frame, evaluate(frame, value))
        case syntax.Assign():
            assignments.assignment(frame, node)
        case syntax.AugmentedAssign():
            assignments.augmented(frame, node)
        case syntax.AnnotatedAssign():
            assignments.annotated(frame, node)
        case syntax.If():
            _if(frame, node)
        case syntax.While():
            _while(frame, node)
        case syntax.For():
            _for(frame, node)
        case syntax.Break() | syntax.Continue():
            _jump(frame, node)
        case syntax.Return(value):
            try:
                leave(frame, evaluate(frame, value) if value else NONE)
            finally:
                frame.reachable = False
        case syntax.Assert():
            _assert(frame, node)
        case syntax.Raise():
            frame.reachable = False
            raise jumps.raised(node, _message(frame, node))


def leave(frame: Frame, value: Value) -> None:
    if frame.is_kernel and not is_none(value):
        raise CompileError("a kernel returns nothing", hint="store the result: `out[i] = ...`")
    if frame.result_annotation is not None and not is_none(value):
        value = conversions.apply(frame, frame.result_annotation, value, "the result")
    value = kinds.decayed(scope.close_over(frame, value))
    end = jumps.DeadEnd("", [], span=frame.span)
    frame.block.append(end)
    frame.returns.append((value, frame.span, end))


def _assert(frame: Frame, node: syntax.Assert) -> None:
    with frame.nested() as checking:
        test = condition(frame, node.condition)
    if frame.is_checked:
        frame.block += checking
        frame.emit(ir.Assert, test.expr, f"assertion failed: {_message(frame, node)}")
    frame.asserts |= test.value is None
    if test.value is False:
        hint = "its condition is false for the types and constants that the kernel is compiled for"
        error = CompileError(f"this assert fails: {_message(frame, node)}", node.span, hint)
        # A run-time condition may guard `assert False`, one copy of a loop, or one call.
        if name_uses.free(node.condition) and not (frame.repetition or frame.folds_arguments):
            raise error
        jumps.fail(frame, error)


def _message(frame: Frame, node: syntax.Assert | syntax.Raise) -> str:
    """An f-string is filled in if it shows only constants."""
    with frame.nested(), contextlib.suppress(CompileError):
        if node.formatted:
            return printing.constant_text(frame, evaluate(frame, node.formatted)) or node.message
    return node.message


def _if(frame: Frame, node: syntax.If) -> None:
    test = condition(frame, node.condition)
    if test.value is not None:
        lower_block(frame, node.then if test.value else node.otherwise)
        return
    expr = test.expr
    variables = frame.variables
    before = variables.snapshot(name_uses.assigned(node))
    blocks, paths, pins, pins_after = [], [], frame.pins, []
    for branch in (node.then, node.otherwise):
        variables.reaching |= before
        frame.reachable, frame.pins = True, {**pins}
        with frame.nested() as block:
            lower_block(frame, branch)
        blocks.append(tuple(block))
        if frame.reachable:
            paths.append(variables.snapshot(before))
            pins_after.append(frame.pins)
    frame.pins = _common(pins_after or [pins])
    _continue_from(frame, node, paths)
    frame.block.append(ir.If(expr, *blocks, span=node.condition.span))


def _common(paths: list[dict[str, Pin]]) -> dict[str, Pin]:
    return {n: pin for n, pin in paths[0].items() if all(path.get(n) == pin for path in paths)}


def _continue_from(frame: Frame, node: syntax.Stmt, paths: list[Reaching]) -> None:
    frame.reachable = bool(paths)
    if paths:
        frame.variables.meet(frame.place(node, "after"), paths)


def _jump(frame: Frame, node: syntax.Break | syntax.Continue) -> None:
    loop = frame.loops[-1]
    breaks = isinstance(node, syntax.Break)
    (loop.breaks if breaks else loop.continues).append(frame.variables.snapshot(loop.names))
    frame.emit(ir.Break if breaks else ir.Continue)
    frame.reachable = False


def _loop(frame: Frame, node: syntax.While | syntax.For, begin: Callable[[], bool]) -> ir.Block:
    """Lowers a loop's body after `begin`, which says whether the loop can end by itself."""
    variables = frame.variables
    loop = Loop(list(name_uses.assigned(node)))
    heads = {name: variables.definition(frame.place(node, "head"), name) for name in loop.names}
    for name, head in heads.items():
        variables.feed(head, [variables.reaching.get(name)])
    variables.reaching |= heads
    frame.loops.append(loop)
    ends, pins = True, {**frame.pins}
    with frame.nested() as body:
        with _deferring_errors(frame, node):
            ends = begin()
        lower_block(frame, node.body)
    frame.loops.pop()
    frame.pins = _common([pins, frame.pins])
    if frame.reachable:
        loop.continues.append(variables.snapshot(loop.names))
    for name, head in heads.items():
        variables.feed(head, [path[name] for path in loop.continues])
    _continue_from(frame, node, [*loop.breaks, {**heads}] if ends else loop.breaks)
    return tuple(body)


def _while(frame: Frame, node: syntax.While) -> None:
    header: list[ir.Expr] = [ir.Literal(True, Scalar.BOOL)]

    if not any(name in name_uses.assigned(node) for name in name_uses.free(node.condition)):
        with frame.nested():
            if condition(frame, node.condition).value is False:
                return

    def begin() -> bool:
        test = condition(frame, node.condition)
        if not frame.block:
            header[0] = test.expr
        elif not test.value:  # the condition needs statements, so it moves inside
            stop = (ir.Break(span=node.span),)
            frame.emit(ir.If, primitives.negation(test).expr, stop)
        return not test.value

    body = _loop(frame, node, begin)
    frame.block.append(ir.While(header[0], body, span=node.condition.span))


def _for(frame: Frame, node: syntax.For) -> None:
    changing = name_uses.assigned(node)
    target_names = name_uses.target_names(node.target)
    name = target_names[0] if target_names else "item"
    frame.target_name = f"{name}_values"
    iterable = sequences.as_iterable(evaluate(frame, node.iterable))

    def fragile(expr: ir.Expr) -> bool:
        return reads_memory(expr) or reads_names(expr, changing)

    if any(used in changing for used in name_uses.free(node.iterable)):
        iterable = kinds.portable(iterable)
    hint = None
    if node in frame.unrolling.kept:
        hint, iterable = _as_one_loop(frame, iterable)
    counted = sequences.as_range(frame, iterable)
    is_range = counted is not None
    if counted:
        start, stop, step = sequences.range_bounds(counted)
    else:
        iterable = frame.snapshot(iterable, f"{name}_source", fragile)
        count = sequences.length(frame, iterable)
        start, stop, step = sequences.range_bounds(sequences.make_range(frame, [count]))
        if _asks_to_unroll(iterable) or (
            count.value is not None
            and (_would_round(iterable) or not _can_index(frame, iterable, start))
        ):
            _unroll(frame, node, iterable)
            return

    stop, step = (
        numbers.as_number(
            frame.snapshot(bound, f"{name}_{role}", lambda e: fragile(e) or _is_costly(e)),
            "range()",
        )
        for bound, role in ((stop, "stop"), (step, "step"))
    )
    counts = is_range or (isinstance(iterable, Iteration) and iterable.how == "enumerate")
    first = node.target.items[0] if isinstance(node.target, syntax.Tuple) else node.target
    alone = counts and frame.variables.definition(frame.place(first), name).web.single
    alone &= is_range or _starts_at_zero(iterable)
    counter = ir.Var(name if alone else f"{name}_index", start.type, generated=not alone)

    def begin() -> bool:
        weak = is_range and isinstance(iterable, Tuple)
        position = numbers.runtime(counter, Strength.WEAK if weak else Strength.INDEX)
        frame.target_name = f"{name}_values"
        item = position if is_range else sequences.item_at(frame, iterable, position)
        assignments.assign_all(frame, [node.target], item, counter)
        return True

    bounds = start.expr, stop.expr, step.expr
    direction = 0 if step.value is None else 1 if step.value.real > 0 else -1
    body = _loop(frame, node, begin)
    frame.block.append(ir.For(counter, *bounds, direction, body, hint, span=node.span))


def _is_costly(bound: ir.Expr) -> bool:
    """Whether a bound is better computed once, above its loop."""
    return any(
        isinstance(part, ir.Call | ir.Select)
        or (isinstance(part, ir.Op) and part.name not in ("add", "sub", "mul", "neg"))
        for part in as_written(bound)
    )


def _starts_at_zero(iterable: Value) -> bool:
    start = iterable.items[-1] if isinstance(iterable, Iteration) else None
    return isinstance(start, Number) and start.value == 0


def _can_index(frame: Frame, iterable: Value, like: Number) -> bool:
    """Whether one variable can hold each of the items in turn."""
    try:
        with frame.nested():
            item = sequences.item_at(frame, iterable, numbers.placeholder(like.type, like.strength))
            for leaf in leaves(item):
                _ = leaf.expr
    except CompileError:
        return False
    return True


def _would_round(iterable: Value) -> bool:
    """Whether it has Python floats that must stay fixed for the launch, as in `for t in (now,
    start)`. One variable for them all would hold them in the default float."""
    floats = [
        leaf.value
        for leaf in leaves(iterable)
        if isinstance(leaf, Number) and leaf.weak and leaf.type is Scalar.FLOAT32
    ]
    return len(floats) <= _UNROLLED_FLOATS and any(
        value is None or not (value == 0 or 2**-24 <= abs(value) <= 2**24 or math.isinf(abs(value)))
        for value in floats
    )


def _asks_to_unroll(iterable: Value) -> bool:
    return isinstance(iterable, Iteration) and (
        iterable.how == "unroll" or any(map(_asks_to_unroll, iterable.items))
    )


def _as_one_loop(frame: Frame, iterable: Value) -> tuple[ir.Hint, Value]:
    """What the target's compiler is asked, and the iterable without its `pk.unroll`."""

    def plain(value: Value) -> Value:
        if not isinstance(value, Iteration):
            return value
        items = tuple(map(plain, value.items))
        return items[0] if value.how == "unroll" else replace(value, items=items)

    count = numbers.constant_integer(sequences.length(frame, iterable), "pk.unroll()")
    asks = count > 1 and not frame.program.profile.copies
    return ir.Unroll(count) if asks else None, plain(iterable)


def _unroll(frame: Frame, node: syntax.For, iterable: Value) -> None:
    items = sequences.all_items(frame, iterable, "an unrolled loop")
    asked = _asks_to_unroll(iterable)
    loop = Loop(list(name_uses.assigned(node)))
    copies: list[ir.Stmt] = []
    frame.loops.append(loop)
    try:
        for copy, item in enumerate(items):
            if frame.reachable:
                # Negative copies are one place to the arrays that they allocate.
                with (
                    frame.repeated(~copy if asked else copy),
                    frame.unrolling.copy(node, copy, asked and len(items) > 1),
                    frame.nested() as body,
                ):
                    _unrolled_copy(frame, node, loop, item, asked)
                copies += remove_continues(tuple(body)) if loop.continues else body
    finally:
        frame.loops.pop()
    if loop.breaks:
        ends = [frame.variables.snapshot(loop.names)] if frame.reachable else []
        _continue_from(frame, node, [*loop.breaks, *ends])
    frame.block += jumps.breakable(tuple(copies), node.span)


def _unrolled_copy(frame: Frame, node: syntax.For, loop: Loop, item: Value, asked: bool) -> None:
    frame.span, loop.continues = node.span, []
    assignments.assign_all(frame, [node.target], item)
    outer, frame.counters, pins = frame.counters, {**frame.counters}, {**frame.pins}
    for target, value in _constants(frame, node.target, item) if asked else ():
        place, name = frame.place(target), target.name
        if frame.variables.definition(place, name).web.single:
            scope.assign(frame, place, name, value, own=[])  # written as a literal
        elif not any(name in name_uses.assigned(statement) for statement in node.body):
            frame.counters[name] = value  # a variable for the code after the loop, but not in here
    try:
        lower_block(frame, node.body)
    finally:
        frame.counters = outer
    if loop.continues or loop.breaks:
        frame.pins = _common([pins, frame.pins])
    if loop.continues:
        ends = [frame.variables.snapshot(loop.names)] if frame.reachable else []
        _continue_from(frame, node, [*loop.continues, *ends])


def _constants(
    frame: Frame, target: syntax.Expr, item: Value
) -> Iterator[tuple[syntax.Name, Value]]:
    if isinstance(target, syntax.Tuple) and isinstance(item, Tuple):
        for part, value in unpack(frame, target, item):
            yield from _constants(frame, part, value)
    known = all(map(is_known, leaves(item)))
    if known and isinstance(target, syntax.Name) and target.name not in frame.pins:
        yield target, kinds.portable(item)
