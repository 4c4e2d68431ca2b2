"""`match`, as a chain of branches. The structure of its subject is known while compiling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import lists
from polykern.transpiler.frontend.control import flow
from polykern.transpiler.frontend.core import assignments, name_uses, numbers, primitives
from polykern.transpiler.frontend.core.choices import choose, short_circuit
from polykern.transpiler.frontend.core.expressions import condition, evaluate
from polykern.transpiler.frontend.core.frame import Frame, reads_names
from polykern.transpiler.frontend.core.values import (
    List,
    Maybe,
    Number,
    Record,
    Static,
    Tuple,
    Value,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import members
from polykern.transpiler.frontend.structs import methods
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax


class _Outcome(NamedTuple):
    matches: Number
    captures: dict[str, tuple[syntax.Name, Value]]


_FAILURE = _Outcome(numbers.boolean(False), {})


def lower(frame: Frame, node: syntax.Match, lower_block: Callable[[syntax.Block], None]) -> None:
    captured = {name for case in node.cases for name in name_uses.named(case)}
    subject = frame.snapshot(
        frame.kept(lists.held(frame, evaluate(frame, node.subject)), "subject", captured),
        "subject",
        lambda expr: not isinstance(expr, ir.Var) or reads_names(expr, captured),
    )

    def lower_cases(cases: Sequence[syntax.Case]) -> None:
        if not cases:
            return
        case = cases[0]
        frame.span = case.span
        test, captures = _try(frame, case.pattern, subject)

        def bind() -> None:
            for target, value in captures.values():
                assignments.assign_all(frame, [target], value)

        def guarded() -> Number:
            """As in Python, the names stay bound if the guard fails."""
            assert case.guard
            bind()
            return condition(frame, case.guard)

        def then() -> None:
            if case.guard:
                frame.variables.reaching |= frame.passed.get(frame.place(case), {})
                flow.assume(frame, case.guard, True)
            else:
                bind()
            lower_block(case.body)

        if case.guard:
            matches = test
            test = short_circuit(
                frame, "and", matches, lambda: flow.perhaps(frame, case, matches, guarded)
            )
        flow.branch(frame, case, frame.assigned(node), test, then, lambda: lower_cases(cases[1:]))

    lower_cases(node.cases)


def _try(frame: Frame, pattern: syntax.Expr, subject: Value) -> _Outcome:
    try:
        if isinstance(subject, Maybe) and _needs_its_type(pattern):
            raise CompileError(
                f"this pattern cannot take {describe(subject)}",
                hint="write an `if` with `is None`, and unpack or compare the value in its `else`",
            )
        match pattern:
            case syntax.Wildcard():
                return _Outcome(numbers.boolean(True), {})
            case syntax.Named(target, inner):
                matches, captures = _try(frame, inner, subject)
                return _Outcome(matches, captures | {target.name: (target, subject)})
            case syntax.Alternatives(options):
                outcomes = [_try(frame, option, subject) for option in options]
                return functools.reduce(functools.partial(_either, frame), outcomes)
            case syntax.Tuple(items):
                return _sequence(frame, items, subject)
            case syntax.Literal(bool() as wanted):
                return _Outcome(_is_bool(subject, wanted), {})
        return _Outcome(_equals(frame, subject, evaluate(frame, pattern)), {})
    except CompileError as error:
        error.span = error.span or pattern.span
        raise


def _needs_its_type(pattern: syntax.Expr) -> bool:
    is_bool = isinstance(pattern, syntax.Literal) and isinstance(pattern.value, bool)
    return is_bool or isinstance(pattern, syntax.Tuple)


def _either(frame: Frame, first: _Outcome, second: _Outcome) -> _Outcome:
    if first.matches.value is not None:
        return first if first.matches.value else second
    if second.matches.value is False:
        return first

    def captured(name: str) -> Value:
        sides = (functools.partial(lambda o: o.captures[name][1], o) for o in (first, second))
        return choose(frame, first.matches, *sides)

    captures = {name: (target, captured(name)) for name, (target, _) in first.captures.items()}
    return _Outcome(primitives.both("logical_or", first.matches, second.matches), captures)


def _sequence(frame: Frame, patterns: Sequence[syntax.Expr], subject: Value) -> _Outcome:
    if isinstance(subject, Number | Static):
        return _FAILURE
    if isinstance(subject, Record):
        methods.class_of(frame, subject, "a sequence pattern")  # NumPy's records match none
    elif not isinstance(subject, Tuple):
        raise CompileError(
            f"in Python, {describe(subject)} matches no sequence pattern",
            hint="match a tuple of its items: `match tuple(v):` or `match v[0], v[1]:`",
        )
    items, patterns = list(frame.items_of(subject)), list(patterns)
    for k, pattern in enumerate(patterns):
        if isinstance(pattern, syntax.Starred) and len(items) >= len(patterns) - 1:
            stop = k + len(items) - len(patterns) + 1
            items[k:stop], patterns[k] = [List(tuple(items[k:stop]))], pattern.value
    if len(items) != len(patterns):
        return _FAILURE
    matches, captures = _Outcome(numbers.boolean(True), {})
    for pattern, item in zip(patterns, items, strict=True):
        outcome = _try(frame, pattern, item)
        matches = primitives.both("logical_and", matches, outcome.matches)
        if matches.value is False:
            return _FAILURE
        captures |= outcome.captures
    return _Outcome(matches, captures)


def _is_bool(subject: Value, wanted: bool) -> Number:
    """Python compares these with `is`."""
    if not (isinstance(subject, Number) and subject.type is Scalar.BOOL):
        return numbers.boolean(False)
    if not subject.weak:
        raise CompileError(
            f"in Python, `case {wanted}` never matches a NumPy bool, which this may be",
            hint=f"write `{int(wanted)}` for `{wanted}`, which matches any bool",
        )
    return subject if wanted else primitives.negation(subject)


def _equals(frame: Frame, subject: Value, wanted: Value) -> Number:
    def family(value: Value) -> type | None:
        if isinstance(value, Static):
            return str if isinstance(value.value, str) else None
        return next((kind for kind in (Number, Tuple) if isinstance(value, kind)), None)

    families = {family(subject), family(wanted)}
    if len(families) > 1 and None not in families:
        return numbers.boolean(False)
    return members.compare(frame, "is" if is_none(wanted) else "==", subject, wanted)
