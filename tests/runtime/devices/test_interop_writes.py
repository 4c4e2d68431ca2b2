"""Autograd hears of every write through `pk.asarray(tensor, copy=False)`, and of no read."""

import importlib
import operator
import sys

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.runtime import devices
from polykern.runtime.memory.interop import owners
from tests.runtime.devices.emulated_library import Library
from tests.runtime.devices.variants import move

VALUES = np.arange(4, dtype=np.float32)


@pk.kernel
def move_first(pair):
    pair[0][pk.global_id()] = pair[1][pk.global_id()]


@pk.fuse
def both(x):
    return x + 1, x * 2


def captured(target, source):
    @pk.kernel
    def move_captured():
        target[pk.global_id()] = source[pk.global_id()]

    return lambda: move_captured(ndrange=4)


def each_time(write):
    return lambda target, source: lambda: write(target, source)


WRITES = {
    "launch": each_time(lambda a, b: move(a, b, ndrange=4)),
    "in a tuple": each_time(lambda a, b: move_first((a, b), ndrange=4)),
    "view": each_time(lambda a, b: move(a.reshape(2, 2).T[0], b[:2], ndrange=2)),
    "captured": captured,
    "operator": each_time(operator.iadd),
    "out": each_time(lambda a, b: pk.sqrt(b, out=a)),
    "out of a ufunc": each_time(lambda a, b: np.multiply(b, 2, out=a)),
    "out of a scan": each_time(lambda a, b: pk.cumsum(b, out=a)),
    "out of a reduction": each_time(lambda a, b: pk.sum(b.reshape(4, 1), axis=1, out=a)),
    "second out": each_time(lambda a, b: both(b, out=(None, a))),
    "copy": each_time(pk.copy),
    "slice": each_time(lambda a, b: operator.setitem(a, ..., b)),
    "element": each_time(lambda a, b: operator.setitem(a, 1, b[0])),
    "mask": each_time(lambda a, b: operator.setitem(a, b > 1, 0)),
    "indices": each_time(lambda a, b: operator.setitem(a, [3, 0], b[:2])),
    "sort": each_time(lambda a, b: a.sort()),
    "on the host": each_time(lambda a, b: np.add.at(a, [0, 0], b[:2])),
}


@pytest.fixture
def on_cpu():
    """Makes arrays over tensors, each with a function that counts its tensor's changes."""

    def make():
        tensor = importlib.import_module("torch").tensor(VALUES)
        return pk.asarray(tensor, copy=False), lambda: tensor._version

    return make


@pytest.fixture
def on_gpu(monkeypatch):
    """PyTorch has no emulated GPU, so the stand-in for CuPy counts."""
    device, told = pk.device("cuda-emu"), []
    monkeypatch.setattr(devices, "opened", lambda: [device])
    monkeypatch.setitem(sys.modules, "cupy", Library(device))
    monkeypatch.setattr(owners._CuPy, "note_write", lambda self: told.append(self.array))

    def make():
        array = sys.modules["cupy"].array(VALUES)
        return pk.asarray(array, copy=False), lambda: told.count(array)

    return make


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize(
    "place",
    [
        pytest.param("on_cpu", marks=pytest.mark.needs("torch")),
        pytest.param("on_gpu", marks=pytest.mark.needs("clang")),
    ],
)
def test_the_owner_is_told_of_each_write(place, write, request):
    make = request.getfixturevalue(place)
    (target, writes), (source, other_writes) = make(), make()
    write(pk.asarray(target, copy=True), source)()  # a warm launch may be another array's
    again = write(target, source)
    for _ in range(3):
        before = writes()
        again()
        assert writes() > before
    assert not other_writes()


@pytest.mark.needs("torch")
def test_backward_refuses_a_saved_tensor_that_was_overwritten():
    torch = importlib.import_module("torch")
    weight, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    ours = pk.asarray(saved, copy=False)
    loss = (weight * saved).sum()
    assert torch.from_dlpack(ours).sum() == ours.sum() == 4
    loss.backward(retain_graph=True)
    ours *= 2
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
