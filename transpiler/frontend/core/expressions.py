"""Evaluating expressions, in Python's order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import FunctionType, MethodType
from typing import TypeVar

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders, lists
from polykern.transpiler.frontend.builtins import printing
from polykern.transpiler.frontend.builtins.rule_table import rule_for
from polykern.transpiler.frontend.control import flow, folds
from polykern.transpiler.frontend.control.generators import Evaluator, Traversal
from polykern.transpiler.frontend.core import (
    calls,
    conversions,
    name_uses,
    numbers,
    primitives,
    scope,
)
from polykern.transpiler.frontend.core.choices import choose, short_circuit
from polykern.transpiler.frontend.core.frame import AnyValue, Frame
from polykern.transpiler.frontend.core.helpers import is_library
from polykern.transpiler.frontend.core.values import (
    NONE,
    Array,
    Closure,
    Column,
    Generator,
    Lazy,
    List,
    Maybe,
    Method,
    MismatchError,
    Number,
    Record,
    Small,
    Static,
    Strength,
    Text,
    Tuple,
    Value,
    View,
    computed_now,
    describe,
    is_none,
)
from polykern.transpiler.frontend.operators import arrays, masks, maybes, members, sequences
from polykern.transpiler.frontend.operators.requirements import applied
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

Link = TypeVar("Link", bound=syntax.Binary | syntax.Logical)


def evaluate(frame: Frame, node: syntax.Expr) -> Value:
    try:
        value = lists.identified(frame, _evaluate(frame, node))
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
            if not isinstance(value, int | float | complex):
                return Static(value)
            return _hexadecimal(frame, int(value.real)) if node.hexadecimal else frame.weak(value)
        case syntax.Tuple(items):
            return sequences.make_tuple(_spread(frame, items, evaluate_all(frame, items)))
        case syntax.List(items):
            spread = _spread(frame, items, evaluate_all(frame, items))
            return List(sequences.make_tuple(spread).items)
        case syntax.Formatted(parts):
            return Text(tuple(evaluate_all(frame, parts)))
        case syntax.Specified(value, specification):
            return printing.specified(frame, *evaluate_all(frame, [value, specification]))
        case syntax.Attribute(owner, name):
            if name == "size":
                frame.reduced.add(owner)
            whole = maybes.required(frame, *operands_of(frame, node, [owner]))
            return applied(frame, lambda: members.attribute(frame, whole, name), whole)
        case syntax.Subscript():
            return members.subscript(frame, *subscript_parts(frame, node))
        case syntax.Unary("not", operand):
            return primitives.negation(condition(frame, operand))
        case syntax.Unary(symbol, operand):
            operation = functools.partial(members.unary, frame, symbol)
            return maybes.elementwise(frame, operation, *operands_of(frame, node, [operand]))
        case syntax.Binary():
            return _linked(frame, node, evaluate, _binary)
        case syntax.Logical():
            return _linked(frame, node, evaluate, _logical)
        case syntax.Compare(operands=operands):
            return _chain(frame, node, evaluate(frame, operands[0]))
        case syntax.Conditional():
            return _conditional(frame, node)
        case syntax.Named(target, written):
            scope.assign(frame, frame.place(target), target.name, evaluate(frame, written))
            frame.rebound.add(target.name)
            frame.effects += 1
            return scope.read(frame, target.name, target.span)
        case syntax.Call():
            return _call(frame, node)
        case syntax.Function():
            return _closure(frame, node)
        case syntax.Unsupported(message, hint):
            raise CompileError(message, node.span, hint)
        case syntax.Generator():
            raise CompileError(
                "a generator must be the first argument of a call such as sum(), or follow a `*`",
                hint="write a list, `[... for k in range(N)]`, or a `for` loop",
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
    result = applied(frame, lambda: binary(frame, node.operator, *operands), *operands)
    return _with_origin(result, node)


def binary(frame: Frame, symbol: str, *operands: Value) -> Value:
    in_cases = maybes.each_case if symbol == "@" else maybes.elementwise
    return in_cases(frame, functools.partial(members.binary, frame, symbol), *operands)


def _compared(frame: Frame, symbol: str, *operands: Value) -> Value:
    operation = functools.partial(members.compared, frame, symbol)
    if symbol in ("is", "is not"):
        return operation(*operands)
    return maybes.each_case(frame, operation, *operands)


def _hexadecimal(frame: Frame, value: int) -> Number:
    def symbolic(to: Scalar) -> ir.Expr | None:
        return ir.Literal(value, to, hexadecimal=True) if to.is_integer else None

    return numbers.constant(value, Scalar.INT, Strength.WEAK, symbolic)


def evaluate_all(frame: Frame, nodes: Sequence[syntax.Expr]) -> list[Value]:
    return frame.in_order([functools.partial(_argument, frame, node) for node in nodes])


def _argument(frame: Frame, node: syntax.Expr) -> Value:
    """Of a starred one, what is to be spread."""
    match node:
        case syntax.Starred(syntax.Generator() as generator):
            return _traversal(frame, generator).items()
    return evaluate(frame, node.value if isinstance(node, syntax.Starred) else node)


def operands_of(frame: Frame, node: syntax.Node, nodes: Sequence[syntax.Expr]) -> list[Value]:
    """Evaluates an operator's operands. It may be a method, so it becomes the current call."""
    values = evaluate_all(frame, nodes)
    frame.call = node
    return values


def _spread(frame: Frame, nodes: Sequence[syntax.Expr], values: Sequence[Value]) -> list[Value]:
    spread: list[Value] = []
    for node, value in zip(nodes, values, strict=True):
        starred = isinstance(node, syntax.Starred)
        spread += (
            sequences.all_items(frame, maybes.required(frame, value), "`*`") if starred else [value]
        )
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
    right = functools.partial(condition, frame, node.right)
    return short_circuit(frame, node.operator, left, lambda: flow.perhaps(frame, node, left, right))


def _conditional(frame: Frame, node: syntax.Conditional) -> Value:
    test = condition(frame, node.condition)

    def side(written: syntax.Expr, outcome: bool) -> Callable[[], Value]:
        def value() -> Value:
            flow.rule_out_none(frame, node.condition, outcome)
            return evaluate(frame, written)

        return lambda: flow.perhaps(frame, written, test, value, "side")

    return choose(frame, test, side(node.if_true, True), side(node.if_false, False))


def _logical(frame: Frame, node: syntax.Logical, left: Value) -> Value:
    if isinstance(left, Number) and left.type is not Scalar.BOOL:
        left = frame.reusable(left, "first")
    test = members.truth_of(frame, left)
    if test.value is not None and test.value != (node.operator == "and"):
        return left
    with frame.nested() as block:
        right = flow.perhaps(frame, node, test, lambda: evaluate(frame, node.right))

    def right_side() -> Value:
        frame.block += block
        return right

    if test.value is not None:
        return right_side()
    if left is test:  # a bool, whose value is known wherever it is the result
        if isinstance(right, Number) and right.type is Scalar.BOOL:
            return short_circuit(
                frame, node.operator, test, lambda: members.condition(right_side())
            )
        left = numbers.boolean(node.operator == "or")
    if node.operator == "and":
        return choose(frame, test, right_side, lambda: left)
    if isinstance(left, Maybe) and not left.or_number:  # it is the result only if it is true
        left = left.held
    return choose(frame, test, lambda: left, right_side)


def _chain(frame: Frame, node: syntax.Compare, left: Value, start: int = 0) -> Value:
    symbols, operands = node.operators[start:], node.operands[start + 1 :]
    left, right = frame.in_order([lambda: left, lambda: evaluate(frame, operands[0])])
    frame.call = operands[0]
    if len(symbols) == 1:
        return applied(frame, lambda: _compared(frame, symbols[0], left, right), left, right)
    middle = frame.reusable(right, "middle") if isinstance(right, Number | Record) else right
    first = members.truth_of(frame, _compared(frame, symbols[0], left, middle))

    def rest() -> Number:
        return members.truth_of(frame, _chain(frame, node, middle, start + 1))

    return short_circuit(
        frame, "and", first, lambda: flow.perhaps(frame, node, first, rest, str(start))
    )


def subscript_parts(frame: Frame, node: syntax.Subscript) -> tuple[Value, list[arrays.Index]]:
    """What is indexed, and its indices."""
    items = node.index.items if isinstance(node.index, syntax.Tuple) else (node.index,)
    written: list[syntax.Expr] = []
    for item in items:
        parts = (item.start, item.stop, item.step) if isinstance(item, syntax.Slice) else (item,)
        written += [part for part in parts if part]
    owner, *values = operands_of(frame, node, [node.value, *written])
    owner, remaining = maybes.required(frame, owner), iter(values)

    def bound(part: syntax.Expr | None) -> Number | None:
        value = next(remaining) if part else NONE
        return None if is_none(value) else numbers.as_integer(value, "a slice")

    indices: list[arrays.Index] = []
    for item in items:
        if isinstance(item, syntax.Slice):
            indices.append(arrays.Slice(bound(item.start), bound(item.stop), bound(item.step)))
        else:
            given = _spread(frame, [item], [next(remaining)])
            indices += (numbers.held_by(maybes.required(frame, index)) for index in given)
    match owner, indices:
        case _, [List()]:
            pass  # NumPy would gather those rows
        case View() | Column() | Small() | Lazy(), [
            Tuple(whole) | Record(items=whole)
        ] if not isinstance(node.index, syntax.Tuple):
            return owner, list(map(numbers.held_by, whole))
    return owner, indices


def _call(frame: Frame, node: syntax.Call) -> Value:
    if isinstance(node.function, syntax.Attribute) and node.function.name in masks.METHODS:
        frame.reduced.add(node.function.value)
    callee = evaluate(frame, node.function)
    if len(node.arguments) == 1 and masks.method_for(callee, bool(node.keywords)):
        frame.reduced.add(node.arguments[0])
    if rebound := name_uses.named(node):
        callee = frame.kept(callee, "callee", rebound)
    written = [*node.arguments, *(value for _, value in node.keywords)]
    generator = node.arguments[0] if node.arguments else None
    traversal = _traversal(frame, generator) if isinstance(generator, syntax.Generator) else None
    if traversal:
        others = (functools.partial(_argument, frame, each) for each in written[1:])
        traversal.iterable, *values = frame.in_order([lambda: traversal.iterable, *others])
    else:
        values = evaluate_all(frame, written)
    count = len(node.arguments) - bool(traversal)
    arguments = _spread(frame, node.arguments[bool(traversal) :], values[:count])
    keywords = {name: value for (name, _), value in zip(node.keywords, values[count:], strict=True)}
    frame.call = node
    if (first := _first_number(callee)) is not None:
        arguments[first:] = map(numbers.held_by, arguments[first:])
        keywords = {k: v if k in ("a", "out") else numbers.held_by(v) for k, v in keywords.items()}
    if traversal:
        return scope.reopened(frame, folds.call(traversal, callee, node, arguments, keywords))

    def called(*given: Value) -> Value:
        named = dict(zip(keywords, given[len(arguments) :], strict=True))
        return calls.call(frame, callee, given[: len(arguments)], named)

    in_cases = called if _takes_any(callee) else functools.partial(maybes.each_case, frame, called)
    owner = callee.items[:1] if isinstance(callee, Method) else ()
    result = applied(frame, lambda: in_cases(*arguments, *keywords.values()), *owner, *values)
    return scope.reopened(frame, result)


def _takes_any(callee: Value) -> bool:
    """Whether it can be passed a value that may be None, as a helper and `append` can."""
    match callee:
        case Method(name, (owner, *_)):
            return not isinstance(owner, Array | Number | Generator) and name != "_replace"
        case Static(function):
            return isinstance(function, FunctionType | MethodType) and not (
                rule_for(function) or is_library(function)
            )
    return True


def _first_number(callee: Value) -> int | None:
    """From which argument on a built-in function takes a 0-D array for the number in it."""
    function = callee.value if isinstance(callee, Static) else None
    if not (rule_for(function) or isinstance(function, np.ufunc) or conversions.is_dtype(function)):
        return None
    name = getattr(function, "__name__", "")
    return int(name in ("isinstance", "len") or name.startswith("atomic_"))


def _traversal(frame: Frame, node: syntax.Generator) -> Traversal:
    return Traversal(frame, node, Evaluator(evaluate, condition, _unpacked))


def unpack(frame: Frame, target: syntax.Tuple, value: Value) -> Iterator[tuple[syntax.Expr, Value]]:
    """Pairs the items of a tuple target with those of a value."""
    value = maybes.required(frame, value)
    if isinstance(value, View | Column) and value.shape and value.shape[0].value is None:
        if any(isinstance(item, syntax.Starred) for item in target.items):
            lengths.constant(frame, "unpacking with `*`", value.shape[0])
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
            items[k:stop], targets[k] = [List(tuple(items[k:stop]))], item.value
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
        yield target.name, holders.identified(frame, computed_now(value, "a generator"))
    else:
        raise CompileError("a generator assigns only to names", target.span, "use a name")


def _closure(frame: Frame, node: syntax.Function) -> Closure:
    defaults = {p.name: p.default for p in node.parameters if p.default}
    carried = dict(zip(defaults, evaluate_all(frame, list(defaults.values())), strict=True))
    carried |= {name: frame.bound[name] for name in name_uses.free(node) if name in frame.bound}
    return Closure(
        node, frame.home, tuple(carried), tuple(carried.values()), (None,) * len(carried)
    )
