"""Calls an operator's function on real tensors, and holds it to an operator's rules."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Sequence
from typing import Any

from polykern._arrays.conversion import asarray
from polykern._operators.operators import Call, Operator, results_of
from polykern.runtime import recording
from polykern.runtime.memory import copies
from polykern.runtime.memory.interop.tensors import LEAVE_UNCHANGED, running
from polykern.runtime.memory.storage import View
from polykern.transpiler.errors import LaunchError

torch: Any = sys.modules["torch"]

_Tensor, _is_alias = torch.Tensor, torch._C._is_alias_of
_vetted: weakref.WeakSet[Operator] = weakref.WeakSet()


def run(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: Sequence[Any]
) -> Any:
    """Each result is contiguous, and shares memory with no argument and no other result.

    polykern refuses a write to an argument before it happens. One by PyTorch's own operators shows
    only afterwards, in the argument's version.
    """
    counted, changes = [], 0
    for tensor in tensors:
        if not tensor.is_inference():
            counted.append(tensor)
            changes -= tensor._version
    if len(counted) < len(tensors) and operator not in _vetted:
        return _vet(operator, args, kwargs)
    outer, running.arguments = running.arguments, tensors
    try:
        returned = operator.__wrapped__(*args, **kwargs)
    finally:
        running.arguments = outer
    for tensor in counted:
        changes += tensor._version
    if changes:
        raise LaunchError(
            f"{operator.__name__}() has written to an argument, but {LEAVE_UNCHANGED}"
        )
    if type(returned) is _Tensor:
        return _apart(returned, tensors)
    pattern, results = results_of(operator, returned)
    seen = list(tensors)
    for result in results:
        seen.append(_apart(as_tensor(result, tensors[0]), seen))
    return pattern.filled(seen[len(tensors) :])


def as_tensor(array: Any, model: Any) -> Any:
    """Any other array is copied to where the model is."""
    if isinstance(array, _Tensor):
        return array
    own = asarray(array, device=None if isinstance(array, View) else "cpu", copy=True)
    return torch.from_dlpack(own).to(model.device)


def _vet(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A tensor of inference mode has no version, so the first call gets copies that have one."""
    call, tensors = Call.of(operator, args, kwargs)
    with torch.inference_mode(False), torch.no_grad():
        tensors = [_copy(tensor) if tensor.is_inference() else tensor for tensor in tensors]
    args, kwargs = call.arguments.filled(tensors)
    returned = run(operator, args, kwargs, tensors)
    _vetted.add(operator)
    return returned


def _apart(result: Any, others: Sequence[Any]) -> Any:
    for other in others:
        if _is_alias(result, other):
            return _copy(result)
    return result if result.is_contiguous() and not result.storage_offset() else _copy(result)


def _copy(tensor: Any) -> Any:
    copy = tensor.new_empty(tensor.shape)
    if not recording.current():
        return copy.copy_(tensor)
    copies.copy(copy, tensor)  # which the recording sees
    return copy
