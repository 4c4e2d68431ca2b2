"""What the protocols do not say about each library. None is imported unless its user has."""

from __future__ import annotations

import sys
from typing import Any

from polykern.runtime.memory.interop import dlpack

UNORDERED = -1  # as DLPack's stream


class Owner:
    """The library behind one array. Of this one, nothing is known but the protocols."""

    immutable = False

    def __init__(self, array: Any) -> None:
        self.array = array

    def capsule(self, on_host: bool) -> object:
        return dlpack.request(self.array, None if on_host else UNORDERED)

    def current_stream(self) -> int | None:
        """The handle of the stream where it queues work on the array, if it tells."""
        stream: int | None = getattr(self.array, "__cuda_array_interface__", {}).get("stream")
        return stream

    def note_write(self) -> None:
        pass


class _CuPy(Owner):
    def current_stream(self) -> int:
        # Its interface gives the stream of the current device, which may not be the array's.
        return int(sys.modules["cupy"].cuda.get_current_stream(self.array.device.id).ptr)


class _PyTorch(Owner):
    def capsule(self, on_host: bool) -> object:
        torch, tensor = sys.modules["torch"], self.array
        if tensor.requires_grad and torch.is_grad_enabled():
            raise BufferError(
                "it requires grad, and autograd cannot see into a kernel: pass its `.detach()`, "
                "or launch under `torch.no_grad()` or in a `torch.autograd.Function`"
            )
        if tensor.is_neg():  # which PyTorch would export with the wrong sign
            raise BufferError("it is negated lazily: pass its `.resolve_neg()`")
        with torch.cuda.device_of(tensor):  # it exports only from the current device
            return dlpack.request(tensor.detach(), None if on_host else UNORDERED)

    def current_stream(self) -> int:
        return int(sys.modules["torch"].cuda.current_stream(self.array.device).cuda_stream)

    def note_write(self) -> None:
        """So that `backward` refuses a saved tensor that a kernel has since changed."""
        sys.modules["torch"].autograd.graph.increment_version(self.array)


class _Jax(Owner):
    immutable = True

    def __init__(self, array: Any) -> None:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise BufferError(
                "it is a tracer of jax.jit, grad or vmap, and so has no memory yet: launch outside "
                "that function, or from a function that you give to `jax.pure_callback`"
            )
        super().__init__(array)

    def capsule(self, on_host: bool) -> object:
        # It takes no UNORDERED; with no stream, it waits until the array is ready.
        return dlpack.request(self.array, None)

    def current_stream(self) -> None:
        return None


_KNOWN = (("torch", "Tensor", _PyTorch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax))


def owner_of(array: object) -> Owner:
    for module, name, owner in _KNOWN:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return owner(array)
    return Owner(array)


def current_streams(index: int) -> dict[int, object]:
    """CuPy's and PyTorch's on a GPU, by handle."""
    streams = {}
    if cupy := sys.modules.get("cupy"):
        stream = cupy.cuda.get_current_stream(index)
        streams[stream.ptr] = stream
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        stream = torch.cuda.current_stream(index)
        streams.setdefault(stream.cuda_stream, stream)
    return streams
