"""A kernel's arguments as text, for the header of an emitted file and for errors."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from itertools import zip_longest

import numpy as np

from polykern.transpiler import structs
from polykern.transpiler.specialisation import (
    Argument,
    ArrayArgument,
    ConstantArgument,
    ScalarArgument,
    StructArgument,
    TupleArgument,
)


def shown(name: str, arguments: Mapping[str, Argument]) -> str:
    listed = ", ".join(key + _after_name(argument) for key, argument in arguments.items())
    return f"{name}({listed})"


def _after_name(argument: Argument) -> str:
    if isinstance(argument, ConstantArgument) and not structs.is_users_dataclass(argument.value):
        return f"={_shown_constant(argument.value)}"
    return f": {shown_type(argument)}"


def shown_type(argument: Argument) -> str:
    match argument:
        case ArrayArgument(element, ndim, layout, lengths):
            axes = [":" if layout == "contiguous" else "::"] * ndim
            if layout == "rows" and axes:
                axes[-1] = ":"
            axes = [str(n) if n is not None else axis for axis, n in zip_longest(axes, lengths)]
            return f"{element}[{', '.join(axes) or '()'}]"
        case ScalarArgument(scalar, weak):
            return str(scalar).lstrip("u").rstrip("0123456789") if weak else str(scalar)
        case StructArgument(struct):
            return str(struct)
        case TupleArgument(items):
            return f"({', '.join(map(shown_type, items))})"
        case ConstantArgument(held):
            return _shown_constant(held)


def _shown_constant(held: object) -> str:
    """Never a default `repr`, whose address would change from run to run."""
    if isinstance(held, tuple):
        return f"({', '.join(map(_shown_constant, held[:8]))}{', ...' * (len(held) > 8)})"
    if isinstance(held, enum.Enum):
        return f"{type(held).__name__}.{held.name}"
    if held is None or isinstance(held, int | float | complex | np.generic | np.dtype):
        return str(held)
    if isinstance(held, str):
        return repr(held)
    return str(getattr(held, "__name__", type(held).__name__))
