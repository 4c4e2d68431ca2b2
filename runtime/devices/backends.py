"""The kinds of device: polykern's own, those registered, and those that entry points name."""

from __future__ import annotations

import importlib
import re
from typing import TYPE_CHECKING, cast

from polykern.targets import registry
from polykern.transpiler.errors import DeviceError

if TYPE_CHECKING:
    from polykern.runtime.devices.contract import Backend

KIND = r"[a-z][a-z0-9_-]*"
VENDORS = ("cuda", "hip", "sycl", "metal", "opencl")
_OWN = ("cpu", *VENDORS, "sim")

_registered: dict[str, Backend] = {}


def register_device(kind: str, backend: Backend) -> None:
    """Makes a back end's devices `kind:0`, `kind:1`, ... in this process."""
    if not isinstance(kind, str) or not re.fullmatch(KIND, kind):
        raise DeviceError(
            f"a kind of device is named with lower-case letters, digits, - and _, not {kind!r}"
        )
    _check_version(backend, f"the back end for {kind!r}")
    if kind in _OWN or _registered.setdefault(kind, backend) is not backend:
        raise DeviceError(f"there is already a kind of device called {kind!r}")


def kinds() -> list[str]:
    return list(dict.fromkeys([*_OWN, *_registered, *registry.entry_points(registry.DEVICES)]))


def exists(kind: str) -> bool:
    return kind in _OWN or kind in _registered or kind in registry.entry_points(registry.DEVICES)


def load(kind: str) -> Backend:
    """Of any kind that exists, but `cpu` and `sim`."""
    if kind in VENDORS:
        module = importlib.import_module(f"polykern.runtime.devices.{kind}.backend")
        return cast("Backend", module.BACKEND)
    if kind in _registered:
        return _registered[kind]
    point = registry.only(registry.entry_points(registry.DEVICES)[kind], "it", DeviceError)
    backend: Backend = point.load()
    _check_version(backend, f"its back end, from {registry.package(point)},")
    return backend


def _check_version(backend: object, origin: str) -> None:
    version = getattr(backend, "contract_version", None)
    if version is None:
        raise DeviceError(f"{origin} is not a polykern.backend.Backend: it has no contract_version")
    registry.check_version(version, origin, DeviceError)
