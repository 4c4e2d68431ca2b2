"""Kernels as long and as deep as the limits allow."""

import sys

import numpy as np
import pytest

from polykern.transpiler import limits
from tests.transpiler.frontend.harness import assert_runs_as_python, load


def kernel_of(tmp_path, lines, prologue=""):
    body = "".join(f"    {line}\n" for line in ["v = x[0]", *lines, "x[1] = v"])
    return load(tmp_path, f"{prologue}\n@pk.kernel\ndef kernel(x):\n{body}").kernel


def long_body(blocks):
    for k in range(blocks):
        yield f"t{k} = (v * 3 + {k}) % 1009"
        yield f"if t{k} > 500:"
        yield f"    v = t{k} - x[1]"
        yield "for k in range(2):"
        yield f"    v += k + t{k}"


DEEP = {
    "branches": [
        *("    " * k + f"if v > {k}:" for k in range(90)),
        "    " * 90 + "v = -1",
    ],
    "elifs": ["if v < 0: v = 0", *(f"elif v == {k}: v += {k}" for k in range(95))],
    "nesting": ["v = " + "-" * (limits.EXPRESSION_DEPTH - 10) + "v"],
    "sum": ["v = " + " ".join(f"{'+-'[k % 3 == 0]} {k} * v * x[1]" for k in range(2000))],
    "sum of bytes": ["v = np.int64(" + " + ".join(["np.uint8(v)"] * 300) + ")"],
    "alternatives": ["if " + " or ".join(f"v == {k}" for k in range(1000)) + ": v = 1"],
    "first truth": ["v = " + " or ".join(f"v // {k}" for k in range(400, 0, -1))],
    "long tests": [
        "v += (v in tuple(range(0, 400, 2))) + 2 * all(v != k for k in range(100, 300))"
    ],
    "constants": ["c = 1", *["c = c + 1"] * 400, "v += c"],
    "wide generator": ["v = sum(v * k for k in range(300)) + max(v ^ k for k in range(301))"],
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_kernels_run(tmp_path, name):
    kernel = kernel_of(tmp_path, DEEP[name])
    assert_runs_as_python(kernel, np.array([92, 3]))
    assert "x[1] = v;" in kernel.source("cuda", np.array([0]), ndrange=1)


def test_helpers_that_call_each_other_twice_are_compiled_once(tmp_path):
    helpers = ["def f0(v): return v + 1"]
    helpers += [f"def f{k}(v): return f{k - 1}(v) + f{k - 1}(-v)" for k in range(1, 30)]
    kernel = kernel_of(tmp_path, ["v = f29(v)"], "\n".join(helpers))
    assert kernel.source("cuda", np.array([0]), ndrange=1).count("__device__") == 30


def test_work_grows_linearly_with_the_length(tmp_path):
    def calls_made(blocks):
        kernel, count = kernel_of(tmp_path, long_body(blocks)), 0

        def count_call(*_):
            nonlocal count
            count += 1

        sys.setprofile(count_call)
        try:
            kernel.source("cuda", np.array([0]), ndrange=1)
        finally:
            sys.setprofile(None)
        return count

    calls_made(1)  # imports
    assert calls_made(60) < 4.4 * calls_made(15)
