"""Short ways to state a rule of the language and try it."""

import textwrap

import numpy as np
import pytest

import polykern as pk

TARGETS = ("cuda", "hip", "sycl", "metal", "opencl", "cpu")
on_both = pytest.mark.parametrize("device", ["cpu", "sim"])


def ints(*shape):
    return np.zeros(shape, np.int32)


def floats(*shape):
    return np.zeros(shape, np.float32)


def kernel_of(body, parameters="x", prologue=""):
    """A kernel `k` with this body. Statements may be separated by `;`."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    text = f"import operator\n{textwrap.dedent(prologue)}\ndef k({parameters}):\n{body}\n"
    return pk.kernel_from_source(text, "k")


def refusal(body, *arguments, target="cuda", prologue="", **launch):
    """The error for a kernel of `x`, which is an array of floats unless it is given."""
    with pytest.raises(pk.CompileError) as caught:
        kernel_of(body, prologue=prologue).source(target, *(arguments or [floats(8)]), **launch)
    return caught.value


def same_as_python(function, *arguments, device="sim"):
    """Runs one work-item, and then the function itself on copies. Gives the arguments."""
    copies = [a.copy() if isinstance(a, np.ndarray) else a for a in arguments]
    pk.kernel(function)(*arguments, ndrange=1, device=device)
    with np.errstate(all="ignore"):
        function(*copies)
    for got, expected in zip(arguments, copies, strict=True):
        if isinstance(got, np.ndarray) and got.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, rtol=8 * np.finfo(got.dtype).eps)
        elif isinstance(got, np.ndarray):
            np.testing.assert_array_equal(got, expected)
    return arguments


def put(out, *values):
    """For kernels: stores the values from the start of `out`."""
    for k in pk.unroll(range(len(values))):
        out[k] = values[k]


def agrees_with_python(body, *inputs, device, prologue="", size=12):
    """Runs `body` for each input `x`. It has `n = int(x[0])`, and stores to `out` or with `put`."""
    prologue = "import functools, itertools\n" + PUT + textwrap.dedent(prologue)
    kernel = kernel_of("n = int(x[0])\n" + textwrap.dedent(body).strip("\n"), "x, out", prologue)
    for x in inputs:
        x = x if isinstance(x, np.ndarray) else np.float32(x)
        same_as_python(kernel.__wrapped__, x, np.full(size, -99, x.dtype), device=device)
    return kernel


PUT = "from tests.api.contract.support import put\n"
