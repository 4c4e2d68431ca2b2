"""The group that a plain kernel is launched with."""

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.runtime.devices.cuda import occupancy as cuda_occupancy
from polykern.runtime.devices.hip import occupancy as hip_occupancy
from polykern.targets.gpu.launches import fullest_group
from tests.emulators import cupy_stand_in

emulated = pytest.mark.needs("clang")


def number(out):
    i, j = pk.global_id()
    out[i, j] = 1000 * i + j


def expected(shape):
    return np.fromfunction(lambda i, j: 1000 * i + j, shape, dtype=np.int32)


@pytest.fixture
def blocks(monkeypatch):
    """Those of each launch on the CUDA and HIP emulators."""
    seen, launch = [], cupy_stand_in.Function._launch

    def spy(function, grid, block, *rest):
        seen.append(block)
        launch(function, grid, block, *rest)

    monkeypatch.setattr(cupy_stand_in.Function, "_launch", spy)
    return seen


@pytest.mark.parametrize(
    ("arch", "registers", "size"),
    [("sm_90", 32, 256), ("sm_90", 72, 128), ("sm_90", 112, 256), ("sm_999", 72, 256)],
)
def test_the_fullest_group_on_nvidia(arch, registers, size):
    assert fullest_group(lambda n: cuda_occupancy.occupancy(arch, n, registers, 0)) == size


@pytest.mark.parametrize(
    ("arch", "registers", "size"),
    [("gfx942", 72, 256), ("gfx1100", 32, 256), ("gfx1100", 160, 128)],
)
def test_the_fullest_group_on_amd(arch, registers, size):
    assert fullest_group(lambda n: hip_occupancy.occupancy(arch, n, registers, 0, 0)) == size


@emulated
def test_registers_decide_on_first_and_repeated_launches(blocks, monkeypatch):
    @pk.kernel
    def hungry(out):
        out[pk.global_id()] = 72

    monkeypatch.setattr(cupy_stand_in.Function, "_registers", 72)
    out = pk.empty(1024, np.int32, device="cuda-emu")
    for n in (1024, 1024, 128):  # the emulator has two multiprocessors
        hungry(out, ndrange=n)
    assert blocks == [(128, 1, 1), (128, 1, 1), (64, 1, 1)]
    assert (out.numpy() == 72).all()


@emulated
@pytest.mark.parametrize("device", ["cuda-emu", "hip-emu"])
def test_a_given_group_is_used_and_never_mistaken_for_another(blocks, device):
    kernel = pk.kernel(number, group_size=(2, 16))
    for size in [None, (3, 5), None, (3, 5), (5, 3)]:
        out = pk.asarray(np.zeros((7, 50), np.int32), device=device)
        kernel(out, ndrange=out.shape, group_size=size)
        np.testing.assert_array_equal(out.numpy(), expected(out.shape))
    assert blocks == [(16, 2, 1), (5, 3, 1), (16, 2, 1), (5, 3, 1), (3, 5, 1)]


@emulated
def test_tuning_tries_each_group(blocks):
    kernel = pk.autotune(group_size=[(1, 32), (4, 8)])(pk.kernel(number))
    out = np.zeros((5, 9), np.int32)
    kernel(out, ndrange=out.shape, device="cuda-emu")
    assert {(32, 1, 1), (8, 4, 1)} <= set(blocks)
    np.testing.assert_array_equal(out, expected(out.shape))


@emulated
def test_a_group_that_the_device_cannot_run_is_passed_over(blocks):
    @pk.kernel(group_size=(128, 1, 1))  # CUDA's z stops at 64
    def fill(out):
        out[pk.global_id()] = 1

    out = np.zeros((2, 2, 64), np.int32)
    fill(out, ndrange=out.shape, device="cuda-emu")
    assert out.all()
    assert blocks == [(64, 2, 1)]


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("metal-emu", marks=emulated),
        pytest.param("opencl", marks=pytest.mark.needs("opencl")),
        pytest.param("sycl", marks=pytest.mark.needs("icpx")),
    ],
)
def test_the_other_vendors_tell_their_multiple(device):
    kernel, out = pk.kernel(number), np.zeros((7, 50), np.int32)
    launch = kernel._prepare((out,), {"ndrange": out.shape, "group_size": (3, 5), "device": device})
    launch.run()
    np.testing.assert_array_equal(out, expected(out.shape))
    assert launch.program().preferred_multiple in (4, 8, 16, 32, 64, 128)
    assert bool(pk.device(device)._context.properties.multiprocessors) == (device != "metal-emu")
