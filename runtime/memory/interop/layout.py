"""Where an array's elements are, as libraries tell one another."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime.memory.windows import Window

# DLPack's kinds of memory.
CPU, CUDA, CUDA_PINNED, ROCM, ROCM_PINNED, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
METAL = 8


class Layout(NamedTuple):
    address: int  # of the element at [0, 0, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]
    writable: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def interface(self) -> dict[str, Any]:
        """What NumPy's array interface and CUDA's have in common."""
        return {
            "version": 3,
            "data": (self.address if self.size else 0, not self.writable),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str.replace("<f1", "|V1"),  # which NumPy would not read
            **({"descr": self.dtype.descr} if self.dtype.names else {}),
        }

    def as_numpy(self, owner: object) -> np.ndarray[Any, Any]:
        """A view that keeps `owner` alive. Only in host memory may its elements be touched."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        shown = SimpleNamespace(__array_interface__=self.interface(), owner=owner)
        return np.asarray(shown).view(self.dtype)  # the interface has no names for ml_dtypes'

    @staticmethod
    def from_interface(interface: dict[str, Any]) -> Layout:
        if interface.get("mask") is not None:
            raise BufferError("it has a mask, which a kernel would ignore")
        (address, read_only), shape = interface["data"], tuple(interface["shape"])
        dtype = np.dtype(interface["typestr"])
        if dtype.kind == "V" and "descr" in interface:
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
        strides = tuple(interface.get("strides") or Window.packed(shape, dtype.itemsize).strides)
        return Layout(address or 0, shape, strides, dtype, not read_only)
