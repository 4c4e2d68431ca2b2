"""Paths that part and meet, and which assignments of each variable arrive along them."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.core.frame import AnyValue, Frame, Pin
from polykern.transpiler.frontend.core.values import Number
from polykern.transpiler.frontend.core.variables import Reaching
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.source import syntax

Body = Callable[[], None]  # lowers some code into the frame's block


def branch(
    frame: Frame,
    node: syntax.Node,
    names: Iterable[str],
    test: Number,
    then: Body,
    otherwise: Body | None = None,
) -> None:
    """An `if` on the test that `node` gave. Its arms may assign `names`."""
    span, variables = frame.span, frame.variables

    def lower_arm(outcome: bool) -> None:
        assume(frame, node, outcome)
        if arm := then if outcome else otherwise:
            arm()

    if test.value is not None:
        lower_arm(bool(test.value))
        return
    expr = test.expr
    before = variables.snapshot([*names, *name_uses.named(node)])
    blocks, paths, pins, pins_after = [], [], frame.pins, []
    sure, sure_after = frame.sure, []
    for outcome in (True, False):
        variables.reaching |= before
        frame.reachable, frame.pins, frame.sure = True, {**pins}, sure
        with frame.nested() as block:
            lower_arm(outcome)
        blocks.append(tuple(block))
        if frame.reachable:
            paths.append(variables.snapshot(before))
            pins_after.append(frame.pins)
            sure_after.append(frame.sure)
    frame.sure = frozenset.intersection(*sure_after or [sure])
    frame.pins, frame.span = common_pins(pins_after or [pins]), span
    continue_from(frame, node, paths)
    frame.block.append(ir.If(expr, *blocks, span=node.span))


def common_pins(paths: list[dict[str, Pin]]) -> dict[str, Pin]:
    return {n: pin for n, pin in paths[0].items() if all(path.get(n) == pin for path in paths)}


def continue_from(frame: Frame, node: syntax.Node, paths: list[Reaching]) -> None:
    frame.reachable = bool(paths)
    if paths:
        frame.variables.meet(frame.place(node, "after"), paths)


def jump(frame: Frame, *, breaks: bool) -> None:
    loop = frame.loops[-1]
    (loop.breaks if breaks else loop.continues).append(frame.variables.snapshot(loop.names))
    if breaks and loop.broke:
        frame.emit(ir.Assign, loop.broke, builder.TRUE)
    frame.emit(ir.Break if breaks else ir.Continue)
    frame.reachable = False


def perhaps(
    frame: Frame, node: syntax.Node, test: Number, side: Callable[[], AnyValue], role: str = ""
) -> AnyValue:
    """Evaluates the side of `node` that a test may skip, so that a `:=` in it may not happen."""
    names, variables, sure = name_uses.named(node), frame.variables, frame.sure
    skipped = variables.snapshot(names)
    # Along a chain, which may be very long, only a `Maybe` or a `:=` makes this worth its time.
    if isinstance(node, syntax.Logical) and not role and (names or frame.has_maybes):
        assume(frame, node.left, node.operator == "and")
    value = side()
    frame.sure &= sure
    if not names:
        return value
    passed = frame.passed[frame.place(node, role)] = variables.snapshot(names)
    if test.value is None:
        variables.meet(frame.place(node, f"skipped {role}"), [skipped, passed])
    return value


def assume(frame: Frame, node: syntax.Node, outcome: bool) -> None:
    """Goes on from where a condition has had this outcome."""
    _assume_assigned(frame, node, outcome)
    rule_out_none(frame, node, outcome)


def rule_out_none(frame: Frame, node: syntax.Node, outcome: bool) -> None:
    frame.sure |= {(name, False) for name in _not_none(node, outcome) if name not in frame.bound}


def _not_none(node: syntax.Node, outcome: bool) -> set[str]:
    names: set[str] = set()
    assigned: set[str] = set()  # by what is evaluated later
    while isinstance(node, syntax.Logical) and outcome == (node.operator == "and"):
        names |= _not_none(node.right, outcome) - assigned
        assigned.update(name_uses.named(node.right))
        node = node.left
    match node:
        case syntax.Unary("not", operand):
            names |= _not_none(operand, not outcome) - assigned
        case syntax.Compare(
            operators=("is" | "is not" as symbol,), operands=(subject, syntax.Literal(None))
        ) if outcome == (symbol == "is not"):
            names |= _name_of(subject) - assigned
        case _ if outcome:
            names |= _name_of(node) - assigned
    return names


def _name_of(node: syntax.Node) -> set[str]:
    node = node.target if isinstance(node, syntax.Named) else node
    return {node.name} if isinstance(node, syntax.Name) else set()


def _assume_assigned(frame: Frame, node: syntax.Node, outcome: bool) -> None:
    """Where `a and (v := b)` is true, only that assignment of `v` arrives."""
    match node:
        case syntax.Unary("not", operand):
            _assume_assigned(frame, operand, not outcome)
        case syntax.Logical(operator, _, right) if outcome == (operator == "and"):
            frame.variables.reaching |= frame.passed.get(frame.place(node), {})
            _assume_assigned(frame, right, outcome)
