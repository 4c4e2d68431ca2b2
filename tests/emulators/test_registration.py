"""The emulators are devices like any other."""

import numpy as np
import pytest

import polykern as pk
from tests.emulators import EMULATORS

KINDS = [pytest.param(k, marks=pytest.mark.needs(*e.toolchains)) for k, e in EMULATORS.items()]


@pk.kernel
def count_up(x, step):
    i, j = pk.global_id()
    x[i, j] += 10 * i + j // step


@pytest.mark.parametrize("kind", KINDS)
def test_the_second_device_runs_a_kernel_in_its_own_memory(kind):
    first, second = EMULATORS[kind].gpus
    x, before = np.ones((3, 5), np.int32), first.memory_used
    count_up(x, 2, ndrange=x.shape, device=f"{kind}:1")
    np.testing.assert_array_equal(x, 1 + 10 * np.arange(3)[:, None] + np.arange(5) // 2)
    assert first.memory_used <= before
    assert second.memory_used > 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_program_goes_on_after_the_memory_limit(kind, monkeypatch):
    gpu = EMULATORS[kind].gpus[1]
    monkeypatch.setattr(gpu, "memory_limit", gpu.memory_used + (1 << 20))
    size = gpu.memory_limit + 1
    with pytest.raises(pk.DeviceError, match=f"{kind}:1 cannot allocate [0-9,]+ bytes$"):
        pk.empty(size, np.uint8, device=f"{kind}:1")
    assert pk.asarray(np.arange(3), device=f"{kind}:1").numpy().tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_spare_memory_can_be_given_back(kind):
    gpu, device = EMULATORS[kind].gpus[1], pk.device(f"{kind}:1")
    kept = pk.asarray(np.arange(3), device=device)
    device.release_memory()
    before = gpu.memory_used
    pk.empty(1 << 20, np.uint8, device=device)
    assert gpu.memory_used >= before + (1 << 20)
    device.release_memory()
    assert gpu.memory_used == before
    assert kept.numpy().tolist() == [0, 1, 2]
