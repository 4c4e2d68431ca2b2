"""The emulators are devices like any other."""

import numpy as np
import pytest

import polykern as pk
from tests.emulators import EMULATORS

pytestmark = pytest.mark.needs("clang")


@pk.kernel
def count_up(x, step):
    i, j = pk.global_id()
    x[i, j] += 10 * i + j // step


@pytest.mark.parametrize("kind", EMULATORS)
def test_the_second_device_runs_a_kernel_in_its_own_memory(kind):
    first, second = EMULATORS[kind].gpus
    x, before = np.ones((3, 5), np.int32), first.memory_used
    count_up(x, 2, ndrange=x.shape, device=f"{kind}:1")
    np.testing.assert_array_equal(x, 1 + 10 * np.arange(3)[:, None] + np.arange(5) // 2)
    assert first.memory_used <= before
    assert second.memory_used > 0
