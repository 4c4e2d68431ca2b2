"""Checks of the array library. Each module here has a list `checks` of `Checks`:

    checks = Checks()

    @checks.add
    def running_sum(device):
        x = np.arange(1000, dtype=np.int32)
        yield pk.cumsum(x, device=device), np.cumsum(x)

A check yields what it got and what it expects, and for floats perhaps a tolerance.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from polykern.runtime.devices import Device
from polykern.runtime.launch.preparing import Launch, compile_together
from polykern.runtime.memory import copies
from polykern.runtime.memory.storage import View
from polykern.transpiler.specialisation import layout_of

Pairs = Callable[[Device], Iterator[tuple[Any, ...]]]


class Checks(list[Pairs]):
    def add(self, pairs: Pairs) -> Pairs:
        self.append(pairs)
        return pairs


def checks() -> list[Callable[[Device], None]]:
    return [functools.wraps(pairs)(functools.partial(_check, pairs)) for pairs in _gathered()]


def compile_ahead(device: Device) -> None:
    """Rehearses the checks with launches that only write zeros, and compiles those in one batch.

    It only saves time: what fails here, or depends on a result, is compiled when it is run.
    """
    traits = device._context.traits
    if traits.has_launcher or traits.interprets:  # neither waits for a batch
        return
    launches: list[Launch] = []

    def rehearse(launch: Launch) -> None:
        launches.append(launch)
        for array in map(launch.arrays.__getitem__, launch.written):
            if isinstance(array, View) and layout_of(array) == "contiguous":
                copies.copy(array, np.zeros(array.shape, array.dtype))

    with mock.patch.object(Launch, "run", rehearse):
        for pairs in _gathered():
            with contextlib.suppress(Exception):
                list(pairs(device))
    with contextlib.suppress(Exception):
        compile_together(launches)


def _gathered() -> list[Pairs]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [pairs for name in names for pairs in importlib.import_module(name).checks]


def _check(pairs: Pairs, device: Device) -> None:
    for number, (actual, expected, *tolerance) in enumerate(pairs(device), 1):
        actual, label = np.asarray(actual), f"result {number}"
        if actual.shape != np.shape(expected):
            raise AssertionError(f"{label} has the shape {actual.shape}, not {np.shape(expected)}")
        if tolerance:
            np.testing.assert_allclose(actual, expected, tolerance[0], tolerance[0], err_msg=label)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=label)
