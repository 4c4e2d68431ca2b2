"""Which launches share a tuning: those on one device, of the same types and about the same size."""

from __future__ import annotations

import types
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime import settings
from polykern.runtime.compile.aspects import VALUES
from polykern.runtime.signature import Parameter
from polykern.transpiler.specialisation import ARRAYS, layout_of


class _Array(NamedTuple):
    dtype: Any
    powers: tuple[int, ...]
    layout: str

    def __repr__(self) -> str:
        lengths = ", ".join(f"≤{1 << power}" for power in self.powers)
        return f"{self.dtype}[{lengths}]{'' if self.layout == 'contiguous' else ' ' + self.layout}"


class _Function(NamedTuple):
    code: types.CodeType

    def __repr__(self) -> str:
        return self.code.co_qualname


class SizeClass(NamedTuple):
    """Its parts read the same in every process."""

    arguments: tuple[Hashable, ...]
    extent: tuple[int, ...]
    places: tuple[object, ...]  # all that may decide the device

    @staticmethod
    def of(
        parameters: tuple[Parameter, ...],
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        extent: Any,
    ) -> SizeClass:
        places = [settings.device(), getattr(kwargs.get("stream"), "device", None)]
        places.append(str(kwargs.get("device")))

        def part(value: Any, constant: bool) -> Hashable:
            if hasattr(value, "shape") and not isinstance(value, np.generic | np.dtype | type):
                places.append(str(getattr(value, "device", "")))
                layout = layout_of(value) if isinstance(value, ARRAYS) else "contiguous"
                return _Array(value.dtype, _powers(value.shape), layout)
            if isinstance(value, tuple):
                return tuple(part(item, constant) for item in value)
            if isinstance(value, types.FunctionType):
                return _Function(value.__code__)
            if isinstance(value, np.dtype) or (constant and isinstance(value, VALUES)):
                return repr(value)
            return str(getattr(value, "__name__", type(value).__name__))

        given = dict(zip((p.name for p in parameters), args, strict=False)) | dict(kwargs)
        given |= {p.name: args[k:] for k, p in enumerate(parameters) if p.variadic}
        arguments = tuple(part(given[p.name], p.constant) for p in parameters if p.name in given)
        return SizeClass(arguments, _powers(extent), tuple(places))

    def __str__(self) -> str:
        return ", ".join(part if isinstance(part, str) else repr(part) for part in self.arguments)


def shapes_of(values: Iterable[Any]) -> tuple[Any, ...]:
    """A quick stand-in for a size class. The rest of one is what a route checks anyway."""
    shapes: list[Any] = []
    for value in values:
        if isinstance(value, ARRAYS):
            shapes.append(value.shape)
        elif hasattr(type(value), "__dlpack__"):  # under a tracer, its lengths may be symbols
            shapes.append(tuple(map(int, getattr(value, "shape", ()))))
        elif isinstance(value, tuple):
            shapes.append(shapes_of(value))
    return tuple(shapes)


def _powers(sizes: Any) -> tuple[int, ...]:
    """Of two, that each size does not exceed."""
    axes = sizes if isinstance(sizes, tuple | list) else (sizes,)
    return tuple(max(int(n) - 1, 0).bit_length() for n in axes if isinstance(n, int | np.integer))
