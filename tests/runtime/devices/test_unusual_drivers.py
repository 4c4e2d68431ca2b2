"""Devices that lack something, are broken, or block."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.backend import CONTRACT_VERSION
from polykern.conformance import _suite
from polykern.runtime import devices
from polykern.runtime.devices import backends

pytestmark = pytest.mark.needs("clang")


@pytest.mark.parametrize(
    ("driver", "cause"),
    [
        (object(), "no attribute 'properties'"),
        (SimpleNamespace(properties=1), "not a `Properties`"),
    ],
)
def test_a_broken_driver_is_listed_with_its_fault(monkeypatch, driver, cause):
    half = SimpleNamespace(
        contract_version=CONTRACT_VERSION, count=lambda: 1, open=lambda _: driver
    )
    monkeypatch.setattr(backends, "kinds", lambda: ["cpu", "half"])
    monkeypatch.setattr(backends, "load", lambda _: half)
    _, status = devices.statuses()
    assert (status.name, status.works) == ("half:0", False)
    assert cause in status.detail


def test_conformance_skips_shared_memory_where_there_is_none(monkeypatch):
    device = pk.device("cuda-emu:1")
    driver = device._context.driver
    monkeypatch.setattr(
        driver, "properties", dataclasses.replace(driver.properties, shared_bytes=0)
    )
    monkeypatch.setattr(_suite, "CASES", {"softmax": _suite.CASES["softmax"]})
    assert {r.name: r.status for r in _suite.run(device, ["corpus", "limits"])} == {
        "softmax": "skipped",
        "shared_memory": "skipped",
        "too_large_a_group": "passed",
    }


def test_a_download_waits_for_earlier_work_without_the_lock(monkeypatch):
    array = pk.zeros(3, np.int32, device="cuda-emu")
    context, calls = array.device._context, []

    def is_free():
        if free := context.lock.acquire(blocking=False):
            context.lock.release()
        return free

    def watch(name):
        method = getattr(context.driver, name)

        def watched(*arguments):
            with ThreadPoolExecutor(1) as other:
                calls.append((name, other.submit(is_free).result()))
            method(*arguments)

        monkeypatch.setattr(context.driver, name, watched)

    watch("synchronize")
    watch("download")
    assert array.numpy().tolist() == [0, 0, 0]
    assert calls[:2] == [("synchronize", True), ("download", False)]
