"""The shapes of an operator's results: its function runs on tensors that have no memory.

Their lengths may be symbols. Launches are skipped unread, so that none fixes a length.
"""

from __future__ import annotations

import builtins
import sys
import types
from collections.abc import Mapping, Sequence
from typing import Any

from polykern._operators.operators import Call, results_of
from polykern._operators.patterns import Pattern
from polykern.runtime import recording
from polykern.runtime.memory.interop.tensors import LEAVE_UNCHANGED, dtype_for
from polykern.transpiler.errors import LaunchError

torch: Any = sys.modules["torch"]

CAPTURES_PARAMETER = (
    "uses a tensor that requires grad, and that is none of its arguments, so it would get no "
    "gradient: pass it to the operator"
)


class _Rehearsal(recording.Recording):
    wants_only_shapes = True
    reason = "PyTorch is tracing an operator to find its shapes, which no element may decide"
    advice = "do that outside the operator"

    def skip(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        _refuse_parameters(args, kwargs)


class _Inspector(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    """Looks at PyTorch's own operators, since compiled code keeps no versions of its tensors."""

    def __init__(self, name: str, tensors: Sequence[Any]) -> None:
        super().__init__()
        self._name, self._tensors = name, tensors

    def __torch_dispatch__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        _refuse_parameters(args, kwargs := kwargs or {})
        for parameter, value in torch._library.utils.zip_schema(f._schema, args, kwargs):
            for written in Pattern.of(value)[1] if parameter.is_write else ():
                if any(torch._C._is_alias_of(written, tensor) for tensor in self._tensors):
                    raise LaunchError(
                        f"{self._name}() writes to an argument, but {LEAVE_UNCHANGED}"
                    )
        return f(*args, **kwargs)


def _refuse_parameters(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    """The operator's own arguments have been detached."""
    if any(getattr(array, "requires_grad", False) for array in Pattern.of((args, kwargs))[1]):
        raise LaunchError(f"an operator {CAPTURES_PARAMETER}")


def results(call: Call, tensors: Sequence[Any]) -> tuple[Pattern, list[Any]]:
    tensors = [tensor.detach() for tensor in tensors]
    args, kwargs = call.filled(tensors)
    with _Rehearsal(), _Inspector(call.operator.__name__, tensors):
        returned = _with_symbolic_len(call.operator.__wrapped__)(*args, **kwargs)
    pattern, arrays = results_of(call.operator, returned)
    models = [array if isinstance(array, torch.Tensor) else tensors[0] for array in arrays]
    return pattern, [
        model.new_empty(array.shape, dtype=dtype_for(array.dtype))
        for model, array in zip(models, arrays, strict=True)
    ]


def _with_symbolic_len(function: types.FunctionType) -> types.FunctionType:
    """Python's `len` must give a real int, and so would fix a length. In this copy of the function,
    and in the other functions of its module, it gives the symbol."""
    names = function.__globals__ | {"__builtins__": vars(builtins) | {"len": _len}}

    def copied(original: types.FunctionType) -> types.FunctionType:
        copy = types.FunctionType(
            original.__code__, names, None, original.__defaults__, original.__closure__
        )
        copy.__kwdefaults__ = original.__kwdefaults__
        return copy

    for name, value in names.items():
        if type(value) is types.FunctionType and value.__globals__ is function.__globals__:
            names[name] = copied(value)
    return copied(function)


def _len(value: Any, /) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.ndim else len(value)
