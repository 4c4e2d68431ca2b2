"""Evaluating expressions, in Python's order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import calls, name_uses, numbers, primitives, scope
from polykern.transpiler.frontend.core.choices import choose, short_circuit
from polykern.transpiler.frontend.core.frame import AnyValue, Frame, reads_memory
from polykern.transpiler.frontend.core.values import (
    NONE,
    Closure,
    Column,
    Iteration,
    List,
    MismatchError,
    Number,
    Record,
    Static,
    Strength,
    Text,
    Tuple,
    Value,
    View,
    children,
    describe,
    is_none,
    rebuild,
)
from polykern.transpiler.frontend.operators import arrays, members, sequences
from polykern.transpiler.frontend.operators.requirements import applied
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

Link = TypeVar("Link", bound=syntax.Binary | syntax.Logical)


def evaluate(frame: Frame, node: syntax.Expr) -> Value:
    try:
        value = _evaluate(frame, node)
    except CompileError as error:
        error.span = error.span or node.span
        raise
    frame.unrolling.note(node, value)
    return _with_origin(value, node) if isinstance(node, syntax.Call) else value


def _with_origin(number: Value, node: syntax.Expr) -> Value:
    """A literal folded from named constants says what it was."""
    if not (isinstance(number, Number) and number.named) or number.value is None:
        return number
    text = node.span.text[node.span.column : node.span.end_column]
    if text.count("(") != text.count(")"):
        return number

    def spell(to: Scalar) -> ir.Expr:
        expr = number.spell(to)
        return replace(expr, origin=text) if isinstance(expr, ir.Literal) else expr

    return replace(number, spell=spell)


def _evaluate(frame: Frame, node: syntax.Expr) -> Value:
    match node:
        case syntax.Name(name):
            return scope.read(frame, name, node.span)
        case syntax.Literal(value):
            if value is None or isinstance(value, str):
                return Static(value)
            return _hexadecimal(frame, int(value.real)) if node.hexadecimal else frame.weak(value)
        case syntax.Tuple(items):
            return sequences.make_tuple(_spread(frame, items, evaluate_all(frame, items)))
        case syntax.List(items):
            spread = _spread(frame, items, evaluate_all(frame, items))
            return List(sequences.make_tuple(spread).items)
        case syntax.Formatted(parts):
            return Text(tuple(evaluate_all(frame, parts)))
        case syntax.Attribute(owner, name):
            [whole] = operands_of(frame, node, [owner])
            return applied(frame, lambda: members.attribute(frame, whole, name), whole)
        case syntax.Subscript():
            return members.subscript(frame, *subscript_parts(frame, node))
        case syntax.Unary("not", operand):
            return primitives.negation(condition(frame, operand))
        case syntax.Unary(symbol, operand):
            return members.unary(frame, symbol, *operands_of(frame, node, [operand]))
        case syntax.Binary():
            return _linked(frame, node, evaluate, _binary)
        case syntax.Logical():
            return _linked(frame, node, evaluate, _logical)
        case syntax.Compare(symbols, operands):
            return _chain(frame, evaluate(frame, operands[0]), symbols, operands[1:])
        case syntax.Conditional(test, if_true, if_false):
            sides = (functools.partial(evaluate, frame, side) for side in (if_true, if_false))
            return choose(frame, condition(frame, test), *sides)
        case syntax.Call():
            return _call(frame, node)
        case syntax.Function():
            return _closure(frame, node)
        case syntax.Unsupported(message, hint):
            raise CompileError(message, node.span, hint)
        case syntax.Generator():
            raise CompileError(
                "a generator must be the argument of tuple(), sum(), min(), max(), any() or all()",
                hint="write tuple(... for k in range(N)), or a `for` loop",
            )
    raise AssertionError("Python allows `*` and `:` only where their parents take them apart")


def _linked(
    frame: Frame,
    node: Link,
    first: Callable[[Frame, syntax.Expr], AnyValue],
    link: Callable[[Frame, Link, AnyValue], AnyValue],
) -> AnyValue:
    """A chain such as `a + b - c`, which in generated code may be thousands long."""
    nodes = [node]
    while isinstance(left := nodes[-1].left, type(node)):
        nodes.append(left)

    def apply(node: Link, value: AnyValue) -> AnyValue:
        try:
            value = link(frame, node, value)
        except CompileError as error:
            error.span = error.span or node.span
            raise
        frame.unrolling.note(node, value)
        return value

    return frame.chain(first(frame, left), (functools.partial(apply, n) for n in nodes[::-1]))


def _binary(frame: Frame, node: syntax.Binary, left: Value) -> Value:
    operands = frame.in_order([lambda: left, lambda: evaluate(frame, node.right)])
    frame.call = node
    result = applied(frame, lambda: members.binary(frame, node.operator, *operands), *operands)
    return _with_origin(result, node)


def _hexadecimal(frame: Frame, value: int) -> Number:
    def symbolic(to: Scalar) -> ir.Expr | None:
        return ir.Literal(value, to, hexadecimal=True) if to.is_integer else None

    return numbers.constant(value, Scalar.INT, Strength.WEAK, symbolic)


def evaluate_all(frame: Frame, nodes: Sequence[syntax.Expr]) -> list[Value]:
    def step(node: syntax.Expr) -> Value:
        match node:
            case syntax.Starred(syntax.Generator() as generator):
                return _generated(frame, generator)
        return evaluate(frame, node.value if isinstance(node, syntax.Starred) else node)

    return frame.in_order([functools.partial(step, node) for node in nodes])


def operands_of(frame: Frame, node: syntax.Node, nodes: Sequence[syntax.Expr]) -> list[Value]:
    """Evaluates an operator's operands. It may be a method, so it becomes the current call."""
    values = evaluate_all(frame, nodes)
    frame.call = node
    return values


def _spread(frame: Frame, nodes: Sequence[syntax.Expr], values: Sequence[Value]) -> list[Value]:
    spread: list[Value] = []
    for node, value in zip(nodes, values, strict=True):
        starred = isinstance(node, syntax.Starred)
        spread += sequences.all_items(frame, value, "`*`") if starred else [value]
    return spread


def condition(frame: Frame, node: syntax.Expr) -> Number:
    """An expression's truth. The sides of its `and` and `or` need no common type."""
    if isinstance(node, syntax.Logical):
        return _linked(frame, node, condition, _logical_condition)
    value = evaluate(frame, node)
    try:
        return members.truth_of(frame, value)
    except CompileError as error:
        error.span = error.span or node.span
        raise


def _logical_condition(frame: Frame, node: syntax.Logical, left: Number) -> Number:
    return short_circuit(frame, node.operator, left, lambda: condition(frame, node.right))


def _logical(frame: Frame, node: syntax.Logical, left: Value) -> Value:
    if isinstance(left, Number) and left.type is not Scalar.BOOL:
        left = frame.reusable(left, "first")
    test = members.truth_of(frame, left)
    if test.value is not None:
        return evaluate(frame, node.right) if test.value == (node.operator == "and") else left

    with frame.nested() as block:
        right = evaluate(frame, node.right)

    def right_side() -> Value:
        frame.block += block
        return right

    if left is test:  # a bool, whose value is known wherever it is the result
        if isinstance(right, Number) and right.type is Scalar.BOOL:
            return short_circuit(
                frame, node.operator, test, lambda: members.condition(right_side())
            )
        left = numbers.boolean(node.operator == "or")
    if node.operator == "and":
        return choose(frame, test, right_side, lambda: left)
    return choose(frame, test, lambda: left, right_side)


def _chain(
    frame: Frame, left: Value, symbols: Sequence[str], operands: Sequence[syntax.Expr]
) -> Number:
    left, right = frame.in_order([lambda: left, lambda: evaluate(frame, operands[0])])
    frame.call = operands[0]
    if len(symbols) == 1:
        return applied(frame, lambda: members.compare(frame, symbols[0], left, right), left, right)
    middle = frame.reusable(right, "middle") if isinstance(right, Number | Record) else right
    first = members.compare(frame, symbols[0], left, middle)
    return short_circuit(
        frame, "and", first, lambda: _chain(frame, middle, symbols[1:], operands[1:])
    )


def subscript_parts(frame: Frame, node: syntax.Subscript) -> tuple[Value, list[arrays.Index]]:
    """What is indexed, and its indices."""
    items = node.index.items if isinstance(node.index, syntax.Tuple) else (node.index,)
    written: list[syntax.Expr] = []
    for item in items:
        parts = (item.start, item.stop, item.step) if isinstance(item, syntax.Slice) else (item,)
        written += [part for part in parts if part]
    owner, *values = operands_of(frame, node, [node.value, *written])
    remaining = iter(values)

    def bound(part: syntax.Expr | None) -> Number | None:
        value = next(remaining) if part else NONE
        return None if is_none(value) else numbers.as_integer(value, "a slice")

    indices: list[arrays.Index] = []
    for item in items:
        if isinstance(item, syntax.Slice):
            indices.append(arrays.Slice(bound(item.start), bound(item.stop), bound(item.step)))
        else:
            indices += _spread(frame, [item], [next(remaining)])
    match owner, indices:
        case View() | Column(), [List()]:
            pass  # NumPy would gather those rows
        case View() | Column(), [Tuple(whole) | Record(items=whole)] if not isinstance(
            node.index, syntax.Tuple
        ):
            return owner, list(whole)
    return owner, indices


def _call(frame: Frame, node: syntax.Call) -> Value:
    callee = evaluate(frame, node.function)
    function = callee.value if isinstance(callee, Static) else None
    if (function is any or function is all) and len(node.arguments) == 1 and not node.keywords:
        return _any_or_all(frame, "or" if function is any else "and", node.arguments[0])
    written = [*node.arguments, *(value for _, value in node.keywords)]
    if written and isinstance(written[0], syntax.Generator):
        values = [_generated(frame, written[0]), *evaluate_all(frame, written[1:])]
    else:
        values = evaluate_all(frame, written)
    count = len(node.arguments)
    arguments = _spread(frame, node.arguments, values[:count])
    keywords = {name: value for (name, _), value in zip(node.keywords, values[count:], strict=True)}
    frame.call = node
    result = applied(frame, lambda: calls.call(frame, callee, arguments, keywords), *values)
    return scope.reopened(frame, result)


def _generator_steps(
    frame: Frame, node: syntax.Generator
) -> tuple[list[Callable[..., Value]], dict[str, Value], tuple[str, ...]]:
    """For each item that the generator keeps, a function that evaluates it; what its own
    names are left as; and the items' labels, if they have any."""
    iterable = evaluate(frame, node.iterable)
    steps: list[Callable[..., Value]] = []
    own: dict[str, Value] = {}
    labels = _labels(iterable)
    for copy, item in enumerate(sequences.all_items(frame, iterable, "a generator")):
        item = frame.snapshot(item, "item", reads_memory) if isinstance(iterable, Tuple) else item
        own = dict(_unpacked(frame, node.target, item))
        bound = frame.bound | own

        def within(part: syntax.Expr, copy: int = copy, bound: dict[str, Value] = bound) -> Value:
            outer = frame.bound, frame.label
            frame.bound, frame.label = bound, labels[copy] if labels else None
            try:
                with frame.repeated(copy):
                    return evaluate(frame, part)
            finally:
                frame.bound, frame.label = outer

        tests = (members.condition(within(test)) for test in node.conditions)
        if all(numbers.constant_integer(test, "a generator's `if`") for test in tests):
            steps.append(functools.partial(within, node.item))
    return steps, own, labels if len(labels) == len(steps) else ()


def _labels(iterable: Value) -> tuple[str, ...]:
    if isinstance(iterable, Iteration) and iterable.how == "zip" and iterable.items:
        return _labels(iterable.items[0])
    return iterable.labels if isinstance(iterable, Tuple) else ()


def _generated(frame: Frame, node: syntax.Generator) -> Value:
    steps, last, labels = _generator_steps(frame, node)
    made = set(name_uses.functions_in(node.item))

    def bound_late(value: Value) -> Value:
        """The functions made in a generator share its names, as in Python."""
        parts = [bound_late(part) for part in children(value)]
        if isinstance(value, Closure) and value.node in made:
            shared = {name: last[name] for name in name_uses.free(value.node) if name in last}
            parts = [shared.get(n, part) for n, part in zip(value.names, parts, strict=True)]
        return rebuild(value, parts)

    items = replace(sequences.make_tuple(frame.in_order(steps)), labels=labels)
    return bound_late(items) if made else items


def _any_or_all(frame: Frame, operator: str, argument: syntax.Expr) -> Number:
    if isinstance(argument, syntax.Generator):
        steps, _, _ = _generator_steps(frame, argument)
    else:
        items = sequences.all_items(frame, evaluate(frame, argument), "any() or all()")
        steps = [functools.partial(lambda item: item, item) for item in items]

    def link(step: Callable[[], Value], result: Number) -> Number:
        return short_circuit(frame, operator, result, lambda: members.truth_of(frame, step()))

    links = (functools.partial(link, step) for step in steps)
    return frame.chain(numbers.boolean(operator == "and"), links)


def unpack(frame: Frame, target: syntax.Tuple, value: Value) -> Iterator[tuple[syntax.Expr, Value]]:
    """Pairs the items of a tuple target with those of a value."""
    if isinstance(value, View | Column) and value.shape and value.shape[0].value is None:
        if any(isinstance(item, syntax.Starred) for item in target.items):
            raise CompileError(
                "`*` cannot unpack an array, whose length is not known when compiling",
                target.span,
                "slice it: `first, rest = a[0], a[1:]`",
            )
        frame.call, count = target, len(target.items)
        problem = f"an array that is unpacked into {count} names must have {count} items"
        sequences.check_length(frame, value, frame.weak(count), problem)
        rows = [arrays.read(frame, value, [frame.weak(k)]) for k in range(count)]
        value = Tuple(tuple(rows))
    if isinstance(value, Number | Static | Closure):
        raise MismatchError(
            f"{describe(value)} cannot be unpacked", target.span, "assign it to a single name"
        )
    items = list(sequences.all_items(frame, value, "unpacking"))
    targets = list(target.items)
    for k, item in enumerate(targets):
        if isinstance(item, syntax.Starred) and len(items) >= len(targets) - 1:
            stop = k + len(items) - len(targets) + 1
            items[k:stop], targets[k] = [Tuple(tuple(items[k:stop]))], item.value
    if len(items) != len(targets):
        raise MismatchError(
            f"{len(items)} values cannot be unpacked into {len(targets)} names",
            target.span,
            f"write {len(items)} names on the left",
        )
    return zip(targets, items, strict=True)


def _unpacked(frame: Frame, target: syntax.Expr, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(target, syntax.Tuple):
        for part, item in unpack(frame, target, value):
            yield from _unpacked(frame, part, item)
    elif isinstance(target, syntax.Name):
        yield target.name, value
    else:
        raise CompileError("a generator assigns only to names", target.span, "use a name")


def _closure(frame: Frame, node: syntax.Function) -> Closure:
    defaults = {p.name: p.default for p in node.parameters if p.default}
    carried = dict(zip(defaults, evaluate_all(frame, list(defaults.values())), strict=True))
    carried |= {name: frame.bound[name] for name in name_uses.free(node) if name in frame.bound}
    return Closure(
        node, frame.home, tuple(carried), tuple(carried.values()), (None,) * len(carried)
    )
