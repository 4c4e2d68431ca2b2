"""Lowering the call of a stage: the fused function, cut down to what that stage needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from polykern.transpiler import language
from polykern.transpiler.errors import CompileError, Span
from polykern.transpiler.frontend.core import kinds, name_uses
from polykern.transpiler.frontend.core.captures import Element
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.helpers import BoundCall, call_bound
from polykern.transpiler.frontend.core.values import (
    MismatchError,
    Static,
    Tuple,
    Value,
    is_known,
    leaves,
)
from polykern.transpiler.frontend.fusion import peeling
from polykern.transpiler.frontend.fusion.expressions import not_elementwise
from polykern.transpiler.frontend.fusion.plans import Given, Plan, Stage
from polykern.transpiler.frontend.fusion.survey import survey
from polykern.transpiler.frontend.fusion.terms import Findings
from polykern.transpiler.frontend.fusion.typing_rules import TwoDtypesError
from polykern.transpiler.source import syntax, texts
from polykern.transpiler.specialisation import Reference, Step


class _Cut(NamedTuple):
    plan: Plan
    node: syntax.Function
    peeled: syntax.Function  # for a function whose loops change a dtype
    updates: frozenset[Span]
    fused: frozenset[Span]


_cuts: WeakKeyDictionary[type[Stage], _Cut] = WeakKeyDictionary()


def call(frame: Frame, callee: Static, elements: Sequence[Value]) -> Value:
    stage, captures = callee.value, frame.program.captures
    assert isinstance(stage, Stage) and callee.reference
    cut = _cuts.get(type(stage)) or _cuts.setdefault(type(stage), _cut(stage))
    plan = cut.plan
    frame.program.updates |= cut.updates
    frame.program.fused |= cut.fused
    if not (stage.check or (wanted := frame.program.specialisation).tests_all):
        frame.program.specialisation = dataclasses.replace(wanted, checked=False)

    def inside(*steps: tuple[Any, Any]) -> Reference:
        assert callee.reference
        return Reference(callee.reference.root, (*callee.reference.steps, *map(Step._make, steps)))

    given: dict[str, Value] = {}
    passed: dict[Reference, Value] = {}
    for k, (slot, element) in enumerate(zip(plan.slots, elements, strict=False)):
        if not isinstance(slot, Given):
            given[slot.name] = element
        elif slot.reference.root and all(kind == "item" for kind, _ in slot.reference.steps):
            passed[slot.reference] = element
        else:
            need, place = Reference(slot.name), inside(("attribute", "values"), ("item", k))
            frame.supplied[need] = element
            if k not in stage.unread or id(stage.values[k]) not in captures.elements:
                captures.elements[id(stage.values[k])] = Element(
                    place, need, kinds.runtime_kind(element)
                )

    def argument(value: Any, reference: Reference) -> Value:
        if reference in passed:
            return passed[reference]
        if isinstance(value, tuple):
            steps = (reference.then(Step("item", k)) for k in range(len(value)))
            return Tuple(tuple(map(argument, value, steps)), fields=getattr(value, "_fields", ()))
        place = inside(("attribute", "arguments"), ("item", reference.root), *reference.steps)
        return captures.take(value, place, not isinstance(value, bool | np.bool_), frame.receive)

    given = {name: argument(v, Reference(name)) for name, v in stage.arguments.items()} | given
    function = captures.follow(callee, Step("attribute", "function"), frame.receive)
    assert isinstance(function, Static)
    constants: dict[str, object] = {
        name: language.constexpr for name, v in given.items() if all(map(is_known, leaves(v)))
    }
    home = captures.home(stage.function, function.reference)
    was_fusing, captures.is_fusing = captures.is_fusing, True
    try:
        try:
            result = call_bound(frame, BoundCall(cut.node, home, given, constants))
        except TwoDtypesError:
            given[peeling.UNROLL] = Static(language.unroll)
            result = call_bound(frame, BoundCall(cut.peeled, home, given, constants))
    except CompileError as error:
        # The user wrote neither the last call nor the launch, so neither is to blame.
        kind = CompileError if isinstance(error, MismatchError) else type(error)
        raise kind(error.message, error.span, error.hint, error.related[:-1]) from None
    finally:
        captures.is_fusing = was_fusing
    if isinstance(stage.part, int) or not plan.several:
        return result
    assert isinstance(result, Tuple)
    chosen = tuple(result.items[k] for k in stage.part)
    return Tuple(chosen) if len(chosen) > 1 else chosen[0]


def _cut(stage: Stage) -> _Cut:
    plan, findings = survey(stage.function, stage.arguments, stage.empty_loops)
    node = texts.function_syntax(stage.function)
    body = list(_decided(node.body, findings))
    if isinstance(stage.part, int):
        operand = findings.reduced[stage.part]
        last = next(k for k, statement in enumerate(body) if operand in _nodes(statement))
        result = syntax.Return(operand, span=body[last].span, comment=body[last].comment)
        for statement in body[:last]:
            if name_uses.assigned(statement) and not _never_returns(statement):
                hint = "before a reduction, keep an early `return` in an `if` that assigns nothing"
                raise not_elementwise("both assign and return here", statement, hint)
        body = [*filter(_never_returns, body[:last]), result]
    body = [_rewritten(statement, findings) for statement in body]
    body = _needed(body) if findings.reduced else body
    name = f"{stage.title}_element"
    cut = dataclasses.replace(node, name=name, body=tuple(body), returns=None)
    peeled = (
        part
        for statement in body
        for part in peeling.peeled(statement, _rewritten(statement, findings), findings)
    )
    updates = {update.span for update in findings.updates} - findings.rebindings - stage.rebindings
    return _Cut(
        plan,
        cut,
        dataclasses.replace(cut, body=tuple(peeled)),
        frozenset(updates),
        frozenset(findings.fused),
    )


def _decided(block: syntax.Block, findings: Findings) -> Iterator[syntax.Stmt]:
    """Without the branches that constant arguments rule out, and the loops that have no rounds."""
    for statement in block:
        if isinstance(statement, syntax.If) and statement in findings.decided:
            live = statement.then if findings.decided[statement] else statement.otherwise
            yield from _decided(live, findings)
        elif findings.rounds.get(statement.span) != "none":
            yield statement


def _nodes(node: syntax.Node) -> Iterator[syntax.Node]:
    yield node
    for child in () if isinstance(node, syntax.Function) else name_uses.children(node):
        yield from _nodes(child)


def _never_returns(statement: syntax.Stmt) -> bool:
    return not any(isinstance(node, syntax.Return) for node in _nodes(statement))


def _rewritten(node: Any, findings: Findings) -> Any:
    """With the name of its slot for each reduction and size."""
    if type(node) is tuple:
        return tuple(_rewritten(item, findings) for item in node)
    if not isinstance(node, syntax.Node) or isinstance(node, syntax.Function):
        return node
    if node in findings.replaced:
        return syntax.Name(findings.slots[findings.replaced[node]].name, span=node.span)
    parts = {f.name: _rewritten(getattr(node, f.name), findings) for f in dataclasses.fields(node)}
    return dataclasses.replace(node, **parts)


def _needed(body: list[syntax.Stmt]) -> list[syntax.Stmt]:
    """The statements that what is returned may depend on, with the comments above them."""
    kept = {statement for statement in body if not _never_returns(statement)}
    while True:
        read = {name for statement in kept for name in name_uses.free(statement)}
        if not (more := {s for s in body if read & name_uses.assigned(s).keys()} - kept):
            break
        kept |= more
    for statement, below in zip(body[-2::-1], body[::-1], strict=False):
        if isinstance(statement, syntax.Comment | syntax.Blank) and below in kept:
            kept.add(statement)
    return [statement for statement in body if statement in kept]
