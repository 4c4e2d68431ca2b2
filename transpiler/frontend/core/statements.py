"""Lowering blocks, branches and loops."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import calls as sharing
from polykern.transpiler.frontend.aliasing import holders, lists
from polykern.transpiler.frontend.builtins import printing
from polykern.transpiler.frontend.control import flow, loops, matching
from polykern.transpiler.frontend.core import (
    assignments,
    conversions,
    jumps,
    kinds,
    name_uses,
    primitives,
    scope,
)
from polykern.transpiler.frontend.core.expressions import condition, evaluate, unpack
from polykern.transpiler.frontend.core.frame import (
    Frame,
    Loop,
    Noted,
)
from polykern.transpiler.frontend.core.values import (
    NONE,
    Iteration,
    Tuple,
    Value,
    arrays_in,
    is_known,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.operators import maybes, sequences
from polykern.transpiler.frontend.operators.requirements import keep_tests
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.source import syntax


def lower_block(frame: Frame, block: syntax.Block, *, outermost: bool = False) -> None:
    frame.note()  # what the condition or the iterable of its statement has read
    for node in block:
        if not (frame.reachable or isinstance(node, syntax.Comment)):
            continue
        allocated, before = len(frame.allocations), (frame.effects, frame.notes)
        with frame.nested() as emitted, _deferring_errors(frame, node):
            _lower(frame, node)
        if outermost and len(frame.allocations) > allocated:
            emitted[:0] = list(frame.allocations.values())[allocated:]
        if before == (frame.effects, frame.notes):  # so it has read before any store of its own
            frame.note()
        frame.block += _commented(emitted, node)
        frame.note()


@contextlib.contextmanager
def _deferring_errors(frame: Frame, node: syntax.Stmt) -> Iterator[None]:
    """Until types settle an error may be false, so it counts only in the last pass."""
    frame.span, frame.target_name, frame.variables.inputs = node.span, None, []
    frame.rebound, unassigned = set(), len(frame.unassigned)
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
        if not temporary and same_line and type(statement) not in (ir.Comment, ir.Blank, Noted):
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
        case syntax.Match():
            matching.lower(frame, node, functools.partial(lower_block, frame))
        case syntax.While():
            _while(frame, node)
        case syntax.For():
            _for(frame, node)
        case syntax.Break() | syntax.Continue():
            flow.jump(frame, breaks=isinstance(node, syntax.Break))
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
    if frame.result and any(arrays_in(frame.result)):
        value = holders.conformed(frame, value, kinds.join(value, frame.result, frame.widths))
    sharing.leave(frame, value)
    end = jumps.DeadEnd("", [], span=frame.span)
    frame.block.append(end)
    frame.returns.append((value, frame.span, end))


def _assert(frame: Frame, node: syntax.Assert) -> None:
    with frame.nested() as checking:
        test = condition(frame, node.condition)
    if frame.is_checked or name_uses.named(node):
        frame.block += checking
    if frame.is_checked:
        frame.emit(ir.Assert, test.expr, f"assertion failed: {_message(frame, node)}")
    frame.asserts |= test.value is None
    flow.rule_out_none(frame, node.condition, True)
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


def _body(frame: Frame, block: syntax.Block) -> flow.Body:
    return functools.partial(lower_block, frame, block)


def _if(frame: Frame, node: syntax.If) -> None:
    test = condition(frame, node.condition)
    arms = _body(frame, node.then), _body(frame, node.otherwise)
    flow.branch(frame, node.condition, frame.assigned(node), test, *arms)


def _loop_of(frame: Frame, node: syntax.While | syntax.For) -> Loop:
    return Loop(frame.assigned(node), broke=loops.flag() if node.otherwise else None)


def _while(frame: Frame, node: syntax.While) -> None:
    loop = _loop_of(frame, node)
    header: ir.Expr = builder.TRUE

    if not any(name in loop.names for name in name_uses.free(node.condition)):
        with frame.nested():
            never_runs = condition(frame, node.condition).value is False
        if never_runs:
            return lower_block(frame, node.otherwise)

    def one_round() -> None:
        nonlocal header
        with _deferring_errors(frame, node):
            test = condition(frame, node.condition)
            if not frame.block:
                header = test.expr
            elif not test.value:  # the condition needs statements, so it moves inside
                frame.emit(ir.If, primitives.negation(test).expr, (ir.Break(span=node.span),))
            loop.end = None if test.value else frame.variables.snapshot(loop.names)
            flow.assume(frame, node.condition, True)
        lower_block(frame, node.body)

    body = loops.rounds(frame, node, loop, one_round)
    code = (ir.While(header, body, span=node.condition.span),)
    return loops.finish(frame, node, loop, code, _body(frame, node.otherwise))


def _for(frame: Frame, node: syntax.For) -> None:
    loop = _loop_of(frame, node)
    frame.target_name = f"{loops.name_of(node.target)}_values"
    iterable = maybes.required(frame, evaluate(frame, node.iterable))
    iterable = lists.held(frame, sequences.as_iterable(iterable))
    note_reads = functools.partial(lists.note_reads, frame, iterable, node.iterable.span)
    if any(used in loop.names for used in name_uses.free(node.iterable)):
        iterable = kinds.portable(iterable)

    if _resizes(frame, node) and sequences.has_constant_length(frame, iterable):
        iterable = Iteration("unroll", (iterable,))
    hint = None
    if node in frame.unrolling.kept:
        hint, iterable = loops.as_one_loop(frame, iterable)

    def is_alone(target: syntax.Expr, name: str) -> bool:
        return frame.variables.definition(frame.place(target), name).web.single

    course = loops.course(frame, node.target, iterable, loop.names, is_alone)

    def one_round() -> None:
        with _deferring_errors(frame, node):
            note_reads()
            counters = [count.counter for count in course.counts]
            assignments.assign_all(frame, [node.target], course.item(), counters)
        lower_block(frame, node.body)

    def one_copy(item: Value) -> None:
        note_reads()
        _unrolled_copy(frame, node, loops.asks_to_unroll(iterable), item)

    def otherwise() -> None:
        if not course.counts:  # Python looks for another item
            note_reads()
        lower_block(frame, node.otherwise)

    if course.counts:
        code = loops.counted(frame, node, loop, course.counts, one_round, hint)
    else:
        code = loops.unrolled(frame, node, loop, course.iterable, one_copy)
    loops.finish(frame, node, loop, code, otherwise)
    if node.otherwise and course.counts and loop.end:
        # Even if only a `break` gets here, a name that is read from now on cannot be the counter.
        left = frame.variables.snapshot(name_uses.target_names(node.target))
        frame.variables.meet(frame.place(node, "left"), [left, {n: loop.end[n] for n in left}])


def _resizes(frame: Frame, node: syntax.For) -> bool:
    """Whether each round may leave a list with another length."""
    names = name_uses.changed(node) if frame.lists.changed else {}
    carried = frame.lists.changed - name_uses.initialised(node)
    return any(names.get(name) for name in carried)


def _unrolled_copy(frame: Frame, node: syntax.For, asked: bool, item: Value) -> None:
    frame.span = node.span
    assignments.assign_all(frame, [node.target], item)
    outer, frame.counters = frame.counters, {**frame.counters}
    for target, value in _constants(frame, node.target, item) if asked else ():
        place, name = frame.place(target), target.name
        if frame.variables.definition(place, name).web.single:
            scope.assign(frame, place, name, value, own=[])  # written as a literal
        elif not any(name in frame.assigned(statement) for statement in node.body):
            frame.counters[name] = value  # a variable for the code after the loop, but not in here
    try:
        lower_block(frame, node.body)
    finally:
        frame.counters = outer


def _constants(
    frame: Frame, target: syntax.Expr, item: Value
) -> Iterator[tuple[syntax.Name, Value]]:
    if isinstance(target, syntax.Tuple) and isinstance(item, Tuple):
        for part, value in unpack(frame, target, item):
            yield from _constants(frame, part, value)
    known = all(map(is_known, leaves(item)))
    if known and isinstance(target, syntax.Name) and target.name not in frame.pins:
        yield target, kinds.portable(item)
