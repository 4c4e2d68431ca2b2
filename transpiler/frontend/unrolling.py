"""Whether a `pk.unroll` loop may stay one loop, for the target's compiler to unroll.

What such a loop means is its copies, each with a constant for the counter. So a function is first
lowered with the copies, which also finds its errors, and then again with loops in their place. Each
lowering notes what every expression came to, and the loops stand only if the two agree.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from types import BuiltinFunctionType

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import kinds, name_uses, numbers
from polykern.transpiler.frontend.core.values import (
    Leaf,
    Number,
    Record,
    Static,
    Strength,
    Value,
    is_known,
    leaves,
)
from polykern.transpiler.ir.types import Scalar
from polykern.transpiler.source import syntax

_Path = tuple[tuple[syntax.Node, int], ...]  # which copy of each of the loops around a place

# These pass a value on. Any other expression computes one.
_MOVES = (
    syntax.Name,
    syntax.Subscript,
    syntax.Attribute,
    syntax.Conditional,
    syntax.Tuple,
    syntax.List,
    syntax.Named,
)
_BUILT_IN = (BuiltinFunctionType, np.ufunc, type)


class Unrolling:
    """What one lowering of a function does with its unrolled loops, and what it finds."""

    def __init__(self, kept: Sequence[syntax.For] = (), copied: Unrolling | None = None) -> None:
        self.kept = kept  # as loops
        self._copied = copied  # the lowering that has kept none
        self.restart()

    def restart(self) -> None:
        self.candidates: dict[syntax.For, None] = {}  # outermost first
        self._path: _Path = ()
        self._values: list[tuple[syntax.Node, _Path, Value]] = []
        self._picks: set[syntax.Node] = set()

    @contextmanager
    def copy(self, loop: syntax.Node, number: int, may_be_kept: bool) -> Iterator[None]:
        if may_be_kept and isinstance(loop, syntax.For):
            self.candidates[loop] = None
        outer, self._path = self._path, (*self._path, (loop, number))
        try:
            yield
        finally:
            self._path = outer

    def note(self, node: syntax.Node, value: Value) -> None:
        self._values.append((node, self._path, value))

    def picks_by_counter(self, node: syntax.Node) -> bool:
        """Of a tuple's run-time index: whether that is a constant in the copies."""
        self._picks.add(node)
        return self._copied is not None and node not in self._copied._picks

    def agrees(self) -> bool:
        """Whether each expression has the type and the value that it has in every copy."""
        assert self._copied
        copies = self._copied._by_place(self.kept)
        own = self._by_place(())
        by_node = {node: value for node, _, value in self._values}
        changing = {name for loop in self.kept for name in name_uses.assigned(loop)}
        lost: dict[syntax.Node, list[Leaf]] = defaultdict(list)  # constants that no longer are
        for (node, path), values in own.items():
            if (node, path) not in copies:  # constants rule it out in all of them
                return False
            for before, value in _pairs(copies[node, path], values):
                if not _is_alike(node, before, value):
                    return False
                both = zip(leaves(before), leaves(value), strict=True)
                lost[node] += (old for old, new in both if is_known(old) and not is_known(new))
            if _starts_from_pythons(node, by_node) and changing & name_uses.free(node).keys():
                return False  # in a copy that may be fixed for the launch, and so a double
        floats = {leaf.type.real for value in by_node.values() for leaf in _floats(value)}
        if len(floats) > 1 and any(_is_double(leaf) for each in lost.values() for leaf in each):
            return False  # a variable would round it before it meets the other type
        return all(_may_be_computed(node, lost, by_node) for node in by_node)

    def _by_place(
        self, merged: Sequence[syntax.For]
    ) -> dict[tuple[syntax.Node, _Path], list[Value]]:
        found = defaultdict(list)
        for node, path, value in self._values:
            found[node, tuple(step for step in path if step[0] not in merged)].append(value)
        return found


def _pairs(befores: Sequence[Value], values: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
    """A generator evaluates one place several times, and in the same order in each copy."""
    if len(befores) % len(values):
        return itertools.product(befores, values)
    return zip(befores, itertools.cycle(values))


def _kind(value: Value) -> Hashable:
    return kinds.signature(kinds.runtime_kind(value))


def _is_alike(node: syntax.Node, before: Value, value: Value) -> bool:
    """A variable's first value, such as the 0 of a sum, may have taken the type of the later."""
    if _kind(before) == _kind(value):
        return True
    if not (isinstance(before, Number) and isinstance(value, Number)) or before.value is None:
        return False
    if before.type is value.type is Scalar.BOOL:
        return True
    if not (before.weak and isinstance(node, _MOVES)):
        return False
    try:
        return numbers.converted(before.value, value.type, wrap=False) == before.value
    except CompileError:
        return False


def _floats(value: Value) -> Iterator[Number]:
    return (leaf for leaf in leaves(value) if isinstance(leaf, Number) and leaf.type.kind in "fc")


def _is_double(leaf: Leaf) -> bool:
    """Whether it is one of Python's floats."""
    return isinstance(leaf, Number) and leaf.weak and leaf.type.kind in "fc"


def _starts_from_pythons(node: syntax.Node, values: dict[syntax.Node, Value]) -> bool:
    """Whether it computes a float from Python's numbers alone."""
    if isinstance(node, _MOVES) or not any(_floats(values[node])):
        return False
    operands = (values[child] for child in name_uses.children(node) if child in values)
    parts = [leaf for operand in operands for leaf in leaves(operand)]
    pythons = [n for n in parts if isinstance(n, Number) and n.strength is not Strength.TYPED]
    return len(pythons) == len(parts) > 0


def _may_be_computed(
    node: syntax.Node, lost: dict[syntax.Node, list[Leaf]], values: dict[syntax.Node, Value]
) -> bool:
    """Whether the kernel would compute just what the compiler has folded in the copies."""
    if isinstance(node, syntax.Binary) and node.operator == "**" and lost.get(node.right):
        return False  # a constant power is a few products
    constants = lost.get(node, ())
    integers = (n.value for n in constants if isinstance(n, Number) and n.type is Scalar.INT)
    if not all(isinstance(value, int) and Scalar.INT.holds(value) for value in integers):
        return False
    if not constants or isinstance(node, _MOVES):
        return True
    if isinstance(node, syntax.Call) and _is_a_helper(values[node.function]):
        return False
    parts = (values[part] for part in _within(node) if part in values)
    return not any(isinstance(part, Record) or any(_floats(part)) for part in parts)


def _is_a_helper(callee: Value) -> bool:
    """Rather than one of Python's or NumPy's own functions, which hide no floats."""
    return not isinstance(callee, Static) or not isinstance(callee.value, _BUILT_IN)


def _within(node: syntax.Node) -> Iterator[syntax.Node]:
    yield node
    for child in name_uses.children(node):
        yield from _within(child)
