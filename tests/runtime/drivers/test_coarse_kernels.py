"""For a large range on CUDA, each thread runs several work-items of a short plain kernel."""

import math
import re

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401
from polykern.conformance._kernels.arrays import saxpy
from polykern.runtime.tools import compiled
from polykern.targets.gpu import launches
from tests.emulators import cupy_stand_in

pytestmark = pytest.mark.needs("clang")


@pytest.fixture(autouse=True)
def threads(monkeypatch):
    """Those of each launch, on a device for which 2,048 work-items are many."""
    seen, launch = [], cupy_stand_in.Function._launch

    def spy(function, grid, block, *rest):
        seen.append(math.prod((*grid, *block)))
        launch(function, grid, block, *rest)

    monkeypatch.setattr(cupy_stand_in.Function, "_launch", spy)
    monkeypatch.setattr(launches, "COARSE_FROM", 1024)
    return seen


def count(out, step):
    i = pk.global_id()
    if i % 7 == 3:
        return
    step *= 2
    i = len(out) - 1 - i
    out[i] += step + pk.global_id() + pk.global_size()


def counted(n, length):
    ids = np.arange(length)
    return np.where((ids < n) & (ids % 7 != 3), 6 + ids + n, 0)[::-1]


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_each_work_item_runs_once_on_both_sides_of_the_limit(threads, index_type):
    kernel = pk.kernel(count, index_type=index_type)
    sizes = {2047: 2048, 2048: 512, 2049: 768, 2816: 768, 2817: 768, 3071: 768, 1024: 1024}
    for n in [*sizes] * 2:
        out = pk.asarray(np.zeros(4200, np.int32), device="cuda-emu")
        kernel(out, 3, ndrange=n)
        np.testing.assert_array_equal(out.numpy(), counted(n, 4200))
    assert threads == [*sizes.values()] * 2


@pytest.mark.parametrize("shape", [(3, 1100), (2, 3, 1025), (2, 3, 2, 1030)])
def test_only_the_last_axis_is_shared_out(threads, shape):
    @pk.kernel
    def number(out):
        index = pk.global_id()
        out[index] += sum(index[axis] * 7**axis for axis in range(out.ndim))

    out = np.ones(shape, np.int32)
    number(out, ndrange=shape, device="cuda-emu")
    assert (out == 1 + sum(ids * 7**axis for axis, ids in enumerate(np.indices(shape)))).all()
    assert threads == [math.prod(shape[:-1]) * 512]


def test_what_is_left_alone(threads):
    @pk.kernel
    def looping(out, rounds):
        for _ in range(rounds):
            out[pk.global_id()] += 1

    @pk.native(cuda="return threadIdx.x;")
    def thread() -> pk.int32:
        return 0

    @pk.kernel
    def with_vendor_code(out):
        out[pk.global_id()] = thread()

    out = np.zeros(4096, np.int32)
    looping(out, 2, ndrange=4096, device="cuda-emu")
    with_vendor_code(out, ndrange=4096, device="cuda-emu")
    pk.kernel(count)(out, 3, ndrange=4096, group_size=256, device="cuda-emu")
    pk.kernel(count)(out, 3, ndrange=4096, device="hip-emu")
    assert threads == [4096] * 4


@pytest.mark.needs("nvrtc", "nvdisasm")
def test_saxpy_starts_all_its_loads_before_it_stores():
    x = np.zeros(4096, np.float32)
    launch = saxpy._prepare((2.0, x, x.copy()), {"ndrange": len(x), "device": "cuda-emu"})
    text = launch.compilation.source
    accesses = re.findall(r"\b(LDG|STG|EXIT)", compiled.compile(text, "cuda", "sm_90").assembly)
    assert " ".join(["LDG"] * 8 + ["STG"] * 4 + ["EXIT"]) in " ".join(accesses)
