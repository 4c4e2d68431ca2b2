"""Arithmetic, and the faults of their compilers, on the real runtimes for CPUs."""

import math
import os
from dataclasses import replace

import numpy as np
import pytest

import polykern as pk
from polykern.runtime.devices import backends
from tests.runtime.drivers.handwritten import output_of
from tests.runtime.drivers.posing import PLATFORMS, on, opencl_device, variant
from tests.support.random_kernels.reference import assert_leaves
from tests.support.random_kernels.styles import SUBGROUPS, cooperative
from tests.support.random_kernels.writer import numbered

ITEMS = 64


@pytest.fixture
def device(request):
    return opencl_device(PLATFORMS[request.param]) if request.param in PLATFORMS else request.param


@pk.kernel(group_size=ITEMS)
def relay(x, with_subgroups: pk.constexpr):
    """A race, which counts to the end only if work-items run one by one."""
    i = pk.local_id()
    step = 1
    if with_subgroups:
        step += (pk.shuffle_xor(i, 1) ^ 1) - i
    x[i + 1] = x[i] + step


def is_vectorised(device, with_subgroups=False):
    x = np.zeros(ITEMS + 1, np.int32)
    relay(x, with_subgroups, groups=1, device=device)
    assert x[1] == 1
    return bool(x[-1] != ITEMS)


@on("sycl", "intel")
@pytest.mark.parametrize("with_subgroups", [False, True])
def test_intels_vectoriser_is_off(device, with_subgroups):
    assert not is_vectorised(device, with_subgroups)


@on("sycl", "intel")
def test_a_loop_that_updates_two_elements_in_turn_loses_nothing(device):
    @pk.kernel
    def alternate(x, sums):
        i = pk.global_id()
        for k in range(i):
            sums[i, k % 2] += x[k]

    x, sums = np.arange(40, dtype=np.float32), np.zeros((40, 2), np.float32)
    alternate(x, sums, ndrange=40, device=device)
    assert sums.tolist() == [[x[0:i:2].sum(), x[1:i:2].sum()] for i in range(40)]


@on("sycl", "intel")
def test_the_user_can_turn_it_on_whatever_is_in_the_cache(device, monkeypatch):
    assert not is_vectorised(device, True)
    monkeypatch.setenv("CL_CONFIG_USE_VECTORIZER", "True")
    assert is_vectorised(variant.__wrapped__(device), True)


@on("intel")
def test_it_is_off_though_pyopencl_started_first(device):
    script = (
        "import os, polykern as pk\n"
        "from polykern.runtime.devices.opencl import installed\n"
        "installed.preload()\n"
        "import pyopencl as cl\n"
        "contexts = [cl.Context(platform.get_devices()) for platform in cl.get_platforms()]\n"
        "from tests.runtime.drivers.test_workarounds import is_vectorised\n"
        f"print(is_vectorised({device!r}), 'CL_CONFIG_USE_VECTORIZER' in os.environ)"
    )
    assert output_of(script) == "False False"


@on("intel")
def test_subgroups_work_where_the_user_has_turned_it_off(device):
    script = f"import {__name__} as w; print(w.is_vectorised({device!r}, True))"
    assert output_of(script, os.environ | {"CL_CONFIG_USE_VECTORIZER": "False"}) == "False"


def run_diverging(device, numbers):
    for number in numbers:
        program = numbered(replace(SUBGROUPS, launches=cooperative((80,))), number)
        arguments, memory = program.data()
        program.kernel()(*arguments, **program.keywords(), device=device)
        assert_leaves(program, memory, pk.device(device).subgroup_size)


@on("sycl", "intel")
def test_subgroups_may_go_different_ways(device):
    """Intel's own subgroups hang on these kernels, so they run in another process."""
    numbers = [23] if device == "sycl" else [21, 22, 23, 24]
    assert output_of(f"import {__name__} as w; w.run_diverging({device!r}, {numbers})") == ""


@on("sycl", "intel", "pocl")
def test_fast_math_makes_and_finds_infinities_and_nan(device):
    def results(x, y):
        tests = np.isfinite(x), np.isnan(x * y), x == -math.inf, x != x
        return *tests, pk.rsqrt(x), 1 / np.sqrt(y), x / y, x * y, x - y, np.exp(x), np.log(x)

    @pk.kernel(fast_math=True)
    def fast(x, y, out):
        i = pk.global_id()
        found = results(x[i], y[i])
        for k in pk.unroll(range(len(found))):
            out[k, i] = found[k]

    values = np.float32([0, np.inf, -np.inf, np.nan, 4, -1, 1e30])
    x, y = np.repeat(values, len(values)), np.tile(values, len(values))
    with np.errstate(all="ignore"):
        expected = np.float32(results(x, y))
    out = np.zeros_like(expected)
    fast(x, y, out, ndrange=len(x), device=device)
    np.testing.assert_allclose(out, expected, rtol=1e-4)


def multiply_add(a, b, c):
    return a * b + c


@pk.kernel(fma=False)
def unfused(operands, results):
    i = pk.global_id()
    for k in pk.unroll(range(len(operands))):
        a, b, c, out = operands[k][0, i], operands[k][1, i], operands[k][2, i], results[k]
        out[0, i] = a * b + c
        out[1, i] = multiply_add(b, c, a)
        out[2, i] = b - a * c
        out[3, i] = pk.fma(a, a, -(a * a))


@on("sycl", "intel", "pocl")
def test_without_fma_the_bits_are_numpys(device):
    numbers = np.random.default_rng(0).uniform(1, 2, (3, 256))
    operands = tuple(numbers.astype(dtype) for dtype in (np.float16, np.float32, np.float64))
    results = tuple(np.zeros((4, 256), each.dtype) for each in operands)
    unfused(operands, results, ndrange=256, device=device)
    for (a, b, c), out in zip(operands, results, strict=True):
        np.testing.assert_array_equal(out[:3], [a * b + c, b * c + a, b - a * c])
        assert np.count_nonzero(out[3]) > 200  # the product's rounding error


@on("sycl", "intel", "pocl")
def test_a_fence_that_the_device_cannot_honour_is_refused_at_its_line(device):
    @pk.kernel
    def publish(data, flag):
        data[0] = 1
        pk.fence()
        pk.atomic_store(flag, 0, 1)

    kind, index = pk.device(device).name.split(":")
    assert backends.load(kind).open(int(index))._features.fences
    data, flag = np.zeros(1, np.int32), np.zeros(1, np.int32)
    with pytest.raises(pk.UnsupportedError, match=r"(?s)device has no fences.*pk\.fence\(\)"):
        publish(data, flag, ndrange=1, device=variant(device, fences=False))
