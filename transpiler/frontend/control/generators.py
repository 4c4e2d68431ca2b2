"""Going through a generator: item by item while compiling, or with loops and branches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.control import flow, loops
from polykern.transpiler.frontend.core import name_uses
from polykern.transpiler.frontend.core.frame import Frame, Loop, reads_memory
from polykern.transpiler.frontend.core.values import (
    Closure,
    Iteration,
    Number,
    Tuple,
    Value,
    children,
    rebuild,
)
from polykern.transpiler.frontend.operators import sequences
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.source import syntax

Consumer = Callable[[Value], None]


class Evaluator(NamedTuple):
    """The functions of `core.expressions`, which itself imports this module."""

    evaluate: Callable[[Frame, syntax.Expr], Value]
    condition: Callable[[Frame, syntax.Expr], Number]
    unpacked: Callable[[Frame, syntax.Expr, Value], Iterator[tuple[str, Value]]]


class Traversal:
    """One evaluation of a generator. As in Python, its first iterable is evaluated at once."""

    def __init__(self, frame: Frame, node: syntax.Generator, evaluator: Evaluator) -> None:
        self.frame, self.node, self._evaluator = frame, node, evaluator
        self.iterable = evaluator.evaluate(frame, node.clauses[0].iterable)
        self._last: dict[str, Value] = {}  # what its own names are left as
        self._names = list(name_uses.named(node))
        self.may_loop = False  # if not, the kernel is compiled for the lengths that it goes through

    def items(self) -> Tuple:
        """For a generator whose length is a constant."""
        steps = self.steps()
        labels = _labels(self.iterable)
        items = sequences.make_tuple(self.frame.in_order(steps))
        is_labelled = len(self.node.clauses) == 1 and len(labels) == len(steps)
        items = replace(items, labels=labels if is_labelled else ())
        made = set(name_uses.functions_in(self.node.item))

        def bound_late(value: Value) -> Value:
            """The functions made in a generator share its names, as in Python."""
            parts = [bound_late(part) for part in children(value)]
            if isinstance(value, Closure) and value.node in made:
                shared = {n: self._last[n] for n in name_uses.free(value.node) if n in self._last}
                parts = [shared.get(n, part) for n, part in zip(value.names, parts, strict=True)]
            return rebuild(value, parts)

        late = bound_late(items) if made else items
        assert isinstance(late, Tuple)
        return late

    def steps(self, is_last: Callable[[Value], bool] | None = None) -> list[Callable[[], Value]]:
        """For each item, a function that emits what computing it takes, and gives it."""
        frame = self.frame
        steps: list[Callable[[], Value]] = []
        effects = frame.effects

        def replay(block: Sequence[ir.Stmt], effects: int, item: Value) -> Value:
            frame.block += block
            frame.effects += effects
            return item

        def cut(item: Value) -> Callable[[], Value]:
            nonlocal effects
            step = functools.partial(replay, tuple(block), frame.effects - effects, item)
            effects = frame.effects
            block.clear()
            return step

        def go(clauses: Sequence[syntax.Clause], iterable: Value) -> bool:
            """Whether to go on."""
            clause, *rest = clauses
            labels = _labels(iterable)
            for copy, item in enumerate(_constant_items(frame, iterable, self.may_loop)):
                label = labels[copy] if labels else None
                with frame.repeated(copy), self._bound(clause, item, label):
                    tests = (self._evaluator.condition(frame, test) for test in clause.conditions)
                    if not all(map(_constant_truth, tests)):
                        continue
                    if rest and not go(rest, self._evaluator.evaluate(frame, rest[0].iterable)):
                        return False
                    if not rest:
                        steps.append(cut(made := self._evaluator.evaluate(frame, self.node.item)))
                        if is_last and is_last(made):
                            return False
            return True

        with frame.nested() as block:
            go(self.node.clauses, self._kept(self.iterable))
        if not steps:
            frame.block += block
        elif block:  # of the tests that came after the last item
            final, rest = steps[-1], cut(Tuple(()))
            steps[-1] = lambda: frame.in_order([final, rest])[0]
        return steps

    def _kept(self, iterable: Value) -> Value:
        """A tuple's items were read when it was made."""
        is_made = isinstance(iterable, Tuple) or self._names
        return self.frame.kept(iterable, "item", self._names) if is_made else iterable

    def run(self, consume: Consumer, *, unrolls: bool, stopped: Number | None = None) -> None:
        """With loops and branches. `consume` may `break` once it has made `stopped` true."""
        frame = self.frame

        def go(clauses: Sequence[syntax.Clause], iterable: Value) -> None:
            clause, *rest = clauses
            loop = Loop(self._names)

            def innermost() -> None:
                if not rest:
                    consume(self._evaluator.evaluate(frame, self.node.item))
                    return
                go(rest, self._evaluator.evaluate(frame, rest[0].iterable))
                if stopped:
                    leave = functools.partial(flow.jump, frame, breaks=True)
                    flow.branch(frame, rest[0].target, (), stopped, leave)

            def filtered(tests: Sequence[syntax.Expr]) -> None:
                if not tests:
                    return innermost()
                test = self._evaluator.condition(frame, tests[0])
                return flow.branch(frame, tests[0], self._names, test, lambda: filtered(tests[1:]))

            def body(item: Value) -> None:
                with self._bound(clause, item, read_now=True):
                    filtered(clause.conditions)

            iterable = self._kept(sequences.as_iterable(iterable))
            if not (unrolls and sequences.has_constant_length(frame, iterable)):
                course = loops.course(frame, clause.target, iterable, self._names, _is_a_name)
                iterable = course.iterable
                if course.counts:
                    code = loops.counted(
                        frame, clause, loop, course.counts, lambda: body(course.item())
                    )
                    return loops.finish(frame, clause, loop, code)
            code = loops.unrolled(frame, clause, loop, iterable, body)
            return loops.finish(frame, clause, loop, code)

        go(self.node.clauses, self.iterable)

    def length(self) -> Number | None:
        """If the first iterable alone decides it."""
        first, *rest = self.node.clauses
        return None if rest or first.conditions else sequences.length(self.frame, self.iterable)

    @contextlib.contextmanager
    def _bound(
        self, clause: syntax.Clause, item: Value, label: str | None = None, read_now: bool = False
    ) -> Iterator[None]:
        frame = self.frame
        own = dict(self._evaluator.unpacked(frame, clause.target, item))
        if read_now:
            own = {name: frame.snapshot(value, name, reads_memory) for name, value in own.items()}
        self._last |= own
        outer = frame.bound, frame.label
        frame.bound, frame.label = frame.bound | own, label
        try:
            yield
        finally:
            frame.bound, frame.label = outer


class VariesError(CompileError):
    """How many items a generator has is known only as the kernel runs."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} must be known when the kernel is compiled, to give a constant length",
            hint="only sum(), math.prod(), min(), max(), any() and all() take a generator "
            "of any length; otherwise write a `for` loop",
        )


def _constant_items(frame: Frame, iterable: Value, may_loop: bool) -> Sequence[Value]:
    if not sequences.has_constant_length(frame, iterable):
        if not may_loop:
            with contextlib.suppress(CompileError):  # it asks for another attempt, if that can help
                lengths.constant(frame, "a generator", sequences.length(frame, iterable))
        raise VariesError("the length of what a generator takes")
    return sequences.all_items(frame, iterable, "a generator")


def _constant_truth(test: Number) -> bool:
    if test.value is None:
        raise VariesError("a generator's `if`")
    return bool(test.value)


def _is_a_name(target: syntax.Expr, name: str) -> bool:
    return isinstance(target, syntax.Name)


def _labels(iterable: Value) -> tuple[str, ...]:
    if isinstance(iterable, Iteration) and iterable.how == "zip" and iterable.items:
        return _labels(iterable.items[0])
    return iterable.labels if isinstance(iterable, Tuple) else ()
