"""`@`, and the other products of vectors and matrices."""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from polykern.transpiler.errors import CompileError
from polykern.transpiler.frontend.core import numbers, primitives
from polykern.transpiler.frontend.core.frame import Frame
from polykern.transpiler.frontend.core.values import (
    Column,
    Lazy,
    MismatchError,
    Number,
    Position,
    Small,
    Value,
    View,
    describe,
)
from polykern.transpiler.frontend.rows import lengths
from polykern.transpiler.frontend.small_arrays import (
    elementwise,
    forms,
    operands,
    rearranging,
    reductions,
    table,
)
from polykern.transpiler.frontend.small_arrays.operands import Operand
from polykern.transpiler.frontend.small_arrays.places import index
from polykern.transpiler.frontend.small_arrays.table import lowers
from polykern.transpiler.ir import nodes as ir
from polykern.transpiler.ir import vectors
from polykern.transpiler.ir.types import Scalar

Axes = Sequence[object]  # a label for each of an array's


def contracted(
    frame: Frame, given: Sequence[tuple[Operand, Axes]], kept: Axes, problem: str
) -> Operand:
    """Einstein's sum: the products of the operands, summed over the axes that are not `kept`.
    Axes whose labels are ints broadcast."""
    found: dict[object, list[Number]] = {}
    for operand, axes in given:
        for label, extent in zip(axes, operands.shape_of(operand), strict=True):
            found.setdefault(label, []).append(extent)
    extents = {
        label: operands.same_length(frame, each, problem, stretches=isinstance(label, int))
        for label, each in found.items()
    }
    summed = [label for label in extents if label not in kept]
    loops = operands.takes_loops(tuple(extents.values()), *(each for each, _ in given))
    common = numbers.promote(frame.widths, *(operands.like(frame, each) for each, _ in given))

    def product(factors: Sequence[Number]) -> Number:
        wide = (primitives.widened(factor, common) for factor in factors)
        return functools.reduce(functools.partial(elementwise.of_two, frame, "*"), wide)

    def element(items: Sequence[Operand], outer: Position) -> Number:
        def term(inner: Position) -> Number:
            at = dict(zip((*kept, *summed), outer + inner, strict=True))
            positions = (tuple(at[label] for label in axes) for _, axes in given)
            return product(
                list(map(functools.partial(operands.broadcast_at, frame), items, positions))
            )

        terms = reductions.Terms(tuple(extents[k] for k in summed), term, product([common]), loops)
        return primitives.narrowed(reductions.total(frame, "+", terms), common)

    held = [(operands.for_loops if loops else operands.reusable)(frame, v) for v, _ in given]
    return operands.tabulated(frame, tuple(extents[k] for k in kept), held, element, loops=loops)


def _of_vectors(
    frame: Frame, make: Callable[[ir.Expr, ir.Expr], ir.Expr], a: Operand, b: Operand
) -> Operand | None:
    """One call in the text, if both are small and their type is a plain one."""
    common = numbers.promote(frame.widths, operands.like(frame, a), operands.like(frame, b))
    shapes = [operands.constant_shape(operands.shape_of(each)) for each in (a, b)]
    if not all(shape and all(shape) for shape in shapes) or common.weak:
        return None
    if any(operands.takes_loops(operands.shape_of(each), a, b) for each in (a, b)):
        return None
    x, y = (operands.as_small(frame, each, "a product") for each in (a, b))
    if common.type not in (Scalar.FLOAT32, Scalar.FLOAT64) or all(map(forms.is_constant, (x, y))):
        return None
    made = make(forms.spelled(x, common.type), forms.spelled(y, common.type))
    forms.check_size(vectors.shape_of(made))
    return forms.of_vector(made) if vectors.shape_of(made) else numbers.runtime(made)


def _problem(user: str, a: Operand, b: Operand) -> str:
    shapes = (operands.shown(operands.shape_of(each)) for each in (a, b))
    return "{} cannot multiply arrays of the shapes {} and {}".format(user, *shapes)


@lowers(np.matmul, operator.matmul)
def matmul(frame: Frame, x1: Value, x2: Value, /, *, user: str = "`@`") -> Operand:
    a, b = (operands.as_operand(frame, each, user) for each in (x1, x2))
    left, right = operands.shape_of(a), operands.shape_of(b)
    if not (left and right):
        raise MismatchError(
            f"{user} needs two arrays, not {describe(x2 if left else x1)}",
            hint="multiply by a number with `*`",
        )
    problem = _problem(user, a, b)
    is_plain = max(len(left), len(right)) <= 2 and left[-1].value == right[0].value
    if is_plain and (whole := _of_vectors(frame, vectors.matmul, a, b)):
        return whole
    rows, columns = "i" * (len(left) > 1), "j" * (len(right) > 1)
    stacks = [range(2 - len(shape), 0) for shape in (left, right)]
    given = (a, [*stacks[0], *rows, "k"]), (b, [*stacks[1], "k", *columns])
    return contracted(frame, given, [*max(stacks, key=len), *rows, *columns], problem)


def _summed_over(frame: Frame, a: Operand, b: Operand, axis: int, user: str) -> Value:
    """Over the last axis of `a`, and this one of `b`."""
    left, right = (
        [f"{name}{k}" for k in range(len(operands.shape_of(v)))] for name, v in (("a", a), ("b", b))
    )
    if not (left and right):
        return elementwise.apply(frame, operator.mul, [a, b], user)
    if max(len(left), len(right)) <= 2 and axis % len(right) == 0:
        return matmul(frame, a, b, user=user)
    left[-1] = right[axis] = "k"
    kept = [label for label in left + right if label != "k"]
    return contracted(frame, [(a, left), (b, right)], kept, _problem(user, a, b))


@lowers(np.dot, method="dot")
def _dot(frame: Frame, a: Value, b: Value) -> Value:
    x, y = (operands.as_operand(frame, each, "np.dot()") for each in (a, b))
    return _summed_over(frame, x, y, max(len(operands.shape_of(y)) - 2, 0), "np.dot()")


@lowers(np.inner)
def _inner(frame: Frame, a: Value, b: Value, /) -> Value:
    x, y = (operands.as_operand(frame, each, "np.inner()") for each in (a, b))
    return _summed_over(frame, x, y, -1, "np.inner()")


def _flat(frame: Frame, value: Value, user: str) -> Operand:
    operand = operands.as_operand(frame, value, user)
    if len(operands.shape_of(operand)) == 1:
        return operand
    return operands.as_operand(frame, table.METHODS["flatten"](frame, operand), user)


def _conjugate(frame: Frame, operand: Operand) -> Operand:
    if not operands.like(frame, operand).type.is_complex:
        return operand
    return operands.as_operand(frame, elementwise.apply(frame, np.conjugate, [operand], ""), "")


@lowers(np.vdot)
def _vdot(frame: Frame, a: Value, b: Value, /) -> Value:
    x, y = (_flat(frame, each, "np.vdot()") for each in (a, b))
    return matmul(frame, _conjugate(frame, x), y, user="np.vdot()")


@lowers(np.vecdot, np.linalg.vecdot)
def _vecdot(frame: Frame, x1: Value, x2: Value, /) -> Value:
    user = "np.vecdot()"
    a, b = (operands.as_operand(frame, each, user) for each in (x1, x2))
    stacks = [range(1 - len(operands.shape_of(each)), 0) for each in (a, b)]
    if not any(stacks) or not all(map(operands.shape_of, (a, b))):
        return matmul(frame, _conjugate(frame, a), b, user=user)
    given = (_conjugate(frame, a), [*stacks[0], "k"]), (b, [*stacks[1], "k"])
    return contracted(frame, given, max(stacks, key=len), _problem(user, a, b))


@lowers(np.outer, np.linalg.outer)
def _outer(frame: Frame, a: Value, b: Value) -> Value:
    x, y = (_flat(frame, each, "np.outer()") for each in (a, b))
    return _of_vectors(frame, vectors.outer, x, y) or contracted(
        frame, [(x, "i"), (y, "j")], "ij", ""
    )


@lowers(np.kron)
def _kron(frame: Frame, a: Value, b: Value) -> Value:
    x, y = (operands.as_small(frame, each, "np.kron()") for each in (a, b))
    first = rearranging.spread(frame, x, y.shape, is_first=True)
    second = rearranging.spread(frame, y, x.shape, is_first=False)
    return elementwise.apply(frame, operator.mul, [first, second], "np.kron()")


@lowers(np.tensordot)
def _tensordot(frame: Frame, a: Value, b: Value, axes: Value | None = None) -> Value:
    user = "np.tensordot()"
    x, y = (operands.as_operand(frame, each, user) for each in (a, b))
    ranks = [len(operands.shape_of(each)) for each in (x, y)]
    given = table.in_python(frame, axes, user) if axes else 2
    table.by_numpy(user, np.tensordot, *(np.ones((1,) * rank) for rank in ranks), given)
    pairs = (range(-given, 0), range(given)) if isinstance(given, int) else given
    left, right = ([f"{name}{k}" for k in range(n)] for name, n in zip("ab", ranks, strict=True))
    for j, k in zip(*map(np.atleast_1d, pairs), strict=True):
        right[k] = left[j]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return contracted(frame, [(x, left), (y, right)], kept, _problem(user, x, y))


@lowers(np.convolve)
def _convolve(frame: Frame, a: Value, v: Value, mode: Value | None = None) -> Value:
    user = "np.convolve()"
    given = [
        frame.reusable(forms.copied(operands.as_small(frame, e, user)), "value") for e in (a, v)
    ]
    how = table.in_python(frame, mode, user) if mode else "full"
    count = len(table.by_numpy(user, np.convolve, *(np.ones(each.shape) for each in given), how))
    forms.check_size([count])
    common = numbers.promote(frame.widths, *(forms.as_element(forms.like(s)) for s in given))
    x, y = ([primitives.widened(n, common) for n in forms.elements(each)] for each in given)

    def element(k: int) -> Number:
        reach = range(max(k - len(y) + 1, 0), min(k + 1, len(x)))
        first, *rest = (elementwise.of_two(frame, "*", x[j], y[k - j]) for j in reach)
        links = (functools.partial(_plus, frame, term) for term in rest)
        return primitives.narrowed(frame.chain(first, links), common)

    start = (len(x) + len(y) - 1 - count) // 2
    return forms.of_elements(frame.widths, (count,), [*map(element, range(start, start + count))])


def _plus(frame: Frame, term: Number, total: Number) -> Number:
    return elementwise.of_two(frame, "+", total, term)


@lowers(np.cross, np.linalg.cross)
def _cross(frame: Frame, a: Value, b: Value) -> Value:
    """Vectors of 2 give the one component that is not zero, as they do in NumPy."""
    user = "np.cross()"
    given = [operands.as_operand(frame, each, user) for each in (a, b)]
    lengths.constant(frame, user, *(n for each in given for n in operands.shape_of(each)))
    x, y = (operands.as_small(frame, each, user) for each in given)
    if {x.shape[-1:], y.shape[-1:]} not in ({(2,)}, {(3,)}):
        raise MismatchError(_problem(user, x, y), hint="give it two vectors of 3, or two of 2")
    if x.shape == y.shape == (3,) and (whole := _of_vectors(frame, vectors.cross, x, y)):
        return whole
    stack = operands.broadcast(frame, [operands.shape_of(each)[:-1] for each in (x, y)])

    def element(items: Sequence[Operand], position: Position) -> Number:
        def term(j: int, k: int) -> Number:
            at = ((*position[: len(stack)], index(n % 3)) for n in (j, k))
            factors = map(functools.partial(operands.broadcast_at, frame), items, at)
            return elementwise.of_two(frame, "*", *factors)

        axis = position[-1].value if len(position) > len(stack) else 2
        assert isinstance(axis, int)
        terms = term(axis + 1, axis + 2), term(axis + 2, axis + 1)
        return elementwise.of_two(frame, "-", *terms)

    extents = (*stack, index(3)) if x.shape[-1] == 3 else stack
    forms.check_size(lengths.constant(frame, user, *extents))
    return operands.tabulated(
        frame, extents, [operands.reusable(frame, v) for v in (x, y)], element
    )


@lowers(np.trace, method="trace")
def _trace(frame: Frame, a: Value, offset: Value | None = None) -> Value:
    if isinstance(a, View | Column | Lazy) and len(a.shape) == 2 and offset is None:
        return table.FUNCTIONS[np.sum](frame, rearranging.diagonal_of(frame, a))
    diagonals = table.FUNCTIONS[np.diagonal](frame, a, offset)
    diagonals = forms.copied(diagonals) if isinstance(diagonals, Small) else diagonals
    return table.FUNCTIONS[np.sum](frame, diagonals, frame.weak(-1))


@lowers(np.einsum)
def _einsum(frame: Frame, subscripts: Value, /, *arrays: Value) -> Value:
    user = "np.einsum()"
    text = table.in_python(frame, subscripts, user)
    given = [operands.as_operand(frame, each, user) for each in arrays]
    if not isinstance(text, str) or "." in text:
        raise CompileError(f"{user} needs a letter for each axis", hint='as in "ij,j->i"')
    table.by_numpy(
        user, np.einsum, text, *(np.ones((1,) * len(operands.shape_of(v))) for v in given)
    )
    written, arrow, kept = text.replace(" ", "").partition("->")
    counts = Counter(written.replace(",", ""))
    kept = kept if arrow else "".join(sorted(label for label in counts if counts[label] == 1))
    if len(given) == 1 and kept and set(kept) == set(counts):
        raise CompileError(
            f"this {user} gives a view", hint="use `.T`, np.transpose or np.diagonal"
        )
    pairs = list(zip(given, written.split(","), strict=True))
    made = contracted(frame, pairs, kept, f"the lengths of the axes in {text!r} differ")
    return replace(made, is_ordered=len(kept) < 2) if isinstance(made, Small) else made
