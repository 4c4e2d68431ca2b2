"""`sum`, `math.prod`, `min`, `max`, `any` and `all` of a generator.

A short one of constant length is an expression. Any other is a loop with an accumulator, whose
type depends on the items. So the loop is lowered first, and its updates are filled in afterwards.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from polykern.transpiler import limits
from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.aliasing import holders
from polykern.transpiler.frontend.builtins.rule_table import lowers
from polykern.transpiler.frontend.control import flow
from polykern.transpiler.frontend.control.generators import Traversal, VariesError
from polykern.transpiler.frontend.core import calls, kinds, name_uses, numbers, primitives
from polykern.transpiler.frontend.core.choices import choose, short_circuit
from polykern.transpiler.frontend.core.frame import Deferred, Frame
from polykern.transpiler.frontend.core.values import (
    NONE,
    Number,
    Small,
    Static,
    Strength,
    Tuple,
    Value,
    computed_now,
    is_known,
    is_none,
    leaves,
)
from polykern.transpiler.frontend.operators import arithmetic, members, sequences
from polykern.transpiler.frontend.operators.requirements import applied
from polykern.transpiler.ir import builder
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

_LONGEST_EXPRESSION = 32  # of items that are not constants; more read better as a loop
_NAMES = {sum: "total", math.prod: "product", min: "least", max: "greatest"}


def call(
    traversal: Traversal,
    callee: Value,
    node: syntax.Call,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
) -> Value:
    """`callee(generator, *arguments, **keywords)`. Any other function gets a tuple."""
    frame = traversal.frame
    function: Any = callee.value if isinstance(callee, Static) else None
    written_out = functools.partial(_expression, traversal, callee, node, arguments, keywords)
    is_extreme = function is min or function is max
    if not any(function is fold for fold in (any, all, *_NAMES)) or (is_extreme and arguments):
        return written_out()
    calls.check_arguments(frame, function, [Tuple(()), *arguments], keywords)
    traversal.may_loop, count = True, traversal.length()
    is_long = count is not None and (count.value or 0).real > _LONGEST_EXPRESSION
    rolled, unrolled = (
        functools.partial(_Loop(traversal, function, node, unrolls).lower, arguments, keywords)
        for unrolls in (False, True)
    )
    if function in (any, all) and name_uses.named(traversal.node):
        return _first_that_compiles(frame, rolled, unrolled)
    if is_long and not _starts_with_a_constant(traversal):
        return _first_that_compiles(frame, rolled, written_out)
    return _first_that_compiles(frame, written_out, rolled, unrolled)


def _first_that_compiles(frame: Frame, *ways: Callable[[], Value]) -> Value:
    """A loop cannot have items that need its counter to be a constant, and the reverse."""
    errors = []
    reaching, unrolled, sure = {**frame.variables.reaching}, frame.unrolled, frame.sure
    for way in ways:
        try:
            with frame.nested() as block:
                result = way()
        except CompileError as error:
            errors.append(error)
            frame.variables.reaching, frame.unrolled, frame.reachable = {**reaching}, unrolled, True
            frame.sure = sure
        else:
            frame.block += block
            return result
    raise next((error for error in errors if not isinstance(error, VariesError)), errors[0])


def _starts_with_a_constant(traversal: Traversal) -> bool:
    """Then the result may be one too, which a loop would not give."""
    frame = traversal.frame
    if name_uses.named(traversal.node):
        return False
    with frame.nested():
        steps = traversal.steps(lambda item: True)
        return all(is_known(leaf) for step in steps for leaf in leaves(step()))


def _expression(
    traversal: Traversal,
    callee: Value,
    node: syntax.Call,
    arguments: Sequence[Value],
    keywords: dict[str, Value],
) -> Value:
    frame = traversal.frame
    function = callee.value if isinstance(callee, Static) else None
    if function is any or function is all:

        def decides(item: Value) -> bool:
            with frame.nested():
                return members.truth_of(frame, item).value is (function is any)

        return _any_or_all(frame, function, traversal.steps(decides))
    *others, items = frame.in_order(
        [lambda: Tuple(tuple(arguments)), lambda: Tuple(tuple(keywords.values())), traversal.items]
    )
    given, values = (each.items for each in others if isinstance(each, Tuple))
    frame.call = node
    named = dict(zip(keywords, values, strict=True))
    return applied(frame, lambda: calls.call(frame, callee, [items, *given], named), items, *others)


def _of_a_sequence(function: Any, frame: Frame, iterable: Value, /) -> Value:
    items = sequences.all_items(frame, iterable, f"{function.__name__}()")
    return _any_or_all(frame, function, [functools.partial(lambda v: v, item) for item in items])


lowers(any)(functools.partial(_of_a_sequence, any))
lowers(all)(functools.partial(_of_a_sequence, all))


def _any_or_all(frame: Frame, function: Any, steps: Sequence[Callable[[], Value]]) -> Number:
    operator = "or" if function is any else "and"

    def link(step: Callable[[], Value], result: Number) -> Number:
        return short_circuit(frame, operator, result, lambda: members.truth_of(frame, step()))

    links = (functools.partial(link, step) for step in steps)
    return frame.chain(numbers.boolean(function is all), links)


class _Loop:
    def __init__(self, traversal: Traversal, function: Any, call: syntax.Call, unrolls: bool):
        self._frame, self._traversal = traversal.frame, traversal
        self._function, self._call, self._unrolls = function, call, unrolls
        self._updates: list[tuple[Value, Deferred]] = []  # each place that has an item
        self._assigned: list[Value] = []  # to the accumulator

    def lower(self, arguments: Sequence[Value], keywords: dict[str, Value]) -> Value:
        if self._function in (any, all):
            return self._search()
        if self._function in (min, max):
            return self._extreme(keywords.get("key", NONE), keywords.get("default"))
        return self._accumulated(next(iter([*arguments, *keywords.values()]), None))

    def _search(self) -> Value:
        frame, wanted = self._frame, self._function is any
        result, variables = self._accumulator(
            numbers.placeholder(Scalar.BOOL, Strength.TYPED),
            "found" if wanted else "all_true",
        )
        assert isinstance(result, Number)

        def decisive(truth: Number) -> Number:
            return truth if wanted else primitives.negation(truth)

        def stop() -> None:
            self._set(result, variables, numbers.boolean(wanted))
            flow.jump(frame, breaks=True)

        def consume(item: Value) -> None:
            test = decisive(members.truth_of(frame, item))
            flow.branch(frame, self._traversal.node, (), test, stop)

        self._set(result, variables, numbers.boolean(not wanted))
        self._traversal.run(consume, unrolls=self._unrolls, stopped=decisive(result))
        return result

    def _accumulated(self, start: Value | None) -> Value:
        frame = self._frame
        first = start or frame.weak(int(self._function is math.prod))
        code = self._traversed(lambda item: item)
        match first, self._updates:
            case Number(), [(Small(shape), _), *_]:  # the first item would broadcast it
                each = frame.reusable(first, "start")
                first = Small(shape, (each,) * math.prod(shape), each.type, each.strength)
        kind = kinds.runtime_kind(first)
        with frame.nested():
            for item, _ in (
                self._updates if start is None and isinstance(first, Number) else ()
            ):  # which may be widened
                kind = self._joined(kind, self._apply([Tuple((item,))]))
            for _ in range(limits.TYPING_PASSES):
                before = kinds.signature(kind)
                for item, _ in self._updates:
                    kind = self._joined(kind, self._apply([Tuple((item,))], start=kind))
                if kinds.signature(kind) == before:
                    break
        total, variables = self._accumulator(kind, _NAMES[self._function])
        self._set(total, variables, first)
        self._fill(
            code, lambda v: self._set(total, variables, self._apply([Tuple((v,))], start=total))
        )
        return holders.one_of(total, self._assigned)

    def _joined(self, kind: Value, value: Value) -> Value:
        try:
            return kinds.join(kind, kinds.runtime_kind(value), self._frame.widths)
        except CompileError as error:
            raise CompileError(
                f"{self._function.__name__}() is a loop here, and {error.message}",
                hint="give it items of one type, and a start or default of that type, "
                "as in `sum((...), np.zeros(3))`",
            ) from None

    def _extreme(self, key: Value, default: Value | None) -> Value:
        frame, function = self._frame, self._function

        def ranked(item: Value) -> Value:
            if is_none(key):
                return item
            item, frame.call = frame.reusable(item, "item"), self._call
            return Tuple((item, calls.call(frame, key, [item], {})), fields=("item", "key"))

        length = self._traversal.length()
        default = default and frame.kept(default, "default", name_uses.named(self._traversal.node))
        code = self._traversed(ranked)
        if not self._updates:
            frame.block += code
            return self._apply([Tuple(())], **{"default": default} if default else {})
        kind = functools.reduce(
            self._joined,
            (item for item, _ in self._updates),
            kinds.runtime_kind(self._updates[0][0]),
        )
        flag = builder.temporary("empty", Scalar.BOOL)
        empty = numbers.runtime(flag)
        worst = _worst(frame, kind, function is min)
        best, variables = self._accumulator(kind, _NAMES[function], may_share=worst is not None)
        is_flagged = worst is None or length is None
        if length is not None and not is_flagged:
            frame.emit(ir.Assign, flag, arithmetic.compare(frame, "==", length, frame.weak(0)).expr)
        else:
            frame.emit(ir.Assign, flag, builder.TRUE)

        def take(item: Value) -> None:
            self._set(best, variables, item)
            if is_flagged:
                frame.emit(ir.Assign, flag, builder.FALSE)

        def take_if_better(item: Value) -> None:
            """As Python has it, the first of equals wins."""
            item = frame.reusable(item, "item")
            pair = [
                v.items[1] if isinstance(v, Tuple) and not is_none(key) else v for v in (item, best)
            ]
            symbol = "<" if function is min else ">"
            wins = short_circuit(frame, "or", empty, lambda: members.compare(frame, symbol, *pair))
            with frame.nested() as taking:
                take(item)
            frame.emit(ir.If, wins.expr, tuple(taking))

        if worst is None:
            self._fill(code, take_if_better)
        else:
            self._set(best, variables, worst)
            self._fill(code, lambda item: take(self._apply([best, item])))
        found = best.items[0] if isinstance(best, Tuple) and not is_none(key) else best
        found = holders.one_of(found, self._assigned)
        if default:
            return choose(frame, empty, lambda: default, lambda: found)
        if frame.is_checked:
            problem = f"{function.__name__}() of a generator with no items has no value"
            frame.emit(ir.Assert, builder.negation(flag), problem, worst is not None)
        return found

    def _traversed(self, prepare: Callable[[Value], Value]) -> list[ir.Stmt]:
        frame = self._frame

        def consume(item: Value) -> None:
            prepared = prepare(computed_now(item, "an item of a generator"))
            self._updates.append((prepared, frame.defer()))

        with frame.nested() as code:
            self._traversal.run(consume, unrolls=self._unrolls)
        return code

    def _fill(self, code: list[ir.Stmt], update: Callable[[Value], None]) -> None:
        for item, deferred in self._updates:
            with self._frame.nested() as statements:
                update(item)
            deferred.statements.extend(statements)
        self._frame.block += code

    def _apply(self, arguments: Sequence[Value], **keywords: Value) -> Value:
        self._frame.call = self._call
        return calls.call(self._frame, Static(self._function), arguments, keywords)

    def _accumulator(
        self, kind: Value, name: str, may_share: bool = True
    ) -> tuple[Value, list[ir.Var]]:
        """In `s = sum(...)` it is `s` itself, if nothing else assigns that."""
        frame = self._frame
        own = frame.lone_names.get(self._call)
        if not (own and may_share and isinstance(kind, Number)):
            return kinds.instantiate(kind, name)
        var = frame.accumulators[self._call] = ir.Var(own, kind.type)
        return kinds.holding(var, kind), [var]

    def _set(self, held: Value, variables: list[ir.Var], value: Value) -> None:
        frame = self._frame
        self._assigned.append(value := holders.conformed(frame, value, held))
        if len(variables) > 1:  # each part may read the others
            value = frame.snapshot(value, "next", lambda expr: not isinstance(expr, ir.Var))
        for var, expr in zip(variables, kinds.flatten(value, held, frame.widths), strict=True):
            frame.emit(ir.Assign, var, expr)


def _worst(frame: Frame, kind: Value, is_min: bool) -> Number | None:
    """A number that any item ties with or beats. For Python's ints, it would take 64 bits."""
    if not isinstance(kind, Number):
        return None
    if kind.type.is_float:
        return frame.weak(math.inf if is_min else -math.inf)
    if kind.type.is_integer and kind.type is not Scalar.INT:
        return numbers.constant(kind.type.bounds[is_min], kind.type, kind.strength)
    return None
