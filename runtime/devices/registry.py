"""`Device`, and finding one by its name. Each is opened once, when it is first asked for."""

from __future__ import annotations

import contextlib
import gc
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polykern import targets
from polykern.runtime import recording, settings
from polykern.runtime.devices import backends, frameworks
from polykern.runtime.devices.context import Context
from polykern.runtime.locks import COMPILING
from polykern.targets.emitted import USUAL_WIDTH
from polykern.transpiler import limits
from polykern.transpiler.adapters import adapted
from polykern.transpiler.errors import DeviceError
from polykern.transpiler.ir.types import Scalar

if TYPE_CHECKING:
    from polykern.runtime.devices.contract import Driver
    from polykern.runtime.devices.cpu.driver import CpuDriver


class Device:
    """Somewhere that kernels run. Get one from `pk.device` or `pk.devices`."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def name(self) -> str:
        """Such as "cpu" or "cuda:0"."""
        return self._context.name

    @property
    def max_group_size(self) -> int:
        return min(self._context.properties.max_group_size, limits.GROUP_ITEMS)

    @property
    def subgroup_size(self) -> int:
        """As kernels see it: emulated subgroups have the usual width, whatever the driver has."""
        context = self._context
        if targets.has_own_subgroups(context.target):
            return context.properties.subgroup_size
        return USUAL_WIDTH

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that a group can have."""
        return min(self._context.properties.shared_bytes, limits.SHARED_BYTES)

    def supports(self, dtype: Any) -> bool:
        """Whether kernels here can use this dtype."""
        try:
            scalar = Scalar.of(np.dtype(adapted(dtype)))
        except (TypeError, ValueError):
            return False
        return scalar is not None and scalar.value in self._context.properties.dtypes

    def release_memory(self) -> None:
        """Gives the memory of dropped arrays back to the driver, once queued work has finished."""
        gc.collect()
        self._context.synchronize()
        self._context.pool.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.name,)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<polykern device {self.name}>"


def _cpu_driver() -> CpuDriver:
    with COMPILING:
        from polykern.runtime.devices.cpu.driver import CpuDriver

    return CpuDriver()


def _sim(name: str, width: int) -> Device:
    def driver() -> Driver:
        from polykern.runtime.devices.sim.driver import SimDriver

        return SimDriver(width)

    return Device(Context(name, driver))


CPU = Device(Context("cpu", _cpu_driver))
SIM = _sim("sim", 32)

_OWN = {"cpu": CPU, "cpu:0": CPU, "sim": SIM, "sim:0": SIM, "sim:32": SIM}
_OWN |= {f"sim:{width}": _sim(f"sim:{width}", width) for width in (8, 16, 64)}
_named = dict(_OWN)  # under each name that it was asked by
_started: set[str] = set()  # kinds whose vendor's runtime has been called
_inherited: set[str] = set()  # those that a parent process had started
_abandoned: list[Device] = []  # kept, since even freeing a vendor's objects can hang a child


def devices() -> list[Device]:
    """The devices on this machine that polykern can drive: `cpu`, and then the others."""
    return [CPU, *(found for _, found in _survey() if isinstance(found, Device))]


def opened() -> list[Device]:
    """Those of vendors and back ends that this process has asked for."""
    return [each for name, each in list(_named.items()) if name not in _OWN]


def device(name: object = None) -> Device:
    """The device with this name; by default `$POLYKERN_DEVICE`, or else `cpu`.

    A device of PyTorch's or JAX's stands for the one that shares its memory.
    """
    if isinstance(name, Device):
        return name
    if not isinstance(name, str | None):
        name = frameworks.name_of(name) or name
    origin = f" (from {settings.DEVICE})" if name is None else ""
    name = (settings.device() or "cpu") if name is None else name
    if isinstance(name, str) and name in _named:
        return _named[name]
    with COMPILING:
        pattern = rf"({backends.KIND})(?::([0-9]{{1,9}}))?"
        parts = isinstance(name, str) and re.fullmatch(pattern, name)
        if not (isinstance(name, str) and parts) or not backends.exists(parts[1]):
            kinds = ", ".join(backends.kinds())
            raise DeviceError(f"unknown device {name!r}{origin}: the devices are {kinds}")
        kind, index = parts[1], int(parts[2] or 0)
        if kind == "cpu":
            raise DeviceError(f"there is no device {name!r}{origin}: 'cpu' is all of the cores")
        if kind == "sim":
            raise DeviceError(
                f"there is no device {name!r}{origin}: the number after 'sim:' is the width of "
                "its subgroups, which is 8, 16, 32 or 64"
            )
        with _vendor_errors(f"cannot use {name!r}{origin}: "):
            count = _count(kind)
            if index < count:
                return _named.setdefault(name, _open(kind, index))
    known = f"only {kind}:0" if count == 1 else f"{kind}:0 to {kind}:{count - 1}"
    raise DeviceError(f"there is no device {name!r}{origin}: this machine has {known}")


def synchronize(device: object = None) -> None:
    """Waits for all that is queued on a device; by default, on every device."""
    recording.refuse("waiting for a device")
    if device is not None:
        return _find(device)._context.synchronize()
    contexts = [each._context for each in dict.fromkeys(list(_named.values()))]
    for context in contexts:
        if context.busy:
            context.drain()
    for context in contexts:
        context.reports.raise_faults()
    return None


_find = device


class Status(NamedTuple):
    name: str
    works: bool
    detail: str  # what it is, or why it does not work


def statuses() -> Iterator[Status]:
    """One for each device, and one for each kind that has none."""
    try:
        yield Status("cpu", True, _cpu_driver().describe())
    except DeviceError as error:
        yield Status("cpu", False, str(error))
    for name, found in _survey():
        if isinstance(found, Device):
            yield Status(name, True, found._context.properties.description)
        else:
            yield Status(name, False, found)


def _survey() -> Iterator[tuple[str, Device | str]]:
    """Each device but `cpu`, or else what is wrong with it or with its kind."""
    with COMPILING:
        kinds = backends.kinds()
    for kind in kinds[1:]:
        if kind == "sim":
            yield kind, SIM
            continue
        count = _attempt(_count, kind)
        if isinstance(count, str):
            yield kind, count
        else:
            yield from ((f"{kind}:{i}", _attempt(_open, kind, i)) for i in range(count))


def _attempt(action: Any, *arguments: object) -> Any:
    try:
        with COMPILING, _vendor_errors():
            return action(*arguments)
    except DeviceError as error:
        return str(error)


@contextlib.contextmanager
def _vendor_errors(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a broken installation can raise anything
        cause = error if isinstance(error, DeviceError) else f"{type(error).__name__}: {error}"
        raise DeviceError(f"{prefix}{cause}") from error


def _count(kind: str) -> int:
    if kind in _inherited:
        raise DeviceError(Context.FORKED)
    count = backends.load(kind).count()
    if count < 1:
        raise DeviceError("its back end finds no device")
    _started.add(kind)
    return count


def _open(kind: str, index: int) -> Device:
    from polykern.runtime.devices.contract import Properties  # `import polykern` does without it

    name = f"{kind}:{index}"
    if name not in _named:
        driver: Driver = backends.load(kind).open(index)
        if not isinstance(driver.properties, Properties):
            raise DeviceError("its driver's `properties` is not a `Properties`")
        context = Context(name, lambda: driver)
        context.open()
        _named[name] = Device(context)
    return _named[name]


def _after_fork() -> None:
    _inherited.update(_started)
    for name, each in list(_named.items()):
        each._context.forked()
        if name not in _OWN:
            _abandoned.append(_named.pop(name))


os.register_at_fork(after_in_child=_after_fork)
