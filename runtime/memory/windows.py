"""The arithmetic of views, for memory that NumPy cannot see. Offsets and strides are in bytes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polykern.transpiler.errors import ArrayError, ArrayIndexError

Axes = tuple[int, ...]


class SliceError(ArrayIndexError, ValueError, TypeError):
    """A slice has a step of zero, or a bound that is no int."""


class ShapeTypeError(ArrayError, TypeError):
    """A shape is not made of ints."""


class Window(NamedTuple):
    """Where a view's elements are."""

    offset: int  # of the first
    shape: Axes
    strides: Axes

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def packed(shape: Axes, itemsize: int, offset: int = 0) -> Window:
        shape = tuple(map(int, shape))  # an equal shape of NumPy's ints gets this result too
        strides = (itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Window(offset, shape, tuple(strides))

    def bounds(self, itemsize: int) -> tuple[int, int]:
        """The first byte, and the one after the last."""
        start = end = self.offset
        if 0 in self.shape:
            return start, end
        for n, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                start += (n - 1) * stride
            else:
                end += (n - 1) * stride
        return start, end + itemsize

    def transposed(self, order: Sequence[int]) -> Window:
        shape, strides = (tuple(axes[i] for i in order) for axes in (self.shape, self.strides))
        return Window(self.offset, shape, strides)

    def indexed(self, key: Any) -> Window:
        """By NumPy's basic indexing."""
        items = key if isinstance(key, tuple) else (key,)
        ellipses = sum(item is ... for item in items)
        count = sum(item is not None for item in items) - ellipses
        if ellipses > 1:
            raise ArrayIndexError("an index can have only one `...`")
        if count > len(self.shape):
            raise ArrayIndexError(f"{count} indices are too many for a {len(self.shape)}-D array")
        offset, axis, axes = self.offset, 0, []
        for item in items if ellipses else (*items, ...):
            if item is None:
                axes.append((1, 0))
            elif item is ...:
                rest = range(axis, axis + len(self.shape) - count)
                axes += [(self.shape[i], self.strides[i]) for i in rest]
                axis = rest.stop
            else:
                chosen, stride = _choose(item, axis, self.shape[axis]), self.strides[axis]
                if isinstance(chosen, range):
                    axes.append((len(chosen), stride * (chosen.step if len(chosen) > 1 else 1)))
                offset += stride * (chosen.start if isinstance(chosen, range) else chosen)
                axis += 1
        shape, strides = tuple(n for n, _ in axes), tuple(stride for _, stride in axes)
        return Window(self.offset if 0 in shape else offset, shape, strides)

    @functools.lru_cache(maxsize=1024)  # noqa: B019 (a window holds only ints)
    def reshaped(self, shape: Axes, itemsize: int) -> Window | None:
        """The same elements in row-major order, if strides can describe that."""
        if 0 in shape:
            return Window.packed(shape, itemsize, self.offset)
        (merged,) = merge_axes([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides: list[int] = []
        left, stride = 1, itemsize
        for n in reversed(shape):
            if left == 1 and n > 1:
                left, stride = runs.pop()
            if left % n:
                return None
            strides.insert(0, stride)
            left, stride = left // n, stride * n
        return Window(self.offset, shape, tuple(strides))


def merge_axes(windows: Sequence[Window]) -> list[Window]:
    """Windows of one shape, on the fewest axes that keep their order, and at least one."""
    shape: list[int] = []
    strides: list[list[int]] = []
    for axis, n in enumerate(windows[0].shape):
        steps = [window.strides[axis] for window in windows]
        if shape and strides[-1] == [n * step for step in steps]:
            shape[-1], strides[-1] = shape[-1] * n, steps
        elif n != 1:
            shape.append(n)
            strides.append(steps)
    return [
        Window(window.offset, tuple(shape) or (1,), tuple(steps[i] for steps in strides) or (0,))
        for i, window in enumerate(windows)
    ]


def is_basic(key: Any) -> bool:
    """Whether an index has only what `Window.indexed` takes, and so gives a view."""
    return all(
        item is None or item is ... or isinstance(item, slice) or _is_int(item)
        for item in (key if isinstance(key, tuple) else (key,))
    )


def slowest_first(strides: Axes) -> list[int]:
    """The axes in the order in which they lie in memory."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def parse_shape(shape: Any, size: int | None = None) -> Axes:
    """With a `size`, the shape must have that many elements, and one axis may be -1."""
    try:
        axes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise ShapeTypeError(f"a shape is an int or a tuple of ints, not {shape!r}") from None
    given = axes
    if size is not None and axes.count(-1) == 1 and 0 not in axes:
        axes = tuple(size // -math.prod(axes) if n == -1 else n for n in axes)
    if size is not None and (math.prod(axes) != size or min(axes, default=0) < 0):
        raise ArrayError(f"{size} elements cannot take the shape {given}")
    if min(axes, default=0) < 0:
        raise ArrayError(f"a shape cannot be negative, as {given} is")
    return axes


def _is_int(item: object) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _choose(item: Any, axis: int, length: int) -> int | range:
    try:
        chosen: int | range = range(length)[item]
    except IndexError:
        raise ArrayIndexError(
            f"index {item} is out of bounds for axis {axis}, which has {length} elements"
        ) from None
    except (TypeError, ValueError) as error:
        raise SliceError(str(error)) from None
    return chosen
