"""Calls an operator's function on real tensors, and holds it to an operator's rules."""

from __future__ import annotations

import sys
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

_Tensor, _storage_of = torch.Tensor, torch._C._storage_id
_TENSOR_ONLY = frozenset([_Tensor])
_is_inferring = torch.is_inference_mode_enabled


def run(
    operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: Sequence[Any]
) -> Any:
    """Each result is contiguous, and shares memory with no argument and no other result.

    polykern refuses a write to an argument before it happens. One by PyTorch's own operators shows
    only afterwards, in the argument's version.
    """
    storages, changes, has_versions = [], 0, not _is_inferring()
    for tensor in tensors:
        storages.append(_storage_of(tensor))
        try:
            changes -= has_versions and tensor._version
        except RuntimeError:  # it was made in inference mode
            has_versions = False
    if not (has_versions or operator._is_vetted):
        return _vet(operator, args, kwargs)
    outer, running.storages = running.storages, storages
    try:
        returned = operator.__wrapped__(*args, **kwargs)
    finally:
        running.storages = outer
    if has_versions:
        for tensor in tensors:
            changes += tensor._version
        if changes:
            raise _written(operator)
    if type(returned) is _Tensor:
        return _apart(returned, storages)
    if type(returned) is tuple and _TENSOR_ONLY.issuperset(map(type, returned)):
        return tuple([_apart(result, storages) for result in returned])
    pattern, results = results_of(operator, returned)
    return pattern.filled([_apart(as_tensor(result, tensors[0]), storages) for result in results])


def as_tensor(array: Any, model: Any) -> Any:
    """Any other array is copied to where the model is."""
    if isinstance(array, _Tensor):
        return array
    own = asarray(array, device=None if isinstance(array, View) else "cpu", copy=True)
    return torch.from_dlpack(own).to(model.device)


def _vet(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The first call with tensors that may have no versions gets copies that have."""
    call, tensors = Call.of(operator, args, kwargs)
    with torch.inference_mode(False), torch.no_grad():
        tensors = list(map(_copy, tensors))
    args, kwargs = call.filled(tensors)
    versions = [tensor._version for tensor in tensors]
    operator._is_vetted = True
    try:
        returned = run(operator, args, kwargs, tensors)
    finally:
        operator._is_vetted = [tensor._version for tensor in tensors] == versions
    if not operator._is_vetted:
        raise _written(operator)
    return returned


def _written(operator: Operator) -> LaunchError:
    return LaunchError(f"{operator.__name__}() has written to an argument, but {LEAVE_UNCHANGED}")


def _apart(result: Any, storages: list[int]) -> Any:
    """Adds its storage to those that later results must not have."""
    storage = _storage_of(result)
    if storage in storages or not result.is_contiguous() or result.storage_offset():
        return _copy(result)
    storages.append(storage)
    return result


def _copy(tensor: Any) -> Any:
    if not recording.current():
        return tensor.clone(memory_format=torch.contiguous_format)
    copy = tensor.new_empty(tensor.shape)
    copies.copy(copy, tensor)  # which the recording sees
    return copy
