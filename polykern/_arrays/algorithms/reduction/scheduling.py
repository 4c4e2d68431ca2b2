"""From the shape and strides of a reduction's operands to the launches that compute it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from polykern._arrays.gpu_sizes import WIDEST_ACCESS, floor_power
from polykern._arrays.kernels import reduce as kernels
from polykern.runtime.kernel import Kernel
from polykern.runtime.memory.windows import Axes, Window
from polykern.transpiler.language import cdiv

DEPTH = 32  # the most batches that one total takes in turn; rounding errors grow with it
LONG_AXIS = 64  # reducing only an axis this long leaves few enough partial results
FEW_ELEMENTS = 1 << 12  # for which a second pass costs more than any slowness of the first
FEW_PARTIALS = 1 << 14
BUSY_ITEMS = 1 << 18  # work-items that fill a large GPU
SECTOR = 32  # bytes
CPU_ROUND = 256  # bytes that a thread reads into its lanes at a time
SHORT_ROW = 32  # a CPU's vectors are better filled from several rows than from one of these


class Machine(NamedTuple):
    """What a plan needs to know of a GPU."""

    group_size: int
    subgroup_size: int


class Operand(NamedTuple):
    strides: Axes
    itemsize: int
    aligned: bool = True  # it starts where a wide load can


class Totals(NamedTuple):
    itemsize: int
    ordered: bool
    exact: bool  # combining them rounds nothing


class Axis(NamedTuple):
    length: int
    strides: Axes  # of each operand
    weight: int  # the step in an element's position among those that are reduced with it
    place: int  # the step in the result, in elements; 0 if the axis is reduced


class Pass(NamedTuple):
    kernel: Kernel
    views: tuple[tuple[Axes, Axes], ...]  # the shape and strides that the kernel sees of each array
    weights: Axes | None
    results: Axes  # their shape
    places: Axes | None  # the last pass's strides in the result, in elements
    arguments: tuple[Any, ...]
    launch: dict[str, Any]


class Form(NamedTuple):
    """A kernel, with its sizes."""

    kernel: Kernel
    parts: int
    arguments: tuple[Any, ...]
    launch: dict[str, Any]


@functools.lru_cache(maxsize=1024)
def plan(
    shape: Axes,
    operands: tuple[Operand, ...],
    reduced: Axes,
    totals: Totals,
    indexed: bool,
    gpu: Machine | None,
) -> tuple[Pass, ...]:
    """Each pass reduces the partial results of the one before."""
    axes = _axes(shape, operands, reduced, indexed)
    passes: list[Pass] = []
    while not (passes and passes[-1].places):
        staying, along = _divided(axes, operands, totals.ordered)
        order = sorted(range(len(staying)), key=lambda k: _distance(staying[k]), reverse=True)
        outer = [staying[k] for k in order]
        across = bool(outer) and _goes_across(outer[-1], along, operands, totals.ordered, gpu)
        inner = [outer.pop()] if across else []
        outer = outer or [Axis(1, (0,) * len(operands), 0, 0)]
        form = _form(outer, along, inner, operands, totals, gpu)
        last = form.parts == 1 and all(axis.place for axis in staying)
        passes.append(_pass(form, outer, along, inner, indexed, last))

        strides = list(Window.packed(passes[-1].results, totals.itemsize).strides)
        parts = Axis(form.parts, (strides.pop(len(outer)),), 0, 0)
        stride_of = dict(zip(order[::-1], strides[::-1], strict=False))  # less any stand-in row
        axes = [a._replace(strides=(stride_of[k],), weight=0) for k, a in enumerate(staying)]
        axes = [axis for axis in (*axes, parts) if axis.length > 1]
        operands, indexed = (Operand((), totals.itemsize),), False
    return tuple(passes)


def _divided(
    axes: list[Axis], operands: tuple[Operand, ...], ordered: bool
) -> tuple[list[Axis], list[Axis]]:
    """The axes that the next pass leaves, and those that it reduces."""
    kept = _merged(sorted((a for a in axes if a.place), key=_distance, reverse=True))
    reduced = [a for a in axes if not a.place]
    reduced = _merged(reduced if ordered else sorted(reduced, key=_distance, reverse=True))
    now = _reduced_first(kept, reduced, ordered)
    staying = [*kept, *(a for k, a in enumerate(reduced) if k not in now)]
    return staying, [reduced[k] for k in now] or [
        Axis(1, tuple(x.itemsize for x in operands), 0, 0)
    ]


def _pass(
    form: Form, outer: list[Axis], along: list[Axis], inner: list[Axis], indexed: bool, last: bool
) -> Pass:
    seen = (*outer, *along, *inner)
    written = (*outer, Axis(form.parts, (), 0, 0), *inner)
    views = []
    for strides in zip(*(axis.strides for axis in seen), strict=True):
        while len(strides) > 1 and not strides[-1]:
            strides = strides[:-1]
        views.append((_lengths(seen)[: len(strides)], strides))
    return Pass(
        form.kernel,
        tuple(views),
        tuple(axis.weight for axis in seen) if indexed else None,
        _lengths(written),
        tuple(axis.place for axis in written) if last else None,
        (_lengths(along), *form.arguments),
        form.launch,
    )


def _axes(shape: Axes, operands: tuple[Operand, ...], reduced: Axes, indexed: bool) -> list[Axis]:
    axes: list[Axis] = []
    weight, place = int(indexed), 1
    for k, length in reversed(list(enumerate(shape))):
        strides = tuple(x.strides[k] for x in operands)
        if k in reduced:
            axes.insert(0, Axis(length, strides, weight, 0))
            weight *= length
        else:
            axes.insert(0, Axis(length, strides, 0, place))
            place *= length
    return [axis for axis in axes if axis.length > 1]


def _merged(axes: list[Axis]) -> list[Axis]:
    """With each run of axes that steps evenly made one."""
    merged: list[Axis] = []
    for axis in axes:
        n, strides, weight, place = axis
        if merged and merged[-1][1:] == (tuple(n * s for s in strides), n * weight, n * place):
            axis = axis._replace(length=merged.pop().length * n)
        merged.append(axis)
    return merged


def _reduced_first(kept: list[Axis], reduced: list[Axis], ordered: bool) -> range:
    """One axis if that leaves few partial results, since indexing several takes divisions."""
    size, everything = _size((*kept, *reduced)), range(len(reduced))
    if size > FEW_ELEMENTS:
        for k in everything[-1:] if ordered else everything[::-1]:
            if reduced[k].length >= LONG_AXIS or size // reduced[k].length <= FEW_PARTIALS:
                return everything[k : k + 1]
    return everything


def _goes_across(
    fastest: Axis,
    along: list[Axis],
    operands: tuple[Operand, ...],
    ordered: bool,
    gpu: Machine | None,
) -> bool:
    """Whether neighbouring work-items should take neighbouring results."""
    if _size(along) == 1 or (gpu is None and _size(along) < SHORT_ROW <= fastest.length):
        return True
    if _distance(fastest) >= _distance(along[-1]):
        return False
    narrow = fastest.length * max(x.itemsize for x in operands) < SECTOR
    return not (narrow and (ordered or gpu is None))


def _form(
    outer: list[Axis],
    along: list[Axis],
    inner: list[Axis],
    operands: tuple[Operand, ...],
    totals: Totals,
    gpu: Machine | None,
) -> Form:
    rows, n, columns = _size(outer), _size(along), _size(inner)
    ordered = totals.ordered
    if gpu is None and inner:
        parts = cdiv(n, 8 * DEPTH)
        return Form(kernels.reduce_bands, parts, (8 * DEPTH,), {"ndrange": (rows, parts, columns)})
    if gpu is None:
        lanes = 1 if ordered or len(along) > 1 else _lanes(operands)
        span = DEPTH * (8 if lanes == 1 else lanes) * (16 if totals.exact else 1)
        parts = cdiv(n, span)
        if lanes == 1:
            return Form(kernels.reduce_runs_in_order, parts, (span,), {"ndrange": rows * parts})
        return Form(kernels.reduce_runs, parts, (span, lanes), {"groups": rows * parts})
    if inner:
        return _columns(rows * columns, n, columns, ordered)
    width = _width(outer, along, operands)
    if ordered or n // width < 2 * gpu.group_size:
        return _teams(rows, n // width, width, ordered, gpu)
    return _groups(rows, n // width, width, gpu)


def _lanes(operands: tuple[Operand, ...]) -> int:
    return floor_power(CPU_ROUND // min(4, *(x.itemsize for x in operands)))


def _columns(results: int, n: int, columns: int, ordered: bool) -> Form:
    span = 8 * DEPTH
    if n > span and results * (n // span) < BUSY_ITEMS:
        span //= 4
    parts = cdiv(n, span)
    if not ordered and n >= LONG_AXIS:
        parts = max(parts, min(32 // columns, n // 16))  # so that a subgroup reads one stretch
    return Form(kernels.reduce_columns, parts, (span, ordered), {"ndrange": results * parts})


def _teams(rows: int, vectors: int, width: int, ordered: bool, gpu: Machine) -> Form:
    team = min(floor_power(2 * vectors - 1), gpu.subgroup_size, gpu.group_size)
    span = min(vectors, team * DEPTH * (1 if ordered else 4))
    parts = cdiv(vectors, span)
    launch = {"groups": cdiv(rows * parts * team, gpu.group_size), "group_size": gpu.group_size}
    return Form(kernels.reduce_by_teams, parts, (span, team, width, ordered), launch)


def _groups(rows: int, vectors: int, width: int, gpu: Machine) -> Form:
    batches = min(max(rows * vectors // (4 * BUSY_ITEMS), 2), DEPTH // 4)
    span = gpu.group_size * (1 + 4 * batches)
    parts = cdiv(vectors, span)
    launch = {"groups": rows * parts, "group_size": gpu.group_size}
    return Form(kernels.reduce_by_groups, parts, (span, width), launch)


def _width(outer: list[Axis], along: list[Axis], operands: tuple[Operand, ...]) -> int:
    """The elements in a wide load, if each row of each operand starts where one can."""
    moving = [(k, x) for k, x in enumerate(operands) if along[-1].strides[k]]
    largest = max((x.itemsize for _, x in moving), default=WIDEST_ACCESS)
    width = floor_power(WIDEST_ACCESS // largest)
    fits = all(
        x.aligned
        and along[-1].strides[k] == x.itemsize
        and not any(axis.strides[k] % (width * x.itemsize) for axis in outer)
        for k, x in moving
    )
    return width if fits and len(along) == 1 and along[0].length >= width else 1


def _distance(axis: Axis) -> tuple[int, int]:
    """Orders axes as they lie in memory, by the operands that vary along them."""
    steps = [abs(stride) for stride in axis.strides if stride]
    return (min(steps), -len(steps)) if steps else (1 << 62, 0)


def _lengths(axes: Iterable[Axis]) -> Axes:
    return tuple(axis.length for axis in axes)


def _size(axes: Iterable[Axis]) -> int:
    return math.prod(_lengths(axes))
