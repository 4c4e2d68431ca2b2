"""Naming, listing and registering devices."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import polykern as pk
from polykern.backend import CONTRACT_VERSION, Properties, register_device
from polykern.runtime import devices
from polykern.runtime.devices import backends
from tests.runtime.devices.variants import open_anew

PROPERTIES = Properties(
    description="a test's",
    max_group_size=4096,
    max_group_shape=(4096,) * 3,
    max_groups=(9,) * 3,
    subgroup_size=8,
    shared_bytes=1000,
    argument_bytes=64,
    dtypes=frozenset(["float32"]),
)


def backend(count=lambda: 2, open=lambda i: SimpleNamespace(properties=PROPERTIES), **more):
    return SimpleNamespace(**{"contract_version": CONTRACT_VERSION} | more, count=count, open=open)


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    monkeypatch.setattr(backends, "_registered", {})
    open_anew(monkeypatch)


def test_a_registered_device():
    register_device("my-gpu", backend())
    first, second = pk.device("my-gpu"), pk.device("my-gpu:1")
    assert first is pk.device("my-gpu:0") is pickle.loads(pickle.dumps(first))
    assert (first.name, repr(second)) == ("my-gpu:0", "<polykern device my-gpu:1>")
    assert (first.max_group_size, first.subgroup_size, first.shared_bytes) == (1024, 8, 1000)
    assert (first.supports(np.float32), first.supports(np.float64)) == (True, False)
    with pytest.raises(pk.DeviceError, match=r"no device 'my-gpu:2': .* my-gpu:0 to my-gpu:1"):
        pk.device("my-gpu:2")


def test_broken_back_ends_are_listed_with_their_cause(monkeypatch):
    def fail(error):
        raise error

    def open_second(index):
        return SimpleNamespace(properties=PROPERTIES) if index else fail(OSError("fell off"))

    register_device("absent", backend(lambda: fail(pk.DeviceError("install it"))))
    register_device("broken", backend(lambda: fail(ImportError("no libfoo"))))
    register_device("none", backend(lambda: 0))
    register_device("half", backend(open=open_second))
    monkeypatch.setattr(backends, "kinds", lambda: ["cpu", *backends._registered])
    assert list(devices.statuses())[1:] == [
        ("absent", False, "install it"),
        ("broken", False, "ImportError: no libfoo"),
        ("none", False, "its back end finds no device"),
        ("half:0", False, "OSError: fell off"),
        ("half:1", True, "a test's"),
    ]
    assert [device.name for device in pk.devices()] == ["cpu", "half:1"]
    with pytest.raises(pk.DeviceError, match="cannot use 'absent': install it"):
        pk.device("absent")


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("My:0", backend(), "lower-case letters, digits, - and _, not 'My:0'"),
        ("cuda", backend(), "already a kind of device called 'cuda'"),
        ("taken", backend(), "already a kind of device called 'taken'"),
        ("new", backend(contract_version=99), "version 99 of the back-end contract"),
        ("new", object(), "no contract_version"),
    ],
)
def test_bad_registrations(kind, given, message):
    register_device("taken", backend())
    with pytest.raises(pk.DeviceError, match=message):
        register_device(kind, given)


def test_cpu_imports_no_vendor_and_reads_no_entry_points(run_script):
    script = """
        import sys
        import polykern as pk
        pk.copy(pk.zeros(3), pk.pinned_empty(3), pk.Stream())
        print([name for name in sys.modules if name.endswith((".backend", ".metadata"))])
    """
    assert run_script(script) == "[]"


@pytest.mark.needs("clang")
def test_after_a_fork(run_script):
    script = """
        import os
        import polykern as pk
        import tests.emulators

        a, stream = pk.asarray([1], device="cuda-emu"), pk.Stream("cuda-emu")
        event = stream.record()
        assert not event.query()
        if os.fork() == 0:
            for action in (a.numpy, stream.record, lambda: pk.device("cuda-emu:1")):
                try:
                    action()
                except pk.DeviceError as error:
                    print("does not survive a fork" in str(error), flush=True)
            pk.synchronize()
            print(pk.zeros(1).numpy(), flush=True)
            os._exit(0)
        os.wait()
        print(event.query(), a.numpy())
    """
    assert run_script(script).split() == ["True", "True", "True", "[0.]", "True", "[1]"]


def test_a_pickle_names_the_package():
    assert b"cpolykern\ndevice\n" in pickle.dumps(pk.device("sim"), protocol=0)
