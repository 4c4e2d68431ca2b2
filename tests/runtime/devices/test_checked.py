"""`POLYKERN_CHECK=1` stops at a bad access on every real target, and raises the error of `sim`."""

import operator

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401 (registers the emulators)
from polykern.conformance._kernels import CASES
from tests.support import covering
from tests.support.vendors import CHECKS, EVERY_CHECK, complaints

needs = pytest.mark.needs
DEVICES = [
    "cpu",
    pytest.param("opencl", marks=needs("opencl")),
    pytest.param("sycl", marks=needs("icpx")),
    pytest.param("cuda-ptx", marks=needs("clang", "nvrtc")),
    *(pytest.param(f"{v}-emu", marks=needs("clang")) for v in ("hip", "metal")),
]
TABLE = (4, 5, 6)
WAYS = 12


@pytest.fixture(autouse=True)
def checked(monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "1")


def element(row, k):
    return row[k]


@pk.kernel(group_size=(2, 4))
def stray(a, way, far, culprit):
    """Every way to go wrong, taken by one work-item."""
    tile = pk.shared((2, 4), a.dtype)
    tile[pk.local_id()] = 1
    pk.barrier()
    i, j = pk.global_id()
    total = 0
    if i * 8 + j == culprit:
        if way == 0:
            a[0, j + 2] = 9
        elif way == 1:
            total = a[i - 7, 0]
        elif way == 2:
            a[0, far] = 9
        elif way == 3:
            row = a[i + 2]
            row[0] = 9
        elif way == 4:
            total = element(a[0, 1:3], j)
        elif way == 5:
            pk.atomic_add(a, (0, j + 2), 9)
        elif way == 6:
            total = tile[0, j]
        elif way == 7:
            total = TABLE[j]
        elif way == 8:
            while a[0, total] != 9:
                total += 1
        elif way == 9:
            pk.store_vec(a, (0, j - 1), (9, 9, 9, 9))
        elif way == 10:
            assert a[0, 0] == 9, '100% of {it} is "nine"'
        elif way == 11:
            total = j < 99 and a[0, j + 2] > 0
        else:
            total = (a[0, j + 2] if j < 0 else 0) + (j < 0 and a[0, j + 2])
    if pk.group_reduce(operator.add, total) == 1234:
        a[0, 0] = 9


def error_of(device, memory, way):
    with pytest.raises(pk.KernelError) as caught:
        stray(memory[1:5], way, np.uint64(2**63 + 1), 21, groups=(2, 2), device=device)
    return str(caught.value)


@pytest.mark.parametrize("device", DEVICES)
def test_each_fault_is_stopped_and_told_as_on_sim(device):
    for way in range(WAYS):
        memory = pk.zeros((7, 7), np.int32, device=device)
        message = error_of(device, memory, way)
        assert "work-item (2, 5) (group (1, 1), local id (0, 1)) of stray()" in message
        expected = error_of("sim", pk.zeros((7, 7), np.int32, device="sim"), way)
        assert message == expected.partition("\nin `element`")[0]
        assert not memory.numpy().any()
    stray(memory[1:5], WAYS, np.uint64(0), 21, groups=(2, 2))


def seek_together(a, k):
    while not pk.group_reduce(operator.or_, a[k] == 9):
        k = (k + 8) % 64


@pk.kernel(group_size=8)
def seek(a, way):
    """Loops that only a read out of bounds could end."""
    k = pk.local_id()
    if way == 0:
        seek_together(a, k)
    elif way == 1:
        while not pk.ballot(a[k] == 9):
            k = (k + 8) % 64
    else:
        step = a[k + 8]
        while k < 20:
            k += step
        a[0] = k


@pytest.mark.parametrize("device", DEVICES)
def test_a_fault_ends_a_loop_for_all_who_wait_in_it(device):
    for way in range(3):
        with pytest.raises(pk.KernelError, match="out of bounds for axis 0 of `a`"):
            seek(np.ones(15, np.int32), way, groups=3, device=device)
    seek(np.arange(16, dtype=np.int32), 0, groups=3, device=device)
    seek(np.arange(16, dtype=np.int32), 1, groups=3, device=device)


@pk.kernel
def spill(a):
    i = pk.global_id()
    a[i] = i + 1


def test_a_fault_leaves_the_memory_past_the_array_alone():
    """The work-items in its vector stop with it, so they may not have stored yet."""
    memory = np.zeros(6)
    with pytest.raises(pk.KernelError, match=r"index [45] is out of bounds for axis 0 of `a`"):
        spill(memory[:4], ndrange=6)
    assert memory[4:].tolist() == [0, 0] and all(memory[k] in (0, k + 1) for k in range(4))


def test_checked_and_unchecked_builds_are_kept_apart(monkeypatch):
    memory = np.zeros(6)
    for _ in range(2):
        monkeypatch.setenv("POLYKERN_CHECK", "0")
        for _ in range(2):  # the second takes the warm path
            spill(memory[:4], ndrange=6)
        assert memory[5] == 6 and "fault" not in spill.source("cuda", memory)
        monkeypatch.setenv("POLYKERN_CHECK", "1")
        with pytest.raises(pk.KernelError):
            spill(memory[:4], ndrange=6)
        assert "fault" in spill.source("cuda", memory)


def test_a_setting_that_means_nothing(monkeypatch):
    monkeypatch.setenv("POLYKERN_CHECK", "maybe")
    with pytest.raises(pk.DeviceError, match="POLYKERN_CHECK must be 1 or 0, not 'maybe'"):
        spill(np.zeros(1), ndrange=1)


@pytest.mark.parametrize("name", covering.cases("cpu"))
def test_the_corpus_raises_no_alarm(name):
    CASES[name].check("cpu")


@pytest.mark.parametrize("check", EVERY_CHECK)
def test_each_vendor_compiles_a_checked_build(check):
    text = stray.source(CHECKS[check].target, pk.Array2D[np.int32], int, np.uint64, int)
    assert complaints(check, {"stray": text}) == {}
