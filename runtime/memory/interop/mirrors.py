"""Copies on the host of PyTorch's `mps` and `xpu` tensors, whose memory cannot be shared safely.

An `mps` tensor's address is a Metal buffer with work on PyTorch's own queue, and an `xpu` tensor
belongs to PyTorch's own SYCL runtime. PyTorch's blocking copies are ordered with that work.

Tensors of one storage get views of one mirror, so they overlap there just as they do on the device.
A mirror lasts only while some call is using it.
"""

from __future__ import annotations

import sys
import threading
import weakref
from typing import Any

import numpy as np

from polykern.runtime import recording
from polykern.runtime.memory.interop import dlpack
from polykern.runtime.memory.storage import HostArray, on_host
from polykern.runtime.memory.windows import Window
from polykern.transpiler.adapters import adapted

_mirrors: weakref.WeakValueDictionary[object, HostArray] = weakref.WeakValueDictionary()


def download(tensor: Any) -> HostArray:
    """Its elements as they are once PyTorch's queued work has run."""
    recording.refuse(f"a tensor on {tensor.device}", "use a pk.Array")
    capsule = dlpack.request(tensor.detach().cpu().resolve_conj(), None)
    elements = dlpack.read(capsule).as_numpy(capsule)
    view = _view(tensor)
    np.copyto(view, elements)
    return view


def upload(tensor: Any) -> None:
    """What has been written to the array that `download` gave, which the caller still holds."""
    elements = np.array(_view(tensor), order="C")
    if elements.size:
        source = sys.modules["torch"].from_dlpack(dlpack.of_numpy(elements, None))
        tensor.detach().copy_(source)


def _view(tensor: Any) -> HostArray:
    storage, dtype = tensor.untyped_storage(), adapted(tensor.dtype)
    key = threading.get_ident(), tensor.device, storage.data_ptr(), storage.nbytes()
    mirror = _mirrors.setdefault(key, np.empty(storage.nbytes(), np.uint8))  # mostly never touched
    strides = tuple(step * dtype.itemsize for step in tensor.stride())
    window = Window(tensor.storage_offset() * dtype.itemsize, tuple(tensor.shape), strides)
    return on_host(mirror, dtype, window)
