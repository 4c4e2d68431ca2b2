"""A prepared launch touches no element until it runs, and runs any number of times."""

import numpy as np
import pytest

import polykern as pk
from polykern.backend import Address
from polykern.runtime.compile import compilations
from tests.runtime.devices import variants


@pytest.fixture(params=["cpu", "sim", pytest.param("gpu", marks=pytest.mark.needs("clang"))])
def device(request, monkeypatch):
    variants.install(monkeypatch)
    return request.param


@pk.kernel
def accumulate(total, x, index):
    i = pk.global_id()
    total[i] += x[index[i]] * 2


def prepared(device, x):
    total, index = np.zeros(4, np.int32), np.arange(4, dtype=np.int32)
    keywords = {"ndrange": 4, "device": device}
    return accumulate._prepare((total, x, index), keywords), total, index


def test_it_says_what_it_reads_and_writes(device):
    launch, total, _ = prepared(device, np.ones(4, np.int32))
    assert sorted(map(str, launch.arrays)) == ["index", "total", "x"]
    assert list(map(str, launch.written)) == ["total"]
    assert len(launch.values) == len(launch.plan.parameters)
    assert not total.any()


@pytest.mark.parametrize("dtype", ["<i4", ">i4"])
def test_each_run_sees_the_arrays_as_they_are(device, dtype):
    x = np.zeros(4, dtype)
    launch, total, _ = prepared(device, x)
    for value in (1, 10):
        x[:] = value
        launch.run()
    assert total.tolist() == [22] * 4


def test_a_fault_belongs_to_one_run(device, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")
    launch, total, index = prepared(device, np.ones(4, np.int32))
    index[2] = 9
    with pytest.raises(pk.KernelError, match="index 9 is out of bounds"):
        launch.run()
    index[2] = total[:] = 0
    launch.run()
    assert total.tolist() == [2] * 4


@pytest.mark.needs("clang")
def test_a_kernel_stays_warm_on_two_kinds_of_device(monkeypatch, slow_launches):
    variants.install(monkeypatch)
    kernel = pk.kernel(accumulate.__wrapped__)
    calls = [
        [pk.asarray(np.full(4, n, np.int32), device=device) for n in (0, 1, 0)]
        for device in ("cpu", "gpu")
    ]
    slow_launches.clear()
    for arrays in calls * 3:
        kernel(*arrays, ndrange=4)
    assert len(slow_launches) == 2
    assert [np.asarray(arrays[0]).tolist() for arrays in calls] == [[6] * 4] * 2


def test_every_driver_runs_it_through_the_contract_alone(device, monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "0")  # or the kernel takes words to report in
    launch, _, _ = prepared(device, np.arange(4, dtype=np.int32))
    driver = launch.device._context.driver
    _, emitted = compilations._translate(launch.request, launch.device)
    program = driver.load(*driver.compiler.compile([emitted]), emitted.plan)
    stream = driver.create_stream(0)
    arguments, addresses = [], {}
    for parameter, value in zip(emitted.plan.parameters, launch.values, strict=True):
        if parameter.part == "pointer":
            arguments.append(addresses.setdefault(parameter.name, Address(driver.allocate(16))))
            driver.upload(arguments[-1], value.view(np.uint8), stream)
        else:
            arguments.append(parameter.type.dtype.type(value))
    program.launch(arguments, (4, 1, 1), (1, 1, 1), stream)
    driver.copy(addresses["x"], addresses["total"], 16, stream)
    result = driver.allocate_pinned(16)
    driver.download(result, addresses["x"], stream)
    driver.synchronize(stream)
    assert result.view(np.int32).tolist() == [0, 2, 4, 6]
