"""CUDA and HIP regroup an offset only where no new partial sum can overflow."""

import numpy as np
import pytest

import polykern as pk
import tests.emulators  # noqa: F401


@pk.kernel
def neighbours(a, shifts, out):
    i, j = pk.global_id()
    if 1 < i < a.shape[0] - 1 and 0 < j < a.shape[1] - 1:
        out[i, j + 1] += a[i - 1, j] - 2 * a[i + 1, j - 1] + 3 * a[i - 2, j]
        out[i, j + 1] *= a[i, shifts[0] - shifts[1]] + a[shifts[2] + 1, j]


def arguments():
    a = np.arange(42, dtype=np.int32).reshape(6, 7) ** 2
    return a, np.array([2**31 - 1, 2**31 - 3, -1], np.int32), np.ones_like(a)


@pytest.mark.parametrize("target", ["cuda", "hip"])
def test_the_text(target):
    text = " ".join(neighbours.source(target, *arguments(), ndrange=(6, 7)).split())
    for offset in (
        "out[i * out_shape1 + j + 1] +=",
        "a[i * a_shape1 + j - a_shape1]",
        "a[i * a_shape1 + (j - 1) + a_shape1]",
        "a[(i - 2) * a_shape1 + j]",
        "a[i * a_shape1 + from_end(shifts[0] - shifts[1], a_shape1)]",
        "a[from_end(shifts[2] + 1, a_shape0) * a_shape1 + j]",
    ):
        assert offset in text


@pytest.mark.needs("clang")
def test_the_values():
    results = []
    for device in ("sim", "cuda-emu"):
        a, shifts, out = arguments()
        neighbours(a, shifts, out, ndrange=a.shape, device=device)
        results.append(out)
    np.testing.assert_array_equal(*results)


def test_a_cooperative_kernel_writes_out_its_size():
    @pk.kernel(group_size=(1, 64))
    def mark(out):
        out[pk.global_id()] = pk.local_linear_id() + pk.global_size()[1]

    text = mark.source("hip", np.zeros((2, 64), np.int32), groups=(2, 1))
    assert "blockIdx.x * 64 + threadIdx.x" in text and "gridDim.x * 64" in text
    assert "blockDim" not in text
