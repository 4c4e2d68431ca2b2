"""When a kernel may use one of PyTorch's tensors. PyTorch is never imported here.

A kernel works on memory, while autograd, the tracers and the transforms see only operators. Under
any of them that would miss the kernel's work, the tensor is refused.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Sequence
from typing import Any

from polykern.runtime import recording
from polykern.transpiler.errors import LaunchError

USE_AN_OPERATOR = "launch it in a function that you decorate with `@pk.op`, and call that"
LEAVE_UNCHANGED = "an operator must leave its arguments unchanged: write to a new array"


class _Running(threading.local):
    storages: Sequence[int] = ()  # of the arguments of the operator that this thread is in


running = _Running()


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_mirrored(value: Any) -> bool:
    """Whether it is a tensor of which a kernel gets a copy on the host (`mirrors.py`)."""
    return is_tensor(value) and value.device.type in ("mps", "xpu")


def dtype_for(dtype: Any) -> Any:
    """PyTorch's, for NumPy's or its own; None if it has none."""
    torch = sys.modules["torch"]
    return dtype if isinstance(dtype, torch.dtype) else vars(torch).get(dtype.name)


def is_placeholder(value: Any) -> bool:
    """Whether it is a tensor that stands in while an operator's shapes are worked out."""
    if not (recording.wants_only_shapes() and is_tensor(value)):
        return False
    return bool(value.is_meta or isinstance(value, sys.modules["torch"]._subclasses.FakeTensor))


def objection_to(tensor: Any) -> str | None:
    """Why a kernel must not use it, if it must not."""
    torch = sys.modules["torch"]
    if watcher := watcher_of(tensor):
        return watcher
    if tensor.requires_grad and torch.is_grad_enabled():
        return (
            "it requires grad, and autograd cannot see into a kernel: make it an argument of a "
            "function that you decorate with `@pk.op`, or pass its `.detach()`, or launch under "
            "`torch.no_grad()`"
        )
    if tensor.is_neg():  # which PyTorch would export with the wrong sign
        return "it is negated lazily: pass its `.resolve_neg()`"
    return None


def watcher_of(tensor: Any) -> str | None:
    """Says what would miss a use of it, if anything would."""
    name = _watcher(sys.modules["torch"], tensor)
    return name and f"{name} cannot see what a kernel does: {USE_AN_OPERATOR}"


def _watcher(torch: Any, tensor: Any) -> str | None:
    keys, mode = torch._C._TorchDispatchModeKey, torch._C._get_dispatch_mode
    if torch._C._is_tracing():
        return "torch.jit.trace"
    if mode(keys.PROXY) or torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY):
        return "the tracer of make_fx, torch.export or torch.compile"
    if mode(keys.FAKE) or isinstance(tensor, torch._subclasses.FakeTensor):
        return "a run on fake tensors"
    if mode(keys.FUNCTIONAL) or torch._is_functional_tensor(tensor):
        return "functionalisation"
    if torch._C._are_functorch_transforms_active():
        # Under some of them, whatever an operator gives is wrapped.
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor.detach()):
            return "torch.vmap, or another transform of torch.func,"
    elif torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        return "forward-mode autograd"
    return None


class Calls:
    """What a warm launch asks of PyTorch. Each has found its names already, which takes longer
    than the calls do."""

    def __init__(self, torch: Any) -> None:
        core, forward_ad = torch._C, torch.autograd.forward_ad
        modes, is_tracing = core._len_torch_dispatch_stack, core._is_tracing
        transforms = core._are_functorch_transforms_active
        function_modes = core._is_torch_function_mode_enabled
        is_included, early = (
            core._dispatch_tls_is_dispatch_key_included,
            core.DispatchKey.PreDispatch,
        )
        storage_of, increment_version = core._storage_id, core._increment_version

        def is_watched(_: object = None) -> bool:
            """False only if nothing traces, transforms or intercepts this thread's operators."""
            return (  # type: ignore[no-any-return]
                modes() > 0
                or is_tracing()
                or transforms()
                or forward_ad._current_level >= 0
                or (function_modes() and is_included(early))
            )

        def is_intercepted() -> bool:
            """As `is_watched`, but for the transforms, which make no graph."""
            return bool(modes() or is_tracing() or is_included(early))

        def note_write(tensor: Any) -> None:
            """So that `backward` refuses a saved tensor that a kernel has since changed."""
            if (storages := running.storages) and storage_of(tensor) in storages:
                raise LaunchError(f"this writes to an argument, but {LEAVE_UNCHANGED}")
            increment_version((tensor,))

        self.is_watched, self.note_write = is_watched, note_write
        self.is_intercepted = is_intercepted
        self.has_grad = lambda _: core.is_grad_enabled()


calls = functools.cache(Calls)
