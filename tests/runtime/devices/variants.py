"""Kernels that the tests of launches share, and emulated devices with other limits."""

import dataclasses

import polykern as pk
from polykern.runtime.devices import backends, registry
from tests.emulators.backends import CudaEmulator


@pk.kernel
def step(a, k):
    """Steps do not commute, so a result tells their order."""
    i = pk.global_id()
    a[i] = a[i] * 3 + k


@pk.kernel
def move(target, source):
    index = pk.global_id()
    target[index] = source[index]


class Spy:
    """Notes the names of the methods that are called, with their arguments."""

    def __init__(self, inner, calls, **replaced):
        vars(self).update(replaced, _inner=inner, calls=calls)

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if not callable(found):
            return found
        return lambda *args: self.calls.append((name, *map(_size, args))) or found(*args)


def _size(value):
    """Not the value itself, which would then stay alive."""
    return len(value) if isinstance(value, list) else getattr(value, "nbytes", None)


class Variant(CudaEmulator):
    def __init__(self, limits):
        super().__init__()
        self.calls = []
        self._limits = limits

    def open(self, index):
        driver = super().open(index)
        properties = dataclasses.replace(driver.properties, **self._limits)
        return Spy(
            driver, self.calls, properties=properties, compiler=Spy(driver.compiler, self.calls)
        )

    def calls_of(self, method):
        return [call[1:] for call in self.calls if call[0] == method]


def install(monkeypatch, **limits):
    """Makes `gpu:0` and `gpu:1` for one test, and gives their back end."""
    backend = Variant(limits)
    monkeypatch.setattr(backends, "_registered", backends._registered | {"gpu": backend})
    open_anew(monkeypatch)
    return backend


def open_anew(monkeypatch):
    """For one test, each vendor's or plug-in's device is opened again when it is named."""
    monkeypatch.setattr(registry, "_named", dict(registry._OWN))


def forget_afterwards(monkeypatch):
    """The devices that one test opens are not there for the next."""
    monkeypatch.setattr(registry, "_named", dict(registry._named))
