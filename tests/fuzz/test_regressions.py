"""Faults that random kernels have found."""

from pathlib import Path

import numpy as np
import pytest

import polykern as pk
from tests.fuzz.differential import compare
from tests.fuzz.programs import Program


@pytest.mark.parametrize("grown", ["(z, z)", "(z, z, n)", "(n, (z, z))"])
def test_a_tuple_that_grows_after_an_error_is_refused_at_once(grown):
    text = f"def kernel(x, n):\n    z = min[x]\n    while n:\n        z = {grown}"
    with pytest.raises(pk.CompileError, match=r"z = min\[x\]"):
        pk.kernel_from_source(text, "kernel").source("cuda", np.zeros(3), 3)


def test_a_tuple_may_still_grow_in_an_unrolled_loop():
    lines = ["def kernel(x):", "z = ()", "for k in pk.unroll(range(9)):", "    z = (*z, x[k])"]
    x = np.arange(9)
    pk.kernel_from_source("\n    ".join([*lines, "x[0] = sum(z)"]), "kernel")(
        x, ndrange=1, device="sim"
    )
    assert x[0] == 36


@pytest.mark.needs("opencl")
def test_on_pocl_a_uniform_loop_inside_a_divergent_one():
    program = Program.loads(Path(__file__).with_name("divergent_loop.txt").read_text("utf-8"))
    tally = compare([program], {"opencl:0": 1, "opencl:1": 1})
    assert tally.counts["opencl:1"] == 1 and not tally.failures
