"""The analysis of integers gives up on a kernel that keeps showing it more that may wrap."""

import numpy as np

import polykern as pk
from polykern.transpiler.analysis import integers


def test_floats_are_not_taken_to_wrap(monkeypatch):
    monkeypatch.setattr(integers, "_EXECUTIONS", 0)

    @pk.kernel
    def kernel(x, n):
        i = pk.global_id()
        x[i] = x[i] * 2 + x[i] + i * n

    x = np.ones(4, np.float32)
    kernel(x, 3, ndrange=4, device="cpu")
    assert x.tolist() == [3, 6, 9, 12]
