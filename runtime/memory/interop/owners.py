"""What the protocols do not say about each library. None is imported unless its user has."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from polykern.runtime import recording
from polykern.runtime.memory.interop import dlpack, tensors
from polykern.transpiler.errors import LaunchError

UNORDERED = -1  # as DLPack's stream


Getter = str | Callable[[Any], Any]  # the name of an array's attribute, or a function of the array
Tests = tuple[tuple[Getter, object], ...]  # each must give the value beside it
# Gives the handle of the thread's current stream, and any object that the stream dies with.
StreamFinder = Callable[[], tuple[int, object]]


class Shortcuts(NamedTuple):
    """How a warm launch reads arrays of one type, without exporting them."""

    # On a GPU. The compiled launcher learns all these from DLPack's C interface.
    address: Getter
    strides: Getter
    stride_bytes: int  # in their unit
    place: Tests
    # Anywhere.
    state: Tests = ()
    objections: tuple[Callable[[object], bool], ...] = ()  # each is asked once for a launch
    note_write: Callable[[Any], None] | None = None


class Owner:
    """The library behind one array. Of this one, nothing is known but the protocols."""

    immutable = False

    def __init__(self, array: Any) -> None:
        self.array = array

    def check(self) -> None:
        """Raises if a kernel must not use the array now."""

    def shortcuts(self) -> Shortcuts | None:
        return None

    def capsule(self, on_host: bool) -> object:
        return dlpack.request(self.array, None if on_host else UNORDERED)

    def stream_finder(self) -> StreamFinder | None:
        """Only for a library that reuses memory in the order of its streams. Work on its current
        stream then needs no event, and need not keep the array alive."""
        return None

    def current_stream(self) -> int | None:
        """The handle of the stream where it queues work on the array, if it tells."""
        stream: int | None = getattr(self.array, "__cuda_array_interface__", {}).get("stream")
        return stream

    def note_write(self) -> None:
        pass

    def unshare(self) -> bool:
        """Comes before a write, which no other array may show. True if its memory has moved."""
        return False

    def keep_in_place(self) -> bool:
        """For a use of the host's memory that outlasts the call. False if it must not write."""
        return True

    def mover(self) -> Callable[[], bool] | None:
        """What tells whether the memory has since been freed, if a capsule cannot prevent that."""
        return None


class _CuPy(Owner):
    def shortcuts(self) -> Shortcuts:
        address, index = map(operator.attrgetter, ("data.ptr", "data.device_id"))
        return Shortcuts(address, "strides", 1, ((index, index(self.array)),))

    def stream_finder(self) -> StreamFinder:
        # Its interface gives the stream of the current device, which may not be the array's.
        current, index = sys.modules["cupy"].cuda.get_current_stream, self.array.device.id
        return lambda: ((stream := current(index)).ptr, stream)


class _PyTorch(Owner):
    def check(self) -> None:
        if objection := tensors.objection_to(self.array):
            raise BufferError(objection)

    def shortcuts(self) -> Shortcuts:
        tensor, kind, known = self.array, type(self.array), tensors.calls(sys.modules["torch"])
        place = ("is_cuda", True), (kind.get_device, tensor.get_device())
        state: Tests = ((kind.is_neg, False),)
        if tensor.is_complex():
            state += ((kind.is_conj, False),)
        if tensor.requires_grad:
            objections: Any = known.is_watched, known.has_grad
        else:
            objections, state = (known.is_watched,), (*state, ("requires_grad", False))
        reading = kind.data_ptr, kind.stride, tensor.itemsize
        return Shortcuts(*reading, place, state, objections, known.note_write)

    def capsule(self, on_host: bool) -> object:
        torch, tensor = sys.modules["torch"], self.array
        with torch.cuda.device_of(tensor):  # it exports only from the current device
            return dlpack.request(tensor.detach(), None if on_host else UNORDERED)

    def stream_finder(self) -> StreamFinder:
        """As its own compiled kernels do. It never destroys a stream."""
        current, index = sys.modules["torch"]._C._cuda_getCurrentRawStream, self.array.get_device()
        return lambda: (current(index), None)

    def note_write(self) -> None:
        if tensors.is_placeholder(self.array):
            return
        known = tensors.calls(sys.modules["torch"])
        # A `pk.Array` may have wrapped the tensor before the tracing began.
        if known.is_watched() and (watcher := tensors.watcher_of(self.array)):
            raise LaunchError(f"this writes to a tensor, but {watcher}")
        known.note_write(self.array)

    def keep_in_place(self) -> bool:
        """`resize_` would free the memory, but refuses a storage that NumPy has once been given."""
        torch = sys.modules["torch"]
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(self.array.untyped_storage()).numpy()
        return True

    def mover(self) -> Callable[[], bool]:
        storage = self.array.untyped_storage()
        address = storage.data_ptr()
        return lambda: storage.data_ptr() != address


class _Jax(Owner):
    immutable = True

    def __init__(self, array: Any) -> None:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise BufferError(
                "it is a tracer of jax.jit, grad or vmap, and so has no memory yet: "
                + tensors.USE_AN_OPERATOR
            )
        super().__init__(array)

    def capsule(self, on_host: bool) -> object:
        # It takes no UNORDERED; with no stream, it waits until the array is ready.
        return dlpack.request(self.array, None)

    def current_stream(self) -> None:
        return None


class _Mlx(Owner):
    """Its arrays are values. One's buffer may serve others, and results that are yet to be
    computed, so an assignment gives it a new one."""

    def check(self) -> None:
        recording.refuse("one of MLX's arrays", "use a pk.Array")
        mlx = sys.modules["mlx.core"]
        try:  # only this refuses all tracers: under `grad`, an export drops the gradient
            mlx.async_eval(mlx.stop_gradient(self.array))
        except ValueError as error:
            raise BufferError(
                "MLX's grad, vmap and compile cannot see what a kernel does: in an "
                "`mx.custom_function`, pass `np.array(x, copy=False)`"
            ) from error

    def unshare(self) -> bool:
        self.array[...] = sys.modules["mlx.core"].asarray(self.array, copy=True)
        return True

    def keep_in_place(self) -> bool:
        return False


class _Proxy(Owner):
    def check(self) -> None:
        raise BufferError(f"torch.fx cannot see what a kernel does: {tensors.USE_AN_OPERATOR}")


_KNOWN = (
    ("torch", "Tensor", _PyTorch),
    ("torch.fx", "Proxy", _Proxy),
    ("cupy", "ndarray", _CuPy),
    ("jax", "Array", _Jax),
    ("mlx.core", "array", _Mlx),
)


def owner_of(array: object) -> Owner:
    for module, name, owner in _KNOWN:
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            return owner(array)
    return Owner(array)


def current_streams(index: int) -> dict[int, object]:
    """The handles of CuPy's and PyTorch's on a GPU, each with what keeps it alive."""
    streams = {}
    if cupy := sys.modules.get("cupy"):
        try:
            stream = cupy.cuda.get_current_stream(index)
            streams[stream.ptr] = stream
        except (RuntimeError, IndexError):  # it does not have this GPU, which a plug-in may drive
            pass
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        streams.setdefault(torch._C._cuda_getCurrentRawStream(index), torch)
    return streams
