import textwrap

import pytest

from polykern.transpiler.ir.types import Pointer

PREAMBLE = """
def put(a, v):
    a[0] = v

def move(source, target):
    put(target, source[0])

def tail(a):
    return a[1:]

def halves(a, b):
    return a[1:], b[1:]

def kernel(x, y, out, n):
    out[0] = x[0] + y[0]
"""


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("pass", ""),
        ("x[n:][0] = 1", "x"),
        ("pk.atomic_add(y, 0, 1)", "y"),
        ("a = x if n else y;a[0] = 1", "x y"),
        ("a = x if n else out;out[1] = a[0]", ""),
        ("a = x;out[1] = a[0];a = y;a[0] = 1", "y"),
        ("a, b = x, out;for _ in range(n):; b[0] = a[0]; a, b = b, a", "x"),
        ("move(x, y)", "y"),
        ("tail(y)[0] = tail(x)[0]", "y"),
        ("a, b = halves(x, y);b[0] = a[0];c, d = halves(out, x);c[0] = d[0]", "y"),
    ],
)
def test_only_arrays_that_may_be_written_are_writable(body, written, normalised):
    kernel = normalised(PREAMBLE + textwrap.indent(body.replace(";", "\n"), "    "))
    pointers = [var for var in kernel.function.parameters if isinstance(var.type, Pointer)]
    assert [var.name for var in pointers if var.type.writable] == [*written.split(), "out"]
