"""An operator on arrays that nothing traces: NumPy's, polykern's, CuPy's and their like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from polykern._arrays.array import Array
from polykern._arrays.conversion import as_device_array, as_foreign, as_local, asarray
from polykern._arrays.shapes import Local, may_overlap
from polykern._operators.operators import Call, Operator, results_of
from polykern._operators.patterns import Pattern
from polykern.runtime.launch.arguments import as_array
from polykern.runtime.memory.interop.borrowing import is_foreign
from polykern.runtime.memory.interop.tensors import LEAVE_UNCHANGED
from polykern.transpiler.errors import Error


def apply(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], arrays: list[Any]
) -> Any:
    pattern, results = run(Call.of(operator, args, kwargs)[0], arrays)
    if (like := next(filter(is_foreign, arrays), None)) is not None:
        results = [r if is_foreign(r) else as_foreign(as_local(r), like) for r in results]
    return pattern.filled(results)


def run(call: Call, arrays: Sequence[Any]) -> tuple[Pattern, list[Any]]:
    """Calls the function with read-only views. No result shares memory with one or another."""
    views = list(map(_read_only, arrays))
    args, kwargs = call.filled(views)
    try:
        returned = call.operator.__wrapped__(*args, **kwargs)
    except (Error, ValueError) as error:
        if "read-only" in str(error):
            error.add_note(f"In {call.operator.__name__}(), {LEAVE_UNCHANGED}.")
        raise
    pattern, results = results_of(call.operator, returned)
    seen = list(map(as_local, views))
    for k, result in enumerate(results):
        if not is_foreign(result):
            if any(may_overlap(as_local(result), other) for other in seen):
                results[k] = _copy(result)
            seen.append(as_local(results[k]))
    return pattern, results


def _read_only(array: Any) -> Local:
    found = as_array("an argument", array)
    assert found is not None
    if isinstance(found, np.ndarray):
        view = found.view()
        view.setflags(write=False)
        return view
    return Array(found._memory, found.dtype, found._window, writable=False)


def _copy(result: Local) -> Local:
    """By polykern, so that a recording has it."""
    if isinstance(result, Array):
        return asarray(result, copy=True)
    return as_local(asarray(as_device_array(result), copy=True))
