"""Kernels written as text, run on the cpu and as plain Python."""

import textwrap
from unittest import mock

import numpy as np

import polykern as pk
from tests.support.helpers import load_module

IMPORTS = "import enum, math, operator\nimport numpy as np\nimport polykern as pk\n"


def load(tmp_path, text):
    return load_module(tmp_path, IMPORTS + textwrap.dedent(text))


def run_as_python(kernel, arguments, ndrange):
    def private(shape, dtype, fill=0):
        return np.full(shape, fill, dtype)

    for i in range(ndrange):
        with (
            mock.patch.multiple(pk, global_id=lambda i=i: i, private=private),
            np.errstate(all="ignore"),
        ):
            kernel.__wrapped__(*arguments)


def assert_runs_as_python(kernel, *arguments, ndrange=1):
    """Returns the arrays as the kernel left them."""
    compiled = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    kernel(*compiled, ndrange=ndrange)
    run_as_python(kernel, arguments, ndrange)
    for got, expected in zip(compiled, arguments, strict=True):
        np.testing.assert_array_equal(got, expected)
    return compiled


def evaluated(tmp_path, expressions, dtype, prologue="", **operands):
    """Each expression's value for each element of the operands, which are arrays."""
    lines = [
        "@pk.kernel",
        f"def evaluate(out, {', '.join(f'all_{name}' for name in operands)}):",
        "    i = pk.global_id()",
        *(f"    {name} = all_{name}[i]" for name in operands),
        *(f"    out[{k}, i] = {text}" for k, text in enumerate(expressions)),
    ]
    count = len(next(iter(operands.values()), [0]))
    out = np.zeros((len(expressions), count), dtype)
    module = load(tmp_path, textwrap.dedent(prologue) + "\n" + "\n".join(lines))
    module.evaluate(out, *operands.values(), ndrange=count)
    return dict(zip(expressions, out, strict=True))


def every_pair(values, dtype):
    a, b = np.meshgrid(np.array(values, dtype), np.array(values, dtype))
    return a.ravel(), b.ravel()
