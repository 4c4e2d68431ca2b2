"""A case is a kernel, one launch of it, and what NumPy says that launch must leave behind."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

MARGIN = 256  # bytes on each side of an array, where a stray store would land
FILLER = 0xA5


class Data:
    """Makes the arrays of a case, the same ones each time."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)

    def floats(
        self, *shape: int, low: float = -1, high: float = 1, dtype: DTypeLike = np.float32
    ) -> NDArray[Any]:
        return self.random.uniform(low, high, shape).astype(dtype)

    def ints(self, *shape: int, low: int, high: int, dtype: DTypeLike = np.int32) -> NDArray[Any]:
        return self.random.integers(low, high, shape).astype(dtype)

    def bits(self, *shape: int, dtype: DTypeLike) -> NDArray[Any]:
        """Integers from the whole of the type's range."""
        return self.ints(*shape, np.dtype(dtype).itemsize, low=0, high=256, dtype=np.uint8).view(
            dtype
        )[..., 0]

    def blank(self, *shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """An output. It is not zero, so that a missing store shows."""
        return np.full(shape, 77).astype(dtype)


class Launch:
    def __init__(self, *arguments: object, **keywords: object) -> None:
        self.arguments = arguments
        self.keywords = keywords
        self.expected: dict[str, ArrayLike | Callable[[NDArray[Any]], object]] = {}
        self.epsilons = 0.0

    def gives(
        self, epsilons: float = 32, **expected: ArrayLike | Callable[[NDArray[Any]], object]
    ) -> Self:
        """The contents of each written parameter or, where work-items may finish in any order,
        a predicate. Floats may be off by `epsilons` of their type, relative plus absolute."""
        self.expected, self.epsilons = expected, epsilons
        return self


@dataclass(frozen=True)
class Case:
    name: str
    kernel: Any
    make: Callable[[Data], Launch]
    refused_by: tuple[str, ...] = ()  # the targets that must raise UnsupportedError

    def launch(self) -> Launch:
        with np.errstate(all="ignore"):  # references wrap and make NaNs on purpose
            return self.make(Data())

    def source(self, target: str) -> str:
        launch = self.launch()
        text: str = self.kernel.source(target, *launch.arguments, **launch.keywords)
        return text

    def prepare(self, device: str) -> Any:
        """Its launch, translated but not yet compiled."""
        launch = self.launch()
        return self.kernel._prepare(launch.arguments, {**launch.keywords, "device": device})

    def check(self, device: str = "cpu") -> None:
        """Raises `AssertionError` for a wrong result, or a store anywhere but in the results."""
        launch = self.launch()
        memory = _GuardedMemory()
        names = inspect.signature(self.kernel.__wrapped__).parameters
        arguments = {
            name: memory.copy(value) if isinstance(value, np.ndarray) else value
            for name, value in zip(names, launch.arguments, strict=False)
        }
        results: dict[str, Any] = {name: arguments[name] for name in launch.expected}
        inputs = {name: result.copy() for name, result in results.items()}
        before = memory.contents()

        self.kernel(*arguments.values(), **launch.keywords, device=device)

        for name, expected in launch.expected.items():
            _compare(f"{self.name}: {name}", results[name], expected, launch.epsilons)
        for name, result in results.items():
            result[...] = inputs[name]
        if memory.contents() != before:
            raise AssertionError(f"{self.name}: wrote outside {', '.join(results)}")


class Cases(list[Case]):
    def of(
        self, kernel: Any, variant: str = "", refused_by: tuple[str, ...] = ()
    ) -> Callable[[Callable[[Data], Launch]], None]:
        """Decorates the function that makes a launch of `kernel`."""
        name = "-".join(filter(None, (kernel.__name__, variant)))
        return lambda make: self.append(Case(name, kernel, make, refused_by))


class _GuardedMemory:
    """Copies arrays to between margins, keeping their strides and how they overlap."""

    def __init__(self) -> None:
        self._buffers: dict[int, NDArray[np.uint8]] = {}

    def copy(self, view: NDArray[Any]) -> NDArray[Any]:
        owner = view
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if id(owner) not in self._buffers:
            contents = owner.ravel(order="K").view(np.uint8)
            self._buffers[id(owner)] = np.pad(contents, MARGIN, constant_values=FILLER)
        offset = MARGIN + view.ctypes.data - owner.ctypes.data
        copy = np.ndarray(view.shape, view.dtype, self._buffers[id(owner)], offset, view.strides)
        copy.flags.writeable = view.flags.writeable
        return copy

    def contents(self) -> list[bytes]:
        return [buffer.tobytes() for buffer in self._buffers.values()]


def _compare(label: str, actual: NDArray[Any], expected: Any, epsilons: float) -> None:
    if callable(expected):
        if not expected(actual):
            raise AssertionError(f"{label} is wrong: {actual}")
    elif actual.dtype.names:
        for name in actual.dtype.names:
            _compare(f"{label}.{name}", actual[name], expected[name], epsilons)
    elif actual.dtype.kind not in "biu":
        finfo: Any = ml_dtypes.finfo  # NumPy's does not know bfloat16
        tolerance = epsilons * float(finfo(actual.dtype).eps)
        wide = np.complex128 if actual.dtype.kind == "c" else np.float64
        rounded = np.asarray(expected).astype(actual.dtype).astype(wide)
        np.testing.assert_allclose(
            actual.astype(wide), rounded, tolerance, tolerance, err_msg=label
        )
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
