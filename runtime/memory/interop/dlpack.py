"""Reading and making DLPack capsules."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

import numpy as np

from polykern.runtime.memory.interop.layout import CPU, Layout
from polykern.runtime.memory.windows import Window
from polykern.transpiler.ir.types import Scalar

VERSION = (1, 0)
_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
# The codes of the types that NumPy cannot export. Those of 8 bits came with DLPack 1.1.
_CODES = {Scalar.BFLOAT16: 4, Scalar.FLOAT8_E4M3FN: 10, Scalar.FLOAT8_E5M2: 12}
_SCALARS = {scalar.value: scalar for scalar in Scalar} | {"bool8": Scalar.BOOL}


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which a legacy capsule begins."""

    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class _ExchangeApi(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        *((name, ctypes.c_void_p) for name in ("older", "allocate", "export", "adopt", "describe")),
    )


# Prototypes of our own, since any library may change those on `pythonapi`.
_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _open(capsule: object) -> tuple[_Tensor, int]:
    """The tensor and its flags."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_pointer_of(capsule, name)), 0
    managed = _Versioned.from_address(_pointer_of(capsule, b"dltensor_versioned"))
    if managed.version[0] != VERSION[0]:
        raise BufferError(f"it speaks version {managed.version[0]} of DLPack, not {VERSION[0]}")
    return managed.tensor, managed.flags


def request(producer: Any, stream: int | None) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=VERSION)
    except TypeError:  # the protocol's way to find a producer from before versions
        return producer.__dlpack__(stream=stream)


def request_on_host(producer: Any) -> object:
    """Its own memory, by the address that the host has for it."""
    return producer.__dlpack__(max_version=VERSION, dl_device=(CPU, 0), copy=False)


def read(capsule: object) -> Layout:
    """The capsule is left unconsumed: it holds the memory, and frees it when it is collected."""
    tensor, flags = _open(capsule)
    dtype, shape = _dtype(tensor), tuple(tensor.shape[: tensor.ndim])
    strides = Window.packed(shape, dtype.itemsize).strides
    if tensor.strides:
        strides = tuple(dtype.itemsize * step for step in tensor.strides[: tensor.ndim])
    writable = not flags & (_READ_ONLY | _COPIED)  # what is written to a copy would be lost
    return Layout(tensor.data + tensor.byte_offset, shape, strides, dtype, writable)


def describer(array: object) -> tuple[int, int] | None:
    """The address of the C function that describes arrays of this type without exporting them, if
    the type has one; and the four bytes in which it gives this array's dtype."""
    capsule = getattr(type(array), "__dlpack_c_exchange_api__", None)
    if type(capsule).__name__ != "PyCapsule":
        return None
    api, tensor = _ExchangeApi.from_address(_pointer_of(capsule, b"dlpack_exchange_api")), _Tensor()
    if api.version[0] != VERSION[0] or not api.describe:
        return None
    describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(_Tensor))(api.describe)
    describe(array, tensor)
    return api.describe, tensor.code | tensor.bits << 8 | tensor.lanes << 16


def _dtype(tensor: _Tensor) -> np.dtype[Any]:
    kind = _KINDS.get(tensor.code, f"DLPack's type {tensor.code}, of width ")
    own = (str(s) for s, code in _CODES.items() if (code, s.bits) == (tensor.code, tensor.bits))
    name = next(own, f"{kind}{tensor.bits}") + (f"x{tensor.lanes}" if tensor.lanes != 1 else "")
    if name not in _SCALARS:
        raise BufferError(f"its elements are {name}, which kernels do not take")
    return _SCALARS[name].dtype


def make(
    layout: Layout, device: tuple[int, int], owner: object, max_version: tuple[int, int] | None
) -> object:
    """NumPy makes the capsule, so its deleter is C: safe on any thread, and as Python exits."""
    capsule = of_numpy(layout.as_numpy(owner), max_version)
    tensor, _ = _open(capsule)
    tensor.device[:] = device
    if not layout.size:
        tensor.data = 0
    return capsule


def of_numpy(array: np.ndarray[Any, Any], max_version: tuple[int, int] | None) -> object:
    if (scalar := Scalar.of(array.dtype)) not in _CODES:
        return array.__dlpack__(max_version=max_version)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(max_version=max_version)
    _open(capsule)[0].code = _CODES[scalar]
    return capsule
