"""Intel's CPU device, posing as devices with other subgroups, or with fewer features."""

import dataclasses
import functools
import itertools

import pytest

import polykern as pk
from polykern.backend import CONTRACT_VERSION, register_device
from polykern.runtime.devices import backends

PLATFORMS = {"intel": "Intel", "pocl": "Portable Computing Language"}
_numbers = itertools.count()


def on(*names):
    needs = {"sycl": "icpx", "intel": "opencl", "pocl": "opencl"}
    cases = [pytest.param(name, marks=pytest.mark.needs(needs[name])) for name in names]
    return pytest.mark.parametrize("device", cases, indirect=True)


def opencl_device(platform: str) -> str:
    names = (f"opencl:{index}" for index in range(backends.load("opencl").count()))
    return next(n for n in names if platform in pk.device(n)._context.properties.description)


@dataclasses.dataclass
class _Backend:
    driver: object
    contract_version = CONTRACT_VERSION

    def count(self):
        return 1

    def open(self, index):
        return self.driver


@functools.cache
def variant(device: str, **features) -> str:
    """The name of a device that is this one with other `Features`."""
    kind, index = pk.device(device).name.split(":")
    driver = backends.load(kind).open(int(index))
    driver._features = dataclasses.replace(driver._features, **features)
    width = driver._features.subgroup_size
    driver.properties = dataclasses.replace(driver.properties, subgroup_size=width)
    name = f"{kind}-variant{next(_numbers)}"
    register_device(name, _Backend(driver))
    return name
