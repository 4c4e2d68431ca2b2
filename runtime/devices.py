"""The devices that kernels run on."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polykern.runtime import settings
from polykern.runtime.driver import Driver
from polykern.runtime.locks import COMPILING
from polykern.transpiler import limits
from polykern.transpiler.errors import DeviceError
from polykern.transpiler.types import Scalar

KINDS = ("cpu", "cuda", "hip", "sycl", "metal", "opencl", "sim")


@dataclass(frozen=True)
class Device:
    """Somewhere that kernels run. Get one from `pk.device` or `pk.devices`."""

    name: str
    max_group_size: int
    subgroup_size: int
    shared_bytes: int

    def supports(self, dtype: Any) -> bool:
        """Whether kernels here can use this dtype."""
        return Scalar.of(np.dtype(dtype)) is not None

    def __str__(self) -> str:
        return self.name


_CPU = Device("cpu", limits.GROUP_ITEMS, 32, limits.SHARED_BYTES)
_drivers: dict[Device, Driver] = {}


def devices() -> list[Device]:
    """The devices on this machine that polykern can drive."""
    return [_CPU]


def device(name: str | Device | None = None) -> Device:
    """The device with this name; by default `$POLYKERN_DEVICE`, or else `cpu`."""
    if isinstance(name, Device):
        return name
    origin = f" (from {settings.DEVICE})" if name is None else ""
    name = (settings.device() or "cpu") if name is None else name
    found = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", name) if isinstance(name, str) else None
    if not found or found[1] not in KINDS:
        raise DeviceError(f"unknown device {name!r}{origin}: the devices are {', '.join(KINDS)}")
    if found[1] != "cpu":
        raise DeviceError(f"cannot run on {name!r}{origin}: {_missing(found[1])}")
    if found[2] not in (None, "0"):
        raise DeviceError(f"there is no device {name!r}{origin}: 'cpu' is all of the cores")
    return _CPU


def synchronize(device: str | Device | None = None) -> None:
    """Waits for a device's launches. Those on `cpu` have finished when they return."""
    if device is not None:
        _find(device)


_find = device


def driver_for(chosen: Device) -> Driver:
    if chosen not in _drivers:
        with COMPILING:
            from polykern.runtime.cpu import driver

            if chosen not in _drivers:
                _drivers[chosen] = driver.create()
    return _drivers[chosen]


def _missing(kind: str) -> str:
    advice = "" if kind == "sim" else f"; kernel.source({kind!r}, ...) gives the source for it"
    return f"this version of polykern runs kernels only on 'cpu'{advice}"


class Status(NamedTuple):
    name: str
    works: bool
    detail: str  # what it is, or why it does not work


def statuses() -> list[Status]:
    """One for each kind of device."""
    with COMPILING:
        from polykern.runtime.cpu import driver

        try:
            cpu = Status("cpu", True, driver.describe())
        except DeviceError as error:
            cpu = Status("cpu", False, str(error))
    return [cpu, *(Status(kind, False, _missing(kind)) for kind in KINDS[1:])]
